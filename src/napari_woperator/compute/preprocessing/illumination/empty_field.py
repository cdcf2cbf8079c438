"""The illumination of a block that has no objects to estimate its exposure from."""

import math

import numpy as np
from numpy.typing import NDArray

from ..intensity_statistics import ChannelStatistics
from .cells import LOG_AMPLITUDE, SAMPLE_COUNT, Cells, is_skewed, sample_cells
from .parameters import COARSE_CELL_SIZE, Channel
from .proposals import fit_trend
from .surfaces import GAIN, OFFSET, TERM_COUNT, Illumination

MAX_FAINT_AMPLITUDE = 0.5
"""Structure is faint below this fraction of its amplitude in the training images."""
MIN_TAIL_FRACTION = 0.03
"""Of the range of the levels. A tail of Gaussian haze spans 0.12, and a background, such as a gap in a sheet, none."""


def is_featureless(cells: Cells, trend: NDArray[np.float64]) -> bool:
    """Whether the levels are symmetric about `trend` and show no background: haze, noise or a single texture."""
    residuals = cells.level - trend @ cells.basis
    if is_skewed(residuals):
        return False
    residual_range, residual_tail = _measure_distribution(residuals[:SAMPLE_COUNT])
    level_range, level_tail = _measure_distribution(cells.level[:SAMPLE_COUNT])
    # A trend blurs the levels of large regions, so the levels are tested too, unless they vary mostly by shading.
    is_shaded = 2 * residual_range < level_range
    return residual_tail > MIN_TAIL_FRACTION * residual_range and (
        is_shaded or level_tail > MIN_TAIL_FRACTION * level_range
    )


def _measure_distribution(levels: NDArray[np.floating]) -> tuple[float, float]:
    """Return the range of `levels` without outliers, and the length of the shorter tail within it."""
    lowest, low, high, highest = np.quantile(levels, [0.01, 0.04, 0.96, 0.99]).tolist()
    return highest - lowest, min(low - lowest, highest - high)


def map_to_background(cells: Cells, channel: Channel, expected_gain: float, allow_shading: bool) -> NDArray[np.float64]:
    """Return surfaces, in cell units, under which the block is background that varies no more than in training."""
    surfaces = np.zeros((2, TERM_COUNT))
    if allow_shading:
        surfaces[OFFSET] = fit_trend(cells)
    residuals = cells.level - surfaces[OFFSET] @ cells.basis
    variances = np.exp(2.0 * cells.features[LOG_AMPLITUDE]) + residuals**2
    gain = expected_gain
    if channel.max_background_deviation:
        gain = max(gain, math.sqrt(variances[:SAMPLE_COUNT].mean()) / channel.max_background_deviation)
    surfaces[OFFSET, 0] -= channel.background * gain
    surfaces[GAIN, 0] = gain
    return surfaces


def estimate_from_range(
    pieces: np.ndarray, statistics: ChannelStatistics, channel: Channel, expected: Illumination
) -> Illumination:
    """Without an intensity model, map the range of a stack onto that of the training images, unless it is noise."""
    by_range = Illumination.from_constants(statistics.centre, statistics.spread)
    max_deviation = channel.max_background_deviation
    if statistics.spread and (statistics.foreground_fraction < 1 or not max_deviation):
        return by_range
    cells = sample_cells(pieces, True, COARSE_CELL_SIZE)
    if cells is None:
        return by_range if statistics.spread else expected
    # The deviation of pure noise is a fifth of its range. A faint image counts as empty from midway between that
    # fraction and the one in the training images.
    noise_fraction = math.sqrt(cells.noise_variance) * cells.unit / statistics.spread if statistics.spread else 1
    limit = math.sqrt(max_deviation / 3) if statistics.spread < MAX_FAINT_AMPLITUDE * expected.gain else 1 / 6
    if cells.structure_count and noise_fraction < max(limit, 3 * max_deviation):
        return by_range
    return Illumination(cells.to_pixel_units(map_to_background(cells, channel, expected.gain / cells.unit, False)))
