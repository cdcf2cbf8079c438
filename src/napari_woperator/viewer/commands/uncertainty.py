"""Moving the view to the pixels where one more stroke would be most informative."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from napari.components import ViewerModel
from numpy.typing import NDArray
from scipy import ndimage

from napari_woperator.compute import SparseLabels
from napari_woperator.compute.data import Box, Index, get_box_shape, get_box_start
from napari_woperator.compute.runtime import ProgressCallback

from ..controllers.command_queue import CommandQueue
from ..controllers.navigation import Navigation
from ..layers.transform import PixelGrid
from ..model.prediction import Prediction, compute_uncertainty
from ..model.project import ProjectModel
from ..model.requests import ResultRequest
from ..model.status import Status
from ..scheduling.task_runner import TaskKind, TaskRunner

_TITLE = "Looking for uncertainty"
_EXCLUSION_RADIUS = 24
"""Pixels within this distance in Y and X of a visited peak belong to that peak."""
_SMOOTHING_SIZE = 15
_MAX_VIEW_SIZE = 160


class UncertaintySearch:
    """Visits the peaks of uncertainty on the active image, from the highest. Available as `Session.uncertainty`."""

    def __init__(
        self,
        viewer: ViewerModel,
        tasks: TaskRunner,
        queue: CommandQueue,
        status: Status,
        project: ProjectModel,
        navigation: Navigation,
    ) -> None:
        self._viewer = viewer
        self._tasks = tasks
        self._queue = queue
        self._status = status
        self._project = project
        self._navigation = navigation
        self._request: ResultRequest | None = None
        self._visited_peaks: list[Index] = []

    def show_next_peak(self) -> None:
        """Centre the view on the highest unlabelled peak that has not been visited with this operator and image."""
        self._queue.run_when_current(TaskKind.FIND_UNCERTAINTY, _TITLE, self._start_search)

    def _start_search(self) -> None:
        active_image = self._navigation.ensure_active_image()
        image = active_image.image
        grid = image.grid
        strokes = active_image.annotation.strokes
        prediction = Prediction(self._project.require_operator(), ResultRequest(self._project.expected_origin, image))
        if self._request != prediction.request:
            self._request = prediction.request
            self._visited_peaks = []
        visited_peaks = tuple(self._visited_peaks)
        visible_box = grid.get_visible_box(self._viewer)
        search_box = prediction.get_map_box(visible_box)

        def search_peak(progress: ProgressCallback) -> Index:
            uncertainty = compute_uncertainty(prediction.predict_probabilities(search_box, progress))
            return _find_peak(uncertainty, grid, search_box, strokes, visited_peaks)

        def show_peak(pixel: Index) -> None:
            if image.layer in self._viewer.layers and not image.has_replaced_data():
                self._visited_peaks.append(pixel)
                view_size = min(_MAX_VIEW_SIZE, *(get_box_shape(visible_box)[dim] for dim in grid.yx_dims))
                grid.centre_camera(self._viewer, pixel, view_size)
                self._status.set_message(
                    "The most uncertain area is in the centre of the view: paint it, or press again."
                )

        self._tasks.start(TaskKind.FIND_UNCERTAINTY, _TITLE, search_peak, show_peak)


def _find_peak(
    uncertainty: NDArray[np.float32], grid: PixelGrid, box: Box, strokes: SparseLabels, visited_peaks: Sequence[Index]
) -> Index:
    """Return the image index of the maximum of `uncertainty`, which covers `box`, away from strokes and old peaks."""
    origin = np.array(get_box_start(box))
    stroke_indices = tuple(strokes.indices[:, strokes.is_inside(box)] - origin[:, np.newaxis])
    uncertainty[stroke_indices] = 0
    # Every class boundary is a thin line of high uncertainty. Smoothing favours extended regions.
    smoothed = ndimage.uniform_filter(uncertainty, _SMOOTHING_SIZE, mode="constant", axes=grid.yx_dims)
    smoothed[stroke_indices] = 0
    radius = np.array(grid.get_square_shape(_EXCLUSION_RADIUS))
    for peak in visited_peaks:
        starts = np.maximum(peak - origin - radius, 0)
        stops = np.maximum(peak - origin + radius + 1, 0)
        smoothed[tuple(map(slice, starts, stops))] = 0
    return tuple((origin + np.unravel_index(smoothed.argmax(), smoothed.shape)).tolist())
