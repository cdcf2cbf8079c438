"""The layers that display tracks: the objects labelled by track id, and a Tracks layer with the lineage graph."""

from __future__ import annotations

from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
from napari.layers import Labels, Layer, Tracks

from ..layers.open_layers import OpenLayers
from ..layers.transform import set_layer_transform
from ..views.result_layers import OUTDATED_SUFFIX
from .tracker import Tracker, TrackResult

_CHUNK_SIZES = {"T": 1, "Z": 1, "Y": 2048, "X": 2048}
_MAX_TRACKS_NDIM = 4


class TrackLayers:
    """Keeps two layers equal to the result of `tracker`. A layer that the user deletes returns with the next result.

    Attributes
    ----------
    labels_layer : Labels or None
    tracks_layer : Tracks or None
        None without tracks, and for axes that napari's Tracks layer does not support: T must be the first of 3 or 4.
    """

    def __init__(self, open_layers: OpenLayers, tracker: Tracker) -> None:
        self._open_layers = open_layers
        self._tracker = tracker
        self._displayed_result: TrackResult | None = None
        self._hidden_layer: Layer | None = None
        self.labels_layer: Labels | None = None
        self.tracks_layer: Tracks | None = None

    def update(self) -> None:
        """Display a new result, or mark the displayed one as outdated."""
        result = self._tracker.result
        if result is not self._displayed_result:
            self._displayed_result = result
            if result is None:
                self._close_layers()
            else:
                self._show_result(result)
        is_outdated = self._tracker.get_current_result() is None and not self._tracker.keys
        for layer in (self.labels_layer, self.tracks_layer):
            if layer is not None:
                layer.name = layer.name.replace(OUTDATED_SUFFIX, "") + (OUTDATED_SUFFIX if is_outdated else "")

    def _close_layers(self) -> None:
        for layer in (self.labels_layer, self.tracks_layer):
            if layer is not None:
                self._open_layers.close_layer(layer)
        if self._hidden_layer is not None:
            self._hidden_layer.visible = True
        self.labels_layer = None
        self.tracks_layer = None
        self._hidden_layer = None

    def _show_result(self, result: TrackResult) -> None:
        image = result.request.image
        transform = image.grid.get_layer_transform([0] * len(image.grid.axes))
        labels = _create_track_labels(result)
        if self.labels_layer is not None and self.labels_layer in self._open_layers:
            self.labels_layer.data = labels
            set_layer_transform(self.labels_layer, transform)
        else:
            self.labels_layer = Labels(labels, name=f"{image.layer.name} track ids", opacity=0.5, **transform)
            self._open_layers.add_layer(self.labels_layer, image.layer)
            self._open_layers.register_overlay(self.labels_layer, image.layer)
            self._hidden_layer = self._tracker.source_layer
            if self._hidden_layer is not None:
                self._hidden_layer.visible = False
        self.labels_layer.editable = False

        has_supported_axes = image.axes.removeprefix("C")[0] == "T" and labels.ndim <= _MAX_TRACKS_NDIM
        if not (has_supported_axes and result.tracks.track_count):
            if self.tracks_layer is not None:
                self._open_layers.close_layer(self.tracks_layer)
            return
        data, graph = _create_track_data(result)
        if self.tracks_layer is not None and self.tracks_layer in self._open_layers:
            self.tracks_layer.graph = {}  # it may refer to track ids that the new data lacks
            self.tracks_layer.data = data
            self.tracks_layer.graph = graph
            set_layer_transform(self.tracks_layer, transform)
        else:
            self.tracks_layer = Tracks(data, graph=graph, name=f"{image.layer.name} tracks", **transform)
            self._open_layers.insert_layer(self.tracks_layer, image.layer, above=[self.labels_layer])
            self._open_layers.register_overlay(self.tracks_layer, image.layer)


def _create_track_labels(result: TrackResult) -> Any:
    """Return a lazy array of the track id at each pixel, in the shape of a layer that is aligned with the image."""
    grid = result.request.image.grid
    time_dim = grid.axes.index("T")
    chunks = tuple(_CHUNK_SIZES[axis] for axis in grid.axes)

    def relabel_block(block: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
        return result.tracks.relabel_frame(block_id[time_dim], block)

    if isinstance(result.objects, dask.array.Array):
        objects = result.objects.rechunk(chunks)
    else:
        objects = dask.array.from_array(result.objects, chunks, name=False)
    labels = objects.map_blocks(relabel_block, meta=np.empty((0,) * objects.ndim, np.uint32), name=f"tracks-{uuid4()}")
    return labels.reshape(tuple(grid.insert_channel_entry(grid.shape, 1).tolist()))


def _create_track_data(result: TrackResult) -> tuple[np.ndarray, dict[int, list[int]]]:
    """Return the `data` and the `graph` of a Tracks layer."""
    tracks = result.tracks
    grid = result.request.image.grid
    points = get_grid_coordinates(result, np.flatnonzero(tracks.track_ids))
    data = np.column_stack([tracks.track_ids[tracks.track_ids > 0], grid.insert_channel_entry(points, 0)])
    return data, {int(track_id): [int(tracks.parent_ids[track_id])] for track_id in np.flatnonzero(tracks.parent_ids)}


def get_grid_coordinates(result: TrackResult, rows: np.ndarray) -> np.ndarray:
    """Return the centroids of `rows` of the tracks, as (row, axis) pixel coordinates along the image's label axes."""
    tracks = result.tracks
    columns = {"T": tracks.frames[rows], "Z": np.zeros(len(rows))}
    columns.update(zip("XYZ", tracks.positions[rows].T[::-1], strict=False))
    return np.column_stack([columns[axis] for axis in result.request.image.grid.axes])
