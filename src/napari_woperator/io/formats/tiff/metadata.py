"""Calibration, channel names and class colours from the tags of each TIFF variant. `ome_xml` parses OME-XML."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from ....compute.data import (
    AxisCalibration,
    Calibration,
    create_time_step,
    get_seconds_per_unit,
    get_standard_unit_name,
)

SOFTWARE_NAME = "napari-woperator"
"""The first word of the Software tag of the files that this package writes."""
CLASS_COLOURS_PREFIX = "class colours="
"""Starts a line of ImageJ's Info with the colours by id, if the ids exceed ImageJ's colour table."""
FRAME_TIMES_PREFIX = "frame times="
"""Starts a line of ImageJ's Info with the frame times in seconds. ImageJ itself stores only one frame interval."""

# Graphics programs write 72 to 1200 dpi whatever the subject, so only finer resolutions count as a calibration.
_MAX_PIXEL_SIZE_MICROMETERS = 20
_MICROMETERS_PER_RESOLUTION_UNIT = {
    RESUNIT.INCH: 25400,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1,
}
_MILLISECONDS_PER_DAY = 86_400_000
_INVALID_TAG_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError, ElementTree.ParseError)


def read_calibration(file: TiffFile, page: TiffPage) -> Calibration:
    """Return the calibration of `page`. Missing or invalid tags give an empty calibration, not an error."""
    for flag, read_variant_calibration in _CALIBRATION_READERS.items():
        if flag in file.flags:
            with suppress(*_INVALID_TAG_ERRORS):
                return read_variant_calibration(file, page)
    with suppress(*_INVALID_TAG_ERRORS):
        return _read_baseline_calibration(page)
    return {}


def read_channel_names(file: TiffFile, series: TiffPageSeries) -> Sequence[object] | None:
    """Return the channel names of an LSM, QPTIFF or Micro-Manager file, or None."""
    with suppress(*_INVALID_TAG_ERRORS):
        if file.lsm_metadata:
            return file.lsm_metadata["ChannelColors"]["ColorNames"]
        if file.is_qpi and "C" in series.axes:
            descriptions = (ElementTree.fromstring(page.aspage().description) for page in series if page)
            return [description.findtext("Biomarker") or description.findtext("Name") for description in descriptions]
        if file.micromanager_metadata:
            return file.micromanager_metadata["Summary"]["ChNames"]
    return None


def read_class_colours(file: TiffFile) -> dict[int, str]:
    """Return "#rrggbb" by class id from ImageJ's Info; empty if it lists none."""
    colours = _read_info_entry(file, CLASS_COLOURS_PREFIX) or {}
    return {int(class_id): colour for class_id, colour in colours.items()}


def _read_info_entry(file: TiffFile, prefix: str) -> Any:
    """Return the JSON value on the line of ImageJ's Info that starts with `prefix`, or None."""
    lines = str((file.imagej_metadata or {}).get("Info", "")).splitlines()
    return next((json.loads(line.removeprefix(prefix)) for line in lines if line.startswith(prefix)), None)


def _read_pixel_size(page: TiffPage) -> tuple[float, float]:
    """Return the height and width of a pixel, in the file's resolution unit."""
    row_count, height = page.tags.valueof("YResolution", (1, 1))
    column_count, width = page.tags.valueof("XResolution", (1, 1))
    return height / row_count, width / column_count


def _create_square_calibration(pixel_size: float, unit: str) -> Calibration:
    return dict.fromkeys("YX", AxisCalibration(float(pixel_size), unit))


def _read_baseline_calibration(page: TiffPage) -> Calibration:
    height, width = _read_pixel_size(page)
    scale = _MICROMETERS_PER_RESOLUTION_UNIT[RESUNIT(page.resolutionunit)]
    if width * scale < _MAX_PIXEL_SIZE_MICROMETERS:
        return {"Y": AxisCalibration(height * scale, "um"), "X": AxisCalibration(width * scale, "um")}
    return {}


def _read_imagej_calibration(file: TiffFile, page: TiffPage) -> Calibration:
    tags = file.imagej_metadata or {}
    time_step = AxisCalibration(float(tags.get("finterval", 0)), str(tags.get("tunit", "s")))
    calibration = {"T": time_step}
    with suppress(*_INVALID_TAG_ERRORS):
        calibration |= _read_imagej_spatial_calibration(tags, page)
    with suppress(*_INVALID_TAG_ERRORS):
        frame_times = _read_info_entry(file, FRAME_TIMES_PREFIX)
        if frame_times and len(frame_times) == tags.get("frames"):
            interval_seconds = time_step.size * get_seconds_per_unit(time_step.unit)
            recorded_step = create_time_step(frame_times, "s", interval_seconds)
            # An interval that disagrees with `frame_times` was set later in ImageJ, and overrides them.
            if not time_step.size or math.isclose(recorded_step.size, interval_seconds):
                calibration["T"] = recorded_step
    return calibration


