"""Migrating entries whose files release 0.2.0 decoded incorrectly, so that their stored digest no longer matches."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...compute import Image, InputError, SparseLabels
from ...compute.data import get_full_box, rearrange_axes
from ..fingerprint import Fingerprint
from ..source import ImageSource
from .contents import ProjectEntry
from .manifest import ImageRecord
from .pixels import compute_pixel_digest


def migrate_entry(entry: ProjectEntry, record: ImageRecord, source: ImageSource) -> ProjectEntry | None:
    """Return `entry` with its correctly decoded image, or None if `source` does not explain `record.digest`.

    Release 0.2.0 left ImageJ's indexed colour and YCbCr unconverted, read colour ND2 as BGR, and padded a scene with
    zeros to its planned size. Strokes on that padding are dropped.
    """
    layout = record.layout
    raw_image = source.load()
    try:
        unconverted = source.read(lambda _: layout.axes, replace(raw_image, display=None))
        corrected = source.read(lambda _: layout.axes, raw_image)
    except InputError:
        return None
    if any(unconverted.size(axis) > layout.size(axis) for axis in unconverted.axes):
        return None
    if any(unconverted.size(axis) != layout.size(axis) for axis in "YXCS"):
        return None

    padding = [(0, layout.size(axis) - unconverted.size(axis)) for axis in layout.axes]
    released_pixels = np.pad(rearrange_axes(unconverted.data, unconverted.axes, layout.axes), padding)
    if source.path.suffix.lower() == ".nd2" and layout.is_rgb:
        released_pixels = np.flip(released_pixels, layout.axes.index("S"))
    if compute_pixel_digest(released_pixels) != record.digest:
        return None
    if record.file_digests:  # the pixel digest of a large image covers only samples
        file_digests = [Fingerprint.from_paths([file]).content_hash for file in source.files]
        if file_digests != record.file_digests:
            return None

    axes = layout.axes + "S" if corrected.is_rgb and not layout.is_rgb else layout.axes
    image = replace(layout, data=rearrange_axes(corrected.data, corrected.axes, axes), axes=axes)
    objects = None if entry.objects is None else _crop_labels(entry.objects, image)
    return ProjectEntry(
        entry.name,
        _crop_labels(entry.strokes, image),
        image,
        source,
        objects,
        track_corrections=entry.track_corrections,
    )


def _crop_labels(labels: Any, image: Image) -> Any:
    """Crop an array or `SparseLabels` to `image.label_shape`."""
    box = get_full_box(image.label_shape)
    if not isinstance(labels, SparseLabels):
        return labels[box]
    is_inside = labels.is_inside(box)
    return SparseLabels(image.label_shape, labels.indices[:, is_inside], labels.ids[is_inside])
