"""Micro-Manager stacks, which tifffile presents as one array of the planned size for all positions."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile, TiffPageSeries

from ....compute.data import AxisCalibration, get_seconds_per_unit
from ..raw_image import RawImage
from ..scene_splitting import split_scenes
from .ome_xml import OmeImage

_POSITION_LETTER = "R"
_POSITION_COLUMN = 3  # of the index map


def split_positions(
    file: TiffFile,
    series: TiffPageSeries,
    raw_image: RawImage,
    acquired: NDArray[np.bool_],
    ome_images: Sequence[OmeImage],
) -> list[RawImage]:
    """Return a scene for each stage position, cropped to its acquired planes.

    Parameters
    ----------
    file : TiffFile
    series : TiffPageSeries
    raw_image : RawImage
        All of `series`.
    acquired : ndarray of bool
        Mask of the stored planes, over the leading axes of `series`.
    ome_images : sequence of OmeImage
        The data set's OME-XML, with an image for each position. Empty if the file that contains it is missing.
    """
    metadata = file.micromanager_metadata or {}
    summary = metadata["Summary"]
    file_axes = [
        series_letter if series_letter == _POSITION_LETTER else letter
        for series_letter, letter in zip(series.axes, raw_image.axes, strict=False)
    ]
    # Without its sibling files, the array starts at this file's first position.
    first_position = 0 if series.is_multifile else int(metadata["IndexMap"][:, _POSITION_COLUMN].min())
    ome_images = ome_images[first_position:]
    stage_positions = (summary.get("StagePositions") or summary.get("InitialPositionList") or [])[first_position:]

    if ome_images:
        nominal_step = ome_images[0].nominal_time_step
        timestamps = _build_timestamp_table(ome_images, file_axes, acquired.shape)
    else:
        nominal_step = AxisCalibration(float(summary.get("Interval_ms") or summary.get("WaitInterval") or 0), "ms")
        timestamps = _read_elapsed_times(file, series, acquired)
    raw_image = replace(raw_image, calibration={**raw_image.calibration, "T": nominal_step})
    scenes = split_scenes(raw_image, file_axes, [_POSITION_LETTER], acquired=acquired, timestamps=timestamps)

    for index, (scene, image) in enumerate(zip(scenes, ome_images, strict=False)):
        scenes[index] = replace(scene, calibration={**image.calibration, "T": scene.calibration["T"]})
    if _POSITION_LETTER in file_axes:
        for index, (scene, position) in enumerate(zip(scenes, stage_positions, strict=False)):
            # Versions 1 and 2 use different keys.
            scenes[index] = replace(scene, scene_name=str(position.get("Label") or position.get("label") or ""))
    return scenes


def _build_timestamp_table(
    images: Sequence[OmeImage], file_axes: Sequence[str], shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """Return the time of each plane's frame, in the time unit of the first image; NaN where it is unknown."""
    indices = dict(zip(file_axes, np.indices(shape), strict=False))
    zeros = np.zeros(shape, int)
    positions = indices.get(_POSITION_LETTER, zeros)
    frames = indices.get("T", zeros)
    table = np.full((positions.max() + 1, frames.max() + 1), np.nan)
    for row, image in zip(table, images, strict=False):
        row[:] = [image.frame_seconds.get(frame, math.nan) for frame in range(len(row))]
    return table[positions, frames] / (get_seconds_per_unit(images[0].nominal_time_step.unit) or math.nan)


def _read_elapsed_times(file: TiffFile, series: TiffPageSeries, acquired: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the time of each plane in milliseconds from its page's tag; NaN for planes in other files."""
    timestamps = np.full(acquired.shape, np.nan)
    for index in np.flatnonzero(acquired).tolist():
        page = series[index]
        if page is not None and page.parent is file:
            tags = page.aspage().tags.valueof("MicroManagerMetadata")
            timestamps.flat[index] = tags.get("ElapsedTime-ms", np.nan) if isinstance(tags, dict) else np.nan
    return timestamps
