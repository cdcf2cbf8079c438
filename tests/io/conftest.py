import pytest

from napari_woperator.compute.runtime import memory_limits
from napari_woperator.io.formats import lazy_array


@pytest.fixture
def small_memory_limit(monkeypatch):
    """Make small arrays count as too large for memory, and give them several blocks."""
    monkeypatch.setattr(memory_limits, "MAX_IN_MEMORY_BYTES", 2000)
    monkeypatch.setattr(lazy_array, "BLOCK_SIZE", 32)


@pytest.fixture(params=[False, True], ids=["in memory", "streamed"])
def is_streamed(request):
    """Run the test with and without `small_memory_limit`."""
    if request.param:
        request.getfixturevalue("small_memory_limit")
    return request.param
