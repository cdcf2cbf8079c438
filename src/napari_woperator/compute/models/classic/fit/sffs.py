"""Sequential floating forward selection (SFFS), after Pudil, Novovičová and Kittler."""

import math

import numpy as np
from numpy.typing import NDArray

from .entropy import ENTROPY_TOLERANCE, EntropyCriterion, find_first_minimum

LOOKAHEAD_SIZE = 3
"""Number of points by which the search may exceed the best window. An XOR of three has no gain until its last point."""


class SearchResult:
    """The best window found for each size.

    Parameters
    ----------
    class_entropy : float
        The criterion of the empty window, in bits.

    Attributes
    ----------
    windows : list of tuple of int
        The best window of each size, starting with the empty one.
    entropies : list of float
        The criterion of each of `windows`: the U-curve of the paper.
    """

    def __init__(self, class_entropy: float) -> None:
        self.windows: list[tuple[int, ...]] = [()]
        self.entropies = [class_entropy]

    def update(self, window: tuple[int, ...], entropy: float) -> bool:
        """Store `window` if its `entropy` is the lowest so far for its size, and return whether it was stored."""
        size = len(window)
        if size == len(self.entropies):
            self.windows.append(window)
            self.entropies.append(math.inf)
        is_better = entropy < self.entropies[size] - ENTROPY_TOLERANCE
        if is_better:
            self.windows[size] = window
            self.entropies[size] = entropy
        return is_better

    @property
    def best_window(self) -> tuple[int, ...]:
        """The smallest non-empty window with the minimum criterion."""
        return self.windows[1 + find_first_minimum(self.entropies[1:])]

    @property
    def best_entropy(self) -> float:
        """The criterion of `best_window`, in bits."""
        return self.entropies[len(self.best_window)]


def run_sffs(criterion: EntropyCriterion, max_size: int) -> SearchResult:
    """Search for the window that minimises `criterion`.

    Each iteration adds the best point, then removes points while that improves on the best window of the smaller size.

    Parameters
    ----------
    criterion : EntropyCriterion
        The objective.
    max_size : int
        The maximum number of points.

    Returns
    -------
    SearchResult
    """
    result = SearchResult(criterion.class_entropy)
    steps = _SearchSteps(criterion)
    size = 0
    while size < min(max_size, criterion.point_count):
        window, entropy = steps.add_best_point(result.windows[size])
        result.update(window, entropy)
        size += 1
        while size > 2:
            window, entropy = steps.remove_worst_point(result.windows[size])
            if not result.update(window, entropy):
                break
            size -= 1
        excess_size = size - len(result.best_window)
        if excess_size >= LOOKAHEAD_SIZE:
            break
        if excess_size > 0 and criterion.compute_lower_bound(size + 1) >= result.best_entropy:
            break
    return result


class _SearchSteps:
    """The inclusion and exclusion steps. The search revisits windows often, so their extensions are cached."""

    def __init__(self, criterion: EntropyCriterion) -> None:
        self._criterion = criterion
        self._extension_cache: dict[frozenset[int], NDArray[np.float64]] = {}

    def add_best_point(self, window: tuple[int, ...]) -> tuple[tuple[int, ...], float]:
        """Return the best superset of `window` with one more point, and its criterion."""
        key = frozenset(window)
        if key not in self._extension_cache:
            entropies, _ = self._criterion.evaluate_extensions(self._criterion.partition_samples(window))
            self._extension_cache[key] = entropies
        entropies = self._extension_cache[key]
        point = find_first_minimum(entropies)
        return (*window, point), float(entropies[point])

    def remove_worst_point(self, window: tuple[int, ...]) -> tuple[tuple[int, ...], float]:
        """Return the best subset of `window` with one point fewer, and its criterion."""
        subsets = [window[:index] + window[index + 1 :] for index in range(len(window))]
        entropies = np.array([self._get_cached_entropy(frozenset(subset)) for subset in subsets])
        uncached_indices = np.flatnonzero(np.isnan(entropies))
        entropies[uncached_indices] = self._criterion.evaluate_windows([subsets[index] for index in uncached_indices])
        best_index = find_first_minimum(entropies)
        return subsets[best_index], float(entropies[best_index])

    def _get_cached_entropy(self, window: frozenset[int]) -> float:
        """Return the criterion of `window` if it is an extension of a cached window, and NaN otherwise."""
        for point in window:
            entropies = self._extension_cache.get(window - {point})
            if entropies is not None:
                return entropies[point]
        return math.nan
