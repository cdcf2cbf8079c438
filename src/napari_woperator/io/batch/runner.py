"""The entry points of a batch: running one, and generating a script that runs one."""

import logging
import os
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4

import numpy as np

from ...compute import InputError, Operator, PlateLayout, TrackingSettings
from ...compute.runtime import ProgressCallback
from ..discovery import PathLike
from .executor import TaskExecutor, TaskFuture
from .image_outputs import delete_superseded_outputs
from .object_sets import get_stored_analysis, list_set_names
from .options import BatchOptions
from .outcome import BatchContext, Outcome, Outcomes, TaskResult
from .outputs.layout import find_set_names
from .outputs.records import load_all_metadata
from .outputs.tracks import resolve_tracking
from .planner import Task, plan_batch
from .plate_map import resolve_plate_layout
from .reporting.aggregation import write_summaries
from .reporting.provenance_columns import archive_operator

_logger = logging.getLogger(__name__)

_DEFAULT_OPTIONS = BatchOptions()
_POLL_INTERVAL_SECONDS = 0.1


def run_batch(
    operator: Operator,
    inputs: PathLike | Iterable[PathLike],
    out_dir: PathLike,
    options: BatchOptions = _DEFAULT_OPTIONS,
    *,
    progress: ProgressCallback | None = None,
    finished: Callable[[Outcome], object] | None = None,
    operator_name: str = "",
) -> Outcomes:
    """Segment every image in `inputs`, and write the results, the tables and the report to `out_dir`.

    The analysis of `operator`, if it has one, runs on each image unless `options.objects` is given.
    An error in one image is recorded in its outcome, and does not stop the others.

    Parameters
    ----------
    operator : Operator
    inputs : path-like or iterable of path-like
        Image files and directories.
    out_dir : path-like
        The output directory, which is created if necessary.
    options : BatchOptions, optional
    progress : callable, optional
        Called on the calling thread, about ten times a second, with the completed fraction. It may raise to cancel.
    finished : callable, optional
        Called on the calling thread with each `Outcome` as soon as it is known.
    operator_name : str, optional
        The name of `operator` in the report, such as its file name.

    Returns
    -------
    Outcomes

    Raises
    ------
    InputError
        If there is no image, a result would replace an input, or `options.objects` is not a class of `operator`.
    ConnectionError
        If `options.scheduler` cannot be reached.
    """

    def check_cancelled() -> None:
        if progress:
            progress(0)

    output_directory = Path(out_dir).absolute()
    options, plate_layout, set_names = resolve_batch_settings(operator, options)
    tasks, skipped_file_counts = plan_batch(_list_inputs(inputs), output_directory, options, check_cancelled, set_names)
    # Class names and colours affect no output pixel, and filters, the analysis and tracking affect only the objects.
    operator_digest = operator.with_legend({}, {}).with_all_filters({}).with_analysis(None).with_tracking(None).digest
    context = BatchContext(
        options, operator_digest, uuid4().hex, load_all_metadata(output_directory), find_set_names(output_directory)
    )
    results: dict[Task, TaskResult] = {}
    outcomes = Outcomes(skipped_file_counts=skipped_file_counts)

    def finalise_results() -> None:
        if results or context.existing_records:
            ordered_results = {task: results[task] for task in tasks if task in results}
            outcomes.messages += _finalise_directory(
                output_directory, operator, context, ordered_results, plate_layout, operator_name
            )

    with ExitStack() as exit_stack:
        executor = TaskExecutor(operator, context, len(tasks), exit_stack)
        output_directory.mkdir(parents=True, exist_ok=True)
        exit_stack.callback(finalise_results)  # also after cancellation, for the finished tasks
        exit_stack.callback(executor.stop)
        pending_tasks = {executor.submit_in_memory(task): task for task in tasks}
        while pending_tasks:
            for future in wait(pending_tasks, timeout=_POLL_INTERVAL_SECONDS).done:
                task = pending_tasks.pop(future)
                result = _get_result(task, future)
                if result is None:
                    pending_tasks[executor.submit_streamed(task)] = task
                    continue
                results[task] = result
                executor.mark_finished(task)
                if finished:
                    finished(result.outcome)
            if progress:
                progress(executor.progress)
    outcomes.extend(results[task].outcome for task in tasks)
    return outcomes


