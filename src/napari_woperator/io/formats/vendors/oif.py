"""Reading Olympus OIB and OIF, which contain a TIFF file for each plane."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from oiffile import OifFile

from ....compute import InputError
from ....compute.data import AxisCalibration, Box, Calibration, Index, get_full_box
from ..acquisition import describe_missing_planes
from ..arrays import PlaneArray
from ..raw_image import RawImage
from ..scene_splitting import split_scenes

_MAX_CHANNEL_COUNT = 64
_AXIS_SECTION_COUNT = 9


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield the scenes of the first series of `path`. Any other series is a reference image."""
    with OifFile(path) as file:
        series = file.series[0]
        settings = file.mainfile
        plane_files = dict(zip(map(tuple, series.indices), series, strict=True))
        acquired = np.zeros(series.shape, bool)
        for index in plane_files:
            acquired[index] = True
        error_message = describe_missing_planes(acquired, series.axes, get_full_box(series.shape))
        if error_message:
            raise InputError(error_message)
        first_plane = file.asarray(series[0])

        def read_plane(index: Index, box: Box) -> np.ndarray:
            if plane_files[index] == series[0]:
                return first_plane[box]
            return file.asarray(plane_files[index])[box]

        leading_axes = series.axes
        if "L" in leading_axes and dict(zip(leading_axes, series.shape, strict=True)).get("C", 1) == 1:
            # With one detector, its wavelengths are the channels.
            leading_axes = leading_axes.translate(str.maketrans("CL", "LC"))
        data = PlaneArray((*series.shape, *first_plane.shape), first_plane.dtype, len(series.shape), read_plane)
        files = (path,) if file.is_oib else (path, path.with_name(f"{path.name}.files"))
        raw_image = RawImage(
            data, "", _read_calibration(settings), _read_channel_names(settings), scene="0", files=files
        )
        yield split_scenes(raw_image, leading_axes + "YX")


def _read_channel_names(settings: Mapping[str, Any]) -> list[str | None]:
    sections = (settings.get(f"Channel {index + 1} Parameters") for index in range(_MAX_CHANNEL_COUNT))
    return [section.get("CH Name") for section in sections if section]


def _read_calibration(settings: Mapping[str, Any]) -> Calibration:
    reference = settings.get("Reference Image Parameter", {})
    calibration = {
        axis: AxisCalibration(float(reference.get(f"{prefix}ConvertValue", 0)), reference.get(f"{prefix}Unit"))
        for axis, prefix in (("Y", "Height"), ("X", "Width"))
    }
    for index in range(_AXIS_SECTION_COUNT):
        section = settings.get(f"Axis {index} Parameters Common", {})
        if section.get("AxisCode") in ("Z", "T") and section.get("MaxSize", 0) > 1:
            size = abs(section["EndPosition"] - section["StartPosition"]) / (section["MaxSize"] - 1)
            calibration[section["AxisCode"]] = AxisCalibration(size, section.get("UnitName"), section["StartPosition"])
    return calibration
