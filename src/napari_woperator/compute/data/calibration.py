"""Pixel sizes, time steps and stage positions, and the conversion of their units."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import NamedTuple

from ..errors import InputError

_UnitTable = Mapping[float, Sequence[str]]
"""Lower-case unit names from OME-XML, OME-Zarr and ImageJ, by conversion factor. The first name is OME-Zarr's."""

_LENGTH_UNITS: _UnitTable = {
    1e-6: ("picometer", "pm", "picometre"),
    1e-4: ("angstrom", "å", "ångström"),
    1e-3: ("nanometer", "nm", "nanometre"),
    1.0: ("micrometer", "um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometre"),
    1e3: ("millimeter", "mm", "millimetre"),
    1e4: ("centimeter", "cm", "centimetre"),
    25400.0: ("inch", "in", "inches"),
    1e6: ("meter", "m", "metre"),
}
_TIME_UNITS: _UnitTable = {
    1e-6: ("microsecond", "us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"),
    1e-3: ("millisecond", "ms", "msec"),
    1.0: ("second", "s", "sec"),
    60.0: ("minute", "min"),
    3600.0: ("hour", "h", "hr"),
    86400.0: ("day", "d"),
}


class AxisCalibration(NamedTuple):
    """The physical coordinates along one axis.

    Attributes
    ----------
    size : float
        The distance between consecutive pixels or frames, in `unit`. 0 means unknown.
    unit : str or None
    start : float
        The coordinate of the first pixel or frame, in `unit`.
    offsets : tuple of float
        Along T, the recorded time of each frame after the first frame, in `unit`. Empty if none were recorded.
    """

    size: float
    unit: str | None
    start: float = 0.0
    offsets: tuple[float, ...] = ()


Calibration = Mapping[str, AxisCalibration]
"""The calibrated axes among T, Z, Y and X, by letter."""


def get_micrometers_per_unit(unit: str | None) -> float:
    """Return the length of `unit` in micrometres, or 0 if it is not a known unit of length."""
    return _find_unit_factor(unit, _LENGTH_UNITS)


def get_seconds_per_unit(unit: str | None) -> float:
    """Return the duration of `unit` in seconds, or 0 if it is not a known unit of time."""
    return _find_unit_factor(unit, _TIME_UNITS)


def get_standard_unit_name(unit: str | None, axis: str) -> str | None:
    """Return the OME-Zarr name of `unit`, or None if it is not a known unit for `axis`."""
    units = _TIME_UNITS if axis == "T" else _LENGTH_UNITS
    factor = _find_unit_factor(unit, units)
    return units[factor][0] if factor else None


def convert_to_standard_units(calibration: Calibration) -> dict[str, AxisCalibration]:
    """Convert `calibration` to micrometres and seconds.

    An axis with an unknown unit keeps its values and gets the unit None. An axis with neither a valid size nor offsets
    is omitted.
    """
    converted = {}
    for axis, (size, unit, start, offsets) in calibration.items():
        if not 0 < size < math.inf:
            size = 0.0
        if not size and not offsets:
            continue
        if not math.isfinite(start):
            start = 0.0
        factor = get_seconds_per_unit(unit) if axis == "T" else get_micrometers_per_unit(unit)
        standard_unit = "second" if axis == "T" else "micrometer"
        converted[axis] = AxisCalibration(
            size=_scale_value(size, factor or 1),
            unit=standard_unit if factor else None,
            start=_scale_value(start, factor or 1),
            offsets=tuple(_scale_value(offset, factor or 1) for offset in offsets),
        )
    return converted


def get_calibrated_spacing(calibration: Calibration, axes: str) -> tuple[tuple[float, ...] | None, str | None]:
    """Return the pixel size that `calibration` gives to an image with `axes`.

    Returns
    -------
    spacing : tuple of float or None
        The size along (Z,) Y and X. Z is included only if it is calibrated in the same unit as Y and X.
    unit : "micrometer" or None
    """
    standard = convert_to_standard_units(calibration)
    if "Y" not in standard or "X" not in standard or standard["Y"].unit != standard["X"].unit:
        return None, None
    unit = standard["X"].unit
    has_z = "Z" in axes and "Z" in standard and standard["Z"].unit == unit
    spacing = tuple(standard[axis].size for axis in ("ZYX" if has_z else "YX"))
    # Sizes without a unit still give the aspect ratio of a voxel, unless all are the placeholder 1.
    if not unit and set(spacing) == {1}:
        return None, unit
    return spacing, unit


def map_spacing_to_axes(spacing: Sequence[float] | None) -> dict[str, float]:
    """Return a `spacing` along (Z,) Y and X as a dictionary keyed by axis letter."""
    return dict(zip("XYZ", reversed(spacing or ()), strict=False))


def create_time_step(timestamps: Sequence[float], unit: str | None, nominal_interval: float = 0.0) -> AxisCalibration:
    """Return the calibration of a time axis.

    Parameters
    ----------
    timestamps : sequence of float
        The time of each frame, in `unit`. They are ignored unless they increase strictly.
    unit : str or None
    nominal_interval : float
        The interval that was requested for the acquisition, in `unit`; 0 if unknown.

    Returns
    -------
    AxisCalibration
        Its size is `nominal_interval` if every frame is within half an interval of its scheduled time, else the mean
        interval if every interval is within a fifth of that, else 0.
    """
    intervals = [later - earlier for earlier, later in pairwise(timestamps)]
    if not intervals or not all(0 < interval < math.inf for interval in intervals):
        return AxisCalibration(nominal_interval, unit)
    offsets = tuple(float(timestamp - timestamps[0]) for timestamp in timestamps)
    if all(abs(offset - frame * nominal_interval) < nominal_interval / 2 for frame, offset in enumerate(offsets)):
        return AxisCalibration(nominal_interval, unit, offsets=offsets)
    mean_interval = offsets[-1] / len(intervals)
    is_even = all(abs(interval - mean_interval) <= mean_interval / 5 for interval in intervals)
    return AxisCalibration(mean_interval if is_even else 0.0, unit, offsets=offsets)


def get_irregular_offsets(step: AxisCalibration) -> tuple[float, ...]:
    """Return the offsets of `step` if multiples of its size do not reproduce them, else an empty tuple."""
    is_regular = all(math.isclose(offset, frame * step.size) for frame, offset in enumerate(step.offsets))
    return () if is_regular else step.offsets


def validate_time_step(time_step: float) -> float:
    """Return `time_step` as a float, or raise `InputError` if it is not a positive, finite number."""
    if not isinstance(time_step, Real) or not 0 < time_step < math.inf:
        raise InputError(f"The time step (frame interval) must be a positive number of seconds, got {time_step!r}.")
    return float(time_step)


def _scale_value(value: float, factor: float) -> float:
    """Multiply and round to 9 digits, which removes the rounding errors of unit conversions and layer transforms."""
    return float(f"{value * factor:.9g}")


def _find_unit_factor(unit: str | None, units: _UnitTable) -> float:
    """Return the conversion factor of `unit`, in singular or plural, or 0 if `units` does not list it."""
    # ImageJ writes every non-ASCII character as a Java escape sequence.
    name = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), unit or "").strip().lower()
    singular = name.removesuffix("s") if len(name) > 2 else name
    for factor, names in units.items():
        if name in names or singular in names:
            return factor
    return 0.0
