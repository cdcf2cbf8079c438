"""The labels and maps of the active image: the visible pixels first, and then the rest unless the image is large."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import prod

import numpy as np
from napari.components import ViewerModel

from napari_woperator.compute import InputError, Operator
from napari_woperator.compute.data import Box, get_box_shape
from napari_woperator.compute.runtime import ProgressCallback

from ..model.prediction import Prediction, compute_uncertainty
from ..model.project import ProjectModel
from ..model.requests import PointTest, ResultRequest
from ..model.results import CLASS_KINDS, OBJECT_KINDS, MapStyle, ResultData, ResultKind
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views.result_layers import ResultLayers
from .painting import Brush
from .training import Trainer

MAP_KINDS = (ResultKind.PROBABILITY, ResultKind.UNCERTAINTY)
_UNCERTAINTY_STYLE = MapStyle("#ff1ae6")
_POINT_TEST_STYLE = MapStyle("#c8ff00", opacity=0.5)
_CLASS_ZERO_COLOUR = "#ffffff"


@dataclass(frozen=True)
class _ClassEntry:
    """The class of a probability map."""

    class_id: int
    name: str
    colour: str


@dataclass(frozen=True)
class PreviewStep:
    """One result to compute in `box`."""

    kind: ResultKind
    request: ResultRequest
    box: Box


class Preview(DerivedResult[PreviewStep, ResultData]):
    """Applies the current operator to the active image. Its only key is the most urgent step that is missing.

    Attributes
    ----------
    map_kinds : frozenset of ResultKind
        The `MAP_KINDS` to compute.
    point_test : PointTest or None
        A test of the current operator whose map to compute.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        tasks: TaskRunner,
        project: ProjectModel,
        result_layers: ResultLayers,
        brush: Brush,
        trainer: Trainer,
    ) -> None:
        super().__init__(tasks, TaskKind.PREVIEW, "Segmenting", dependencies=[trainer])
        self._viewer = viewer
        self._project = project
        self._result_layers = result_layers
        self._brush = brush
        self.map_kinds: frozenset[ResultKind] = frozenset()
        self.point_test: PointTest | None = None
        self._prediction: Prediction | None = None
        self._absent_class_ids: list[int] = []

    @property
    def warning_message(self) -> str:
        """What the operator has reported about the active image, and which painted classes its labels lack."""
        operator = self._project.operator
        if self._prediction is None or operator is None:
            return ""
        messages = [self._prediction.warning_message, _format_absent_classes(operator, self._absent_class_ids)]
        return " ".join(filter(None, messages))

    def show_map(self, kind: str, visible: bool = True) -> None:
        """Add or remove the "uncertainty" map, or the "probability" map of the class being painted."""
        if kind not in MAP_KINDS:
            raise InputError(f"The maps are {' and '.join(MAP_KINDS)}, not {kind!r}.")
        if visible:
            self.map_kinds |= {ResultKind(kind)}
        else:
            self.map_kinds -= {ResultKind(kind)}
            self._project.results.remove_results(ResultKind(kind))
        self._project.notify_changed()

    def show_point_test(self, test: PointTest | None) -> None:
        """Show the pixels at which `test` is true, until the operator or image changes or `test` is None."""
        if test is None:
            self._clear_point_test()
        else:
            self.point_test = test
        self._project.notify_changed()

    def update(self) -> None:
        operator = self._project.operator
        request = self._project.active_request if self.is_ready() else None
        if operator is None or request is None:
            self._clear_point_test()
            self._prediction = None
        elif self._prediction is None or self._prediction.request != request:
            self._clear_point_test()
            self._prediction = Prediction(operator, request, use_cache=True)
            self._absent_class_ids = []
        super().update()

    def get_keys(self) -> list[PreviewStep]:
        if self._prediction is None:
            return []
        missing_steps = (step for step in self._iter_steps(self._prediction) if not self.is_stored(step))
        return list(islice(missing_steps, 1))

    def is_stored(self, key: PreviewStep) -> bool:
        kinds = CLASS_KINDS if key.kind in CLASS_KINDS else [key.kind]
        return any(self._project.results.is_computed(kind, key.request, key.box) for kind in kinds)

    def create_computation(self, key: PreviewStep) -> Computation[ResultData]:
        assert self._prediction is not None
        return partial(compute_step, self._prediction, key)

    def store_value(self, key: PreviewStep, value: ResultData) -> None:
        result = self._project.results.store_result(value)
        if result is None:
            return
        if key.kind is ResultKind.SEGMENTATION and key.box == key.request.image.grid.full_box:
            self._absent_class_ids = self._find_absent_classes(np.asarray(value.levels[0]))
        if key.kind is ResultKind.PREVIEW:
            self._result_layers.show_instead_of(result, ResultKind.SEGMENTATION)
        if key.kind in CLASS_KINDS and not (self._project.live_object_sets or self._project.is_analysis_live):
            self._result_layers.show_instead_of(result, *OBJECT_KINDS)

    def _find_absent_classes(self, labels: np.ndarray) -> list[int]:
        """Return the ids of the operator's classes that are painted on the active image but are not in `labels`."""
        active_image = self._project.active_image
        operator = self._project.operator
        if active_image is None or operator is None:
            return []
        painted_ids = active_image.annotation.strokes.pixel_counts
        return [class_id for class_id in operator.ids if class_id in painted_ids and not (labels == class_id).any()]

    def _clear_point_test(self) -> None:
        self.point_test = None
        self._project.results.remove_results(ResultKind.TEST)

    def _iter_steps(self, prediction: Prediction) -> Iterator[PreviewStep]:
        """Yield all steps in order of urgency."""
        request = prediction.request
        image = request.image
        visible_box = image.grid.get_visible_box(self._viewer)
        if not image.is_large and 2 * prod(get_box_shape(visible_box)) > image.grid.size:
            visible_box = image.grid.full_box  # Computing most of the image twice would gain nothing.
        labels_kind = ResultKind.PREVIEW if image.is_large else ResultKind.SEGMENTATION
        final_box = visible_box if image.is_large else image.grid.full_box
        map_parameters = self._get_map_parameters(self._project.operator or prediction.operator)
        for labels_box, map_box in ((visible_box, visible_box), (final_box, prediction.get_map_box(visible_box))):
            yield PreviewStep(labels_kind, request, labels_box)
            for kind in sorted(map_parameters):
                yield PreviewStep(kind, replace(request, parameters=map_parameters[kind]), map_box)

    def _get_map_parameters(self, operator: Operator) -> dict[ResultKind, Hashable]:
        """Return the `ResultRequest.parameters` of each map that is to be shown."""
        parameters: dict[ResultKind, Hashable] = dict.fromkeys(self.map_kinds)
        if ResultKind.PROBABILITY in parameters:
            class_id = self._brush.class_id
            if class_id is None or class_id not in operator.ids:
                class_id = operator.ids[0]
            class_table = operator.class_table
            colour = class_table.colours[class_id] if class_id else _CLASS_ZERO_COLOUR
            parameters[ResultKind.PROBABILITY] = _ClassEntry(class_id, class_table.names[class_id], colour)
        if self.point_test is not None:
            parameters[ResultKind.TEST] = self.point_test
        return parameters


