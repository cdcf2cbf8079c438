"""The penalised mean conditional entropy: equation 7 of Martins, Cesar and Barrera.

The equation sums over all possible patterns. Here the samples are partitioned into one cell for each observed pattern,
and the unobserved patterns contribute a closed-form term. An evaluation is therefore one pass over the samples,
whatever the number of points.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from ....errors import InputError
from ....runtime.jit import kernel
from ....runtime.parallel import map_in_threads
from .partition import Partition, accumulate_split_entropies, split_cells, sum_cell_entropies

MAX_LEVEL_COUNT = 256
ENTROPY_TOLERANCE = 1e-10
"""Entropies that differ by less than this, in bits, are equal up to rounding."""
MIN_THREADED_SAMPLE_COUNT = 2**15
"""Number of samples from which windows are evaluated in parallel."""
WORK_PER_CHUNK = 2**20
"""Samples times points in one kernel call. It is independent of the thread count, so the rounding is too."""

_MAX_KEY_COUNT = 2**16
_MAX_EXPONENT = 110
"""With more points than this, the criterion equals the class entropy to the last bit."""
_VECTOR_SIZE = 32
_TRANSPOSE_CHUNK_SIZE = 64

_FloatOrArray = TypeVar("_FloatOrArray", float, NDArray[np.float64])


def mean_conditional_entropy(patterns: ArrayLike, labels: ArrayLike, levels: int = 2, alpha: float = 1.0) -> float:
    """Compute the penalised mean conditional entropy of `labels` given `patterns`.

    Parameters
    ----------
    patterns : array_like of shape (sample_count, point_count)
        Integers from 0 to ``levels - 1``.
    labels : array_like of shape (sample_count,)
        The class of each sample. Any values are allowed, and 0 is an ordinary class.
    levels : int
        The number of values that a point can take, at most 256.
    alpha : float
        The pseudo-count added to every possible pattern. An unobserved pattern has the entropy of `labels`.

    Returns
    -------
    float
        The entropy, in bits.

    Raises
    ------
    InputError
        If the shapes do not match, or a value is out of range.
    """
    patterns = np.asarray(patterns)
    labels = np.asarray(labels)
    if patterns.ndim != 2 or labels.shape != patterns.shape[:1] or len(labels) == 0:
        raise InputError(
            "patterns must have shape (sample_count, point_count) and labels (sample_count,), with one or more "
            f"samples; got {patterns.shape} and {labels.shape}."
        )
    if levels not in range(1, MAX_LEVEL_COUNT + 1):
        raise InputError(f"levels must be an integer from 1 to {MAX_LEVEL_COUNT}, got {levels}.")
    if not 0 <= alpha < math.inf:
        raise InputError(f"alpha must be finite and non-negative, got {alpha}.")
    is_valid = np.isin(patterns, np.arange(levels))
    if not is_valid.all():
        raise InputError(
            f"With levels={levels}, patterns must contain integers from 0 to {levels - 1}, "
            f"got {patterns[~is_valid][0]}."
        )
    targets = np.unique_inverse(labels).inverse_indices
    criterion = EntropyCriterion(patterns.T, targets, int(levels), alpha)
    return criterion.evaluate_window(range(criterion.point_count))


def compute_n_log_n_table(max_count: int) -> NDArray[np.float64]:
    """Return ``n * log2(n)`` for ``n`` from 0 to `max_count`. The value at 0 is 0."""
    counts = np.arange(max_count + 1)
    return scipy.special.xlogy(counts, counts) / math.log(2)


def find_first_minimum(entropies: ArrayLike) -> int:
    """Return the lowest index at which `entropies` is within `ENTROPY_TOLERANCE` of its minimum."""
    values = np.asarray(entropies)
    return int(np.argmax(values <= values.min() + ENTROPY_TOLERANCE))


class EntropyCriterion:
    """Evaluates equation 7, in bits, for any window: a subset of the points, as row indices of `patterns`.

    Parameters
    ----------
    patterns : ndarray of shape (point_count, sample_count)
        Integers from 0 to ``level_count - 1``.
    targets : ndarray of shape (sample_count,)
        Class indices.
    level_count : int
        The number of values that a point can take.
    alpha : float
        The pseudo-count added to every possible pattern.
    on_pass : callable, optional
        Called before each pass over the samples, with the size of the current window. It may raise to cancel.

    Attributes
    ----------
    class_entropy : float
        The entropy of `targets`, which is the criterion of the empty window.
    """

    def __init__(
        self,
        patterns: NDArray[np.integer],
        targets: NDArray[np.integer],
        level_count: int,
        alpha: float,
        on_pass: Callable[[int], object] | None = None,
    ) -> None:
        self.patterns: NDArray[np.uint8] = np.require(patterns, np.uint8, ["C", "W"])
        self.targets = targets.astype(np.uint32)
        self.level_count = level_count
        self.alpha = float(alpha)
        self.on_pass = on_pass
        self.point_count, self.sample_count = patterns.shape
        self.n_log_n = compute_n_log_n_table(self.sample_count)
        self.class_entropy = float(self.n_log_n[-1] - self.n_log_n[np.bincount(targets)].sum()) / self.sample_count
        order = np.argsort(targets, kind="stable").astype(np.uint32)
        self._trivial_partition = Partition((), order, np.zeros_like(order), np.array([0, len(order)], np.uint32))

    @cached_property
    def patterns_by_sample(self) -> NDArray[np.uint8]:
        """The transpose of `patterns`, with rows zero-padded so that vectorised loops over points have no remainder."""
        padded_count = math.ceil(self.point_count / _VECTOR_SIZE) * _VECTOR_SIZE
        transposed = np.zeros((self.sample_count, padded_count), np.uint8)
        _transpose_patterns(self.patterns, transposed)
        return transposed

    def report_pass(self, window_size: int) -> None:
        """Call `on_pass` with `window_size`, if it is set."""
        if self.on_pass is not None:
            self.on_pass(window_size)

    def select_points(self, points: Sequence[int]) -> "EntropyCriterion":
        """Return the criterion restricted to `points`, which are renumbered from 0."""
        return EntropyCriterion(self.patterns[list(points)], self.targets, self.level_count, self.alpha, self.on_pass)

    def partition_samples(self, points: Iterable[int] = (), parent: Partition | None = None) -> Partition:
        """Partition the samples by their values at `points` and, if it is provided, at the points of `parent`."""
        partition = parent or self._trivial_partition
        points = tuple(map(int, points))
        # The values of several points are combined into one uint16 key, so that one counting sort handles them all.
        max_key_count = min(max(self.sample_count, MAX_LEVEL_COUNT), _MAX_KEY_COUNT)
        batch_size = int(math.log2(max_key_count) / math.log2(max(self.level_count, 2)))
        for start in range(0, len(points), batch_size):
            self.report_pass(len(partition.points))
            partition = self._split_partition(partition, points[start : start + batch_size])
        return partition

    def evaluate_partition(self, partition: Partition) -> float:
        """Return the criterion of the window ``partition.points``."""
        entropy_sum = sum_cell_entropies(self.targets, partition.order, partition.cell_starts, self.n_log_n, self.alpha)
        return float(self._evaluate_equation(len(partition.points), partition.cell_count, entropy_sum))

    def evaluate_window(self, window: Iterable[int]) -> float:
        """Return the criterion of `window`."""
        return self.evaluate_partition(self.partition_samples(window))

    def evaluate_windows(self, windows: Sequence[Sequence[int]]) -> list[float]:
        """Return the criterion of each of `windows`, using threads if there are many samples."""
        if self.sample_count >= MIN_THREADED_SAMPLE_COUNT:
            return map_in_threads(self.evaluate_window, windows)
        return [self.evaluate_window(window) for window in windows]

    def evaluate_extensions(self, partition: Partition) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Evaluate every window that consists of ``partition.points`` and one more point.

        Returns
        -------
        entropies : ndarray of shape (point_count,)
            The criterion after adding each point. It is infinite for the points of `partition`.
        pattern_counts : ndarray of shape (point_count,)
            The number of observed patterns after adding each point. It is valid only if `alpha` is positive.
        """
        patterns = self.patterns_by_sample

        def sum_chunk(cell_range: tuple[int, int]) -> NDArray[np.float64]:
            self.report_pass(len(partition.points))
            start, stop = cell_range
            cell_starts = partition.cell_starts[start : stop + 1]
            totals = np.zeros((2, self.level_count * patterns.shape[1]))
            cell_counts, entropy_sums = totals
            accumulate_split_entropies(
                patterns,
                self.targets,
                partition.order,
                cell_starts,
                self.n_log_n,
                self.alpha,
                cell_counts,
                entropy_sums,
            )
            return totals.reshape(2, self.level_count, -1).sum(axis=1)[:, : self.point_count]

        if len(partition.order) * patterns.shape[1] < 2 * WORK_PER_CHUNK:
            pattern_counts, entropy_sums = sum_chunk((0, partition.cell_count))
        else:
            samples_per_chunk = max(1, WORK_PER_CHUNK // self.point_count)
            first_cells = np.unique(partition.cell_ids[::samples_per_chunk]).tolist()
            cell_ranges = itertools.pairwise([*first_cells, partition.cell_count])
            pattern_counts, entropy_sums = np.sum(map_in_threads(sum_chunk, cell_ranges), axis=0)
        entropies = self._evaluate_equation(len(partition.points) + 1, pattern_counts, entropy_sums)
        entropies[list(partition.points)] = np.inf
        return entropies, pattern_counts

    def rank_points(self) -> NDArray[np.intp]:
        """Return the indices of all points, sorted by the criterion of each point alone."""
        entropies, _ = self.evaluate_extensions(self._trivial_partition)
        return np.argsort(entropies, kind="stable")

    def compute_gains(self, window: Sequence[int]) -> NDArray[np.float64]:
        """Return the reduction of the criterion by each point of `window`, when they are added in order."""
        partition = self._trivial_partition
        entropies = [self.class_entropy]
        for point in window:
            partition = self.partition_samples([point], partition)
            entropies.append(self.evaluate_partition(partition))
        return -np.diff(entropies)

    def compute_lower_bound(self, window_size: int, max_pattern_count: float = math.inf) -> float:
        """Return a lower bound of the criterion for `window_size` points and at most `max_pattern_count` patterns.

        The bound is the term of the unobserved patterns. Each further point multiplies their number by at least
        `level_count`, so the term never decreases, and the bound also holds for all larger windows.
        """
        pattern_count = min(max_pattern_count, self.sample_count, self.level_count**window_size)
        return float(self._evaluate_equation(window_size, pattern_count, 0))

    def _split_partition(self, partition: Partition, points: tuple[int, ...]) -> Partition:
        """Split `partition` by `points`, whose combined values must fit in a uint16."""
        keys = np.zeros(self.sample_count, np.uint16)
        for point in points:
            keys *= self.level_count
            keys += self.patterns[point]
        key_count = self.level_count ** len(points)
        order = np.empty_like(partition.order)
        cell_ids = np.empty_like(partition.cell_ids)
        cell_starts = np.empty(self.sample_count + 1, np.uint32)
        cell_count = split_cells(keys, key_count, partition.order, partition.cell_ids, order, cell_ids, cell_starts)
        return Partition(partition.points + points, order, cell_ids, cell_starts[: cell_count + 1])

    def _evaluate_equation(
        self, window_size: int, observed_count: _FloatOrArray, entropy_sum: _FloatOrArray
    ) -> _FloatOrArray:
        """Evaluate equation 7 from the number of observed patterns and the entropy sum of their cells."""
        possible_count = self.level_count ** min(window_size, _MAX_EXPONENT)
        total_weight = self.alpha * possible_count + self.sample_count
        unobserved_sum = self.alpha * (float(possible_count) - observed_count) * self.class_entropy
        return (entropy_sum + unobserved_sum) / total_weight


@kernel
def _transpose_patterns(patterns: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
    """Copy the transpose of `patterns` into the first columns of `out`, in chunks that fit the CPU cache."""
    for start in range(0, len(out), _TRANSPOSE_CHUNK_SIZE):
        for point in range(len(patterns)):
            for sample in range(start, min(start + _TRANSPOSE_CHUNK_SIZE, len(out))):
                out[np.uintp(sample), point] = patterns[point, np.uintp(sample)]
