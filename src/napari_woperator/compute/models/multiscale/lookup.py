"""Summing look-up tables over packed feature maps. The sums are integers, and so independent of tiles and threads."""

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Index, Shape
from ...features.packed import PHASE_COUNT, get_flat_index
from ...features.points import COLUMN_COUNT, DX, DY, DZ, IS_FULL_RESOLUTION, SLOT, THRESHOLD
from ...runtime.buffer_pool import allocate_array
from ...runtime.jit import jitable, kernel, register_signature
from ...runtime.simd import LANES, PATTERN_BITS, SPAN_LENGTH, TABLE_SIZE, add_table_entries, add_vector, read_patterns

LOGIT_SCALE = 128
"""Tables hold the log-odds of each class against the first, in units of ``1 / LOGIT_SCALE`` nats."""
WINDOW_GROUP_SIZE = 16
"""The number of windows whose patterns are read before their tables are added. Their patterns fit the L1 cache."""


def sum_tables(
    packed: NDArray[np.int8],
    points: NDArray[np.int32],
    tables: NDArray[np.int8],
    bias: NDArray[np.int16],
    origin: Index,
    shape: Shape,
    half_resolution: bool,
    cell_sums: NDArray[np.int16] | None = None,
) -> NDArray[np.int16]:
    """Return the sum of `bias` and the table entries that the windows select at each pixel, with saturation.

    Parameters
    ----------
    packed : (slot, Z, Y, X) ndarray of int8
        The feature maps.
    points : (window, 4 or 8, COLUMN_COUNT) ndarray of int32
        The result of `Layout.locate_points`.
    tables : (window, class - 1, 16 or 256) ndarray of int8
        Indexed by the results of the window's tests, the first being the most significant bit.
    bias : (class - 1,) ndarray of int16
        The initial value of the sums.
    origin : tuple of int
        The Z, Y and X coordinates of the first pixel, at full resolution.
    shape : tuple of int
        The (Z, Y, X) shape of the result.
    half_resolution : bool
        Whether to evaluate only one pixel of each 2 × 2 cell.
    cell_sums : (class - 1, Z, Y, X) ndarray of int16, optional
        Replaces `bias` by a value for each 2 × 2 cell of a result at full resolution.

    Returns
    -------
    (class - 1, Z, Y, X) ndarray of int16
    """
    window_count, point_count, _ = points.shape
    logit_count = len(bias)
    columns = points.reshape(-1, COLUMN_COUNT).T.copy()
    limits = np.empty(window_count * point_count, np.int8)
    class_tables = np.empty((logit_count, window_count, tables.shape[2]), np.int8)
    run_stops = np.zeros((logit_count, window_count), np.intp)
    _prepare_tables(columns[THRESHOLD], tables.copy(), limits, class_tables, run_stops)
    # numba compiles no code for the argument that is None.
    small_tables = class_tables if point_count == PATTERN_BITS else None
    large_tables = None if point_count == PATTERN_BITS else class_tables
    y_radius = int(np.abs(columns[DY]).max(initial=0))
    out = allocate_array((logit_count, *shape), np.int16)
    if cell_sums is None:
        cell_sums = np.empty((0, 0, 0, 0), np.int16)
    _sum_rows(
        packed,
        columns,
        limits,
        y_radius,
        small_tables,
        large_tables,
        run_stops,
        bias,
        cell_sums,
        origin,
        half_resolution,
        out,
    )
    return out


