import subprocess
import sys

import numpy as np
import pytest
import zarr

from napari_woperator.compute import (
    Cancelled,
    Image,
    SparseLabels,
    TooFewClassesError,
    estimate_accuracy,
    evaluate,
    train,
)
from napari_woperator.compute.dataset import sampling
from napari_woperator.compute.models.multiscale.fit import pipeline
from napari_woperator.compute.preprocessing.illumination.block_grid import MAX_BLOCK_SIZE
from napari_woperator.compute.runtime.progress import ignore_progress
from napari_woperator.compute.training import FOLD_COUNT
from tests.scenes import draw_ball_strokes, draw_row_strokes, make_balls, make_blobs


class PeriodicArray:
    """A huge array that repeats `pattern`, and counts the pixels that are read."""

    shape = (10**6, 10**6)

    def __init__(self, pattern):
        self.pattern = pattern
        self.dtype = pattern.dtype
        self.read_count = 0

    def __getitem__(self, box):
        rows, columns = (np.arange(interval.start, interval.stop, interval.step) for interval in box)
        self.read_count += len(rows) * len(columns)
        height, width = self.pattern.shape
        return self.pattern[np.ix_(rows % height, columns % width)]


@pytest.mark.slow
def test_compute_imports_neither_napari_nor_qt():
    script = """
import sys
from napari_woperator import samples
from napari_woperator.compute import *

sample = samples.noisy_pair()
assert train(sample.image, sample.strokes).predict(sample.image).any()
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    packages = {module.partition(".")[0] for module in modules}
    assert not packages & {"napari", "magicgui", "qtpy", "PyQt6", "PySide6", "vispy"}


def test_operator_generalises_to_new_image(operator):
    image, truth = make_blobs((150, 131), seed=1)
    assert evaluate(operator.predict(image), truth).mean_iou > 0.9


@pytest.mark.parametrize("ids", [(3, 7), (1, 300), (5, 70_000)])
def test_predict_returns_training_ids(scene, method, ids):
    image, strokes, truth = scene
    id_table = np.array([0, *ids])
    operator = train(image, id_table[strokes], method=method)
    assert operator.classes.tolist() == list(ids)
    assert np.mean(operator.predict(image) == id_table[truth]) > 0.95


@pytest.mark.parametrize("dtype", [float, np.float32, np.int16, ">u2"])
def test_operator_is_independent_of_label_dtype(scene, dtype):
    assert train(scene.image, scene.strokes.astype(dtype)).digest == train(scene.image, scene.strokes).digest


def test_binary_mask_requires_zero_is_class(scene, method):
    mask = (scene.truth == 2).astype(np.uint8) * 255
    with pytest.raises(TooFewClassesError, match=r"only one class.*zero_is_class"):
        train(scene.image, mask, method=method)
    predicted = train(scene.image, mask, method=method, zero_is_class=True).predict(scene.image)
    assert set(np.unique(predicted)) == {0, 255}
    assert np.mean(predicted == mask) > 0.97


@pytest.mark.parametrize(
    ("corrupt_labels", "message"),
    [
        (np.zeros_like, "no strokes"),
        (lambda strokes: strokes[1:], r"\(160, 200\).*\(159, 200\)"),
        (lambda strokes: strokes / 2, "whole numbers; these include 0.5"),
        (lambda strokes: np.where(strokes == 1, np.nan, strokes), "whole numbers"),
        (lambda strokes: -strokes.astype(int), "include -2"),
        (lambda strokes: np.arange(strokes.size).reshape(strokes.shape) // 100, "instance mask"),
        (lambda strokes: [strokes, strokes], "1 images and 2 label arrays"),
    ],
)
def test_train_rejects_invalid_labels(scene, corrupt_labels, message):
    with pytest.raises(ValueError, match=message):
        train(scene.image, corrupt_labels(scene.strokes))


def test_train_rejects_invalid_images_and_options(scene):
    image, strokes, _ = scene
    with pytest.raises(ValueError, match="not 'two-level'"):
        train(image, strokes, method="two-level")
    with pytest.raises(ValueError, match="seed"):
        train(image, strokes, seed=-1)
    with pytest.raises(ValueError, match="real numbers"):
        train(image.astype(complex), strokes)
    with pytest.raises(ValueError, match="65 channels; the limit is 64"):
        train(np.broadcast_to(image, (65, *image.shape)), strokes)
    with pytest.raises(ValueError, match=r"number of channels: \[1, 2\]"):
        train([image, np.stack([image, ~image])], [strokes, strokes])


def test_train_succeeds_with_ten_labelled_pixels(scene):
    image, _, truth = scene
    strokes = np.zeros_like(truth)
    for label in (1, 2):
        is_interior = np.lib.stride_tricks.sliding_window_view(truth == label, (7, 11)).all(axis=(2, 3))
        y, x = np.argwhere(is_interior)[is_interior.sum() // 2]
        strokes[y + 3, x + 3 : x + 8] = label
    assert evaluate(train(image, strokes).predict(image), truth).error < 0.1


def test_train_accepts_images_with_one_class_or_no_labels(scene, method):
    image, strokes, truth = scene
    labels = [strokes * (strokes == 1), np.zeros_like(strokes), strokes * (strokes == 2)]
    assert evaluate(train([image] * 3, labels, method=method).predict(image), truth).mean_iou > 0.9


def test_sparse_chunked_and_dense_labels_give_same_operator(scene, method, operator):
    image, strokes, _ = scene
    indices = np.random.default_rng(0).permutation(np.array(np.nonzero(strokes)), axis=1)
    sparse_labels = SparseLabels(strokes.shape, indices, strokes[tuple(indices)])
    assert train(image, sparse_labels, method=method).digest == operator.digest
    assert train(zarr.array(image, chunks=(50, 70)), zarr.array(strokes), method=method).digest == operator.digest


def test_operator_depends_on_seed_but_not_on_thread_count(scene, method, operator, monkeypatch):
    image, strokes, _ = scene
    for thread_count in (1, 8):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", thread_count)
        assert train(image, strokes, method=method).digest == operator.digest
    assert not np.array_equal(train(image, strokes, seed=1).model.points, train(image, strokes).model.points)


def test_train_reads_bounded_part_of_huge_image(scene):
    image = PeriodicArray(scene.image)
    stroke_indices = np.array(np.nonzero(scene.strokes))
    indices = np.concatenate([stroke_indices + 8000, stroke_indices + 800_000], axis=1)
    ids = np.tile(scene.strokes[tuple(stroke_indices)], 2)
    operator = train(image, SparseLabels(image.shape, indices, ids))
    # The blocks at both groups of strokes are read to fit the normalisation and to estimate their illumination.
    assert image.read_count < 6 * MAX_BLOCK_SIZE**2
    assert np.mean(operator.predict(image, region=np.s_[16_000:16_160, 4000:4200]) == scene.truth) > 0.97


def test_subsampling_retains_rare_class(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_COUNT", 5000)
    labels = np.ones((400, 400), np.uint8)
    labels[7, :100] = 2
    pixels = sampling.sample_labels(
        [Image(labels, "YX")], [labels], zero_is_class=False, fraction=1.0, seed=0, progress=ignore_progress
    )
    common_count, rare_count = np.bincount(pixels.targets)
    assert pixels.class_counts.tolist() == [159_900, 100]
    assert rare_count == 100
    assert 4700 < common_count < 5300


def test_progress_increases_from_zero_to_one(scene, method, monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)  # concurrent threads may report out of order
    fractions = []
    train(scene.image, scene.strokes, method=method, progress=fractions.append)
    assert fractions[0] == 0
    assert fractions[-1] == 1
    assert fractions == sorted(fractions)
    assert any(0 < fraction < 1 for fraction in fractions)


def test_progress_callback_can_cancel_training(scene, method):
    def cancel_after_start(fraction):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        train(scene.image, scene.strokes, method=method, progress=cancel_after_start)


def test_estimate_accuracy_scores_held_out_labels(scene, method):
    image, strokes, truth = scene
    estimate = estimate_accuracy(image, strokes, method=method)
    assert estimate.confusion.sum() == np.count_nonzero(strokes)
    assert estimate.error < 0.05
    # Labels that are independent of the image can be memorised, but not predicted.
    noise = np.random.default_rng(0).random(truth.shape)
    independent_labels = draw_row_strokes(make_blobs(truth.shape, seed=5, sigma=2)[1])
    recalls = estimate_accuracy(noise, independent_labels, method=method).recall
    assert np.mean(list(recalls.values())) < 0.6


def test_estimate_accuracy_passes_example_objects_to_every_fold(monkeypatch):
    image, instances = make_balls()
    class_labels = np.where(instances > 0, 2, draw_ball_strokes(instances))
    fit_multiscale = pipeline.fit_multiscale
    flags = []

    def fit_and_record(samples, method):
        flags.append(samples.has_example_objects)
        return fit_multiscale(samples, method)

    monkeypatch.setattr(pipeline, "fit_multiscale", fit_and_record)
    assert estimate_accuracy(image, class_labels, objects=instances).error < 0.05
    assert flags == [True] * FOLD_COUNT
