"""Reading ImageJ ROI files."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from ....compute import InputError
from ..outline import Outline
from .properties import parse_properties
from .shapes import LINE_TYPES, create_geometry

_MAGIC_BYTES = b"Iout"
_HEADER_SIZE = 64
_SECOND_HEADER_POINTER_OFFSET = 60
_MIN_SECOND_HEADER_SIZE = 52

_STACK_ROI_NAME_PATTERN = re.compile(r"(?P<position>\d{4,6})-\d{4,6}-\d{4,6}(-\d+)?")
"""On a stack, the ROI Manager names a ROI position-y-x. Older files store the position only in this name."""


def parse_roi(data: bytes, stem: str) -> list[Outline]:
    """Parse the content of a .roi file.

    Parameters
    ----------
    data : bytes
    stem : str
        The file name without its suffix, used if the ROI has no name.

    Returns
    -------
    list of Outline
        Empty for text, image and empty ROIs. A multi-point ROI gives one outline per counter and stack position.
    """
    _require_second_header(data)
    roi = ImagejRoi.frombytes(data)
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return []
    geometry = create_geometry(roi)
    if geometry.is_empty:
        return []
    class_name, object_id = parse_properties(roi)
    name = roi.name or stem
    outline = Outline(
        geometry,
        class_name,
        colour=roi.hexcolor(roi.stroke_color) or roi.hexcolor(roi.fill_color),
        frame=_convert_to_zero_based(roi.t_position),
        z=_convert_to_zero_based(roi.z_position),
        object_id=object_id,
        name=name,
        position=_get_stack_position(roi, name),
        width=float(roi.float_stroke_width or roi.stroke_width) if roi.roitype in LINE_TYPES else 0.0,
    )
    if roi.roitype == ROI_TYPE.POINT and roi.counters is not None and roi.counter_positions is not None:
        # The position of the ROI overrides those of its points.
        positions = np.zeros_like(roi.counter_positions) if roi.position > 0 else roi.counter_positions
        return list(_split_points(outline, roi.counters, positions))
    return [outline]


def _require_second_header(data: bytes) -> None:
    """Reject a truncated file. roifile would ignore the missing second header, losing the position and the class."""
    if not data.startswith(_MAGIC_BYTES) or len(data) < _HEADER_SIZE:
        return  # roifile reports these
    (offset,) = struct.unpack_from(">i", data, _SECOND_HEADER_POINTER_OFFSET)
    min_size = offset + _MIN_SECOND_HEADER_SIZE
    if len(data) < min_size:
        raise InputError(f"it is truncated: it has {len(data)} bytes, expected at least {min_size}.")


def _split_points(outline: Outline, counters: NDArray[np.integer], positions: NDArray[np.integer]) -> Iterator[Outline]:
    """Yield the points of a multi-point ROI, grouped by stack position and counter. Each counter is a class."""
    points = shapely.get_coordinates(outline.geometry)
    for position, counter in np.unique(np.column_stack([positions, counters]), axis=0).tolist():
        group = replace(outline, geometry=shapely.MultiPoint(points[(positions == position) & (counters == counter)]))
        if position:
            group = replace(group, position=position - 1, position_counts_channels=True, z=None, frame=None)
        if counter:  # counter 0 keeps the ROI's class, since ImageJ stores no counters while it is the only one
            group = replace(group, class_name=f"{outline.class_name or ''} counter {counter}".strip(), colour=None)
        yield group


def _get_stack_position(roi: ImagejRoi, name: str) -> int | None:
    """Return the zero-based position in a plain stack, or None if `roi` has none or has a hyperstack position."""
    if roi.z_position > 0 or roi.t_position > 0:
        return None
    if roi.position:
        return _convert_to_zero_based(roi.position)
    match = _STACK_ROI_NAME_PATTERN.fullmatch(name)
    return _convert_to_zero_based(int(match["position"])) if match else None


def _convert_to_zero_based(position: int) -> int | None:
    """ImageJ counts positions from 1, and stores 0 for an unset one."""
    return position - 1 if position > 0 else None
