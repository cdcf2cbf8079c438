"""The mean, variance and roughness of each cell of a block: the only pass of the estimation over all pixels."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from ...runtime.jit import jitable, kernel, register_signature
from .parameters import COARSE_CELL_SIZE, FINE_CELL_SIZE

F = np.float32
GRID_ORIGIN = 1
"""Cells start at an odd pixel: digital edges tend to lie at even ones, and would run between all cells."""
NOISE_ROUGHNESS = 6
"""The roughness of white noise of variance 1."""
PADDING_MARGINS = (32, 8)
"""Pixels around flat areas that are excluded with them: the first that leaves half of the other cells."""
_FOUR_ZEROS = 0x01010101


class CellStatistics(NamedTuple):
    """Each is (piece, row, column) float32."""

    level: NDArray[np.float32]
    variance: NDArray[np.float32]  # not finite if a pixel of the cell is not
    roughness: NDArray[np.float32]  # the mean squared second difference along Y and X


def measure_fine_cells(pieces: NDArray[np.float32], origin: int = GRID_ORIGIN) -> CellStatistics:
    """Measure the cells of `FINE_CELL_SIZE` in (piece, Y, X) float32 pixels, from row and column `origin`."""
    piece_count, height, width = pieces.shape
    out = np.empty((3, piece_count, (height - origin) // FINE_CELL_SIZE, (width - origin) // FINE_CELL_SIZE), F)
    _measure_cells(pieces, origin, *out)
    return CellStatistics(*out)


def measure_coarse_cells(pieces: NDArray[np.float32], fine: CellStatistics) -> CellStatistics:
    """Measure the cells of `COARSE_CELL_SIZE`. Their variance is that of the pixels binned by 2."""
    binned = measure_fine_cells(downsample(pieces, 2, GRID_ORIGIN), origin=0)
    level = downsample(binned.level, 2)
    _, row_count, column_count = level.shape
    deviations = binned.level[:, : 2 * row_count, : 2 * column_count] - level.repeat(2, 1).repeat(2, 2)
    variance = downsample(binned.variance, 2) * F(15 / 16) + downsample(deviations * deviations, 2)
    return CellStatistics(level, variance, downsample(fine.roughness, COARSE_CELL_SIZE // FINE_CELL_SIZE))


def estimate_noise_variance(fine: CellStatistics, is_usable: NDArray[np.bool_]) -> float:
    """Estimate the variance of white noise from the smoothest tenth of the coarse cells."""
    factor = COARSE_CELL_SIZE // FINE_CELL_SIZE
    roughness = downsample(np.where(is_usable, fine.roughness, F(np.nan)), factor)
    roughness = roughness[np.isfinite(roughness)]
    if not roughness.size:
        roughness = fine.roughness[is_usable]
    return 1.2 * select_quantile(roughness, 0.1) / NOISE_ROUGHNESS  # the quantile lies below the mean


def find_usable_cells(fine: CellStatistics, flat_is_data: bool) -> NDArray[np.bool_]:
    """Return the mask of the finite cells away from areas of one value, which are padding or clipped."""
    is_finite = np.isfinite(fine.variance + fine.roughness)
    is_flat = fine.variance == 0
    if flat_is_data or not has_square(is_flat):  # a single cell may be flat by coincidence
        return is_finite
    is_flat = scipy.ndimage.minimum_filter(is_flat, (1, 2, 2))
    varied_count = np.count_nonzero(is_finite & ~is_flat)
    for margin in PADDING_MARGINS:
        size = 2 * margin // FINE_CELL_SIZE + 2
        is_usable = is_finite & ~scipy.ndimage.maximum_filter(is_flat, (1, size, size), origin=(0, -1, -1))
        if 2 * np.count_nonzero(is_usable) > varied_count:
            return is_usable
    return is_finite


def find_artefacts(fine: CellStatistics, max_amplitude: float) -> NDArray[np.bool_]:
    """Return the mask of the cells in and around structures whose edges have a deviation above `max_amplitude`."""
    is_artefact = fine.variance > np.float64(max_amplitude) ** 2
    if not is_artefact.any():
        return is_artefact
    # Across an edge, the deviation of a cell is at most half of the step.
    is_artefact |= np.abs(fine.level - np.nanmedian(fine.level[:, ::4, ::4])) > 4 * max_amplitude
    size = 2 * PADDING_MARGINS[-1] // FINE_CELL_SIZE + 1
    return scipy.ndimage.maximum_filter(is_artefact, (1, size, size))


def has_zero_area(pieces: np.ndarray) -> bool:
    """Whether (piece, Y, X) pixels may hold padding: a square of zeros, or a strip of them along an edge."""
    edges = pieces[:, 0], pieces[:, -1], pieces[:, :, 0], pieces[:, :, -1]
    if any(2 * np.count_nonzero(edge) < edge.size for edge in edges):
        return True
    is_zero_cell = np.True_
    for row in range(FINE_CELL_SIZE):  # the first row of the cells nearly always decides
        is_zero_cell = is_zero_cell & (_find_zeros(pieces, row) == _FOUR_ZEROS)
        if not has_square(is_zero_cell):
            return False
    return True


def find_cells_with_zeros(pieces: np.ndarray) -> NDArray[np.bool_]:
    """Return the mask of the fine cells in which some pixel is 0."""
    return np.logical_or.reduce([_find_zeros(pieces, row) != 0 for row in range(FINE_CELL_SIZE)])


def _find_zeros(pieces: np.ndarray, row: int) -> NDArray[np.uint32]:
    """Return a word for each fine cell, whose four bytes are 1 where the pixels in that `row` of the cell are 0."""
    height, width = ((size - GRID_ORIGIN) // FINE_CELL_SIZE * FINE_CELL_SIZE for size in pieces.shape[1:])
    rows = pieces[:, GRID_ORIGIN:, GRID_ORIGIN:][:, row:height:FINE_CELL_SIZE, :width]
    return np.equal(rows, 0, order="C").view(np.uint32)


def has_square(mask: NDArray[np.bool_]) -> bool:
    """Whether a (piece, Y, X) `mask` is true on some square of 2 × 2 elements."""
    pairs = mask[:, 1:] & mask[:, :-1]
    return bool((pairs[:, :, 1:] & pairs[:, :, :-1]).any())


def convert_to_float32(pieces: np.ndarray) -> tuple[NDArray[np.float32], float, float]:
    """Return `values`, `origin` and `scale` such that `pieces` is origin + scale × values, within float32's range."""
    if np.can_cast(pieces.dtype, F):
        return np.require(pieces, F, ["C", "W"]), 0.0, 1.0
    sample = pieces[:, ::7, ::7].astype(float)
    sample = sample[np.isfinite(sample)]
    origin = select_quantile(sample, 0.5) if sample.size else 0.0
    spread = select_quantile(np.abs(sample - origin), 0.9) if sample.size else 0.0
    scale = 2.0 ** math.frexp(spread or origin)[1]
    if abs(origin) <= 2**10 * scale:
        origin = 0.0
    with np.errstate(over="ignore"):
        return ((pieces - np.float64(origin)) / scale).astype(F, order="C"), origin, scale


