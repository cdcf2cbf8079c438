"""The validated options of a batch."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from ...compute import InputError, TrackingSettings
from ...compute.data import compile_well_pattern, validate_time_step
from ..outlines.suffixes import OUTLINE_SUFFIXES
from ..reading import parse_channels, parse_number_or_name

TRACK_FORMATS = ("ctc", "geff")
RasterFormat = Literal["auto", "tiff", "zarr"]
TableFormat = Literal["csv", "tsv"]


@dataclass(frozen=True)
class BatchOptions:
    """The options of `run_batch`, which correspond to those of `woperator apply`.

    Parameters
    ----------
    format : {"auto", "tiff", "zarr"}
        The format of the results. "auto" writes OME-Zarr for inputs that are directories, and otherwise TIFF.
    probabilities : bool
        Also write the class probabilities.
    resume : bool
        Keep existing outputs that were computed from the same input, operator and settings.
    overwrite : bool
        Replace existing outputs, except those that `resume` keeps.
    recursive : bool
        Include the subdirectories of input directories.
    axes : str, optional
        Overrides the axes of every input, with the letters TZCYXS.
    spacing : tuple of float, optional
        Overrides the pixel size of every input, in micrometers along (Z,) Y and X.
    threads : int, optional
        The maximum thread count. By default, all cores are used.
    scheduler : str, optional
        The address of a dask.distributed scheduler.
    default_axes : str, optional
        The axes of inputs whose metadata do not name them.
    channels : tuple of int or str, optional
        The channels to segment, by name or by one-based number.
    group : str, optional
        A file name pattern, such as "_z{Z}", that combines several files into one image.
    scenes : tuple of int or str, optional
        The scenes to segment in files that contain several, by name or by one-based number.
    objects : int or str, optional
        The id or name of the class whose objects are labelled and measured, instead of the operator's analysis.
    outlines : tuple of {"geojson", "imagej"}
        The formats in which to write the outlines of the objects. Requires `objects` or an analysis.
    within : str, optional
        The path of the region to measure in: outlines, a mask or an operator. "{name}" expands to the image's name.
    within_class : int or str, optional
        The class of `within` that forms the region.
    tables : {"csv", "tsv"}
        The format of the tables.
    decimal_comma : bool
        Write numbers with a decimal comma, and separate CSV cells by semicolons.
    frame_interval : float, optional
        Overrides the time between frames, in seconds.
    track : bool or TrackingSettings, optional
        Whether to track the objects of movies. False also removes the tracks of an earlier run.
    export_tracks : tuple of {"ctc", "geff"}
        The formats in which to write the tracks of each movie.
    well_pattern : str, optional
        Finds each image's well in its scene name or path, as "_{well}_" or "r{row}c{column}" do.
    plate_map : str, optional
        The path of a CSV or TSV file whose values for each well are added to the tables.
    """

    format: RasterFormat = "auto"
    probabilities: bool = False
    resume: bool = False
    overwrite: bool = False
    recursive: bool = False
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    threads: int | None = None
    scheduler: str | None = None
    default_axes: str | None = None
    channels: tuple[int | str, ...] | None = None
    group: str | None = None
    scenes: tuple[int | str, ...] | None = None
    objects: int | str | None = None
    outlines: tuple[str, ...] = ()
    within: str | None = None
    within_class: int | str | None = None
    tables: TableFormat = "csv"
    decimal_comma: bool = False
    frame_interval: float | None = None
    track: bool | TrackingSettings | None = None
    export_tracks: tuple[str, ...] = ()
    well_pattern: str | None = None
    plate_map: str | None = None

    def __post_init__(self) -> None:
        if self.format not in get_args(RasterFormat):
            raise InputError(f"format must be auto, tiff or zarr, got {self.format!r}.")
        if self.tables not in get_args(TableFormat):
            raise InputError(f"tables must be csv or tsv, got {self.tables!r}.")
        for name in ("channels", "scenes", "outlines", "export_tracks"):
            value = getattr(self, name)
            if value and isinstance(value, str):  # it would be iterated character by character
                raise InputError(f"{name} must be a tuple, such as ({value!r},), got the string {value!r}.")
        for outline_format in self.outlines:
            if outline_format not in OUTLINE_SUFFIXES:
                raise InputError(f"outlines must be {' or '.join(OUTLINE_SUFFIXES)}, got {outline_format!r}.")
        if not set(self.export_tracks) <= set(TRACK_FORMATS):
            raise InputError(f"export_tracks must be {' or '.join(TRACK_FORMATS)}, got {self.export_tracks}.")
        if self.within_class is not None and not self.within:
            raise InputError(f"within_class={self.within_class!r} requires within, the file that contains this class.")
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, got {self.threads}.")
        if self.frame_interval is not None:
            validate_time_step(self.frame_interval)
        if self.well_pattern is not None:
            compile_well_pattern(self.well_pattern)

    @classmethod
    def from_user_input(cls, **values: Any) -> Self:
        """Create options from the `values` of a form or a command line, by field name.

        Text is parsed: classes as an id or a name, lists at commas, and paths with "~" for the home directory. Blank
        text selects the default.
        """
        fields = {}
        for name, value in values.items():
            if not isinstance(value, str):
                fields[name] = value
            elif value.strip():
                fields[name] = _PARSERS.get(name, str)(value)
        return cls(**fields)

    def make_absolute(self) -> Self:
        """Return a copy whose paths do not depend on the working directory, which differs on a cluster."""
        return replace(
            self,
            within=str(Path(self.within).absolute()) if self.within else None,
            plate_map=str(Path(self.plate_map).absolute()) if self.plate_map else None,
        )


def _parse_format_names(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace(",", " ").split())


_PARSERS: dict[str, Callable[[str], object]] = {
    "channels": parse_channels,
    "objects": parse_number_or_name,
    "within_class": parse_number_or_name,
    "outlines": _parse_format_names,
    "export_tracks": _parse_format_names,
    "within": os.path.expanduser,
    "plate_map": os.path.expanduser,
}
