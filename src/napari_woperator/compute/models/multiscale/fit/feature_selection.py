"""Selecting the simplest feature set that held-out labels support.

Richer features fit any strokes at least as well, but they also fit incidental properties of the training images: the
size, the density and the orientation of the objects.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples
from ....features.feature_sets import FeatureSet
from ....runtime.rng import RandomState, create_rng
from ..lookup import LOGIT_SCALE
from .boosting import BoostingSchedule, allocate_values, boost_windows
from .calibration_sample import compute_balanced_mean
from .discriminant import score_by_fine_features
from .feature_cache import SITE_SIZE, FeatureCache
from .feature_sampling import Candidates, add_noise
from .pixel_samples import PixelSamples

SAMPLE_COUNT = 1536
"""The number of labelled pixels that are cross-validated, and of unlabelled pixels on which trials are compared."""
TRIAL_SCHEDULE = BoostingSchedule(
    window_count=16, point_count=4, trial_count=12, batch_size=600, draw_count=256, learning_rate=0.5, l2_penalty=3
)
NEGLIGIBLE_ERROR = 0.01
"""An error, or a difference between two, that is within the noise of cross-validation."""
SUFFICIENT_ERROR = 0.025
"""`LEVEL` is selected if its error is below this, even if richer features fit the few remaining pixels."""
MAX_LEVEL_ERROR = 2 * SUFFICIENT_ERROR
"""Up to this error, `LEVEL` nearly suffices."""
HIGH_ERROR = 2 * MAX_LEVEL_ERROR
"""Above this error a feature set clearly fails. With an absolute channel, `LEVEL` nearly suffices up to it."""
DECISIVE_RATIO = 0.5
"""Oriented features must lower the error by this factor, unless the classes are textures or the labels dense."""
TEXTURE_RATIO = 1.5
"""Classes are textures if the error of the finest features exceeds that of `LOCAL`, or `HIGH_ERROR`, by this factor."""


class ErrorEstimate(NamedTuple):
    """The cross-validated quality of one feature set."""

    held_out: float  # the balanced error on held-out labels
    allowance: float  # for errors in regions that the labels do not represent

    @property
    def total(self) -> float:
        return self.held_out + self.allowance


@dataclass(frozen=True)
class FeatureSelection:
    """The selected feature set, and the estimates for all sets that were evaluated.

    If `starts_with_level`, `LEVEL` nearly suffices, so the first windows use it alone. Richer features then only fit
    its errors, and cannot replace it, which would fail at other class fractions.

    `texture_need` is 0 if the finest features separate the classes, as for objects, and rises to 1 for textures.
    """

    feature_set: FeatureSet
    estimates: dict[FeatureSet, ErrorEstimate]
    starts_with_level: bool = False
    texture_need: float = 0

    @property
    def is_texture(self) -> bool:
        return self.texture_need == 1

    @property
    def errors(self) -> dict[FeatureSet, float]:
        """The total error of each evaluated set."""
        return {feature_set: estimate.total for feature_set, estimate in self.estimates.items()}

    @property
    def error(self) -> float:
        """The total error of the selected set, or else of the richest that was evaluated, or 0 if none was."""
        errors = self.errors
        return errors.get(self.feature_set, errors[max(errors)]) if errors else 0

    @property
    def level_error(self) -> float:
        """The error of `LEVEL`, without its allowance: even a few strokes show whether intensities differ."""
        level = self.estimates.get(FeatureSet.LEVEL)
        return level.held_out if level else 1

    @property
    def local_error(self) -> float:
        """The error without context."""
        return min(self.level_error, self.errors.get(FeatureSet.LOCAL, 1))


def select_features(
    cache: FeatureCache, candidates: Candidates, labelled: PixelSamples, is_dense: bool, rng: RandomState
) -> FeatureSelection:
    """Cross-validate small classifiers on the feature sets, and select the simplest that is sufficient.

    If none is, the default is `CONTEXT`. It is `ORIENTED` if the labels are dense, and so show every orientation, or if
    the classes are textures, which often differ by nothing else. Another set replaces the default only by a decisive
    margin: corrections lie on hard pixels, where all errors are high and differ by chance.
    """
    validation = _CrossValidation(cache, candidates, labelled, rng)
    estimates: dict[FeatureSet, ErrorEstimate] = {}

    def estimate_error(feature_set: FeatureSet) -> float:
        estimates[feature_set] = validation.estimate_error(feature_set)
        return estimates[feature_set].total

    sufficient_error, nearly_sufficient_error = _get_level_error_limits(cache.samples)
    context_error = estimate_error(FeatureSet.CONTEXT)
    level_error = estimate_error(FeatureSet.LEVEL)
    # The levels of an absolute channel hold beyond the strokes, so `LEVEL` needs no allowance to suffice there.
    held_out_error = estimates[FeatureSet.LEVEL].held_out
    if (held_out_error if cache.samples.has_absolute_channel else level_error) <= sufficient_error:
        return FeatureSelection(FeatureSet.LEVEL, estimates)
    local_error = estimate_error(FeatureSet.LOCAL)
    texture_need = _compute_texture_need(estimate_fine_error(cache, candidates.select_finest(), labelled), local_error)
    trusts_orientation = is_dense or texture_need == 1
    starts_with_level = level_error <= nearly_sufficient_error
    if _is_level_as_good(estimates, cache.samples, starts_with_level, is_dense):
        feature_set = FeatureSet.LEVEL
    elif local_error <= NEGLIGIBLE_ERROR or (starts_with_level and local_error <= context_error + NEGLIGIBLE_ERROR):
        feature_set = FeatureSet.LOCAL
    elif starts_with_level or context_error <= NEGLIGIBLE_ERROR:
        feature_set = FeatureSet.CONTEXT
    elif trusts_orientation or estimate_error(FeatureSet.ORIENTED) < DECISIVE_RATIO * context_error - NEGLIGIBLE_ERROR:
        feature_set = FeatureSet.ORIENTED
    else:
        feature_set = FeatureSet.CONTEXT
    return FeatureSelection(feature_set, estimates, starts_with_level, texture_need)


def _get_level_error_limits(samples: TrainingSamples) -> tuple[float, float]:
    """Return the errors up to which `LEVEL` suffices, and nearly suffices."""
    # The outlines of example objects are exact, so the few errors at edges and contacts are not label noise.
    sufficient, nearly_sufficient = (
        (NEGLIGIBLE_ERROR, SUFFICIENT_ERROR) if samples.has_example_objects else (SUFFICIENT_ERROR, MAX_LEVEL_ERROR)
    )
    return sufficient, HIGH_ERROR if samples.has_absolute_channel else nearly_sufficient


def _is_level_as_good(
    estimates: dict[FeatureSet, ErrorEstimate], samples: TrainingSamples, nearly_suffices: bool, is_dense: bool
) -> bool:
    """Return whether `estimates` show that richer features would gain nothing over `LEVEL`."""
    level = estimates[FeatureSet.LEVEL]
    context_error = estimates[FeatureSet.CONTEXT].total
    if samples.has_absolute_channel:
        # Local features slightly improve the edges of its classes, but depend on their neighbours.
        return level.total <= context_error + NEGLIGIBLE_ERROR
    if level.total > min(estimates[FeatureSet.LOCAL].total, context_error) + NEGLIGIBLE_ERROR:
        return False
    # Strokes that cross edges give all sets the same moderate error. With few sites, errors are equal by chance.
    may_cross_edges = not (is_dense or samples.has_example_objects)
    has_many_sites = level.allowance <= NEGLIGIBLE_ERROR
    return nearly_suffices or (may_cross_edges and has_many_sites and level.total <= HIGH_ERROR)


def _compute_texture_need(fine_error: float, local_error: float) -> float:
    """Return 0 if the finest features are as good as `LOCAL`, rising to 1 at `TEXTURE_RATIO` times its error."""
    error_ratio = fine_error / np.clip(local_error, SUFFICIENT_ERROR, HIGH_ERROR)
    return float(np.interp(error_ratio, (1, TEXTURE_RATIO), (0, 1)))


def estimate_fine_error(cache: FeatureCache, fine_candidates: Candidates, labelled: PixelSamples) -> float:
    """Return the balanced error of a linear discriminant on the finest features, at the easiest sites.

    A texture is noise to these features. So their error is predicted from the mean margin of each site, and from the
    scatter within all sites: a site has too few independent pixels to count its own errors. Corrections lie on hard
    pixels, and must not change the result. So the discriminant is fitted to the easier half of each class, and the
    error is that of its easiest tenth.
    """
    labelled = labelled.subsample_evenly(SAMPLE_COUNT)
    targets = labelled.targets
    class_count = cache.samples.class_count
    values = cache.read_values(fine_candidates, labelled)
    map_indices = fine_candidates.map_indices
    sites = labelled.compute_cell_indices(SITE_SIZE) * class_count + targets
    class_masks = [targets == target for target in np.unique(targets)]

    def measure_separations(is_fitted: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return, for each pixel, the mean margin of its site, in standard deviations of the margins within sites."""
        (scores,) = score_by_fine_features(values, map_indices, targets, class_count, is_fitted=is_fitted)
        is_target = targets == np.arange(class_count)[:, None]
        margins = (scores * is_target).sum(axis=0) - np.where(is_target, -np.inf, scores).max(axis=0)
        site_margins = np.bincount(sites, margins)[sites] / np.bincount(sites)[sites]
        return site_margins / (np.std(margins - site_margins) or np.finfo(float).eps)

    separations = measure_separations(np.ones(len(targets), bool))
    is_easy = np.logical_or.reduce([mask & (separations >= np.median(separations[mask])) for mask in class_masks])
    separations = measure_separations(is_easy)
    return float(np.mean([NormalDist().cdf(-np.quantile(separations[mask], 0.9)) for mask in class_masks]))


