"""Training uses the simplest features, and the least smoothing, that held-out labels support."""

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.compute import SingleWindow, load, train
from napari_woperator.compute.features.feature_sets import FeatureSet
from napari_woperator.compute.features.points import FEATURE_MAP
from napari_woperator.compute.features.registry import FEATURE_SETS
from napari_woperator.compute.models.multiscale.fit import feature_costs, feature_selection
from napari_woperator.compute.models.multiscale.fit.feature_selection import ErrorEstimate
from napari_woperator.samples import draw_strokes
from tests.scenes import compute_iou, draw_bars, make_blobs, make_cells, make_phases, make_wound, render_fluorescence


def make_stripes(seed):
    """Return two textures that differ only in orientation, and their class ids."""
    _, truth = make_blobs((256, 256), seed, sigma=30)
    noise = np.random.default_rng(seed).standard_normal(truth.shape)
    vertical = ndimage.gaussian_filter(noise, (2, 0.5))
    horizontal = ndimage.gaussian_filter(noise, (0.5, 2))
    return np.where(truth == 1, vertical, horizontal), truth


def make_two_sizes(seed):
    """Return small and large discs of one brightness, and their class ids: 3 in the large ones."""
    is_large = make_cells(seed, 5, 500, radius=45)[1] == 2
    is_small = (make_cells(seed + 1, 40, 500, radius=14)[1] == 2) & ~ndimage.binary_dilation(is_large, iterations=10)
    return render_fluorescence(600 * (is_large | is_small), seed), (1 + is_small + 2 * is_large).astype(np.uint8)


def set_held_out_errors(monkeypatch, **errors):
    """Replace cross-validation by `errors`, whose keys are the names of feature sets."""
    monkeypatch.setattr(
        feature_selection._CrossValidation,
        "estimate_error",
        lambda _, feature_set: ErrorEstimate(errors[feature_set.name], 0),
    )


SCENES = {
    "level": make_phases(0, (0.3, 0.4, 0.3)),
    "local": make_wound(0, 140),
    "context": make_two_sizes(0),
    "oriented": make_stripes(0),
}


@pytest.mark.parametrize("expected", SCENES)
def test_simplest_sufficient_feature_set_is_selected(expected):
    image, truth = SCENES[expected]
    operator = train(image, draw_strokes(truth))
    assert operator.decisions.features == expected
    assert np.mean(operator.predict(image) == truth) > 0.95


def test_first_stage_uses_only_derivatives_on_textures(monkeypatch):
    monkeypatch.setattr(feature_selection, "estimate_fine_error", lambda *_: 1.0)
    image, truth = SCENES["oriented"]
    windows = train(image, draw_strokes(truth)).windows
    assert any(point.plane == "vote" for window in windows for point in window.points)
    first_stage_planes = {point.plane for window in windows if window.level == 1 for point in window.points}
    assert first_stage_planes <= {"Laplacian", "gradient", "dark line", "bright line"}


@pytest.mark.parametrize(("local_error", "expected"), [(0.03, "oriented"), (0.08, "context")])
def test_classes_are_textures_if_local_features_are_far_better_than_the_finest(local_error, expected, monkeypatch):
    set_held_out_errors(monkeypatch, LEVEL=0.3, LOCAL=local_error, CONTEXT=0.03, ORIENTED=0.03)
    monkeypatch.setattr(feature_selection, "estimate_fine_error", lambda *_: 0.06)
    image, truth = SCENES["oriented"]
    assert train(image, draw_strokes(truth)).decisions.features == expected


def test_level_feature_set_uses_only_centred_intensity_features():
    image, truth = make_cells(0)
    points = [point for window in train(image, draw_strokes(truth)).windows for point in window.points]
    assert {point.plane for point in points} <= {"pixel", "mean", "Laplacian"}
    assert {point.offset for point in points} == {(0, 0, 0)}


@pytest.mark.parametrize("seed", range(3))
def test_strokes_that_cross_an_edge_do_not_change_the_feature_set(seed):
    image, truth = make_cells(seed)
    strokes = draw_strokes(truth, seed=seed)
    for label in (1, 2):
        strokes[ndimage.binary_dilation(strokes == label) & (strokes == 0)] = label
    assert np.mean(strokes[strokes > 0] != truth[strokes > 0]) > 0.03
    assert train(image, strokes).decisions.features == "level"


