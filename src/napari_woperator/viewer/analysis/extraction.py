"""Finding the named object sets of an image, all from one prediction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_woperator.compute import Analysis, InputError
from napari_woperator.compute.analysis import SetExtractor
from napari_woperator.compute.runtime import ProgressCallback

from ..controllers.object_sets import ObjectSets
from ..controllers.preview import Preview
from ..model.prediction import allocate_labels, create_pyramid
from ..model.project import ProjectModel
from ..model.requests import ObjectSet, ResultRequest
from ..model.results import Result, ResultData, ResultKey, ResultKind, SourceSegmentation
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner


@dataclass(frozen=True)
class _SetsKey:
    request: ResultRequest
    object_sets: tuple[ObjectSet, ...]


class AnalysisSets(DerivedResult[_SetsKey, list[ResultData]]):
    """Derives `project.named_sets` for the active image, while `project.is_analysis_live`.

    Those of a large image, or of a segmentation that the user has edited, are found only by `start_finding`.
    """

    def __init__(self, tasks: TaskRunner, project: ProjectModel, preview: Preview, object_sets: ObjectSets) -> None:
        super().__init__(tasks, TaskKind.LIVE_OBJECTS, object_sets.title, dependencies=[preview])
        self._project = project
        self._results = project.results
        self._object_sets = object_sets

    def start_finding(self, segmentation: Result, on_stored: Callable[[], object]) -> None:
        """Find all sets in `segmentation`, including the edits of the user, and then call `on_stored`."""

        def store_sets(sets_data: list[ResultData]) -> None:
            self._store_sets(sets_data)
            on_stored()

        compute_sets = self._create_computation(segmentation, self._project.named_sets)
        subject = segmentation.key.image_layer.unique_id
        self._tasks.start(TaskKind.OBJECTS, self.title, compute_sets, store_sets, subject=subject)

    def get_keys(self) -> Iterator[_SetsKey]:
        request = self._project.active_request
        if request is None or request.image.is_large or self._tasks.is_running(TaskKind.OBJECTS):
            return
        if self._project.is_analysis_live:
            yield _SetsKey(request, self._project.named_sets)

    def is_stored(self, key: _SetsKey) -> bool:
        return not self._list_missing_sets(key)

    def should_start(self, key: _SetsKey) -> bool:
        segmentation = self._find_segmentation(key)
        return segmentation is not None and not segmentation.is_edited and not self.is_stored(key)

    def create_computation(self, key: _SetsKey) -> Computation[list[ResultData]]:
        segmentation = self._find_segmentation(key)
        assert segmentation is not None
        return self._create_computation(segmentation, self._list_missing_sets(key))

    def store_value(self, key: _SetsKey, value: list[ResultData]) -> None:
        self._store_sets(value)

    def _store_sets(self, sets_data: Sequence[ResultData]) -> None:
        for data in sets_data:
            if data.object_set in self._project.named_sets:  # The user may have changed it meanwhile.
                self._object_sets.store_objects(data)

    def _find_segmentation(self, key: _SetsKey) -> Result | None:
        return self._results.find_result(ResultKey(key.request.image.layer, ResultKind.SEGMENTATION))

    def _list_missing_sets(self, key: _SetsKey) -> list[ObjectSet]:
        full_box = key.request.image.grid.full_box
        return [
            object_set
            for object_set in key.object_sets
            if not self._results.is_computed(
                ResultKind.OBJECTS, replace(key.request, parameters=object_set), full_box, object_set.name
            )
        ]

    def _create_computation(
        self, segmentation: Result, object_sets: Sequence[ObjectSet]
    ) -> Computation[list[ResultData]]:
        """Return a function that finds `object_sets`. Their sources are found too, but not returned."""
        operator = segmentation.data.operator
        assert operator is not None
        image = self._results.get_current_image(segmentation)
        grid = image.grid
        request = ResultRequest(segmentation.request.origin, image)
        source = SourceSegmentation(segmentation, segmentation.content_key)
        labels = segmentation.get_full_labels()
        edited_labels = labels if segmentation.is_edited else None
        definitions = {item.name: item for object_set in object_sets for item in object_set.definitions}

        def compute_sets(progress: ProgressCallback) -> list[ResultData]:
            if not definitions:
                raise InputError("The project has no named object sets.")
            extractor = SetExtractor(operator.record, Analysis(object_sets=tuple(definitions.values())))
            arrays = {name: allocate_labels(grid, grid.shape, np.dtype(np.uint32)) for name in definitions}
            # The warnings about the image were reported with its segmentation.
            extractor.predict_sets(image.image, arrays, None, progress, lambda _warning: None, edited_labels)
            return [
                ResultData(
                    ResultKind.OBJECTS,
                    replace(request, parameters=object_set),
                    grid.full_box,
                    create_pyramid(grid, arrays[object_set.name], progress),
                    title=object_set.name,
                    source=source,
                )
                for object_set in object_sets
            ]

        return compute_sets
