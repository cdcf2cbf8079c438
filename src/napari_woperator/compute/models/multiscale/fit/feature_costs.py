"""Cost-aware selection: a test must lower the entropy enough to justify its time in prediction."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....features.layout import encode_map_keys
from ....features.points import FEATURE_MAP
from ....features.registry import IS_FULL_RESOLUTION_MAP, IS_STAGE_OUTPUT

MAP_COST = 0.01
"""The bits by which the first test on a feature map must beat the tests on maps that are already in use."""
FULL_RESOLUTION_FACTOR = 2
"""A map at full resolution costs this many times as much."""
FINE_WINDOW_COST = 0.01
"""The further bits for a window's first test at full resolution. Other windows are evaluated once for 2 × 2 pixels."""


class FeatureCosts(NamedTuple):
    """The costs of the candidates, in bits.

    Attributes
    ----------
    map_indices : (candidate,) ndarray of int64
        Indices into `by_map`, which are equal for candidates on the same feature map of the same source.
    by_map : (map,) ndarray of float64
        Falls to 0 once any candidate on that map is selected.
    by_resolution : (candidate,) ndarray of float64
        Applies until a window has a point for which it is positive.
    """

    map_indices: NDArray[np.int64]
    by_map: NDArray[np.float64]
    by_resolution: NDArray[np.float64]


def compute_feature_costs(points: NDArray[np.int32]) -> FeatureCosts:
    """Return the initial costs of the candidates with the (candidate, column) `points`."""
    _, first_indices, map_indices = np.unique(encode_map_keys(points), return_index=True, return_inverse=True)
    is_fine = IS_FULL_RESOLUTION_MAP[points[:, FEATURE_MAP]]
    map_costs = MAP_COST * np.where(is_fine, FULL_RESOLUTION_FACTOR, 1) * ~IS_STAGE_OUTPUT[points[:, FEATURE_MAP]]
    return FeatureCosts(map_indices, map_costs[first_indices], FINE_WINDOW_COST * is_fine)


def create_zero_costs(candidate_count: int) -> FeatureCosts:
    return FeatureCosts(np.zeros(candidate_count, np.int64), np.zeros(1), np.zeros(candidate_count))
