"""Reading an image that has a separate file for each frame, slice or channel."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...compute import InputError
from ...compute.data import Box, Index
from ...compute.runtime import is_large
from .arrays import PlaneArray
from .raw_image import RawImage, translate_decoder_errors
from .registry import open_scene
from .scene_splitting import split_scenes


def stack_files(
    first_image: RawImage, files: Sequence[Path], scene: str, stacked_axes: Sequence[tuple[str, Sequence[str]]]
) -> RawImage:
    """Return the image that `files` form, with the metadata of the first file.

    Each file is opened when its planes are read, and must have the shape and dtype of the first.

    Parameters
    ----------
    first_image : RawImage
        The open scene of ``files[0]``.
    files : sequence of Path
        A file for each index along `stacked_axes`, in raster order.
    scene : str
        The key of the scene to read from each file.
    stacked_axes : sequence of (str, sequence of str)
        The letter of each leading axis to add, and the values that the file names have along it.
    """
    letters = "".join(letter for letter, _ in stacked_axes)
    stack_shape = [len(values) for _, values in stacked_axes]
    template = _prepare_component(first_image, letters, files[0])
    shape = template.data.shape
    dtype = template.data.dtype

    def read_component(index: Index, box: Box) -> np.ndarray:
        path = files[int(np.ravel_multi_index(index, stack_shape))]
        with open_scene(path, scene) as raw_image, translate_decoder_errors(path):
            data = _prepare_component(raw_image, letters, files[0]).data
            if data.shape != shape or data.dtype != dtype:
                raise InputError(
                    f"it is {data.dtype} of shape {data.shape}, but {files[0].name} is {dtype} of shape {shape}"
                )
            return data[box]

    stacked_data = PlaneArray(
        (*stack_shape, *shape),
        dtype,
        len(stack_shape),
        read_component,
        supports_partial_reads=is_large(shape, dtype) and not isinstance(first_image.data, np.ndarray),
    )
    channel_names = template.channel_names
    if "C" in letters:
        channel_axis = letters.index("C")
        _, channel_names = stacked_axes[channel_axis]
        if "".join(channel_names).isdigit():
            stride = math.prod(stack_shape[channel_axis + 1 :])
            channel_names = _read_channel_names(files[: stride * stack_shape[channel_axis] : stride], scene)
    return replace(template, data=stacked_data, axes=letters + template.axes, channel_names=channel_names)


def _prepare_component(raw_image: RawImage, stacked_letters: str, first_path: Path) -> RawImage:
    """Return one file's part of the stack, after checking that it has none of the axes `stacked_letters`."""
    for letter in stacked_letters:
        if raw_image.size(letter) > 1:
            raise InputError(f"{first_path} already has a {letter} axis, so the pattern cannot add one.")
    if isinstance(raw_image.data, np.ndarray):  # a bitmap, and each file may have a different palette
        return raw_image.convert_for_display()
    return split_scenes(raw_image, raw_image.axes, scene_letters=())[0]  # only drops the axes of length 1


def _read_channel_names(channel_files: Sequence[Path], scene: str) -> list[object]:
    """Return the first channel name in each of `channel_files`, or an empty list if they are not distinct."""
    names = []
    for path in channel_files:
        with open_scene(path, scene) as raw_image:
            names.append(raw_image.channel_names[0] if raw_image.channel_names else None)
    return names if len(set(names)) == len(names) else []
