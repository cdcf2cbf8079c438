"""The tracks of one layer of objects, which follow the objects, the settings and the corrections."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from inspect import unwrap

import dask.array
import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer

from napari_woperator import compute
from napari_woperator.compute import InputError, TrackCorrection, TrackingSettings
from napari_woperator.compute.objects import Columns
from napari_woperator.compute.runtime import ProgressCallback

from ..controllers.measurements import Measurements
from ..controllers.navigation import Navigation
from ..layers.events import LayerChange, ViewerEvents, has_edit_history
from ..layers.image_adapter import LayerImage, compute_checksum, get_full_resolution_data
from ..layers.image_registry import ImageRegistry
from ..model.annotations import TrainingImage
from ..model.project import ProjectModel
from ..model.results import ResultKey, ResultKind
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views.result_layers import ResultLayers


@dataclass(frozen=True)
class TrackRequest:
    """All inputs of tracking. `objects_key` changes with the object ids and their measurements."""

    image: LayerImage
    objects_key: Hashable
    settings: TrackingSettings
    corrections: tuple[TrackCorrection, ...]


@dataclass(frozen=True, eq=False)
class TrackResult:
    """The `tracks` of `objects`, with a table that has a row for each object, and one with a row for each track."""

    request: TrackRequest
    objects: compute.Array
    tracks: compute.Tracks
    object_table: Columns
    track_table: Columns


class Tracker(DerivedResult[TrackRequest, TrackResult]):
    """Derives the tracks of the layer that was passed to `start_tracking`. Available as `Session.tracker`.

    Attributes
    ----------
    training_image : TrainingImage or None
        The movie, which holds the corrections.
    result : TrackResult or None
        The latest tracks. They are outdated unless `get_current_result` returns them.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        events: ViewerEvents,
        tasks: TaskRunner,
        images: ImageRegistry,
        project: ProjectModel,
        result_layers: ResultLayers,
        navigation: Navigation,
        measurements: Measurements,
    ) -> None:
        super().__init__(tasks, TaskKind.TRACK, "Tracking")
        self._viewer = viewer
        self._images = images
        self._project = project
        self._result_layers = result_layers
        self._navigation = navigation
        self._measurements = measurements
        self.training_image: TrainingImage | None = None
        self.result: TrackResult | None = None
        self._source: ResultKey | Labels | None = None  # one of the project's object sets, or another tool's masks
        self._source_content_key: Hashable = None
        events.layer_changed.connect(self._on_layer_changed)

    @property
    def source_layer(self) -> Layer | None:
        """The layer whose objects are tracked."""
        return self._result_layers.find_layer(self._source) if isinstance(self._source, ResultKey) else self._source

    def start_tracking(self, layer: Labels, **settings: int | bool) -> None:
        """Track the objects of `layer` from now on. Masks from another tool must lie on the active image.

        `settings` are any of `max_gap`, `divisions` and `subtract_drift` of `TrackingSettings`.
        """
        layer = unwrap(layer)
        objects = self._result_layers.find_result(layer)
        if objects is not None and objects.is_user_owned:
            objects = None
        tracking = (self._project.object_settings.tracking or TrackingSettings()).replace_fields(**settings)
        if objects is not None:
            self._result_layers.require_current(layer, ResultKind.OBJECTS)
            object_set = objects.data.object_set
            assert object_set is not None
            tracking = tracking.replace_fields(
                objects=object_set.name if object_set.definitions else object_set.class_id
            )
            if self._project.find_open_image(objects.key.image_layer) is None:
                self._project.set_active_layers(objects.request.image.layers)
        else:
            self._viewer.layers.selection.discard(layer)  # a selected layer would become the strokes of a first image
        training_image = self._project.find_open_image(objects.key.image_layer) if objects else None
        training_image = training_image or self._navigation.ensure_active_image()
        image = self._images.get_image(training_image.image.layers)
        if "T" not in image.axes:
            raise InputError(f"“{training_image.name}” has axes {image.axes}. Tracking needs a movie, such as TYX.")
        if objects is None:
            _read_masks(layer, image)
        self.result = None
        self.training_image = training_image
        self._source = objects.key if objects else layer
        self._source_content_key = object()
        self.detect_mask_edits()
        self.allow_retry()
        self._project.update_object_settings(tracking=tracking)

    def stop_tracking(self) -> None:
        """Discard the tracks, and remove tracking from the operator. The corrections stay in the project."""
        self._clear_source()
        self._project.update_object_settings(tracking=None)

    def detect_mask_edits(self) -> None:
        """Outdate the tracks if another tool's masks have changed. Undo on a hidden layer emits no event."""
        if isinstance(self._source, Labels):
            checksum = compute_checksum(get_full_resolution_data(self._source))
            self._source_content_key = checksum or self._source_content_key
            self._project.notify_changed()

    def get_current_result(self) -> TrackResult | None:
        """Return `result`, or None if it is outdated."""
        return self.result if any(map(self.is_stored, self.get_keys())) else None

    def require_result(self) -> TrackResult:
        """Return the current result, or raise `InputError`."""
        result = self.get_current_result()
        if result is None:
            raise InputError("There are no current tracks: press Track, and wait for the result.")
        return result

    def update(self) -> None:
        """Stop if the movie or its objects have been closed. Otherwise start any missing computation."""
        if self.training_image not in self._project.open_images or self.source_layer is None:
            self._clear_source()
        super().update()

    def get_keys(self) -> Iterator[TrackRequest]:
        settings = self._project.object_settings.tracking
        image = self._images.find_image(self.training_image.image.layers) if self.training_image else None
        if self.training_image is None or settings is None or image is None:
            return
        objects_key = self._source_content_key
        if isinstance(self._source, ResultKey):
            objects = self._project.results.find_result(self._source)
            if objects is None or self._project.results.is_outdated(objects, self._project.expected_origin):
                return
            objects_key = self._measurements.get_current_table(objects)
        if objects_key is not None:
            yield TrackRequest(image, objects_key, settings, self.training_image.track_corrections)

    def is_stored(self, key: TrackRequest) -> bool:
        return self.result is not None and self.result.request == key

    def create_computation(self, key: TrackRequest) -> Computation[TrackResult]:
        known_table = None
        if isinstance(self._source, ResultKey):
            result = self._project.results.find_result(self._source)
            assert result is not None
            assert result.table is not None
            objects = result.get_full_labels()
            known_table = result.table.columns
        else:
            objects = _read_masks(self._source, key.image)
            previous = self.result
            if previous and (previous.request.image, previous.request.objects_key) == (key.image, key.objects_key):
                known_table = previous.object_table
        image = key.image.image
        settings = key.settings

        def compute_tracks(progress: ProgressCallback) -> TrackResult:
            table = known_table or compute.measure_objects(objects, image, progress=progress)
            tracks = compute.link_objects(
                table,
                image,
                max_gap=settings.max_gap,
                divisions=settings.divisions,
                corrections=key.corrections,
                objects=objects,
                progress=progress,
            )
            object_table = compute.add_track_columns(table, tracks, image, subtract_drift=settings.subtract_drift)
            track_table = compute.measure_tracks(tracks, image, subtract_drift=settings.subtract_drift)
            return TrackResult(key, objects, tracks, object_table, track_table)

        return compute_tracks

    def store_value(self, key: TrackRequest, value: TrackResult) -> None:
        if self._source is not None:
            self.result = value

    def _clear_source(self) -> None:
        self._source = None
        self.training_image = None
        self.result = None

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        if layer is not self._source:
            return
        if change is LayerChange.REMOVED:
            self._clear_source()
        elif change in (LayerChange.DATA, LayerChange.PAINT):
            self._source_content_key = object()
            self._project.notify_changed()
        elif change is LayerChange.REFRESH and has_edit_history(layer):  # undo and redo emit nothing else
            self.detect_mask_edits()


def _read_masks(layer: Labels, image: LayerImage) -> compute.Array:
    """Return the data of `layer` over the label axes of `image`, all of which it must cover."""
    if image.grid.locate_layer(layer) != image.grid.full_box:
        raise InputError(f"“{layer.name}” does not cover all frames and pixels of “{image.layer.name}”.")
    data = get_full_resolution_data(layer)
    if data.shape == image.grid.shape:
        return data
    return (data if isinstance(data, np.ndarray) else dask.array.asarray(data)).reshape(image.grid.shape)
