"""Building blocks for the LLVM vector code that `simd` generates."""

from collections.abc import Iterable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext

LANES = 32
"""The number of pixels in a vector. Rows are padded, so that a vector may extend beyond their end."""
TABLE_SIZE = 16
"""The number of bytes that a byte shuffle selects from."""

INT8 = ir.IntType(8)
INT16 = ir.IntType(16)
INT32 = ir.IntType(32)


class FlatArray:
    """Generates loads and stores on a C-contiguous numba array, by flat index and without bounds checks."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, array: ir.Value) -> None:
        self._builder = builder
        self._data = context.make_array(array_type)(context, builder, array).data
        self._element_type = context.get_data_type(array_type.dtype)

    def load_scalar(self, index: ir.Value) -> ir.Value:
        """Load the element at `index`."""
        return self._builder.load(self._builder.gep(self._data, [index]))

    def load_vector(self, index: ir.Value, length: int = LANES) -> ir.Value:
        """Load `length` elements from `index` on."""
        return self._builder.load(self._get_vector_pointer(index, length), align=1)

    def store_vector(self, index: ir.Value, vector: ir.Value) -> None:
        """Store `vector` from `index` on."""
        self._builder.store(vector, self._get_vector_pointer(index, vector.type.count), align=1)

    def add_saturating(self, index: ir.Value, vector: ir.Value) -> None:
        """Add the int8 `vector` to the int16 elements from `index` on, with saturation."""
        widened = self._builder.sext(vector, ir.VectorType(INT16, LANES))
        total = call_llvm_intrinsic(self._builder, f"llvm.sadd.sat.v{LANES}i16", self.load_vector(index), widened)
        self.store_vector(index, total)

    def _get_vector_pointer(self, index: ir.Value, length: int) -> ir.Value:
        pointer = self._builder.gep(self._data, [index])
        return self._builder.bitcast(pointer, ir.VectorType(self._element_type, length).as_pointer())


def make_constant(element_type: ir.Type, value: int, length: int = LANES) -> ir.Constant:
    """Return a vector of `length` elements that all equal `value`."""
    return ir.Constant(ir.VectorType(element_type, length), [value] * length)


def broadcast_scalar(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Return a vector of `LANES` copies of `scalar`."""
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, INT32(0))
    return builder.shuffle_vector(vector, vector, make_constant(INT32, 0))


def select_lanes(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Iterable[int]) -> ir.Value:
    """Return the elements at the constant indices `lanes` of the concatenation of `first` and `second`."""
    indices = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(indices)), indices))


def interleave_vectors(builder: ir.IRBuilder, even: ir.Value, odd: ir.Value) -> ir.Value:
    """Return a vector that alternates between the elements of `even` and `odd`."""
    length = even.type.count
    return select_lanes(builder, even, odd, (lane // 2 + length * (lane % 2) for lane in range(2 * length)))


def call_llvm_intrinsic(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic `name`, whose result must have the type of its first argument."""
    function_type = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def shuffle_bytes(context: BaseContext, builder: ir.IRBuilder, table: ir.Value, indices: ir.Value) -> ir.Value:
    """Return ``table[indices]`` for a table of `TABLE_SIZE` bytes and `LANES` indices."""
    triple, cpu_features = _get_target(context)
    if "+avx2" in cpu_features:
        repeated_table = select_lanes(builder, table, table, [*range(TABLE_SIZE)] * 2)
        return call_llvm_intrinsic(builder, "llvm.x86.avx2.pshuf.b", repeated_table, indices)
    halves = []
    for start in (0, TABLE_SIZE):
        half_indices = select_lanes(builder, indices, indices, range(start, start + TABLE_SIZE))
        if triple.startswith(("aarch64", "arm64")):
            halves.append(call_llvm_intrinsic(builder, "llvm.aarch64.neon.tbl1.v16i8", table, half_indices))
        else:
            halves.append(_shuffle_bytes_portably(builder, table, half_indices))
    low_half, high_half = halves
    return select_lanes(builder, low_half, high_half, range(LANES))


def _get_target(context: BaseContext) -> tuple[str, list[str]]:
    """Return the LLVM target triple, and the features of the processor that numba compiles for."""
    triple, _, cpu_features = context.codegen().magic_tuple()  # type: ignore[attr-defined]
    return triple, cpu_features.split(",")


def _shuffle_bytes_portably(builder: ir.IRBuilder, table: ir.Value, indices: ir.Value) -> ir.Value:
    """Return ``table[indices]`` for `TABLE_SIZE` indices, one element at a time."""
    result = make_constant(INT8, 0, TABLE_SIZE)
    for lane in map(INT32, range(TABLE_SIZE)):
        index = builder.zext(builder.extract_element(indices, lane), INT32)
        result = builder.insert_element(result, builder.extract_element(table, index), lane)
    return result
