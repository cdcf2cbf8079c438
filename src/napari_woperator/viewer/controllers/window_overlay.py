"""The drawing of the operator's sub-windows for the active image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Layer, Shapes

from napari_woperator.compute.data import Index, get_box_centre
from napari_woperator.compute.runtime import ProgressCallback

from ..layers.events import ViewerEvents
from ..layers.image_adapter import LayerImage
from ..model.project import ProjectModel
from ..model.requests import ResultRequest
from ..model.results import ResultData, ResultKey, ResultKind
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views import window_layer
from ..views.result_layers import ResultLayers
from .inspection import Explainer, rank_windows_by_support
from .preview import Preview


@dataclass(frozen=True)
class _ExplainedPixel:
    """A pixel, and the indices of the sub-windows from the one that most favoured its label."""

    pixel: Index
    window_order: tuple[int, ...]


class WindowOverlay(DerivedResult[ResultRequest, ResultData]):
    """Draws the most informative sub-windows, or those that decided the explained pixel, in the visible slice."""

    def __init__(
        self,
        viewer: ViewerModel,
        events: ViewerEvents,
        tasks: TaskRunner,
        project: ProjectModel,
        result_layers: ResultLayers,
        preview: Preview,
        explainer: Explainer,
    ) -> None:
        super().__init__(tasks, TaskKind.WINDOW, dependencies=[preview, explainer])
        self._viewer = viewer
        self._project = project
        self._result_layers = result_layers
        self._preview = preview
        self._explainer = explainer
        self._image: LayerImage | None = None
        self._hidden_layers: WeakSet[Layer] = WeakSet()
        events.zoom_changed.connect(self._on_zoom_changed)

    @property
    def is_drawn(self) -> bool:
        """Whether a drawing has been requested for an image that is in the layer list."""
        return self._image is not None and self._image.layer in self._viewer.layers

    def zoom_to_window(self) -> None:
        """Show the drawing in 2D, and fit the view to the sub-window on the explained pixel or else to the card."""
        layer = self._find_layer()
        if self._image is not None and layer is not None:
            self._viewer.dims.ndisplay = 2
            window_layer.zoom_to_shapes(self._viewer, self._image.grid, layer)
            layer.visible = True

    def update(self) -> None:
        super().update()
        if self.keys:
            self._image = self.keys[0].image
        self._update_visibility()

    def is_ready(self) -> bool:
        # The drawing of an explanation does not wait for the labels.
        if self._explainer.pixel is not None:
            return self._explainer.is_current
        return self._preview.is_current

    def get_keys(self) -> list[ResultRequest]:
        request = self._project.active_request
        if request is None:
            return []
        pixel = self._explainer.pixel
        explanation = self._explainer.explanation
        if pixel is None or explanation is None:
            return [request]
        return [replace(request, parameters=_ExplainedPixel(pixel, tuple(rank_windows_by_support(explanation))))]

    def is_stored(self, key: ResultRequest) -> bool:
        return self._project.results.is_computed(ResultKind.WINDOW, key, key.image.grid.full_box)

    def create_computation(self, key: ResultRequest) -> Computation[ResultData]:
        operator = self._project.operator
        assert operator is not None
        grid = key.image.grid
        pixel = None
        window_order = tuple(range(len(operator.windows)))
        if isinstance(key.parameters, _ExplainedPixel):
            pixel = key.parameters.pixel
            window_order = key.parameters.window_order
        slice_index = pixel or get_box_centre(grid.get_visible_box(self._viewer))
        screen_scale = window_layer.get_screen_scale(self._viewer, grid)
        pixel_span = operator.zoom(key.image.image)

        def draw_windows(_progress: ProgressCallback) -> ResultData:
            shapes = window_layer.create_window_layer(
                operator, grid, pixel_span, window_order, pixel, slice_index, screen_scale
            )
            return ResultData(ResultKind.WINDOW, key, grid.full_box, shapes=shapes)

        return draw_windows

    def store_value(self, key: ResultRequest, value: ResultData) -> None:
        self._project.results.store_result(value)
        self._scale_layer()

    def _update_visibility(self) -> None:
        """Hide the drawings, which are planar, while the viewer renders volumes."""
        is_3d = self._viewer.dims.ndisplay == 3
        for result in self._project.results.list_results(ResultKind.WINDOW):
            layer = self._result_layers.get_layer(result)
            if is_3d and layer.visible and layer not in self._hidden_layers:
                self._hidden_layers.add(layer)
                layer.visible = False
            elif not is_3d and layer in self._hidden_layers and result.key.image_layer.visible:
                self._hidden_layers.discard(layer)
                layer.visible = True

    def _find_layer(self) -> Shapes | None:
        if self._image is None or not self.is_drawn:
            return None
        return self._result_layers.find_layer(ResultKey(self._image.layer, ResultKind.WINDOW))

    def _on_zoom_changed(self) -> None:
        self._tasks.schedule_call(self._scale_layer)

    def _scale_layer(self) -> None:
        layer = self._find_layer()
        if self._image is not None and layer is not None and not self._image.has_replaced_data():
            window_layer.scale_lines_and_text(self._viewer, self._image.grid, layer)
