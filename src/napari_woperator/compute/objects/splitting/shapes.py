"""Scale-invariant shape descriptors of regions, computed from the statistics of `REGION_DTYPE`."""

import math

import numpy as np

from ...runtime.jit import jitable
from .distances import FIXED_POINT_SCALE

Spacing = tuple[float, float, float]
"""The relative pixel size along Z, Y and X. In 2D, that along Z is 1."""

_PIXEL_VARIANCE = 1 / 12
"""The variance of a coordinate within one pixel."""


@jitable
def measure_log_width(region: np.void, ndim: int, spacing: Spacing) -> float:
    """Return the logarithm of the side of a square or cube that has the size of `region`."""
    return math.log(region["pixel_count"] * spacing[0] * spacing[1] * spacing[2]) / ndim


@jitable
def measure_elongation(region: np.void, ndim: int, spacing: Spacing) -> float:
    """Return the log-ratio of the radius of a ball of the region's size to the region's largest distance.

    It is 0 for a ball, positive for a long or branched region, and negative for a sector of a ball.
    """
    log_radius = measure_log_width(region, ndim, spacing) - math.log(_get_unit_ball_size(ndim)) / ndim
    return log_radius - math.log(region["max_squared_distance"] / FIXED_POINT_SCALE) / 2


@jitable
def measure_ellipsoid_excess(first: np.void, second: np.void, second_weight: float, ndim: int) -> float:
    """Return the log-ratio of the size of the ellipsoid with a region's second moments to the size of the region.

    It is 0 for an ellipse or ellipsoid and positive for every other shape, and does not depend on the pixel size. The
    region is `first` if `second_weight` is 0, and the union of both if it is 1.
    """
    count = first["pixel_count"] + second_weight * second["pixel_count"]
    z = (first["sum_z"] + second_weight * second["sum_z"]) / count
    y = (first["sum_y"] + second_weight * second["sum_y"]) / count
    x = (first["sum_x"] + second_weight * second["sum_x"]) / count
    yy = (first["sum_yy"] + second_weight * second["sum_yy"]) / count - y * y + _PIXEL_VARIANCE
    xx = (first["sum_xx"] + second_weight * second["sum_xx"]) / count - x * x + _PIXEL_VARIANCE
    yx = (first["sum_yx"] + second_weight * second["sum_yx"]) / count - y * x
    determinant = yy * xx - yx * yx
    if ndim == 3:
        zz = (first["sum_zz"] + second_weight * second["sum_zz"]) / count - z * z + _PIXEL_VARIANCE
        zy = (first["sum_zy"] + second_weight * second["sum_zy"]) / count - z * y
        zx = (first["sum_zx"] + second_weight * second["sum_zx"]) / count - z * x
        determinant = zz * determinant - zy * zy * xx + 2 * zy * zx * yx - zx * zx * yy
    # The variance of a unit ball along an axis is 1 / (ndim + 2).
    squared_ratio = determinant * (ndim + 2) ** ndim * (_get_unit_ball_size(ndim) / count) ** 2
    return math.log(max(squared_ratio, 1.0)) / 2


@jitable
def _get_unit_ball_size(ndim: int) -> float:
    return math.pi if ndim == 2 else 4 / 3 * math.pi
