"""Robust densities and classifiers that fall back on a prior where the movie has few samples."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

_DEGREES_OF_FREEDOM = 4
_PRIOR_SAMPLE_COUNT = 8
_MAX_SAMPLE_COUNT = 20_000


class StudentT(NamedTuple):
    """A multivariate t distribution. Its heavy tails keep one outlying value from ruling out a link."""

    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def from_scales(cls, scales: np.ndarray, mean: np.ndarray | float = 0.0) -> "StudentT":
        return cls(np.full(len(scales), mean, float), np.diag(np.square(scales)))

    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(np.diag(self.scatter))

    def fit_posterior(self, samples: np.ndarray) -> "StudentT":
        """Fit (sample, dimension) `samples` by expectation maximisation, with this distribution as the prior."""
        samples = subsample_rows(samples)
        fitted = self
        for _ in range(8):
            distances = fitted._compute_squared_distances(samples - fitted.mean)
            weights = (_DEGREES_OF_FREEDOM + len(self.mean)) / (_DEGREES_OF_FREEDOM + distances)
            total_weight = weights.sum() + _PRIOR_SAMPLE_COUNT
            mean = (weights @ samples + _PRIOR_SAMPLE_COUNT * self.mean) / total_weight
            residuals = samples - mean
            fitted = StudentT(
                mean, (residuals.T * weights @ residuals + _PRIOR_SAMPLE_COUNT * self.scatter) / total_weight
            )
        return fitted

    def widen(self, scales: np.ndarray) -> "StudentT":
        """Return the distribution with independent noise of these `scales` added."""
        return StudentT(self.mean, self.scatter + np.diag(np.square(scales)))

    def compute_log_density(self, values: np.ndarray, scales: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the log density of each row of `values`, with the distribution stretched by that row's scale."""
        ndim = len(self.mean)
        exponent = (_DEGREES_OF_FREEDOM + ndim) / 2
        constant = (
            math.lgamma(exponent)
            - math.lgamma(_DEGREES_OF_FREEDOM / 2)
            - ndim / 2 * math.log(_DEGREES_OF_FREEDOM * math.pi)
            - np.linalg.slogdet(self.scatter)[1] / 2
        )
        distances = self._compute_squared_distances(values - self.mean) / np.square(scales)
        return constant - ndim * np.log(scales) - exponent * np.log1p(distances / _DEGREES_OF_FREEDOM)

    def _compute_squared_distances(self, residuals: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", residuals @ np.linalg.inv(self.scatter), residuals)


def fit_logistic_regression(features: np.ndarray, outcomes: np.ndarray, prior_weights: np.ndarray) -> np.ndarray:
    """Return the most probable weights under a unit normal prior around `prior_weights`."""
    weights = prior_weights.astype(float)
    for _ in range(30):
        probabilities = expit(features @ weights)
        gradient = (outcomes - probabilities) @ features - (weights - prior_weights)
        hessian = features.T * (probabilities * (1 - probabilities)) @ features + np.eye(len(weights))
        step = np.linalg.solve(hessian, gradient)
        step_length = np.abs(step).max()
        weights += step / max(step_length, 1)  # an undamped Newton step can diverge
        if step_length < 0.01:
            break
    return weights


def subsample_rows(values: np.ndarray) -> np.ndarray:
    """Return a bounded number of rows: the same ones for any two arrays of one length."""
    if len(values) <= _MAX_SAMPLE_COUNT:
        return values
    return values[np.random.default_rng(0).choice(len(values), _MAX_SAMPLE_COUNT, replace=False)]
