import threading
import time

import pytest

from napari_woperator.compute.runtime.parallel import map_in_threads

TIMEOUT_SECONDS = 60


def test_items_run_concurrently_and_results_are_ordered():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)

    def wait_for_other_threads(item):
        barrier.wait()
        return item

    assert map_in_threads(wait_for_other_threads, range(9), 3) == list(range(9))


@pytest.mark.parametrize("fails_on_calling_thread", [False, True])
def test_exception_propagates_and_skips_remaining_items(fails_on_calling_thread):
    calling_thread = threading.current_thread()
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    started_items = []

    def process_item(item):
        started_items.append(item)
        if item < 2:
            barrier.wait()
        if (threading.current_thread() is calling_thread) == fails_on_calling_thread:
            raise KeyError
        time.sleep(0.001)

    with pytest.raises(KeyError):
        map_in_threads(process_item, range(10_000), 2)
    assert len(started_items) < 10_000
