"""The region of each image in which a batch measures: outlines, a mask, or a class of another operator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ...compute import Array, ClassTable, Image, InputError, load
from ...compute.data import Box, LazyView, create_label_mask, get_box_shape
from ...compute.inference import PixelClassifier, WarningCallback
from ..fingerprint import Fingerprint
from ..labels import decode_labels
from ..outlines.suffixes import is_outline_file
from ..reading import read_image_for_operator
from ..source import ImageSource, align_to_axes
from .outputs.relative_paths import make_relative

if TYPE_CHECKING:
    from ..outlines import Outline

NAME_PLACEHOLDER = "{name}"
"""In the path of a region, this expands to the name of each image."""

_AXIS_NOUNS = {"T": "frames", "Z": "slices"}


@dataclass(frozen=True)
class RegionFile:
    """The file that defines the region of one image.

    Attributes
    ----------
    pattern : str
        Its path, which may contain NAME_PLACEHOLDER.
    region_class : int or str or None
        The id or name of the class that forms the region. None selects all outlines, or all nonzero pixels.
    source : ImageSource
        The image.
    """

    pattern: str
    region_class: int | str | None
    source: ImageSource

    @classmethod
    def from_options(cls, within: str | None, within_class: int | str | None, source: ImageSource) -> Self | None:
        """Return the region file that these fields of `BatchOptions` select for `source`, if any."""
        return cls(within, within_class, source) if within else None

    @property
    def path(self) -> Path:
        return Path(self.pattern.replace(NAME_PLACEHOLDER, self.source.name))

    def compute_identity(self, run_token: str) -> str:
        """Return the content hash and the class. This text is hashed and stored, so its format is fixed."""
        return f"{Fingerprint.from_paths([self.path], run_token=run_token).content_hash} {self.region_class}"

    def describe(self, output_directory: Path, expand_name: bool = True) -> str:
        """Return the path relative to `output_directory`, and the class."""
        path = make_relative(self.path if expand_name else Path(self.pattern), output_directory)
        return path if self.region_class is None else f"{path}, class {self.region_class}"

    def load_mask(self, image: Image, default_axes: str | None, report: WarningCallback) -> LazyView:
        """Return the region as a boolean array of shape `image.label_shape`, which is computed box by box.

        Parameters
        ----------
        image : Image
            The image of `source`.
        default_axes : str or None
            As in `BatchOptions`. Used if the region is predicted by an operator.
        report : callable
            Called with a warning if the planes of the outlines and of `image` differ.
        """
        if self.path.suffix.lower() == ".wop":
            return self._predict_mask(default_axes)
        if is_outline_file(self.path):
            return self._rasterise_mask(image, report)
        return self._read_mask(image)

    def _predict_mask(self, default_axes: str | None) -> LazyView:
        if self.region_class is None:
            raise InputError(f"within_class is required, because the region {self.path.name} is an operator.")
        operator = load(self.path)
        classifier = PixelClassifier(operator.record)
        image = classifier.prepare_image(read_image_for_operator(operator, self.source, default_axes, slices_only=True))
        labels = classifier.create_label_view(image, threads=1)
        return create_label_mask(labels, operator.get_class_id(self.region_class))

    def _read_mask(self, image: Image) -> LazyView:
        if isinstance(self.region_class, str):
            raise InputError(f"within_class must be an id for the mask {self.path.name}, got {self.region_class!r}.")
        raw_image = decode_labels(self.path, {}).raw_image
        broadcast_axes = ""
        if raw_image.data.ndim == 2:
            broadcast_axes = "TZ"
        elif raw_image.data.ndim == 3 and image.size("T") > 1 and image.size("Z") > 1:
            broadcast_axes = "Z" if "T" in raw_image.axes else "T"
        labels = align_to_axes(raw_image, self.path, image.label_axes, _get_mask_shape(image, broadcast_axes))
        return _broadcast_mask(labels, image, self.region_class)

    def _rasterise_mask(self, image: Image, report: WarningCallback) -> LazyView:
        from ..outlines import rasterise_outlines, read_outlines  # shapely is slow to import

        outlines = read_outlines(self.path)
        if self.region_class is not None:
            outlines = [outline for outline in outlines if outline.class_name == str(self.region_class)]
        if not outlines:
            class_text = "" if self.region_class is None else f" of the class {self.region_class!r}"
            raise InputError(f"{self.path} has no outline{class_text}.")
        indices = _get_plane_indices(outlines, image)
        # Outlines that all lie on one frame, or on one slice, apply to every frame or slice.
        broadcast_axes = "".join(axis for axis in "TZ" if len(set(indices[axis])) == 1)
        for axis in "TZ":
            if axis in broadcast_axes:
                indices[axis] = [0] * len(outlines)
            else:
                _report_coverage(indices[axis], image.size(axis), _AXIS_NOUNS[axis], report)
        expanded_outlines = [
            replace(outline, frame=frame, z=z, position=None)
            for outline, frame_index, z_index in zip(outlines, indices["T"], indices["Z"], strict=True)
            for frame, z in product(
                _expand_index(frame_index, image.size("T")), _expand_index(z_index, image.size("Z"))
            )
        ]
        template = Image(np.broadcast_to(0, _get_mask_shape(image, broadcast_axes)), image.label_axes)
        return _broadcast_mask(rasterise_outlines(expanded_outlines, template, ClassTable()).labels, image, None)


def _get_plane_indices(outlines: Sequence["Outline"], image: Image) -> dict[str, list[int | None]]:
    """Return the index of each outline along T and Z. None means all planes, as an unset position does in ImageJ."""
    from ..outlines.planes import resolve_planes

    frames = [outline.frame for outline in outlines]
    slices = [outline.z for outline in outlines]
    if len({(outline.frame, outline.z, outline.position) for outline in outlines}) > 1:
        # A plain ImageJ stack stores only a position, whose axis depends on the image.
        unresolved_indices = [
            index
            for index, outline in enumerate(outlines)
            if outline.position is not None and outline.frame is None and outline.z is None
        ]
        resolved_frames, resolved_slices = resolve_planes([outlines[index] for index in unresolved_indices], image)
        for index, frame, z in zip(unresolved_indices, resolved_frames.tolist(), resolved_slices.tolist(), strict=True):
            frames[index] = frame
            slices[index] = z
    return {"T": frames, "Z": slices}


def _expand_index(index: int | None, plane_count: int) -> Sequence[int]:
    return range(plane_count) if index is None else [index]


def _report_coverage(indices: Sequence[int | None], plane_count: int, noun: str, report: WarningCallback) -> None:
    """Warn about planes that no outline covers, and about `indices` beyond `plane_count`."""
    covered = {plane for index in set(indices) for plane in _expand_index(index, plane_count)}
    empty_count = len(set(range(plane_count)) - covered)
    if empty_count:
        report(f"The region has no outline on {empty_count} of {plane_count} {noun}, so nothing is measured there.")
    if max(covered) >= plane_count:
        report(f"The region has outlines on {noun} up to number {max(covered) + 1}, but the image has {plane_count}.")


def _get_mask_shape(image: Image, broadcast_axes: str) -> tuple[int, ...]:
    return tuple(1 if axis in broadcast_axes else image.size(axis) for axis in image.label_axes)


def _broadcast_mask(labels: Array, image: Image, class_id: int | None) -> LazyView:
    """Return where `labels` equals `class_id`, or is nonzero if that is None, repeated along its axes of length 1."""

    def read_box(box: Box) -> np.ndarray:
        stored_box = tuple(slice(0, 1) if size == 1 else part for part, size in zip(box, labels.shape, strict=True))
        values = np.asarray(labels[stored_box])
        return np.broadcast_to(values != 0 if class_id is None else values == class_id, get_box_shape(box))

    return LazyView(image.label_shape, bool, read_box)
