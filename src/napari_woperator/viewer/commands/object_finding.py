"""Finding and measuring the objects of a segmentation on request, and moving the view to one of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from napari.components import ViewerModel
from napari.layers import Labels

from napari_woperator.compute import InputError
from napari_woperator.compute.data import map_spacing_to_axes
from napari_woperator.compute.objects import MeasurementUnits

from ..analysis.extraction import AnalysisSets
from ..controllers.command_queue import CommandQueue
from ..controllers.measurements import Measurements
from ..controllers.object_sets import ObjectSets
from ..model.project import ProjectModel
from ..model.requests import DEFAULT_OBJECT_SET
from ..model.results import ObjectTable, Result, ResultData, ResultKind
from ..model.status import Status
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views.result_layers import ResultLayers

_POSITION_COLUMNS = {"T": "frame", "Z": "z", "Y": "y", "X": "x"}
_VIEW_SIZE_IN_OBJECT_LENGTHS = 4
_MIN_VIEW_SIZE = 100


@dataclass(frozen=True, eq=False)
class ObjectFinder:
    """The commands on object sets. Available as `Session.object_finder`."""

    viewer: ViewerModel
    tasks: TaskRunner
    queue: CommandQueue
    status: Status
    project: ProjectModel
    result_layers: ResultLayers
    object_sets: ObjectSets
    analysis_sets: AnalysisSets
    measurements: Measurements

    def find_objects(
        self, layer: Labels, class_id: int, name: str = DEFAULT_OBJECT_SET, **filter_settings: float | bool
    ) -> None:
        """Find and measure the object set `name`, of `class_id` in the segmentation `layer`, and make it live.

        `filter_settings` are first passed to `ProjectModel.update_filters`.
        """
        start = partial(self._start_finding, layer, class_id, name, filter_settings)
        self.queue.run_when_current(TaskKind.OBJECTS, self.object_sets.title, start, (layer.unique_id, name))

    def find_named_sets(self, layer: Labels) -> None:
        """Find and measure `project.named_sets` in the segmentation `layer`, and make them live."""

        def start_finding() -> None:
            segmentation = self.result_layers.require_current(layer, ResultKind.SEGMENTATION)
            warnings = self._check_axes(segmentation)

            def make_live() -> None:
                self.project.set_analysis_live(True)
                self.status.set_message(" ".join(warnings))

            self.analysis_sets.start_finding(segmentation, make_live)

        self.queue.run_when_current(TaskKind.OBJECTS, self.object_sets.title, start_finding, layer.unique_id)

    def show_object(self, layer: Labels, row: int) -> None:
        """Centre the view on the object in `row` of the table of the objects `layer`."""
        objects = self.result_layers.find_result(layer)
        if objects is None or objects.table is None:
            return
        columns = objects.table.columns
        image = self.project.results.get_current_image(objects)
        spacing = map_spacing_to_axes(MeasurementUnits.from_image(image.image).spacing)
        pixel = []
        for axis in image.grid.axes:
            column = _POSITION_COLUMNS[axis]
            position = columns[column][row] if column in columns else 0
            pixel.append(round(position / spacing.get(axis, 1)))
        view_size = max(_VIEW_SIZE_IN_OBJECT_LENGTHS * columns["length"][row] / spacing["X"], _MIN_VIEW_SIZE)
        image.grid.centre_camera(self.viewer, pixel, view_size)

    def _check_axes(self, segmentation: Result) -> list[str]:
        """Return a warning if a stack is assumed to be a volume, or raise `InputError` if the operator is 2D."""
        image = self.project.results.get_current_image(segmentation)
        operator = segmentation.data.operator
        assert operator is not None
        warnings = []
        if image.has_assumed_axes and image.image.size("Z") > 1:
            if "Z" not in operator.axes:
                raise InputError(
                    f"Is “{image.layer.name}” a volume or a movie? Choose its axes, then apply the operator again."
                )
            warnings.append("They are 3D, as the stack is taken for slices; if it is a movie, choose the axes TYX.")
        return warnings

    def _start_finding(self, layer: Labels, class_id: int, name: str, filter_settings: dict[str, float | bool]) -> None:
        if any(object_set.name == name for object_set in self.project.named_sets):
            raise InputError(f"“{name}” is a set of the analysis: rename that set, or call find_named_sets.")
        segmentation = self.result_layers.require_current(layer, ResultKind.SEGMENTATION)
        image = self.project.results.get_current_image(segmentation)
        operator = segmentation.data.operator
        assert operator is not None
        warnings = self._check_axes(segmentation)
        class_id = operator.get_class_id(class_id)
        self.project.update_filters(class_id, **filter_settings)
        object_set = self.project.create_object_set(name, class_id)
        unit_warning = operator.get_filter_unit(image.image).get_warning(object_set.filters)
        if unit_warning:
            warnings.append(unit_warning)

        def report_count(table: ObjectTable) -> None:
            self.status.set_message(" ".join([f"{table.row_count:,} objects.", *warnings]))

        def store_and_measure(data: ResultData) -> None:
            objects = self.object_sets.store_objects(data)
            if objects is not None:
                self.project.set_live_object_set(name, class_id)
                self.measurements.start_measuring(objects, report_count)

        compute_objects = self.object_sets.create_full_computation(segmentation, object_set)
        subject = (image.layer.unique_id, name)
        self.tasks.start(TaskKind.OBJECTS, self.object_sets.title, compute_objects, store_and_measure, subject=subject)
