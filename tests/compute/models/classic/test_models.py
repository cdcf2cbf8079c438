"""The single-window and two-level methods, tested through `train`."""

from dataclasses import replace
from functools import cache

import numba
import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import Cancelled, SingleWindow, TwoLevel, evaluate, load, train
from napari_woperator.compute.data.boxes import get_full_box
from napari_woperator.compute.models.classic import quantisation, table
from napari_woperator.compute.models.classic.fit import first_level, single_window
from napari_woperator.samples import draw_strokes, noisy_pair, textures
from tests.scenes import make_cells, make_phases

STRATEGY_NAMES = ("entropy", "parity", "interaction", "random")
SMALL_METHODS = [SingleWindow(size=3, quantisation="window", mode_filters=(5, 3)), TwoLevel(size=3, count=3, points=8)]
EXTREME_VALUES_BY_DTYPE_KIND = {
    "b": [0, 1],
    "f": [np.nan, -1, 1e30],
    "u": [0, 1, 2**63, 2**64 - 1],
    "i": [-32768, -1, 0, 2, 32767],
}

parametrize_small_methods = pytest.mark.parametrize("method", SMALL_METHODS, ids=lambda method: method.name)


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def read_at_offset(image, offset):
    """Return the value at `offset` from each pixel of `image`, with symmetric padding."""
    return ndimage.shift(image, np.negative(offset), order=0, mode="reflect")


def make_xor_scene(seed):
    """Return a binary image, and the XOR of the pixels at the offsets (0, 2) and (-1, 0)."""
    image = make_noise(80, 80, seed=seed) < 0.5
    return image, read_at_offset(image, (0, 2)) ^ read_at_offset(image, (-1, 0))


def make_dilation_scene(seed):
    """Return a sparse binary image, and its dilation by a 5 × 5 box."""
    image = make_noise(60, 60, seed=seed) < 0.03
    return image, ndimage.maximum_filter(image, 5)


def compute_error_rate(operator, image, truth):
    return np.mean(operator.predict(image) != truth)


def compute_test_error(method, train_sample, test_sample):
    """Train on the truth of `train_sample`, and return the error rate on `test_sample`."""
    operator = train(train_sample.image, train_sample.truth, method=method)
    return compute_error_rate(operator, test_sample.image, test_sample.truth)


def get_offsets(window):
    return {point.offset for point in window.points}


def generate_corrupted_arrays(array, rng):
    """Yield variants of `array` with a wrong dtype, shape or order, or with one extreme element."""
    yield array.astype(np.float16)
    yield array[None]
    if array.ndim > 0:
        yield from (array[:0], array[1:], array[..., 1:], np.concatenate([array, array]), array[::-1])
    for value in EXTREME_VALUES_BY_DTYPE_KIND[array.dtype.kind] * 4:
        corrupted = array.copy()
        corrupted.flat[rng.integers(array.size)] = value
        yield corrupted


@cache
def compile_with_bounds_checks(function):
    return numba.njit(boundscheck=True, error_model="numpy")(function)


@pytest.mark.slow
def test_single_window_segments_textures_and_benefits_from_mode_filters():
    samples = (textures(0), textures(1))
    filtered_error = compute_test_error(SingleWindow(share=0.2), *samples)
    unfiltered_error = compute_test_error(SingleWindow(share=0.2, mode_filters=()), *samples)
    assert filtered_error < 0.25
    assert unfiltered_error > 1.5 * filtered_error


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGY_NAMES)
def test_two_level_denoises_better_with_several_windows_than_with_one(strategy):
    samples = (noisy_pair(0), noisy_pair(1))
    single_error = compute_test_error(TwoLevel(size=7, windows=strategy, points=9, count=1, share=0.1), *samples)
    combined_error = compute_test_error(TwoLevel(size=7, windows=strategy, points=9, count=8, share=0.1), *samples)
    assert combined_error < 0.8 * single_error < 0.1


