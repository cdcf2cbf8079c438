"""The population count, for use in kernels."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _define_popcount(_typing_context: Any, _word_type: Any) -> Any:
    """Define an intrinsic that counts the set bits of a uint64. numba does not support `np.bitwise_count`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code


popcount: Any = intrinsic(_define_popcount)
