"""The window searches: SFFS, forward selection, and branch and bound."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.models.classic.fit import forward_selection
from napari_woperator.compute.models.classic.fit.branch_and_bound import run_branch_and_bound
from napari_woperator.compute.models.classic.fit.entropy import EntropyCriterion, find_first_minimum
from napari_woperator.compute.models.classic.fit.forward_selection import select_forward, select_top_points
from napari_woperator.compute.models.classic.fit.partition import Partition
from napari_woperator.compute.models.classic.fit.sffs import run_sffs

POINT_COUNT = 7


@st.composite
def generate_criterion(draw):
    """Generate a criterion whose class is a noisy modular sum of a random subset of the points."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    level_count = draw(st.integers(2, 3))
    sample_count = draw(st.integers(5, 300))
    class_count = draw(st.integers(2, 3))
    alpha = draw(st.sampled_from([0, 0.2, 1, 5]))
    patterns = rng.integers(level_count, size=(POINT_COUNT, sample_count))
    is_relevant = rng.random(POINT_COUNT) < 0.5
    noise = rng.random(sample_count) < 0.1
    targets = (patterns[is_relevant].sum(axis=0) + noise) % class_count
    return EntropyCriterion(patterns, targets, level_count, alpha)


def remove_penalty(criterion):
    return EntropyCriterion(criterion.patterns, criterion.targets, criterion.level_count, alpha=0)


def extract_impure_cells(criterion, partition, max_count):
    """Return the result of `_copy_impure_cells` as a `Partition`."""
    arrays = (partition.order, partition.cell_ids, partition.cell_starts)
    out = np.zeros((3, criterion.sample_count + 1), np.uint32)
    cell_count = forward_selection._copy_impure_cells(criterion.targets, arrays, partition.cell_count, max_count, out)
    order, cell_ids, cell_starts = out
    sample_count = cell_starts[cell_count]
    return Partition(partition.points, order[:sample_count], cell_ids[:sample_count], cell_starts[: cell_count + 1])


def list_cells(partition):
    return [partition.order[start:stop].tolist() for start, stop in itertools.pairwise(partition.cell_starts)]


def test_sffs_removes_point_that_later_points_make_redundant():
    rng = np.random.default_rng(0)
    first, second, irrelevant = rng.random((3, 1000)) < 0.4
    targets = first ^ second
    noisy_targets = targets ^ (rng.random(1000) < 0.2)
    patterns = np.array([noisy_targets, first, second, irrelevant])
    criterion = EntropyCriterion(patterns, targets.astype(int), level_count=2, alpha=1)
    assert select_forward(criterion, 3)[0] == 0
    assert set(run_sffs(criterion, 4).best_window) == {1, 2}


@given(generate_criterion())
def test_sffs_reports_entropy_of_best_window_of_each_size(criterion):
    result = run_sffs(criterion, POINT_COUNT)
    assert [len(set(window)) for window in result.windows] == list(range(len(result.entropies)))
    assert result.entropies == pytest.approx(criterion.evaluate_windows(result.windows))
    assert result.best_entropy == pytest.approx(min(result.entropies[1:]))
    total_gain = criterion.compute_gains(result.best_window).sum()
    assert total_gain == pytest.approx(criterion.class_entropy - result.best_entropy)


def test_sffs_entropy_curve_is_u_shaped():
    rng = np.random.default_rng(0)
    patterns = rng.integers(2, size=(20, 500))
    targets = (patterns[:3].sum(axis=0) > 1) ^ (rng.random(500) < 0.05)
    result = run_sffs(EntropyCriterion(patterns, targets.astype(int), level_count=2, alpha=1), 20)
    assert set(result.best_window[:3]) == {0, 1, 2}
    differences = np.diff(result.entropies)
    best_size = len(result.best_window)
    assert (differences[:best_size] < 0).all()
    assert (differences[best_size:] > 0).all()
    assert best_size < len(differences) < 15


def test_sffs_breaks_ties_by_lowest_point_index():
    targets = np.arange(20) % 2
    patterns = np.array([np.zeros_like(targets), targets, 1 - targets])
    assert run_sffs(EntropyCriterion(patterns, targets, level_count=2, alpha=1), 3).best_window == (1,)


