"""Execution on threads.

Kernels are serial and release the GIL; `map_in_threads` runs several at once. numba's `parallel=True` is not used,
because it aborts the process when two threads enter it under the workqueue threading layer, which napari also uses.
"""

import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def get_thread_count(threads: int | None = None) -> int:
    """Return `threads` if it is set, else NUMBA_NUM_THREADS, which defaults to the number of available cores."""
    return threads or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def map_in_threads(
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], threads: int | None = None
) -> list[ResultT]:
    """Apply `function` to each of `items` concurrently.

    Parameters
    ----------
    function : callable
        If it raises an exception, no further item starts, and the exception is propagated.
    items : iterable
    threads : int, optional
        The maximum number of threads, including the calling thread. By default, one for each core.

    Returns
    -------
    list
        The results, in the order of `items`.
    """
    items = list(items)
    worker_count = min(get_thread_count(threads), len(items)) - 1
    if worker_count < 1:
        return [function(item) for item in items]
    indices = itertools.count()
    has_failed = threading.Event()
    results: dict[int, ResultT] = {}

    def process_items() -> None:
        try:
            for index in indices:
                if has_failed.is_set() or index >= len(items):
                    return
                results[index] = function(items[index])
        except BaseException:
            has_failed.set()
            raise

    with ThreadPoolExecutor(worker_count, "woperator") as pool:
        futures = [pool.submit(process_items) for _ in range(worker_count)]
        process_items()
    for future in futures:
        future.result()
    return [results[index] for index in range(len(items))]
