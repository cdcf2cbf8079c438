from typing import NamedTuple

import numpy as np
import pytest

from napari_woperator.compute import train
from tests.scenes import METHODS, draw_row_strokes, make_blobs


class Scene(NamedTuple):
    image: np.ndarray
    strokes: np.ndarray
    truth: np.ndarray


@pytest.fixture(scope="session", params=METHODS)
def method(request):
    return METHODS[request.param]


@pytest.fixture(scope="session")
def scene():
    """A read-only uint8 image of shape (160, 200): bright blobs (class 2) on a dark background (class 1)."""
    image, truth = make_blobs((160, 200))
    image.flags.writeable = False
    return Scene(image, draw_row_strokes(truth), truth)


@pytest.fixture(scope="session")
def operator(scene, method):
    return train(scene.image, scene.strokes, method=method)
