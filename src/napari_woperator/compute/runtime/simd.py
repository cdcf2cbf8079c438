"""numba intrinsics for the inner loops that LLVM does not vectorise by itself.

It does not vectorise ``table[pattern]``, for example. But a table of 16 bytes fits in one register, and indexing it by
a vector is a single byte shuffle: `vpshufb` with AVX2, and `tbl` on Arm. Everything else is portable LLVM IR.

Each function below runs at compile time. It receives the numba types of the arguments, and returns a signature and a
code generator. Its docstring describes the generated code, in which all arrays are indexed as if they were flat and `i`
ranges over the `LANES` elements of a vector. The tests of the calling kernels compare them with NumPy.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from .vector_ir import (
    INT8,
    INT16,
    INT32,
    LANES,
    TABLE_SIZE,
    FlatArray,
    broadcast_scalar,
    call_llvm_intrinsic,
    interleave_vectors,
    make_constant,
    shuffle_bytes,
)

CHUNK_LENGTH = 4 * LANES
"""The number of pixels whose sums stay in registers while successive tables are added."""
SPAN_LENGTH = 8 * CHUNK_LENGTH
"""The number of pixels whose patterns are read together. A few long reads are much faster than many short ones."""
PATTERN_BITS = 4
"""The number of window points whose tests index a table of `TABLE_SIZE` entries."""

_Definition = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], None]]
_INDEX_PAIR = types.UniTuple(types.intp, 2)
_INDEX_TRIPLE = types.UniTuple(types.intp, 3)
_intrinsic: Any = intrinsic  # its type hints retain the typing context, which callers do not pass


def _generate_vector_loop(
    builder: ir.IRBuilder, length: ir.Value, generate_body: Callable[[list[ir.Value]], None]
) -> None:
    """Generate a loop over `length` pixels: in chunks of `CHUNK_LENGTH`, and then in single vectors.

    `generate_body` receives the offsets of the vectors of one iteration.
    """
    intp = length.type
    chunks_stop = builder.and_(length, intp(-CHUNK_LENGTH))
    with cgutils.for_range_slice(builder, intp(0), chunks_stop, intp(CHUNK_LENGTH)) as (x, _):
        generate_body([builder.add(x, intp(offset)) for offset in range(0, CHUNK_LENGTH, LANES)])
    with cgutils.for_range_slice(builder, chunks_stop, length, intp(LANES)) as (x, _):
        generate_body([x])


@_intrinsic
def quantise_vector(
    typing_context: object,
    out: types.Array,
    out_start: types.Type,
    values: types.Array,
    values_start: types.Type,
    bits: types.Type,
    knee: types.Type,
) -> _Definition:
    """Set the int8 ``out[out_start + i]`` to a signed logarithm of the float32 ``values[values_start + i]``.

    There are ``2**bits`` steps for each doubling of ``abs(value) + knee``. The logarithm is taken from the upper 16
    bits of the float, so it needs neither a range from training nor a call to a library.
    """

    def generate_code(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> None:
        out_value, out_index, values_value, values_index, bit_count, knee_value = arguments

        def extract_upper_bits(floats: ir.Value) -> ir.Value:
            integers = builder.bitcast(floats, ir.VectorType(INT32, LANES))
            return builder.trunc(builder.ashr(integers, make_constant(INT32, 16)), ir.VectorType(INT16, LANES))

        def clip_to_int8(integers: ir.Value) -> ir.Value:
            integers = call_llvm_intrinsic(builder, f"llvm.smin.v{LANES}i16", integers, make_constant(INT16, 127))
            integers = call_llvm_intrinsic(builder, f"llvm.smax.v{LANES}i16", integers, make_constant(INT16, -128))
            return builder.trunc(integers, ir.VectorType(INT8, LANES))

        floats = FlatArray(context, builder, values, values_value).load_vector(values_index)
        knees = broadcast_scalar(builder, knee_value)
        signed_knees = call_llvm_intrinsic(builder, f"llvm.copysign.v{LANES}f32", knees, floats)
        upper_bits = extract_upper_bits(builder.fadd(floats, signed_knees))
        magnitudes = builder.sub(builder.and_(upper_bits, make_constant(INT16, 2**15 - 1)), extract_upper_bits(knees))
        shift = builder.sub(INT16(7), builder.trunc(bit_count, INT16))  # the upper bits include 7 of the mantissa
        steps = clip_to_int8(builder.ashr(magnitudes, broadcast_scalar(builder, shift)))
        sign_masks = builder.ashr(clip_to_int8(upper_bits), make_constant(INT8, 7))
        signed_steps = builder.sub(builder.xor(steps, sign_masks), sign_masks)
        FlatArray(context, builder, out, out_value).store_vector(out_index, signed_steps)

    return types.void(out, types.intp, values, types.intp, types.int64, types.float32), generate_code


@_intrinsic
def read_patterns(
    typing_context: object,
    patterns: types.Array,
    packed: types.Array,
    starts: types.Array,
    limits: types.Array,
    window_range: types.Type,
    offset: types.Type,
    row_layout: types.Type,
) -> _Definition:
    """Fill one row of the (window, `SPAN_LENGTH`) `patterns` for each window w in ``range(*window_range)``.

    A pattern has one bit for each point p from ``4 * w`` to ``4 * w + 3``, the first being the most significant:
    ``packed[starts[p] + offset + pixel] < limits[p]``. x86 evaluates this comparison without a separate load.
    `row_layout` is the count, length and stride of the rows of pixels, whose patterns are concatenated.
    """

    def generate_code(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> None:
        patterns_value, packed_value, starts_value, limits_value, range_value, offset_value, layout_value = arguments
        pattern_array = FlatArray(context, builder, patterns, patterns_value)
        packed_array = FlatArray(context, builder, packed, packed_value)
        start_array = FlatArray(context, builder, starts, starts_value)
        limit_array = FlatArray(context, builder, limits, limits_value)
        first_window, stop_window = cgutils.unpack_tuple(builder, range_value)
        row_count, row_length, row_stride = cgutils.unpack_tuple(builder, layout_value)
        intp = offset_value.type

        def generate_tests(
            tests: list[tuple[ir.Value, ir.Value]], row_start: ir.Value, out_start: ir.Value, offsets: list[ir.Value]
        ) -> None:
            zeros = make_constant(INT8, 0)
            for x in offsets:
                pixel = builder.add(row_start, x)
                pattern = zeros
                for point, (start, limit) in enumerate(tests):
                    is_below = builder.icmp_signed("<", packed_array.load_vector(builder.add(start, pixel)), limit)
                    bit = make_constant(INT8, 1 << (PATTERN_BITS - 1 - point))
                    pattern = builder.add(pattern, builder.select(is_below, bit, zeros))
                pattern_array.store_vector(builder.add(out_start, x), pattern)

        with cgutils.for_range(builder, stop_window, first_window) as window:
            tests = []
            for point in range(PATTERN_BITS):
                index = builder.add(builder.mul(window.index, intp(PATTERN_BITS)), intp(point))
                tests.append(
                    (start_array.load_scalar(index), broadcast_scalar(builder, limit_array.load_scalar(index)))
                )
            window_start = builder.mul(builder.sub(window.index, first_window), intp(SPAN_LENGTH))
            with cgutils.for_range(builder, row_count) as row:
                row_start = builder.add(offset_value, builder.mul(row.index, row_stride))
                out_start = builder.add(window_start, builder.mul(row.index, row_length))
                _generate_vector_loop(builder, row_length, partial(generate_tests, tests, row_start, out_start))

    return types.void(patterns, packed, starts, limits, _INDEX_PAIR, types.intp, _INDEX_TRIPLE), generate_code


@_intrinsic
def add_table_entries(
    typing_context: object,
    sums: types.Array,
    start: types.Type,
    patterns: types.Array,
    length: types.Type,
    tables: types.Array,
    first_table: types.Type,
    window_range: types.Type,
) -> _Definition:
    """Add ``tables[first_table + w, patterns[w, x]]`` to the int16 ``sums[start + x]``, with saturation.

    x is in ``range(length)`` and w in ``range(*window_range)``. `tables` is read as rows of `TABLE_SIZE` entries.
    Widening is slow, so the entries are first summed as int8. The caller must ensure that this does not overflow.
    """

    def generate_code(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> None:
        sums_value, start_index, patterns_value, pixel_count, tables_value, table_index, range_value = arguments
        sum_array = FlatArray(context, builder, sums, sums_value)
        pattern_array = FlatArray(context, builder, patterns, patterns_value)
        table_array = FlatArray(context, builder, tables, tables_value)
        first_window, stop_window = cgutils.unpack_tuple(builder, range_value)
        intp = start_index.type

        def generate_additions(offsets: list[ir.Value]) -> None:
            totals = [cgutils.alloca_once_value(builder, make_constant(INT8, 0)) for _ in offsets]
            with cgutils.for_range(builder, stop_window, first_window) as window:
                table_start = builder.mul(builder.add(table_index, window.index), intp(TABLE_SIZE))
                table = table_array.load_vector(table_start, TABLE_SIZE)
                for x, total in zip(offsets, totals, strict=True):
                    pattern = pattern_array.load_vector(builder.add(builder.mul(window.index, intp(SPAN_LENGTH)), x))
                    entries = shuffle_bytes(context, builder, table, pattern)
                    builder.store(builder.add(builder.load(total), entries), total)
            for x, total in zip(offsets, totals, strict=True):
                sum_array.add_saturating(builder.add(start_index, x), builder.load(total))

        _generate_vector_loop(builder, pixel_count, generate_additions)

    return types.void(sums, types.intp, patterns, types.intp, tables, types.intp, _INDEX_PAIR), generate_code


@_intrinsic
def add_vector(typing_context: object, sums: types.Array, start: types.Type, values: types.Array) -> _Definition:
    """Add the int8 ``values[i]`` to the int16 ``sums[start + i]``, with saturation."""

    def generate_code(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> None:
        sums_value, start_index, values_value = arguments
        vector = FlatArray(context, builder, values, values_value).load_vector(start_index.type(0))
        FlatArray(context, builder, sums, sums_value).add_saturating(start_index, vector)

    return types.void(sums, types.intp, values), generate_code


@_intrinsic
def interpolate_rows(
    typing_context: object,
    out: types.Array,
    out_start: types.Type,
    packed: types.Array,
    near_start: types.Type,
    far_start: types.Type,
) -> _Definition:
    """Set the int16 ``out[out_start + i]`` to ``3 * packed[near_start + i] + packed[far_start + i] + 2``.

    Only ``LANES // 2`` elements are computed. The added 2 makes `interpolate_columns` round to the nearest integer.
    """

    def generate_code(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> None:
        out_value, out_index, packed_value, near_index, far_index = arguments
        length = LANES // 2
        packed_array = FlatArray(context, builder, packed, packed_value)
        near = builder.sext(packed_array.load_vector(near_index, length), ir.VectorType(INT16, length))
        far = builder.sext(packed_array.load_vector(far_index, length), ir.VectorType(INT16, length))
        total = builder.add(builder.mul(near, make_constant(INT16, 3, length)), far)
        total = builder.add(total, make_constant(INT16, 2, length))
        FlatArray(context, builder, out, out_value).store_vector(out_index, total)

    return types.void(out, types.intp, packed, types.intp, types.intp), generate_code


@_intrinsic
def interpolate_columns(
    typing_context: object, out: types.Array, out_start: types.Type, row: types.Array, x: types.Type
) -> _Definition:
    """Set the int8 ``out[out_start + 2 * i + j]`` to ``(3 * row[x + i + 1] + row[x + i + 2 * j]) >> 4``.

    `row` is int16, i is in ``range(LANES // 2)``, and j is 0 or 1.
    """

    def generate_code(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> None:
        out_value, out_index, row_value, row_index = arguments
        length = LANES // 2
        row_array = FlatArray(context, builder, row, row_value)
        left = row_array.load_vector(row_index, length)
        centre = row_array.load_vector(builder.add(row_index, row_index.type(1)), length)
        right = row_array.load_vector(builder.add(row_index, row_index.type(2)), length)
        weighted_centre = builder.mul(centre, make_constant(INT16, 3, length))
        even = builder.ashr(builder.add(weighted_centre, left), make_constant(INT16, 4, length))
        odd = builder.ashr(builder.add(weighted_centre, right), make_constant(INT16, 4, length))
        result = builder.trunc(interleave_vectors(builder, even, odd), ir.VectorType(INT8, LANES))
        FlatArray(context, builder, out, out_value).store_vector(out_index, result)

    return types.void(out, types.intp, row, types.intp), generate_code
