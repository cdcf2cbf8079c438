"""Correcting tracks by clicks, and stepping through the links of lowest confidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from napari.components import ViewerModel
from napari.utils.events import Event

from napari_woperator.compute import InputError, TrackCorrection
from napari_woperator.compute.tracking import POINT_COUNTS, CorrectionKind, TrackPoint

from ..layers.events import wait_for_click
from ..model.project import ProjectModel
from ..model.status import Status
from ..scheduling.task_runner import TaskRunner
from .layers import TrackLayers, get_grid_coordinates
from .tracker import Tracker, TrackResult

_MIN_VIEW_SIZE = 100
_VIEW_SIZE_IN_STEPS = 4


class TrackEditor:
    """The correction tools for tracks. Available as `Session.track_editor`.

    Attributes
    ----------
    tool : {"link", "unlink", "division"} or None
    points : list of tuple of int
        The clicks of the unfinished correction.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        tasks: TaskRunner,
        status: Status,
        project: ProjectModel,
        tracker: Tracker,
        layers: TrackLayers,
    ) -> None:
        self._viewer = viewer
        self._tasks = tasks
        self._status = status
        self._project = project
        self._tracker = tracker
        self._layers = layers
        self.tool: CorrectionKind | None = None
        self.points: list[TrackPoint] = []
        self._reviewed_result: TrackResult | None = None
        self._review_index = -1
        viewer.mouse_drag_callbacks.append(self._on_mouse_drag)

    def select_tool(self, tool: CorrectionKind | None) -> None:
        """Make clicks on the canvas add corrections of the kind `tool`, or stop if it is None."""
        if tool is not None:
            self._tracker.require_result()
            if self._layers.labels_layer not in self._viewer.layers:
                raise InputError("The layer of track ids is closed: press Track again.")
            self._viewer.layers.selection.active = self._layers.labels_layer  # so that a click does not paint
        self.tool = tool
        self.points = []
        self._project.notify_changed()

    def update(self) -> None:
        """Update the layers, and deselect the tool if another layer is active."""
        self._layers.update()
        active_layer = self._viewer.layers.selection.active
        if active_layer is None or active_layer not in (self._layers.labels_layer, self._layers.tracks_layer):
            self.tool = None
            self.points = []

    def add_click(self, position: Sequence[float]) -> None:
        """Add the object at the world `position` to the unfinished correction, and store that once it is complete."""
        result = self._tracker.result
        training_image = self._tracker.training_image
        if self.tool is None or result is None or training_image is None:
            return
        image = result.request.image
        index = image.grid.find_pixel_index(position)
        if index is None or not np.asarray(result.objects[tuple(slice(value, value + 1) for value in index)]).any():
            raise InputError("There is no object there.")
        axes = "TZYX" if image.image.size("Z") > 1 else "TYX"
        self.points.append(tuple(int(index[image.grid.axes.index(axis)]) for axis in axes))
        self._status.set_message("")
        if len(self.points) == POINT_COUNTS[self.tool]:
            points = tuple(self.points)
            self.points = []
            correction = TrackCorrection(self.tool, points)
            self._project.set_track_corrections(training_image, (*training_image.track_corrections, correction))

    def undo_correction(self) -> None:
        """Discard the unfinished correction, or else the last one."""
        training_image = self._tracker.training_image
        if training_image is not None and not self.points:
            self._project.set_track_corrections(training_image, training_image.track_corrections[:-1])
        self.points = []
        self._project.notify_changed()

    def show_uncertain_link(self, offset: int) -> None:
        """Move `offset` links along the order of increasing confidence, and centre the view on that link's source."""
        result = self._tracker.require_result()
        tracks = result.tracks
        if not len(tracks.confidences):
            raise InputError("There are no links.")
        if self._reviewed_result is None or self._reviewed_result.request.image != result.request.image:
            self._review_index = -1
        elif self._reviewed_result is not result and offset > 0:
            self._review_index -= 1  # a correction has removed the displayed link from the order
        self._reviewed_result = result
        self._review_index = int(np.clip(self._review_index + offset, 0, len(tracks.confidences) - 1))
        link = np.argsort(tracks.confidences, kind="stable")[self._review_index]
        rows = np.array([tracks.source_rows[link], tracks.target_rows[link]])
        source, target = get_grid_coordinates(result, rows)
        view_size = max(_VIEW_SIZE_IN_STEPS * float(np.linalg.norm(target - source)), _MIN_VIEW_SIZE)
        result.request.image.grid.centre_camera(self._viewer, source.round(), view_size)
        source_track, target_track = tracks.track_ids[rows]
        event = f"divides into track {target_track}" if tracks.is_division[link] else "continues"
        self._status.set_message(
            f"Link {self._review_index + 1:,} of {len(tracks.confidences):,}, "
            f"confidence {tracks.confidences[link]:.0%}: "
            f"track {source_track}, in the centre, {event} in frame {tracks.frames[rows[1]]}."
        )

    def _on_mouse_drag(self, _viewer: ViewerModel, event: Event) -> Iterator[None]:
        position = event.position
        if self.tool is not None and (yield from wait_for_click(event)):
            with self._tasks.report_errors():
                if self._viewer.dims.ndisplay != 2:
                    raise InputError("Tracks are corrected in the 2D view, where a click has a slice.")
                self.add_click(position)
