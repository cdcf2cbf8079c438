"""Fitting the Gaussian mixture of an intensity model to normalised cells."""

import numpy as np
from numpy.typing import NDArray

from ..cells import LEVEL, LOG_AMPLITUDE, LOG_ROUGHNESS
from ..parameters import Component

COMPONENT_COUNT = 16
ITERATION_COUNT = 6
MIN_DEVIATIONS = np.array([0.015, 0.15])
"""Of a component's level and log amplitude."""
SPLIT_SCALES = np.array([0.08, 0.35])
"""Differences of level and of log amplitude that count alike when the cells are first partitioned."""


def fit_components(
    features: NDArray[np.float64], noise_within: NDArray[np.float64], noise_between: NDArray[np.float64]
) -> tuple[Component, ...]:
    """Fit by expectation-maximisation, from a partition that gives rare kinds of cell a separate component.

    Parameters
    ----------
    features : (3, cell) ndarray
        As `Cells.features`, in normalised units.
    noise_within, noise_between : (cell,) ndarray
        The variances that noise adds to each cell. Components are stored without them.
    """
    points = features[[LEVEL, LOG_AMPLITUDE]]
    squares = points**2
    responsibilities = _partition_cells(points / SPLIT_SCALES[:, None])
    for iteration in range(1, ITERATION_COUNT + 1):
        counts = responsibilities.sum(axis=1, keepdims=True) + 1e-9
        averaging = responsibilities / counts
        means = averaging @ points.T
        variances = np.maximum(averaging @ squares.T - means**2, MIN_DEVIATIONS**2)
        if iteration == ITERATION_COUNT:
            break
        log_densities = np.hstack([means / variances, -0.5 / variances]) @ np.vstack([points, squares])
        log_densities += np.log(counts) - (means**2 / variances + np.log(variances)).sum(axis=1, keepdims=True) / 2
        log_densities -= log_densities.max(axis=0)
        responsibilities = np.exp(np.maximum(log_densities, -40))  # an underflow takes several times as long
        responsibilities /= responsibilities.sum(axis=0)

    weights = counts[:, 0] / counts.sum() + 0.1 / len(counts)  # another image may have more of a rare component
    return tuple(
        Component(
            weight=weight / weights.sum(),
            level=level,
            level_deviation=np.sqrt(max(level_variance - cell_weights @ noise_between, 0)),
            variance=max(np.exp(2 * log_amplitude) - cell_weights @ noise_within, 0),
            amplitude_deviation=np.sqrt(amplitude_variance),
            roughness=np.exp(2 * cell_weights @ features[LOG_ROUGHNESS]),
        )
        for weight, (level, log_amplitude), (level_variance, amplitude_variance), cell_weights in zip(
            weights, means, variances, averaging, strict=True
        )
    )


def _partition_cells(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Split the widest group along its widest feature, repeatedly. Return the (group, cell) memberships."""

    def split_group(group: NDArray[np.intp]) -> tuple[float, NDArray[np.intp], NDArray[np.intp]]:
        deviations = points.take(group, axis=1)
        deviations -= deviations.sum(axis=1, keepdims=True) / len(group)
        variances = np.square(deviations).sum(axis=1) / len(group)
        is_above = deviations[variances.argmax()] > 0
        can_split = 0 < np.count_nonzero(is_above) < len(group)
        width = variances.max() * np.sqrt(len(group)) if can_split else 0.0
        return width, group[is_above], group[~is_above]

    groups = [split_group(np.arange(points.shape[1]))]
    while len(groups) < COMPONENT_COUNT:
        widest = int(np.argmax([width for width, _, _ in groups]))
        width, upper, lower = groups[widest]
        if not width:
            break
        groups[widest : widest + 1] = split_group(upper), split_group(lower)
    memberships = np.zeros((len(groups), points.shape[1]))
    for row, (_, upper, lower) in zip(memberships, groups, strict=True):
        row[upper] = 1
        row[lower] = 1
    return memberships
