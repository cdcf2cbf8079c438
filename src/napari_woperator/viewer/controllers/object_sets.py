"""Named sets of objects: those of a full segmentation, or those in the visible part of a large image."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from napari.components import ViewerModel

from napari_woperator.compute.data import Box, expand_box
from napari_woperator.compute.runtime import ProgressCallback

from ..layers.image_adapter import LayerImage
from ..model.prediction import Prediction, create_pyramid
from ..model.project import ProjectModel
from ..model.requests import ObjectSet, ResultRequest
from ..model.results import CLASS_KINDS, OBJECT_KINDS, Result, ResultData, ResultKey, ResultKind, SourceSegmentation
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views.result_layers import ResultLayers
from .preview import Preview

_VIEW_MARGINS = {"T": 0, "Z": 24, "Y": 128, "X": 128}
"""Pixels added around the visible box along each axis, so that the objects in it are not truncated."""


@dataclass(frozen=True)
class _ObjectsKey:
    """`request` has `object_set` as its parameters."""

    object_set: ObjectSet
    request: ResultRequest
    box: Box


class ObjectSets(DerivedResult[_ObjectsKey, ResultData]):
    """Derives each of `project.live_object_sets` for the active image, once its labels are displayed."""

    def __init__(
        self,
        viewer: ViewerModel,
        tasks: TaskRunner,
        project: ProjectModel,
        result_layers: ResultLayers,
        preview: Preview,
    ) -> None:
        super().__init__(tasks, TaskKind.LIVE_OBJECTS, "Finding objects", dependencies=[preview])
        self._viewer = viewer
        self._project = project
        self._results = project.results
        self._result_layers = result_layers

    def find_latest(self, image: LayerImage, name: str) -> Result | None:
        """Return the object set `name` of `image`: of the visible part if there is one, else of the full image."""
        in_view = self._results.find_result(ResultKey(image.layer, ResultKind.OBJECTS_IN_VIEW, name))
        return in_view or self._results.find_result(ResultKey(image.layer, ResultKind.OBJECTS, name))

    def list_current_sets(self, segmentation: Result) -> list[Result]:
        """Return the object sets that were found in `segmentation` and are current."""
        expected_origin = self._project.expected_origin
        return [
            result
            for result in self._results.list_results(ResultKind.OBJECTS)
            if result.data.source is not None
            and result.data.source.result is segmentation
            and not (result.is_user_owned or self._results.is_outdated(result, expected_origin))
        ]

    def create_full_computation(self, segmentation: Result, object_set: ObjectSet) -> Computation[ResultData]:
        """Return a function that finds `object_set` in all of `segmentation`, including the edits of the user."""
        class_id = object_set.class_id
        assert class_id is not None
        assert segmentation.data.operator is not None
        image = self._results.get_current_image(segmentation)
        full_box = image.grid.full_box
        request = ResultRequest(segmentation.request.origin, image, object_set)
        prediction = Prediction(
            segmentation.data.operator.with_all_filters(self._project.object_settings.filters), request
        )
        source = SourceSegmentation(segmentation, segmentation.content_key)
        labels = segmentation.get_full_labels()
        edited_labels = labels if segmentation.is_edited else None

        def compute_objects(progress: ProgressCallback) -> ResultData:
            objects = prediction.predict_objects(class_id, full_box, progress, edited_labels)
            levels = create_pyramid(image.grid, objects, progress)
            return ResultData(ResultKind.OBJECTS, request, full_box, levels, title=object_set.name, source=source)

        return compute_objects

    def store_objects(self, data: ResultData) -> Result | None:
        """Store `data`, and hide the layers that would obscure it. Return None if its image has changed."""
        if data.kind is ResultKind.OBJECTS:
            self._results.remove_results(ResultKind.OBJECTS_IN_VIEW, data.key.image_layer, data.key.name)
            hidden_kinds = [ResultKind.SEGMENTATION]
        else:
            hidden_kinds = [*CLASS_KINDS, ResultKind.OBJECTS]
        result = self._results.store_result(data)
        if result is not None:
            self._result_layers.show_instead_of(result, *hidden_kinds)
        return result

    def get_keys(self) -> Iterator[_ObjectsKey]:
        operator = self._project.operator
        request = self._project.active_request
        if operator is None or request is None or self._tasks.is_running(TaskKind.OBJECTS):
            return
        grid = request.image.grid
        for name, class_id in self._project.live_object_sets.items():
            object_set = self._project.create_object_set(name, class_id)
            key = _ObjectsKey(object_set, replace(request, parameters=object_set), grid.get_visible_box(self._viewer))
            if class_id not in operator.ids or self.is_stored(key):
                continue
            if request.image.is_large:
                yield replace(key, box=expand_box(key.box, [_VIEW_MARGINS[axis] for axis in grid.axes], grid.shape))
            else:
                yield replace(key, box=grid.full_box)

    def get_subject(self, key: _ObjectsKey) -> Hashable:
        return key.object_set.name

    def is_stored(self, key: _ObjectsKey) -> bool:
        return any(self._results.is_computed(kind, key.request, key.box, key.object_set.name) for kind in OBJECT_KINDS)

    def should_start(self, key: _ObjectsKey) -> bool:
        if key.request.image.is_large:
            return True
        segmentation = self._find_segmentation(key)
        return segmentation is not None and not segmentation.is_edited

    def create_computation(self, key: _ObjectsKey) -> Computation[ResultData]:
        if not key.request.image.is_large:
            segmentation = self._find_segmentation(key)
            assert segmentation is not None
            return self.create_full_computation(segmentation, key.object_set)
        class_id = key.object_set.class_id
        assert class_id is not None
        assert self._project.operator is not None
        prediction = Prediction(self._project.operator, key.request)

        def compute_objects_in_view(progress: ProgressCallback) -> ResultData:
            objects = prediction.predict_objects(class_id, key.box, progress)
            title = f"{key.object_set.name} in view"
            return ResultData(ResultKind.OBJECTS_IN_VIEW, key.request, key.box, [objects], title=title)

        return compute_objects_in_view

    def store_value(self, key: _ObjectsKey, value: ResultData) -> None:
        self.store_objects(value)

    def _find_segmentation(self, key: _ObjectsKey) -> Result | None:
        return self._results.find_result(ResultKey(key.request.image.layer, ResultKind.SEGMENTATION))
