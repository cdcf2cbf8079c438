"""The pass that brings results, layers and the recovery copy up to date with the project model."""

from __future__ import annotations

from dataclasses import dataclass, field

from napari.layers import Image, Layer
from psygnal import Signal

from .controllers.corrections import Corrections
from .controllers.navigation import Navigation
from .controllers.preview import Preview
from .controllers.project_lifecycle import ProjectLifecycle
from .layers.events import LayerChange, ViewerEvents
from .layers.image_registry import ImageRegistry
from .model.project import ProjectModel
from .model.status import Status
from .scheduling.derived_result import DependencyGraph
from .scheduling.task_runner import TaskKind, TaskRunner
from .views.annotation_layers import AnnotationLayers
from .views.class_display import ClassDisplay
from .views.result_layers import ResultLayers

_ACTIVE_IMAGE_KINDS = (TaskKind.TRAIN, TaskKind.PREVIEW, TaskKind.WINDOW, TaskKind.EXPLAIN, TaskKind.LIVE_OBJECTS)
"""While these run, new results for the active image are pending, so its old ones are not marked as outdated."""
_VIEW_SPECIFIC_CHANGES = (LayerChange.PAINT, LayerChange.REFRESH, LayerChange.COLORMAP)
"""These matter only for layers that are views of the model, and those views request an update themselves."""


@dataclass(eq=False)
class UpdateLoop:
    """Runs one update after any number of changes to the model, the layers, the view or the tasks.

    Event handlers and controls only record changes. Each update starts the tasks that are missing, and the end of each
    task schedules another update.

    Attributes
    ----------
    is_closing : bool
        If true, an update only reads strokes and saves.
    """

    events: ViewerEvents
    tasks: TaskRunner
    status: Status
    images: ImageRegistry
    project: ProjectModel
    derived_results: DependencyGraph
    annotation_layers: AnnotationLayers
    result_layers: ResultLayers
    display: ClassDisplay
    navigation: Navigation
    preview: Preview
    corrections: Corrections
    lifecycle: ProjectLifecycle
    is_closing: bool = field(default=False, init=False)

    finished = Signal()
    """An update has finished."""

    def __post_init__(self) -> None:
        self.events.layer_changed.connect(self._on_layer_changed)
        for signal in (
            self.events.view_changed,
            self.tasks.changed,
            self.status.changed,
            self.images.changed,
            self.images.open_layers.closed,
            self.project.changed,
        ):
            signal.connect(self.schedule_update)

    def schedule_update(self) -> None:
        """Run an update after the current event."""
        self.tasks.schedule_call(self._run_update)

    def _on_layer_changed(self, _layer: Layer, change: LayerChange) -> None:
        if change not in _VIEW_SPECIFIC_CHANGES:
            self.schedule_update()

    def _run_update(self) -> None:
        if self.annotation_layers.read_dirty():
            if not self.is_closing:
                self._update_results()
            with self.tasks.report_errors():
                self.lifecycle.update()
            self.tasks.run_deferred()
        if not self.is_closing:
            self.navigation.detach_hidden_images()
            self.navigation.move_patch_to_view()
            self.finished.emit()

    def _update_results(self) -> None:
        project = self.project
        operator = project.operator
        annotated_layers = [image.image.layer for image in project.training_images if image.has_strokes]
        self.images.set_operator_axes(operator.axes if operator else None, annotated_layers)
        self.derived_results.update()
        self.corrections.update()

        if operator is not None:
            project.results.set_class_table(operator.class_table)
        self.display.update()
        expected_origin = project.expected_origin
        pending_layer = self._find_pending_layer()
        project.results.transfer_outdated_edits(expected_origin, pending_layer)
        self.result_layers.update_names(expected_origin, pending_layer)
        self.status.update(project.training_request, self.preview.warning_message)

    def _find_pending_layer(self) -> Image | None:
        """Return the first layer of the active image if new results are being computed for it."""
        active_image = self.project.active_image
        if active_image is None or not self.tasks.is_running(*_ACTIVE_IMAGE_KINDS):
            return None
        image = self.images.find_image(active_image.image.layers)
        return image.layer if image else None