@pytest.mark.parametrize(
    "method",
    [
        SingleWindow(size=5, search="exact", mode_filters=(), share=0.02),
        TwoLevel(size=7, windows="parity"),
        TwoLevel(size=7, windows="interaction"),
    ],
)
def test_train_recovers_xor_of_two_pixels(method):
    operator = train(*make_xor_scene(0), method=method, zero_is_class=True)
    assert get_offsets(operator.windows[0]) == {(0, 0, 2), (0, -1, 0)}
    assert compute_error_rate(operator, *make_xor_scene(1)) == 0


@pytest.mark.parametrize("method", [SingleWindow(size=3, mode_filters=()), TwoLevel(size=3, count=3)])
def test_window_extends_along_z_unless_per_slice(method):
    image = make_noise(12, 20, 20) < 0.5
    labels = 1 + read_at_offset(image, (1, 0, 0))
    operator = train(image, labels, method=method)
    assert get_offsets(operator.windows[0]) == {(1, 0, 0)}
    assert compute_error_rate(operator, image, labels) == 0
    per_slice_operator = train(image, labels, method=method.model_copy(update={"per_slice": True}))
    assert per_slice_operator.model.halo == (0, 1, 1)


def test_window_and_filter_radii_follow_spacing():
    image = make_noise(6, 20, 20)
    operator = train(image, 1 + (image > 0.5), spacing=(3, 1, 2), method=SingleWindow(size=9, mode_filters=(13, 3)))
    assert operator.reach == (1, 4, 2)
    assert operator.model.filter_radii.tolist() == [[2, 6, 3], [0, 1, 1]]


@pytest.mark.parametrize("method", [SingleWindow(size=3, quantisation="fixed", mode_filters=()), TwoLevel(size=3)])
@pytest.mark.parametrize(
    ("axes", "shape", "channel_axis"), [("YXS", (40, 40, 3), 2), ("CYX", (5, 40, 40), 0)], ids=["rgb", "channels"]
)
def test_train_selects_channel_that_determines_class(method, axes, shape, channel_axis):
    image = np.floor(4 * make_noise(*shape))
    labels = 1 + image.take(2, axis=channel_axis)
    operator = train(image, labels, axes=axes, method=method.model_copy(update={"share": 0.9}))
    assert operator.windows[0].points[0].channel == 2
    flipped_image = np.flip(image, axis=(axes.index("Y"), axes.index("X")))
    assert compute_error_rate(operator, flipped_image, np.flip(labels)) < 0.01


@pytest.mark.parametrize("method_class", [SingleWindow, TwoLevel])
def test_selected_points_lie_inside_footprint(method_class):
    image = make_noise(30, 30)
    footprint = [[1, 0, 0, 0, 0], [0, 0, 0, 0, 1], [0, 1, 0, 0, 0]]
    operator = train(image, 1 + (image > 0.5), method=method_class(footprint=footprint))
    assert set().union(*map(get_offsets, operator.windows)) <= {(0, -1, -2), (0, 0, 2), (0, 1, -1)}
    assert operator.reach == (0, 1, 2)


def test_second_level_combines_user_defined_windows():
    """Each window contains one of the two relevant pixels, so only the second level can learn their conjunction."""
    image = make_noise(60, 60) < 0.8
    labels = read_at_offset(image, (0, 2)) & read_at_offset(image, (-1, 0))
    method = TwoLevel(windows=[[[0, 0, 0, 1, 1]], [[1], [0], [0]]], count=1, points=1)
    operator = train(image, labels, method=method, zero_is_class=True)
    offsets = sorted(sorted(get_offsets(window)) for window in operator.windows)
    assert offsets == [[(0, -1, 0)], [(0, 0, 1), (0, 0, 2)]]
    assert compute_error_rate(operator, image, labels) == 0


def test_second_level_gains_nothing_from_overfitted_tables():
    random_labels = 1 + (make_noise(60, 60, seed=1) < 0.5)
    operator = train(make_noise(60, 60), random_labels, method=TwoLevel(size=5, count=3))
    assert all(sum(point.gain for point in window.points) > 0.95 for window in operator.windows)
    assert operator.curve.entropy[-1] > 0.99


