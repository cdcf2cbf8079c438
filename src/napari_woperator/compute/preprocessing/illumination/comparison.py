"""Comparing the expected illumination of a block with alternatives of increasing complexity.

The expected illumination is the null hypothesis. It is scored with the composition that suits the block best, so other
class fractions are no evidence against it. Scores and costs are mean log-likelihoods of a cell, in nats.
"""

import math
from typing import NamedTuple

import numpy as np

from .parameters import CLASS_LEVEL_TOLERANCE
from .proposals import Hypothesis, IlluminationSearch
from .surfaces import OFFSET, normalise_levels

CHANGE_COST = 0.05
"""Is subtracted from the score of every alternative."""
SHIFT_COST = 0.15
"""Likewise, for each unit by which an alternative moves the normalised levels on average."""
GAIN_COST = 5.0
"""Likewise for a fitted gain, divided by `Cells.structure_count`: a few objects are weak evidence of an exposure."""
ABSOLUTE_GAIN_COST = 0.5
"""Is added to that in an absolute channel, where a wrong gain changes the classes."""
LOST_AREA_COST = 6.0
"""Times the fraction of the area that only the null explains: edges of a new kind are no evidence of exposure."""
VIGNETTE_COST = 0.25
SHADING_COST = 0.7
"""Likewise for surfaces, which can always explain away some of the difference between classes."""
REFINEMENT_RANGE = 0.7
"""Alternatives this close to the best may overtake it once they are fitted to all cells."""
BLENDING_RANGE = 0.04
"""Hypotheses this close to the best are averaged with it, so that similar frames get similar illuminations."""


class Alternative(NamedTuple):
    hypothesis: Hypothesis
    cost: float


def propose_alternatives(search: IlluminationSearch, null: Hypothesis, allow_shading: bool) -> list[Alternative]:
    """Fit an exposure, an offset and both, and if `allow_shading` a vignette, free surfaces and stray light."""

    def add_gain_cost(fit: Hypothesis, cost: float = 0, is_exposure: bool = False) -> Alternative:
        return Alternative(fit, cost + _compute_gain_cost(search, null, fit, is_exposure))

    alternatives = []
    if allow_shading:
        vignette = search.fit_exposure(null, with_vignette=True)
        gain_cost = _compute_gain_cost(search, null, vignette, is_exposure=True)
        alternatives.append(Alternative(vignette, VIGNETTE_COST + gain_cost * measure_central_change(null, vignette)))
    if search.is_bright_field:
        return [*alternatives, Alternative(search.fit_exposure(null), 0)]
    uniform = add_gain_cost(search.fit_offset_and_gain(null.gain))
    alternatives.append(uniform)
    is_distinct = uniform.cost > CHANGE_COST or measure_central_change(null, uniform.hypothesis) == 1
    # Otherwise its variants would equal it, or lose to `null` as it does.
    if is_distinct and uniform.hypothesis.free_score + abs(null.area_excess_roughness) - CHANGE_COST > null.free_score:
        alternatives.append(add_gain_cost(search.fit_exposure(null), is_exposure=True))
        alternatives.append(Alternative(search.fit_offset(null.gain), 0))
        if allow_shading:
            alternatives.append(add_gain_cost(search.fit_vignette(uniform.hypothesis), VIGNETTE_COST))
    if allow_shading and search.has_trend:
        alternatives.append(add_gain_cost(search.fit_shading(uniform.hypothesis), SHADING_COST))
        alternatives.append(Alternative(search.fit_stray_light(null.gain), SHADING_COST))
    return alternatives


def _compute_gain_cost(search: IlluminationSearch, null: Hypothesis, fit: Hypothesis, is_exposure: bool) -> float:
    if search.is_bright_field:
        return 0
    cost = GAIN_COST / (search.cells.structure_count + 1) * _measure_unsupported_gain(search, null, fit)
    model = search.model
    if is_exposure and search.has_positive_level:
        # Other class fractions can imitate the levels of an exposure, but not its effect on the pixel noise.
        cost -= max(abs(null.area_excess_roughness) - abs(fit.area_excess_roughness), 0)
    elif not model.has_background or np.ptp(model.class_levels or 0) < CLASS_LEVEL_TOLERANCE:
        # A gain also turns a smooth texture into a rougher class, but then gives it the wrong pixel noise.
        cost += min(abs(fit.area_excess_roughness), abs(math.log(fit.gain / null.gain)))
    return cost + ABSOLUTE_GAIN_COST if model.is_absolute else cost


