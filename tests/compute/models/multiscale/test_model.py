"""What the default method learns. Accuracy limits are just below the measured values, to detect regressions."""

import weakref

import numpy as np
import pytest
from scipy import ndimage, special

from napari_woperator import samples
from napari_woperator.compute import Multiscale, SparseLabels, evaluate, train
from napari_woperator.compute.dataset.builder import build_training_data
from napari_woperator.compute.features.extraction import BlockFeatures
from napari_woperator.compute.models.multiscale.fit import feature_cache, label_noise, pipeline
from napari_woperator.compute.models.multiscale.fit.empty_field import FIELD_SIZE
from napari_woperator.compute.models.multiscale.lookup import LOGIT_SCALE
from napari_woperator.compute.models.multiscale.postprocessing import LIGHT_SMOOTHING
from napari_woperator.compute.runtime import buffer_pool
from tests.scenes import METHODS, draw_row_strokes, make_blobs, make_thin_lines


def make_discs(disc_count, seed):
    """Return a noisy image of bright discs that may overlap, and its class ids: 2 in the discs."""
    rng = np.random.default_rng(seed)
    is_centre = np.zeros((384, 384), bool)
    is_centre[tuple(rng.integers(384, size=(2, disc_count)))] = True
    is_disc = ndimage.distance_transform_edt(~is_centre) < 15
    return rng.normal(50 + 100 * ndimage.gaussian_filter(is_disc * 1.0, 1), 10), is_disc.astype(np.uint8) + 1


def get_stage_windows(operator, stage):
    return [window for window in operator.windows if window.level == stage]


@pytest.mark.parametrize(("make_sample", "min_iou"), [(samples.textures, 0.945), (samples.noisy_pair, 0.955)])
def test_accuracy_on_held_out_samples(make_sample, min_iou):
    ious = []
    for seed in range(3):
        train_sample = make_sample(seed)
        test_sample = make_sample(seed + 1)
        operator = train(train_sample.image, train_sample.strokes, seed=seed)
        ious.append(evaluate(operator.predict(test_sample.image), test_sample.truth).mean_iou)
    assert np.mean(ious) >= min_iou


def test_accuracy_on_held_out_half_of_tissue():
    sample = samples.tissue()
    is_top = np.arange(512)[:, None] < 256
    predictions = [train(sample.image, sample.strokes * is_top, seed=seed).predict(sample.image) for seed in range(3)]
    assert evaluate(predictions, [sample.strokes * ~is_top] * 3).error < 0.02


def test_smoothing_is_light_for_thin_lines_and_strong_for_textures():
    image, truth = make_thin_lines(0)
    test_image, test_truth = make_thin_lines(1)
    textures = samples.textures()
    line_operator = train(image, samples.draw_strokes(truth, 800))
    texture_operator = train(textures.image, textures.strokes)
    assert line_operator.model.smoothing_index <= LIGHT_SMOOTHING < texture_operator.model.smoothing_index
    assert evaluate(line_operator.predict(test_image), test_truth).iou[2] > 0.7


def test_class_prior_corrects_oversampled_rare_class():
    image, truth = make_thin_lines(0)
    strokes = samples.draw_strokes(truth, 800)

    def measure_iou(class_shares):
        method = Multiscale(class_shares=class_shares)
        operators = [train(image, strokes, method=method, seed=seed) for seed in range(3)]
        return np.mean([evaluate(operator.predict(image), truth).mean_iou for operator in operators])

    assert measure_iou("image") > measure_iou("labels") + 0.01


@pytest.mark.parametrize(("log_odds", "sigma", "expected"), [(-1, 1, -1), (-1, 4, 0), (-4, 4, -4)])
def test_wide_smoothing_replaces_all_but_a_strong_prior(log_odds, sigma, expected, monkeypatch):
    monkeypatch.setattr(pipeline, "estimate_class_prior", lambda *_: np.array([log_odds * LOGIT_SCALE]))
    _, truth = make_thin_lines(0)
    image = np.random.default_rng(0).normal(truth, 3)
    operator = train(image, samples.draw_strokes(truth, 3000), method=Multiscale(smoothing=sigma))
    assert operator.model.prior_log_odds.tolist() == [0, expected]


