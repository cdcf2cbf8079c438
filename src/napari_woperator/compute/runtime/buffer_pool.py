"""A pool of buffers for large temporary arrays. Reuse avoids the page faults and zeroing of newly allocated memory."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64
MIN_POOLED_BYTES = 2**19
"""Smaller arrays are allocated by NumPy."""
MAX_FREE_BYTES = 200 * 10**6
"""The maximum total size of the unused buffers in the pool, except within `retain_buffers`."""
OVERALLOCATION_FACTOR = 1.15
"""A new buffer is this much larger than requested, because tiles differ slightly in size."""
MAX_SIZE_RATIO = 1.5
"""A free buffer is reused only if it is at most this much larger than requested."""

# Keyed by `id`, in order of release. A finaliser can interrupt any code, so a lock could deadlock; instead, every
# operation on this dictionary is atomic.
_free_buffers: dict[int, NDArray[np.uint8]] = {}
_retention_tokens: set[object] = set()


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike, aligned_offset: int = 0) -> np.ndarray:
    """Return an uninitialised array, like `np.empty`. Its buffer is reused after its last view is deleted.

    Parameters
    ----------
    shape : tuple of int
    dtype : dtype
    aligned_offset : int
        The offset, in bytes, that is aligned to a cache line. Arrays below `MIN_POOLED_BYTES` are not aligned.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count < MIN_POOLED_BYTES:
        return np.empty(shape, dtype)
    buffer = _acquire_buffer(byte_count + CACHE_LINE_BYTES)
    start = -(buffer.ctypes.data + aligned_offset) % CACHE_LINE_BYTES
    # Slicing the memoryview makes `base_array`, not `buffer`, the base of all views, so its finaliser runs after them.
    base_array = np.frombuffer(buffer.data[start : start + byte_count], dtype)
    weakref.finalize(base_array, _release_buffer, buffer)
    return base_array.reshape(shape)


def make_contiguous(array: np.ndarray) -> np.ndarray:
    """Return `array` if it is C-contiguous, and else a contiguous copy in a pooled buffer."""
    if array.flags.c_contiguous:
        return array
    copy = allocate_array(array.shape, array.dtype)
    copy[...] = array
    return copy


@contextmanager
def retain_buffers() -> Iterator[None]:
    """Keep all released buffers within this context, since the tiles of several threads exceed `MAX_FREE_BYTES`.

    This does not raise peak memory, because the limit is still applied before a new buffer is allocated.
    """
    token = object()
    _retention_tokens.add(token)
    try:
        yield
    finally:
        _retention_tokens.remove(token)
        if not _retention_tokens:
            _trim_pool()


def _acquire_buffer(byte_count: int) -> NDArray[np.uint8]:
    # The most recently released buffer is tried first, because it may still be in the CPU cache.
    for key, buffer in reversed(_free_buffers.copy().items()):
        if byte_count <= len(buffer) <= MAX_SIZE_RATIO * byte_count and _free_buffers.pop(key, None) is buffer:
            return buffer
    _discard_smaller_buffer(byte_count)
    _trim_pool()
    return np.empty(int(OVERALLOCATION_FACTOR * byte_count), np.uint8)


def _discard_smaller_buffer(byte_count: int) -> None:
    """Discard one free buffer that is slightly smaller than `byte_count`, because the new buffer replaces it."""
    for key, buffer in _free_buffers.copy().items():
        if len(buffer) < byte_count <= OVERALLOCATION_FACTOR * len(buffer):
            _free_buffers.pop(key, None)
            return


def _release_buffer(buffer: NDArray[np.uint8]) -> None:
    _free_buffers[id(buffer)] = buffer
    if not _retention_tokens:
        _trim_pool()


def _trim_pool() -> None:
    """Discard the oldest free buffers beyond `MAX_FREE_BYTES`."""
    total_bytes = 0
    for key, free_buffer in reversed(_free_buffers.copy().items()):
        total_bytes += len(free_buffer)
        if total_bytes > MAX_FREE_BYTES:
            _free_buffers.pop(key, None)