def select_quantile(values: NDArray[np.floating], fraction: float) -> float:
    """Return the element of the 1D `values` at this fraction of their sorted order. `np.quantile` is much slower."""
    index = int(fraction * len(values))
    return float(np.partition(values, index)[index])


def downsample(values: NDArray[np.float32], factor: int, origin: int = 0) -> NDArray[np.float32]:
    """Average (piece, Y, X) float32 `values` over squares from row and column `origin`.

    Their side `factor` is a power of 2. Partial squares are dropped.
    """
    while factor > 1:
        piece_count, height, width = values.shape
        halved = np.empty((piece_count, (height - origin) // 2, (width - origin) // 2), F)
        _average_squares(values, origin, halved)
        values = halved
        origin = 0
        factor //= 2
    return values


@register_signature("f4[:, :, ::1], i8, f4[:, :, ::1]")
@kernel
def _average_squares(values: NDArray[np.float32], origin: int, out: NDArray[np.float32]) -> None:
    for piece in range(len(out)):
        for y in range(out.shape[1]):
            upper = values[piece, origin + 2 * y, origin:]
            lower = values[piece, origin + 2 * y + 1, origin:]
            row = out[piece, y]
            for x in range(len(row)):
                row[x] = ((upper[2 * x] + lower[2 * x]) + (upper[2 * x + 1] + lower[2 * x + 1])) * F(0.25)


@register_signature("f4[:, :, ::1], i8, f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1]")
@kernel
def _measure_cells(
    pieces: NDArray[np.float32],
    origin: int,
    level: NDArray[np.float32],
    variance: NDArray[np.float32],
    roughness: NDArray[np.float32],
) -> None:
    """Sum each column of four pixels first, so that the loop over all pixels vectorises."""
    piece_count, row_count, column_count = level.shape
    means = np.empty(4 * column_count, F)
    squares = np.empty(4 * column_count, F)
    vertical = np.empty(4 * column_count, F)
    for piece in range(piece_count):
        for row in range(row_count):
            first = pieces[piece, origin + 4 * row, origin:]
            second = pieces[piece, origin + 4 * row + 1, origin:]
            third = pieces[piece, origin + 4 * row + 2, origin:]
            fourth = pieces[piece, origin + 4 * row + 3, origin:]
            for x in range(4 * column_count):
                means[x], squares[x] = _summarise_four(first[x], second[x], third[x], fourth[x])
                vertical[x] = _sum_squared_curvature(first[x], second[x], third[x], fourth[x])
            # As one loop, these two would have too many strided loads for LLVM to vectorise.
            for column in range(column_count):
                x = 4 * column
                mean, between = _summarise_four(means[x], means[x + 1], means[x + 2], means[x + 3])
                within = (squares[x] + squares[x + 1]) + (squares[x + 2] + squares[x + 3])
                level[piece, row, column] = mean
                variance[piece, row, column] = (within + F(4) * between) * F(1 / 15)
            for column in range(column_count):
                x = 4 * column
                along_y = (vertical[x] + vertical[x + 1]) + (vertical[x + 2] + vertical[x + 3])
                along_x = _sum_squared_curvature(first[x], first[x + 1], first[x + 2], first[x + 3])
                along_x += _sum_squared_curvature(third[x], third[x + 1], third[x + 2], third[x + 3])
                roughness[piece, row, column] = along_y * F(1 / 16) + along_x * F(1 / 8)


@jitable
def _summarise_four(a: np.float32, b: np.float32, c: np.float32, d: np.float32) -> tuple[np.float32, np.float32]:
    """Return the mean and the sum of squared deviations."""
    mean = ((a + b) + (c + d)) * F(0.25)
    first_pair = (a - mean) * (a - mean) + (b - mean) * (b - mean)
    second_pair = (c - mean) * (c - mean) + (d - mean) * (d - mean)
    return mean, first_pair + second_pair


@jitable
def _sum_squared_curvature(a: np.float32, b: np.float32, c: np.float32, d: np.float32) -> np.float32:
    left = (a + c) - F(2) * b
    right = (b + d) - F(2) * c
    return left * left + right * right