def resolve_batch_settings(
    operator: Operator, options: BatchOptions
) -> tuple[BatchOptions, PlateLayout, tuple[str, ...]]:
    """Validate `options` for `operator`, and combine them with its stored settings.

    Returns
    -------
    options : BatchOptions
        With absolute paths, and with the tracking settings and the tracked class resolved.
    plate_layout : PlateLayout
    set_names : tuple of str
        The object sets of the analysis that the batch runs.
    """
    options = resolve_tracking(operator, options.make_absolute())
    plate_layout = resolve_plate_layout(operator, options)
    set_names = list_set_names(operator, options)
    if options.outlines and options.objects is None and not set_names:
        raise InputError("outlines requires objects, the class to outline, or an operator that has an analysis.")
    if options.objects is not None:
        operator.get_class_id(options.objects)  # raises for an unknown class
    return options, plate_layout, set_names


def batch_script(
    operator_path: PathLike,
    inputs: PathLike | Iterable[PathLike],
    out_dir: PathLike,
    options: BatchOptions = _DEFAULT_OPTIONS,
) -> str:
    """Return the source code of a Python script that calls `run_batch`.

    Parameters
    ----------
    operator_path : path-like
        The .wop file that the script loads.
    inputs, out_dir, options
        As for `run_batch`. Paths are made absolute, so the script runs in any working directory.

    Returns
    -------
    str
        The script prints each outcome, and exits with status 1 if an image failed.
    """
    input_lines = "".join(f"    {_format_path(path)},\n" for path in _list_inputs(inputs))
    option_arguments = [
        f"{name}={_convert_to_builtin(value)!r}"
        for name, value in asdict(options.make_absolute()).items()
        if value != getattr(_DEFAULT_OPTIONS, name)
    ]
    imported_names = "TrackingSettings, load" if isinstance(options.track, TrackingSettings) else "load"
    return f"""\
from napari_woperator.compute import {imported_names}
from napari_woperator.io import BatchOptions, run_batch

operator = load({_format_path(operator_path)})
inputs = [
{input_lines}]
output_directory = {_format_path(out_dir)}

options = BatchOptions({", ".join(option_arguments)})
outcomes = run_batch(operator, inputs, output_directory, options, operator_name={Path(operator_path).name!r})
for outcome in outcomes:
    print(outcome.status, outcome.source, outcome.scene, *outcome.messages)
print(outcomes.remark)
if any(outcome.status == "failed" for outcome in outcomes):
    raise SystemExit(1)
"""


def _finalise_directory(
    output_directory: Path,
    operator: Operator,
    context: BatchContext,
    results: dict[Task, TaskResult],
    plate_layout: PlateLayout,
    operator_name: str,
) -> list[str]:
    """Delete superseded results, and write the tables and the report. Return messages for the user."""
    messages = []
    for task, result in results.items():
        for record in result.superseded_records:
            messages += delete_superseded_outputs(record, output_directory, task.segmentation_path.name)
    failures = {task: result.outcome for task, result in results.items() if result.outcome.status == "failed"}
    if len(failures) < len(results):
        archive_operator(
            operator.with_analysis(get_stored_analysis(operator, context.options)),
            context.operator_digest,
            output_directory,
        )
    return messages + write_summaries(
        output_directory, context, operator.class_table, failures, plate_layout, operator_name
    )


def _get_result(task: Task, future: TaskFuture) -> TaskResult | None:
    """Return the result of `future`, with any exception converted to a failed outcome so that the batch continues."""
    try:
        return future.result()
    except (InputError, OSError) as error:
        message = str(error)
    except Exception as error:
        _logger.exception("Internal error while processing %s", task.source.title)
        message = f"Internal error (the log has the traceback): {error!r}"
    return TaskResult(Outcome.from_task(task, "failed", [message]))


def _list_inputs(inputs: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)


def _format_path(path: PathLike) -> str:
    """Return a string literal of the absolute `path`."""
    return repr(str(Path(path).absolute()))


def _convert_to_builtin(value: object) -> object:
    """Convert NumPy scalars, whose repr refers to the module `np`, to built-in types, also inside a sequence."""
    if isinstance(value, tuple | list):
        return tuple(map(_convert_to_builtin, value))
    return value.item() if isinstance(value, np.generic) else value
