"""The parity and interaction strategies, against their definitions."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.models.classic.fit.entropy import EntropyCriterion
from napari_woperator.compute.models.classic.fit.interaction import GroupParities, cluster_by_interaction
from napari_woperator.compute.models.classic.fit.parity import choose_pairs, find_parity_sets
from napari_woperator.compute.models.classic.fit.strategies import STRATEGIES
from napari_woperator.compute.runtime.rng import create_rng


@st.composite
def generate_dataset(draw):
    """Generate correlated binary variables, targets of up to three classes, and pairs of variable indices."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    variable_count = draw(st.integers(2, 8))
    sample_count = draw(st.integers(1, 200))
    patterns = np.cumsum(rng.random((variable_count, sample_count)) < 0.3, axis=0).astype(np.uint8) % 2
    targets = rng.integers(3, size=sample_count)
    pairs = rng.integers(variable_count, size=(60, 2))
    return patterns, targets, pairs


def compute_joint_entropy(*variables):
    counts = np.array(list(Counter(zip(*np.array(variables).tolist(), strict=True)).values()))
    probabilities = counts / counts.sum()
    return -np.sum(probabilities * np.log2(probabilities))


def compute_parity_entropy(patterns, members, targets):
    """Return H(parity of `members` | class)."""
    parity = patterns[members].sum(axis=0) % 2
    return compute_joint_entropy(parity, targets) - compute_joint_entropy(targets)


def compute_mutual_information(variables, targets):
    marginal_entropies = compute_joint_entropy(*variables) + compute_joint_entropy(targets)
    return marginal_entropies - compute_joint_entropy(*variables, targets)


@pytest.mark.slow
@given(generate_dataset())
def test_parity_sets_equal_reference_implementation(dataset):
    patterns, targets, pairs = dataset
    expected = [{variable} for variable in range(len(patterns))]
    for first, second in pairs:
        if first == second:
            continue
        difference = expected[first] ^ expected[second]
        difference_entropy = compute_parity_entropy(patterns, list(difference), targets)
        first_entropy = compute_parity_entropy(patterns, list(expected[first]), targets)
        second_entropy = compute_parity_entropy(patterns, list(expected[second]), targets)
        if difference_entropy < max(first_entropy, second_entropy) - 1e-9:
            worse = second if second_entropy > first_entropy + 1e-9 else first
            expected[worse] = difference
    assert [set(np.flatnonzero(mask)) for mask in find_parity_sets(patterns, targets, pairs)] == expected


@given(generate_dataset())
def test_parity_steps_preserve_information_and_never_increase_entropy(dataset):
    patterns, targets, pairs = dataset
    stages = [find_parity_sets(patterns, targets, pairs[:step_count]) for step_count in (0, 5, 20, 60)]
    entropies = [[compute_parity_entropy(patterns, mask, targets) for mask in sets] for sets in stages]
    assert (np.diff(entropies, axis=0) < 1e-9).all()
    sets = stages[-1]
    assert round(np.linalg.det(sets)) % 2 == 1  # invertible over GF(2), hence distinct, non-empty and covering
    parities = sets.astype(int) @ patterns % 2
    assert compute_joint_entropy(*parities, targets) == pytest.approx(compute_joint_entropy(*patterns, targets))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("xor_variables", "probabilities"), [([3, 11], [0.5, 0.5]), ([2, 7, 13], [0.15, 0.3, 0.5])])
def test_parity_sets_contain_xor_variables(seed, xor_variables, probabilities):
    rng = np.random.default_rng(seed)
    patterns = rng.integers(2, size=(16, 4000), dtype=np.uint8)
    patterns[xor_variables] = (rng.random((4000, len(xor_variables))) < probabilities).T
    targets = (patterns[xor_variables].sum(axis=0) + (rng.random(4000) < 0.02)) % 2
    sets = find_parity_sets(patterns, targets, choose_pairs(patterns, targets, create_rng(seed)))
    assert xor_variables in [np.flatnonzero(mask).tolist() for mask in sets]


@given(generate_dataset())
def test_interaction_information_equals_definition_after_merge(dataset):
    patterns, targets, _ = dataset
    parities = GroupParities(patterns, targets)
    parities.merge_groups(0, 1)
    merged = patterns[0] ^ patterns[1]
    expected = [
        compute_mutual_information([merged, partner], targets)
        - compute_mutual_information([merged], targets)
        - compute_mutual_information([partner], targets)
        for partner in patterns[1:]
    ]
    assert parities.compute_interactions(0, np.arange(1, len(patterns))) == pytest.approx(expected, abs=1e-9)


@given(generate_dataset(), st.integers(1, 5))
def test_interaction_groups_form_partition_with_no_further_merge(dataset, max_size):
    patterns, targets, _ = dataset
    groups = cluster_by_interaction(patterns, targets, max_size)
    assert sorted(itertools.chain(*groups)) == list(range(len(patterns)))
    assert max(map(len, groups)) <= max_size
    assert all(len(first) + len(second) > max_size for first, second in itertools.combinations(groups, 2))


@pytest.mark.parametrize("strategy_name", ["parity", "interaction"])
def test_strategy_proposes_xor_variables_first(strategy_name):
    patterns = np.random.default_rng(0).integers(2, size=(25, 3000))
    criterion = EntropyCriterion(patterns, patterns[4] ^ patterns[19], level_count=2, alpha=0)
    windows = STRATEGIES[strategy_name](criterion, 20, create_rng(0))
    assert sorted(next(windows)) == [4, 19]
