"""The texture features: ratios of locally averaged derivatives.

All but the edge strength are invariant to the gain and the offset of the illumination.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.buffer_pool import allocate_array
from ..runtime.jit import kernel, register_signature
from .filters import compute_derivatives
from .packed import pad_row

_EPSILON = np.float32(1e-4)


class TextureMeasures(NamedTuple):
    """Local averages of functions of the derivatives, each (Z, Y, X) float32."""

    edge_strength: NDArray[np.float32]  # the absolute differences along four directions
    axis_difference: NDArray[np.float32]  # the absolute difference along X minus that along Y
    diagonal_difference: NDArray[np.float32]  # likewise for the two diagonals
    laplacian_magnitude: NDArray[np.float32]
    eigenvalue_gap: NDArray[np.float32]  # of the Hessian
    eigenvalue_asymmetry: NDArray[np.float32]  # the magnitude of the higher eigenvalue minus that of the lower


_MEASURE_COUNT = len(TextureMeasures._fields)


def measure_texture(values: NDArray[np.float32], cell_size: int) -> TextureMeasures:
    """Return the measures of the (Z, Y, X) `values`, averaged over squares of `cell_size` (1, 2 or 4) pixels.

    With a `cell_size` of 4, only the second and fourth row of a square are read: the measures are blurred afterwards.
    """
    depth, height, width = values.shape
    out = allocate_array((_MEASURE_COUNT, depth, -(-height // cell_size), -(-width // cell_size)), np.float32)
    _measure_texture(values, cell_size, out)
    return TextureMeasures(*out)


def get_edge_strength(measures: TextureMeasures) -> NDArray[np.float32]:
    """Return the mean absolute difference between neighbouring pixels."""
    return measures.edge_strength


def compute_coherence(measures: TextureMeasures) -> NDArray[np.float32]:
    """Return how strongly the edges share any one orientation."""
    axis = measures.axis_difference
    diagonal = measures.diagonal_difference
    return np.sqrt(axis * axis + diagonal * diagonal) / (measures.edge_strength + _EPSILON)


def compute_axis_anisotropy(measures: TextureMeasures) -> NDArray[np.float32]:
    """Return a ratio that is positive for vertical edges, and negative for horizontal ones."""
    return measures.axis_difference / (measures.edge_strength + _EPSILON)


def compute_diagonal_anisotropy(measures: TextureMeasures) -> NDArray[np.float32]:
    """Return a ratio whose sign tells along which diagonal the edges lie."""
    return measures.diagonal_difference / (measures.edge_strength + _EPSILON)


def compute_skew(measures: TextureMeasures) -> NDArray[np.float32]:
    """Return a ratio that is positive for dark spots and lines, and negative for bright ones."""
    return measures.eigenvalue_asymmetry / (measures.eigenvalue_gap + _EPSILON)


def compute_fineness(measures: TextureMeasures) -> NDArray[np.float32]:
    """Return the ratio of second to first derivatives, which rises with spatial frequency, centred near 0."""
    return measures.laplacian_magnitude / (measures.edge_strength + _EPSILON) - np.float32(0.7)


def compute_roundness(measures: TextureMeasures) -> NDArray[np.float32]:
    """Return a ratio that is 0 for lines, and positive for spots."""
    return measures.laplacian_magnitude / (measures.eigenvalue_gap + _EPSILON) - np.float32(1)


@register_signature("f4[:, :, ::1], i8, f4[:, :, :, ::1]")
@kernel
def _measure_texture(values: NDArray[np.float32], cell_size: int, out: NDArray[np.float32]) -> None:
    """Fill `out`, which is (measure, Z, Y, X) in the order of the fields of `TextureMeasures`."""
    depth, height, width = values.shape
    _, _, out_height, out_width = out.shape
    padded = np.empty((3, width + 2), np.float32)
    above = padded[0]
    centre = padded[1]
    below = padded[2]
    starts = (0, 1, 2)
    column_sums = np.empty((_MEASURE_COUNT, out_width * cell_size), np.float32)
    edge_strength = column_sums[0]
    axis_difference = column_sums[1]
    diagonal_difference = column_sums[2]
    laplacian_magnitude = column_sums[3]
    eigenvalue_gap = column_sums[4]
    eigenvalue_asymmetry = column_sums[5]
    for z in range(depth):
        for out_y in range(out_height):
            column_sums.fill(0)
            for row_in_cell in range(cell_size // 4, cell_size, 1 + cell_size // 4):
                y = min(out_y * cell_size + row_in_cell, height - 1)
                for row in range(3):
                    pad_row(values[z, min(max(y + row - 1, 0), height - 1)], False, padded[row])
                for x in range(width):
                    dy, dx, _, _ = compute_derivatives(above, centre, below, starts, x)
                    along_x = abs(dx)
                    along_y = abs(dy)
                    along_diagonal = np.float32(0.7071) * abs(dx + dy)
                    along_antidiagonal = np.float32(0.7071) * abs(dx - dy)
                    edge_strength[x] += np.float32(0.4) * ((along_x + along_y) + (along_diagonal + along_antidiagonal))
                    axis_difference[x] += along_x - along_y
                    diagonal_difference[x] += along_diagonal - along_antidiagonal
                for x in range(width):
                    _, _, laplacian, gap = compute_derivatives(above, centre, below, starts, x)
                    laplacian_magnitude[x] += abs(laplacian)
                    eigenvalue_gap[x] += gap
                    eigenvalue_asymmetry[x] += np.float32(0.5) * (abs(laplacian + gap) - abs(laplacian - gap))
            for measure in range(_MEASURE_COUNT):
                sums = column_sums[measure]
                out_row = out[measure, z, out_y]
                for x in range(width, len(sums)):
                    sums[x] = sums[width - 1]
                # One loop for each `cell_size`, because only a constant stride vectorises.
                if cell_size == 4:
                    for x in range(out_width):
                        left_pair = sums[4 * x] + sums[4 * x + 1]
                        right_pair = sums[4 * x + 2] + sums[4 * x + 3]
                        out_row[x] = (left_pair + right_pair) * np.float32(1 / 8)
                elif cell_size == 2:
                    for x in range(out_width):
                        out_row[x] = (sums[2 * x] + sums[2 * x + 1]) * np.float32(1 / 4)
                else:
                    for x in range(out_width):
                        out_row[x] = sums[x]