def test_forward_selection_stops_at_zero_entropy_and_top_points_continue():
    targets = np.arange(20) % 2
    patterns = np.array([np.zeros_like(targets), targets * (np.arange(20) > 4), targets])
    criterion = EntropyCriterion(patterns, targets, level_count=2, alpha=0)
    assert select_forward(criterion, 3) == (2,)
    assert select_top_points(criterion, 3) == (2, 1, 0)


@given(generate_criterion(), st.integers(0, 2), st.sampled_from([0, 2**26]))
def test_forward_selection_adds_best_point_at_each_step(criterion, initial_size, work_per_call):
    criterion = remove_penalty(criterion)
    expected = list(range(initial_size))
    while len(expected) < 5 and (not expected or criterion.evaluate_window(expected) > 1e-12):
        entropies = [
            np.inf if point in expected else criterion.evaluate_window([*expected, point])
            for point in range(POINT_COUNT)
        ]
        expected.append(find_first_minimum(entropies))
    with mock.patch.object(forward_selection, "WORK_PER_CALL", work_per_call):
        assert select_forward(criterion, 5, initial_size) == tuple(expected)


@given(generate_criterion(), st.integers(1, 4))
def test_omitting_pure_cells_preserves_extension_entropies(criterion, max_count):
    criterion = remove_penalty(criterion)
    partition = criterion.partition_samples([0, 1])
    expected, _ = criterion.evaluate_extensions(partition)
    actual, _ = criterion.evaluate_extensions(extract_impure_cells(criterion, partition, criterion.sample_count))
    assert actual == pytest.approx(expected)

    impure_cells = [cell for cell in list_cells(partition) if len(set(criterion.targets[cell])) > 1]
    copied_cells = list_cells(extract_impure_cells(criterion, partition, max_count))
    assert len(copied_cells) == min(max_count, len(impure_cells))
    assert all(cell in impure_cells for cell in copied_cells)


def test_forward_selection_respects_max_scored_cells():
    # Point 0 splits the samples into two cells. Point 1 determines the class in the small one, point 2 in the large.
    targets = np.arange(40) % 2
    in_large_cell = np.arange(40) >= 10
    patterns = np.array([in_large_cell, targets * ~in_large_cell, targets * in_large_cell])
    criterion = EntropyCriterion(patterns, targets, level_count=2, alpha=0)
    assert select_forward(criterion, 2, initial_size=1) == (0, 2)
    assert select_forward(criterion, 2, initial_size=1, max_scored_cells=1) == (0, 1)


@given(generate_criterion(), st.integers(1, POINT_COUNT))
def test_branch_and_bound_equals_exhaustive_search(criterion, max_size):
    windows = [window for size in range(1, max_size + 1) for window in itertools.combinations(range(POINT_COUNT), size)]
    best_window = run_branch_and_bound(criterion, max_size).best_window
    assert len(best_window) <= max_size
    assert criterion.evaluate_window(best_window) == pytest.approx(min(criterion.evaluate_windows(windows)), abs=1e-9)


def test_branch_and_bound_continues_after_criterion_increases():
    patterns = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [1, 2, 5, 2], axis=1)
    criterion = EntropyCriterion(patterns, patterns[0] ^ patterns[1], level_count=2, alpha=1)
    assert max(criterion.evaluate_windows([(0,), (1,)])) > criterion.class_entropy
    assert run_branch_and_bound(criterion, 2).best_entropy == pytest.approx(0)


def test_branch_and_bound_finds_parity_that_sffs_misses():
    patterns = np.random.default_rng(0).integers(2, size=(16, 300))
    relevant_points = [2, 4, 7, 9, 11]
    criterion = EntropyCriterion(patterns, patterns[relevant_points].sum(axis=0) % 2, level_count=2, alpha=1)
    assert run_sffs(criterion, 5).best_entropy > 0.5
    assert set(run_branch_and_bound(criterion, 5).best_window) == set(relevant_points)


def test_branch_and_bound_rejects_infeasible_search():
    rng = np.random.default_rng(0)
    criterion = EntropyCriterion(rng.integers(2, size=(49, 3000)), rng.integers(2, size=3000), level_count=2, alpha=1)
    with pytest.raises(ValueError, match="49 points on 3000 samples"):
        run_branch_and_bound(criterion, 32)
