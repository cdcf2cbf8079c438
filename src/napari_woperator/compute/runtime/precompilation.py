"""Parallel compilation of the default method's kernels when numba's disk cache is empty.

numba compiles one function at a time in each process, so worker processes divide the kernels among them and write the
results to the disk cache. Any kernel that they do not finish is compiled on first use.
"""

import gc
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.sigutils import normalize_signature

from .jit import KERNEL_SIGNATURES
from .parallel import get_thread_count

MAX_WORKER_COUNT = 5
"""With more workers, the total time is that of the largest kernel."""
_lock = threading.Lock()


def precompile_kernels(threads: int | None = None, check_cancelled: Callable[[], object] | None = None) -> None:
    """Compile the registered kernels in several processes, unless most are already in the disk cache.

    Parameters
    ----------
    threads : int, optional
        The maximum number of processes, including this one. By default, one for each core. With 1, nothing is compiled.
    check_cancelled : callable, optional
        Called before each kernel. It may raise an exception to cancel.
    """
    worker_count = min(get_thread_count(threads) - 1, MAX_WORKER_COUNT)
    # If Python is embedded in another program, `sys.executable` is that program and cannot run a worker.
    if not worker_count or not Path(sys.executable).name.lower().startswith("python"):
        return
    with _lock:
        if _is_cache_cold():
            _compile_with_workers(worker_count, check_cancelled)
            _is_cache_cold.cache_clear()


def compile_unclaimed_kernels(claims_directory: str, check_cancelled: Callable[[], object] | None = None) -> None:
    """Compile each registered kernel that no other process has claimed.

    A process claims a kernel by creating a subdirectory of `claims_directory`, which is an atomic operation.
    """
    signatures_by_kernel = _group_signatures_by_kernel()
    # With the largest first, the processes finish at about the same time.
    for dispatcher in sorted(signatures_by_kernel, key=lambda kernel: -_measure_code_size(kernel.py_func)):
        if check_cancelled is not None:
            check_cancelled()
        with suppress(FileExistsError):
            Path(claims_directory, dispatcher.py_func.__qualname__).mkdir()
            for signature in signatures_by_kernel[dispatcher]:
                # The cache is keyed by type objects, so the signature must not be passed as a string.
                argument_types, _ = normalize_signature(signature)
                dispatcher.compile(argument_types)


def _measure_code_size(function: FunctionType) -> int:
    """Return the bytecode length of `function` and of the functions that it calls, which predicts its compile time."""
    referenced = (function.__globals__.get(name) for name in function.__code__.co_names)
    callees = [value for value in referenced if isinstance(value, FunctionType) and value is not function]
    return len(function.__code__.co_code) + sum(map(_measure_code_size, callees))


def _group_signatures_by_kernel() -> dict[Any, list[str]]:
    signatures: dict[Any, list[str]] = {}
    for dispatcher, signature in KERNEL_SIGNATURES:
        signatures.setdefault(dispatcher, []).append(signature)
    return signatures


@cache
def _is_cache_cold() -> bool:
    return sum(map(_is_uncached, _group_signatures_by_kernel())) > len(KERNEL_SIGNATURES) / 4


def _is_uncached(dispatcher: Any) -> bool:
    """Return whether a kernel has a cache directory, but is neither stored there nor compiled in this process."""
    cache_directory = dispatcher.stats.cache_path
    if not cache_directory or dispatcher.signatures:
        return False
    return not any(Path(cache_directory).glob(f"*.{dispatcher.py_func.__qualname__}-*"))


def _create_worker_script() -> str:
    """Return Python code that imports the modules that register kernels, and then compiles unclaimed kernels."""
    module_names = dict.fromkeys(dispatcher.__module__ for dispatcher, _ in KERNEL_SIGNATURES)
    return "\n".join(
        [
            "import gc, sys",
            "gc.disable()",
            *(f"import {module_name}" for module_name in module_names),
            f"from {__name__} import compile_unclaimed_kernels",
            "compile_unclaimed_kernels(sys.argv[1])",
        ]
    )


def _compile_with_workers(worker_count: int, check_cancelled: Callable[[], object] | None) -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as claims_directory, ExitStack() as cleanup:
        command = [sys.executable, "-P", "-c", _create_worker_script(), claims_directory]
        workers = []
        for _ in range(worker_count):
            with suppress(OSError):
                worker = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
                workers.append(worker)
                cleanup.enter_context(worker)
                cleanup.callback(worker.kill)
        # Compilation allocates millions of objects, and garbage collection would take a tenth of its time.
        if gc.isenabled():
            cleanup.callback(gc.enable)
            gc.disable()
        compile_unclaimed_kernels(claims_directory, check_cancelled)
        for worker in workers:
            worker.wait()