def test_one_stroke_per_class_is_insufficient_to_select_level_feature_set():
    image, truth = make_cells(0)
    shading = np.linspace(0, 500, 400)
    labels = np.zeros_like(truth)
    y, x = np.argwhere(ndimage.binary_erosion(truth[:, :100] == 2, iterations=8))[0]
    labels[y - 3 : y + 3, x - 3 : x + 3] = 2
    labels[2:8, 2:8] = 1
    operator = train(image + shading * (np.arange(400)[:, None] // 100 % 2), labels)
    assert operator.decisions.features != "level"


def test_closing_wound_is_not_smoothed_away():
    image, truth = make_wound(0, 140)
    test_image, expected = make_wound(1, 16)
    assert compute_iou(train(image, draw_strokes(truth)).predict(test_image), expected) > 0.6


def test_six_grey_levels_have_no_other_classes_at_boundaries():
    rng = np.random.default_rng(0)
    truth = np.kron(rng.integers(1, 7, (10, 10)), np.ones((32, 32), int)).astype(np.uint8)
    image = rng.normal(ndimage.gaussian_filter(40.0 * truth, 0.8), 4)
    assert np.mean(train(image, draw_strokes(truth, 400)).predict(image) == truth) > 0.93


def test_decisions_are_reported_and_stored(tmp_path):
    sample = samples.textures()
    operator = train(sample.image, sample.strokes)
    operator.save(tmp_path / "a.wop")
    decisions = load(tmp_path / "a.wop").decisions
    assert decisions == operator.decisions
    assert decisions.held_out_errors["level"] > 0.3 > decisions.held_out_errors["context"]
    assert decisions.smoothing >= 4
    assert decisions.describe()["Absolute channels"] == "none"
    classic_decisions = train(sample.image, sample.strokes, method=SingleWindow(size=3)).decisions
    assert list(classic_decisions.describe()) == ["Scale", "Absolute channels"]


def test_narrow_gap_is_preserved_with_one_stroke_per_uniform_class():
    image = render_fluorescence(600 * (np.indices((200, 200))[1] < 100))
    labels = np.zeros(image.shape, np.uint8)
    labels[90:110, 45:50] = 2
    labels[90:110, 145:150] = 1
    is_gap = np.abs(np.indices((200, 200))[1] - 100) < 4
    assert np.mean(train(image, labels).predict(render_fluorescence(600 * ~is_gap, 1))[is_gap] == 1) > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_edge_lies_midway_between_classes_whose_strokes_avoid_it(seed):
    ramp = np.clip((np.indices((100, 200))[1] - 80) / 40, 0, 1)
    image = np.random.default_rng(seed).normal(100 * ramp, 1)
    labels = np.zeros(image.shape, np.uint8)
    labels[::10, :60] = 1
    labels[::10, 140:] = 2
    is_second_class = train(image, labels, seed=seed).predict(image) == 2
    assert np.abs(is_second_class.sum(axis=1) - 100).max() <= 4


def test_random_differences_between_high_errors_do_not_select_level_or_oriented_features(monkeypatch):
    """Corrections raise all held-out errors like this."""
    set_held_out_errors(monkeypatch, LEVEL=0.25, LOCAL=0.3, CONTEXT=0.33, ORIENTED=0.27)
    image, truth = make_cells(0)
    assert train(image, draw_strokes(truth)).decisions.features == "context"


def test_equal_moderate_errors_select_level_for_strokes_but_not_for_exact_outlines(monkeypatch):
    set_held_out_errors(monkeypatch, LEVEL=0.07, LOCAL=0.07, CONTEXT=0.07, ORIENTED=0.07)
    image, truth = make_cells(0)
    strokes = draw_strokes(truth)
    instances, _ = ndimage.label(truth == 2)
    examples = instances * (instances <= 5)
    assert train(image, strokes).decisions.features == "level"
    assert train(image, np.where(examples > 0, 2, strokes), objects=examples).decisions.features == "context"
    assert train(image, truth).decisions.features == "oriented"


def test_slightly_better_local_features_do_not_replace_the_level_of_an_absolute_channel(monkeypatch):
    set_held_out_errors(monkeypatch, LEVEL=0.076, LOCAL=0.06, CONTEXT=0.07)
    image, truth = SCENES["level"]
    decisions = train(image, draw_strokes(truth)).decisions
    assert decisions.absolute_channels
    assert decisions.features == "level"


def test_level_is_selected_if_it_suffices_although_context_has_no_error(monkeypatch):
    """Context fits the edges of a few isolated objects exactly, and then fails on crowded ones."""
    set_held_out_errors(monkeypatch, LEVEL=0.022, LOCAL=0.015, CONTEXT=0)
    image, truth = make_cells(0)
    assert train(image, draw_strokes(truth)).decisions.features == "level"


def test_feature_costs_reduce_the_feature_maps_at_equal_accuracy(monkeypatch):
    image, truth = make_blobs((256, 256), noise=250)

    def measure_operator():
        operator = train(image, draw_strokes(truth))
        feature_maps = {(point.plane, point.size) for window in operator.windows for point in window.points}
        return len(feature_maps), np.mean(operator.predict(image) == truth)

    map_count, accuracy = measure_operator()
    monkeypatch.setattr(feature_costs, "MAP_COST", 0.0)
    free_map_count, free_accuracy = measure_operator()
    assert map_count < 0.85 * free_map_count
    assert accuracy > free_accuracy - 0.01


def test_most_windows_need_no_full_resolution_at_equal_accuracy(monkeypatch):
    image, truth = make_blobs((256, 256), noise=250)

    def measure_operator():
        operator = train(image, draw_strokes(truth))
        is_fine = [any(point.size <= 3 for point in window.points) for window in operator.windows if window.level == 2]
        return np.mean(is_fine), np.mean(operator.predict(image) == truth)

    fine_fraction, accuracy = measure_operator()
    monkeypatch.setattr(feature_costs, "FINE_WINDOW_COST", 0.0)
    free_fine_fraction, free_accuracy = measure_operator()
    assert fine_fraction < 0.6 * free_fine_fraction
    assert accuracy > free_accuracy - 0.01


def test_first_windows_use_level_alone_if_it_nearly_suffices(monkeypatch):
    set_held_out_errors(monkeypatch, LEVEL=0.04, LOCAL=0.04, CONTEXT=0.02)
    image, truth = make_cells(0)
    model = train(image, draw_strokes(truth)).model
    feature_sets = FEATURE_SETS[model.points[model.first_stage_size :, :, FEATURE_MAP]]
    level_count = len(feature_sets) // 4
    assert feature_sets[:level_count].max() == FeatureSet.LEVEL
    assert feature_sets[level_count:].max() == FeatureSet.CONTEXT


@pytest.mark.parametrize(("context_error", "expected_sigma"), [(0.03, 8), (0.1, 16)])
def test_widest_smoothing_requires_a_high_held_out_error(context_error, expected_sigma, monkeypatch):
    set_held_out_errors(monkeypatch, LEVEL=0.5, LOCAL=0.3, CONTEXT=context_error, ORIENTED=context_error)
    sample = samples.textures()
    assert train(sample.image, sample.strokes).decisions.smoothing == expected_sigma


def test_small_cells_survive_training_on_large_ones_if_level_nearly_suffices(monkeypatch):
    set_held_out_errors(monkeypatch, LEVEL=0.045, LOCAL=0.04, CONTEXT=0.025)
    image, truth = make_blobs((320, 320), sigma=35)
    operator = train(image, draw_strokes(truth))
    y, x = np.indices(image.shape)
    distances = np.hypot(y % 40 - 20, x % 40 - 20)
    predicted = operator.predict(np.random.default_rng(0).normal(50 + 120 * (distances < 6), 6), report=lambda _: None)
    assert operator.decisions.smoothing <= 1
    assert np.mean(predicted[distances < 4] == 2) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_one_short_stroke_for_each_phase_suffices(seed):
    image, truth = make_phases(seed, (0.3, 0.4, 0.3))
    operator = train(image, draw_bars(truth, seed, count=1, length=12, width=5))
    image, truth = make_phases(seed + 10, (0.8, 0.1, 0.1))
    assert operator.decisions.features == "level"
    assert np.mean(operator.predict(image) == truth) > 0.95


@pytest.mark.parametrize(("local_error", "is_wide"), [(0.04, False), (0.08, True)])
def test_local_error_that_overshooting_strokes_explain_gets_no_wide_smoothing(local_error, is_wide, monkeypatch):
    set_held_out_errors(monkeypatch, LEVEL=0.2, LOCAL=local_error, CONTEXT=0.02, ORIENTED=0.02)
    image, truth = make_wound(0, 140)
    assert (train(image, draw_strokes(truth)).decisions.smoothing >= 4) == is_wide
