"""Greedy forward selection with an alpha of 0. It takes many short steps, so the entire loop is a kernel."""

import numpy as np
from numpy.typing import NDArray

from ....runtime.jit import jitable, kernel
from .entropy import ENTROPY_TOLERANCE, EntropyCriterion
from .partition import accumulate_split_entropies, split_cells

WORK_PER_CALL = 2**26
"""Samples times points times steps in one kernel call. Cancellation is possible only between calls."""

# The kernels take a `Partition` as one array of shape (3, sample_count + 1), with these rows.
ORDER, CELL_IDS, CELL_STARTS = range(3)


def select_forward(
    criterion: EntropyCriterion, max_size: int, initial_size: int = 0, max_scored_cells: int | None = None
) -> tuple[int, ...]:
    """Add the best point repeatedly, until there are `max_size` points or the conditional entropy is 0.

    Parameters
    ----------
    criterion : EntropyCriterion
        Provides the samples. Its `alpha` is ignored.
    max_size : int
        The maximum number of points.
    initial_size : int
        The selection starts with the points ``range(initial_size)``.
    max_scored_cells : int, optional
        Score the candidates of each step on at most this many impure cells. By default, on all.

    Returns
    -------
    tuple of int
        The indices of the points, in order of selection.
    """
    max_size = min(max_size, criterion.point_count)
    size = min(initial_size, max_size)
    initial_partition = criterion.partition_samples(range(size))
    cell_count = initial_partition.cell_count
    partition = np.zeros((3, criterion.sample_count + 1), np.uint32)
    partition[ORDER, :-1] = initial_partition.order
    partition[CELL_IDS, :-1] = initial_partition.cell_ids
    partition[CELL_STARTS, : cell_count + 1] = initial_partition.cell_starts

    selected = np.arange(max_size)
    steps_per_call = 1 + WORK_PER_CALL // criterion.patterns.size
    while size < max_size and cell_count > 0:
        criterion.report_pass(size)
        size, cell_count = _extend_selection(
            criterion.patterns,
            criterion.patterns_by_sample,
            criterion.targets,
            criterion.level_count,
            criterion.n_log_n,
            max_scored_cells or criterion.sample_count,
            partition,
            cell_count,
            selected[: size + steps_per_call],
            size,
        )
    return tuple(selected[:size].tolist())


def select_top_points(criterion: EntropyCriterion, size: int, max_scored_cells: int | None = None) -> tuple[int, ...]:
    """Run `select_forward`, and if it stops early, fill up to `size` points with those that are best individually."""
    selected = select_forward(criterion, size, max_scored_cells=max_scored_cells)
    return tuple(dict.fromkeys([*selected, *criterion.rank_points().tolist()]))[:size]


@kernel
def _extend_selection(
    patterns: NDArray[np.uint8],
    patterns_by_sample: NDArray[np.uint8],
    targets: NDArray[np.uint32],
    level_count: int,
    n_log_n: NDArray[np.float64],
    max_scored_cells: int,
    partition: NDArray[np.uint32],
    cell_count: int,
    selected: NDArray[np.intp],
    size: int,
) -> tuple[int, int]:
    """Fill ``selected[size:]``, and refine the `cell_count` cells of `partition` in place.

    Returns the new size and cell count. The cell count is 0 if the selection stopped because all cells are pure.
    """
    impure = np.empty_like(partition)
    padded_count = patterns_by_sample.shape[1]
    while size < len(selected):
        scored_count = _copy_impure_cells(targets, partition, cell_count, max_scored_cells, impure)
        if size > 0 and scored_count == 0:
            return size, 0
        scored_starts = impure[CELL_STARTS, : scored_count + 1]
        cell_counts = np.zeros(level_count * padded_count)
        sums_by_level = np.zeros(level_count * padded_count)
        accumulate_split_entropies(
            patterns_by_sample, targets, impure[ORDER], scored_starts, n_log_n, 0.0, cell_counts, sums_by_level
        )
        entropy_sums = np.zeros(len(patterns))
        for level in range(level_count):
            for point in range(len(entropy_sums)):
                entropy_sums[point] += sums_by_level[level * padded_count + point]
        for point in selected[:size]:
            entropy_sums[point] = np.inf

        tie_limit = entropy_sums.min() + ENTROPY_TOLERANCE * len(targets)
        best_point = 0
        while entropy_sums[best_point] > tie_limit:
            best_point += 1
        selected[size] = best_point
        size += 1

        impure_count = _copy_impure_cells(targets, partition, cell_count, cell_count, impure)
        sample_count = impure[CELL_STARTS, impure_count]
        cell_count = split_cells(
            patterns[best_point],
            level_count,
            impure[ORDER, :sample_count],
            impure[CELL_IDS],
            partition[ORDER],
            partition[CELL_IDS],
            partition[CELL_STARTS],
        )
    return size, cell_count


@jitable
def _copy_impure_cells(
    targets: NDArray[np.uint32],
    partition: NDArray[np.uint32],
    cell_count: int,
    max_count: int,
    out: NDArray[np.uint32],
) -> int:
    """Copy the cells that contain several classes to `out`, and return their number. Splitting a pure cell has no gain.

    If there are more than `max_count` impure cells, an evenly spaced subset is copied.
    """
    order = partition[ORDER]
    cell_starts = partition[CELL_STARTS]
    impure_cells = np.empty(cell_count + 1, np.uint32)
    impure_count = 0
    for cell in range(cell_count):
        impure_cells[impure_count] = cell
        impure_count += targets[order[cell_starts[cell]]] != targets[order[cell_starts[cell + 1] - 1]]

    copied_count = min(impure_count, max_count)
    sample_count = 0
    out[CELL_STARTS, 0] = 0
    for new_id in range(copied_count):
        cell = impure_cells[new_id * impure_count // copied_count if copied_count < impure_count else new_id]
        for i in range(cell_starts[cell], cell_starts[cell + 1]):
            out[ORDER, np.uintp(sample_count)] = order[i]
            out[CELL_IDS, np.uintp(sample_count)] = new_id
            sample_count += 1
        out[CELL_STARTS, new_id + 1] = sample_count
    return copied_count
