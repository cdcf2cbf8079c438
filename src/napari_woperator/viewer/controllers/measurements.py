"""The table of each object set, which follows edits to the objects and to the region."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from napari_woperator.compute import Analysis
from napari_woperator.compute.analysis import measure_sets
from napari_woperator.compute.objects import compute_measurements
from napari_woperator.compute.runtime import ProgressCallback

from ..layers.channel_layers import find_channel_layers
from ..layers.image_adapter import LayerImage
from ..layers.image_registry import ImageRegistry
from ..model.project import ProjectModel
from ..model.requests import TableRequest
from ..model.results import ObjectTable, Result, ResultKind
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views.result_layers import ResultLayers


@dataclass(frozen=True)
class _Member:
    objects: Result
    revision: int
    request: TableRequest


@dataclass(frozen=True)
class _TableKey:
    """One object set or, because their tables refer to each other, the sets of `analysis` in one image, in order."""

    members: tuple[_Member, ...]
    analysis: Analysis | None = None


class Measurements(DerivedResult[_TableKey, dict[Result, ObjectTable]]):
    """Derives `Result.table` for every object set of a full image."""

    def __init__(
        self, tasks: TaskRunner, images: ImageRegistry, project: ProjectModel, result_layers: ResultLayers
    ) -> None:
        super().__init__(tasks, TaskKind.TABLE, "Measuring objects")
        self._images = images
        self._project = project
        self._result_layers = result_layers

    def get_current_table(self, objects: Result) -> ObjectTable | None:
        """Return the table of `objects`, or None unless it describes their current labels, image and region."""
        return objects.table if self.is_stored(self._create_key(objects)) else None

    def create_request(self, result: Result) -> TableRequest:
        """Return the current inputs for measuring the labels of `result`."""
        image = self._project.results.get_current_image(result)
        return TableRequest(result.content_key, image, self._project.region, self._find_all_channels(image))

    def start_measuring(self, objects: Result, on_measured: Callable[[ObjectTable], object]) -> None:
        """Measure `objects` now, and then call `on_measured(table)`."""
        self.start(self._create_key(objects), lambda tables: on_measured(tables[objects]))

    def get_keys(self) -> list[_TableKey]:
        keys = map(self._create_key, self._project.results.list_results(ResultKind.OBJECTS))
        return list({self.get_subject(key): key for key in keys}.values())

    def get_subject(self, key: _TableKey) -> Hashable:
        return key.members[0].objects

    def is_stored(self, key: _TableKey) -> bool:
        return all(
            member.objects.table is not None and member.objects.table.request == member.request
            for member in key.members
        )

    def create_computation(self, key: _TableKey) -> Computation[dict[Result, ObjectTable]]:
        def compute_tables(progress: ProgressCallback) -> dict[Result, ObjectTable]:
            request = key.members[0].request
            image = request.get_intensity_image()
            within = request.create_region_mask()
            arrays = [member.objects.copy_full_labels() for member in key.members]
            if key.analysis is None:
                tables = [compute_measurements(arrays[0], image, within, None, progress)]
            else:
                objects = dict(zip(key.analysis.names, arrays, strict=True))
                tables = list(measure_sets(key.analysis, objects, [image], within, None, progress).values())
            return {
                member.objects: ObjectTable(member.request, measurements, measurements.columns)
                for member, measurements in zip(key.members, tables, strict=True)
            }

        return compute_tables

    def store_value(self, key: _TableKey, value: dict[Result, ObjectTable]) -> None:
        for member in key.members:
            # The objects may have been replaced or removed since the last update.
            if member.objects.revision == member.revision and member.objects in self._project.results:
                self._project.results.store_table(member.objects, value[member.objects])

    def _create_key(self, objects: Result) -> _TableKey:
        request = self.create_request(objects)
        related_results = self._find_related_results(objects)
        analysis = self._project.object_settings.analysis
        if analysis is None or objects not in related_results.values():
            return _TableKey((_Member(objects, objects.revision, request),))
        definitions = [
            definition if definition.parent in (None, *related_results) else definition.replace_fields(parent=None)
            for definition in map(analysis.get_set, related_results)
        ]
        results = related_results.values()
        request = replace(request, related_inputs=(definitions, [result.content_key for result in results]))
        members = tuple(
            _Member(result, result.revision, replace(request, content_key=result.content_key)) for result in results
        )
        return _TableKey(members, Analysis(object_sets=definitions))

    def _find_related_results(self, objects: Result) -> dict[str, Result]:
        """Return, by name, the sets of the analysis from the operator and image of `objects`, even dismissed ones."""
        candidates = [
            result for result in self._project.results if result.kind is ResultKind.OBJECTS and not result.is_user_owned
        ]
        related_results: dict[str, Result] = {}
        for object_set in self._project.named_sets:
            request = replace(objects.request, parameters=object_set)
            result = next((candidate for candidate in candidates if candidate.request == request), None)
            if result is not None and object_set.definitions[-1].source in (None, *related_results):
                related_results[object_set.name] = result
        return related_results

    def _find_all_channels(self, image: LayerImage) -> LayerImage | None:
        """Return `image` with its other channel layers, or None if it has none."""
        image_layers = self._images.open_layers.list_image_layers()
        candidates = [layer for layer in image_layers if self._result_layers.find_result(layer) is None]
        channel_layers = find_channel_layers(image.layers, candidates)
        if len(channel_layers) == len(image.layers) or "C" in image.axes:
            return None
        return self._images.find_image(channel_layers)
