"""Compilation of numba kernels, which are serial and release the GIL.

`fastmath` is not used, because it lets the vectorised body and the scalar remainder of a loop round differently, which
would make a result depend on the position of its tile.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from .compiler import JitableCompiler, KernelCompiler

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

KERNEL_SIGNATURES: list[tuple[Any, str]] = []
"""The pairs of a numba dispatcher and its argument types that `precompile_kernels` compiles."""

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cpython_wrapper": False,
    "no_cfunc_wrapper": True,
}
_PACKAGE_PREFIX = __name__.partition(".")[0] + "."


def kernel(function: FunctionT) -> FunctionT:
    """Compile `function` on first use, and cache it on disk. It has no bounds checks, so callers validate indices."""
    # numba invalidates its cache only when the kernel's own file changes. The hash in the name also invalidates it when
    # a function or constant from another module changes.
    function.__qualname__ += "_" + _hash_module(function.__module__)
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    with suppress(RuntimeError):  # raised if no cache directory is writable
        dispatcher.enable_caching()
    return cast(FunctionT, dispatcher)


def jitable(function: FunctionT) -> FunctionT:
    """Make `function` callable from kernels. It is compiled into each caller, and has no cache entry of its own."""
    return cast(FunctionT, register_jitable(pipeline_class=JitableCompiler, **_OPTIONS)(function))


def register_signature(arguments: str) -> Callable[[FunctionT], FunctionT]:
    """Return a decorator that registers a kernel of the default method for precompilation.

    Parameters
    ----------
    arguments : str
        The numba types of the kernel's arguments, separated by commas.
    """

    def register_kernel(function: FunctionT) -> FunctionT:
        KERNEL_SIGNATURES.append((function, f"({arguments},)"))
        return function

    return register_kernel


@cache
def _hash_module(module_name: str) -> str:
    """Hash the source and constants of a module and, recursively, of this package's modules that it imports from."""
    module = sys.modules[module_name]
    parts = [inspect.getsource(module)]
    for value in list(vars(module).values()):
        if isinstance(value, int | float | tuple | np.generic):
            parts.append(repr(value))
            continue
        defining_module = str(getattr(value, "__module__", module_name))
        if defining_module != module_name and defining_module.startswith(_PACKAGE_PREFIX):
            parts.append(_hash_module(defining_module))
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:8]


@jitable
def approximate_exp_negative(x: np.float32) -> np.float32:
    """Return exp(-x) to within 0.001 for x >= 0, as the 16th power of a cubic Taylor polynomial of exp(-x / 16).

    Unlike the C library's `exp`, this vectorises, and gives the same result on every machine.
    """
    t = (x if x < np.float32(16) else np.float32(16)) * np.float32(1 / 16)
    y = np.float32(1) - t * (np.float32(1) - t * (np.float32(0.5) - t * np.float32(1 / 6)))
    y *= y
    y *= y
    y *= y
    return y * y