def test_two_level_retains_most_informative_tests_at_limit(monkeypatch):
    monkeypatch.setattr(first_level, "MAX_TEST_COUNT", 4)
    image = make_noise(40, 40) < 0.5
    labels = 1 + read_at_offset(image, (-3, -3))
    operator = train(image, labels, method=TwoLevel(size=7))
    assert compute_error_rate(operator, image, labels) == 0


def test_table_counts_all_samples_when_search_uses_subset(monkeypatch):
    monkeypatch.setattr(single_window, "MAX_PATTERN_VALUES", 900)
    labels = 1 + (make_noise(50, 50, seed=1) < 0.3)
    operator = train(make_noise(50, 50), labels, method=SingleWindow(size=3))
    root_probabilities = operator.model.node_probabilities[0]
    assert root_probabilities[1] == pytest.approx(np.mean(labels == 2))


def test_auto_alpha_selects_larger_window_for_sparse_patterns():
    def train_operator(alpha):
        method = SingleWindow(size=5, alpha=alpha, mode_filters=())
        return train(*make_dilation_scene(0), method=method, zero_is_class=True)

    default_operator = train_operator(1)
    auto_operator = train_operator("auto")
    assert auto_operator.model.alpha < 1
    assert len(auto_operator.windows[0].points) > len(default_operator.windows[0].points)
    test_scene = make_dilation_scene(1)
    assert compute_error_rate(auto_operator, *test_scene) < compute_error_rate(default_operator, *test_scene) / 2


def test_unobserved_pattern_is_ignored_by_mode_filter_and_falls_back_to_prefix():
    image = np.zeros((20, 40), bool)
    image[:, 10:] = True
    labels = np.zeros(image.shape, int)
    labels[:2, 0] = 1
    labels[:10, 1] = 2
    labels[0, 2] = 1
    operator = train(image, labels, method=SingleWindow(size=1, mode_filters=(5,)))
    assert not operator.explain(image, (5, 30)).votes[0].is_observed
    assert (operator.predict(image) == 2).all()
    probabilities = operator.predict_proba(image)
    assert probabilities[5, 11].tolist() == [0, 1]  # only the pixels left of the edge are counted
    assert probabilities[5, 12] == pytest.approx([3 / 13, 10 / 13])


@pytest.mark.parametrize(
    "method", [*SMALL_METHODS, SingleWindow(alpha=0, mode_filters=()), SingleWindow(alpha=0, mode_filters=(3,))]
)
def test_probabilities_are_consistent_with_labels(method):
    operator = train(make_noise(30, 30), (5 * make_noise(30, 30, seed=1)).astype(int), method=method)
    image = make_noise(50, 70, seed=2)
    probabilities = operator.predict_proba(image)
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, atol=1e-5)
    np.testing.assert_array_equal(operator.classes[probabilities.argmax(axis=-1)], operator.predict(image))


@parametrize_small_methods
def test_explanation_reports_pattern_under_each_window(method):
    image = make_noise(30, 30) < 0.5
    operator = train(image, 1 + ndimage.median_filter(image, 3), method=method)
    for window, contribution in zip(operator.windows, operator.explain(image, (9, 20)).votes, strict=True):
        offsets = [point.offset for point in window.points]
        assert contribution.pattern == tuple(image[9 + y, 20 + x] for _, y, x in offsets)


@pytest.mark.parametrize(
    "method",
    [
        SingleWindow(),
        SingleWindow(alpha="auto"),
        SingleWindow(search="exact", size=3, quantisation="fixed"),
        *(TwoLevel(size=3, windows=strategy) for strategy in STRATEGY_NAMES),
    ],
)
@pytest.mark.parametrize("image", [np.zeros((1, 2)), make_noise(9, 9)], ids=["constant", "noise"])
def test_train_accepts_one_labelled_pixel_per_class(method, image):
    labels = np.zeros(image.shape, int)
    labels[0, 0] = 3
    labels[-1, -1] = 7
    assert set(np.unique(train(image, labels, method=method).predict(image))) <= {3, 7}


