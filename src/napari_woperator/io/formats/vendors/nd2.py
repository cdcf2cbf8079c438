"""Reading Nikon ND2."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nd2 import ND2File
from nd2.structures import XYPosLoop
from numpy.typing import NDArray

from ....compute.data import AxisCalibration, Box, Index
from ..arrays import PlaneArray
from ..raw_image import RawImage
from ..scene_splitting import split_scenes


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield a scene for each stage position of `path`, cropped to its acquired frames."""
    with ND2File(path) as file:
        sizes = dict(file.sizes)
        loop_sizes = {letter: size for letter, size in sizes.items() if letter not in "CYXS"}
        loop_shape = tuple(loop_sizes.values())
        frame_shape = tuple(sizes.values())[len(loop_shape) :]
        sequence_indices = np.arange(math.prod(loop_shape)).reshape(loop_shape)
        is_bgr = "S" in sizes and not file.is_legacy  # legacy files are JPEG 2000, which decodes to RGB

        def read_frame(index: Index, box: Box) -> np.ndarray:
            frame = file.read_frame(sequence_indices[index]).reshape(frame_shape)
            if is_bgr:
                frame = frame[..., ::-1]
            return frame[box]

        acquired, timestamps = _read_frame_table(file, sequence_indices.size)
        channel_names = [channel.channel.name for channel in file.metadata.channels or []]
        data = PlaneArray(file.shape, file.dtype, len(loop_shape), read_frame)
        scenes = split_scenes(
            RawImage(data, "", {"T": AxisCalibration(0.0, "ms")}, channel_names, scene="0"),
            list(sizes),
            acquired=acquired.reshape(loop_shape),
            timestamps=timestamps.reshape(loop_shape),
        )

        position_count = sizes.get("P", 1)
        points = [point for loop in file.experiment if isinstance(loop, XYPosLoop) for point in loop.parameters.points]
        has_point_per_scene = len(points) == position_count and len(scenes) <= position_count
        for scene_index, raw_image in enumerate(scenes):
            position = scene_index % position_count
            first_frame = sequence_indices[tuple(position if letter == "P" else 0 for letter in loop_sizes)]
            has_metadata = np.isfinite(timestamps[first_frame])
            calibration = _read_spatial_calibration(file, first_frame if has_metadata else None)
            point_name = points[position].name if has_point_per_scene else None
            scenes[scene_index] = replace(
                raw_image,
                scene_name=point_name or raw_image.scene_name,
                calibration=calibration | dict(raw_image.calibration),
            )
        yield scenes


def _read_frame_table(file: ND2File, frame_count: int) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Return, by sequence index, whether each frame is stored and its time in milliseconds (NaN if unknown)."""
    # The public API returns zeros for a frame that is not stored, and builds all metadata to give one timestamp.
    reader: Any = file._rdr
    if file.is_legacy:
        acquired = np.arange(frame_count) < len(reader.chunkmap[b"LUNK"]) // (file.attributes.channelCount or 1)
        stored_count = min(frame_count, len(reader.chunkmap.get(b"VIMD", ())))
        recorded = [reader._decode_chunk(b"VIMD", index).get("TimeMSec", np.nan) for index in range(stored_count)]
    else:
        acquired = np.array([b"ImageDataSeq|%d!" % index in reader.chunkmap for index in range(frame_count)])
        recorded = reader._cached_frame_times()[:frame_count]
    timestamps = np.full(frame_count, np.nan)
    timestamps[: len(recorded)] = recorded
    return acquired, timestamps


def _read_spatial_calibration(file: ND2File, sequence_index: int | None) -> dict[str, AxisCalibration]:
    """Return the calibration of X, Y and Z, at the stage position of the frame `sequence_index` if that is not None.

    The stage position is that of the centre of the field.
    """
    channels = file.metadata.channels
    if not channels:
        return {}
    metadata = {} if sequence_index is None else file.frame_metadata(int(sequence_index))
    stage_position = None if isinstance(metadata, dict) else metadata.channels[0].position.stagePositionUm
    volume = channels[0].volume
    calibration = {}
    for index, axis in enumerate("XYZ"):
        if volume.axesCalibrated[index]:
            size = volume.axesCalibration[index]
            half_width = 0.0 if axis == "Z" else size * (file.sizes.get(axis, 1) - 1) / 2
            start = stage_position[index] - half_width if stage_position else 0.0
            calibration[axis] = AxisCalibration(size, "um", start)
    return calibration
