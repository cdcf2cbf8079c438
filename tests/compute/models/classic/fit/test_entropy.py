"""The penalised mean conditional entropy, against its definition and the authors' implementation."""

import itertools
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute import mean_conditional_entropy
from napari_woperator.compute.models.classic.fit import entropy
from napari_woperator.compute.models.classic.fit.entropy import EntropyCriterion

THREE_LEVEL_COUNTS = {
    "00": (2, 1, 0),
    "01": (0, 1, 0),
    "10": (1, 0, 0),
    "12": (0, 2, 1),
    "20": (0, 0, 1),
    "22": (1, 0, 2),
}
# Tuples of a seed, a sample count, a level count and an alpha.
RANDOM_CASES = st.tuples(st.integers(0, 2**32), st.integers(1, 80), st.integers(2, 5), st.sampled_from([0, 0.3, 1, 7]))


def expand_counts(counts_by_pattern):
    """Return patterns and labels that have these class counts for each pattern."""
    patterns = []
    labels = []
    for digits, class_counts in counts_by_pattern.items():
        for label, count in enumerate(class_counts):
            patterns += [[int(digit) for digit in digits]] * count
            labels += [label] * count
    return np.array(patterns), np.array(labels)


def compute_reference_entropy(patterns, labels, level_count, alpha):
    """Evaluate equation 7 literally, as a sum over all possible patterns."""
    sample_count, point_count = patterns.shape
    total = 0
    for pattern in itertools.product(range(level_count), repeat=point_count):
        matching_labels = labels[(patterns == pattern).all(axis=1)]
        class_counts = np.bincount(matching_labels if len(matching_labels) else labels)
        total += scipy.stats.entropy(class_counts, base=2) * (len(matching_labels) + alpha)
    return total / (alpha * level_count**point_count + sample_count)


@pytest.mark.parametrize(
    ("counts", "level_count", "expected"),
    [
        ({"000": (2, 3), "010": (2, 0), "011": (2, 1)}, 2, (0.760964, 0.784403, 0.797424)),
        ({"00": (2, 3), "01": (4, 1)}, 2, (0.846439, 0.856815, 0.864227)),
        ({"000": (1, 0), "001": (1, 0), "010": (0, 1), "011": (0, 1), "100": (0, 2)}, 2, (0, 0.137744, 0.196778)),
        (THREE_LEVEL_COUNTS, 3, (0.434535, 0.459606, 0.473932)),
    ],
)
def test_entropy_matches_authors_implementation(counts, level_count, expected):
    """`expected` comes from DimReduction, whose logarithms have the number of classes as their base."""
    patterns, labels = expand_counts(counts)
    actual = [mean_conditional_entropy(patterns, labels, level_count, alpha) for alpha in (0, 0.5, 1)]
    assert np.divide(actual, math.log2(labels.max() + 1)) == pytest.approx(expected, abs=2e-6)


@given(RANDOM_CASES, st.integers(0, 4))
def test_entropy_equals_sum_over_all_patterns(case, point_count):
    seed, sample_count, level_count, alpha = case
    rng = np.random.default_rng(seed)
    patterns = rng.integers(level_count, size=(sample_count, point_count))
    labels = rng.integers(3, size=sample_count)
    expected = compute_reference_entropy(patterns, labels, level_count, alpha)
    assert mean_conditional_entropy(patterns, labels, level_count, alpha) == pytest.approx(expected, abs=1e-12)


@given(RANDOM_CASES, st.integers(0, 3))
def test_extensions_equal_separate_evaluations_and_respect_lower_bound(case, window_size):
    seed, sample_count, level_count, alpha = case
    rng = np.random.default_rng(seed)
    patterns = rng.integers(level_count, size=(35, sample_count))
    labels = rng.integers(3, size=sample_count)
    criterion = EntropyCriterion(patterns, labels, level_count, alpha)
    partition = criterion.partition_samples(range(window_size))

    entropies, pattern_counts = criterion.evaluate_extensions(partition)

    extended_patterns = [patterns[[*range(window_size), point]].T for point in range(window_size, 35)]
    expected = [mean_conditional_entropy(extended, labels, level_count, alpha) for extended in extended_patterns]
    assert np.isinf(entropies[:window_size]).all()
    assert entropies[window_size:] == pytest.approx(expected)
    lower_bound = criterion.compute_lower_bound(window_size, partition.cell_count)
    assert lower_bound <= min(entropies.min(), criterion.evaluate_partition(partition)) + 1e-12
    if alpha > 0:
        expected_counts = [len(np.unique(extended, axis=0)) for extended in extended_patterns]
        assert pattern_counts[window_size:].tolist() == expected_counts


def test_threaded_evaluation_equals_serial_evaluation(monkeypatch):
    rng = np.random.default_rng(0)
    criterion = EntropyCriterion(rng.integers(3, size=(9, 4000)), rng.integers(4, size=4000), level_count=3, alpha=1)
    partition = criterion.partition_samples(range(6))
    windows = [(0, 1), (2, 3, 4)]
    expected_extensions = criterion.evaluate_extensions(partition)
    expected_entropies = criterion.evaluate_windows(windows)

    monkeypatch.setattr(entropy, "WORK_PER_CHUNK", 500)
    monkeypatch.setattr(entropy, "MIN_THREADED_SAMPLE_COUNT", 1)

    np.testing.assert_allclose(criterion.evaluate_extensions(partition), expected_extensions)
    assert criterion.evaluate_windows(windows) == expected_entropies


@pytest.mark.parametrize("level_count", [2, 256])
def test_thousands_of_points_do_not_overflow_or_exhaust_memory(level_count):
    patterns = np.random.default_rng(0).integers(level_count, size=(40, 3000))
    labels = np.arange(40) % 4
    assert mean_conditional_entropy(patterns, labels, level_count) == pytest.approx(2)
    assert mean_conditional_entropy(patterns, labels, level_count, alpha=0) == 0


def test_entropy_accepts_lists_booleans_and_arbitrary_labels():
    assert mean_conditional_entropy([[True], [True], [False], [False]], [70_000, -1, 5, 5], alpha=0) == 0.5


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (([0, 1], [0, 1]), r"shape .* got \(2,\) and \(2,\)"),
        (([[0], [1]], [0]), r"shape .* got \(2, 1\) and \(1,\)"),
        ((np.empty((0, 2)), []), "one or more"),
        (([[2]], [0]), "0 to 1, got 2"),
        (([[-1]], [0]), "0 to 1, got -1"),
        (([[0.5]], [0]), r"integers .* got 0\.5"),
        (([[0]], [0], 300), "levels .* got 300"),
        (([[0]], [0], 2, -1), "alpha .* got -1"),
        (([[0]], [0], 2, math.nan), "alpha .* got nan"),
    ],
)
def test_entropy_rejects_invalid_input(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mean_conditional_entropy(*arguments)
