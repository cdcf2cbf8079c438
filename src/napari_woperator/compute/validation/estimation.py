"""The stratified estimator of class fractions and accuracy (Olofsson et al., 2013; Stehman, 2014)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..data.arrays import Array
from ..errors import InputError
from ..runtime.progress import ignore_progress
from .intervals import compute_interval
from .pixel_access import iter_counted_blocks, list_segmentations, read_labels
from .sample import ValidationPoint, ValidationSample
from .sampling import create_design

_SEARCH_ITERATION_COUNT = 5


@dataclass(frozen=True, eq=False)
class _StratumCounts:
    """The labelled points by stratum. `successes` has a row for each class, and a last row of correct predictions."""

    weights: NDArray[np.float64]
    successes: NDArray[np.float64]
    totals: NDArray[np.float64]

    def compute_intervals(self, scale: float = 1) -> NDArray[np.float64]:
        """Return the (row, 2) intervals that `scale` times as many points with the same proportions would give."""
        return np.array([compute_interval(self.weights, scale * row, scale * self.totals) for row in self.successes])


@dataclass(frozen=True, eq=False)
class FractionEstimate:
    """Unbiased estimates over all classified pixels of all images. Every value is a fraction from 0 to 1.

    Attributes
    ----------
    classes : (class,) array of int
        Ascending ids.
    fractions : (class,) array
        The true fraction of each class.
    intervals : (class, 2) array
        Their 95% confidence intervals.
    accuracy : float
        The fraction of pixels that are predicted correctly.
    accuracy_interval : (2,) array
    point_count : int
        The number of labelled points that were used.
    """

    classes: NDArray[np.int64]
    fractions: NDArray[np.float64]
    intervals: NDArray[np.float64]
    accuracy: float
    accuracy_interval: NDArray[np.float64]
    point_count: int
    _counts: _StratumCounts = field(repr=False)

    def count_additional_points(self, margin: float) -> int:
        """Return about how many more points would make the half-width of every interval at most `margin`.

        It assumes that further answers resemble those so far. 0.02 is a margin of 2 percentage points.
        """
        if not 0 < margin < 1:
            raise InputError(f"margin must be between 0 and 1, got {margin}")
        half_width = np.ptp([*self.intervals, self.accuracy_interval], axis=1).max() / 2
        if half_width <= margin:
            return 0
        # The width falls as 1 / sqrt(n), or as 1 / n while errors are rare. The iteration converges for both.
        scale = 1.0
        for _ in range(_SEARCH_ITERATION_COUNT):
            scale = max(scale * (half_width / margin) ** 1.5, 1)
            half_width = np.ptp(self._counts.compute_intervals(scale), axis=1).max() / 2
        return max(math.ceil((scale - 1) * self.point_count), 1)


def estimate_class_fractions(
    segmentations: Array | Sequence[Array], points: ArrayLike, true_labels: ArrayLike
) -> FractionEstimate:
    """Estimate the true class fractions, and the accuracy of `segmentations`, from labelled points.

    Parameters
    ----------
    segmentations : array of int or sequence of them
        Those from which `points` were sampled. To retrain between sampling and estimation, use `ValidationSample`.
    points : (point, 1 + ndim) array of int
        From `sample_validation_points`. The results of calls with different seeds may be concatenated.
    true_labels : (point,) array of int
        The true class of each point.

    Returns
    -------
    FractionEstimate
    """
    segmentations = list_segmentations(segmentations)
    points = np.asarray(points)
    true_labels = np.asarray(true_labels)
    if points.ndim != 2 or points.shape[1] < 2 or points.dtype.kind not in "iu":
        raise InputError(f"points must be integers of shape (point, 1 + ndim), got {points.dtype} {points.shape}")
    if true_labels.ndim != 1 or true_labels.dtype.kind not in "biuf":
        raise InputError(f"true_labels must be integers of shape (point,), got {true_labels.dtype} {true_labels.shape}")
    pixels = [(row[0], tuple(row[1:])) for row in points.tolist()]
    predicted_labels = read_labels(segmentations, pixels)
    if not predicted_labels.all():
        raise InputError(f"point {predicted_labels.argmin()} lies on label 0, so it is not from these segmentations")
    design = create_design(iter_counted_blocks(segmentations, zero_is_class=False, progress=ignore_progress))
    sample_points = tuple(
        ValidationPoint(image_index=image_index, coordinates=coordinates, stratum=label)
        for (image_index, coordinates), label in zip(pixels, predicted_labels.tolist(), strict=True)
    )
    sample = ValidationSample(designs=(design,), points=sample_points).with_true_labels(true_labels.tolist())
    estimate = estimate_from_predictions(sample, predicted_labels)
    if estimate is None:
        missing = sorted({stratum.label for stratum in design.strata} - set(predicted_labels.tolist()))
        raise InputError(f"points must include every predicted class, but none lies on {missing}")
    return estimate


def estimate_from_sample(sample: ValidationSample, segmentations: Array | Sequence[Array]) -> FractionEstimate | None:
    """Estimate the true class fractions, and the accuracy of any `segmentations` of the sample's images.

    Returns None until every stratum of some design has a labelled point.
    """
    return estimate_from_predictions(sample, read_predictions(sample, list_segmentations(segmentations)))


def read_predictions(sample: ValidationSample, segmentations: Sequence[Array]) -> NDArray[np.int64]:
    """Return the (point,) labels of `segmentations` at the points of `sample`."""
    return read_labels(segmentations, [(point.image_index, point.coordinates) for point in sample.points])


def estimate_from_predictions(
    sample: ValidationSample, predicted_labels: Iterable[int], class_ids: Iterable[int] = ()
) -> FractionEstimate | None:
    """Return the estimate for a segmentation that has `predicted_labels` at the points of `sample`.

    A point's weight is the inverse of its inclusion probability, which does not depend on `predicted_labels`, so the
    estimate is unbiased for any segmentation. Designs are averaged in proportion to their labelled points. One with
    an unlabelled stratum is omitted, and the result is None if no design remains. `class_ids` are reported even if
    no point has them.
    """
    predictions = np.fromiter(predicted_labels, np.int64)
    labels = np.array([-1 if point.true_label is None else point.true_label for point in sample.points], np.int64)
    design_indices = np.array([point.design_index for point in sample.points])
    strata = np.array([point.stratum for point in sample.points])
    probabilities = np.array(sample.get_inclusion_probabilities())
    stratum_masks = []
    weights = []
    for design_index, design in enumerate(sample.designs):
        is_used = (design_indices == design_index) & (labels >= 0)
        masks = [is_used & (strata == stratum.label) for stratum in design.strata]
        if all(mask.any() for mask in masks):
            stratum_masks += masks
            weights += [is_used.sum() * (1 / probabilities[mask]).sum() for mask in masks]
    if not weights:
        return None

    classes = np.unique(np.array([*class_ids, *strata, *predictions, *labels[labels >= 0]], np.int64))
    membership = np.array(stratum_masks, np.float64)
    indicators = np.vstack([labels == classes[:, np.newaxis], labels == predictions])
    counts = _StratumCounts(np.array(weights) / sum(weights), indicators @ membership.T, membership.sum(axis=1))
    proportions = (counts.successes / counts.totals @ counts.weights).clip(0, 1)
    intervals = counts.compute_intervals()
    intervals[:, 0] = np.minimum(intervals[:, 0], proportions)
    intervals[:, 1] = np.maximum(intervals[:, 1], proportions)
    return FractionEstimate(
        classes, proportions[:-1], intervals[:-1], float(proportions[-1]), intervals[-1], int(membership.sum()), counts
    )