def test_training_on_sparse_field_generalises_to_crowded_field():
    image, truth = make_discs(15, seed=0)
    test_image, test_truth = make_discs(300, seed=1)
    operator = train(image, samples.draw_strokes(truth, 600))
    assert evaluate(operator.predict(test_image), test_truth).mean_iou > 0.85


def test_dense_binary_labels_give_exact_asymmetric_rule():
    train_image, test_image = np.random.default_rng(0).random((2, 128, 128)) < 0.6

    def apply_rule(image):
        return image & np.roll(image, 2, axis=0) & ~np.roll(image, -3, axis=1)

    actual = train(train_image, apply_rule(train_image), zero_is_class=True).predict(test_image)
    np.testing.assert_array_equal(actual[4:-4, 4:-4], apply_rule(test_image)[4:-4, 4:-4])


def test_classes_may_differ_only_in_orientation():
    _, truth = make_blobs((256, 256), sigma=30)
    noise = np.random.default_rng(0).standard_normal(truth.shape)
    image = np.where(truth == 1, ndimage.gaussian_filter(noise, (2, 0.5)), ndimage.gaussian_filter(noise, (0.5, 2)))
    assert evaluate(train(image, samples.draw_strokes(truth)).predict(image), truth).error < 0.04


def test_accuracy_with_thirty_classes():
    truth = np.kron(np.random.default_rng(0).permutation(30).reshape(5, 6) + 1, np.ones((48, 48), int))
    colours = np.random.default_rng(1).integers(30, 225, (31, 3))
    image = np.random.default_rng(2).normal(colours[truth], 8)
    assert evaluate(train(image, draw_row_strokes(truth)).predict(image), truth).error < 0.03


def test_second_stage_contributions_sum_to_probabilities(scene):
    image, strokes, _ = scene
    operator = train(image, strokes, method=Multiscale(smoothing=0))
    y, x = np.unravel_index(np.abs(operator.predict_proba(image)[..., 0] - 0.6).argmin(), image.shape)
    explanation = operator.explain(image, (y, x))
    contributions = zip(explanation.votes, operator.windows, strict=True)
    log_odds = sum(contribution.scores for contribution, window in contributions if window.level == 2)
    bias = np.append(0, operator.model.bias / LOGIT_SCALE)
    np.testing.assert_allclose(special.softmax(log_odds + bias), explanation.probabilities, atol=1e-3)


def test_capacity_scales_window_count_and_windows_are_sorted_by_gain(scene):
    image, strokes, _ = scene
    small = train(image, strokes, method=Multiscale(capacity=0.25))
    large = train(image, strokes, method=Multiscale(capacity=1))
    assert len(get_stage_windows(large, 2)) == 4 * len(get_stage_windows(small, 2))
    assert (np.diff([window.gain for window in get_stage_windows(large, 2)]) <= 1e-6).all()
    assert large.curve.entropy[0] == 1
    assert large.curve.entropy[-1] < small.curve.entropy[-1] < 0.2


def test_recomputed_features_give_same_operator_as_cached_features(scene, monkeypatch):
    image, strokes, _ = scene
    expected = train(image, strokes).digest
    monkeypatch.setattr(feature_cache, "MAX_CACHED_PIXELS", 1)
    assert train(image, strokes).digest == expected


def test_training_computes_the_features_of_a_small_image_once_and_then_frees_them(monkeypatch):
    images, truths = zip(*(make_discs(30, seed) for seed in range(2)), strict=True)
    references = []
    initialise = BlockFeatures.__init__

    def record_features(features, block, *arguments):
        initialise(features, block, *arguments)
        if block.size > FIELD_SIZE**2:
            references.append(weakref.ref(features))

    monkeypatch.setattr(BlockFeatures, "__init__", record_features)
    train(images, [samples.draw_strokes(truth) for truth in truths])
    assert [reference() for reference in references] == [None, None]


