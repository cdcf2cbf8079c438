"""Validation of the images and labels that are passed to `train`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.axes import infer_axes
from ..data.image import Image, as_array, as_image
from ..errors import InputError
from ..preprocessing.intensity_statistics import is_grey
from ..runtime.progress import ProgressCallback
from .positions import FRAME_ROW, IMAGE_ROW, SPATIAL_ROWS, get_enclosing_box, group_by_cell, to_box_coordinates
from .sampling import LabelledPixels

_READ_CELL_SHAPE = (1, 1024, 1024)


def match_images_to_labels(
    image: Any, labels: Any, axes: str | None, spacing: tuple[float, ...] | None
) -> tuple[list[Image], list[Any]]:
    """Convert the arguments of `train` to a list of images and a list of label arrays with matching shapes."""
    inputs = _as_list(image)
    label_inputs = _as_list(labels)
    if len(inputs) != len(label_inputs) or not inputs:
        raise InputError(f"There are {len(inputs)} images and {len(label_inputs)} label arrays: each image needs one.")
    label_arrays = [as_array(item) for item in label_inputs]
    images = []
    for item, label_array in zip(inputs, label_arrays, strict=True):
        if axes:
            item_axes = axes
        elif isinstance(item, Image):
            item_axes = item.axes
        else:
            item_axes = infer_axes(as_array(item).shape, label_array.shape)
        converted = as_image(item, item_axes, spacing)
        if tuple(label_array.shape) != converted.label_shape:
            raise InputError(
                f"The image has shape {tuple(converted.data.shape)} ({converted.axes}), so its labels need shape "
                f"{converted.label_shape}, but they have {tuple(label_array.shape)}."
            )
        images.append(converted)
    return images, label_arrays


def inspect_labelled_pixels(
    images: Sequence[Image], pixels: LabelledPixels, progress: ProgressCallback
) -> tuple[LabelledPixels, int]:
    """Read the images at the labelled `pixels`.

    Returns
    -------
    pixels : LabelledPixels
        Without those at which the image is NaN or infinite.
    channel_count : int
        The number of channels that all images have. Greyscale that is stored as RGB has one.
    """
    is_finite = np.ones(len(pixels.targets), bool)
    are_all_grey = all(image.size("C") == 1 for image in images) and all(
        image.statistics.is_grey for image in images if image.is_rgb
    )
    if any(np.dtype(image.data.dtype).kind == "f" or (are_all_grey and image.is_rgb) for image in images):
        for indices in group_by_cell(pixels.positions, _READ_CELL_SHAPE):
            progress(0)
            image_index, frame = pixels.positions[[IMAGE_ROW, FRAME_ROW], indices[0]].tolist()
            coordinates = pixels.positions[SPATIAL_ROWS, indices]
            box = get_enclosing_box(coordinates)
            block = images[image_index].read(frame, box)
            is_finite[indices] = np.isfinite(block[:, *to_box_coordinates(coordinates, box)]).all(axis=0)
            are_all_grey = are_all_grey and is_grey(block)

    empty_classes = np.flatnonzero(np.bincount(pixels.targets, is_finite) == 0)
    if len(empty_classes):
        raise InputError(f"Class {pixels.class_ids[empty_classes[0]]} is labelled only on NaN or infinite pixels.")
    channel_counts = [1] if are_all_grey else sorted({image.channel_count for image in images})
    if len(channel_counts) > 1:
        raise InputError(f"The training images differ in their number of channels: {channel_counts}.")
    if not is_finite.all():
        pixels = replace(pixels, positions=pixels.positions[:, is_finite], targets=pixels.targets[is_finite])
    return pixels, channel_counts[0]


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
