"""The illuminations that best map a block's cells onto an intensity model. `comparison` decides whether to use them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .cell_statistics import select_quantile
from .cells import SAMPLE_COUNT, Cells
from .likelihood import Problem, score_composition, score_surfaces
from .optimisation import fit_surface, maximise_likelihood
from .parameters import Channel, IntensityModel
from .surfaces import GAIN, OFFSET, TERM_COUNT, make_uniform_surfaces

LEVEL_TOLERANCE = 0.08
"""A standard deviation that is added to the level of every component, in `Cells.unit`."""
GAIN_FACTORS = 2 ** np.arange(-1.5, 2, 0.5)
"""The search starts from these multiples of the gain that the amplitude of the structure suggests."""
START_STEP = 8
FIT_STEP = 3
"""Starting points are compared, and alternatives fitted, on subsamples of the cells with these strides."""
MAX_TREND_RESIDUAL = 0.8
MIN_POSITIVE_LEVEL = 0.2
"""The ratio of the centre of the training mapping to its spread. Above it, RGB images are bright-field."""

_BASIS_DIRECTIONS = np.eye(2 * TERM_COUNT).reshape(-1, 2, TERM_COUNT)
_OFFSET_DIRECTIONS = _BASIS_DIRECTIONS[:TERM_COUNT]
_GAIN_DIRECTIONS = _BASIS_DIRECTIONS[TERM_COUNT:]
_UNIFORM_DIRECTIONS = _BASIS_DIRECTIONS[[0, TERM_COUNT]]


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """An illumination in the units of the cells, and how well it explains them. See `score_composition`."""

    surfaces: NDArray[np.float64]
    free_score: float
    tied_score: float
    inlier_probability: NDArray[np.float32]
    excess_roughness: NDArray[np.float32]
    directions: NDArray[np.float64] | None = None  # those along which it was fitted to a subsample

    @property
    def gain(self) -> float:
        return float(self.surfaces[GAIN, 0])

    @cached_property
    def inlier_fraction(self) -> float:
        """The expected fraction of all sampled cells that fit a component."""
        return float(self.inlier_probability.sum()) / len(self.inlier_probability)

    @cached_property
    def inlier_area_fraction(self) -> float:
        """The same for the uniformly sampled cells."""
        return float(self.inlier_probability[:SAMPLE_COUNT].sum()) / SAMPLE_COUNT

    @property
    def area_excess_roughness(self) -> float:
        """The mean log-ratio of the roughness of the uniformly sampled cells to that in training."""
        return self._average_excess_roughness(slice(SAMPLE_COUNT))

    @property
    def structure_excess_roughness(self) -> float:
        """The same for the cells that were sampled by their structure."""
        return self._average_excess_roughness(slice(SAMPLE_COUNT, None))

    def _average_excess_roughness(self, cells: slice) -> float:
        return float(self.excess_roughness[cells].sum() / (self.inlier_probability[cells].sum() + 1))


def fit_trend(cells: Cells) -> NDArray[np.float64]:
    """Return the surface through the levels of most of the area, by least squares with Cauchy weights."""
    coefficients = np.zeros(TERM_COUNT)
    for _ in range(3):
        residuals = np.abs(cells.level - coefficients @ cells.basis)[:SAMPLE_COUNT]
        scale = 1.5 * select_quantile(residuals, 0.5) + 1e-6
        coefficients = fit_surface(cells.basis, cells.level, 1 / (1 + (residuals / scale) ** 2))
    return coefficients


class IlluminationSearch:
    """Fits illuminations to the cells of one block."""

    def __init__(self, cells: Cells, channel: Channel, model: IntensityModel, rgb: bool) -> None:
        self.cells = cells
        self.channel = channel
        self.model = model
        noise_between = cells.noise_between + LEVEL_TOLERANCE**2
        self.problem = Problem(cells.features, cells.basis, model.table, cells.noise_within, noise_between)
        self._start_problem = self._subsample_problem(START_STEP)
        self._fit_problem = self._subsample_problem(FIT_STEP)
        self._median_levels = np.array([channel.background, model.median_level, *model.class_levels])
        self._zero_level = -cells.origin / cells.unit
        self.has_positive_level = channel.centre > MIN_POSITIVE_LEVEL * channel.spread and cells.origin > 0
        """If so, the level shows a change of exposure as well as the contrast does."""
        self.is_bright_field = rgb and self.has_positive_level
        """If so, only a factor on all pixel values preserves the colours."""

    @property
    def noise_gain(self) -> float:
        """The gain under which the block is as noisy as the training images."""
        return math.sqrt(self.cells.noise_variance / self.model.noise_variance)

    @cached_property
    def trend(self) -> NDArray[np.float64]:
        return fit_trend(self.cells)

    @cached_property
    def _mode_surface(self) -> NDArray[np.float64]:
        """The constant surface at a common level near the median. The median may lie on an edge between classes."""
        levels = np.sort(self.cells.level[:SAMPLE_COUNT])
        deciles = levels[np.arange(3, 8) * len(levels) // 10]
        densest = np.diff(deciles).argmin()
        return np.append(deciles[densest : densest + 2].mean(), np.zeros(TERM_COUNT - 1))

    @property
    def has_trend(self) -> bool:
        """Whether `trend` accounts for much of the variation of the levels."""
        levels = self.cells.level[:SAMPLE_COUNT]
        residuals = levels - self.trend @ self.cells.basis[:, :SAMPLE_COUNT]
        return select_quantile(np.abs(residuals), 0.5) < MAX_TREND_RESIDUAL * select_quantile(np.abs(levels), 0.5)

    def evaluate(self, surfaces: NDArray[np.float64]) -> Hypothesis:
        tolerance = LEVEL_TOLERANCE
        if self.cells.structure_count:
            # Components are stored without the tolerance of training, so a smoother texture needs all of it.
            tolerance *= max(surfaces[GAIN, 0] * self.model.amplitude, 1)
        problem = self.problem._replace(noise_between=self.cells.noise_between + tolerance**2)
        return Hypothesis(surfaces, *score_composition(*problem, surfaces))

    def evaluate_expected(self, surfaces: NDArray[np.float64]) -> Hypothesis:
        """Evaluate `surfaces` in pixel units, which may be beyond float32's range in the units of the cells."""
        surfaces = self.cells.to_cell_units(surfaces)
        gain = surfaces[GAIN, 0]
        return self.evaluate((surfaces * (np.clip(gain, 1e-9, 1e6) / gain)).clip(-1e12, 1e12))

    def evaluate_exposure(self, gain: float) -> Hypothesis:
        """Evaluate the training mapping with all pixel values multiplied by the factor that gives it this `gain`."""
        direction = make_uniform_surfaces(self.channel.centre / self.channel.spread, 1)
        surfaces = make_uniform_surfaces(self._zero_level, 0) + gain * direction
        return replace(self.evaluate(surfaces), directions=direction[None])

    def fit_offset(self, gain: float) -> Hypothesis:
        """Fit one offset with `gain` held fixed."""
        return self._fit_subsample(self._list_starts(np.array([gain]), self._mode_surface), _OFFSET_DIRECTIONS[:1])

    def fit_stray_light(self, gain: float) -> Hypothesis:
        """Fit the surface of the offset, starting from `trend`, with `gain` held fixed."""
        return self._fit_subsample(self._list_starts(np.array([gain]), self.trend), _OFFSET_DIRECTIONS)

    def fit_offset_and_gain(self, expected_gain: float) -> Hypothesis:
        starts = self._list_starts(self._list_gains(expected_gain), self._mode_surface)
        return self._fit_subsample(starts, _UNIFORM_DIRECTIONS)

    def fit_exposure(self, expected: Hypothesis, with_vignette: bool = False) -> Hypothesis:
        """Fit a factor on all pixel values, relative to `expected`. If `with_vignette`, the factor is a surface.

        The search starts from `expected`, and from the factors that map most of the block onto each common level.
        """
        offset_per_gain, directions = self._list_exposure_directions(expected)
        brightness = self.trend.copy() if with_vignette else np.zeros(TERM_COUNT)
        brightness[0] -= self._zero_level
        starts = expected.surfaces[None]
        if brightness[0] > 0:
            gains = brightness / np.maximum(self._median_levels + offset_per_gain, MIN_POSITIVE_LEVEL)[:, None]
            scaled = make_uniform_surfaces(self._zero_level, 0) + np.stack([offset_per_gain * gains, gains], axis=1)
            starts = np.concatenate([starts, scaled])
        return self._fit_subsample(starts, directions if with_vignette else directions[:1])

    def fit_vignette(self, uniform: Hypothesis) -> Hypothesis:
        """Continue the fit of `uniform` with a surface that multiplies all pixel values, with or without `trend`."""
        offset_per_gain, directions = self._list_exposure_directions(uniform)
        starts = [uniform.surfaces]
        if self.trend[0] > self._zero_level:
            shading = np.append(0, self.trend[1:]) / (self.trend[0] - self._zero_level)
            starts.append(uniform.surfaces + np.outer([offset_per_gain, 1], uniform.gain * shading))
        return self._fit_subsample(np.array(starts), np.concatenate([_OFFSET_DIRECTIONS[:1], directions]))

    def _list_exposure_directions(self, hypothesis: Hypothesis) -> tuple[float, NDArray[np.float64]]:
        """Return the ratio of offset to gain that a factor on all pixel values preserves, and a direction per term."""
        offset_per_gain = (hypothesis.surfaces[OFFSET, 0] - self._zero_level) / hypothesis.gain
        directions = offset_per_gain * _OFFSET_DIRECTIONS + _GAIN_DIRECTIONS
        return offset_per_gain, directions / math.hypot(offset_per_gain, 1)

    def fit_shading(self, uniform: Hypothesis) -> Hypothesis:
        """Fit both surfaces freely. A steep shading leaves few cells near any component, so start from `trend`."""
        return self._fit_subsample(self._list_starts(self._list_gains(uniform.gain), self.trend), _BASIS_DIRECTIONS)

    def _list_gains(self, expected_gain: float) -> NDArray[np.float64]:
        return np.array([expected_gain, self.noise_gain, *GAIN_FACTORS / self.model.amplitude])

    def _list_starts(self, gains: NDArray[np.float64], median_surface: NDArray[np.float64]) -> NDArray[np.float64]:
        """Combine each of `gains` with each level that `median_surface`, and so most of the block, may have."""
        starts = np.zeros((len(gains), len(self._median_levels), 2, TERM_COUNT))
        starts[:, :, OFFSET] = median_surface
        starts[:, :, OFFSET, 0] -= np.outer(gains, self._median_levels)
        starts[:, :, GAIN, 0] = gains[:, None]
        return starts.reshape(-1, 2, TERM_COUNT)

    def refine_on_all_cells(self, hypothesis: Hypothesis) -> Hypothesis:
        """Continue the fit that gave `hypothesis`, on all cells."""
        if hypothesis.directions is None:
            return hypothesis
        return self.evaluate(maximise_likelihood(*self.problem, hypothesis.directions, hypothesis.surfaces))

    def _fit_subsample(self, starts: NDArray[np.float64], directions: NDArray[np.float64]) -> Hypothesis:
        """Maximise the likelihood of a subsample along `directions`, from the best of `starts`."""
        scores = score_surfaces(*self._start_problem, starts)
        surfaces = maximise_likelihood(*self._fit_problem, directions, starts[scores.argmax()])
        return replace(self.evaluate(surfaces), directions=directions)

    def _subsample_problem(self, step: int) -> Problem:
        return self.problem._replace(
            features=self.cells.features[:, ::step].copy(), basis=self.cells.basis[:, ::step].copy()
        )
