"""The commands and the state of validation."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari_woperator.compute import InputError, estimate_from_sample
from napari_woperator.compute.objects import Columns
from napari_woperator.io.batch.outputs.validation_file import load_validation_set, save_validation_set
from napari_woperator.io.batch.reporting.finished_batch import FinishedBatch
from napari_woperator.io.validation.summary_columns import add_validation_columns
from napari_woperator.io.validation.validation_set import ValidationSet

from ..controllers.command_queue import CommandQueue
from ..controllers.training_set import TrainingSet
from ..layers.image_registry import ImageRegistry
from ..model.annotations import Annotation
from ..model.project import ProjectModel
from ..model.results import Result
from ..model.status import Status
from ..scheduling.task_runner import TaskKind, TaskRunner
from . import computations
from .cached_call import Arguments, CachedCall
from .computations import Target
from .open_images import OpenImages

DEFAULT_MARGIN = 0.05
_SAMPLING_TITLE = "Sampling points"


class Validation:
    """Samples points, records answers and keeps the estimates current. Available as `Session.validation`.

    All points belong to the project. Those of a batch are also written to its output directory, for its report.

    Attributes
    ----------
    is_enabled : bool
        Whether to compute previews and estimates. Otherwise every stroke would predict all validation points again.
    batch : FinishedBatch or None
        The batch that is validated instead of the open images.
    margin : float
        The requested half-width of the confidence intervals, as a fraction.
    preview : CachedCall of PointPreview
        The neighbourhood of the point that is to be labelled.
    result : CachedCall of ValidationResult
    derived_results : list of CachedCall
    """

    def __init__(
        self,
        tasks: TaskRunner,
        queue: CommandQueue,
        status: Status,
        images: ImageRegistry,
        project: ProjectModel,
        training_set: TrainingSet,
    ) -> None:
        self._tasks = tasks
        self._queue = queue
        self._status = status
        self._images = images
        self._project = project
        self._training_set = training_set
        self.is_enabled = False
        self.batch: FinishedBatch | None = None
        self.margin = DEFAULT_MARGIN
        self._batch_set = ValidationSet()
        self._slice_offset = 0
        self.preview = CachedCall(tasks, "", computations.load_preview, self._get_preview_arguments)
        self._predictions = CachedCall(
            tasks, "Predicting the validation points", computations.predict_points, self._get_prediction_arguments
        )
        self.result = CachedCall(tasks, "", computations.compute_result, self._get_result_arguments)
        self.derived_results: list[CachedCall[Any]] = [self.preview, self._predictions, self.result]

    @property
    def validation_set(self) -> ValidationSet:
        """The points of the batch or, without one, of the project."""
        return self._batch_set if self.batch else self._project.validation_set

    @property
    def target(self) -> Target | None:
        """The batch, or the open images. None if there is no image, or no current operator."""
        return self.batch or self._create_open_images()

    @property
    def has_predictions(self) -> bool:
        """Whether the current segmentation has been read at all points."""
        return self._predictions.value is not None

    def set_enabled(self, is_enabled: bool) -> None:
        """Set `is_enabled`. Enabling it also reads a batch again, in case it has been run since."""
        if is_enabled == self.is_enabled:
            return
        self.is_enabled = is_enabled
        if is_enabled and self.batch:
            self.select_batch(self.batch.output_directory)
        self._notify_changed()

    def set_margin(self, margin: float) -> None:
        """Set `margin`."""
        self.margin = margin
        self._notify_changed()

    def select_batch(self, output_directory: str | os.PathLike[str] | None) -> None:
        """Validate the batch in `output_directory` or, if that is None, the open images."""
        self._tasks.cancel_kinds(TaskKind.SAMPLE_POINTS)

        def store_batch(batch: FinishedBatch | None) -> None:
            self._batch_set = load_validation_set(batch.output_directory) if batch else ValidationSet()
            self.batch = batch
            self._slice_offset = 0
            if batch and not self._batch_set.sample.points:
                self._restore_batch_set(batch)
            self._notify_changed()

        if output_directory is None:
            store_batch(None)
        else:
            directory = Path(output_directory).absolute()
            self._tasks.start(
                TaskKind.SAMPLE_POINTS, "Reading the batch", lambda _: FinishedBatch(directory), store_batch
            )

    def add_points(self, point_count: int) -> None:
        """Sample `point_count` more points, from the images of the existing points or else from all images."""
        self._queue.run_when_current(
            TaskKind.SAMPLE_POINTS, _SAMPLING_TITLE, partial(self._start_sampling, point_count)
        )

    def answer_point(self, class_id: int | None) -> None:
        """Label the first pending point with `class_id`, or skip it if that is None."""
        sample = self.validation_set.sample
        index = sample.find_pending_index()
        if index is None:
            raise InputError("No validation point is waiting for an answer: add points first.")
        self._store_set(
            self.validation_set.with_sample(sample.with_answer(index, class_id, is_skipped=class_id is None))
        )

    def undo_answer(self) -> None:
        """Make the last answered point pending again."""
        sample = self.validation_set.sample
        indices = [index for index, point in enumerate(sample.points) if not point.is_pending]
        if indices:
            self._store_set(self.validation_set.with_sample(sample.with_answer(indices[-1], None)))

    def clear_points(self) -> None:
        """Discard all points and answers."""
        self._store_set(ValidationSet())

    def step_slice(self, step: int) -> None:
        """Move the preview by `step` slices along Z."""
        if preview := self.preview.value:
            self._slice_offset = preview.slice_offset + step
            self._notify_changed()

    def prepare_summary_columns(self, segmentation: Result) -> Callable[[Columns], Columns]:
        """Return a function, for a worker, that adds the estimates to the summary of `segmentation`.

        It adds nothing unless the project's points cover that image, all their images are open, and the segmentation
        is the unedited result of the current operator.
        """
        validation_set = self._project.validation_set
        target = self._create_open_images()
        request = segmentation.request
        if target is None or request.origin != target.origin or segmentation.is_edited:
            return dict

        def add_columns(summary: Columns) -> Columns:
            digests = {image.digest for image in validation_set.images}
            if not digests or request.image.channel_first_digest not in digests:
                return summary
            if not digests <= {image.channel_first_digest for image in target.images}:
                return summary
            estimate = estimate_from_sample(validation_set.sample, target.open_segmentations(validation_set.images))
            return summary if estimate is None else add_validation_columns(summary, estimate)

        return add_columns

    def _create_open_images(self) -> OpenImages | None:
        project = self._project
        images = tuple(filter(None, map(self._images.find_image, self._training_set.list_images())))
        if project.operator is None or project.is_outdated or not images:
            return None
        return OpenImages(images, project.expected_origin, project.operator)

    def _start_sampling(self, point_count: int) -> None:
        target = self.target
        if target is None:
            self._project.require_operator()
            raise InputError("There is no image to validate: open one, or choose a batch.")
        previous_set = self.validation_set

        def append_points(extended_set: ValidationSet) -> None:
            # The user may have answered points, or opened another project, in the meantime.
            current_set = self.validation_set
            points = current_set.sample.points
            if (current_set.images, len(points)) != (previous_set.images, len(previous_set.sample.points)):
                return
            sample = extended_set.sample
            sample = sample.model_copy(update={"points": points + sample.points[len(points) :]})
            if isinstance(target, OpenImages) and not points:
                self._add_to_project(target)
            self._store_set(extended_set.with_sample(sample))

        extend = partial(computations.extend_set, target, previous_set, point_count)
        self._tasks.start(TaskKind.SAMPLE_POINTS, _SAMPLING_TITLE, extend, append_points)

    def _add_to_project(self, target: OpenImages) -> None:
        """Make the project save the images of `target`. Images without strokes are not trained on."""
        for image in target.images:
            if self._images.find_image(image.layers) and not self._project.find_open_image(image.layer):
                self._training_set.add_image(Annotation.create_empty(image))

    def _restore_batch_set(self, batch: FinishedBatch) -> None:
        """Give `batch` the project's latest points of the same inputs, as from a run into another directory."""
        for validation_set in reversed(self._project.batch_validation_sets):
            if batch.has_images(validation_set.images):
                self._store_set(validation_set)
                return

    def _store_set(self, validation_set: ValidationSet) -> None:
        self._slice_offset = 0
        if self.batch is None:
            self._project.set_validation_set(validation_set)
        else:
            directory = self.batch.output_directory
            save_validation_set(directory, validation_set)
            replaced_images = (self._batch_set.images, validation_set.images)
            other_sets = [other for other in self._project.batch_validation_sets if other.images not in replaced_images]
            self._project.set_batch_validation_sets(
                [*other_sets, validation_set] if validation_set.images else other_sets
            )
            self._batch_set = validation_set
            write = partial(computations.write_report, directory)
            self._tasks.start(TaskKind.WRITE_REPORT, "", write, self._show_messages, subject=directory)
        self._notify_changed()

    def _show_messages(self, messages: list[str]) -> None:
        if messages:
            self._status.set_message(" ".join(messages))

    def _notify_changed(self) -> None:
        for derived_result in self.derived_results:
            derived_result.allow_retry()
        self._project.notify_changed()

    def _get_preview_arguments(self) -> Arguments | None:
        validation_set = self.validation_set
        index = validation_set.sample.find_pending_index() if self.is_enabled else None
        if index is None or (target := self.target) is None:
            return None
        point = validation_set.sample.points[index]
        return target, validation_set.images[point.image_index], point.coordinates, self._slice_offset

    def _get_prediction_arguments(self) -> Arguments | None:
        validation_set = self.validation_set
        if not (self.is_enabled and validation_set.sample.points) or (target := self.target) is None:
            return None
        pixels = [(point.image_index, point.coordinates) for point in validation_set.sample.points]
        return target, validation_set.images, pixels

    def _get_result_arguments(self) -> Arguments | None:
        predictions = self._predictions.value
        if predictions is None or (target := self.target) is None:
            return None
        return self.validation_set.sample, predictions, target.class_table.ids, self.margin
