"""Rendering the neighbourhood of a validation point, without any prediction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_woperator.compute import Image
from napari_woperator.compute.data import create_box_at, expand_box
from napari_woperator.visualisation.contrast import stretch_contrast

_RADIUS = 512
"""Large enough that the contrast of a background point is not set by its noise alone."""
_CHANNEL_COLOURS = np.array([(0, 1, 0), (1, 0, 1), (0, 0.6, 1), (1, 0.6, 0), (1, 0, 0), (0, 1, 1)], np.float32)


@dataclass(frozen=True, eq=False)
class PointPreview:
    """A part of one plane of an image.

    Attributes
    ----------
    pixels : (height, width, 3) array of uint8
    row, column : int
        The position of the point in `pixels`.
    slice_offset : int
        The distance of the plane from that of the point, along Z.
    caption : str
        The frame and the slice, if the image has several.
    """

    pixels: NDArray[np.uint8]
    row: int
    column: int
    slice_offset: int
    caption: str


def render_point_preview(image: Image, position: Mapping[str, int], slice_offset: int = 0) -> PointPreview:
    """Render `image` around `position`, an index by axis letter. `slice_offset` is clipped to the volume."""
    frame = position.get("T", 0)
    z = int(np.clip(position.get("Z", 0) + slice_offset, 0, image.size("Z") - 1))
    point_box = create_box_at((z, position["Y"], position["X"]), (1, 1, 1))
    box = expand_box(point_box, (0, _RADIUS, _RADIUS), image.spatial_shape)
    is_rgb = image.is_rgb and image.channel_count == 3
    channels = np.moveaxis(stretch_contrast(image.read(frame, box)[:, 0], is_rgb), 0, -1)
    if is_rgb or image.channel_count == 1:
        colours = np.broadcast_to(channels, (*channels.shape[:2], 3))
    else:
        colours = (channels @ np.resize(_CHANNEL_COLOURS, (image.channel_count, 3))).clip(0, 1)
    indices = (("frame", frame, "T"), ("slice", z, "Z"))
    return PointPreview(
        pixels=np.ascontiguousarray(255 * colours, np.uint8),
        row=position["Y"] - box[1].start,
        column=position["X"] - box[2].start,
        slice_offset=z - position.get("Z", 0),
        caption=", ".join(f"{name} {index}" for name, index, axis in indices if image.size(axis) > 1),
    )
