"""Parsing the parts of OME-XML that tifffile does not expose: calibration, channel names and file references."""

import math
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ....compute import InputError
from ....compute.data import (
    AxisCalibration,
    Calibration,
    Well,
    create_time_step,
    create_well,
    get_micrometers_per_unit,
    get_seconds_per_unit,
)


class OmeImage(NamedTuple):
    """The metadata of one `Image` element."""

    calibration: Calibration
    channel_names: list[str | None]
    nominal_time_step: AxisCalibration
    frame_seconds: dict[int, float]
    """The earliest `DeltaT` of each frame that has one, in seconds."""
    file_names: list[str | None]
    """The files that contain its planes. None stands for the file that contains the XML."""
    well: Well | None = None


def parse_images(xml: str | None) -> list[OmeImage]:
    """Return the images of `xml` whose pixels are in TIFF files; none if `xml` is None or malformed."""
    if not xml:
        return []
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:  # tifffile then reads the file as a plain TIFF
        return []
    wells = _parse_wells(root)
    return [
        _parse_image(image, root.get("UUID"))._replace(well=wells.get(image.get("ID")))
        for image in root.iterfind("{*}Image")
        if image.find("{*}Pixels/{*}TiffData") is not None
    ]


def find_metadata_file_name(xml: str | None) -> str | None:
    """Return the name of the master or companion file if `xml` is that of a file with only pixels, else None."""
    if not xml or "BinaryOnly" not in xml:
        return None
    element = ElementTree.fromstring(xml).find("{*}BinaryOnly")
    return None if element is None else element.get("MetadataFile")


def find_first_file_name(xml: str) -> str:
    """Return the name of the first TIFF file that `xml` refers to."""
    element = ElementTree.fromstring(xml).find(".//{*}UUID[@FileName]")
    if element is None:
        raise InputError("its OME-XML refers to no TIFF file")
    return element.attrib["FileName"]


def _parse_wells(root: Element) -> dict[str | None, Well | None]:
    """Return the well of each image of a plate, by the image's ID. OME counts rows and columns from 0."""
    wells = {}
    for element in root.iterfind("{*}Plate/{*}Well"):
        row, column = (f"{_parse_float(element, attribute) + 1:.0f}" for attribute in ("Row", "Column"))
        for reference in element.iterfind("{*}WellSample/{*}ImageRef"):
            wells[reference.get("ID")] = create_well(row, column)
    return wells


def _parse_image(image: Element, file_uuid: str | None) -> OmeImage:
    pixels = _find_child(image, "{*}Pixels")
    nominal_step = AxisCalibration(_parse_float(pixels, "TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    frame_seconds = _parse_frame_seconds(pixels)
    seconds_per_unit = get_seconds_per_unit(nominal_step.unit)
    calibration = {"T": nominal_step}
    if len(frame_seconds) == _parse_float(pixels, "SizeT") and seconds_per_unit:
        timestamps = [seconds / seconds_per_unit for _, seconds in sorted(frame_seconds.items())]
        calibration["T"] = create_time_step(timestamps, nominal_step.unit, nominal_step.size)
    for axis in "ZYX":
        unit = pixels.get(f"PhysicalSize{axis}Unit", "µm")
        size = _parse_float(pixels, f"PhysicalSize{axis}")
        calibration[axis] = AxisCalibration(size, unit, _parse_position(image, axis, unit))
    channel_names = [channel.get("Name") or channel.get("Fluor") for channel in pixels.iterfind("{*}Channel")]
    uuids = (_find_child(data, "{*}UUID") for data in pixels.iterfind("{*}TiffData"))
    file_names = [None if uuid.text == file_uuid else uuid.get("FileName") for uuid in uuids]
    return OmeImage(calibration, channel_names, nominal_step, frame_seconds, list(dict.fromkeys(file_names)))


def _parse_position(image: Element, axis: str, unit: str) -> float:
    """Return the position of the first plane, or else of the stage label, along `axis` in `unit`."""
    element = _find_child(image, "{*}Pixels/{*}Plane")
    attribute = f"Position{axis}"
    if attribute not in element.attrib:
        element = _find_child(image, "{*}StageLabel")
        attribute = axis
    position = _parse_float(element, attribute)
    source_micrometers = get_micrometers_per_unit(element.get(f"{attribute}Unit", unit))
    target_micrometers = get_micrometers_per_unit(unit)
    if source_micrometers and target_micrometers:
        return position * (source_micrometers / target_micrometers)
    return position


def _parse_frame_seconds(pixels: Element) -> dict[int, float]:
    frame_seconds: dict[int, float] = {}
    for plane in pixels.iterfind("{*}Plane[@DeltaT]"):
        frame = int(_parse_float(plane, "TheT"))
        seconds = _parse_float(plane, "DeltaT") * get_seconds_per_unit(plane.get("DeltaTUnit", "s"))
        frame_seconds[frame] = min(seconds, frame_seconds.get(frame, math.inf))
    return frame_seconds


def _find_child(parent: Element, path: str) -> Element:
    """Return the first match of `path`, or an empty element."""
    child = parent.find(path)
    return Element("") if child is None else child


def _parse_float(element: Element, attribute: str) -> float:
    """Return the value of `attribute`, or 0 if it is missing or malformed, so that the file stays readable."""
    with suppress(ValueError):
        return float(element.get(attribute, "0").replace(",", "."))
    return 0.0
