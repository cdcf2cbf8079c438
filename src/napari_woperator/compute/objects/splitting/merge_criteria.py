"""Deciding which adjacent regions are parts of one object."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...runtime.jit import jitable, kernel
from ..scores import STEPS_PER_NAT
from .distances import FIXED_POINT_SCALE
from .height_map import HeightMap
from .parameters import STROKE_MERGE_MODEL
from .shapes import Spacing, measure_ellipsoid_excess, measure_elongation, measure_log_width

BY_SADDLE, BY_MODEL, BY_SIZE = range(3)
"""The stages of merging, in order."""

_NEGLIGIBLE_SEPARATION = 0.08
"""Below this, fragments are merged without a `MergeModel`: they are ripples on one peak, with arbitrary shapes."""
_MIN_SEPARATION = 0.02
"""Keeps the logarithm finite."""
_MIN_IRREGULARITY = 0.04
"""Pixelation alone makes a ball deviate this much."""
_MAX_IRREGULARITY = 1 / 3
"""A region that deviates this much from a ball is not round at all. Half of a disc does."""
_MIN_EXCESS = 0.01
"""Pixelation alone makes an ellipsoid deviate this much."""
# Without upper limits, a wrongly merged cluster would absorb each next neighbour more readily.
_MAX_ELONGATION = 1.0
_MAX_LOG_PART_EXCESS = -2.0
_MAX_LOG_SIZE_RATIO = 3.0
_MAX_LOG_PART_WIDTH = 3.0
"""Above 20 working pixels, pixelation and texture hardly affect a shape, and all features are scale-invariant."""
_UNION_SIZE_RANGE = (-3.0, 5.0)
"""Standard deviations."""
_CONTACT_EXPONENT = 0.7
"""With `uses_shape`, how strongly a wide contact favours merging."""


class PairFeatures(NamedTuple):
    """The features of two adjacent regions, or their weights. The "part" is the smaller region, unless stated."""

    separation: float  # the logarithm of the saddle's depth plus its constriction, each relative to its threshold
    irregularity: float  # negative if both regions are balls, between which a slight constriction is significant
    elongation: float  # of the more elongated region, along which many constrictions arise at random
    contact_width: float  # log-ratio to the thinner region's diameter; holes make constrictions, but leave it high
    faintness: float  # positive if a region's mean log-odds are below saturation, so that its outline is noisy
    part_excess: float  # the logarithm of the mean ellipsoid excess of both regions
    union_excess: float  # the logarithm of the ellipsoid excess of their union
    part_width: float  # logarithmic, in working pixels
    size_ratio: float  # the log-ratio of the larger region's size to the part's
    contrast: float  # the log-ratio of the larger region's mean log-odds to the part's
    union_size: float  # the z-score of the union's log-size among the example objects


class MergeCriteria(NamedTuple):
    """`WatershedParameters` as a kernel argument. Sizes and log-odds limits are in the units of `REGION_DTYPE`."""

    min_depth: float
    min_constriction: float
    uses_shape: bool
    max_separation: float  # for the stage BY_SADDLE
    bias: float
    weights: PairFeatures
    median_size: float
    log_size_deviation: float
    min_fragment_size: float
    min_size_ratio: float
    min_size: float
    min_total_log_odds: float
    min_peak_log_odds: float
    saturation: float  # in nats
    ndim: int
    spacing: Spacing
    zoom: float  # image pixels per working pixel, along the finer of Y and X

    @classmethod
    def from_height_map(cls, height_map: HeightMap) -> Self:
        parameters = height_map.parameters
        scale = height_map.pixels_per_working_pixel
        has_model = parameters.merge_model is not None
        model = parameters.merge_model or STROKE_MERGE_MODEL  # the kernels need values, even if they use none
        z_spacing, y_spacing, x_spacing = height_map.spacing
        # An int in place of a float would compile the kernels again.
        return cls(
            min_depth=float(parameters.min_depth),
            min_constriction=float(parameters.min_constriction),
            uses_shape=parameters.uses_shape and not has_model,
            max_separation=_NEGLIGIBLE_SEPARATION if has_model else 1.0,
            bias=float(model.bias),
            weights=PairFeatures(*(float(getattr(model, name)) for name in PairFeatures._fields)),
            median_size=float(model.median_size * scale),
            log_size_deviation=float(model.log_size_deviation),
            min_fragment_size=float(parameters.min_fragment_size * scale),
            min_size_ratio=float(parameters.min_size_ratio),
            min_size=float(parameters.min_size * scale),
            min_total_log_odds=float(parameters.min_total_log_odds * STEPS_PER_NAT * scale),
            min_peak_log_odds=float(parameters.min_peak_log_odds * STEPS_PER_NAT),
            saturation=float(parameters.saturation),
            ndim=height_map.ndim,
            spacing=(z_spacing if height_map.ndim == 3 else 1.0, y_spacing, x_spacing),
            zoom=float(min(height_map.zoom[1:])),
        )


@jitable
def is_speck(region: np.void | NDArray[np.void], criteria: MergeCriteria) -> np.bool_ | NDArray[np.bool_]:
    """Whether both the total and the maximum log-odds of a region, or of each of several, are below their limits."""
    has_low_total = region["total_log_odds"] < criteria.min_total_log_odds
    return has_low_total & (region["max_log_odds"] < criteria.min_peak_log_odds)


@kernel
def select_contacts(
    regions: NDArray[np.void], contacts: NDArray[np.void], criteria: MergeCriteria, stage: int
) -> NDArray[np.bool_]:
    """Return a mask of the `contacts` to merge across in one round.

    Each region proposes its mergeable contact of least cost, which is selected if the neighbour is larger or, in the
    `stage` BY_SADDLE, has the higher peak. The cost is the separation in that stage, and the negated score of the merge
    model in BY_MODEL. In BY_SIZE, a speck or a region that is too small merges across its highest saddle.
    """
    best_costs = np.full(len(regions), np.inf)
    best_contacts = np.full(len(regions), -1)
    best_neighbours = np.zeros(len(regions), np.int64)
    for index, contact in enumerate(contacts):
        first = regions[contact["first"]]
        second = regions[contact["second"]]
        if stage == BY_SIZE:
            cost = -float(contact["saddle_height"])
            is_mergeable = _is_either_too_small(first, second, criteria)
        elif stage == BY_MODEL:
            cost = -_compute_merge_score(first, second, contact, criteria)
            is_mergeable = cost < 0
        else:
            cost = _measure_separation(first, second, contact, criteria)
            if criteria.uses_shape:
                cost /= _compute_shape_threshold(first, second, contact, criteria)
            is_mergeable = cost < criteria.max_separation
        if not is_mergeable:
            continue
        for region, neighbour in ((contact["first"], contact["second"]), (contact["second"], contact["first"])):
            if cost < best_costs[region] or (
                cost == best_costs[region]
                and regions[neighbour]["first_index"] < regions[best_neighbours[region]]["first_index"]
            ):
                best_costs[region] = cost
                best_contacts[region] = index
                best_neighbours[region] = neighbour

    is_selected = np.zeros(len(contacts), np.bool_)
    for index, contact in enumerate(contacts):
        first = regions[contact["first"]]
        second = regions[contact["second"]]
        margin = float(first["pixel_count"] - second["pixel_count"])
        if stage == BY_SADDLE:
            margin = float(first["max_height"] - second["max_height"])
        is_first_absorbed = margin < 0 or (margin == 0 and first["first_index"] > second["first_index"])
        absorbed = contact["first"] if is_first_absorbed else contact["second"]
        is_selected[index] = best_contacts[absorbed] == index
    return is_selected


@jitable
def _is_either_too_small(first: np.void, second: np.void, criteria: MergeCriteria) -> bool:
    smaller = min(first["pixel_count"], second["pixel_count"])
    larger = max(first["pixel_count"], second["pixel_count"])
    if smaller < max(criteria.min_fragment_size, criteria.min_size_ratio * larger):
        return True
    return bool(is_speck(first, criteria) | is_speck(second, criteria))


@jitable
def _measure_separation(first: np.void, second: np.void, contact: np.void, criteria: MergeCriteria) -> float:
    """Return the depth of the saddle of two regions plus its constriction, each relative to its threshold."""
    depth = min(first["max_height"], second["max_height"]) - contact["saddle_height"]
    squared_radius = min(first["max_squared_distance"], second["max_squared_distance"])
    radius_ratio = math.sqrt(squared_radius / contact["max_squared_distance"])
    constriction = max(math.log(radius_ratio), 0.0) * (criteria.ndim - 1)
    return depth / criteria.min_depth + constriction / criteria.min_constriction


@jitable
def _compute_shape_threshold(first: np.void, second: np.void, contact: np.void, criteria: MergeCriteria) -> float:
    """Return the separation that keeps two regions apart with `uses_shape`."""
    features = _compute_features(first, second, contact, criteria)
    contact_term = _CONTACT_EXPONENT * features.contact_width
    return math.exp(features.irregularity + features.elongation + contact_term + features.faintness)


@jitable
def _compute_merge_score(first: np.void, second: np.void, contact: np.void, criteria: MergeCriteria) -> float:
    features = _compute_features(first, second, contact, criteria)
    score = criteria.bias
    for index in range(len(features)):
        score += criteria.weights[index] * features[index]
    return score


@jitable
def _compute_features(first: np.void, second: np.void, contact: np.void, criteria: MergeCriteria) -> PairFeatures:
    """Return the features of two regions. They do not depend on the order of `first` and `second`."""
    ndim = criteria.ndim
    is_first_smaller = (first["pixel_count"], first["first_index"]) < (second["pixel_count"], second["first_index"])
    smaller = first if is_first_smaller else second
    larger = second if is_first_smaller else first
    union_count = smaller["pixel_count"] + larger["pixel_count"]

    smaller_elongation = measure_elongation(smaller, ndim, criteria.spacing)
    larger_elongation = measure_elongation(larger, ndim, criteria.spacing)
    irregularity = max(abs(smaller_elongation), abs(larger_elongation), _MIN_IRREGULARITY)
    smaller_excess = smaller["pixel_count"] * measure_ellipsoid_excess(smaller, smaller, 0.0, ndim)
    larger_excess = larger["pixel_count"] * measure_ellipsoid_excess(larger, larger, 0.0, ndim)
    part_excess = (smaller_excess + larger_excess) / union_count

    contact_width = (contact["area"] / FIXED_POINT_SCALE) ** (1 / (ndim - 1))
    diameter = 2 * math.sqrt(min(first["max_squared_distance"], second["max_squared_distance"]) / FIXED_POINT_SCALE)
    smaller_log_odds = smaller["total_log_odds"] / smaller["pixel_count"] / STEPS_PER_NAT
    larger_log_odds = larger["total_log_odds"] / larger["pixel_count"] / STEPS_PER_NAT
    part_width = measure_log_width(smaller, ndim, criteria.spacing) - math.log(criteria.zoom)
    union_size = math.log(union_count / criteria.median_size) / criteria.log_size_deviation
    return PairFeatures(
        separation=math.log(_measure_separation(first, second, contact, criteria) + _MIN_SEPARATION),
        irregularity=math.log(min(irregularity / _MAX_IRREGULARITY, 1.0)),
        elongation=min(max(smaller_elongation, larger_elongation), _MAX_ELONGATION),
        contact_width=math.log(contact_width / diameter),
        faintness=math.log(max((criteria.saturation + 1) / (min(smaller_log_odds, larger_log_odds) + 1), 1.0)),
        part_excess=min(math.log(part_excess + _MIN_EXCESS), _MAX_LOG_PART_EXCESS),
        union_excess=math.log(measure_ellipsoid_excess(smaller, larger, 1.0, ndim) + _MIN_EXCESS),
        part_width=min(part_width, _MAX_LOG_PART_WIDTH),
        size_ratio=min(math.log(larger["pixel_count"] / smaller["pixel_count"]), _MAX_LOG_SIZE_RATIO),
        contrast=math.log((larger_log_odds + 1) / (smaller_log_odds + 1)),
        union_size=min(max(union_size, _UNION_SIZE_RANGE[0]), _UNION_SIZE_RANGE[1]),
    )
