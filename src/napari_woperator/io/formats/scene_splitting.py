"""Splitting a file's array into one scene for each stage position, mosaic tile or angle."""

import itertools
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...compute.data import Box, get_box_shape, get_full_box
from .acquisition import calibrate_time_axis, describe_missing_planes, find_acquired_box
from .arrays import ArrayView
from .raw_image import KNOWN_AXES, RawImage


def split_scenes(
    raw_image: RawImage,
    file_axes: Sequence[str],
    scene_letters: Container[str] | None = None,
    *,
    acquired: NDArray[np.bool_] | None = None,
    timestamps: NDArray[np.float64] | None = None,
) -> list[RawImage]:
    """Return an image for each index along the scene axes, without its axes of length 1 other than Y and X.

    Parameters
    ----------
    raw_image : RawImage
        The file's entire array. Its `axes` are ignored.
    file_axes : sequence of str
        The axis letters of `raw_image.data`, as the format's library names them.
    scene_letters : container of str, optional
        The letters of the axes to split along. By default, all that are not in TZCYXS.
    acquired : ndarray of bool, optional
        Mask of the acquired planes, over the leading axes. Each scene is cropped to its acquired planes, and has an
        `error_message` if some are missing in between. Scenes after the last one with an acquired plane are omitted.
    timestamps : ndarray of float, optional
        The time of each plane, over the leading axes, in the unit of ``raw_image.calibration["T"]``.
    """
    if scene_letters is None:
        scene_letters = [letter for letter in file_axes if letter not in KNOWN_AXES]
    shape = raw_image.data.shape
    scene_axes = [axis for axis, letter in enumerate(file_axes) if letter in scene_letters and shape[axis] > 1]
    scenes = []
    scene_count = 1
    for scene_index, indices in enumerate(itertools.product(*(range(shape[axis]) for axis in scene_axes))):
        position = dict(zip(scene_axes, indices, strict=True))
        box = tuple(
            slice(position[axis], position[axis] + 1) if axis in position else part
            for axis, part in enumerate(get_full_box(shape))
        )
        position_names = [f"{file_axes[axis]}{index + 1}" for axis, index in position.items()]
        scene = replace(
            raw_image,
            scene=f"{raw_image.scene}/{scene_index}" if scene_axes else raw_image.scene,
            scene_name=" ".join([raw_image.scene_name, *position_names]).strip(),
        )
        if acquired is not None:
            box = find_acquired_box(acquired, file_axes, box)
            scene = replace(scene, error_message=describe_missing_planes(acquired, file_axes, box))
        if acquired is None or acquired[box[: acquired.ndim]].any():
            scene_count = scene_index + 1
        if timestamps is not None:
            time_step = calibrate_time_axis(raw_image.calibration["T"], timestamps, file_axes, box)
            scene = replace(scene, calibration={**raw_image.calibration, "T": time_step})
        scenes.append(_crop_scene(scene, file_axes, box))
    return scenes[:scene_count]


def _crop_scene(raw_image: RawImage, file_axes: Sequence[str], box: Box) -> RawImage:
    """Return `box` of `raw_image`, without its axes of length 1 other than Y and X."""
    slices = dict(zip(file_axes, box, strict=True))
    retained_axes = [axis for axis, size in enumerate(get_box_shape(box)) if size > 1 or file_axes[axis] in "YX"]
    channel_names = raw_image.channel_names
    if channel_names and "C" in slices and len(channel_names) == raw_image.data.shape[file_axes.index("C")]:
        channel_names = channel_names[slices["C"]]
    calibration = {
        axis: step._replace(start=step.start + step.size * slices[axis].start) if axis in slices else step
        for axis, step in raw_image.calibration.items()
    }
    return replace(
        raw_image,
        data=ArrayView(raw_image.data, retained_axes, box),
        axes="".join(file_axes[axis] if file_axes[axis] in KNOWN_AXES else "?" for axis in retained_axes),
        calibration=calibration,
        channel_names=channel_names,
    )
