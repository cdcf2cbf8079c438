"""Sampling and estimation, checked by simulation against a known truth."""

import dask.array as da
import numpy as np
import pytest
from scipy import stats

from napari_woperator.compute import (
    InputError,
    ValidationSample,
    estimate_class_fractions,
    estimate_from_sample,
    extend_validation_sample,
    sample_validation_points,
)
from napari_woperator.compute.validation import pixel_access
from napari_woperator.compute.validation.intervals import compute_interval

TRUTH = np.random.default_rng(0).choice([1, 2, 5], (2, 40, 50), p=[0.75, 0.2, 0.05])
TRUE_FRACTIONS = np.array([np.mean(label == TRUTH) for label in (1, 2, 5)])


def create_segmentation(error_rate, wrong_label, seed):
    return list(np.where(np.random.default_rng(seed).random(TRUTH.shape) < error_rate, wrong_label, TRUTH))


def label_points(sample):
    return sample.with_true_labels([TRUTH[point.image_index][point.coordinates] for point in sample.points])


def estimate_with_seed(segmentations, point_count, seed):
    points = sample_validation_points(segmentations, point_count, seed=seed)
    return estimate_class_fractions(segmentations, points, TRUTH[tuple(points.T)])


def check_estimates(estimates, expected_accuracy):
    expected = np.array([*TRUE_FRACTIONS, expected_accuracy])
    values = np.array([[*estimate.fractions, estimate.accuracy] for estimate in estimates])
    intervals = np.array([[*estimate.intervals, estimate.accuracy_interval] for estimate in estimates])
    assert (np.abs(values.mean(axis=0) - expected) < 3.5 * stats.sem(values)).all()
    assert (((intervals[..., 0] <= expected) & (expected <= intervals[..., 1])).mean(axis=0) >= 0.92).all()
    assert (np.ptp(intervals, axis=2).mean(axis=0) < 8 * values.std(axis=0)).all()


def test_estimate_corrects_biased_segmentation():
    segmentations = create_segmentation(0.2, 2, seed=1)
    estimates = [estimate_with_seed(segmentations, 150, seed) for seed in range(60)]
    assert estimates[0].classes.tolist() == [1, 2, 5]
    check_estimates(estimates, np.mean(segmentations == TRUTH))


def test_estimate_stays_unbiased_after_retraining_and_extension():
    first = create_segmentation(0.05, 5, seed=1)
    second = create_segmentation(0.5, 2, seed=2)
    final = create_segmentation(0.6, 1, seed=3)
    estimates = []
    for seed in range(60):
        sample = extend_validation_sample(ValidationSample(), first, 90, seed=seed)
        sample = label_points(extend_validation_sample(sample, second, 60, seed=seed))
        for index in range(130, 150):  # the user stops early
            sample = sample.with_answer(index, None)
        estimates.append(estimate_from_sample(sample, final))
    check_estimates(estimates, np.mean(final == TRUTH))


def test_pixel_frequencies_match_inclusion_probabilities():
    segmentation = np.array([[0, 1, 1, 1, 1], [1, 1, 1, 2, 2]])
    counts = np.zeros(segmentation.shape)
    for seed in range(1000):
        points = sample_validation_points(segmentation, 4, seed=seed)
        assert len(np.unique(points, axis=0)) == 4
        counts[points[:, 1], points[:, 2]] += 1
    np.testing.assert_allclose(counts / 1000, np.array([0, 3 / 7, 1 / 2])[segmentation], atol=0.05)
    sample = extend_validation_sample(ValidationSample(), segmentation, 4).with_true_labels([1] * 4)
    assert sorted(sample.get_inclusion_probabilities()) == [3 / 7] * 3 + [1 / 2]


