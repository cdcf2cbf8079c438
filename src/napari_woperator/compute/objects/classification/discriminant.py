"""Regularised linear discriminant analysis, for far fewer samples than features.

The covariance within classes is shrunk towards a diagonal (Friedman, 1989), which is larger for features that
separate the class means less. Classes are equally likely, since clicks do not tell how common each is.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

_VARIANCE_PRIOR_WEIGHT = 2
"""The variance over all objects counts as this many samples in a feature's variance within classes."""
_DIAGONAL_PRIOR_WEIGHT = 10
"""The diagonal counts as this many samples in the covariance."""
_MAX_FOLD_COUNT = 5
_LOGIT_FACTORS = np.geomspace(1e-3, 1, 61)
"""The candidates for calibration. Correlated features make a discriminant overconfident, so none exceeds 1."""


class Discriminant(NamedTuple):
    """The logits of (sample, feature) values are ``values @ weights + biases``."""

    weights: NDArray[np.float64]  # (feature, class)
    biases: NDArray[np.float64]  # (class,)

    def compute_logits(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return values @ self.weights + self.biases


def fit_discriminant(values: NDArray[np.float64], targets: NDArray[np.intp]) -> Discriminant:
    """Fit a discriminant whose softmax is calibrated by cross-validation.

    Parameters
    ----------
    values : (sample, feature) ndarray
        Each feature has variance 1 over all objects, labelled or not.
    targets : (sample,) ndarray of int
        Class indices. Each from 0 to the largest occurs.
    """
    discriminant = _fit_uncalibrated(values, targets)
    class_sizes = np.bincount(targets)
    folds = np.argsort(np.argsort(targets, kind="stable")) % _MAX_FOLD_COUNT
    folds[class_sizes[targets] == 1] = -1  # the only sample of a class is never held out
    logits = discriminant.compute_logits(values)
    for fold in np.unique(folds[folds >= 0]):
        is_held_out = folds == fold
        partial_fit = _fit_uncalibrated(values[~is_held_out], targets[~is_held_out])
        logits[is_held_out] = partial_fit.compute_logits(values[is_held_out])
    factor = _choose_logit_factor(logits, targets)
    return Discriminant(discriminant.weights * factor, discriminant.biases * factor)


def compute_class_means(values: NDArray[np.float64], targets: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the (class, feature) means of (sample, feature) `values`."""
    return np.array([values[targets == index].mean(axis=0) for index in range(targets.max() + 1)])


def _fit_uncalibrated(values: NDArray[np.float64], targets: NDArray[np.intp]) -> Discriminant:
    means = compute_class_means(values, targets)
    residuals = values - means[targets]
    degrees_of_freedom = len(values) - len(means)
    variances = ((residuals**2).sum(axis=0) + _VARIANCE_PRIOR_WEIGHT) / (degrees_of_freedom + _VARIANCE_PRIOR_WEIGHT)
    separations = np.sqrt(means.var(axis=0) / variances)
    relevances = separations / max(separations.max(), np.finfo(float).tiny)

    # In features multiplied by `scales`, the scatter matrix is the identity plus that of the residuals. It is
    # inverted through their singular values, in a time that is linear in the larger of their two dimensions.
    scales = np.sqrt(relevances / (_DIAGONAL_PRIOR_WEIGHT * variances))
    _, singular_values, directions = np.linalg.svd(residuals * scales, full_matrices=False)
    centre = means.mean(axis=0)
    scaled_means = (means - centre) * scales
    shrinkage = singular_values**2 / (1 + singular_values**2)
    solved = scaled_means - (scaled_means @ directions.T * shrinkage) @ directions
    weights = solved * scales * (degrees_of_freedom + _DIAGONAL_PRIOR_WEIGHT)
    return Discriminant(weights.T, -(weights * (means + centre)).sum(axis=1) / 2)


def _choose_logit_factor(logits: NDArray[np.float64], targets: NDArray[np.intp]) -> float:
    """Return the factor with the least cross-entropy. As in Platt (1999), few samples give uncertain targets."""
    class_count = logits.shape[1]
    pseudo_count = 1 / (len(targets) + class_count)
    expected = pseudo_count + np.eye(class_count)[targets] * (1 - class_count * pseudo_count)
    losses = [-(expected * scipy.special.log_softmax(factor * logits, axis=1)).sum() for factor in _LOGIT_FACTORS]
    return float(_LOGIT_FACTORS[np.argmin(losses)])