@register_signature("i4[::1], i1[:, :, ::1], i1[::1], i1[:, :, ::1], i8[:, ::1]")
@kernel
def _prepare_tables(
    thresholds: NDArray[np.int32],
    tables: NDArray[np.int8],
    limits: NDArray[np.int8],
    class_tables: NDArray[np.int8],
    run_stops: NDArray[np.intp],
) -> None:
    """Fill `limits`, `class_tables` and `run_stops`, as `read_patterns` and `add_table_entries` need them.

    ``value < limit`` is the negation of ``value > threshold``, so the bits of the table indices are inverted. The
    exception is a threshold of 127: its limit wraps to -128, and both tests are always false.

    A run is a range of windows in one group whose entries can be summed in int8. `run_stops` holds its stop at the
    index of its first window.
    """
    window_count, logit_count, pattern_count = tables.shape
    point_count = len(thresholds) // window_count
    for k in range(logit_count):
        run_start = 0
        run_min = 0
        run_max = 0
        for window in range(window_count):
            inverted_bits = 0
            for point in range(point_count * window, point_count * (window + 1)):
                limits[point] = thresholds[point] + 1
                inverted_bits = 2 * inverted_bits + (thresholds[point] < 127)
            min_entry = 0
            max_entry = 0
            for pattern in range(pattern_count):
                entry = tables[window, k, pattern]
                class_tables[k, window, pattern ^ inverted_bits] = entry
                min_entry = min(min_entry, entry)
                max_entry = max(max_entry, entry)
            if run_min + min_entry < -128 or run_max + max_entry > 127 or window % WINDOW_GROUP_SIZE == 0:
                run_start = window
                run_min = 0
                run_max = 0
            run_stops[k, run_start] = window + 1
            run_min += min_entry
            run_max += max_entry


