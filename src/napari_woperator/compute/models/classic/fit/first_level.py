"""The first level of a two-level model: its candidate tests, sub-windows and look-up tables."""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples
from ....errors import InputError
from ....runtime.parallel import map_in_threads
from ....runtime.rng import RandomState, create_rng
from ....settings import MAX_OPERATORS, MAX_TABLE_ENTRIES, TwoLevel
from ..quantisation import OFFSET_COLUMNS, Quantiser
from ..table import LookupTable
from ..two_level import MAX_TEST_COUNT
from .candidates import MAX_PATTERN_VALUES, create_candidates, limit_samples, read_sample_patterns
from .counting import fit_table
from .entropy import EntropyCriterion
from .forward_selection import select_top_points
from .strategies import STRATEGIES, SubWindow

ROUND_SAMPLE_FRACTION = 0.1
"""Fraction of the samples that one round of a strategy uses. Rounds on different samples give more varied windows."""
MIN_ROUND_SAMPLE_COUNT = 3000
MAX_ROUND_SAMPLE_COUNT = 20_000
MAX_PARALLEL_ROUNDS = 8
PROPOSALS_PER_OPERATOR = 1.5
FOLD_COUNT = 2
SHRINKAGE = 0.5
"""The weight, in samples, of the parent's probabilities in those of a table node."""
MAX_NODE_COUNT = 2**16
"""A table with more nodes is overfitting, so its last points are dropped."""


