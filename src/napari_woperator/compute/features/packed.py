"""Quantised feature maps in one int8 array, laid out so that look-up tables can be summed along its rows.

The packed array is (slot, Z, Y, X) at half resolution, with margins along X. A half-resolution map takes one slot.
A full-resolution map takes four, one for each phase (the position of a pixel in its 2 × 2 cell). Every second pixel of
a row is thus a run of consecutive bytes in both kinds of map.
"""

import numpy as np
from numpy.typing import NDArray

from ..runtime.buffer_pool import CACHE_LINE_BYTES, allocate_array
from ..runtime.jit import jitable, kernel, register_signature
from ..runtime.simd import LANES, interpolate_columns, interpolate_rows, quantise_vector
from .points import MAX_OFFSET

MARGIN = MAX_OFFSET // 2 + 1
"""The number of repeated edge values at each end of a row."""
PHASE_COUNT = 4


def allocate_packed(slot_count: int, shape: tuple[int, ...]) -> NDArray[np.int8]:
    """Return an uninitialised packed array for maps whose half-resolution (Z, Y, X) shape is `shape`.

    The first pixel of each row starts a cache line, because a load that spans two lines takes twice as long.
    """
    depth, height, width = shape
    row_length = -(-(width + 2 * MARGIN + LANES) // CACHE_LINE_BYTES) * CACHE_LINE_BYTES
    return allocate_array((slot_count, depth, height, row_length), np.int8, aligned_offset=MARGIN)


@jitable
def get_flat_index(shape: tuple[int, ...], slot: int, is_full_resolution: int, z: int, y: int, x: int) -> int:
    """Return the index of a pixel in a flattened packed array of `shape`.

    `slot` is the first slot of the map. `y` and `x` are full-resolution coordinates. `z` and `y` are clamped to the
    array, and `x` may lie in the margins.
    """
    _, depth, height, row_length = shape
    phase = is_full_resolution * (2 * (y & 1) + (x & 1))
    row = ((slot + phase) * depth + min(max(z, 0), depth - 1)) * height + min(max(y >> 1, 0), height - 1)
    return row * row_length + MARGIN + (x >> 1)


@jitable
def pad_row(row: NDArray[np.float32], deinterleave: bool, out: NDArray[np.float32]) -> None:
    """Copy `row` to `out` with each end repeated once.

    With `deinterleave`, the odd pixels go to the first half of `out` and the even ones to the second.
    `get_neighbour_starts` returns the resulting indices.
    """
    width = len(row)
    half = np.uintp(len(out) // 2)
    if deinterleave:
        for x in range(width // 2):
            even = row[2 * x]
            odd = row[2 * x + 1]
            out[half + np.uintp(x)] = even
            out[x + 1] = odd
        out[half + np.uintp(width // 2)] = row[-1]
        out[(width + 1) // 2] = row[-1]
        out[half + np.uintp((width + 1) // 2)] = row[-1]
    else:
        for x in range(width):
            out[x + 1] = row[x]
        out[width + 1] = row[-1]
    out[0] = row[0]


@jitable
def get_neighbour_starts(length: int, is_deinterleaved: bool, x_phase: int) -> tuple[int, int, int]:
    """Return where the left neighbours, the pixels of `x_phase` and the right neighbours start in a padded row."""
    if not is_deinterleaved:
        return 0, 1, 2
    if x_phase:
        return length // 2, 1, length // 2 + 1
    return 0, length // 2, 1


@jitable
def fill_margins(packed: NDArray[np.int8], slot: int, is_full_resolution: bool, z: int, y: int, width: int) -> None:
    """Repeat the ends of row `y` into its margins. `y` and `width` are at the resolution of the map."""
    cell_count = (width + is_full_resolution) >> is_full_resolution
    row = y >> is_full_resolution
    last = MARGIN + cell_count - 1
    for x_phase in range(1 + is_full_resolution):
        phase_slot = slot + is_full_resolution * (2 * (y & 1) + x_phase)
        if x_phase and width % 2:
            packed[phase_slot, z, row, last] = packed[phase_slot - 1, z, row, last]
        first_value = packed[phase_slot, z, row, MARGIN]
        last_value = packed[phase_slot, z, row, last]
        for x in range(MARGIN):
            packed[phase_slot, z, row, x] = first_value
        for x in range(MARGIN):
            packed[phase_slot, z, row, np.uintp(MARGIN + cell_count + x)] = last_value


@register_signature("f4[:, :, ::1], i8, f8, i1[:, :, :, ::1], i8, b1")
@kernel
def store_feature_map(
    values: NDArray[np.float32], bits: int, knee: float, packed: NDArray[np.int8], slot: int, is_full_resolution: bool
) -> None:
    """Quantise the (Z, Y, X) `values` with `bits` and `knee`, and store them in `packed` from `slot` on."""
    depth, height, width = values.shape
    cell_count = (width + is_full_resolution) >> is_full_resolution
    padded = np.zeros(width + 4 * LANES, np.float32)
    for z in range(depth):
        for y in range(packed.shape[2] * (1 + is_full_resolution)):
            pad_row(values[z, min(y, height - 1)], is_full_resolution, padded)
            image_y = y if is_full_resolution else 2 * y
            for x_phase in range(1 + is_full_resolution):
                start = get_flat_index(packed.shape, slot, int(is_full_resolution), z, image_y, x_phase)
                _, centre, _ = get_neighbour_starts(len(padded), is_full_resolution, x_phase)
                for x in range(0, cell_count, LANES):
                    quantise_vector(packed, start + x, padded, centre + x, bits, np.float32(knee))
            fill_margins(packed, slot, is_full_resolution, z, y, width)


@register_signature("i1[:, :, :, ::1], i8, i1[:, :, :, ::1], i8, i8")
@kernel
def upsample_slot(
    source: NDArray[np.int8], source_slot: int, target: NDArray[np.int8], target_slot: int, target_width: int
) -> None:
    """Interpolate a slot of the packed array `source` linearly into `target`, which has twice its resolution."""
    source_width = (target_width + 1) // 2
    row = np.zeros(source_width + 2 + LANES, np.int16)
    for z in range(target.shape[1]):
        for y in range(target.shape[2]):
            # `x=-2` starts one element into the left margin.
            near_start = get_flat_index(source.shape, source_slot, 0, z, y, -2)
            far_start = get_flat_index(source.shape, source_slot, 0, z, y + 4 * (y & 1) - 2, -2)
            for x in range(0, source_width + 2, LANES // 2):
                interpolate_rows(row, x, source, near_start + x, far_start + x)
            start = get_flat_index(target.shape, target_slot, 0, z, 2 * y, 0)
            for x in range(0, source_width, LANES // 2):
                interpolate_columns(target, start + 2 * x, row, x)
            fill_margins(target, target_slot, False, z, y, target_width)
