"""Selecting the illumination of one channel of one block: the expected one, unless the block shows another."""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from .cell_statistics import has_zero_area
from .cells import MIN_OBJECT_PROMINENCE, SAMPLE_COUNT, STRUCTURE_THRESHOLD, Cells, sample_specimen_cells
from .comparison import choose_hypothesis, propose_alternatives
from .empty_field import MAX_FAINT_AMPLITUDE, is_featureless, map_to_background
from .identification import (
    MIN_LEVEL_SIGMAS,
    NOISE_TOLERANCE,
    count_visible_levels,
    has_level_shift,
    verify_absolute_fit,
)
from .parameters import CLASS_LEVEL_STEP, CLASS_LEVEL_TOLERANCE, FINE_CELL_SIZE, Channel, IntensityModel
from .proposals import Hypothesis, IlluminationSearch
from .surfaces import Diagnosis, Illumination, normalise_levels

PADDING_GAP = 0.02
"""Zeros are padding if they lie this far below the darkest normalised level of the training images."""
MAX_CLASS_ROUGHNESS = 0.5
"""A uniform field can be a foreground class only if its excess roughness is within this."""
MAX_NOISE_FRACTION = 0.25
"""Excess noise makes a block noisy above this fraction of the variance of a typical cell with structure."""
MAX_OUTLIER_FRACTION = 0.1
MAX_FINE_OUTLIER_FRACTION = 0.3
MIN_EXCESS_ROUGHNESS = -1.5
MIN_BACKGROUND_FRACTION = 0.08
"""The limits of `_diagnose_fit`."""
SMOOTHING_RAMP = (0.85, 1.25, 1 / 3)
SHARPENING_RAMP = (-0.25, -0.65, -0.27)
"""The excess roughness at which a filter starts and is complete, and its full `Illumination.filter_weight`."""


def estimate_illumination(
    pieces: np.ndarray, channel: Channel, expected: Illumination, allow_shading: bool, rgb: bool
) -> Illumination:
    """Return the illumination of (piece, Y, X) pixels: one block, or pieces of a frame."""
    model = channel.model
    if model is None:
        return expected

    has_zeros = cache(partial(has_zero_area, pieces))

    def has_padding(illumination: Illumination) -> bool:
        return not model.flat_is_data and _is_zero_padding(model, illumination) and has_zeros()

    cells = sample_specimen_cells(pieces, model, has_padding(expected), expected.gain)
    illumination = select_illumination(cells, channel, expected, allow_shading, rgb)
    return replace(illumination, has_padding=has_padding(illumination))


def select_illumination(
    cells: Cells | None, channel: Channel, expected: Illumination, allow_shading: bool, rgb: bool
) -> Illumination:
    """Return the illumination that `cells` support. If `rgb`, `channel` is the brightness of a colour image."""
    model = channel.model
    if cells is None or model is None:
        return expected
    search = IlluminationSearch(cells, channel, model, rgb)
    null = search.evaluate_expected(expected.surfaces)
    best = choose_hypothesis(search, null, propose_alternatives(search, null, allow_shading))
    diagnosis = _diagnose_fit(search, null, best)

    has_no_structure = cells.structure_count < 1 and channel.max_background_deviation > 0
    lacks_objects = model.has_background and cells.prominence < MIN_OBJECT_PROMINENCE
    appears_empty = has_no_structure or (lacks_objects and is_featureless(cells, search.trend))
    if appears_empty and not _has_objects_in_noise(search, null) and not _shows_two_classes(search, best):
        if _is_trained_class(search, null, best, has_no_structure):
            return Illumination(expected.surfaces, structure_count=cells.structure_count)
        if has_no_structure or 1 / null.gain < MAX_FAINT_AMPLITUDE * model.amplitude:
            return replace(_select_background(search, null, allow_shading), is_suppressed=not has_no_structure)
        diagnosis = Diagnosis.OUT_OF_DISTRIBUTION  # strong structure with no objects, at another exposure

    if model.is_absolute and not search.is_bright_field:
        verified, is_ambiguous = verify_absolute_fit(search, null, best, allow_shading)
        if is_ambiguous or verified is not best:
            diagnosis = Diagnosis.AMBIGUOUS if is_ambiguous else Diagnosis.EXPLAINED
        best = verified
    surfaces = expected.surfaces if best is null else cells.to_pixel_units(best.surfaces)
    smoothing = _evaluate_ramp(best.area_excess_roughness, *SMOOTHING_RAMP)
    sharpening = _evaluate_ramp(best.structure_excess_roughness, *SHARPENING_RAMP)
    is_noisy = search.noise_gain > NOISE_TOLERANCE * best.gain and cells.noise_variance > MAX_NOISE_FRACTION
    return Illumination(surfaces, smoothing or sharpening, cells.structure_count, diagnosis, is_noisy=is_noisy)


def _is_zero_padding(model: IntensityModel, illumination: Illumination) -> bool:
    return -illumination.offset / illumination.gain < model.min_level - PADDING_GAP