def create_candidate_tests(samples: TrainingSamples, method: TwoLevel) -> tuple[Quantiser, NDArray[np.int16]]:
    """Fit the quantiser, and list the binary tests that sub-windows may use.

    For a strategy, only the `MAX_TEST_COUNT` tests that are individually most informative are retained. For
    user-defined footprints, the candidate window is their union.

    Returns
    -------
    quantiser : Quantiser
    tests : ndarray of shape (test_count, 5)
    """
    if not isinstance(method.windows, str):
        footprints = [np.array(footprint) for footprint in method.windows]
        return create_candidates(samples, method, _merge_footprints(footprints))
    quantiser, tests = create_candidates(samples, method)
    if len(tests) > MAX_TEST_COUNT:
        # Half the samples of a round suffice to rank single tests.
        subset = limit_samples(samples, min(_get_round_sample_count(samples) // 2, MAX_PATTERN_VALUES // len(tests)))
        patterns = read_sample_patterns(quantiser, subset, tests, progress_fraction=0)
        criterion = EntropyCriterion(patterns, subset.targets, 2, alpha=0, on_pass=lambda _: samples.progress(0))
        tests = tests[np.sort(criterion.rank_points()[:MAX_TEST_COUNT])]
    return quantiser, tests


def group_tests_by_footprint(tests: NDArray[np.int16], method: TwoLevel) -> list[list[int]]:
    """Return the row indices of the (test_count, 5) `tests` under each of the footprints in ``method.windows``.

    Raises
    ------
    InputError
        If a footprint has more than `MAX_TEST_COUNT` tests.
    """
    test_offsets = [tuple(offset) for offset in tests[:, OFFSET_COLUMNS].tolist()]
    groups = []
    for footprint in map(np.array, method.windows):
        centre = np.array(footprint.shape) // 2
        offsets = {tuple(offset) for offset in (np.argwhere(footprint) - centre).tolist()}
        group = [index for index, offset in enumerate(test_offsets) if offset in offsets]
        if len(group) > MAX_TEST_COUNT:
            raise InputError(
                f"A footprint of {len(offsets)} pixels in windows has {len(group)} binary tests, one for each pixel, "
                f"channel and threshold; the limit is {MAX_TEST_COUNT}."
            )
        groups.append(group)
    return groups


def _get_round_sample_count(samples: TrainingSamples) -> int:
    """Return the number of samples that one round of a strategy uses."""
    return int(np.clip(ROUND_SAMPLE_FRACTION * len(samples.targets), MIN_ROUND_SAMPLE_COUNT, MAX_ROUND_SAMPLE_COUNT))


def _merge_footprints(footprints: list[NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """Return the union of `footprints`, aligned at their centres."""
    shape = np.array([footprint.shape for footprint in footprints]).max(axis=0)
    padded = [np.pad(footprint, ((shape - footprint.shape) // 2)[:, None]) for footprint in footprints]
    return np.any(padded, axis=0)


@dataclass(frozen=True, eq=False)
class FirstLevelTrainer:
    """Proposes sub-windows and fits their tables.

    Attributes
    ----------
    samples : TrainingSamples
        The labelled pixels.
    patterns : ndarray of shape (test_count, sample_count)
        The result of each candidate test on each sample. A `SubWindow` indexes its rows.
    """

    samples: TrainingSamples
    patterns: NDArray[np.uint8]

    def propose_windows(self, method: TwoLevel) -> list[SubWindow]:
        """Run the strategy ``method.windows`` on random subsets of the samples until there are enough sub-windows.

        The target is `PROPOSALS_PER_OPERATOR` times ``method.count`` distinct sub-windows. It also limits the rounds.
        """
        strategy = STRATEGIES[str(method.windows)]
        rng = create_rng(self.samples.seed)
        target_count = round(PROPOSALS_PER_OPERATOR * method.count)
        proposals: dict[frozenset[int], SubWindow] = {}

        def run_round(seed: int) -> list[SubWindow]:
            round_rng = create_rng(seed)
            criterion = self._sample_criterion(round_rng, 0.1 + 0.5 * min(1, len(proposals) / target_count))
            return list(itertools.islice(strategy(criterion, method.points, round_rng), 2 * MAX_OPERATORS))

        round_count = 0
        while len(proposals) < target_count and round_count < target_count:
            if round_count == 0:
                batch_size = 1
            else:  # extrapolate from the number of proposals per round so far
                remaining_rounds = math.ceil((target_count - len(proposals)) * round_count / len(proposals))
                batch_size = min(remaining_rounds, MAX_PARALLEL_ROUNDS)
            seeds = rng.randint(2**31 - 1, size=batch_size).tolist()
            for window in itertools.chain.from_iterable(map_in_threads(run_round, seeds)):
                proposals.setdefault(frozenset(window), window)
            round_count += batch_size
        return list(proposals.values())

    def sort_tests(self, groups: list[list[int]]) -> list[SubWindow]:
        """Put the most informative tests of each of `groups` first, so that a prefix is a good fallback."""
        criterion = self._sample_criterion(create_rng(self.samples.seed), progress_fraction=0.3)
        windows = []
        for group in groups:
            indices = select_top_points(criterion.select_points(group), len(group))
            windows.append(tuple(group[index] for index in indices))
        return windows

    def predict_held_out(self, windows: list[SubWindow]) -> NDArray[np.uint8]:
        """Return the (window_count, sample_count) classes that tables fitted without each sample's fold predict."""
        folds = self.samples.assign_folds(FOLD_COUNT)
        splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]

        def predict_window(window: SubWindow) -> NDArray[np.uint8]:
            predicted = np.empty(len(folds), np.uint8)
            patterns = self.patterns[list(window)]
            for train_indices, held_out_indices in splits:
                if len(train_indices) == 0:  # a single fold cannot be held out
                    train_indices = held_out_indices
                table = self._fit_table(window, train_indices, progress_fraction=0.7)
                nodes = table.find_nodes_unindexed(patterns.take(held_out_indices, axis=1))
                predicted[held_out_indices] = table.probabilities[nodes].argmax(axis=1)
            return predicted

        return np.array(map_in_threads(predict_window, windows))

    def fit_tables(self, windows: list[SubWindow]) -> list[LookupTable]:
        """Fit the table of each of `windows` on all samples."""
        return map_in_threads(lambda window: self._fit_table(window, None, progress_fraction=0.9), windows)

    def compute_gains(self, windows: list[SubWindow]) -> NDArray[np.float64]:
        """Return the entropy reduction by each test within its sub-window, in bits, concatenated over `windows`."""
        criterion = self._sample_criterion(create_rng(self.samples.seed), progress_fraction=0.95)
        return np.concatenate([criterion.compute_gains(window) for window in windows])

    def _sample_criterion(self, rng: RandomState, progress_fraction: float) -> EntropyCriterion:
        """Return the unpenalised criterion on a random subset of the samples."""
        patterns = self.patterns
        targets = self.samples.targets
        subset_size = _get_round_sample_count(self.samples)
        if len(targets) > 1.5 * subset_size:  # a smaller reduction does not justify a copy
            indices = np.sort(rng.choice(len(targets), subset_size, replace=False))
            patterns = patterns.take(indices, axis=1)
            targets = targets[indices]
        return EntropyCriterion(
            patterns, targets, level_count=2, alpha=0, on_pass=lambda _: self.samples.progress(progress_fraction)
        )

    def _fit_table(
        self, window: SubWindow, sample_indices: NDArray[np.intp] | None, progress_fraction: float
    ) -> LookupTable:
        """Fit the table of `window` on `sample_indices`, or on all samples if it is None."""
        class_count = self.samples.class_count
        return fit_table(
            [self.patterns[test] for test in window],
            self.samples.targets,
            level_count=2,
            class_count=class_count,
            sample_indices=sample_indices,
            shrinkage=SHRINKAGE,
            max_entry_count=min(MAX_NODE_COUNT * class_count, MAX_TABLE_ENTRIES // 4 // MAX_OPERATORS),
            check_cancelled=partial(self.samples.progress, progress_fraction),
        )
