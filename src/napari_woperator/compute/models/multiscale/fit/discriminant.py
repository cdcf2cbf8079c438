"""Regularised linear discriminant analysis of the features at a pixel. It assists training, and is never stored.

From a few strokes it generalises better than look-up tables, and from many worse. Its inputs are small integers, so
that matrix products are exact, and the same on every machine.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ....features.registry import IS_TEXTURE, LEVELS

STEPS_PER_DEVIATION = 16
MAX_DEVIATIONS = 1.2
"""Standardised features are rounded and clipped, so that sums over up to 2**15 samples are exact in float32."""
MAX_REFERENCE_COUNT = 1024
MAX_FIT_COUNT = 2**13
"""The maximum numbers of samples for standardisation, and for `score_by_fine_features`."""


@dataclass(frozen=True)
class Shrinkage:
    """The Gaussian prior on the weights of the discriminant."""

    ridge: float  # the overall strength of the penalty
    coarse_ratio: float  # the prior standard deviation of a feature, relative to one that is a level finer
    texture_ratio: float  # likewise for a texture feature, relative to a local feature of its level

    def compute_penalties(self, map_indices: NDArray[np.int32]) -> NDArray[np.float64]:
        """Return the ridge penalty for each of `map_indices`, which index `FEATURE_MAPS`."""
        scale_by_level = np.cumprod([1, *[self.coarse_ratio] * LEVELS.max()])
        scales = scale_by_level[LEVELS[map_indices].clip(0)]
        variances = np.square(scales * np.where(IS_TEXTURE[map_indices], self.texture_ratio, 1))
        return self.ridge * STEPS_PER_DEVIATION**2 * variances.mean() / variances


FINE_SHRINKAGE = Shrinkage(ridge=0.7, coarse_ratio=1, texture_ratio=1)


def standardise_values(values: NDArray[np.int8], reference: NDArray[np.int8]) -> NDArray[np.float32]:
    """Return the (feature, sample) `values`, standardised by the mean and deviation of each feature in `reference`."""
    sample = reference[:, :: reference.shape[1] // MAX_REFERENCE_COUNT + 1].astype(np.float32)
    means = sample.mean(axis=1)
    mean_squares = np.square(sample).mean(axis=1)
    deviations = np.sqrt((mean_squares - means * means).clip(0))
    result = values.astype(np.float32)
    result -= means[:, None]
    result *= (STEPS_PER_DEVIATION / (deviations + 1))[:, None]
    limit = round(MAX_DEVIATIONS * STEPS_PER_DEVIATION)
    return np.rint(result, out=result).clip(-limit, limit, out=result)


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """The mean of each class, and the pooled covariance within the classes."""

    means: NDArray[np.float64]  # (class, feature)
    covariance: NDArray[np.float64]  # (feature, feature)

    @classmethod
    def from_samples(
        cls,
        values: NDArray[np.float32],
        targets: NDArray[np.integer],
        class_count: int,
        default_means: NDArray[np.float64] | float = 0,
    ) -> Self:
        """Estimate the moments of the (feature, sample) `values`. A class without samples gets `default_means`."""
        is_member = targets == np.arange(class_count)[:, None]
        counts = is_member.sum(axis=1, keepdims=True)
        means = is_member.astype(np.float32) @ values.T / counts.clip(1)
        covariance = (values @ values.T - (counts * means).T @ means) / counts.sum()
        return cls(np.where(counts, means, default_means), covariance)

    def average_with(self, other: "ClassMoments") -> "ClassMoments":
        return ClassMoments((self.means + other.means) / 2, (self.covariance + other.covariance) / 2)

    def compute_scores(self, values: NDArray[np.float32], penalties: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the (class, sample) scores of `values`, scaled so that the class means are about 1 apart."""
        centre = self.means.mean(axis=0)
        weights = np.linalg.solve(self.covariance + np.diag(penalties), (self.means - centre).T).T
        # Rounding to integers also removes the last digits, which depend on the processor.
        weights = np.rint(weights * (1024 / (np.abs(weights).max() or 1)))
        offsets = (weights * (self.means + centre)).sum(axis=1, keepdims=True) / 2
        distance = 2 * (weights * (self.means - centre)).sum(axis=1).mean()
        return (weights.astype(np.float32) @ values - offsets) / (distance or 1)


def score_by_fine_features(
    values: NDArray[np.int8],
    map_indices: NDArray[np.int32],
    targets: NDArray[np.uint8],
    class_count: int,
    *test_values: NDArray[np.int8],
    is_fitted: NDArray[np.bool_] | None = None,
) -> list[NDArray[np.float64]]:
    """Fit a discriminant to the (feature, sample) `values`, and score them and each of `test_values`.

    The scores are (class, sample). With the (sample,) mask `is_fitted`, only those samples determine the moments.
    """
    standardised = [standardise_values(matrix, values) for matrix in (values, *test_values)]
    indices = np.arange(len(targets)) if is_fitted is None else np.flatnonzero(is_fitted)
    indices = indices[:: len(indices) // MAX_FIT_COUNT + 1]
    moments = ClassMoments.from_samples(standardised[0].take(indices, axis=1), targets[indices], class_count)
    penalties = FINE_SHRINKAGE.compute_penalties(map_indices)
    return [moments.compute_scores(matrix, penalties) for matrix in standardised]
