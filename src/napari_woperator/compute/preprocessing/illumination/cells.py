"""A sample of the cells of one channel of a block, in units that do not depend on its exposure."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import NDArray

from ...inference.tiling import INVERSE_GOLDEN_RATIO
from .cell_statistics import (
    GRID_ORIGIN,
    NOISE_ROUGHNESS,
    convert_to_float32,
    downsample,
    estimate_noise_variance,
    find_artefacts,
    find_cells_with_zeros,
    find_usable_cells,
    measure_coarse_cells,
    measure_fine_cells,
    select_quantile,
)
from .parameters import COARSE_CELL_SIZE, FINE_CELL_SIZE, IntensityModel
from .surfaces import OFFSET, compute_basis

F = np.float32
SAMPLE_COUNT = 384
"""This many cells are drawn uniformly, and at most as many again in proportion to their structure."""
STRUCTURE_THRESHOLD = 3.5
"""A cell has structure if its variance is this many times that of the noise."""
MIN_RELATIVE_NOISE = 0.02
"""The lower limit of the noise deviation in `Cells.unit`, reached in synthetic, denoised or very bright images."""
MIN_OBJECT_PROMINENCE = 3.0
"""The `Cells.prominence` of objects on a background."""
AMPLITUDE_TOLERANCE = 2
"""The amplitude of the structure in a block is as expected within this factor."""
MAX_ARTEFACT_FRACTION = 0.25
"""Of the area of a block, with the surroundings of the artefacts."""
LEVEL, LOG_AMPLITUDE, LOG_ROUGHNESS = range(3)
"""The rows of `Cells.features`."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Levels and amplitudes are in multiples of `unit`, and levels count from `origin`."""

    features: NDArray[np.float32]  # (3, cell) float32; the uniform sample comes first
    basis: NDArray[np.float32]  # (6, cell) float32: the terms of a surface at each cell
    origin: float  # the median level, in pixel values
    unit: float  # the standard deviation within a typical cell that has structure, in pixel values
    noise_variance: float  # of a pixel, with a lower limit
    noise_deviation: float  # of a pixel, in pixel values and without that limit
    cell_size: int
    usable_count: int  # the number of cells that the sample was drawn from
    structure_count: float  # about how many areas of 16 × 16 pixels have structure; 0 if all hold only noise

    @property
    def level(self) -> NDArray[np.float32]:
        return self.features[LEVEL]

    @property
    def noise_within(self) -> float:
        """The variance that noise adds within a cell. Coarse cells are measured on pixels binned by 2."""
        return self.noise_variance * FINE_CELL_SIZE / self.cell_size

    @property
    def noise_between(self) -> float:
        """The variance that noise adds to the level of a cell."""
        return self.noise_variance / self.cell_size**2

    @cached_property
    def prominence(self) -> float:
        """`unit` over the amplitude of the quietest fifth of the area: high for objects, low for haze or texture."""
        return math.exp(-select_quantile(self.features[LOG_AMPLITUDE, :SAMPLE_COUNT], 0.2))

    def to_cell_units(self, surfaces: NDArray[np.float64]) -> NDArray[np.float64]:
        converted = surfaces.copy()
        converted[OFFSET, 0] -= self.origin
        return converted / self.unit

    def to_pixel_units(self, surfaces: NDArray[np.float64]) -> NDArray[np.float64]:
        converted = surfaces * self.unit
        converted[OFFSET, 0] += self.origin
        return converted


