"""Saving and opening the operator, and applying it to a directory of files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_woperator import compute, io
from napari_woperator.compute.runtime import ProgressCallback

from ..controllers.command_queue import CommandQueue
from ..controllers.training import Trainer
from ..model.project import ProjectModel
from ..model.requests import OperatorFile
from ..model.status import Status
from ..scheduling.task_runner import TaskKind, TaskRunner
from .saving import FileWriter, PathLike


@dataclass(frozen=True, eq=False)
class OperatorFiles:
    """The commands on .wop files and batches. Available as `Session.operator_files`."""

    tasks: TaskRunner
    queue: CommandQueue
    writer: FileWriter
    status: Status
    project: ProjectModel
    trainer: Trainer

    def save_operator(self, path: PathLike, on_saved: Callable[[], str] | None = None) -> None:
        """Write the operator to `path`. `on_saved` is then called, and returns text for the status message."""
        self.writer.write_when_current(
            path, lambda: partial(self.project.require_operator_with_analysis().save, path), on_saved
        )

    def open_operator(self, path: PathLike) -> None:
        """Replace the operator with the one in `path`."""
        title = "Opening the operator"

        def install_operator(operator: compute.Operator) -> None:
            self.trainer.set_operator(operator, OperatorFile(self.project.training_request, Path(path).name))
            self.status.set_message(f"Opened {Path(path).name}.")

        def queue_installation(operator: compute.Operator) -> None:
            self.queue.run_after_read(TaskKind.OPEN_OPERATOR, title, partial(install_operator, operator))

        self.tasks.start(TaskKind.OPEN_OPERATOR, title, lambda _progress: compute.load(path), queue_installation)

    def apply_to_directory(
        self,
        inputs: PathLike,
        output_directory: PathLike,
        options: io.BatchOptions,
        on_finished: Callable[[io.Outcomes], object] | None = None,
    ) -> None:
        """Run a batch over `inputs`, and then call `on_finished(outcomes)`."""
        if self.tasks.is_running(TaskKind.BATCH):
            raise compute.InputError("A batch is running: wait for it, or cancel it.")
        title = f"Segmenting {Path(inputs).name}"

        def run_batch(operator: compute.Operator, name: str, progress: ProgressCallback) -> io.Outcomes:
            return io.run_batch(operator, inputs, output_directory, options, progress=progress, operator_name=name)

        def report_outcomes(outcomes: io.Outcomes) -> None:
            sentences = [_format_outcomes(outcomes, output_directory), self._describe_ignored_corrections(outcomes)]
            self.status.set_message(" ".join(filter(None, sentences)))
            if on_finished is not None:
                on_finished(outcomes)

        def start_batch() -> None:
            operator = self.project.require_operator_with_analysis()
            origin = self.project.operator_origin
            name = origin.file_name if isinstance(origin, OperatorFile) else ""
            if not name and self.project.path:
                name = self.project.path.name
            self.tasks.start(TaskKind.BATCH, title, partial(run_batch, operator, name), report_outcomes)

        self.queue.run_when_current(TaskKind.BATCH, title, start_batch)

    def _describe_ignored_corrections(self, outcomes: io.Outcomes) -> str:
        """Return a warning if the batch has processed a movie whose tracks the user has corrected, or else ""."""
        if self.project.object_settings.tracking is None:
            return ""
        input_paths = {outcome.source.resolve() for outcome in outcomes if outcome.status != "failed"}
        names = [
            f"“{training_image.name}”"
            for training_image in self.project.training_images
            if training_image.track_corrections
            and input_paths & {path.resolve() for path in training_image.image.files}
        ]
        if not names:
            return ""
        return f"A batch applies no track corrections: save the tracks of {', '.join(names)} from the Track widget."


def _format_outcomes(outcomes: io.Outcomes, output_directory: PathLike) -> str:
    status_counts = Counter(outcome.status for outcome in outcomes)
    sentences = [", ".join(f"{count} {status}" for status, count in sorted(status_counts.items())) + "."]
    warning_count = sum(outcome.status != "failed" and bool(outcome.messages) for outcome in outcomes)
    if warning_count:
        sentences.append(f"{warning_count} with a warning.")
    if outcomes.remark:
        sentences.append(outcomes.remark)
    if set(status_counts) != {"failed"}:
        sentences.append(f"Results are in {output_directory}.")
    return " ".join(sentences)