def _has_objects_in_noise(search: IlluminationSearch, null: Hypothesis) -> bool:
    """Whether noise would hide edges like those in training, while the levels of the cells still show objects."""
    cells = search.cells
    edge_variance = (search.model.amplitude * min(null.gain, search.noise_gain)) ** 2
    if edge_variance > 2 * STRUCTURE_THRESHOLD * cells.noise_within:
        return False
    residuals = cells.level - search.trend @ cells.basis
    return bool(np.abs(residuals).max() > MIN_LEVEL_SIGMAS * math.sqrt(cells.noise_between))


def _shows_two_classes(search: IlluminationSearch, fit: Hypothesis) -> bool:
    """Whether a block has two class levels under `fit`, with the roughness of training. Amplified haze is smoother."""
    is_as_rough = abs(fit.area_excess_roughness) < MAX_CLASS_ROUGHNESS
    return is_as_rough and count_visible_levels(search.cells, search.model, fit.surfaces) >= 2


def _is_trained_class(search: IlluminationSearch, null: Hypothesis, best: Hypothesis, has_no_structure: bool) -> bool:
    """Whether a uniform field is one of the classes at the expected exposure, or within a small drift of it."""
    excess = null.area_excess_roughness
    if excess > MAX_CLASS_ROUGHNESS or (excess < -MAX_CLASS_ROUGHNESS and not has_no_structure):
        return False
    if best is null:
        return True
    is_plateau = has_no_structure or search.model.cell_size == FINE_CELL_SIZE
    return is_plateau and _is_at_foreground_level(search, null.surfaces)


def _is_at_foreground_level(search: IlluminationSearch, surfaces: NDArray[np.float64]) -> bool:
    """Whether, under `surfaces`, most of the trend of a block is at the level of one foreground class."""
    basis = search.cells.basis
    levels = normalise_levels(search.trend @ basis, surfaces, basis)
    distances = np.abs(levels[:, None] - _get_foreground_levels(search))
    return bool((np.mean(distances < CLASS_LEVEL_TOLERANCE, axis=0) > 0.8).any())


def _is_nearer_to_foreground(search: IlluminationSearch, null: Hypothesis) -> bool:
    """Whether the median of a block, under `null`, is nearer to a foreground level than half of its contrast."""
    level = np.median(normalise_levels(search.cells.level, null.surfaces, search.cells.basis))
    foreground_levels = _get_foreground_levels(search)
    return bool((np.abs(level - foreground_levels) < np.abs(foreground_levels - search.channel.background) / 2).any())


def _get_foreground_levels(search: IlluminationSearch) -> NDArray[np.float64]:
    levels = np.array(search.model.class_levels)
    return levels[np.abs(levels - search.channel.background) > CLASS_LEVEL_STEP]


def _select_background(search: IlluminationSearch, null: Hypothesis, allow_shading: bool) -> Illumination:
    """Map a field with faint structure to the background. Strong haze is reported, as it may be a blurred specimen."""
    cells = search.cells
    surfaces = map_to_background(cells, search.channel, null.gain, allow_shading)
    if (
        cells.structure_count >= 1
        and np.std(cells.level - search.trend @ cells.basis) > CLASS_LEVEL_TOLERANCE * null.gain
    ):
        return Illumination(cells.to_pixel_units(surfaces), 0, cells.structure_count, Diagnosis.OUT_OF_DISTRIBUTION)
    may_be_class = search.model.is_absolute or (cells.noise_deviation > 0 and _is_nearer_to_foreground(search, null))
    is_ambiguous = may_be_class and has_level_shift(search, null, search.evaluate(surfaces))
    diagnosis = Diagnosis.AMBIGUOUS if is_ambiguous else Diagnosis.EXPLAINED
    return Illumination(cells.to_pixel_units(surfaces), diagnosis=diagnosis)


def _diagnose_fit(search: IlluminationSearch, null: Hypothesis, best: Hypothesis) -> Diagnosis:
    """A block is out of distribution if many cells fit no component, if it is blurred, or if it looks inverted.

    Inverted contrast is explained as another exposure with objects that fill the field. Either alone is common.
    """
    is_widespread = 1 - best.inlier_area_fraction > MAX_OUTLIER_FRACTION  # unlike a speck of debris
    # Fine cells follow the noise of a plateau, which changes with exposure, so their edges must be outliers too.
    is_fine = search.model.cell_size == FINE_CELL_SIZE
    if is_widespread and (not is_fine or 1 - best.inlier_fraction > MAX_FINE_OUTLIER_FRACTION):
        return Diagnosis.OUT_OF_DISTRIBUTION
    if best.structure_excess_roughness < MIN_EXCESS_ROUGHNESS:
        return Diagnosis.OUT_OF_DISTRIBUTION
    background = search.channel.background
    was_sparse = search.model.has_background and abs(search.model.median_level - background) < CLASS_LEVEL_TOLERANCE
    if was_sparse and best is not null and has_level_shift(search, null, best):
        levels = normalise_levels(search.cells.level, best.surfaces, search.cells.basis)[:SAMPLE_COUNT]
        if np.mean(np.abs(levels - background) < CLASS_LEVEL_TOLERANCE) < MIN_BACKGROUND_FRACTION:
            return Diagnosis.OUT_OF_DISTRIBUTION
    return Diagnosis.EXPLAINED


def _evaluate_ramp(value: float, start: float, end: float, height: float) -> float:
    return height * min(max((value - start) / (end - start), 0), 1)
