"""Restriction of BLAS to one thread during training."""

import threading
from contextlib import ContextDecorator, ExitStack
from functools import cached_property

from threadpoolctl import ThreadpoolController


class _SingleThreadedBlas(ContextDecorator):
    """A re-entrant, thread-safe context manager and decorator that limits BLAS to one thread.

    The matrices in training are small, and BLAS threads busy-wait after each product on cores that the kernels need.
    The limit applies to the entire process, so the last thread to exit removes it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._exit_stack = ExitStack()

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            self._entry_count += 1
            if self._entry_count == 1:
                self._exit_stack.enter_context(self._controller.limit(limits=1, user_api="blas"))

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if self._entry_count == 0:
                self._exit_stack.close()


single_threaded_blas = _SingleThreadedBlas()
