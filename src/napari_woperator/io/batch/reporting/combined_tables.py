"""Combining the tables in the records of all images into the tables of an output directory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ....compute.objects import Columns
from ...tables import write_table
from ...validation.summary_columns import add_validation_columns
from ..outputs.layout import (
    format_set_infix,
)
from ..outputs.records import Record, get_record_path
from ..outputs.relative_paths import make_relative
from ..outputs.run_state import Failure, RunState
from ..outputs.validation_file import BatchEstimate
from .plate_columns import ImageKey, PlateColumns
from .provenance_columns import PROVENANCE_COLUMNS, get_provenance

_KEY_COLUMNS = ("file", "scene", "frame", "time_s", "class", "name", "set", "kind")
_SIZE_COLUMNS = ("pixels", "area", "volume", "unit")
_SUMMARY_COLUMNS = (*_KEY_COLUMNS, *_SIZE_COLUMNS, "fraction", "objects", "object_fraction", "note")
_OBJECT_COLUMNS = (*_KEY_COLUMNS, "object", *_SIZE_COLUMNS, "x", "y", "z")
_SET_COLUMNS = tuple(name for name in _OBJECT_COLUMNS if name not in ("class", "name"))
_OPTIONAL_COLUMNS = ("time_s", "set", "kind", "area", "volume", "z", "object_fraction")


def create_table_writers(
    records: Sequence[Record],
    failures: Sequence[Failure],
    state: RunState,
    validation: BatchEstimate | None,
    output_directory: Path,
    plate_columns: PlateColumns,
) -> dict[str, Callable[[Path], None]]:
    """Return the function that writes each table, by file name."""
    write = partial(plate_columns.write_table, partial(write_table, decimal_comma=state.decimal_comma))
    summaries = [
        _add_image_columns(summary, record, output_directory, note=" ".join(record.metadata.warnings))
        for record in records
        for summary in (_add_estimates(record, validation), record.set_summary)
        if summary
    ]
    summaries += map(_create_failure_row, failures)
    summary_header = _create_header(_SUMMARY_COLUMNS, [name for summary in summaries for name in summary])
    writers: dict[str, Callable[[Path], None]] = {
        f"summary.{state.tables}": partial(write, parts=summaries, names=summary_header)
    }
    object_columns = [name for record in records for name in record.metadata.object_columns]
    if object_columns or state.has_objects:
        writers[f"objects.{state.tables}"] = partial(
            write,
            parts=_iter_object_tables(records, output_directory),
            names=_create_header(_OBJECT_COLUMNS, object_columns),
        )
    track_columns = [name for record in records for name in record.metadata.track_columns]
    if track_columns:
        writers[f"tracks.{state.tables}"] = partial(
            write,
            parts=_iter_track_tables(records, output_directory),
            names=_create_header(("file", "scene"), track_columns),
        )
    columns_by_infix: dict[str, dict[str, None]] = {}  # the values are ordered sets
    for record in records:
        for set_name, columns in record.metadata.set_columns.items():
            columns_by_infix.setdefault(format_set_infix(set_name), {}).update(dict.fromkeys(columns))
    for infix, set_columns in columns_by_infix.items():
        writers[f"objects{infix}.{state.tables}"] = partial(
            write,
            parts=_iter_set_tables(records, infix, output_directory),
            names=_create_header(_SET_COLUMNS, list(set_columns)),
        )
    return writers


def create_plate_columns(records: Sequence[Record], state: RunState, output_directory: Path) -> PlateColumns:
    """Return the columns that `state.plate_layout` adds for `records` and for the failures of `state`."""
    stored_wells = _list_stored_wells(records, state.failures, output_directory)
    return PlateColumns(state.plate_layout, stored_wells, {*_SUMMARY_COLUMNS, *_OBJECT_COLUMNS})


def _list_stored_wells(
    records: Sequence[Record], failures: Iterable[Failure], output_directory: Path
) -> dict[ImageKey, str]:
    """Return the name of the well that the file of each image states, or ""."""
    wells = {_get_image_key(record, output_directory): record.metadata.well for record in records}
    for failure in failures:
        key = ImageKey(_escape_surrogates(failure.input_path), _escape_surrogates(failure.scene_name))
        wells.setdefault(key, failure.well_name)
    return wells


def _get_image_key(record: Record, output_directory: Path) -> ImageKey:
    input_path = record.metadata.input_path
    if Path(input_path).anchor:  # as release 0.2.0 stored it
        input_path = make_relative(Path(input_path), output_directory)
    return ImageKey(_escape_surrogates(input_path), _escape_surrogates(record.metadata.scene_name))


def _add_estimates(record: Record, validation: BatchEstimate | None) -> Columns:
    """Return the summary of `record`, with the validation estimates if they cover its image."""
    if validation is None or record.metadata.segmentation_name not in validation.segmentation_names:
        return record.summary
    return add_validation_columns(record.summary, validation.estimate)


def _create_failure_row(failure: Failure) -> Columns:
    row = {"file": failure.input_path, "scene": failure.scene_name, "note": " ".join(["Failed:", *failure.messages])}
    return {name: np.array([_escape_surrogates(text)]) for name, text in row.items()}


def _iter_object_tables(records: Sequence[Record], output_directory: Path) -> Iterator[Columns]:
    """Yield the object table of each record that has one."""
    for record in records:
        if record.metadata.object_columns and (objects := _load_tables(record, output_directory).objects):
            class_name = record.summary["name"][record.summary["class"] == record.object_class_id][0]
            yield _add_image_columns(objects, record, output_directory, name=class_name)


def _iter_set_tables(records: Sequence[Record], infix: str, output_directory: Path) -> Iterator[Columns]:
    """Yield each record's table of the set whose name has the file name `infix`."""
    for record in records:
        for set_name in record.metadata.set_columns:
            if format_set_infix(set_name) != infix:
                continue
            table = _load_tables(record, output_directory).set_tables.get(set_name)
            if table:
                yield _add_image_columns(table, record, output_directory)


def _iter_track_tables(records: Sequence[Record], output_directory: Path) -> Iterator[Columns]:
    """Yield the table of tracks of each record that has one."""
    for record in records:
        if record.metadata.track_columns and (tracks := _load_tables(record, output_directory).tracks):
            yield _add_image_columns(tracks, record, output_directory)


def _load_tables(record: Record, output_directory: Path) -> Record:
    """Return `record` with its tables of objects, if its file can still be read. They may have millions of rows."""
    record_path = get_record_path(output_directory / record.metadata.segmentation_name)
    return Record.load(record_path, with_objects=True) or record


def _add_image_columns(table: Columns, record: Record, output_directory: Path, **texts: str) -> Columns:
    """Return `table` with the input, the provenance and `texts` repeated in every row."""
    texts |= _get_image_key(record, output_directory)._asdict() | get_provenance(record.metadata)
    row_count = len(next(iter(table.values())))
    return table | {name: np.full(row_count, _escape_surrogates(text), object) for name, text in texts.items()}


def _escape_surrogates(text: str) -> str:
    """Return `text` in a form that UTF-8 can encode. A file name in another encoding contains lone surrogates."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def _create_header(leading_columns: Sequence[str], present_columns: Sequence[str]) -> list[str]:
    """Return `leading_columns` without absent optional ones, the other `present_columns`, and the provenance."""
    names = [name for name in leading_columns if name in present_columns or name not in _OPTIONAL_COLUMNS]
    names += [name for name in present_columns if name not in PROVENANCE_COLUMNS]
    return list(dict.fromkeys([*names, *PROVENANCE_COLUMNS]))