class _CrossValidation:
    """Two-fold cross-validation over blocks of labelled pixels."""

    def __init__(self, cache: FeatureCache, candidates: Candidates, labelled: PixelSamples, rng: RandomState) -> None:
        self._candidates = candidates
        self._class_count = cache.samples.class_count
        labelled = labelled.subsample_evenly(SAMPLE_COUNT)
        self._labelled = labelled
        self._rng = rng
        pixels = labelled + cache.draw_unlabelled_pixels(SAMPLE_COUNT, rng)
        self._is_labelled = pixels.is_labelled
        self._values = allocate_values(len(candidates), len(pixels))
        cache.read_values(candidates, pixels, out=self._values)
        self._noisy_values = allocate_values(len(candidates), len(labelled))
        self._noisy_values[:, : len(labelled)] = self._values.take(np.flatnonzero(pixels.is_labelled), axis=1)
        add_noise(self._noisy_values, candidates, labelled, rng)
        sites = labelled.compute_cell_indices(SITE_SIZE)
        self._site_count = min(
            len(np.unique(sites[labelled.targets == target])) for target in np.unique(labelled.targets)
        )
        self._reference_classes: NDArray[np.intp] | None = None

    def estimate_error(self, feature_set: FeatureSet) -> ErrorEstimate:
        """Train on each fold, and test on the other.

        The allowance is the disagreement on unlabelled pixels with a classifier of the first set that was evaluated,
        trained on the other fold. It vanishes as the number of labelled sites of each class grows.
        """
        is_odd = self._labelled.groups % 2 == 1
        folds = [(is_training, create_rng(self._rng.randint(2**31))) for is_training in (~is_odd, is_odd)]
        by_even, by_odd = (self._predict_log_odds(feature_set, *fold) for fold in folds)
        held_out = np.where(is_odd, by_even[:, self._is_labelled], by_odd[:, self._is_labelled])
        targets = self._labelled.targets
        if self._reference_classes is None:
            self._reference_classes = by_odd[:, ~self._is_labelled].argmax(axis=0)
        disagreement = _measure_disagreement(by_even[:, ~self._is_labelled].argmax(axis=0), self._reference_classes)
        return ErrorEstimate(
            held_out=compute_balanced_mean(held_out.argmax(axis=0) != targets, targets),
            allowance=disagreement / self._site_count**1.5,
        )

    def _predict_log_odds(
        self, feature_set: FeatureSet, is_training: NDArray[np.bool_], rng: RandomState
    ) -> NDArray[np.float64]:
        """Train on the labelled pixels in `is_training`, and return the (class, pixel) log-odds of all pixels."""
        # The features that the set adds to the previous one are drawn more often, because there are few windows.
        probabilities = self._candidates.compute_probabilities(feature_set)
        added = probabilities * (self._candidates.feature_sets == feature_set)
        probabilities = probabilities + added / (2 * added.sum() or 1)
        weights = is_training.astype(np.float32) if is_training.any() else np.ones(len(is_training), np.float32)
        targets = self._labelled.targets
        groups = self._labelled.groups // 2
        trials = TRIAL_SCHEDULE.draw_trials(probabilities, rng)
        windows = boost_windows(
            self._noisy_values, trials, targets, weights, groups, self._class_count, TRIAL_SCHEDULE, rng
        )
        logits = windows.compute_logits(self._values)
        return np.vstack([np.zeros_like(logits[:1]), logits]) / LOGIT_SCALE


def _measure_disagreement(first: NDArray[np.intp], second: NDArray[np.intp]) -> float:
    """Return 1 minus the mean IoU of two labellings, over the classes that occur in either."""
    class_count = max(first.max(), second.max()) + 1
    intersections = np.bincount(first, first == second, class_count)
    unions = np.bincount(first, minlength=class_count) + np.bincount(second, minlength=class_count) - intersections
    return 1 - float(np.mean(intersections[unions > 0] / unions[unions > 0]))
