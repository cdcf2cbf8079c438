"""The stored measurements and provenance of each input, from which the tables and the report are derived."""

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict

from ....compute import ClassTable, TrackingSettings
from ....compute.objects import Columns
from ....compute.serialisation import TRACKING, Key, decode_record, encode_record, write_atomically
from ...source import StackedAxis
from .layout import RECORD_DIRECTORY, RECORD_SUFFIX, ResultPaths, get_sidecar_path

_METADATA_SCHEMA = {
    "file": Key("input_path"),
    "scene": Key("scene_name"),
    "result": Key("segmentation_name"),
    "stamp": Key("segmentation_hash"),
    "operator": Key("operator_digest"),
    "region": Key("region_identity"),
    "objects": Key("objects_hash"),
    "colours": Key("colours"),
    "notes": Key("prediction_warnings"),
    "cropped": Key("is_thumbnail_cropped"),
    "object_columns": Key("object_columns"),
    # Absent from the records of release 0.2.0:
    "component_files": Key("component_paths"),
    "stacked": Key("stacked_axes", omitted=([],)),
    "content": Key("content_hash"),
    "filters": Key("filter_description"),
    "region_description": Key("region_description"),
    "region_option": Key("region_option"),
    "region_notes": Key("region_warnings"),
    "version": Key("version"),
    "well": Key("well"),
    "analysis": Key("analysis_hash", omitted=("",)),
    "tracking": Key("tracking", TRACKING, omitted=(None,)),
    "track_columns": Key("track_columns", omitted=([],)),
    "set_columns": Key("set_columns", omitted=({},)),
}
"""The stored JSON keys, which never change, and the attributes of `Metadata` that hold them."""
_load_lock = threading.Lock()
"""NumPy parses array headers with `ast`, which in Python 3.11.7 can raise `SystemError` if two threads use it."""

# The stored array names. A table's columns are stored by index ("summary0"), as a channel name may hold any character.
_METADATA_ARRAY = "facts"
_COLUMN_NAMES_ARRAY = "names"
_THUMBNAIL_ARRAY = "picture"
_SUMMARY_TABLE = "summary"
_OBJECTS_TABLE = "objects"
_TRACKS_TABLE = "tracks"
_SET_SUMMARY_TABLE = "set_summary"
_SET_TABLE = "set{index}_"

# zipfile raises RuntimeError if a corrupt header indicates encryption or an unknown version or compression method.
_READ_ERRORS = (OSError, ValueError, KeyError, AttributeError, EOFError, RuntimeError, BadZipFile)


class Metadata(BaseModel):
    """The input and the provenance of one result.

    Paths are relative to the output directory, except in records of release 0.2.0, where they are absolute.
    """

    model_config = ConfigDict(frozen=True)

    input_path: str
    component_paths: list[str] = []  # every file that holds a part of the image
    stacked_axes: list[StackedAxis] = []  # the axes along which `component_paths` are stacked
    scene_name: str
    well: str = ""  # as the file states it, such as "B02"
    content_hash: str = ""
    segmentation_name: str
    segmentation_hash: str
    operator_digest: str
    objects_hash: str  # empty without objects
    filter_description: str = ""
    region_identity: str  # empty without a region
    region_description: str = ""
    region_option: str = ""  # `within` and `within_class`, with any {name} unexpanded
    version: str = "0.2.0"  # of the release that segmented it
    colours: dict[int, str]
    prediction_warnings: list[str]
    region_warnings: list[str] = []
    is_thumbnail_cropped: bool
    object_columns: list[str]
    tracking: TrackingSettings | None = None
    track_columns: list[str] = []  # empty unless the image was tracked
    analysis_hash: str = ""  # empty unless the objects are those of an analysis
    set_columns: dict[str, list[str]] = {}  # the column names of each set of the analysis

    @property
    def warnings(self) -> list[str]:
        return self.prediction_warnings + self.region_warnings

    @property
    def stem(self) -> str:
        """The prefix that the names of all results of this input share."""
        return ResultPaths.from_segmentation(Path(self.segmentation_name)).stem

    @property
    def input_name(self) -> str:
        """The file name that is part of `segmentation_hash`."""
        return PureWindowsPath((self.component_paths or [self.input_path])[0]).name  # splits at either separator

    def list_input_files(self, output_directory: Path) -> list[Path]:
        """Return the absolute paths of the files that the image was read from."""
        return [(output_directory / path).resolve() for path in self.component_paths or [self.input_path]]

    def get_result_paths(self, output_directory: Path) -> ResultPaths:
        """Return the paths that the results of this input can have in `output_directory`."""
        return ResultPaths.from_segmentation(output_directory / self.segmentation_name, self.set_columns)


