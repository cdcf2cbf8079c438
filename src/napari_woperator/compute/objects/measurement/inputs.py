"""Validating and reading the arrays that a table is computed from."""

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, get_box_shape
from ...data.image import Array, Image
from ...errors import InputError
from ..frames import FrameArray


def open_label_array(array: Array, image: Image, parameter_name: str) -> FrameArray:
    """Wrap `array`, which must have the label shape of `image`. An error refers to it as `parameter_name`."""
    if tuple(array.shape) != image.label_shape:
        raise InputError(
            f"{parameter_name} must have the image's label shape {image.label_shape}, got {tuple(array.shape)}."
        )
    return FrameArray(array, image.label_axes)


def open_region(within: Array | None, image: Image) -> FrameArray | None:
    """Wrap the mask `within`, which has the label axes of `image`, those without T, or only Y and X."""
    if within is None:
        return None
    plane_axes = "".join(axis for axis in image.axes if axis in "YX")
    for axes in (image.label_axes, image.label_axes.replace("T", ""), plane_axes):
        if tuple(within.shape) == tuple(map(image.size, axes)):
            return FrameArray(within, axes)
    raise InputError(
        f"The region has shape {tuple(within.shape)}, but must have the image's label shape {image.label_shape}, or "
        "that of one frame or one slice."
    )


def read_region_mask(region: FrameArray | None, frame: int, box: Box) -> NDArray[np.bool_] | None:
    """Return the (Z, Y, X) mask of the pixels of `box` that lie in `region`, or None if there is no region."""
    if region is None:
        return None
    return np.broadcast_to(region.read(frame, box) != 0, get_box_shape(box))
