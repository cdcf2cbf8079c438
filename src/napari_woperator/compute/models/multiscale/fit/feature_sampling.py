"""The candidate points of sub-windows, their sampling probabilities, and the noise that regularises them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples
from ....features.feature_sets import FeatureSet
from ....features.gathering import ALL_SYMMETRIES, TRANSPOSE
from ....features.points import COLUMN_COUNT, FEATURE_MAP, MAX_OFFSET, MAX_OFFSETS, OFFSETS, SOURCE
from ....features.pyramid import RAW_LEVEL
from ....features.registry import (
    FEATURE_MAPS,
    FEATURE_SETS,
    IS_FULL_RESOLUTION_MAP,
    IS_PIXEL,
    IS_STAGE_OUTPUT,
    IS_TEXTURE,
    LEVELS,
)
from ....features.spec import FeatureMap
from ....runtime.jit import kernel, register_signature
from ....runtime.rng import RandomState
from .pixel_samples import PixelSamples

MAX_FEATURE_MAP_COUNT = 640
"""With many channels, a random subset of their feature maps is used, to bound the memory."""
IMAGE_OFFSET_COUNT = 192
STAGE_OUTPUT_OFFSET_COUNT = 24
"""The number of candidates with a non-zero offset. Dense labels get more."""
OFFSET_FRACTION = 0.24
"""The probability that a drawn candidate has a non-zero offset, except for dense labels on binary images."""
MIN_Z_DEVIATION = 0.7
"""Of offsets, in slices. A neighbouring slice is a second observation of the same position, even at fine levels."""
ASYMMETRIC_FRACTION = 0.1
DENSE_ASYMMETRIC_FRACTION = 0.7
"""The fraction of offsets that no flip or transposition acts on. They belong to `FeatureSet.ORIENTED`."""
WEIGHT_BY_LEVEL = {RAW_LEVEL: 1.0, 0: 1.5, 1: 1.5, 2: 1.0, 3: 0.7}
"""A stroke holds many independent samples of a fine feature map, and few of a coarse one."""
COLOUR_DIFFERENCE_WEIGHT = 0.25
NOISE_SAMPLE_COUNT = 384
"""The maximum number of pixels from which `add_noise` estimates the standard deviations."""

# Properties of `FEATURE_MAPS`, to be indexed by the `FEATURE_MAP` column of window points.
NOISE_FACTORS = np.array([feature_map.spec.noise_factor for feature_map in FEATURE_MAPS])
IS_COARSE = IS_TEXTURE | (LEVELS >= 2)
IS_FINE_TEXTURE = np.array([feature_map.source_level in (RAW_LEVEL, 0) for feature_map in FEATURE_MAPS])
"""The feature maps that are most expensive to compute."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The points from which windows are built. Indexing selects candidates.

    Attributes
    ----------
    points : (candidate, COLUMN_COUNT) ndarray of int32
        All thresholds are 0.
    symmetries : (candidate,) ndarray of uint8
        The symmetries that may act on each offset, as the bits in `features.gathering`.
    weights : (candidate,) ndarray of float64
        The relative sampling probabilities.
    feature_sets : (candidate,) ndarray of int
        The simplest `FeatureSet` that contains each candidate.
    """

    points: NDArray[np.int32]
    symmetries: NDArray[np.uint8]
    weights: NDArray[np.float64]
    feature_sets: NDArray[np.integer]

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, indices: np.ndarray) -> "Candidates":
        return Candidates(**{name: array[indices] for name, array in vars(self).items()})

    @property
    def map_indices(self) -> NDArray[np.int32]:
        """The index of each candidate's feature map in `FEATURE_MAPS`."""
        return self.points[:, FEATURE_MAP]

    def select_centred(self) -> "Candidates":
        """Return one candidate for each feature map of each source, with zero offset."""
        return self[~self.points[:, OFFSETS].any(axis=1) & (self.symmetries == 0)]

    def select_finest(self) -> "Candidates":
        """Return the centred candidates up to level 0 or, for a colour difference, those of its finest level."""
        centred = self.select_centred()
        sources = centred.points[:, SOURCE]
        levels = LEVELS[centred.map_indices]
        min_levels = np.full(sources.max() + 1, levels.max())
        np.minimum.at(min_levels, sources, levels)
        return centred[levels <= min_levels[sources].clip(0)]

    def compute_probabilities(self, feature_set: FeatureSet) -> NDArray[np.float64]:
        """Return the sampling probability of each candidate, which is 0 outside `feature_set`."""
        weights = self.weights * (self.feature_sets <= feature_set)
        return weights / weights.sum()


