"""Fitting and look-up of the tables of both levels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.models.classic.fit.counting import fit_table
from napari_woperator.compute.models.classic.fit.two_level import fit_second_level


def compute_reference_entry(patterns, targets, query, shrinkage):
    """Return the probabilities of three classes under the longest observed prefix, and whether it is a leaf."""
    is_match = np.ones(len(targets), bool)
    probabilities = np.bincount(targets, minlength=3) / len(targets)
    for values, query_value in zip(patterns, query, strict=True):
        if shrinkage and len(set(targets[is_match])) == 1:
            break
        is_match &= values == query_value
        if not is_match.any():
            return probabilities, False
        class_counts = np.bincount(targets[is_match], minlength=3)
        probabilities = (class_counts + shrinkage * probabilities) / (is_match.sum() + shrinkage)
    return probabilities, True


@given(
    seed=st.integers(0, 2**32),
    level_count=st.sampled_from([2, 3, 64]),
    point_count=st.integers(1, 20),
    sample_count=st.integers(1, 200),
    shrinkage=st.sampled_from([0, 0.5]),
)
def test_lookup_equals_counts_under_longest_observed_prefix(seed, level_count, point_count, sample_count, shrinkage):
    rng = np.random.default_rng(seed)
    patterns = rng.integers(level_count, size=(point_count, sample_count), dtype=np.uint8)
    targets = rng.integers(3, size=sample_count, dtype=np.uint8)
    table = fit_table(patterns, targets, level_count, class_count=3, shrinkage=shrinkage)
    table.validate()
    queries = patterns.take(rng.integers(sample_count, size=30), axis=1)
    queries[rng.random(queries.shape) < 0.5 / point_count] = level_count - 1
    queries = queries.repeat(rng.integers(1, 3, size=30), axis=1)  # repeated patterns take a fast path
    for query, node in zip(queries.T, table.find_nodes(queries), strict=True):
        expected_probabilities, is_observed = compute_reference_entry(patterns, targets, query, shrinkage)
        assert table.probabilities[node] == pytest.approx(expected_probabilities, abs=1e-6)
        assert table.is_leaf[node] == is_observed


def test_fit_table_counts_only_sample_indices():
    patterns = np.uint8([[0, 0, 1]])
    targets = np.uint8([0, 1, 1])
    table = fit_table(patterns, targets, level_count=2, class_count=2, sample_indices=np.array([0]))
    _, probabilities, _ = table.get_entry(np.array([0]))
    assert probabilities.tolist() == [1, 0]
    _, _, is_observed = table.get_entry(np.array([1]))
    assert not is_observed


def test_fit_table_drops_points_beyond_max_entry_count():
    rng = np.random.default_rng(0)
    patterns = rng.integers(2, size=(20, 500), dtype=np.uint8)
    targets = rng.integers(2, size=500, dtype=np.uint8)
    table = fit_table(patterns, targets, level_count=2, class_count=2, max_entry_count=100)
    assert table.point_count == 4
    expected = fit_table(patterns[:4], targets, level_count=2, class_count=2)
    np.testing.assert_array_equal(table.probabilities, expected.probabilities)


def test_second_level_learns_xor_of_outputs():
    outputs = np.random.default_rng(0).integers(2, size=(2, 400), dtype=np.uint8)
    targets = outputs[0] ^ outputs[1]
    second_level = fit_second_level(outputs, targets, class_count=2)
    np.testing.assert_array_equal(second_level.predict_classes(outputs), targets)


def test_second_level_uses_naive_bayes_for_unobserved_pattern():
    """A fallback to the longest prefix would follow the first operator, which is in the minority here."""
    targets = np.arange(300).astype(np.uint8) % 3
    second_level = fit_second_level(np.tile(targets, (5, 1)), targets, class_count=3)
    unobserved_outputs = np.uint8([[0, 2, 2, 1, 2], [1, 0, 0, 0, 0]]).T.copy()
    probabilities = second_level.predict_probabilities(unobserved_outputs)
    assert second_level.predict_classes(unobserved_outputs).tolist() == [2, 0]
    assert probabilities.argmax(axis=1).tolist() == [2, 0]
    assert probabilities.sum(axis=1) == pytest.approx(1)
