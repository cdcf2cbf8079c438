"""Identifying the classes that a block shows, so that no gain turns one class of an absolute channel into another."""

import math

import numpy as np
from numpy.typing import NDArray

from .cells import LOG_AMPLITUDE, MIN_RELATIVE_NOISE, Cells
from .comparison import (
    ABSOLUTE_GAIN_COST,
    CHANGE_COST,
    SHADING_COST,
    Alternative,
    choose_hypothesis,
    measure_central_change,
    measure_shifts,
)
from .parameters import CLASS_LEVEL_TOLERANCE, IntensityModel
from .proposals import Hypothesis, IlluminationSearch
from .surfaces import GAIN, evaluate_surfaces

MIN_VISIBLE_FRACTION = 0.01
"""A class level is visible in a block if this fraction of the sampled cells are flat at it."""
MIN_LEVEL_SIGMAS = 6
"""Two levels are distinct if they differ by this many standard deviations of the noise in a cell's level."""
MIN_UNSUPPORTED_LEVEL_SIGMAS = 9
"""The same under a gain that the noise does not support. In amplified noise, the edges of negative cells look flat, and
would pass for the class between the other two."""
NOISE_TOLERANCE = 1.25
"""The noise of a block is as expected within this factor."""


def verify_absolute_fit(
    search: IlluminationSearch, null: Hypothesis, fit: Hypothesis, allow_shading: bool
) -> tuple[Hypothesis, bool]:
    """Return `fit`, unless the noise of an absolute channel supports another gain, and whether that is ambiguous.

    A change of exposure can move each class onto the level of another, so that `fit` explains the levels as well as it
    does. Only the exposure then explains the noise too.
    """
    expected = _infer_exposure(search, null)
    is_ambiguous = False
    if expected is not null and (fit is null or not _matches_noise(search, fit)):
        if expected.free_score > fit.free_score:
            return expected, count_visible_levels(search.cells, search.model, expected.surfaces) < 2
        is_close = expected.free_score > fit.free_score - ABSOLUTE_GAIN_COST
        is_ambiguous = is_close and has_level_shift(search, fit, expected)
    if measure_central_change(null, fit) < 1 or _is_identified(search, fit):
        return fit, is_ambiguous
    return _infer_gain_from_noise(search, null, expected, fit, allow_shading)


def count_visible_levels(
    cells: Cells, model: IntensityModel, surfaces: NDArray[np.float64], min_sigmas: float = MIN_LEVEL_SIGMAS
) -> int:
    """Count the class levels at which a block has flat cells under `surfaces`.

    An offset and a gain can map any two levels onto any other two, so only three identify them.
    """
    class_levels = np.array(model.class_levels)[:, None]
    spacings = np.diff(model.class_levels)
    gaps = np.minimum(np.append(spacings, np.inf), np.append(np.inf, spacings))[:, None]
    offset, gain = evaluate_surfaces(surfaces, cells.basis)
    variances = (np.exp(2.0 * cells.features[LOG_AMPLITUDE]) - 2 * cells.noise_within) / gain**2
    is_at_level = np.abs((cells.level - offset) / gain - class_levels) < gaps / 2.5
    is_flat = variances < (gaps / 5) ** 2
    is_above_noise = gaps * surfaces[GAIN, 0] > min_sigmas * math.sqrt(cells.noise_between)
    return int(np.count_nonzero((is_at_level & is_flat & is_above_noise).mean(axis=1) > MIN_VISIBLE_FRACTION))


def has_level_shift(search: IlluminationSearch, first: Hypothesis, second: Hypothesis) -> bool:
    return bool(np.quantile(measure_shifts(search, first, second), 0.95) > CLASS_LEVEL_TOLERANCE)


def _infer_exposure(search: IlluminationSearch, null: Hypothesis) -> Hypothesis:
    """Return the exposure that the noise of a block implies, or `null` if that is not contradicted.

    The levels refine the exposure within `NOISE_TOLERANCE`. One that is so close to `null` must suit both the noise and
    the levels better.
    """
    if math.sqrt(search.model.noise_variance) < NOISE_TOLERANCE * MIN_RELATIVE_NOISE * search.model.amplitude:
        return null  # the stored noise is that limit, which follows the contrast of the objects
    exposure = search.evaluate_exposure(search.noise_gain)
    refined = search.refine_on_all_cells(exposure)
    if _matches_noise(search, refined):
        exposure = refined
    suits_noise = _measure_noise_mismatch(search, exposure) < _measure_noise_mismatch(search, null)
    suits_levels = exposure.free_score - CHANGE_COST > null.free_score
    return exposure if not _matches_noise(search, null) or (suits_noise and suits_levels) else null


def _is_identified(search: IlluminationSearch, fit: Hypothesis) -> bool:
    """Whether a block shows three class levels under `fit`, and fewer under another gain that its noise implies."""
    if _matches_noise(search, fit):
        return count_visible_levels(search.cells, search.model, fit.surfaces) >= 3
    level_count = count_visible_levels(search.cells, search.model, fit.surfaces, MIN_UNSUPPORTED_LEVEL_SIGMAS)
    if level_count < 3:
        return False
    by_noise = search.fit_offset(search.noise_gain)
    return count_visible_levels(search.cells, search.model, by_noise.surfaces) < level_count


def _matches_noise(search: IlluminationSearch, hypothesis: Hypothesis) -> bool:
    return _measure_noise_mismatch(search, hypothesis) < math.log(NOISE_TOLERANCE)


def _measure_noise_mismatch(search: IlluminationSearch, hypothesis: Hypothesis) -> float:
    return abs(math.log(search.noise_gain / hypothesis.gain))


def _infer_gain_from_noise(
    search: IlluminationSearch, null: Hypothesis, expected: Hypothesis, unidentified: Hypothesis, allow_shading: bool
) -> tuple[Hypothesis, bool]:
    """Replace the `unidentified` fit, whose gain could turn any class into another, by one at the `expected` gain."""
    # So could an offset, which is needless as far as `expected` explains the levels.
    alternatives = [Alternative(search.fit_offset(expected.gain), ABSOLUTE_GAIN_COST * expected.inlier_area_fraction)]
    if allow_shading and search.has_trend:
        alternatives.append(Alternative(search.fit_stray_light(expected.gain), SHADING_COST))
    selected = choose_hypothesis(search, expected, alternatives)
    shows_classes = count_visible_levels(search.cells, search.model, selected.surfaces) >= 2
    if shows_classes and selected is expected:
        return selected, False
    has_rival = not shows_classes and has_level_shift(search, selected, unidentified)
    return selected, has_rival or has_level_shift(search, null, selected)
