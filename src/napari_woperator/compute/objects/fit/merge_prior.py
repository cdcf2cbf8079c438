"""The merge model and the minimum object size that follow from the number and the sizes of a class's annotations."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..splitting.parameters import STROKE_MERGE_MODEL, MergeModel

_HALF_SEEDED_COUNT = 2
"""With this many annotations, `compute_seeded_fraction` returns 0.5."""
SEEDED_MERGE_MODEL = MergeModel(
    bias=7.01,
    separation=-7.30,
    irregularity=0.83,
    elongation=4.74,
    contact_width=1.70,
    faintness=-0.80,
    part_excess=4.77,
    union_excess=-3.62,
    part_width=3.70,
    size_ratio=3.22,
    contrast=1.44,
    union_size=-2.62,
)
"""The counterpart of `STROKE_MERGE_MODEL` for many annotations. `tests/benchmarks/merge_weights.py` fits both."""
_MIN_LOG_SIZE_DEVIATION = 0.2
"""Added in quadrature to that of the annotations, because predicted sizes vary more."""
_POPULATION_WEIGHT = 10
"""In the size distribution, all objects that were split from strokes alone count as this many annotations."""
_SIZE_QUANTILE = 2e-4
"""The probability that an object is smaller than `min_size`, if the sizes of the annotations are log-normal."""


class ObjectSizes(NamedTuple):
    """The evidence on the sizes of one class's objects, in working pixels."""

    annotated: NDArray[np.float64]  # of its annotations
    marked: NDArray[np.float64]  # of the objects that its strokes mark
    population: NDArray[np.float64]  # see `population.estimate_object_sizes`


def compute_seeded_fraction(annotation_count: int) -> float:
    """Return the interpolation weight from the parameters for strokes alone (0) to those for many annotations (1)."""
    return annotation_count / (annotation_count + _HALF_SEEDED_COUNT)


def create_merge_model(sizes: ObjectSizes) -> MergeModel:
    """Interpolate from `STROKE_MERGE_MODEL` to `SEEDED_MERGE_MODEL`, and add the distribution of `sizes`.

    A few annotations may all be unusually small or large, so the distribution also includes the population. Its objects
    are weighted by their sizes, as the small ones are mostly specks and fragments.
    """
    fraction = compute_seeded_fraction(len(sizes.annotated))
    values = {
        name: value + fraction * (getattr(SEEDED_MERGE_MODEL, name) - value) for name, value in STROKE_MERGE_MODEL
    }
    population_weights = _POPULATION_WEIGHT * sizes.population / sizes.population.sum()
    weights = np.append(np.ones(len(sizes.annotated)), population_weights)
    median_size, deviation = _fit_log_normal(np.append(sizes.annotated, sizes.population), weights)
    values |= {"median_size": median_size, "log_size_deviation": deviation}
    # Rounded, so that the digest does not depend on the platform's last bits.
    return MergeModel(**{name: float(f"{value:.4g}") for name, value in values.items()})


def estimate_min_size(sizes: NDArray[np.float64]) -> float:
    """Return the `_SIZE_QUANTILE` of the Student's t distribution of a further log-size. With few `sizes` it is 0."""
    if len(sizes) < 2:
        return 0.0
    median_size, deviation = _fit_log_normal(sizes, np.ones(len(sizes)))
    return median_size * math.exp(deviation * special.stdtrit(len(sizes) - 1, _SIZE_QUANTILE))


def _fit_log_normal(sizes: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[float, float]:
    """Return the weighted median of `sizes`, and a robust standard deviation of their logarithms."""
    lower, median, upper = np.quantile(np.log(sizes), special.ndtr([-1, 0, 1]), method="inverted_cdf", weights=weights)
    return math.exp(median), math.hypot((upper - lower) / 2, _MIN_LOG_SIZE_DEVIATION)
