"""Activating an image automatically: one that is added, or another one when the active image is closed."""

from __future__ import annotations

from collections.abc import Callable

from napari.components import ViewerModel
from napari.layers import Layer

from napari_woperator.compute.data import get_box_centre

from ..layers.events import LayerChange, ViewerEvents
from ..layers.factory import CLASS_NAMES_KEY
from ..model.project import ProjectModel
from ..scheduling.task_runner import TaskRunner
from ..views.annotation_layers import AnnotationLayers
from ..views.window_layer import fit_view_with_card
from .navigation import Navigation
from .painting import Brush
from .project_lifecycle import ProjectLifecycle


class AutoSelection:
    """Keeps an image active as layers are added and removed.

    Attributes
    ----------
    is_enabled : bool
        Whether to activate an image that is added while none is active.
    is_window_open : callable
        Returns false once the viewer's window has been closed, which precedes its destruction.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        events: ViewerEvents,
        tasks: TaskRunner,
        project: ProjectModel,
        annotation_layers: AnnotationLayers,
        lifecycle: ProjectLifecycle,
        navigation: Navigation,
        brush: Brush,
    ) -> None:
        self._viewer = viewer
        self._tasks = tasks
        self._project = project
        self._annotation_layers = annotation_layers
        self._lifecycle = lifecycle
        self._navigation = navigation
        self._brush = brush
        self.is_enabled = False
        self.is_window_open: Callable[[], bool] = lambda: True
        events.layer_changed.connect(self._on_layer_changed)
        events.canvas_resized.connect(self._on_canvas_resized)

    def select_image(self) -> None:
        """Prepare for painting on the active image, or else on the default image if there is one."""
        layers = self._project.active_layers or self._navigation.get_default_layers()
        if not layers:
            return
        self._brush.activate_image(layers)
        grid = self._navigation.ensure_active_image().image.grid
        view_centre = get_box_centre(grid.get_visible_box(self._viewer))
        image_centre = get_box_centre(grid.full_box)
        if all(abs(view_centre[dim] - image_centre[dim]) <= 1 for dim in grid.yx_dims):  # The user has not panned.
            fit_view_with_card(self._viewer, grid)

    def _on_canvas_resized(self) -> None:
        self._tasks.schedule_call(self._fit_view_again)

    def _fit_view_again(self) -> None:
        active_image = self._project.active_image
        if self.is_enabled and active_image is not None:
            fit_view_with_card(self._viewer, active_image.image.grid, only_if_centred=True)

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        if change is LayerChange.REMOVED:
            self._tasks.schedule_call(self._select_remaining_image)
        elif change is LayerChange.INSERTED and self.is_enabled:
            bound_layers = map(self._annotation_layers.get_bound_layer, self._project.training_images)
            if layer.source.sample and CLASS_NAMES_KEY in layer.metadata and layer not in bound_layers:
                self._lifecycle.start_empty_project()  # The classes of a sample are unrelated to the current ones.
            self._tasks.schedule_call(self._select_added_image)  # Its other channels or its strokes may follow.

    def _select_added_image(self) -> None:
        if not self._project.active_layers:
            layers = self._navigation.get_default_layers()
            if layers:
                self._brush.go_to(layers)

    def _select_remaining_image(self) -> None:
        candidates = [image.image.layers for image in self._project.open_images if image.has_layer]
        if not (self.is_enabled and self.is_window_open()):  # No layer must be added to a viewer that is closing.
            candidates = [layers for layers in candidates if layers[0] in self._viewer.layers]
        if candidates and not self._project.active_layers:
            self._brush.go_to(candidates[-1])
