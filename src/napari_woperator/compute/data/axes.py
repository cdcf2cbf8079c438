"""Axis letters, and the rules that infer them from shapes.

The letters are T (time), Z, Y, X (space), C (channels) and S (colour samples).
"""

from typing import Any

import numpy as np

from ..errors import InputError

_COLOUR_SAMPLE_COUNTS = (3, 4)
"""The lengths of an S axis: RGB and RGBA."""


def validate_axes(axes: str) -> str:
    """Return `axes`, or raise `InputError` unless they are distinct letters of TZCYXS that include Y and X."""
    letters = set(axes)
    if len(letters) != len(axes) or not {"Y", "X"} <= letters <= set("TZCYXS"):
        raise InputError(f"Axes are distinct letters of TZCYXS that include Y and X, got {axes!r}.")
    return axes


def remove_channel_axes(axes: str) -> str:
    """Return `axes` without C and S."""
    return axes.replace("C", "").replace("S", "")


def rearrange_axes(array: Any, source_axes: str, target_axes: str) -> np.ndarray:
    """Return a view of `array` with other axes.

    Parameters
    ----------
    array : ndarray or dask array
    source_axes : str
        The axes of `array`. Those that `target_axes` lacks must have length 1, and are removed.
    target_axes : str
        The axes of the result. Those that `source_axes` lacks are inserted with length 1.
    """
    shared_axes = [axis for axis in source_axes if axis in target_axes]
    array = array.squeeze(tuple(index for index, axis in enumerate(source_axes) if axis not in target_axes))
    array = array.transpose([shared_axes.index(axis) for axis in target_axes if axis in shared_axes])
    return np.expand_dims(array, tuple(index for index, axis in enumerate(target_axes) if axis not in shared_axes))


def infer_axes(image_shape: tuple[int, ...], labels_shape: tuple[int, ...]) -> str:
    """Infer the axes of an image from its shape and the shape of its labels.

    Parameters
    ----------
    image_shape : tuple of int
        Equal to `labels_shape`, or with one more axis. That axis is S if it is last and has length 3 or 4, else C.
    labels_shape : tuple of int
        Interpreted as YX or ZYX.

    Returns
    -------
    str
        One letter for each axis of the image.

    Raises
    ------
    InputError
        If the shapes are incompatible or allow several interpretations.
    """
    image_shape = tuple(image_shape)
    labels_shape = tuple(labels_shape)
    shapes_text = f"The image has shape {image_shape} and the labels {labels_shape}"
    if len(labels_shape) not in (2, 3):
        raise InputError(f"{shapes_text}. Name the axes, with the letters TZCYXS.")
    spatial_axes = "ZYX"[-len(labels_shape) :]
    if image_shape == labels_shape:
        return spatial_axes

    candidates = []
    for index, size in enumerate(image_shape):
        if image_shape[:index] + image_shape[index + 1 :] == labels_shape:
            is_colour = index == len(spatial_axes) and size in _COLOUR_SAMPLE_COUNTS
            channel_axis = "S" if is_colour else "C"
            candidates.append(spatial_axes[:index] + channel_axis + spatial_axes[index:])
    if not candidates:
        raise InputError(f"{shapes_text}: they must match, apart from a channel axis.")
    if len(candidates) > 1:
        raise InputError(f"{shapes_text}, so the axes could be {' or '.join(candidates)}. Name the axes.")
    return candidates[0]


def infer_prediction_axes(shape: tuple[int, ...], training_axes: str) -> str:
    """Return the axes of an array of `shape`: `training_axes`, with a channel axis added or removed if necessary."""
    label_axes = remove_channel_axes(training_axes)
    if len(shape) == len(training_axes):
        return training_axes
    if len(shape) == len(label_axes):
        return label_axes
    if training_axes == label_axes and len(shape) == len(label_axes) + 1:
        if shape[-1] in _COLOUR_SAMPLE_COUNTS:
            return label_axes + "S"
        if shape[0] == 1:
            return "C" + label_axes
    raise InputError(
        f"The operator was trained on axes {training_axes}, and the image has shape {shape}. Name its axes."
    )


def guess_axes(shape: tuple[int, ...]) -> str | None:
    """Return the most likely axes of a greyscale array without metadata, or None if `shape` is ambiguous.

    An axis of length 2 to 4 is ambiguous, because it could be Z or channels.
    """
    if len(shape) == 2:
        return "YX"
    if len(shape) == 3 and not any(2 <= size <= 4 for size in shape):
        return "ZYX"
    return None