def draw_image_candidates(samples: TrainingSamples, is_dense: bool, rng: RandomState) -> Candidates:
    """Return candidates on the feature maps of the image. `is_dense` is whether the labels cover the images."""
    keys = _list_keys(samples.channel_count, ~IS_STAGE_OUTPUT)
    weights = np.array(
        [_get_sampling_weight(FEATURE_MAPS[index], samples.is_rgb and source > 0) for source, index in keys.tolist()]
    )
    if samples.is_binary:
        # Rules between binary images depend on single pixels. Dense labels can teach them, and blurred maps distract.
        is_pixel = IS_PIXEL[keys[:, FEATURE_MAP]]
        weights = np.where(is_pixel, weights.sum() / is_pixel.sum(), 0 if is_dense else weights)
    # However many channels there are, each retains its intensity features.
    priorities = np.where(FEATURE_SETS[keys[:, FEATURE_MAP]] == FeatureSet.LEVEL, 1e6, 1) * weights
    count = min(int(np.count_nonzero(weights)), MAX_FEATURE_MAP_COUNT)
    selected = np.sort(rng.choice(len(keys), count, replace=False, p=priorities / priorities.sum()))
    return _create_candidates(keys[selected], weights[selected], IMAGE_OFFSET_COUNT, samples, is_dense, rng)


def draw_stage_output_candidates(samples: TrainingSamples, is_dense: bool, rng: RandomState) -> Candidates:
    """Return candidates on the output of the first stage. `is_dense` is whether the labels cover the images."""
    keys = _list_keys(samples.class_count - 1, IS_STAGE_OUTPUT)
    weights = np.array([FEATURE_MAPS[index].spec.sampling_weight for index in keys[:, FEATURE_MAP]])
    return _create_candidates(keys, weights, STAGE_OUTPUT_OFFSET_COUNT, samples, is_dense, rng)


