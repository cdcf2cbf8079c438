"""Reading Leica LIF."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from liffile import LifFile, LifImage
from numpy.typing import NDArray

from ....compute.data import AxisCalibration, Box, Index, get_micrometers_per_unit, get_seconds_per_unit
from ..arrays import PlaneArray
from ..raw_image import RawImage, create_placeholder_array
from ..scene_splitting import split_scenes

_WAVELENGTH_AXES = {"λ": "emission", "Λ": "excitation"}
_AXES_BY_DIMENSION_ID = {"1": "X", "2": "Y", "3": "Z", "4": "T"}


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield the scenes of every series of `path`. An unsupported series gives a scene with an `error_message`."""
    with LifFile(path) as file:
        scenes = []
        for series_index, image in enumerate(file.images):
            try:
                # Lifetime histograms and line scans are not images.
                if isinstance(image, LifImage) and {"Y", "X"} <= set(image.dims):
                    scenes += _split_series(image, str(series_index))
            except ValueError as error:  # for example, channels of different data types
                unreadable_scene = RawImage(
                    create_placeholder_array((1, 1), "u1"),
                    "YX",
                    scene=str(series_index),
                    scene_name=image.path,
                    error_message=f"the series is not supported ({error})",
                )
                scenes.append(unreadable_scene)
        yield scenes


def _split_series(image: LifImage, key: str) -> list[RawImage]:
    """Return the scenes of a series. Each tile of a tile scan is one, since the tiles overlap and are not stitched."""
    file_axes = list(image.dims)
    leading_axes = image.dims[: image.ndim - len(image.frames.frame_dims)]

    def read_plane(index: Index, box: Box) -> np.ndarray:
        return image.frame(**dict(zip(leading_axes, index, strict=True)))[box]  # type: ignore[arg-type]

    channel_names = _read_dye_names(image)
    wavelength_axis = next((letter for letter in file_axes if letter in _WAVELENGTH_AXES), None)
    if "C" not in file_axes and wavelength_axis:
        file_axes[file_axes.index(wavelength_axis)] = "C"
        kind = _WAVELENGTH_AXES[wavelength_axis]
        channel_names = [f"{kind} {1e9 * meters:.4g} nm" for meters in image.coords.get(wavelength_axis, ())]
    calibration = _read_calibration(image)
    data = PlaneArray(image.shape, image.dtype, len(leading_axes), read_plane, read_all=image.asarray)
    timestamps = None
    if "T" in leading_axes:
        timestamps = _read_timestamps(image, image.shape[: len(leading_axes)], calibration["T"].unit)
    raw_image = RawImage(data, "", calibration, channel_names, scene=key, scene_name=image.path)
    scenes = split_scenes(raw_image, file_axes, timestamps=timestamps)
    if image.tilescan is None or len(image.tilescan.tiles) != len(scenes):
        return scenes
    return [_move_to_tile(scene, tile) for scene, tile in zip(scenes, image.tilescan.tiles, strict=True)]


def _read_calibration(image: LifImage) -> dict[str, AxisCalibration]:
    calibration = {"T": AxisCalibration(0.0, "s")}
    for dimension in image.xml_element.iterfind("./Data/Image/ImageDescription/Dimensions/DimensionDescription"):
        axis = _AXES_BY_DIMENSION_ID.get(dimension.attrib["DimID"], "")
        coordinates = image.coords.get(axis, np.empty(0))
        if len(coordinates) > 1:
            unit = dimension.get("Unit") or ("s" if axis == "T" else "m")
            size = abs(float(coordinates[1] - coordinates[0]))
            calibration[axis] = AxisCalibration(size, unit, float(coordinates[0]))
    return calibration


def _read_timestamps(image: LifImage, leading_shape: tuple[int, ...], unit: str | None) -> NDArray[np.float64] | None:
    """Return the time of each plane in `unit`, or None unless the file has one for each."""
    timestamps = image.timestamps
    seconds_per_unit = get_seconds_per_unit(unit)
    if timestamps is None or len(timestamps) != math.prod(leading_shape) or not seconds_per_unit:
        return None
    return ((timestamps - timestamps[0]) / np.timedelta64(1, "s") / seconds_per_unit).reshape(leading_shape)


def _move_to_tile(raw_image: RawImage, tile: np.void) -> RawImage:
    """Return `raw_image` at the stage position of `tile`, which is in metres."""
    calibration = dict(raw_image.calibration)
    for axis, step in raw_image.calibration.items():
        if axis in "YX" and get_micrometers_per_unit(step.unit):
            units_per_meter = get_micrometers_per_unit("m") / get_micrometers_per_unit(step.unit)
            calibration[axis] = step._replace(start=float(tile[f"pos_{axis.lower()}"]) * units_per_meter)
    return replace(raw_image, calibration=calibration)


def _read_dye_names(image: LifImage) -> list[str] | None:
    """Return each channel's dye name. The names in the instrument settings are those of detectors, and unordered."""
    channels = image.xml_element.iterfind("./Data/Image/ImageDescription/Channels/ChannelDescription")
    names = [channel.findtext("ChannelProperty[Key='DyeName']/Value", "") for channel in channels]
    return [name.removeprefix("Leica/") for name in names] or None
