import pytest
from napari.components import ViewerModel

from napari_woperator.viewer import Session
from tests.library_caches import cache_callback_signatures
from tests.viewer.scenes import make_halves, make_strokes, start_live_training


@pytest.fixture(autouse=True, scope="module")
def _cache_library_functions():
    with pytest.MonkeyPatch.context() as patch:
        cache_callback_signatures(patch)
        yield


@pytest.fixture
def viewer():
    viewer = ViewerModel()
    viewer.canvas.size = (600, 800)
    return viewer


@pytest.fixture
def session(viewer):
    session = Session.of(viewer)
    yield session
    session.cancel()
    session.wait()


@pytest.fixture
def live_session(viewer, session):
    """A session in live mode that has been trained on the layers "cells" and "strokes"."""
    viewer.add_image(make_halves(), name="cells")
    viewer.add_labels(make_strokes(), name="strokes")
    start_live_training(session)
    return session
