"""Connected components of strokes, and of the predicted classes under them."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...data.boxes import Shape
from ...runtime.jit import jitable, kernel, register_signature
from ..scores import MIN_PROBABILITY


def label_strokes(positions: NDArray[np.intp], targets: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Return a stroke id, from 0, for each labelled pixel. A stroke is an 8-connected set of one label in one slice.

    Parameters
    ----------
    positions : (5, n) ndarray of int
        The image index, T, Z, Y and X of each pixel.
    targets : (n,) ndarray of uint8
        The class index of each pixel.
    """
    coordinates = (targets, *positions)
    shape = [int(values.max()) + 2 for values in coordinates]  # the padding separates rows and slices
    keys = np.ravel_multi_index(coordinates, shape)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    is_run_start = np.append(True, np.diff(keys) > 1)
    run_ids = _label_runs(keys[is_run_start], keys[np.roll(is_run_start, -1)], shape[-1])
    stroke_ids = np.empty(len(keys), np.int32)
    stroke_ids[order] = run_ids[np.cumsum(is_run_start) - 1]
    return stroke_ids


def _label_runs(first_keys: NDArray[np.intp], last_keys: NDArray[np.intp], row_length: int) -> NDArray[np.int32]:
    """Return the 8-connected component of each run along X, given the ascending flat indices of its two ends."""
    first_neighbours = np.searchsorted(last_keys, first_keys + row_length - 1)
    neighbour_counts = np.searchsorted(first_keys, last_keys + row_length + 1, "right") - first_neighbours
    row_starts = np.cumulative_sum(neighbour_counts, include_initial=True)
    neighbours = np.arange(row_starts[-1]) + np.repeat(first_neighbours - row_starts[:-1], neighbour_counts)
    adjacency = sparse.csr_array((np.ones(len(neighbours)), neighbours, row_starts), (len(first_keys),) * 2)
    _, run_ids = sparse.csgraph.connected_components(adjacency, directed=False)
    return run_ids


def measure_components(
    probabilities: NDArray[np.float32], positions: np.ndarray, targets: NDArray[np.uint8], max_log_odds: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Measure the face-connected region around each position in which its target is the most probable class.

    Parameters
    ----------
    probabilities : (Z, Y, X, class) ndarray of float32
    positions : (3, n) ndarray of int
    targets : (n,) ndarray of uint8
        The class index of each position.
    max_log_odds : float
        The measurement of a region stops when its total reaches this value. Its results are then lower bounds.

    Returns
    -------
    pixel_counts, total_log_odds : (n,) ndarray of float64
        The log-odds are against the second best class. Both are 0 where the target is not the most probable class.
    """
    *shape, class_count = probabilities.shape
    seeds = np.ravel_multi_index(tuple(positions), shape)
    pixel_counts = np.zeros(len(seeds))
    totals = np.zeros(len(seeds))
    owners = np.zeros(math.prod(shape), np.int32)
    pixel_probabilities = probabilities.reshape(-1, class_count)
    _fill_regions(pixel_probabilities, tuple(shape), seeds, targets, max_log_odds, owners, pixel_counts, totals)
    return pixel_counts, totals


@register_signature("f4[:, ::1], UniTuple(i8, 3), i8[::1], u1[::1], f8, i4[::1], f8[::1], f8[::1]")
@kernel
def _fill_regions(
    probabilities: NDArray[np.float32],
    shape: Shape,
    seeds: NDArray[np.intp],
    targets: NDArray[np.uint8],
    max_total: float,
    owners: NDArray[np.int32],
    pixel_counts: NDArray[np.float64],
    totals: NDArray[np.float64],
) -> None:
    """Flood-fill from each of the flat indices `seeds`. `owners` is 1 plus the seed that visited a pixel, or 0."""
    stack = np.empty(6 * len(owners) + 1, np.int32)
    for index in range(len(seeds)):
        stack[0] = seeds[index]
        stack_size = 1
        while stack_size and totals[index] < max_total:
            stack_size -= 1
            pixel = stack[stack_size]
            odds = _compute_odds(probabilities, pixel, targets[index])
            owner = owners[pixel] - 1
            if odds <= 1 or owner == index:
                continue
            if owner >= 0:  # an earlier seed has measured this region
                pixel_counts[index] = pixel_counts[owner]
                totals[index] = totals[owner]
                break
            owners[pixel] = index + 1
            pixel_counts[index] += 1
            totals[index] += math.log(odds)
            stride = len(owners)
            for size in shape:
                stride //= size
                coordinate = pixel // stride % size
                for step in (-1, 1):
                    if 0 <= coordinate + step < size and owners[pixel + step * stride] != index + 1:
                        stack[stack_size] = pixel + step * stride
                        stack_size += 1


@jitable
def _compute_odds(probabilities: NDArray[np.float32], pixel: int, target: int) -> np.float32:
    """Return the probability of `target` at `pixel`, divided by the highest of the other classes."""
    max_other = MIN_PROBABILITY
    for class_index in range(probabilities.shape[1]):
        if class_index != target:
            max_other = max(max_other, probabilities[pixel, class_index])
    return probabilities[pixel, target] / max_other
