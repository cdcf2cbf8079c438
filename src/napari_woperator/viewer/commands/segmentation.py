"""Segmenting all of an image, however large."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from napari.layers import Image

from napari_woperator.compute import Array

from ..controllers.command_queue import CommandQueue
from ..controllers.navigation import Navigation
from ..layers.axes import set_axis_labels
from ..layers.image_adapter import ImageLayers, unwrap_layers
from ..layers.image_registry import ImageRegistry
from ..model.prediction import Prediction
from ..model.project import ProjectModel
from ..model.requests import ResultRequest
from ..model.results import ResultData, ResultKind
from ..model.status import Status
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views.result_layers import ResultLayers


@dataclass(frozen=True, eq=False)
class Segmenter:
    """The commands that fill a segmentation layer. Available as `Session.segmenter`."""

    tasks: TaskRunner
    queue: CommandQueue
    status: Status
    images: ImageRegistry
    project: ProjectModel
    result_layers: ResultLayers
    navigation: Navigation

    def segment_image(
        self, layers: Image | Sequence[Image], axes: str | None = None, kind: TaskKind = TaskKind.APPLY
    ) -> None:
        """Segment the image `layers`, with `axes` if they are given, in a task of `kind`."""
        layers = unwrap_layers(layers)
        if axes:
            set_axis_labels(layers, axes)
        title = f"Segmenting {layers[0].name}"
        start = partial(self._start_prediction, layers, kind, title)
        self.queue.run_when_current(kind, title, start, layers[0].unique_id)

    def segment_active_image(self) -> None:
        """Segment all of the active image."""
        self.segment_image(self.navigation.ensure_active_image().image.layers, kind=TaskKind.SEGMENT_ALL)

    def _start_prediction(self, layers: ImageLayers, kind: TaskKind, title: str) -> None:
        image = self.images.get_image(layers)
        prediction = Prediction(self.project.require_operator(), ResultRequest(self.project.expected_origin, image))
        store = partial(self._store_labels, prediction)
        self.tasks.start(kind, title, prediction.predict_pyramid, store, subject=image.layer.unique_id)

    def _store_labels(self, prediction: Prediction, levels: list[Array]) -> None:
        request = prediction.request
        image = request.image
        self.project.results.remove_results(ResultKind.PREVIEW, image.layer)
        data = ResultData(ResultKind.SEGMENTATION, request, image.grid.full_box, levels, operator=prediction.operator)
        result = self.project.results.store_result(data)
        if result is not None:
            self.result_layers.get_layer(result).visible = any(layer.visible for layer in image.layers)
        if prediction.warning_message:
            self.status.set_message(prediction.warning_message)
