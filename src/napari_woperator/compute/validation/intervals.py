"""Confidence intervals for a weighted sum of binomial proportions."""

import numpy as np
from numpy.typing import NDArray

from ..runtime.rng import create_rng

_TAIL_PROBABILITY = 0.025
_DRAW_COUNT = 4000


def compute_interval(
    weights: NDArray[np.float64], success_counts: NDArray[np.float64], point_counts: NDArray[np.float64]
) -> tuple[float, float]:
    """Return the 95% interval of `weights @ (success_counts / point_counts)`.

    Each stratum's proportion has a beta distribution. For the upper limit one success is added to the stratum where
    it matters most, and for the lower limit one failure, as Fay and Feuer (1997) do for Poisson counts. With one
    stratum this is the Clopper-Pearson interval. Unlike a normal interval, it has a width when no error was observed.

    Parameters
    ----------
    weights : (stratum,) array
        They sum to 1.
    success_counts, point_counts : (stratum,) array
        `point_counts` are positive.
    """
    rng = create_rng(0)  # The quantiles are simulated, and must not vary between calls.
    shape = (_DRAW_COUNT, len(weights))
    successes = rng.standard_gamma(success_counts, shape)
    totals = successes + rng.standard_gamma(point_counts - success_counts, shape)
    added = rng.standard_exponential(shape)
    terms = weights * successes / totals
    other_terms = terms.sum(axis=1, keepdims=True) - terms
    lower = np.quantile(other_terms + weights * successes / (totals + added), _TAIL_PROBABILITY, axis=0)
    upper = np.quantile(other_terms + weights * (successes + added) / (totals + added), 1 - _TAIL_PROBABILITY, axis=0)
    return max(float(lower.min()), 0), min(float(upper.max()), 1)


def format_interval(interval: NDArray[np.float64]) -> str:
    """Return a pair of fractions as "12.3% to 45.6%"."""
    low, high = interval
    return f"{low:.1%} to {high:.1%}"
