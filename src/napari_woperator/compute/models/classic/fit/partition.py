"""Partitions of the samples by pattern, and the kernels that sum entropies over their cells.

The *entropy sum* of a partition is the sum over its cells of ``(sample_count + alpha) * H(class | cell)``, in bits.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class Partition:
    """The samples, grouped into one cell for each pattern that is observed at `points`.

    Attributes
    ----------
    points : tuple of int
        The indices of the points that define the patterns.
    order : ndarray of shape (sample_count,)
        Sample indices, sorted by cell and then by class.
    cell_ids : ndarray of shape (sample_count,)
        The cell of each element of `order`.
    cell_starts : ndarray of shape (cell_count + 1,)
        The index in `order` at which each cell starts, followed by the sample count.
    """

    points: tuple[int, ...]
    order: NDArray[np.uint32]
    cell_ids: NDArray[np.uint32]
    cell_starts: NDArray[np.uint32]

    @property
    def cell_count(self) -> int:
        """The number of observed patterns."""
        return len(self.cell_starts) - 1


@kernel
def split_cells(
    keys: NDArray[np.unsignedinteger],
    key_count: int,
    order: NDArray[np.uint32],
    cell_ids: NDArray[np.uint32],
    out_order: NDArray[np.uint32],
    out_cell_ids: NDArray[np.uint32],
    out_cell_starts: NDArray[np.uint32],
) -> int:
    """Split each cell by the keys of its samples. A stable counting sort keeps each new cell contiguous.

    Parameters
    ----------
    keys : ndarray of shape (sample_count,)
        A key from 0 to ``key_count - 1`` for each sample.
    key_count : int
        The number of possible keys.
    order, cell_ids : ndarray
        The arrays of a `Partition`, which may cover only some of the samples.
    out_order, out_cell_ids, out_cell_starts : ndarray
        Filled with the arrays of the refined partition. `out_cell_starts` needs ``len(order) + 1`` elements.

    Returns
    -------
    int
        The number of cells of the refined partition.
    """
    key_offsets = np.zeros(key_count + 1, np.uint32)
    for sample in order:
        key_offsets[np.uintp(keys[sample] + 1)] += 1
    for key in range(key_count):
        key_offsets[key + 1] += key_offsets[key]
    for i in range(len(order)):
        key = keys[order[i]]
        destination = key_offsets[key]
        key_offsets[key] = destination + 1
        out_order[destination] = order[i]
        out_cell_ids[destination] = cell_ids[i]

    # Each of `key_offsets` is now the end of its key's range. In a range, a cell starts wherever the old id changes.
    cell_count = 0
    start = np.uint32(0)
    for stop in key_offsets:
        previous_id = -1
        for i in range(start, stop):
            out_cell_starts[np.uintp(cell_count)] = i
            cell_count += out_cell_ids[i] != previous_id
            previous_id = out_cell_ids[i]
            out_cell_ids[i] = cell_count - 1
        start = stop
    out_cell_starts[cell_count] = len(order)
    return cell_count


@kernel
def sum_cell_entropies(
    targets: NDArray[np.uint32],
    order: NDArray[np.uint32],
    cell_starts: NDArray[np.uint32],
    n_log_n: NDArray[np.float64],
    alpha: float,
) -> float:
    """Compute the entropy sum of a partition.

    Parameters
    ----------
    targets : ndarray of shape (sample_count,)
        Class indices.
    order, cell_starts : ndarray
        The arrays of a `Partition`.
    n_log_n : ndarray of shape (sample_count + 1,)
        ``n * log2(n)`` at index ``n``.
    alpha : float
        The pseudo-count of each cell.

    Returns
    -------
    float
    """
    total = 0.0
    for cell in range(len(cell_starts) - 1):
        start = np.intp(cell_starts[cell])
        stop = np.intp(cell_starts[cell + 1])
        if targets[order[start]] == targets[order[stop - 1]]:
            continue
        bits = n_log_n[stop - start]
        class_start = start
        for i in range(start + 1, stop):
            if targets[order[i]] != targets[order[class_start]]:
                bits -= n_log_n[i - class_start]
                class_start = np.intp(i)
        total += (bits - n_log_n[stop - class_start]) * (1 + alpha / (stop - start))
    return total


@kernel
def accumulate_split_entropies(
    patterns_by_sample: NDArray[np.uint8],
    targets: NDArray[np.uint32],
    order: NDArray[np.uint32],
    cell_starts: NDArray[np.uint32],
    n_log_n: NDArray[np.float64],
    alpha: float,
    cell_counts: NDArray[np.float64],
    entropy_sums: NDArray[np.float64],
) -> None:
    """For every point at once, accumulate the statistics of the partition that splitting by that point would give.

    Parameters
    ----------
    patterns_by_sample : ndarray of shape (sample_count, point_count)
        The value of each point in each sample.
    targets, order, cell_starts, n_log_n, alpha
        See `sum_cell_entropies`. `cell_starts` may cover only a range of the cells.
    cell_counts, entropy_sums : ndarray of shape (level_count * point_count,)
        Accumulators, indexed by ``level * point_count + point``. Their sums over the levels are the number of cells and
        the entropy sum after the split. If `alpha` is 0, a cell with a single class counts as one.

    Notes
    -----
    The points are the inner loop, so that the unpredictable branches of small cells are taken once for all points.
    Comparing with each level vectorises, and is several times as fast as incrementing a histogram.
    """
    point_count = patterns_by_sample.shape[1]
    bin_count = len(cell_counts)
    level_count = bin_count // point_count
    sample_counts = np.zeros(bin_count, np.uint32)
    counts_before_class = np.zeros(bin_count, np.uint32)
    bits = np.zeros(bin_count)
    unsplit_count = 0
    for cell in range(len(cell_starts) - 1):
        start = np.intp(cell_starts[cell])
        stop = np.intp(cell_starts[cell + 1])
        is_pure = targets[order[start]] == targets[order[stop - 1]]
        if stop - start == 1 or (is_pure and alpha == 0):
            unsplit_count += 1
            continue
        class_start = start
        for i in range(start, stop):
            sample = order[i]
            for level in range(level_count):
                for point in range(point_count):
                    sample_counts[level * point_count + point] += patterns_by_sample[sample, point] == np.uint8(level)
            if is_pure or (i + 1 < stop and targets[order[i + 1]] == targets[sample]):
                continue
            # This is the last sample of its class. A class with a single sample contributes 1 * log(1) = 0.
            if i > class_start:
                for k in range(len(bits)):
                    bits[k] -= n_log_n[np.uint32(sample_counts[k] - counts_before_class[k])]
            for k in range(len(bits)):
                counts_before_class[k] = sample_counts[k]
            class_start = np.intp(i + 1)
        if not is_pure:
            for k in range(len(bits)):
                bits[k] += n_log_n[sample_counts[k]]
            for k in range(len(bits)):
                entropy_sums[k] += bits[k] * (1 + alpha / max(np.int32(sample_counts[k]), np.int32(1)))
                bits[k] = 0
                counts_before_class[k] = 0
        for k in range(len(bits)):
            cell_counts[k] += sample_counts[k] > 0
            sample_counts[k] = 0
    for point in range(point_count):
        cell_counts[point] += unsplit_count
