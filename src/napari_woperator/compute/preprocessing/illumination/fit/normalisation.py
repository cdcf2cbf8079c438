"""Learning the training mapping and the intensity model of each channel from the blocks that hold labels."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from ....runtime.cache import Cache
from ...intensity_statistics import IntensityStatistics
from ..cell_statistics import select_quantile
from ..cells import LEVEL, LOG_AMPLITUDE, MIN_OBJECT_PROMINENCE, SAMPLE_COUNT, Cells, sample_cells
from ..channels import measure_tint
from ..parameters import CLASS_LEVEL_TOLERANCE, COARSE_CELL_SIZE, FINE_CELL_SIZE, Channel, IntensityModel, Normalisation
from ..proposals import LEVEL_TOLERANCE, fit_trend
from ..selection import select_illumination
from ..surfaces import Illumination, compute_basis, evaluate_surfaces, normalise_levels
from .class_levels import ClassLevels, find_absolute_channels
from .labelled_blocks import LabelledBlock, count_reference_blocks, get_intensities, get_shared_cache
from .mixture import fit_components

SPREAD_STEP = 2**0.5
CENTRE_STEP = 1 / 4
"""The training mapping is rounded to this factor of the spread, and this fraction of it."""
MAX_RESIDUAL_SCATTER = 0.75
"""The trend of a training image is shading if removing it leaves less than this fraction of the class scatter."""
MAX_RESIDUAL_DEVIATION = 0.5
"""It is also shading if it leaves this fraction of the median deviation of all levels, and hardly adds scatter."""
MAX_LABEL_COUNT = 1024
"""Labelled pixels of a block that are measured."""


class _BlockSample(NamedTuple):
    """One channel of a labelled block."""

    intensity: np.ndarray  # (Y, X)
    cells: Cells
    values: np.ndarray  # of the labelled pixels
    levels: np.ndarray  # their local means
    basis: np.ndarray
    targets: np.ndarray

    def normalise_levels(self, illumination: Illumination) -> np.ndarray:
        return normalise_levels(self.levels, illumination.surfaces, self.basis)


def fit_binary_normalisation(
    statistics: Sequence[IntensityStatistics], channel_count: int, adaptive: bool, depth: tuple[str, float] | None
) -> Normalisation:
    """Map the two values of each channel to 0 and 1."""
    channels = []
    for index in range(channel_count):
        levels = max((image.channels[index] for image in statistics), key=lambda levels: levels.foreground_fraction)
        spread = levels.spread or 1
        background = (levels.median - levels.centre) / spread
        channels.append(
            Channel(centre=levels.centre, spread=spread, background=background, max_background_deviation=0.1)
        )
    return Normalisation(channels=tuple(channels), adaptive=adaptive and depth is None, binary=True, depth=depth)


def fit_normalisation(
    blocks: Sequence[LabelledBlock], adaptive: bool, depth: tuple[str, float] | None
) -> Normalisation:
    """Fit each channel. The first of `blocks` defines the training mapping; `depth` is None unless they are RGB."""
    rgb = depth is not None
    cache = get_shared_cache(blocks).get_namespace(rgb, adaptive)
    reference_count = count_reference_blocks(blocks) if adaptive else len(blocks)
    fits = [
        _ChannelFit(intensities, blocks, reference_count, adaptive, cache.get_namespace(index))
        for index, intensities in enumerate(get_intensities(blocks, rgb))
    ]
    is_absolute = find_absolute_channels([fit.class_levels for fit in fits], [fit.reference.background for fit in fits])
    channels = [fit.build_channel(absolute, rgb) for fit, absolute in zip(fits, is_absolute, strict=True)]
    tints = cache.get_or_compute("tints", lambda: tuple(measure_tint(block.pixels) for block in blocks if rgb))
    return Normalisation(
        channels=tuple(channels * 3 if rgb else channels), adaptive=adaptive, binary=False, depth=depth, tints=tints
    )


class _ChannelFit:
    """Fits one channel: to the reference blocks first, and then to all blocks under their estimated illuminations."""

    def __init__(
        self,
        intensities: Sequence[np.ndarray],
        blocks: Sequence[LabelledBlock],
        reference_count: int,
        adaptive: bool,
        cache: Cache,
    ) -> None:
        neighbourhoods = [_read_neighbourhoods(*pair) for pair in zip(intensities, blocks, strict=True)]
        self._flat_is_data = _has_flat_class(neighbourhoods)
        self._max_amplitude = _find_max_amplitude([values for values, _, _ in neighbourhoods])
        self._cache = cache.get_namespace(self._flat_is_data, self._max_amplitude)
        self._intensities = intensities
        all_cells = self._get_cells(COARSE_CELL_SIZE)
        self._samples = []
        for intensity, cells, block, (values, positions, targets) in zip(
            intensities, all_cells, blocks, neighbourhoods, strict=True
        ):
            labelled = intensity[*block.positions].astype(float)
            basis = compute_basis(positions, intensity.shape)
            local_means = values[:, :_ADJACENT_COUNT].mean(axis=1)
            self._samples.append(_BlockSample(intensity, cells, labelled, local_means, basis, targets))
        references = self._samples[:reference_count]
        self._mapping = _choose_training_mapping(references)
        illuminations = [
            _remove_shading(sample, references, self._mapping) if adaptive else self._mapping for sample in references
        ]
        levels = list(map(_BlockSample.normalise_levels, references, illuminations))
        reference_targets = np.concatenate([sample.targets for sample in references])
        self.class_levels = ClassLevels.from_samples(np.concatenate(levels), reference_targets)
        self._adaptive = adaptive
        # Coarse cells tolerate noise and blur better, but few of them lie wholly inside a small object.
        if self.class_levels.has_plateaus:
            fine_cells = self._get_cells(FINE_CELL_SIZE)
            self._samples = [
                sample._replace(cells=cells) for sample, cells in zip(self._samples, fine_cells, strict=True)
            ]
        self.reference = self._fit_model(illuminations)

    def _get_cells(self, cell_size: int) -> list[Cells]:
        return self._cache.get_or_compute(
            cell_size,
            lambda: [
                _sample_finite_cells(pixels, self._flat_is_data, cell_size, self._max_amplitude)
                for pixels in self._intensities
            ],
        )

    def build_channel(self, is_absolute: bool, rgb: bool) -> Channel:
        reference = self._add_classes(self.reference, is_absolute)
        if not self._adaptive:
            return reference
        estimated = self._cache.get_or_compute(
            reference,
            lambda: [
                select_illumination(sample.cells, reference, self._mapping, allow_shading=True, rgb=rgb)
                for sample in self._samples
            ],
        )
        illuminations = list(map(self._verify_by_labels, self._samples, estimated))
        return self._add_classes(self._fit_model(illuminations), is_absolute)

    def _verify_by_labels(self, sample: _BlockSample, estimated: Illumination) -> Illumination:
        """Return the training mapping if only `estimated` moves the labelled classes away from their levels.

        The reference blocks may have hardly any of a class, so that a block with more of it resembles another exposure.
        """

        def is_consistent(illumination: Illumination) -> bool:
            medians = ClassLevels.from_samples(sample.normalise_levels(illumination), sample.targets).median
            expected = self.class_levels.median[np.unique(sample.targets)]
            return bool(np.abs(medians - expected).max() < CLASS_LEVEL_TOLERANCE)

        return self._mapping if not is_consistent(estimated) and is_consistent(self._mapping) else estimated

    def _add_classes(self, channel: Channel, is_absolute: bool) -> Channel:
        fields = dict(channel.intensity_model or {}) | {
            "class_levels": self.class_levels.distinct_levels,
            "is_absolute": is_absolute,
        }
        return Channel(**dict(channel) | {"intensity_model": IntensityModel(**fields)})

    def _fit_model(self, illuminations: Sequence[Illumination]) -> Channel:
        key = tuple(illumination.surfaces.tobytes() for illumination in (self._mapping, *illuminations))
        samples = self._samples[: len(illuminations)]
        return self._cache.get_or_compute(
            (key, samples[0].cells.cell_size),
            partial(_fit_channel_model, samples, illuminations, self._mapping, self._flat_is_data),
        )


def _sample_finite_cells(intensity: np.ndarray, flat_is_data: bool, cell_size: int, max_amplitude: float) -> Cells:
    """Where every cell has a pixel that is not finite, those pixels are replaced by the median of the others."""
    cells = sample_cells(intensity[None], flat_is_data, cell_size, max_amplitude=max_amplitude)
    if cells is not None:
        return cells
    is_finite = np.isfinite(intensity)
    median = np.median(intensity[is_finite]) if is_finite.any() else 0
    return cast(Cells, sample_cells(np.where(is_finite, intensity, median).astype(float)[None], True, cell_size))


_NEIGHBOURS = np.hstack([np.mgrid[-1:2, -1:2].reshape(2, -1), np.mgrid[-3:4:3, -3:4:3].reshape(2, -1)])
"""(2, 18) offsets: a square of 3 × 3 pixels, and then one that is three times as wide."""
_ADJACENT_COUNT = 9


def _read_neighbourhoods(intensity: np.ndarray, block: LabelledBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (n, 18) values at `_NEIGHBOURS`, the positions and the targets of a sample of labelled pixels."""
    step = len(block.targets) // MAX_LABEL_COUNT + 1
    rows = np.union1d(np.arange(0, len(block.targets), step), np.unique(block.targets, return_index=True)[1])
    positions = block.positions[:, rows]
    y, x = (positions[:, :, None] + _NEIGHBOURS[:, None]).clip(0, np.reshape(intensity.shape, (2, 1, 1)) - 1)
    values = intensity[y, x].astype(float)
    centres = intensity[*positions].astype(float)[:, None]
    return np.where(np.isfinite(values), values, centres), positions, block.targets[rows]