def _measure_unsupported_gain(search: IlluminationSearch, null: Hypothesis, fit: Hypothesis) -> float:
    """Return the fraction of the logarithmic change of gain from `null` to `fit` that the noise does not confirm.

    Noise grows in proportion to an electronic gain, and with the root of an exposure. Brighter objects do not add any.
    """
    change = math.log(fit.gain / null.gain)
    noise_change = math.log(search.noise_gain / null.gain)
    return min(max(1 - 2 * noise_change / change, 0), 1) if change else 1


def choose_hypothesis(search: IlluminationSearch, null: Hypothesis, alternatives: list[Alternative]) -> Hypothesis:
    """Return the best of `null` and `alternatives`, or the weighted mean of those that nearly tie."""
    min_score = null.free_score - BLENDING_RANGE + CHANGE_COST
    if all(fit.free_score - cost < min_score for fit, cost in alternatives):
        return null  # all lose even without their further costs
    alternatives = [Alternative(fit, cost + _compute_parameter_cost(search, fit)) for fit, cost in alternatives]
    scores = [_score_alternative(search, null, alternative) for alternative in alternatives]
    if max(scores) > null.free_score:  # only then is it worth fitting the contenders to all cells
        contenders = [
            each for each, score in zip(alternatives, scores, strict=True) if score > max(scores) - REFINEMENT_RANGE
        ]
        alternatives = [Alternative(search.refine_on_all_cells(hypothesis), cost) for hypothesis, cost in contenders]
        scores = [_score_alternative(search, null, alternative) for alternative in alternatives]
    hypotheses = [null, *(alternative.hypothesis for alternative in alternatives)]
    all_scores = np.array([null.free_score, *scores])
    weights = np.maximum(all_scores - all_scores.max() + BLENDING_RANGE, 0)
    if np.count_nonzero(weights) == 1:
        return hypotheses[weights.argmax()]
    return search.evaluate(np.average([hypothesis.surfaces for hypothesis in hypotheses], axis=0, weights=weights))


def _compute_parameter_cost(search: IlluminationSearch, fit: Hypothesis) -> float:
    """Return the penalty of the Bayesian information criterion for each cell: a surface fits any few cells."""
    parameter_count = 0 if fit.directions is None else len(fit.directions)
    cell_count = search.cells.usable_count
    return parameter_count * math.log(cell_count) / (2 * cell_count)


def _score_alternative(search: IlluminationSearch, null: Hypothesis, alternative: Alternative) -> float:
    shift = float(np.minimum(measure_shifts(search, null, alternative.hypothesis), 0.5).mean())
    hypothesis = alternative.hypothesis
    # An alternative that needs another composition as well is less likely, so that loss counts twice. Shading about an
    # unchanged centre is no rival to another composition.
    composition_cost = 2 * max(hypothesis.free_score - hypothesis.tied_score, 0)
    if hypothesis.surfaces[:, 1:].any():
        composition_cost *= measure_central_change(null, hypothesis)
    outlier_cost = 1 - hypothesis.inlier_fraction  # a poor fit is weak evidence of anything
    outlier_cost += LOST_AREA_COST * max(null.inlier_area_fraction - hypothesis.inlier_area_fraction, 0)
    costs = alternative.cost + composition_cost + outlier_cost + CHANGE_COST + SHIFT_COST * shift
    return hypothesis.free_score - costs


def measure_central_change(first: Hypothesis, second: Hypothesis) -> float:
    """Return how far two hypotheses differ at the centre of a block, from 0 to 1 at `CLASS_LEVEL_TOLERANCE` or more."""
    offset_change = abs(second.surfaces[OFFSET, 0] - first.surfaces[OFFSET, 0]) / first.gain
    gain_change = abs(math.log(second.gain / first.gain)) / 2  # normalised levels range from about -0.5 to 0.5
    return min((offset_change + gain_change) / CLASS_LEVEL_TOLERANCE, 1)


def measure_shifts(search: IlluminationSearch, first: Hypothesis, second: Hypothesis) -> np.ndarray:
    """Return the absolute difference of each cell's normalised level between two hypotheses."""
    cells = search.cells
    first_levels = normalise_levels(cells.level, first.surfaces, cells.basis)
    return np.abs(normalise_levels(cells.level, second.surfaces, cells.basis) - first_levels)