@dataclass(frozen=True)
class Record:
    """The measurements of one input.

    Attributes
    ----------
    metadata : Metadata
    summary : dict of str to array
        One row for each frame and class.
    objects : dict of str to array
        One row for each object. Empty if no objects were measured, or if they were not loaded.
    thumbnail : bytes
        A JPEG image.
    set_summary : dict of str to array
        `AnalysisResult.summary`. Empty without an analysis.
    set_tables : dict of str to dict
        `AnalysisResult.tables`. Empty without an analysis, or if they were not loaded.
    tracks : dict of str to array
        One row for each track. Empty without tracking, or if the objects were not loaded.
    """

    metadata: Metadata
    summary: Columns
    objects: Columns = field(default_factory=dict)
    thumbnail: bytes = b""
    set_summary: Columns = field(default_factory=dict)
    set_tables: dict[str, Columns] = field(default_factory=dict)
    tracks: Columns = field(default_factory=dict)

    @property
    def object_class_id(self) -> int:
        """The class whose objects were counted. Requires a record with objects."""
        return int(self.summary["class"][~np.isnan(self.summary["objects"])][0])

    def rename_classes(self, class_table: ClassTable) -> Self:
        """Return a copy whose summary has the class names of `class_table`."""
        names = np.array([class_table.names[class_id] for class_id in self.summary["class"].tolist()])
        return replace(self, summary=self.summary | {"name": names})

    def drop_objects(self) -> Self:
        """Return a copy without objects or their counts."""
        changes = {"objects_hash": "", "object_columns": [], "analysis_hash": "", "set_columns": {}}
        metadata = self.metadata.model_copy(update=changes | {"track_columns": []})
        summary = {name: column for name, column in self.summary.items() if name != "objects"}
        return replace(self, metadata=metadata, summary=summary, objects={}, set_summary={}, set_tables={}, tracks={})

    def add_warning(self, warning: str) -> Self:
        """Return a copy with `warning` appended to its warnings."""
        warnings = [*self.metadata.prediction_warnings, warning]
        return replace(self, metadata=self.metadata.model_copy(update={"prediction_warnings": warnings}))

    def save(self, output_directory: Path) -> None:
        """Write the record atomically, as the sidecar file of its segmentation in `output_directory`."""
        path = get_record_path(output_directory / self.metadata.segmentation_name)
        path.parent.mkdir(exist_ok=True)
        tables = {_SUMMARY_TABLE: self.summary, _OBJECTS_TABLE: self.objects}
        if self.tracks:
            tables[_TRACKS_TABLE] = self.tracks
        if self.metadata.set_columns:
            tables[_SET_SUMMARY_TABLE] = self.set_summary
        for index, name in enumerate(self.metadata.set_columns):
            tables[_SET_TABLE.format(index=index)] = self.set_tables[name]
        arrays: dict[str, Any] = {
            f"{table_name}{index}": column
            for table_name, table in tables.items()
            for index, column in enumerate(table.values())
        }
        arrays[_METADATA_ARRAY] = json.dumps(encode_record(self.metadata.model_dump(mode="json"), _METADATA_SCHEMA))
        arrays[_COLUMN_NAMES_ARRAY] = json.dumps({table_name: list(table) for table_name, table in tables.items()})
        arrays[_THUMBNAIL_ARRAY] = np.frombuffer(self.thumbnail, np.uint8)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path, with_objects: bool = False) -> Self | None:
        """Read the record at `path`, or return None if it is missing or damaged. The image is then measured again."""
        try:
            with _load_lock, path.open("rb") as file, np.load(file) as arrays:
                metadata = _read_metadata(arrays)
                set_names = metadata.set_columns if with_objects else {}
                return cls(
                    metadata,
                    _read_table(arrays, _SUMMARY_TABLE),
                    _read_table(arrays, _OBJECTS_TABLE) if with_objects else {},
                    arrays[_THUMBNAIL_ARRAY].tobytes(),
                    _read_table(arrays, _SET_SUMMARY_TABLE) if metadata.set_columns else {},
                    {name: _read_table(arrays, _SET_TABLE.format(index=index)) for index, name in enumerate(set_names)},
                    _read_table(arrays, _TRACKS_TABLE) if with_objects and metadata.track_columns else {},
                )
        except _READ_ERRORS:
            return None


def get_record_path(segmentation_path: Path) -> Path:
    """Return the path of the record that belongs to `segmentation_path`."""
    return get_sidecar_path(segmentation_path, RECORD_SUFFIX)


def list_record_paths(output_directory: Path) -> list[Path]:
    """Return the sorted paths of all records of `output_directory`."""
    return sorted((output_directory / RECORD_DIRECTORY).glob(f"*{RECORD_SUFFIX}"))


def load_metadata(record_path: Path) -> Metadata | None:
    """Read only the metadata of a record, or return None if it is missing or damaged."""
    try:
        with _load_lock, record_path.open("rb") as file, np.load(file) as arrays:
            return _read_metadata(arrays)
    except _READ_ERRORS:
        return None


def load_all_metadata(output_directory: Path) -> list[Metadata]:
    """Return the metadata of every readable record of `output_directory`."""
    return [metadata for metadata in map(load_metadata, list_record_paths(output_directory)) if metadata]


def _read_metadata(arrays: Mapping[str, np.ndarray]) -> Metadata:
    return Metadata(**decode_record(json.loads(str(arrays[_METADATA_ARRAY])), _METADATA_SCHEMA))


def _read_table(arrays: Mapping[str, np.ndarray], table_name: str) -> Columns:
    column_names = json.loads(str(arrays[_COLUMN_NAMES_ARRAY]))[table_name]
    return {name: arrays[f"{table_name}{index}"] for index, name in enumerate(column_names)}