def _find_max_amplitude(neighbourhood_values: Sequence[np.ndarray]) -> float:
    """Return the standard deviation above which a cell is an artefact, because it exceeds the labelled values' range.

    It is a power of 2, so that most strokes do not change it.
    """
    value_range = max(values.max() for values in neighbourhood_values) - min(
        values.min() for values in neighbourhood_values
    )
    return 2.0 ** math.frexp(value_range)[1] if value_range else math.inf


def _has_flat_class(neighbourhoods: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> bool:
    """Whether a quarter of the labelled pixels of some class lie on areas of one value."""
    is_flat = np.concatenate([(values == values[:, :1]).all(axis=1) for values, _, _ in neighbourhoods])
    targets = np.concatenate([targets for _, _, targets in neighbourhoods])
    return bool((4 * np.bincount(targets, is_flat) > np.bincount(targets)).any())


def _choose_training_mapping(samples: Sequence[_BlockSample]) -> Illumination:
    """Map the labelled values to about -0.5 to 0.5, in coarse steps so that most strokes change nothing."""
    low, high = np.quantile(np.concatenate([sample.values for sample in samples]), [0.01, 0.99])
    min_spread = max(4 * sample.cells.unit if sample.cells.structure_count else 0 for sample in samples)
    cells = samples[0].cells
    spread = max(high - low, min_spread) or 1
    spread = cells.unit * SPREAD_STEP ** round(math.log(spread / cells.unit, SPREAD_STEP))
    step = CENTRE_STEP * spread
    return Illumination.from_constants(cells.origin + round(((low + high) / 2 - cells.origin) / step) * step, spread)


def _remove_shading(sample: _BlockSample, references: Sequence[_BlockSample], mapping: Illumination) -> Illumination:
    """Add the trend of a block to `mapping`, as stray light or a vignette, if that separates the classes better.

    `references` include `sample`. The others supply the classes that are not labelled in it.
    """
    trend = fit_trend(sample.cells)
    slopes = np.append(0, trend[1:] * sample.cells.unit)
    shadings = [np.outer([1, 0], slopes)]
    if sample.cells.origin > np.abs(slopes).sum() / 2:
        shadings.append(np.outer([mapping.offset, mapping.gain], slopes / sample.cells.origin))
    targets = np.concatenate([each.targets for each in references])
    counts = np.bincount(targets).clip(1)

    def measure_scatter(illumination: Illumination) -> float:
        by_block = [each.normalise_levels(illumination if each is sample else mapping) for each in references]
        levels = np.concatenate(by_block)
        residuals = levels - (np.bincount(targets, levels) / counts)[targets]
        return float(residuals.var() / (levels.var() or 1))

    best = min((Illumination(mapping.surfaces + shading) for shading in shadings), key=measure_scatter)
    # A few short strokes cannot show a gentle trend, but the unlabelled area can.
    levels = sample.cells.level[:SAMPLE_COUNT]
    residuals = levels - trend @ sample.cells.basis[:, :SAMPLE_COUNT]
    is_area_flattened = np.median(np.abs(residuals)) < MAX_RESIDUAL_DEVIATION * np.median(np.abs(levels))
    max_ratio = 1 / MAX_RESIDUAL_SCATTER if is_area_flattened else MAX_RESIDUAL_SCATTER
    return best if measure_scatter(best) < max_ratio * measure_scatter(mapping) else mapping


def _fit_channel_model(
    samples: Sequence[_BlockSample], illuminations: Sequence[Illumination], mapping: Illumination, flat_is_data: bool
) -> Channel:
    """Return the channel, still without class levels, whose model fits each block under its illumination."""
    features = []
    noise_within = []
    noise_between = []
    quiet_features = []
    for sample, illumination in zip(samples, illuminations, strict=True):
        cells = sample.cells
        offset, gain = evaluate_surfaces(cells.to_cell_units(illumination.surfaces), cells.basis)
        normalised = (cells.features - np.log(gain)).clip(-12, 12)
        normalised[LEVEL] = ((cells.level - offset) / gain).clip(-1e5, 1e5)
        features.append(normalised)
        noise_within.append(cells.noise_within / gain**2)
        noise_between.append((cells.noise_between + LEVEL_TOLERANCE**2) / gain**2)
        is_quiet = cells.features[LOG_AMPLITUDE, :SAMPLE_COUNT] <= 1e-6 - math.log(cells.prominence)
        quiet_features.append(normalised[:, :SAMPLE_COUNT][:, is_quiet])
    background, log_background_deviation, _ = np.quantile(np.hstack(quiet_features), 0.5, axis=1, method="lower")

    all_cells = [sample.cells for sample in samples]
    gains = [illumination.gain for illumination in illuminations]
    units = np.divide([cells.unit for cells in all_cells], gains).clip(1e-6, 1e6)
    weights = np.array([cells.structure_count for cells in all_cells]) + 1e-6
    model = IntensityModel(
        cell_size=all_cells[0].cell_size,
        components=fit_components(np.hstack(features), np.concatenate(noise_within), np.concatenate(noise_between)),
        class_levels=(),
        is_absolute=False,
        median_level=np.median([block[LEVEL, :SAMPLE_COUNT] for block in features]),
        amplitude=np.average(units, weights=weights),
        noise_variance=np.clip(np.median([cells.noise_variance for cells in all_cells] * units**2), 1e-12, 1e12),
        has_background=any(cells.structure_count and cells.prominence > MIN_OBJECT_PROMINENCE for cells in all_cells),
        min_level=min(map(_find_min_level, samples, illuminations)),
        flat_is_data=flat_is_data,
    )
    has_structure = any(cells.structure_count for cells in all_cells)
    return Channel(
        centre=mapping.offset,
        spread=mapping.gain,
        background=background,
        max_background_deviation=1.5 * math.exp(log_background_deviation) if has_structure else 0,
        intensity_model=model,
    )


def _find_min_level(sample: _BlockSample, illumination: Illumination) -> float:
    """Return the normalised level of the darkest pixels that cannot be padding."""
    values = sample.intensity[::4, ::4]
    values = values[np.isfinite(values) & (values != 0)].astype(float)
    darkest = select_quantile(values, 0.005) if values.size else 0
    return float(np.clip((darkest - illumination.offset) / illumination.gain, -1e6, 1e6))
