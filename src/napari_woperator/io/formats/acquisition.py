"""Acquired planes and frame times of a scene. The formats' libraries return zeros for planes that were not acquired."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...compute.data import AxisCalibration, Box, create_time_step, get_box_start


def find_acquired_box(acquired: NDArray[np.bool_], file_axes: Sequence[str], scene_box: Box) -> Box:
    """Return the bounding box of the acquired planes in `scene_box`, without an incomplete last frame.

    Parameters
    ----------
    acquired : ndarray of bool
        Mask of the acquired planes, over the leading axes of the file's array.
    file_axes : sequence of str
        The axis letters of the file's array.
    scene_box : Box
        The part of the file's array that belongs to the scene. It is returned unchanged if no plane was acquired.
    """
    leading_box = scene_box[: acquired.ndim]
    indices = np.argwhere(acquired[leading_box]) + np.array(get_box_start(leading_box), int)
    if not len(indices):
        return scene_box
    box = list(map(slice, indices.min(0).tolist(), (indices.max(0) + 1).tolist()))
    if "T" in file_axes[: acquired.ndim]:
        time_axis = file_axes.index("T")
        frames = box[time_axis]
        if frames.stop - frames.start > 1 and not acquired[tuple(box)].take(-1, time_axis).all():
            box[time_axis] = slice(frames.start, frames.stop - 1)
    return (*box, *scene_box[acquired.ndim :])


def describe_missing_planes(acquired: NDArray[np.bool_], file_axes: Sequence[str], box: Box) -> str | None:
    """Return a message that names the first plane in `box` that is not in the mask `acquired`, or None."""
    leading_box = box[: acquired.ndim]
    missing = np.argwhere(~acquired[leading_box]) + get_box_start(leading_box)
    if not len(missing):
        return None
    coordinates = zip(file_axes, missing[0], acquired.shape, strict=False)
    first_plane = ", ".join(f"{letter} {index + 1}" for letter, index, size in coordinates if size > 1)
    location = f"; the first is {first_plane}, counting from 1" if first_plane else ""
    return f"{len(missing)} of the planes that it lists are missing{location}"


def calibrate_time_axis(
    nominal_step: AxisCalibration, timestamps: NDArray[np.float64], file_axes: Sequence[str], box: Box
) -> AxisCalibration:
    """Return the time calibration of the frames in `box`. A frame's time is that of its first plane.

    `timestamps` covers the leading axes of the file's array, in the unit of `nominal_step`.
    """
    index = tuple(part if letter == "T" else part.start for letter, part in zip(file_axes, box, strict=True))
    frame_timestamps = np.atleast_1d(timestamps[index[: timestamps.ndim]]).tolist()
    time_step = create_time_step(frame_timestamps, nominal_step.unit, nominal_step.size)
    return time_step._replace(start=nominal_step.start)