@pytest.mark.parametrize("shape", [(90,), (9, 14), (3, 9, 8), (2, 3, 7, 6)])
def test_lazy_arrays_are_read_in_blocks(shape, monkeypatch):
    monkeypatch.setattr(pixel_access, "MAX_BLOCK_PIXEL_COUNT", 36)
    labels = np.random.default_rng(0).integers(0, 3, shape)
    read_sizes = []

    class RecordingArray:
        shape = labels.shape
        dtype = labels.dtype

        def __getitem__(self, box):
            read_sizes.append(labels[box].size)
            return labels[box]

    points = sample_validation_points([RecordingArray()], np.count_nonzero(labels))
    assert max(read_sizes) <= 36
    assert sorted(points[:, 1:].tolist()) == np.argwhere(labels).tolist()
    estimate = estimate_class_fractions([da.from_array(labels)], points, labels[tuple(points[:, 1:].T)])
    np.testing.assert_allclose(estimate.fractions, np.bincount(labels.ravel())[1:] / np.count_nonzero(labels))
    assert estimate.accuracy == pytest.approx(1)


@pytest.mark.parametrize("success_count", [0, 3, 25, 50])
def test_interval_of_one_stratum_is_clopper_pearson(success_count):
    interval = compute_interval(np.ones(1), np.array([success_count]), np.array([50]))
    np.testing.assert_allclose(interval, stats.binomtest(success_count, 50).proportion_ci(), atol=0.008)


@pytest.mark.parametrize("error_rate", [0, 0.2])
def test_additional_points_reach_margin(error_rate):
    segmentations = create_segmentation(error_rate, 2, seed=1)
    estimate = estimate_with_seed(segmentations, 100, seed=0)
    assert estimate.count_additional_points(0.4) == 0
    margin = 0.03 if error_rate else 0.005
    final = estimate_with_seed(segmentations, 100 + estimate.count_additional_points(margin), seed=1)
    assert np.ptp([*final.intervals, final.accuracy_interval], axis=1).max() / 2 == pytest.approx(margin, rel=0.25)


def test_estimate_requires_label_in_every_stratum():
    sample = extend_validation_sample(ValidationSample(), list(TRUTH), 20).with_answer(0, 1).with_answer(1, 1)
    assert estimate_from_sample(sample, list(TRUTH)) is None
    assert estimate_from_sample(sample.with_answer(2, 7), list(TRUTH)).classes.tolist() == [1, 2, 5, 7]


def test_extension_samples_other_points_and_zero_class():
    segmentations = list(TRUTH - 1)
    sample = extend_validation_sample(ValidationSample(), segmentations, 20, zero_is_class=True)
    sample = extend_validation_sample(sample, segmentations, 20, zero_is_class=True)
    assert len(sample.designs) == 1
    assert len(set(sample.points)) > 35
    assert {point.stratum for point in sample.points} == {0, 1, 4}


@pytest.mark.parametrize(
    ("segmentations", "point_count", "message"),
    [
        ([], 5, "no pixel"),
        (np.zeros((3, 3), int), 5, "no pixel"),
        (np.ones((3, 3)), 5, "integer dtype"),
        (-np.ones((3, 3), int), 5, "negative"),
        (np.ones((3, 3), int), 10, "point_count"),
        (TRUTH, 2, "point_count"),
        ([TRUTH, TRUTH[0]], 5, "number of axes"),
    ],
)
def test_sampling_rejects_invalid_input(segmentations, point_count, message):
    with pytest.raises(InputError, match=message):
        sample_validation_points(segmentations, point_count)


@pytest.mark.parametrize(
    ("points", "true_labels", "message"),
    [
        ([[0, 0, 1], [0, 0, 2]], [1], "expected 2 true_labels"),
        ([[0, 0, 1], [0, 0, 2]], [1, 1.5], "non-negative integers"),
        ([[0, 0, -1]], [1], "outside"),
        ([[1, 0, 1]], [1], "image index"),
        ([[0, 0, 0]], [1], "label 0"),
        ([[0, 0, 1]], [1], r"none lies on \[2\]"),
        ([0, 0, 1], [1], "shape"),
    ],
)
def test_estimation_rejects_invalid_input(points, true_labels, message):
    with pytest.raises(InputError, match=message):
        estimate_class_fractions([np.array([[0, 1, 2]])], points, true_labels)