@register_signature(
    "i1[:, :, :, ::1], i4[:, ::1], i1[::1], i8, i1[:, :, ::1], none, i8[:, ::1], i2[::1], "
    "i2[:, :, :, ::1], UniTuple(i8, 3), b1, i2[:, :, :, ::1]"
)
@kernel
def _sum_rows(
    packed: NDArray[np.int8],
    columns: NDArray[np.int32],
    limits: NDArray[np.int8],
    y_radius: int,
    small_tables: NDArray[np.int8] | None,
    large_tables: NDArray[np.int8] | None,
    run_stops: NDArray[np.intp],
    bias: NDArray[np.int16],
    cell_sums: NDArray[np.int16],
    origin: Index,
    half_resolution: bool,
    out: NDArray[np.int16],
) -> None:
    """Fill `out` in pairs of rows. Each group of windows is applied to all phases, because they read the same bytes."""
    logit_count, depth, height, width = out.shape
    _, _, packed_height, packed_row_length = packed.shape
    origin_z, origin_y, origin_x = origin
    cell_count = width if half_resolution else (width + 1) // 2
    row_length = (cell_count + LANES - 1) // LANES * LANES
    window_count = len(limits) // PATTERN_BITS  # a window of eight points counts as two
    patterns = np.empty((WINDOW_GROUP_SIZE, SPAN_LENGTH), np.uint8)
    sums = np.empty((PHASE_COUNT * logit_count, max(row_length, SPAN_LENGTH)), np.int16)
    starts = np.empty((PHASE_COUNT, len(limits)), np.int64)
    # At half resolution, rows alternate between the first and the last phase, so that on average they are centred.
    y_step = 2 if half_resolution else 1
    phase_step = 3 if half_resolution else 1
    for z in range(depth):
        y = 0
        starts_y = -1  # the image row that `starts` was computed for, or -1 if a point was clamped to the border
        while y < height:
            image_y = origin_y + y_step * y
            phase_stop = PHASE_COUNT if y + 1 < height else PHASE_COUNT // 2
            # While no point is clamped, `starts` only shifts from row to row, and several pairs can be read together.
            interior_pair_count = 0
            if image_y >= y_radius:
                interior_pair_count = (2 * packed_height - y_radius - phase_step - image_y - 1) // (2 * y_step) + 1
            pair_count = max(min(interior_pair_count, SPAN_LENGTH // row_length, (height - y) // 2), 1)
            shift = (image_y - starts_y) // 2 * packed_row_length
            if starts_y < 0 or interior_pair_count <= 0:
                for phase in range(0, phase_stop, phase_step):
                    position = (origin_z + z, image_y + phase_step * (phase >> 1), origin_x + (phase & 1))
                    _find_point_starts(packed.shape, columns, position, starts[phase])
                starts_y = image_y if interior_pair_count > 0 else -1
                shift = 0

            for k in range(logit_count):
                for phase in range(0, phase_stop, phase_step):
                    phase_sums = sums[PHASE_COUNT * k + phase]
                    if not len(cell_sums):
                        for x in range(pair_count * row_length):
                            phase_sums[x] = bias[k]
                        continue
                    for pair in range(pair_count):
                        cell_row = cell_sums[k, z, y // 2 + pair]
                        for x in range(cell_count):
                            phase_sums[np.uintp(pair * row_length + x)] = cell_row[x]

            for x in range(0, row_length, SPAN_LENGTH):
                span_length = min(row_length - x, SPAN_LENGTH)
                row_layout = (pair_count, span_length, y_step * packed_row_length)
                pixel_count = pair_count * span_length
                for first in range(0, window_count, WINDOW_GROUP_SIZE):
                    stop = min(first + WINDOW_GROUP_SIZE, window_count)
                    for phase in range(0, phase_stop, phase_step):
                        read_patterns(patterns, packed, starts[phase], limits, (first, stop), shift + x, row_layout)
                        for k in range(logit_count):
                            start = (PHASE_COUNT * k + phase) * sums.shape[1] + x
                            if small_tables is not None:
                                first_table = k * window_count + first
                                window = first
                                while window < stop:
                                    run_stop = run_stops[k, window]
                                    run = (window - first, run_stop - first)
                                    add_table_entries(
                                        sums, start, patterns, pixel_count, small_tables, first_table, run
                                    )
                                    window = run_stop
                            if large_tables is not None:
                                group_tables = large_tables[k, first // 2 : stop // 2]
                                _add_large_table_entries(sums, start, patterns, pixel_count, group_tables)

            for k in range(logit_count):
                for row in range(pair_count * phase_stop // 2):
                    even_phase = PHASE_COUNT * k + 2 * (row & 1)
                    start = (row >> 1) * row_length
                    out_row = out[k, z, y + row]
                    if half_resolution:
                        phase_sums = sums[even_phase + (row & 1), start:]
                        for x in range(width):
                            out_row[x] = phase_sums[x]
                    else:
                        _interleave_phases(sums[even_phase, start:], sums[even_phase + 1, start:], out_row)
            y += 2 * pair_count


@jitable
def _interleave_phases(even: NDArray[np.int16], odd: NDArray[np.int16], out: NDArray[np.int16]) -> None:
    width = len(out)
    for x in range(width // 2):
        even_value = even[x]
        odd_value = odd[x]
        out[2 * x] = even_value
        out[2 * x + 1] = odd_value
    if width % 2:
        out[width - 1] = even[width // 2]


@jitable
def _find_point_starts(shape: Shape, columns: NDArray[np.int32], position: Index, out: NDArray[np.int64]) -> None:
    """Fill `out` with the flat index of each point for the pixel at `position`. As a separate loop, this vectorises."""
    z, y, x = position
    slots = columns[SLOT]
    is_full_resolution = columns[IS_FULL_RESOLUTION]
    dz = columns[DZ]
    dy = columns[DY]
    dx = columns[DX]
    for i in range(len(out)):
        out[i] = get_flat_index(shape, slots[i], is_full_resolution[i], z + dz[i], y + dy[i], x + dx[i])


@jitable
def _add_large_table_entries(
    sums: NDArray[np.int16], start: int, patterns: NDArray[np.uint8], length: int, tables: NDArray[np.int8]
) -> None:
    """Add tables of 256 entries, each indexed by two consecutive rows of `patterns`.

    Such a table fits no register, so it is read pixel by pixel, unless a whole vector has one pattern.
    """
    words = patterns.view(np.uint64)
    byte_broadcast = np.uint64(0x0101010101010101)
    entries = np.empty(LANES, np.int8)
    for window in range(len(tables)):
        high_row = 2 * window
        low_row = 2 * window + 1
        for vector_start in range(0, length, LANES):
            high_bits = patterns[high_row, vector_start]
            low_bits = patterns[low_row, vector_start]
            first_word = np.uintp(vector_start // 8)
            differences = np.uint64(0)
            for i in range(LANES // 8):
                differences |= words[high_row, first_word + np.uintp(i)] ^ (np.uint64(high_bits) * byte_broadcast)
                differences |= words[low_row, first_word + np.uintp(i)] ^ (np.uint64(low_bits) * byte_broadcast)
            if differences:
                for i in range(LANES):
                    x = np.uintp(vector_start + i)
                    entries[i] = tables[window, np.uintp(TABLE_SIZE * patterns[high_row, x] + patterns[low_row, x])]
            else:
                entry = tables[window, TABLE_SIZE * high_bits + low_bits]
                for i in range(LANES):
                    entries[i] = entry
            add_vector(sums, start + vector_start, entries)
