"""Small images whose correct segmentation is obvious, and helpers for the tests of the viewer and the widgets."""

import threading

import dask.array as da
import npe2
import numpy as np
from napari.components import ViewerModel

from napari_woperator.viewer import Session, files
from napari_woperator.viewer.model.requests import TrainingRequest

WIDE_IMAGE_SIZE = 96 * 400


def make_halves(size=96, seed=0):
    """Return a noisy square image whose left half is dark and whose right half is bright."""
    noise = np.random.default_rng(seed).normal(0, 6, (size, size))
    return (np.where(np.arange(size) < size // 2, 60, 180) + noise).astype(np.uint8)


def make_stripes(shape):
    """Return a lazy array of `shape` that is tiled with `make_halves()`."""
    block = np.tile(make_halves(), (10, 10))
    chunks = da.core.normalize_chunks((1,) * (len(shape) - 2) + block.shape, shape)

    def make_chunk(block_info):
        chunk_shape = block_info[None]["chunk-shape"]
        return block[: chunk_shape[-2], : chunk_shape[-1]].reshape(chunk_shape)

    return da.map_blocks(make_chunk, chunks=chunks, meta=np.empty((0,) * len(shape), np.uint8))


def make_strokes(size=96, ids=(1, 2), dtype=np.uint8):
    """Return labels with one vertical stroke in each half of `make_halves(size)`."""
    labels = np.zeros((size, size), dtype)
    labels[10 : size - 10, size // 4 - 1 : size // 4 + 2] = ids[0]
    labels[10 : size - 10, 3 * size // 4 - 1 : 3 * size // 4 + 2] = ids[1]
    return labels


def assert_halves(labels, ids=(1, 2)):
    """Assert that `labels` has `ids[0]` on the left and `ids[1]` on the right, except near the boundary."""
    labels = np.asarray(labels)
    middle = labels.shape[-1] // 2
    assert np.mean(labels[..., : middle - 12] == ids[0]) > 0.98
    assert np.mean(labels[..., middle + 12 :] == ids[1]) > 0.98


def get_layer_names(viewer):
    return [layer.name for layer in viewer.layers]


def get_shapes_by_role(window_layer, role):
    """Return the corners of each shape of `window_layer` that has `role`."""
    return [window_layer.data[row] for row in np.flatnonzero(window_layer.features["role"] == role)]


def start_live_training(session):
    """Activate the default image in live mode, and wait for any results."""
    session.set_live(True)
    session.auto_selection.select_image()
    session.wait()


def open_with_napari_reader(viewer, path):
    """Return the layers that napari's built-in reader adds for `path`."""
    npe2.PluginManager.instance().discover()
    return viewer.open(path, plugin="napari")


def open_in_new_session(project_path):
    """Return a session in live mode that has opened `project_path` in a new viewer."""
    session = Session.of(ViewerModel())
    session.set_live(True)
    files.open_project(session, project_path)
    session.wait()
    return session


class TrainingBlocker:
    """Blocks all training until `release`. If `cancellable`, blocked training can be cancelled as real training can."""

    def __init__(self, monkeypatch, cancellable=True):
        self.started = threading.Event()
        self._released = threading.Event()
        train = TrainingRequest.train

        def train_after_release(request, progress):
            self.started.set()
            while not self._released.wait(0.005):
                if cancellable:
                    progress(0.5)
            return train(request, progress if cancellable else None)

        monkeypatch.setattr(TrainingRequest, "train", train_after_release)

    def release(self):
        self._released.set()
