import atexit
import gc
import os

import pytest
from hypothesis import settings

from tests.wine import disable_unsupported_calls

disable_unsupported_calls()

# The threading layer under which a parallel kernel in a worker thread aborts the process.
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"

# With the default threshold, the garbage collector rescans the imported modules too often, and again at exit.
gc.set_threshold(50_000)
atexit.register(gc.freeze)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    for item in items:
        if "qapp" in item.fixturenames:
            item.add_marker(pytest.mark.gui)


@pytest.fixture(autouse=True, scope="session")
def _disable_fsync():
    """No test can observe whether a file would survive a power failure, so none waits for the disk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # still raises for an invalid file descriptor
        yield


@pytest.fixture(autouse=True)
def recovery(tmp_path_factory, monkeypatch):
    """A temporary autosave directory, so that tests never touch that of the user who runs them."""
    directory = tmp_path_factory.mktemp("recovery")
    monkeypatch.setenv("WOPERATOR_RECOVERY", str(directory))
    return directory
