"""Ending one project and beginning another, without losing unsaved strokes."""

from __future__ import annotations

from collections.abc import Sequence

from napari_woperator.compute import InputError

from ..layers.open_layers import OpenLayers
from ..model.annotations import TrainingImage
from ..model.project import ProjectModel
from ..model.requests import SaveRequest
from ..scheduling.task_runner import Callback, TaskKind, TaskRunner
from ..views.annotation_layers import AnnotationLayers
from .autosave import Autosave


class ProjectLifecycle:
    """Updates `autosave`, and closes the project only when its recovery copy is current."""

    def __init__(
        self,
        tasks: TaskRunner,
        open_layers: OpenLayers,
        project: ProjectModel,
        annotation_layers: AnnotationLayers,
        autosave: Autosave,
    ) -> None:
        self._tasks = tasks
        self._open_layers = open_layers
        self._project = project
        self._annotation_layers = annotation_layers
        self._autosave = autosave
        self._on_closed: Callback | None = None

    def close_project(self, on_closed: Callback | None = None) -> None:
        """Close the project and its layers once its unsaved strokes are on disk, and then call `on_closed`."""
        self._on_closed = on_closed
        self._autosave.is_forced = True
        self._autosave.allow_retry()
        self._project.notify_changed()

    def start_empty_project(self) -> None:
        """Begin a project now. The layers of the current one stay open, and its recovery copy is released."""
        self._autosave.release_directory()
        self._project.clear()
        for name in self._project.live_object_sets:
            self._project.set_live_object_set(name, None)
        if self._project.operator is None:
            self._tasks.cancel_kinds(TaskKind.TRAIN)

    def update(self) -> None:
        """Update the recovery copy, and complete a pending `close_project` once that has finished."""
        autosave = self._autosave
        autosave.update()
        if not autosave.is_forced or self._tasks.is_running(TaskKind.AUTOSAVE):
            return
        on_closed = self._on_closed
        self._on_closed = None
        autosave.is_forced = False
        if not autosave.is_current:
            raise InputError("The unsaved strokes could not be kept safe, so nothing was closed: save the project.")
        training_images = self._project.training_images
        saved_request = self._project.saved_request
        self.start_empty_project()
        self._close_layers(training_images, saved_request or SaveRequest())
        self._release_detached_images(training_images)
        if on_closed is not None:
            on_closed()

    def _release_detached_images(self, training_images: Sequence[TrainingImage]) -> None:
        """Close the detached images, except those that exist only in memory, which return to the layer list."""
        for training_image in training_images:
            if not training_image.image.files:
                self._open_layers.attach_layers(training_image.image.layers)
        self._open_layers.close_detached_layers()

    def _close_layers(self, training_images: Sequence[TrainingImage], saved_request: SaveRequest) -> None:
        """Close the images that the project file or the recovery copy can restore. Others remain as plain layers."""
        saved_images = [annotation.image for _, annotation in saved_request.annotations]
        for training_image in training_images:
            image = training_image.image
            is_recoverable = training_image.has_strokes and (image.files or not image.is_large)
            if image in saved_images or is_recoverable:
                self._project.results.remove_results(image_layer=image.layer)
                for layer in (self._annotation_layers.get_layer(training_image), *image.layers):
                    if layer is not None:
                        self._open_layers.close_layer(layer)
            else:
                self._annotation_layers.close_unused_layer(training_image)
