"""Selecting the records of an output directory that the tables and the report describe."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ....compute import ClassTable
from ..outputs.files import read_output_hash
from ..outputs.layout import (
    OBJECTS,
    SEGMENTATION,
    TIFF_SUFFIX,
    ZARR_SUFFIX,
)
from ..outputs.records import Record, list_record_paths
from ..outputs.run_state import Failure, RunState


class _InputKey(NamedTuple):
    """Identifies an input by its resolved path and its scene."""

    path: Path
    scene_name: str


def load_current_records(output_directory: Path, state: RunState) -> tuple[list[Record], list[Failure]]:
    """Return the newest valid record of each input, in the order of their names, and the failures that have none.

    The failure of an input that has a record becomes a warning of that record.
    """
    records_by_input = _load_records(output_directory)
    failures = _merge_failures(records_by_input, state.failures, output_directory)
    return _sort_records(records_by_input, state), failures


def _sort_records(records_by_input: Mapping[_InputKey, Record], state: RunState) -> list[Record]:
    """Return the records by name. Those of the last run's operator get its class names."""
    class_table = ClassTable.from_ids(state.class_names, state.class_names, {})
    records = [
        record.rename_classes(class_table) if record.metadata.operator_digest == state.operator_digest else record
        for record in records_by_input.values()
    ]
    return sorted(records, key=lambda record: record.metadata.segmentation_name)


def _load_records(output_directory: Path) -> dict[_InputKey, Record]:
    """Return the newest record of each input, among those whose segmentation still exists."""
    records: dict[_InputKey, Record] = {}
    modification_times: dict[_InputKey, int] = {}
    for path in list_record_paths(output_directory):
        record = Record.load(path)
        if record is None:
            continue
        metadata = record.metadata
        if read_output_hash(output_directory / metadata.segmentation_name) != metadata.segmentation_hash:
            continue
        paths = metadata.get_result_paths(output_directory)
        if metadata.objects_hash and not all(
            metadata.objects_hash in map(read_output_hash, paths.list_raster_paths(OBJECTS, set_name))
            for set_name in metadata.set_columns or [""]
        ):
            record = record.drop_objects()
        key = _InputKey((output_directory / metadata.input_path).resolve(), metadata.scene_name)
        modification_time = path.stat().st_mtime_ns
        if modification_time >= modification_times.get(key, modification_time):
            records[key] = record
            modification_times[key] = modification_time
    return records


def _merge_failures(
    records: dict[_InputKey, Record], failures: Sequence[Failure], output_directory: Path
) -> list[Failure]:
    """Add each failure as a warning to the record of its input. Return the other failures."""
    moved_inputs = {record.metadata.segmentation_name: key for key, record in records.items() if not key.path.exists()}
    unrecorded_failures = []
    for failure in failures:
        key = _InputKey((output_directory / failure.input_path).resolve(), failure.scene_name)
        if key not in records:
            key = moved_inputs.get(failure.segmentation_name, key)
        if key in records:
            warning = " ".join(["These measurements are from an earlier run. The last run failed:", *failure.messages])
            records[key] = records[key].add_warning(warning)
        else:
            unrecorded_failures.append(failure)
    return unrecorded_failures


def describe_unlisted_results(records: Sequence[Record], output_directory: Path) -> list[str]:
    """Return a warning if `output_directory` contains segmentations that none of `records` describes."""
    listed_names = {record.metadata.segmentation_name for record in records}
    unlisted_names = sorted(
        path.name
        for suffix in (TIFF_SUFFIX, ZARR_SUFFIX)
        for path in output_directory.glob(f"*{SEGMENTATION}{suffix}")
        if path.name not in listed_names and read_output_hash(path)
    )
    if not unlisted_names:
        return []
    return [
        f"The tables omit {len(unlisted_names):,} unfinished or duplicate results, such as {unlisted_names[0]}: "
        "resume with their inputs."
    ]