def _format_absent_classes(operator: Operator, class_ids: list[int]) -> str:
    """Return a warning that the result has no pixel of `class_ids`, or "" if there are none."""
    class_names = operator.class_table.names
    names = " or ".join(f"“{class_names[class_id]}”" for class_id in class_ids if class_id in class_names)
    if not names:
        return ""
    if operator.model.mode_filter_sizes:
        advice = "Mode filters can remove regions thinner than their size: try smaller ones, or none."
    else:
        advice = "Its strokes resemble those of another class: check them, and paint more."
    return f"The result has no {names}, although it is painted. {advice}"


def compute_step(prediction: Prediction, step: PreviewStep, progress: ProgressCallback) -> ResultData:
    """Return the result of `step`. This runs in a worker."""
    data = ResultData(step.kind, step.request, step.box)
    parameters = step.request.parameters
    if step.kind is ResultKind.SEGMENTATION:
        labels = prediction.predict_padded_labels(step.box, progress)
        full_box = step.request.image.grid.full_box
        return replace(data, box=full_box, computed_box=step.box, levels=[labels], operator=prediction.operator)
    if step.kind is ResultKind.PREVIEW:
        return replace(data, levels=[prediction.predict_labels(step.box, progress)], operator=prediction.operator)
    if isinstance(parameters, PointTest):
        values = prediction.evaluate_point_test(parameters, step.box, progress)
        return replace(data, levels=[values], title=f"where: {parameters.description}", map_style=_POINT_TEST_STYLE)
    probabilities = prediction.predict_probabilities(step.box, progress)
    if isinstance(parameters, _ClassEntry):
        values = probabilities[..., prediction.operator.ids.index(parameters.class_id)].copy()
        title = f"probability of {parameters.name}"
        return replace(data, levels=[values], title=title, map_style=MapStyle(parameters.colour))
    return replace(data, levels=[compute_uncertainty(probabilities)], map_style=_UNCERTAINTY_STYLE)
