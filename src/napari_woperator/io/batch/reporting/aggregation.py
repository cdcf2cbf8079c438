"""Updating the tables and the report of an output directory from its records."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ....compute import ClassTable, InputError, PlateLayout
from ...locking import hold_lock
from ..outcome import BatchContext, Outcome
from ..outputs.files import delete_output, has_checksum, rename_if_edited, save_checksum
from ..outputs.layout import (
    RECORD_DIRECTORY,
    REPORT_NAME,
    SET_TABLE_PATTERN,
    TABLE_NAMES,
)
from ..outputs.relative_paths import make_message_relative, make_relative
from ..outputs.run_state import Failure, RunState
from ..outputs.validation_file import estimate_batch
from ..planner import Task
from .combined_tables import create_plate_columns, create_table_writers
from .current_records import describe_unlisted_results, load_current_records
from .html_report import write_report
from .provenance_columns import describe_mixed_settings


def write_summaries(
    output_directory: Path,
    context: BatchContext,
    class_table: ClassTable,
    failures: Mapping[Task, Outcome],
    plate_layout: PlateLayout,
    operator_name: str,
) -> list[str]:
    """Write the tables and the report for all results in `output_directory`, including those of earlier runs.

    Parameters
    ----------
    output_directory : Path
    context : BatchContext
    class_table : ClassTable
        Provides the class names for the results of the current operator.
    failures : mapping of Task to Outcome
        The tasks that failed in this run.
    plate_layout : PlateLayout
        Applies to the results of earlier runs too.
    operator_name : str
        The name of the current operator in the report. It may be empty.

    Returns
    -------
    list of str
        Messages about mixed settings, omitted results, and renamed or deleted tables.
    """
    (output_directory / RECORD_DIRECTORY).mkdir(exist_ok=True)
    with hold_lock(output_directory / RECORD_DIRECTORY / "lock"):  # so that the later of two runs writes last
        operator_names = RunState.load(output_directory).operator_names
        if operator_name:
            operator_names = operator_names | {context.operator_digest: operator_name}
        options = context.options
        state = RunState(
            tables=options.tables,
            decimal_comma=options.decimal_comma,
            has_objects=options.objects is not None,
            group=options.group,
            axes=options.axes,
            default_axes=options.default_axes,
            operator_digest=context.operator_digest,
            class_names=dict(class_table.names),
            operator_names=operator_names,
            plate_layout=plate_layout,
            failures=tuple(
                _create_failure(task, outcome, context, output_directory) for task, outcome in failures.items()
            ),
        )
        state.save(output_directory)
        return _write_files(output_directory, state, with_objects=True)


def refresh_summaries(output_directory: Path) -> list[str]:
    """Write the summary and the report of a finished batch again, with its current validation points.

    Returns the same messages as `write_summaries`.
    """
    with hold_lock(output_directory / RECORD_DIRECTORY / "lock"):
        return _write_files(output_directory, RunState.load(output_directory), with_objects=False)


def _write_files(output_directory: Path, state: RunState, with_objects: bool) -> list[str]:
    """Write the summary, the report and, if `with_objects`, the object tables."""
    records, failures = load_current_records(output_directory, state)
    metadata = [record.metadata for record in records]
    messages = describe_mixed_settings(metadata)
    messages += describe_unlisted_results(records, output_directory)
    plate_columns = create_plate_columns(records, state, output_directory)
    messages += plate_columns.messages
    validation = None
    try:
        validation = estimate_batch(output_directory, metadata)
    except InputError as error:
        messages.append(f"The validation estimates are omitted: {error}")
    writers = create_table_writers(records, failures, state, validation, output_directory, plate_columns)
    writers[REPORT_NAME] = partial(
        write_report,
        records=records,
        failures=failures,
        warnings=messages.copy(),
        operator_names=state.operator_names,
        validation=validation,
    )
    names = [f"summary.{state.tables}", REPORT_NAME]
    if with_objects:
        set_tables = filter(SET_TABLE_PATTERN.fullmatch, (path.name for path in output_directory.glob("objects.*")))
        names = [*TABLE_NAMES, *sorted(set_tables), *writers]
    for name in dict.fromkeys(names):
        messages += _update_file(output_directory / name, writers.get(name))
    return messages


def _create_failure(task: Task, outcome: Outcome, context: BatchContext, output_directory: Path) -> Failure:
    region_paths = [Path(context.options.within)] if context.options.within else []
    paths = [task.source.path, *task.source.component_files[:1], *region_paths]
    return Failure(
        input_path=make_relative(outcome.source, output_directory),
        scene_name=outcome.scene,
        segmentation_name=task.segmentation_path.name,
        well_name=task.source.well.name if task.source.well else "",
        messages=tuple(make_message_relative(message, paths, output_directory) for message in outcome.messages),
    )


def _update_file(path: Path, write: Callable[[Path], None] | None) -> list[str]:
    """Write `path`, or without `write` delete what an earlier run wrote. Return messages for the user."""
    if write:
        messages = rename_if_edited(path)
        write(path)
        save_checksum(path)
        return messages
    if not (path.exists() and has_checksum(path)):
        return []
    return delete_output(path) or [f"Deleted {path.name}, which no longer describes the results."]
