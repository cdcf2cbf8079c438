"""Creating, reading and editing a Labels layer of strokes, for an image of any size.

napari holds a full slice of a Labels layer in memory and cannot paint on a pyramid. An image with very large slices
therefore gets a patch: a layer that covers part of the image and follows the view. The strokes outside the patch are
stored in its metadata.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import zarr
from napari.layers import Labels
from numpy.typing import NDArray

from napari_woperator.compute import Array, InputError, SparseLabels
from napari_woperator.compute.data import Box, create_box_at, get_box_centre, get_box_shape, get_box_start
from napari_woperator.compute.runtime import MAX_EAGER_PIXEL_COUNT, ProgressCallback, ignore_progress

from .image_adapter import get_full_resolution_data
from .transform import MAX_VIEW_SIZE, PixelGrid, set_layer_transform

PATCH_SIZE = MAX_VIEW_SIZE + 512
"""The size of a patch along Y and X, in pixels."""
_OUTSIDE_STROKES_KEY = "strokes outside the patch"
_CHUNK_SIZE = 512
_BRUSH_SIZE = 5
"""Thin strokes train as well as thick ones, and stay inside thin objects."""


class _ChunkListingStore(zarr.storage.MemoryStore):
    """Exposes the keys that were written, so that reading the strokes of a deep stack skips the empty chunks."""

    def __init__(self, store_dict: dict[str, Any] | None = None, *, read_only: bool = False) -> None:
        self.buffers = {} if store_dict is None else store_dict
        super().__init__(self.buffers, read_only=read_only)


def create_strokes_layer(grid: PixelGrid, view: Box, strokes: SparseLabels, dtype: np.dtype, **options: Any) -> Labels:
    """Return a Labels layer on `grid` that contains `strokes`.

    Parameters
    ----------
    grid : PixelGrid
    view : Box
        The visible pixels. If the layer is a patch, it is centred on them.
    strokes : SparseLabels
        Of shape `grid.shape`.
    dtype : dtype
        The integer type of the layer's data.
    **options
        Further arguments of `Labels`.
    """
    box = grid.get_box_around(get_box_centre(view), PATCH_SIZE) if grid.has_large_slices else grid.full_box
    data, outside_strokes = _rasterise_strokes(grid, box, strokes, dtype)
    metadata = {_OUTSIDE_STROKES_KEY: outside_strokes} if grid.has_large_slices else {}
    layer = Labels(data, metadata=metadata, opacity=1.0, **grid.get_layer_transform(get_box_start(box)), **options)
    layer.brush_size = _BRUSH_SIZE
    return layer


def is_patch(layer: Labels) -> bool:
    """Return whether `layer` covers part of its image and stores the other strokes in its metadata."""
    return _OUTSIDE_STROKES_KEY in layer.metadata


def locate_strokes(layer: Labels, grid: PixelGrid) -> Box:
    """Return the box of `grid` that `layer` covers. Raise `InputError` if their pixels are not aligned."""
    if is_patch(layer):
        shape = layer.metadata[_OUTSIDE_STROKES_KEY].shape
        if shape != grid.shape:
            raise InputError(f"“{layer.name}” was painted on an image of shape {shape}, not {grid.shape}.")
    return grid.locate_layer(layer, is_patch(layer))


def is_aligned(layer: Labels, grid: PixelGrid) -> bool:
    """Return whether `locate_strokes` succeeds."""
    try:
        locate_strokes(layer, grid)
    except InputError:
        return False
    return True


def create_reader(layer: Labels, grid: PixelGrid, box: Box) -> Callable[[ProgressCallback], SparseLabels]:
    """Return a function that reads the strokes of `layer`, which covers `box`, on any thread."""
    data = get_full_resolution_data(layer)
    label_dims = grid.get_label_dims(layer)
    outside_strokes = layer.metadata.get(_OUTSIDE_STROKES_KEY, SparseLabels.create_empty(grid.shape))

    def read_layer(progress: ProgressCallback) -> SparseLabels:
        labels = _read_labels(data, progress)
        inside_strokes = SparseLabels(grid.shape, labels.indices[label_dims] + get_index_offset(box), labels.ids)
        return SparseLabels.from_parts(grid.shape, [inside_strokes, outside_strokes])

    return read_layer


def read_strokes(layer: Labels, grid: PixelGrid) -> SparseLabels:
    """Return the strokes of `layer`, of shape `grid.shape`. Raise `InputError` if it is not aligned with `grid`."""
    return create_reader(layer, grid, locate_strokes(layer, grid))(ignore_progress)


def get_index_offset(box: Box) -> NDArray[np.intp]:
    """Return the start of `box` with shape (ndim, 1), to be added to `SparseLabels.indices`."""
    return np.array(get_box_start(box))[:, np.newaxis]


def move_patch(layer: Labels, grid: PixelGrid, old_box: Box, new_box: Box) -> None:
    """Move the patch `layer` from `old_box` to `new_box`, retaining all strokes."""
    strokes = create_reader(layer, grid, old_box)(ignore_progress)
    data, outside_strokes = _rasterise_strokes(grid, new_box, strokes, layer.data.dtype)
    layer.metadata[_OUTSIDE_STROKES_KEY] = outside_strokes
    mode = layer.mode
    layer.editable = False  # Clears the undo history, whose indices would refer to other pixels.
    layer.data = data
    set_layer_transform(layer, grid.get_layer_transform(get_box_start(new_box)))
    layer.mode = mode


def replace_strokes(layer: Labels, grid: PixelGrid, strokes: SparseLabels) -> None:
    """Replace the contents of a layer from `create_strokes_layer` with `strokes`."""
    data, outside_strokes = _rasterise_strokes(grid, locate_strokes(layer, grid), strokes, layer.data.dtype)
    layer.data = data
    if is_patch(layer):
        layer.metadata[_OUTSIDE_STROKES_KEY] = outside_strokes


def paint_strokes(layer: Labels, grid: PixelGrid, strokes: SparseLabels) -> None:
    """Add `strokes`, which are all of one class, to `layer` as one undo step."""
    if not layer.editable:
        raise InputError(f"“{layer.name}” cannot be edited.")
    box = locate_strokes(layer, grid)
    is_inside = strokes.is_inside(box)
    indices = np.zeros((layer.ndim, np.count_nonzero(is_inside)), int)
    indices[grid.get_label_dims(layer)] = strokes.indices[:, is_inside] - get_index_offset(box)
    layer.data_setitem(tuple(indices), strokes.ids[0])
    if is_patch(layer):
        parts = [strokes.select_pixels(~is_inside), layer.metadata[_OUTSIDE_STROKES_KEY]]
        layer.metadata[_OUTSIDE_STROKES_KEY] = SparseLabels.from_parts(grid.shape, parts)


def erase_class(layer: Labels, class_id: int) -> None:
    """Erase all strokes of `class_id` from `layer` as one undo step."""
    if not layer.editable:
        raise InputError(f"“{layer.name}” cannot be edited, so its classes cannot be removed.")
    labels = _read_labels(layer.data, ignore_progress)
    layer.data_setitem(tuple(labels.indices[:, labels.ids == class_id]), 0)
    if is_patch(layer):
        outside_strokes = layer.metadata[_OUTSIDE_STROKES_KEY]
        layer.metadata[_OUTSIDE_STROKES_KEY] = outside_strokes.select_pixels(outside_strokes.ids != class_id)


def _rasterise_strokes(
    grid: PixelGrid, box: Box, strokes: SparseLabels, dtype: np.dtype
) -> tuple[np.ndarray | zarr.Array, SparseLabels]:
    """Return layer data with the `strokes` inside `box`, and the strokes outside it."""
    shape = tuple(grid.insert_channel_entry(get_box_shape(box), 1).tolist())
    data: np.ndarray | zarr.Array
    if prod(shape) <= MAX_EAGER_PIXEL_COUNT:
        data = np.zeros(shape, dtype)
    else:
        chunks = grid.insert_channel_entry(grid.get_square_shape(_CHUNK_SIZE), 1).tolist()
        data = zarr.create_array(_ChunkListingStore(), shape=shape, chunks=chunks, dtype=dtype, compressors=None)
    is_inside = strokes.is_inside(box)
    if is_inside.any():
        coordinates = grid.insert_channel_entry(strokes.indices.T[is_inside] - get_box_start(box), 0)
        data[tuple(coordinates.T)] = strokes.ids[is_inside]
    return data, strokes.select_pixels(~is_inside)


def _read_labels(data: Array, progress: ProgressCallback) -> SparseLabels:
    """Return the non-zero elements of `data`, in its own coordinates."""
    boxes = None
    if isinstance(data, zarr.Array) and isinstance(data.store, _ChunkListingStore):
        chunk_indices = [key.split("/")[1:] for key in list(data.store.buffers) if key.startswith("c/")]
        boxes = [create_box_at(np.array(index, dtype=int) * data.chunks, data.chunks) for index in chunk_indices]
    return SparseLabels.from_array(data, boxes, progress)
