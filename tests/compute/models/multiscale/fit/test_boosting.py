import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from napari_woperator.compute.models.multiscale.fit import splitting
from napari_woperator.compute.models.multiscale.fit.boosting import BoostingSchedule, allocate_values, boost_windows
from napari_woperator.compute.models.multiscale.lookup import LOGIT_SCALE


@given(st.integers(0, 2**16))
def test_entropy_of_each_fold_uses_counts_of_other_fold(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(-9, 9, 200, np.int8)
    patterns, folds, answers = rng.integers([[3], [2], [2]], size=(3, 200))
    extended_patterns = 2 * patterns + (values > 2)
    is_counted = (extended_patterns == extended_patterns[:, None]) & (folds != folds[:, None])
    agreeing_counts = (is_counted & (answers == answers[:, None])).sum(axis=1)
    probabilities = (agreeing_counts + splitting.PSEUDO_COUNT) / (is_counted.sum(axis=1) + 2 * splitting.PSEUDO_COUNT)
    bins = (8 * patterns + 2 * folds + answers).astype(np.uint32)
    sample_indices = np.arange(200, dtype=np.uint32)
    actual = splitting._compute_entropy(values, np.int8(2), sample_indices, bins, 3, splitting.build_log_table(200))
    assert actual == pytest.approx(-np.log2(probabilities).mean())


@pytest.mark.parametrize("class_count", [2, 4])
def test_boosting_selects_informative_candidates_and_reports_true_entropy(class_count):
    rng = np.random.default_rng(0)
    values = rng.integers(-100, 100, (12, 1000), np.int8)
    targets = (((values[3] > 10) + 2 * (values[8] > -20)) % class_count).astype(np.uint8)
    schedule = BoostingSchedule(
        window_count=30, point_count=4, trial_count=12, batch_size=400, draw_count=512, learning_rate=0.3, l2_penalty=4
    )
    groups = rng.integers(splitting.GROUP_COUNT, size=1000, dtype=np.uint8)
    padded_values = allocate_values(12, 1000)
    padded_values[:, :1000] = values
    weights = np.ones(1000, np.float32)
    windows = boost_windows(
        padded_values, schedule.draw_trials(np.ones(12), rng), targets, weights, groups, class_count, schedule, rng
    )

    bits = values[windows.candidate_indices] > windows.thresholds[..., None]
    patterns = np.einsum("wpn,p->wn", bits, [8, 4, 2, 1])
    log_odds = np.take_along_axis(windows.tables, patterns[:, None], axis=2).sum(axis=0) / LOGIT_SCALE
    probabilities = special.softmax(np.vstack([np.zeros(1000), log_odds]), axis=0)
    assert np.mean(probabilities.argmax(axis=0) == targets) > 0.98
    expected_entropy = -np.log2(probabilities[targets, range(1000)]).mean()
    assert np.log2(class_count) - windows.gains.sum() == pytest.approx(expected_entropy, abs=1e-3)
    assert np.bincount(windows.candidate_indices.ravel(), windows.gains.ravel()).argmax() in (3, 8)
    np.testing.assert_array_equal(windows.is_observed, [np.isin(range(16), row) for row in patterns])
