"""Strategies that propose the sub-windows of a two-level operator.

A strategy takes a criterion on binary tests, the maximum size of a sub-window and a random number generator. It yields
sub-windows with their most informative tests first, so that a prefix is a good fallback for an unobserved pattern.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ....runtime.rng import RandomState
from .entropy import EntropyCriterion
from .forward_selection import select_forward
from .interaction import cluster_by_interaction
from .parity import choose_pairs, find_parity_sets

SubWindow = tuple[int, ...]
"""Indices of binary tests."""
Strategy = Callable[[EntropyCriterion, int, RandomState], Iterator[SubWindow]]

MAX_SCORED_CELLS = 32
"""The later tests of a sub-window split thousands of small cells. A subset of this size suffices to score them."""


def propose_by_entropy(criterion: EntropyCriterion, max_size: int, rng: RandomState) -> Iterator[SubWindow]:
    """Run forward selection on a random half of the tests. On all tests, it would find the same window every time."""
    tests = _sample_tests(criterion, math.ceil(criterion.point_count / 2), rng)
    yield _select_tests(criterion, tests, max_size)


def propose_by_parity(criterion: EntropyCriterion, max_size: int, rng: RandomState) -> Iterator[SubWindow]:
    """Rank the paper's parity sets by the criterion of their tests, and merge consecutive sets up to `max_size` tests.

    The sets alone are insufficient: a predictable parity need not be informative, and most sets have one or two tests.
    """
    pairs = choose_pairs(criterion.patterns, criterion.targets, rng)
    sets = [np.flatnonzero(mask).tolist() for mask in find_parity_sets(criterion.patterns, criterion.targets, pairs)]
    # With an alpha of 0, the largest sets would rank first merely because they separate all samples.
    penalised = EntropyCriterion(criterion.patterns, criterion.targets, 2, alpha=1, on_pass=criterion.on_pass)
    ranked_sets = [sets[index] for index in np.argsort(penalised.evaluate_windows(sets), kind="stable")]

    tests = ranked_sets[0]
    first_set_size = len(tests)
    for members in ranked_sets[1:]:
        union = list(dict.fromkeys(tests + members))
        if len(union) <= max_size:
            tests = union
        else:
            yield _select_tests(criterion, tests, max_size, first_set_size)
            tests = members
            first_set_size = len(members)
    yield _select_tests(criterion, tests, max_size, first_set_size)


def propose_by_interaction(criterion: EntropyCriterion, max_size: int, rng: RandomState) -> Iterator[SubWindow]:
    """Yield a sub-window for each group of `cluster_by_interaction`, starting with the group's first pair."""
    for group in cluster_by_interaction(criterion.patterns, criterion.targets, max_size):
        yield _select_tests(criterion, group, max_size, min(2, len(group)))


def propose_randomly(criterion: EntropyCriterion, max_size: int, rng: RandomState) -> Iterator[SubWindow]:
    """Yield one sub-window from `max_size` random tests."""
    yield _select_tests(criterion, _sample_tests(criterion, max_size, rng), max_size)


def _sample_tests(criterion: EntropyCriterion, count: int, rng: RandomState) -> list[int]:
    """Draw up to `count` test indices without replacement, in ascending order."""
    return sorted(rng.permutation(criterion.point_count)[:count].tolist())


def _select_tests(criterion: EntropyCriterion, tests: Sequence[int], max_size: int, initial_size: int = 0) -> SubWindow:
    """Run forward selection on `tests`.

    The first `initial_size` tests stay first: the selection would miss tests that are only jointly informative.
    """
    indices = select_forward(criterion.select_points(tests), max_size, initial_size, MAX_SCORED_CELLS)
    return tuple(tests[index] for index in indices)


STRATEGIES: dict[str, Strategy] = {
    "entropy": propose_by_entropy,
    "parity": propose_by_parity,
    "interaction": propose_by_interaction,
    "random": propose_randomly,
}
"""The strategy for each value of `TwoLevel.windows`."""
