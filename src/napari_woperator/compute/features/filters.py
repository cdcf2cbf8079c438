"""The local features: intensity, contrast and derivatives at one level of the pyramid."""

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import jitable, kernel, register_signature
from ..runtime.simd import LANES, quantise_vector
from .packed import fill_margins, get_flat_index, get_neighbour_starts, pad_row

# The outputs of `compute_local_features`.
MEAN_OUTPUT = 0
CONTRAST_OUTPUT = 1
RELATIVE_CONTRAST_OUTPUT = 2
LAPLACIAN_OUTPUT = 3
GRADIENT_OUTPUT = 4
DARK_LINE_OUTPUT = 5
BRIGHT_LINE_OUTPUT = 6
OUTPUT_COUNT = 7
DERIVATIVE_OUTPUTS = range(LAPLACIAN_OUTPUT, OUTPUT_COUNT)

NO_SLOT = -1
"""Marks an output that is not stored."""
RUN_LENGTH = 256
"""The number of pixels that are filtered at a time, so that the outputs stay in the L1 cache."""

_RING_SIZE = 3


@jitable
def compute_derivatives(
    above: NDArray[np.float32],
    centre: NDArray[np.float32],
    below: NDArray[np.float32],
    starts: tuple[int, int, int],
    x: int,
) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Return the central differences along Y and X, the Laplacian, and the gap between the Hessian's eigenvalues.

    The three rows come from `pad_row`, and `starts` from `get_neighbour_starts`.
    """
    left_start, middle_start, right_start = starts
    left = np.uintp(left_start + x)
    middle = np.uintp(middle_start + x)
    right = np.uintp(right_start + x)
    dyy = below[middle] + above[middle] - np.float32(2) * centre[middle]
    dxx = centre[right] + centre[left] - np.float32(2) * centre[middle]
    twice_dxy = np.float32(0.5) * ((below[right] - above[right]) - (below[left] - above[left]))
    eigenvalue_gap = np.sqrt((dyy - dxx) * (dyy - dxx) + twice_dxy * twice_dxy)
    return below[middle] - above[middle], centre[right] - centre[left], dyy + dxx, eigenvalue_gap


@register_signature("f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1], f8, i8[::1], f4[::1], i1[:, :, :, ::1], i8[::1], b1")
@kernel
def compute_local_features(
    values: NDArray[np.float32],
    surround: NDArray[np.float32],
    gain: NDArray[np.float32],
    z_weight: float,
    bits: NDArray[np.int64],
    knees: NDArray[np.float32],
    packed: NDArray[np.int8],
    slots: NDArray[np.int64],
    is_full_resolution: bool,
) -> None:
    """Compute the local features of one pyramid level, and store them in `packed`.

    Parameters
    ----------
    values : (Z, Y, X) ndarray of float32
        The pyramid level.
    surround, gain : (Z, Y, X) ndarray of float32
        The mean of a wide neighbourhood, and the inverse of its spread, both at the resolution of `packed`.
    z_weight : float
        The weight of differences along Z, relative to those along Y and X.
    bits, knees : (OUTPUT_COUNT,) ndarray
        The quantisation of each output.
    packed : (slot, Z, Y, X) ndarray of int8
        The destination.
    slots : (OUTPUT_COUNT,) ndarray of int64
        The first slot of each output, or `NO_SLOT`.
    is_full_resolution : bool
        Whether `values` has twice the resolution of `packed`.
    """
    depth, height, width = values.shape
    cell_count = (width + is_full_resolution) >> is_full_resolution
    weight = np.float32(z_weight)
    # A ring buffer of the rows above, at and below `y`, followed by the rows in the two adjacent slices.
    padded = np.zeros((_RING_SIZE + 2, width + 6), np.float32)
    outputs = np.zeros(OUTPUT_COUNT * RUN_LENGTH, np.float32)
    needs_intensities = False
    needs_derivatives = False
    for output in range(OUTPUT_COUNT):
        needs_intensities |= slots[output] != NO_SLOT and output < LAPLACIAN_OUTPUT
        needs_derivatives |= slots[output] != NO_SLOT and output >= LAPLACIAN_OUTPUT
    for z in range(depth):
        for out_y in range(packed.shape[2] * (1 + is_full_resolution)):
            y = min(out_y, height - 1)
            for new_y in range(y + 1 if y else -1, y + 2):
                new_row = values[z, min(max(new_y, 0), height - 1)]
                pad_row(new_row, is_full_resolution, padded[(new_y + _RING_SIZE) % _RING_SIZE])
            for neighbour in range(2 if weight else 0):
                new_row = values[min(max(z + 2 * neighbour - 1, 0), depth - 1), y]
                pad_row(new_row, is_full_resolution, padded[_RING_SIZE + neighbour])
            rows = (
                padded[(y + 2) % _RING_SIZE],
                padded[y % _RING_SIZE],
                padded[(y + 1) % _RING_SIZE],
                padded[_RING_SIZE],
                padded[_RING_SIZE + 1],
            )
            surround_row = surround[z, y >> is_full_resolution]
            gain_row = gain[z, y >> is_full_resolution]
            image_y = out_y if is_full_resolution else 2 * out_y
            for x_phase in range(1 + is_full_resolution):
                starts = get_neighbour_starts(padded.shape[1], is_full_resolution, x_phase)
                for run_start in range(0, cell_count, RUN_LENGTH):
                    length = min(cell_count - run_start, RUN_LENGTH)
                    if needs_intensities:
                        _filter_intensities(rows[1], surround_row, gain_row, starts[1], run_start, length, outputs)
                    if needs_derivatives:
                        _filter_derivatives(rows, starts, run_start, length, weight, outputs)
                    for output in range(OUTPUT_COUNT):
                        slot = slots[output]
                        if slot == NO_SLOT:
                            continue
                        row_start = get_flat_index(packed.shape, slot, int(is_full_resolution), z, image_y, x_phase)
                        start = row_start + run_start
                        bit_count = bits[output]
                        knee = knees[output]
                        for x in range(0, length, LANES):
                            quantise_vector(packed, start + x, outputs, output * RUN_LENGTH + x, bit_count, knee)
            for slot in slots:
                if slot != NO_SLOT:
                    fill_margins(packed, slot, is_full_resolution, z, out_y, width)


@jitable
def _filter_intensities(
    row: NDArray[np.float32],
    surround: NDArray[np.float32],
    gain: NDArray[np.float32],
    middle_start: int,
    run_start: int,
    length: int,
    out: NDArray[np.float32],
) -> None:
    """Compute the first three outputs for `length` pixels of a padded row, each in `RUN_LENGTH` elements of `out`."""
    for x in range(length):
        cell = np.uintp(run_start + x)
        value = row[np.uintp(middle_start + run_start + x)]
        contrast = value - surround[cell]
        out[MEAN_OUTPUT * RUN_LENGTH + x] = value
        out[CONTRAST_OUTPUT * RUN_LENGTH + x] = contrast
        out[RELATIVE_CONTRAST_OUTPUT * RUN_LENGTH + x] = contrast * gain[cell]


@jitable
def _filter_derivatives(
    rows: tuple[NDArray[np.float32], ...],
    starts: tuple[int, int, int],
    run_start: int,
    length: int,
    z_weight: np.float32,
    out: NDArray[np.float32],
) -> None:
    """Compute the outputs from `LAPLACIAN_OUTPUT` on, like `_filter_intensities`."""
    above, centre, below, before, after = rows
    _, middle_start, _ = starts
    for x in range(length):
        dy, dx, laplacian, eigenvalue_gap = compute_derivatives(above, centre, below, starts, run_start + x)
        middle = np.uintp(middle_start + run_start + x)
        dz = z_weight * (after[middle] - before[middle])
        dzz = after[middle] + before[middle] - np.float32(2) * centre[middle]
        out[LAPLACIAN_OUTPUT * RUN_LENGTH + x] = laplacian + z_weight * z_weight * dzz
        out[GRADIENT_OUTPUT * RUN_LENGTH + x] = np.sqrt(dy * dy + dx * dx + dz * dz)
        out[DARK_LINE_OUTPUT * RUN_LENGTH + x] = eigenvalue_gap + laplacian
        out[BRIGHT_LINE_OUTPUT * RUN_LENGTH + x] = eigenvalue_gap - laplacian
