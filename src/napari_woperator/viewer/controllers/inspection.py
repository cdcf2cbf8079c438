"""Explaining the label of one pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from napari_woperator.compute import Explanation, Operator
from napari_woperator.compute.data import Index
from napari_woperator.visualisation.point_descriptions import describe_point_value, get_affirmative_value

from ..layers.image_adapter import LayerImage
from ..model.project import ProjectModel
from ..model.requests import PointTest, ResultRequest
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner
from .navigation import Navigation


def rank_windows_by_support(explanation: Explanation) -> list[int]:
    """Return the indices of the sub-windows, from the one that most favoured the pixel's label."""
    return sorted(range(len(explanation.votes)), key=lambda index: -explanation.votes[index].margin)


def list_point_tests(operator: Operator, window: int, explanation: Explanation | None) -> list[PointTest]:
    """Return a test for each point of sub-window `window`: its value in `explanation`, or else its affirmative one."""
    points = operator.windows[window].points
    values = explanation.votes[window].pattern if explanation else map(get_affirmative_value, points)
    return [
        PointTest(window, index, value, describe_point_value(point, value, operator.channel_names))
        for index, (point, value) in enumerate(zip(points, values, strict=True))
    ]


class Explainer(DerivedResult[ResultRequest, Explanation]):
    """Derives the explanation of one pixel of the active image from the latest operator, even an outdated one.

    Attributes
    ----------
    pixel : tuple of int or None
        The index of the pixel, over the label axes.
    """

    def __init__(self, tasks: TaskRunner, project: ProjectModel, navigation: Navigation) -> None:
        super().__init__(tasks, TaskKind.EXPLAIN)
        self._project = project
        self._navigation = navigation
        self.pixel: Index | None = None
        self._explanation: Explanation | None = None
        self._image: LayerImage | None = None
        self._stored_key: ResultRequest | None = None

    @property
    def explanation(self) -> Explanation | None:
        """The explanation of `pixel` by the latest operator, or None while it is being computed."""
        return self._explanation if self._stored_key in self.get_keys() else None

    def select_position(self, position: Sequence[float] | None) -> None:
        """Explain the pixel of the active image at the world `position`, or no pixel if it is None."""
        if position is None:
            self.pixel = None
        else:
            self._image = self._navigation.ensure_active_image().image
            self.pixel = self._image.grid.find_pixel_index(position)
        self._project.notify_changed()

    def update(self) -> None:
        if not self._is_pixel_in_active_image():
            self._image = None
            self.pixel = None
        super().update()
        if self._stored_key not in self.keys:
            self._stored_key = None
            self._explanation = None

    def get_keys(self) -> list[ResultRequest]:
        request = self._project.active_request
        return [replace(request, parameters=self.pixel)] if request and self.pixel else []

    def is_stored(self, key: ResultRequest) -> bool:
        return key == self._stored_key

    def create_computation(self, key: ResultRequest) -> Computation[Explanation]:
        operator = self._project.operator
        pixel = self.pixel
        assert operator is not None
        assert pixel is not None
        return lambda _progress: operator.explain(key.image.image, pixel)

    def store_value(self, key: ResultRequest, value: Explanation) -> None:
        self._stored_key = key
        self._explanation = value

    def _is_pixel_in_active_image(self) -> bool:
        request = self._project.active_request
        if request is None or self._image is None:
            return False
        return self._image.layer is request.image.layer and self._image.grid.shape == request.image.grid.shape