@pytest.mark.parametrize("method", [*SMALL_METHODS, SingleWindow(size=3, alpha="auto")])
def test_progress_is_monotonic_and_can_cancel_training(method):
    image = make_noise(30, 30)
    labels = 1 + (image > 0.5)
    fractions = []
    train(image, labels, method=method, progress=fractions.append)
    assert (np.diff(fractions) > -1e-9).all()
    assert len(set(fractions)) > 5

    def cancel_after_half(fraction):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        train(image, labels, method=method, progress=cancel_after_half)


@pytest.mark.parametrize(
    ("method", "shape", "expected_message"),
    [
        (SingleWindow(size=63), (4, 9, 9), "250047 points"),
        (TwoLevel(size=31), (4, 9, 9), "89373 points"),
        (SingleWindow(mode_filters=(63, 63, 63)), (4, 9, 9), "smaller filters"),
        (SingleWindow(footprint=np.ones((3, 3, 3))), (9, 9), "spans 3 slices"),
        (TwoLevel(windows=[np.ones((15, 15))]), (9, 9), "675 binary tests"),
        (SingleWindow(search="exact"), (60, 60), "exact search"),
    ],
)
def test_train_reports_exceeded_limit(method, shape, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        train(make_noise(*shape), 1 + (make_noise(*shape, seed=1) > 0.5), method=method)


@parametrize_small_methods
def test_save_and_load_preserve_probabilities(method, tmp_path):
    image = make_noise(30, 30)
    operator = train(image, 1 + (image > 0.5), method=method)
    operator.save(tmp_path / "a.wop")
    np.testing.assert_array_equal(load(tmp_path / "a.wop").predict_proba(image), operator.predict_proba(image))


@parametrize_small_methods
def test_corrupted_model_is_rejected_or_stays_in_bounds(method, monkeypatch):
    """The kernels that dereference stored indices are recompiled with bounds checks."""
    image = make_noise(30, 30)
    labels = (4 * make_noise(30, 30, seed=1)).astype(int)
    model = train(image, labels, method=method.model_copy(update={"share": 0.1})).model
    rng = np.random.default_rng(0)
    accepted_models = []
    for name, array in model.get_arrays().items():
        for corrupted_array in generate_corrupted_arrays(array, rng):
            corrupted_model = replace(model, **{name: corrupted_array})
            try:
                corrupted_model.validate(class_count=3, channel_count=1)
            except ValueError:
                continue
            accepted_models.append(corrupted_model)
    assert accepted_models

    kernels = [(table, "_traverse_trie"), (quantisation, "_read_patterns"), (quantisation, "_filter_extrema")]
    for module, name in kernels:
        monkeypatch.setattr(module, name, compile_with_bounds_checks(getattr(module, name).py_func))
    block = image[None, None, :3, :4].astype(np.float32)
    for corrupted_model in accepted_models:
        assert corrupted_model.predict_classes(block, get_full_box((1, 3, 4))).max() < 3
        assert len(corrupted_model.get_table_entries(block, (0, 1, 1))) == len(corrupted_model.windows)


@pytest.mark.parametrize(
    "make_scene", [lambda seed: make_phases(seed, (0.3, 0.4, 0.3)), lambda seed: make_cells(seed, radius=6)]
)
def test_single_window_defaults_segment_classes_that_differ_in_brightness(make_scene):
    image, truth = make_scene(0)
    operator = train(image, draw_strokes(truth), method=SingleWindow())
    image, truth = make_scene(1)
    assert evaluate(operator.predict(image), truth).mean_iou > 0.85


@pytest.mark.parametrize("level_step", [0, 0.5])
def test_single_window_defaults_are_the_settings_of_the_paper_on_textures(level_step):
    sample = textures()
    image = sample.image + level_step * sample.image.std() * sample.truth
    model = train(image, sample.strokes, method=SingleWindow()).model
    assert model.per_window
    assert model.mode_filter_sizes == (15, 13, 11, 9, 7, 5, 3)
