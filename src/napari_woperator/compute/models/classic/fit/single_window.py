"""Training of a single-window model: search for the window, then fit its look-up table."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples
from ....runtime.progress import ProgressCallback
from ....settings import SingleWindow
from ..quantisation import Quantiser
from ..single_window import MAX_POINT_COUNT, SingleWindowModel, validate_receptive_field
from .branch_and_bound import run_branch_and_bound
from .candidates import (
    MAX_PATTERN_VALUES,
    compute_radius,
    create_candidates,
    is_level_separable,
    limit_samples,
    read_sample_patterns,
)
from .counting import fit_table
from .entropy import EntropyCriterion
from .sffs import LOOKAHEAD_SIZE, SearchResult, run_sffs

Search = Callable[[EntropyCriterion, int], SearchResult]

SEARCHES: dict[str, Search] = {"sffs": run_sffs, "exact": run_branch_and_bound}
"""The search for each value of `SingleWindow.search`."""
CANDIDATE_ALPHAS = (1.0, 10.0, 0.1, 0.01, 0.0001)
"""The values that ``alpha="auto"`` compares. Ties go to the earliest, and the first is the paper's."""
TEXTURE_FILTER_SIZES = (15, 13, 11, 9, 7, 5, 3)
LEVEL_FILTER_SIZES = (5, 3)
"""The values of ``mode_filters="auto"``. The first are the paper's, which would erase small objects."""
FOLD_COUNT = 3
SUFFICIENT_HELD_OUT_COUNT = 30_000
"""Cross-validation skips the remaining folds once it has scored this many samples."""


def fit_single_window(samples: TrainingSamples, method: SingleWindow) -> SingleWindowModel:
    """Train a single-window model.

    Parameters
    ----------
    samples : TrainingSamples
        The labelled pixels.
    method : SingleWindow
        The settings.

    Returns
    -------
    SingleWindowModel

    Raises
    ------
    InputError
        If the window, the mode filters or an exact search exceed their limits.
    """
    quantiser, candidates = create_candidates(samples, method)
    filter_sizes = method.mode_filters
    if filter_sizes == "auto":
        filter_sizes = LEVEL_FILTER_SIZES if is_level_separable(samples) else TEXTURE_FILTER_SIZES
    radii = [compute_radius(size, samples.relative_spacing) for size in filter_sizes]
    filter_radii = np.array(radii, np.int16).reshape(-1, 3)
    validate_receptive_field(filter_radii, quantiser.radius)
    fit_model = partial(_fit_model, SEARCHES[method.search], quantiser, candidates, filter_radii)
    if method.alpha != "auto":
        return fit_model(samples, method.alpha)
    tuning_samples = limit_samples(samples, MAX_PATTERN_VALUES // 4 // len(candidates))
    alpha = _select_alpha(tuning_samples.with_progress_range(0, 0.8), fit_model)
    return fit_model(samples.with_progress_range(0.8, 1), alpha)


def _fit_model(
    search: Search,
    quantiser: Quantiser,
    candidates: NDArray[np.int16],
    filter_radii: NDArray[np.int16],
    samples: TrainingSamples,
    alpha: float,
) -> SingleWindowModel:
    """Select a window on as many of `samples` as fit in memory, and fit its table on all of them."""
    search_samples = limit_samples(samples, MAX_PATTERN_VALUES // len(candidates))
    patterns = read_sample_patterns(quantiser, search_samples, candidates, progress_fraction=0)
    expected_size = math.log(len(search_samples.targets), quantiser.level_count) + LOOKAHEAD_SIZE
    on_pass = _SearchProgress(samples.progress, expected_size)
    criterion = EntropyCriterion(patterns, search_samples.targets, quantiser.level_count, alpha, on_pass)
    result = search(criterion, MAX_POINT_COUNT)
    window = list(result.best_window)
    gains = criterion.compute_gains(window)

    if search_samples is samples:
        window_patterns = patterns[window]
    else:
        window_patterns = read_sample_patterns(quantiser, samples, candidates[window], progress_fraction=0.9)
    table = fit_table(
        window_patterns,
        samples.targets,
        quantiser.level_count,
        samples.class_count,
        check_cancelled=partial(samples.progress, 0.95),
    )
    return SingleWindowModel(
        footprint=quantiser.footprint,
        thresholds=quantiser.thresholds,
        per_window=np.array(quantiser.per_window),
        points=candidates[window[: table.point_count]],
        gains=gains[: table.point_count],
        entropy=np.array(result.entropies),
        child_masks=table.child_masks,
        node_probabilities=table.probabilities,
        filter_radii=filter_radii,
        alpha=np.array(alpha, float),
    )


@dataclass
class _SearchProgress:
    """Estimates the progress of a search from the size of its largest window so far.

    A search ends near `expected_size`, where there are as many possible patterns as samples. The estimate is quadratic
    because steps become slower as the window grows.
    """

    progress: ProgressCallback
    expected_size: float
    max_size: int = 0

    def __call__(self, window_size: int) -> None:
        self.max_size = max(self.max_size, window_size)
        self.progress(0.1 + 0.8 * min(1, self.max_size / self.expected_size) ** 2)


def _select_alpha(samples: TrainingSamples, fit_model: Callable[[TrainingSamples, float], SingleWindowModel]) -> float:
    """Return the candidate alpha whose model, including its mode filters, has the lowest cross-validated error."""
    folds = samples.assign_folds(FOLD_COUNT)
    if not folds.any():  # a single fold leaves no samples to train on
        return CANDIDATE_ALPHAS[0]
    scored_fold_count = min(len(np.unique(folds)), math.ceil(SUFFICIENT_HELD_OUT_COUNT * FOLD_COUNT / len(folds)))
    trials = list(itertools.product(range(scored_fold_count), CANDIDATE_ALPHAS))
    error_counts = dict.fromkeys(CANDIDATE_ALPHAS, 0)
    for index, (fold, alpha) in enumerate(trials):
        trial_samples = samples.with_progress_range(index / len(trials), (index + 1) / len(trials))
        model = fit_model(trial_samples.select_samples(folds != fold), alpha)
        held_out = trial_samples.select_samples(folds == fold)
        error_counts[alpha] += int(np.sum(held_out.predict_classes(model) != held_out.targets))
    return min(CANDIDATE_ALPHAS, key=lambda alpha: error_counts[alpha])
