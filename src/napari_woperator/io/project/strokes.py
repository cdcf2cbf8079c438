"""Annotations as tiled TIFF files. Those of large images omit empty tiles, so they are fast to save and load."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from ...compute import Array, ClassTable, Image, SparseLabels
from ...compute.runtime import is_large
from ...compute.serialisation import write_atomically
from ..formats.raw_image import create_placeholder_array
from ..formats.tiff.writer import TILE_SIZE, get_tile_grid_shape, write_tiff
from ..source import ImageSource, align_to_axes
from ..writing import write_labels


def write_strokes(path: Path, strokes: Array, image: Image, colours: Mapping[int, str]) -> None:
    """Write annotations as a label TIFF file.

    Parameters
    ----------
    path : Path
    strokes : array or SparseLabels
        Ids of shape `image.label_shape`. `SparseLabels` are written without creating a dense array.
    image : Image
        Provides the axes and the calibration. Its pixels are not read.
    colours : mapping of int to str
        The "#rrggbb" colour of each id, for the colour table.
    """
    labels = image.labelled(strokes)
    if not isinstance(strokes, SparseLabels):
        write_labels(path, labels, colours=colours)
        return
    axes = _get_stored_axes(image)
    shape = tuple(map(image.size, axes))
    indices = strokes.indices[[labels.axes.index(axis) for axis in axes]]
    ids = strokes.ids.astype(np.min_scalar_type(int(strokes.ids.max(initial=0))))
    layout = replace(labels, data=create_placeholder_array(shape, ids.dtype), axes=axes)
    colour_table = ClassTable.from_ids(strokes.pixel_counts, colours=colours).colours
    tiles = _iter_compressed_tiles(shape, indices, ids, omit_empty=_needs_sparse_labels(image))
    with write_atomically(path) as temporary_path:
        write_tiff(temporary_path, layout, colour_table, tiles=tiles)


def read_strokes(path: Path, image: Image) -> NDArray[np.integer] | SparseLabels:
    """Read the annotations that `write_strokes` wrote.

    Parameters
    ----------
    path : Path
    image : Image
        Provides the axes and the expected shape. Its pixels are not read.

    Returns
    -------
    ndarray or SparseLabels
        Ids of shape `image.label_shape`: a writable array, or `SparseLabels` if an array would be large.
    """
    labels = align_to_axes(ImageSource((path,)).load(), path, image.label_axes, image.label_shape)  # checks the shape
    if _needs_sparse_labels(image):
        return _read_sparse_labels(path, image)
    return np.array(labels)


def _read_sparse_labels(path: Path, image: Image) -> SparseLabels:
    """Return the nonzero pixels of the file at `path`, decoding only the tiles that it stores."""
    axes = _get_stored_axes(image)
    stack_shape = tuple(map(image.size, axes[:-2]))
    index_parts = [np.empty((len(axes), 0), np.intp)]
    id_parts = []
    with tifffile.TiffFile(path) as file:
        for plane_index, page in zip(np.ndindex(stack_shape), file.pages, strict=True):
            for segment, (_, _, top, left, _), _ in page.segments():
                if segment is not None:
                    tile = segment[0, :, :, 0]  # a segment has the axes ZYXS
                    y, x = np.nonzero(tile)
                    index_parts.append(np.array(np.broadcast_arrays(*plane_index, top + y, left + x)))
                    id_parts.append(tile[y, x])
    axis_order = [axes.index(axis) for axis in image.label_axes]
    ids = np.concatenate(id_parts) if id_parts else np.empty(0, np.uint8)
    return SparseLabels(image.label_shape, np.hstack(index_parts)[axis_order], ids)


def _iter_compressed_tiles(
    shape: tuple[int, ...], indices: NDArray[np.integer], ids: NDArray[np.integer], omit_empty: bool
) -> Iterator[bytes]:
    """Yield the deflated tiles of the labels that have `ids` at `indices`. An omitted tile is b""."""
    grid_shape = get_tile_grid_shape(shape)
    tile_indices = np.ravel_multi_index((*indices[:-2], *indices[-2:] // TILE_SIZE), grid_shape)
    order = np.argsort(tile_indices, kind="stable")
    labelled_tiles, starts = np.unique(tile_indices[order], return_index=True)
    pixels_by_tile = dict(zip(labelled_tiles.tolist(), np.split(order, starts[1:]), strict=False))

    def compress_tile(pixel_indices: NDArray[np.intp]) -> bytes:
        tile = np.zeros((TILE_SIZE, TILE_SIZE), ids.dtype)
        tile[tuple(indices[-2:, pixel_indices] % TILE_SIZE)] = ids[pixel_indices]
        return zlib.compress(tile.data, level=1)

    empty_tile = compress_tile(np.empty(0, np.intp))
    for tile_index in range(np.prod(grid_shape)):
        if tile_index in pixels_by_tile:
            yield compress_tile(pixels_by_tile[tile_index])
        elif omit_empty and tile_index > 0:  # a file needs at least one tile
            yield b""
        else:
            yield empty_tile


def _needs_sparse_labels(image: Image) -> bool:
    return is_large(image.label_shape, np.uint8)


def _get_stored_axes(image: Image) -> str:
    return "".join(axis for axis in "TZYX" if axis in image.axes)
