import numpy as np
import pytest

from napari_woperator.compute.runtime import buffer_pool
from napari_woperator.compute.runtime.buffer_pool import CACHE_LINE_BYTES, allocate_array, retain_buffers

SHAPE = (1024, 256)


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(buffer_pool, "_free_buffers", {})


def test_buffer_is_reused_only_after_last_view_is_deleted():
    view = allocate_array(SHAPE, np.float32)[5:].T.view(np.int32)[::2]
    address = view.ctypes.data - 5 * 256 * 4
    other = allocate_array(SHAPE, np.float32)
    assert not np.shares_memory(view, other)
    del view
    assert len(buffer_pool._free_buffers) == 1
    assert allocate_array(SHAPE, np.int32).ctypes.data == address


def test_small_array_does_not_reuse_large_buffer():
    allocate_array((4, *SHAPE), np.float32)
    small_array = allocate_array(SHAPE, np.float32)
    assert [len(buffer) // small_array.nbytes for buffer in buffer_pool._free_buffers.values()] == [4]


def test_pool_size_is_bounded(monkeypatch):
    monkeypatch.setattr(buffer_pool, "MAX_FREE_BYTES", 2**22)
    arrays = [allocate_array(SHAPE, np.float32) for _ in range(6)]
    arrays.clear()
    assert len(buffer_pool._free_buffers) == 3


def test_retained_buffers_are_trimmed_before_a_new_allocation_and_at_exit(monkeypatch):
    monkeypatch.setattr(buffer_pool, "MAX_FREE_BYTES", 2**22)

    def release_six_buffers():
        arrays = [allocate_array(SHAPE, np.float32) for _ in range(6)]
        arrays.clear()

    with retain_buffers():
        release_six_buffers()
        assert len(buffer_pool._free_buffers) == 6
        large_array = allocate_array((2, *SHAPE), np.float32)
        assert len(buffer_pool._free_buffers) == 3
        del large_array
        release_six_buffers()
    assert len(buffer_pool._free_buffers) == 3


def test_slightly_larger_buffer_replaces_free_buffer():
    for row_count in (1000, 1200):
        allocate_array((row_count, 1000), np.uint8)
    (buffer,) = buffer_pool._free_buffers.values()
    assert len(buffer) >= 1200 * 1000


def test_aligned_offset_starts_cache_line():
    array = allocate_array((2**20,), np.int8, aligned_offset=9)
    assert (array.ctypes.data + 9) % CACHE_LINE_BYTES == 0
