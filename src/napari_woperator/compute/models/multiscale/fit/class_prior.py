"""The bias that adapts tables, trained on balanced classes, to the class fractions of the image."""

import numpy as np
from numpy.typing import NDArray

from ..lookup import LOGIT_SCALE
from .calibration_sample import CalibrationSample, compute_class_means

EM_ITERATION_COUNT = 20
MAX_RECALL_LOSS = 0.25
"""The fraction of a class's labelled pixels that the prior may assign to another class."""
MIN_RELATIVE_FRACTION = 0.01
"""The lower limit of a class fraction, relative to the largest."""
RESOLUTION = 2.0
"""In nats. A few strokes give class fractions no more precisely than this, but do show that a class is very rare."""


def estimate_class_prior(sample: CalibrationSample, weight: float) -> NDArray[np.floating]:
    """Return the bias of each class after the first, (class - 1,), in units of ``1 / LOGIT_SCALE`` nats.

    Class fractions are estimated by expectation-maximisation. `weight`, from 0 to 1, is the confidence in them.
    """
    likelihoods = sample.compute_grid_probabilities(np.zeros(sample.class_count - 1))[:, ::2] + np.float32(1e-6)
    fractions = np.ones(sample.class_count, np.float32)
    for _ in range(EM_ITERATION_COUNT):
        joint = likelihoods * fractions[:, None]
        fractions = (joint / joint.sum(axis=0)).mean(axis=1)
    fractions = np.maximum(fractions, MIN_RELATIVE_FRACTION * fractions.max())
    bias = _limit_by_recall(LOGIT_SCALE * np.log(fractions[1:] / fractions[0]), sample)
    return shrink_bias(bias, weight)


def shrink_bias(bias: NDArray[np.floating], weight: float) -> NDArray[np.floating]:
    """Multiply `bias` by `weight`, except for the part that is more than `RESOLUTION` below the commonest class."""
    deficits = max(bias.max(), 0) - np.append(0, bias)
    deficits -= (1 - weight) * np.minimum(deficits, RESOLUTION * LOGIT_SCALE)
    return deficits[0] - deficits[1:]


def is_strong_prior(bias: NDArray[np.int16], weight: float) -> bool:
    """Return whether the range of `bias` exceeds `RESOLUTION`, after scaling by the confidence `weight`."""
    return bool(weight * np.ptp(np.append(0, bias)) > RESOLUTION * LOGIT_SCALE)


def _limit_by_recall(bias: NDArray[np.floating], sample: CalibrationSample) -> NDArray[np.floating]:
    """Scale `bias` down until it overrules few labels. Corrections lie on hard pixels, and it could undo them all."""

    def measure_recall(factor: float) -> NDArray[np.float64]:
        is_correct = sample.classify_labelled_pixels(factor * bias) == sample.targets
        return compute_class_means(is_correct, sample.targets, sample.class_count)

    min_recall = measure_recall(0) - MAX_RECALL_LOSS
    return next(factor for factor in np.linspace(1, 0, 9) if (measure_recall(factor) >= min_recall).all()) * bias
