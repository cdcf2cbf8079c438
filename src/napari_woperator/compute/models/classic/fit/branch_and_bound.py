"""Exact search for the window with the minimum mean conditional entropy, feasible for small candidate windows.

Only `EntropyCriterion.compute_lower_bound` prunes branches. An increase of the criterion does not justify pruning,
because the criterion can decrease again, as it does for an XOR.
"""

import math

import numpy as np

from ....errors import InputError
from .entropy import ENTROPY_TOLERANCE, EntropyCriterion
from .partition import Partition
from .sffs import SearchResult, run_sffs

MAX_WORK = 2 * 10**10
"""Limit of the number of windows to extend, times samples, times points. This takes about a minute."""
CALL_OVERHEAD = 20_000
"""The cost of the Python code of one extension, in the unit of `MAX_WORK`."""
PARTITION_COST = 8
"""The cost of partitioning the samples for one extension, as an equivalent number of points."""


def run_branch_and_bound(criterion: EntropyCriterion, max_size: int) -> SearchResult:
    """Evaluate every window that the lower bound does not exclude.

    Parameters
    ----------
    criterion : EntropyCriterion
        The objective.
    max_size : int
        The maximum number of points.

    Returns
    -------
    SearchResult
        Its `best_window` is optimal. The windows of the other sizes need not be.

    Raises
    ------
    InputError
        If the search could exceed `MAX_WORK`.
    """
    result = run_sffs(criterion, max_size)  # pruning is effective only with a good initial solution

    def can_improve(size: int, pattern_count: float = math.inf) -> bool:
        """Return whether extending a window of `size` could improve on the best window, or tie with fewer points."""
        if size >= max_size:
            return False
        margin = ENTROPY_TOLERANCE if size + 1 < len(result.best_window) else -ENTROPY_TOLERANCE
        lower_bound = criterion.compute_lower_bound(size + 1, pattern_count * criterion.level_count)
        return lower_bound < result.best_entropy + margin

    def search_extensions(partition: Partition, first_point: int) -> None:
        """Search the windows that extend ``partition.points`` with points from `first_point` on."""
        entropies, pattern_counts = criterion.evaluate_extensions(partition)
        best_point = first_point + int(np.argmin(entropies[first_point:]))
        result.update((*partition.points, best_point), float(entropies[best_point]))
        for point in range(first_point, criterion.point_count - 1):
            if can_improve(len(partition.points) + 1, pattern_counts[point]):
                search_extensions(criterion.partition_samples([point], partition), point + 1)

    window_count = sum(math.comb(criterion.point_count - 1, size) for size in range(max_size) if can_improve(size))
    _validate_search_cost(criterion, window_count)
    search_extensions(criterion.partition_samples(), 0)
    return result


def _validate_search_cost(criterion: EntropyCriterion, window_count: int) -> None:
    """Raise `InputError` if extending `window_count` windows would exceed `MAX_WORK`."""
    work_per_window = criterion.sample_count * (criterion.point_count + PARTITION_COST) + CALL_OVERHEAD
    if window_count * work_per_window > MAX_WORK:
        raise InputError(
            f"An exact search of {criterion.point_count} points on {criterion.sample_count} samples may have to "
            f"extend {window_count:.1e} windows, which would take too long. Reduce size or share, or use search=sffs."
        )