def test_train_is_robust_to_strokes_that_overshoot_edges():
    _, truth = make_blobs((256, 256), sigma=12)
    image = np.random.default_rng(0).normal(60 * truth, 4)
    inner_boundary = ndimage.binary_erosion(truth == 2) & ~ndimage.binary_erosion(truth == 2, iterations=4)
    strokes = np.where(samples.draw_strokes(truth, 800) == 1, 1, 0)
    strokes[ndimage.binary_dilation(inner_boundary & (np.arange(256) < 100), iterations=3)] = 2
    assert np.mean(truth[strokes == 2] == 1) > 0.15
    assert evaluate(train(image, strokes).predict(image), truth).error < 0.005


def test_line_width_is_preserved_with_brush_three_times_as_wide():
    image, truth = make_thin_lines(0)
    test_image, test_truth = make_thin_lines(1)
    strokes = samples.draw_strokes(truth, 800)
    strokes[ndimage.binary_dilation(strokes == 2, iterations=2)] = 2
    predicted = train(image, strokes).predict(test_image)
    assert np.sum(predicted == 2) / np.sum(test_truth == 2) == pytest.approx(1, abs=0.4)


def test_inward_offsets_point_to_local_centroid_of_stroke():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=(20, 30)) * (rng.random((20, 30)) < np.linspace(0, 1, 30))
    training_samples = build_training_data(
        rng.random((20, 30)), labels, Multiscale(), None, None, 0, False, None
    ).samples
    indices = rng.integers(len(training_samples.targets), size=50)
    actual_offsets = label_noise.compute_inward_offsets(training_samples, indices)
    for actual, position in zip(actual_offsets.T, training_samples.positions[-2:, indices].T, strict=True):
        offsets = np.argwhere(labels == labels[*position]) - position
        nearby_offsets = offsets[np.abs(offsets).max(axis=1) <= label_noise.RADIUS]
        assert actual.tolist() == np.rint(nearby_offsets.mean(axis=0)).tolist()


def test_operator_is_independent_of_label_order(scene):
    image, strokes, _ = scene
    labels = SparseLabels.of(strokes)
    order = np.random.default_rng(0).permutation(len(labels.ids))
    shuffled = SparseLabels(labels.shape, labels.indices[:, order], labels.ids[order])
    assert train(image, shuffled).digest == train(image, strokes).digest


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_where_agrees_with_explained_pattern(scene, method):
    image, strokes, _ = scene
    operator = train(image, strokes, method=method)
    window_index = len(operator.windows) // 2
    for pixel in [(0, 0), (40, 77), (101, 30), (159, 199)]:
        for point_index, value in enumerate(operator.explain(image, pixel).votes[window_index].pattern):
            assert operator.where(image, window_index, point_index, value)[pixel].item() == 1
            assert operator.where(image, window_index, point_index, value + 1)[pixel].item() == 0


def test_first_stage_of_many_classes_is_one_unused_window_that_is_listed_last():
    image, truth = make_blobs((200, 200), class_count=5, noise=150)
    operator = train(image, samples.draw_strokes(truth))
    assert operator.decisions.features != "level"
    assert not any(point.channel is None for window in operator.windows for point in window.points)
    stages = [window.level for window in operator.windows]
    assert stages == sorted(stages, reverse=True)
    assert stages.count(1) == 1
    assert operator.explain(image, (100, 100)).votes[-1].margin == 0


def test_result_is_independent_of_contents_of_reused_buffers(scene, monkeypatch):
    image, strokes, _ = scene
    monkeypatch.setattr(buffer_pool, "MIN_POOLED_BYTES", 1)
    monkeypatch.setattr(buffer_pool, "_free_buffers", {})
    operator = train(image, strokes)
    expected = operator.predict_proba(image)
    assert buffer_pool._free_buffers
    for value in (127, 128, 255):
        for buffer in buffer_pool._free_buffers.values():
            buffer.fill(value)
        np.testing.assert_array_equal(operator.predict_proba(image), expected)