def sample_cells(
    pieces: np.ndarray, flat_is_data: bool, cell_size: int, exclude_zeros: bool = False, max_amplitude: float = math.inf
) -> Cells | None:
    """Sample the cells of (piece, Y, X) pixels: one block, or several pieces of a frame together.

    Parameters
    ----------
    pieces : ndarray
        Of any real dtype.
    flat_is_data : bool
        If false, areas of one value and their surroundings are excluded, unless they are most of the block.
    cell_size : int
        `FINE_CELL_SIZE` or `COARSE_CELL_SIZE`.
    exclude_zeros : bool
        Likewise exclude cells with a pixel of value 0, such as those on a thin strip of padding.
    max_amplitude : float
        Exclude artefacts: the surroundings of cells whose standard deviation exceeds this, in pixel values.

    Returns
    -------
    Cells or None
        None if no cell is finite.
    """
    _, height, width = pieces.shape
    missing = [(0, max(COARSE_CELL_SIZE + GRID_ORIGIN - size, 0)) for size in (height, width)]
    if min(height, width) < COARSE_CELL_SIZE + GRID_ORIGIN:
        pieces = np.pad(pieces, [(0, 0), *missing], "symmetric")
    values, value_origin, value_scale = convert_to_float32(pieces)
    with np.errstate(invalid="ignore", over="ignore"):
        statistics = measure_fine_cells(values)
        is_usable = find_usable_cells(statistics, flat_is_data)
        if exclude_zeros:
            has_no_zero = is_usable & ~find_cells_with_zeros(pieces)
            if 2 * np.count_nonzero(has_no_zero) > np.count_nonzero(is_usable):
                is_usable = has_no_zero
        if max_amplitude < math.inf:
            is_usable &= ~find_artefacts(statistics, max_amplitude / value_scale)
        if not is_usable.any():
            return None
        noise_variance = estimate_noise_variance(statistics, is_usable)
        if cell_size != FINE_CELL_SIZE:
            statistics = measure_coarse_cells(values, statistics)
            is_usable = downsample(is_usable.astype(F), COARSE_CELL_SIZE // FINE_CELL_SIZE) == 1
            is_usable &= np.isfinite(statistics.variance + statistics.roughness)
    usable = np.flatnonzero(is_usable)
    if not usable.size:
        return None

    noise_deviation = math.sqrt(noise_variance) * value_scale
    noise_within = noise_variance * FINE_CELL_SIZE / cell_size
    variance = statistics.variance.ravel()
    structured = np.flatnonzero(is_usable.ravel() & (variance > np.float64(STRUCTURE_THRESHOLD * noise_within)))
    amplitudes = np.sqrt(variance[structured] - F(noise_within))
    indices = usable[(_sample_unit_interval(SAMPLE_COUNT) * len(usable)).astype(np.intp)]
    total_strength = 0.0
    if structured.size:
        # Strong edges count no more than common ones, or a speck of debris would outweigh the specimen.
        typical_amplitude = _find_weighted_median(amplitudes)
        cumulative_strength = np.cumsum(np.minimum(amplitudes / F(typical_amplitude), 1) ** 2, dtype=float)
        total_strength = float(cumulative_strength[-1])
        count = min(round(3 * total_strength * cell_size), SAMPLE_COUNT)
        drawn = np.searchsorted(cumulative_strength, _sample_unit_interval(count) * total_strength)
        indices = np.concatenate([indices, structured[drawn]])
        noise_variance = max(noise_variance, (MIN_RELATIVE_NOISE * typical_amplitude) ** 2)
        unit = typical_amplitude
    else:
        noise_variance = max(noise_variance, 1e-100)
        unit = math.sqrt(noise_variance * FINE_CELL_SIZE / cell_size)

    level, variance, roughness = (array.ravel()[indices].astype(float) for array in statistics)
    origin = select_quantile(level[:SAMPLE_COUNT], 0.5)
    # A variance below that of the noise is sampling error, or clipping.
    variance = np.maximum(variance, noise_variance * FINE_CELL_SIZE / cell_size)
    roughness = np.maximum(roughness, NOISE_ROUGHNESS * noise_variance)
    features = [
        ((level - origin) / unit).clip(-1e6, 1e6),
        np.log(variance / unit**2) / 2,
        np.log(roughness / unit**2) / 2,
    ]
    positions = (np.array(np.unravel_index(indices, is_usable.shape)[1:]) + 0.5) * cell_size
    return Cells(
        features=np.array(features, F),
        basis=compute_basis(positions, (height, width)).astype(F),
        origin=value_origin + origin * value_scale,
        unit=unit * value_scale,
        noise_variance=noise_variance / unit**2,
        noise_deviation=noise_deviation,
        cell_size=cell_size,
        usable_count=len(usable),
        structure_count=total_strength * cell_size / COARSE_CELL_SIZE,
    )


def sample_specimen_cells(
    pieces: np.ndarray, model: IntensityModel, exclude_zeros: bool, expected_gain: float
) -> Cells | None:
    """Call `sample_cells` with a `max_amplitude` that excludes artefacts, such as bright debris or a scale bar.

    The dominant structure is an artefact if it is sparse, and either a drawn overlay, or unexpectedly strong while the
    remaining structure is as expected. Otherwise it is the specimen, with a brighter stain.
    """
    sample = partial(sample_cells, pieces, model.flat_is_data, model.cell_size, exclude_zeros)

    def measure_amplitude_ratios(cells: Cells) -> NDArray[np.float64]:
        """Return the amplitude of the structure relative to training, at `expected_gain` and at that of the noise."""
        gains = np.array([expected_gain, cells.noise_deviation / math.sqrt(model.noise_variance) or expected_gain])
        return cells.unit / model.amplitude / gains

    def measure_mismatch(cells: Cells) -> float:
        ratios = measure_amplitude_ratios(cells)
        return float(np.maximum(ratios, 1 / ratios).min())

    cells = sample(math.inf)
    if cells is None:
        return None
    overlay_contrast = 0.0
    if cells.prominence > MIN_OBJECT_PROMINENCE:
        overlay_contrast = _measure_overlay_contrast(pieces, cells.origin)
    is_too_strong = measure_mismatch(cells) >= AMPLITUDE_TOLERANCE and measure_amplitude_ratios(cells)[1] >= 1
    if not (overlay_contrast or is_too_strong):
        return cells
    # A cell with one pixel of an overlay has a deviation of a quarter of its contrast.
    remainder = sample(overlay_contrast / 5 if overlay_contrast else cells.unit / AMPLITUDE_TOLERANCE)
    if remainder is None or remainder.usable_count < (1 - MAX_ARTEFACT_FRACTION) * cells.usable_count:
        return cells
    if overlay_contrast and remainder.noise_deviation:
        return remainder
    if not remainder.structure_count:
        return cells
    is_specimen = measure_mismatch(remainder) < min(AMPLITUDE_TOLERANCE, measure_mismatch(cells) / AMPLITUDE_TOLERANCE)
    return remainder if is_specimen else cells


def _measure_overlay_contrast(pieces: np.ndarray, median_level: float) -> float:
    """Return the height of the maximum above `median_level`, or 0 if any other value lies in its upper half.

    Optics give intermediate values at every edge, so only an overlay or a hot pixel has such an isolated value.
    """
    maximum = pieces.max()
    contrast = float(maximum) - median_level
    if not 0 < contrast < math.inf:
        return 0
    threshold = pieces.dtype.type(median_level + contrast / 2)
    return contrast if np.count_nonzero(pieces > threshold) == np.count_nonzero(pieces == maximum) else 0


def is_skewed(levels: NDArray[np.floating]) -> bool:
    """Whether `levels` extend much further to one side, as those of bright or dark objects do."""
    low, median, high = (select_quantile(levels, fraction) for fraction in (0.03, 0.5, 0.97))
    return max(high - median, median - low) > 2 * min(high - median, median - low)


@cache
def _sample_unit_interval(count: int) -> NDArray[np.float64]:
    """Return `count` numbers in [0, 1), one in each equal interval, jittered so as not to alias with the rows."""
    indices = np.arange(count)
    return (indices + indices * INVERSE_GOLDEN_RATIO % 1) / max(count, 1)


def _find_weighted_median(amplitudes: NDArray[np.float32]) -> float:
    """Return the median of `amplitudes`, each weighted by its power 1.5: faint cells do not hide a few edges."""
    ordered = np.sort(amplitudes[:: len(amplitudes) // 2048 + 1])
    cumulative = np.cumsum(ordered * np.sqrt(ordered, dtype=float))
    return max(float(ordered[np.searchsorted(cumulative, cumulative[-1] / 2)]), 1e-30)
