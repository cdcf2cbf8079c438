"""Arrays of sample positions, of shape (5, n), whose rows are the image index, T, Z, Y and X."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, create_box, get_box_start

IMAGE_ROW, FRAME_ROW, Z_ROW, Y_ROW, X_ROW = range(5)
SPATIAL_ROWS = slice(Z_ROW, None)


def compute_cell_indices(positions: np.ndarray, shape: Sequence[int]) -> NDArray[np.intp]:
    """Assign each position to a cell of a regular grid.

    Parameters
    ----------
    positions : (5, n) ndarray of int
    shape : sequence of int
        The shape of a cell along Z, Y and X. A cell never spans several images or frames.

    Returns
    -------
    (n,) ndarray of int
        The cell of each position. The occupied cells are numbered consecutively from 0, in raster order.
    """
    flat_indices = np.zeros(positions.shape[1], np.int64)
    for coordinates, cell_size in zip(positions, (1, 1, *shape), strict=True):
        cell_count = int(coordinates.max()) // cell_size + 1
        if cell_count > 1:
            flat_indices = flat_indices * cell_count + coordinates // cell_size
    if flat_indices.max() > 16 * len(flat_indices):
        return np.unique_inverse(flat_indices).inverse_indices
    # For a densely occupied grid, counting gives the same result without sorting millions of labels.
    return (np.cumsum(np.bincount(flat_indices) > 0) - 1)[flat_indices]


def group_by_cell(positions: np.ndarray, shape: Sequence[int]) -> list[NDArray[np.intp]]:
    """Return the indices of the `positions` in each occupied cell. See `compute_cell_indices`."""
    cell_indices = compute_cell_indices(positions, shape)
    return np.split(np.argsort(cell_indices, kind="stable"), np.cumsum(np.bincount(cell_indices))[:-1])


def get_enclosing_box(coordinates: np.ndarray) -> Box:
    """Return the smallest box that contains all (ndim, n) `coordinates`."""
    return create_box(coordinates.min(axis=1), coordinates.max(axis=1) + 1)


def to_box_coordinates(coordinates: np.ndarray, box: Box) -> np.ndarray:
    """Return (ndim, n) `coordinates` relative to the first pixel of `box`."""
    return coordinates - np.array(get_box_start(box))[:, None]