def _list_keys(source_count: int, is_included: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the `SOURCE` and `FEATURE_MAP` columns for each source with each included feature map."""
    return np.array([(source, index) for source in range(source_count) for index in np.flatnonzero(is_included)])


def _get_sampling_weight(feature_map: FeatureMap, is_colour_difference: bool) -> float:
    if not feature_map.is_trainable(is_colour_difference):
        return 0.0
    if is_colour_difference:
        return COLOUR_DIFFERENCE_WEIGHT
    return WEIGHT_BY_LEVEL[feature_map.level] * feature_map.spec.sampling_weight


def _create_candidates(
    keys: NDArray[np.intp],
    weights: NDArray[np.float64],
    offset_count: int,
    samples: TrainingSamples,
    is_dense: bool,
    rng: RandomState,
) -> Candidates:
    """Return each of `keys` with zero offset, and about `offset_count` with random offsets of their own scale."""
    z_spacing, y_spacing, x_spacing = samples.relative_spacing
    is_3d = z_spacing <= MAX_OFFSET
    offset_fraction = OFFSET_FRACTION
    asymmetric_fraction = ASYMMETRIC_FRACTION
    if is_dense and samples.is_binary:
        offset_fraction = 0.95
        asymmetric_fraction = 1
        offset_count *= 16
    elif is_dense:
        asymmetric_fraction = DENSE_ASYMMETRIC_FRACTION
        offset_count *= 2
    weights = weights / weights.sum()
    feature_sets = FEATURE_SETS[keys[:, FEATURE_MAP]]

    drawn = rng.choice(len(keys), offset_count, p=weights)
    scales = np.maximum(2.0 ** LEVELS[keys[drawn, FEATURE_MAP]], 3 if samples.is_binary else 1.2)
    deviations = np.maximum(scales[:, None] / samples.relative_spacing, [MIN_Z_DEVIATION if is_3d else 0, 0, 0])
    offsets = (rng.normal(size=(offset_count, 3)) * deviations).round().clip(-MAX_OFFSETS, MAX_OFFSETS)
    if not samples.is_binary:
        # With an even offset, a test at half resolution has one result for all pixels of a 2 × 2 cell.
        is_half_resolution = ~IS_FULL_RESOLUTION_MAP[keys[drawn, FEATURE_MAP]]
        offsets[is_half_resolution, 1:] += np.fmod(offsets[is_half_resolution, 1:], 2)
    if is_3d:  # the same position in a neighbouring slice would seldom be drawn otherwise
        offsets[: offset_count // 4] = np.outer(rng.choice([-1, 1], offset_count // 4), [1, 0, 0])
    allowed_symmetries = ALL_SYMMETRIES
    if not np.isclose(y_spacing, x_spacing, rtol=0.1):
        allowed_symmetries &= ~TRANSPOSE
    is_symmetric = rng.random(offset_count) > asymmetric_fraction
    offset_sets = np.where(is_symmetric, feature_sets[drawn].clip(FeatureSet.CONTEXT), FeatureSet.ORIENTED)

    points = np.zeros((len(keys) + offset_count, COLUMN_COUNT), np.int32)
    points[:, [SOURCE, FEATURE_MAP]] = np.concatenate([keys, keys[drawn]])
    points[len(keys) :, OFFSETS] = offsets
    symmetries = np.concatenate([np.zeros(len(keys), np.uint8), allowed_symmetries * is_symmetric.astype(np.uint8)])
    weights = np.concatenate([weights * (1 - offset_fraction), np.full(offset_count, offset_fraction / offset_count)])
    feature_sets = np.append(feature_sets, offset_sets)
    # Duplicates are merged, and their weights summed.
    _, unique, inverse = np.unique(
        np.column_stack([points, symmetries]), axis=0, return_index=True, return_inverse=True
    )
    merged_weights = np.bincount(inverse, weights).astype(np.float64)
    return Candidates(points[unique], symmetries[unique], merged_weights, feature_sets[unique])


def add_noise(
    values: NDArray[np.int8], candidates: Candidates, pixels: PixelSamples, rng: RandomState, fine_factor: float = 1
) -> None:
    """Add Gaussian noise to `values` in place, in proportion to their standard deviation within the classes.

    No single feature then separates the strokes by accident, and thresholds fall midway between the classes.

    Parameters
    ----------
    values : (candidate, column) ndarray of int8
        The first ``len(pixels)`` columns are the values of `candidates` at `pixels`.
    candidates : Candidates
        The `FeatureSpec.noise_factor` of each scales its noise.
    pixels : PixelSamples
        The standard deviations are estimated from the labelled ones.
    rng : RandomState
        The source of the noise.
    fine_factor : float
        A further factor for the feature maps of the image that are not coarse.
    """
    columns = np.flatnonzero(pixels.is_labelled)
    columns = columns[:: len(columns) // NOISE_SAMPLE_COUNT + 1]
    sample = values.take(columns, axis=1).astype(np.float32)
    targets = pixels.targets[columns]
    memberships = (targets[:, None] == np.unique(targets)).astype(np.float32)
    sums = (sample @ memberships).astype(float)  # of small integers, so exact on any machine
    scatter = np.square(sample).sum(axis=1, dtype=float) - (sums * sums / memberships.sum(axis=0)).sum(axis=1)
    factors = np.where(IS_COARSE | IS_STAGE_OUTPUT, NOISE_FACTORS, NOISE_FACTORS * fine_factor)
    sigmas = factors[candidates.map_indices] * np.sqrt(scatter.clip(0) / len(columns))
    # All candidates read one array of noise, each from a random start.
    noise = rng.standard_normal(2 * values.shape[1]).astype(np.float32)
    starts = rng.randint(values.shape[1], size=len(values), dtype=np.int64)
    _add_noise(values, sigmas, noise, starts)


@register_signature("i1[:, ::1], f8[::1], f4[::1], i8[::1]")
@kernel
def _add_noise(
    values: NDArray[np.int8], sigmas: NDArray[np.float64], noise: NDArray[np.float32], starts: NDArray[np.int64]
) -> None:
    limit = np.float32(127)
    for candidate in range(len(values)):
        row = values[candidate]
        sigma = np.float32(sigmas[candidate])
        shifted_noise = noise[starts[candidate] :]
        for i in range(len(row)):
            row[i] = np.int8(np.rint(min(max(np.float32(row[i]) + sigma * shifted_noise[i], -limit), limit)))