def _read_imagej_spatial_calibration(tags: dict[str, Any], page: TiffPage) -> dict[str, AxisCalibration]:
    unit = str(tags.get("unit", ""))
    if page.resolutionunit != RESUNIT.NONE and unit in ("", "pixel", "pixels"):
        return {}
    height, width = _read_pixel_size(page)
    if unit == "um" and page.resolutionunit == RESUNIT.CENTIMETER:  # written by Micro-Manager; ImageJ converts it too
        height *= _MICROMETERS_PER_RESOLUTION_UNIT[RESUNIT.CENTIMETER]
        width *= _MICROMETERS_PER_RESOLUTION_UNIT[RESUNIT.CENTIMETER]
    if get_standard_unit_name(unit, "X") == "inch" and _is_print_resolution(1 / width):
        return {}
    depth = abs(float(tags.get("spacing", 1)))
    calibration = {}
    for axis, size in {"z": depth, "y": height, "x": width}.items():
        start = -size * float(tags.get(f"{axis}origin", 0))  # ImageJ stores the index of the pixel at position 0
        calibration[axis.upper()] = AxisCalibration(size, str(tags.get(f"{axis}unit", unit)), start)
    return calibration


def _is_print_resolution(pixels_per_inch: float) -> bool:
    """ImageJ converts the dpi of a file that it opens to a calibration in inches. A measured one is not an integer."""
    is_coarse = _MICROMETERS_PER_RESOLUTION_UNIT[RESUNIT.INCH] / pixels_per_inch >= _MAX_PIXEL_SIZE_MICROMETERS
    return is_coarse and math.isclose(pixels_per_inch, round(pixels_per_inch), rel_tol=1e-6)


def _read_lsm_calibration(file: TiffFile, _: TiffPage) -> Calibration:
    tags = file.lsm_metadata or {}
    calibration = {
        axis: AxisCalibration(tags[f"VoxelSize{axis}"], "m", tags.get(f"Origin{axis}", 0.0)) for axis in "ZYX"
    }
    timestamps = list(tags.get("TimeStamps", ()))
    if len(timestamps) != tags.get("DimensionTime"):  # they also count positions or tiles
        timestamps = []
    calibration["T"] = create_time_step(timestamps, "s", tags.get("TimeIntervall") or 0.0)
    return calibration


def _read_stk_calibration(file: TiffFile, _: TiffPage) -> Calibration:
    tags = file.stk_metadata or {}
    planes = file.pages.first.tags.valueof("UIC2tag")
    timestamps = planes["DateCreated"].astype(float) * _MILLISECONDS_PER_DAY + planes["TimeCreated"]
    calibration = {"T": create_time_step(timestamps.tolist(), "ms")}
    if tags.get("SpatialCalibration"):
        sizes = {"Z": abs(tags["ZDistance"][0]), "Y": tags["YCalibration"], "X": tags["XCalibration"]}
        unit = tags.get("CalibrationUnits")
        calibration |= {axis: AxisCalibration(float(size), unit) for axis, size in sizes.items()}
    return calibration


def _read_aperio_calibration(_: TiffFile, page: TiffPage) -> Calibration:
    micrometers_per_pixel = re.findall(r"\|MPP = ([\d.,]+)", page.description)[0]
    return _create_square_calibration(float(micrometers_per_pixel.replace(",", ".")), "um")


def _read_fei_calibration(file: TiffFile, _: TiffPage) -> Calibration:
    scan = (file.fei_metadata or {})["Scan"]
    return {"Y": AxisCalibration(float(scan["PixelHeight"]), "m"), "X": AxisCalibration(float(scan["PixelWidth"]), "m")}


def _read_zeiss_sem_calibration(file: TiffFile, page: TiffPage) -> Calibration:
    """The tag "Pixel Size" is not used: it refers to a scan 1,024 pixels wide, whatever the stored width."""
    tags = file.sem_metadata or {}
    if "ap_image_pixel_size" in tags:
        _, pixel_size, unit = tags["ap_image_pixel_size"]
        return _create_square_calibration(pixel_size, unit)
    _, width, unit = tags["ap_width"]
    return _create_square_calibration(width / page.imagewidth, unit)


_CALIBRATION_READERS = {
    "imagej": _read_imagej_calibration,
    "lsm": _read_lsm_calibration,
    "stk": _read_stk_calibration,
    "svs": _read_aperio_calibration,
    "fei": _read_fei_calibration,
    "sem": _read_zeiss_sem_calibration,
}
"""By tifffile's flag, in order of priority."""
