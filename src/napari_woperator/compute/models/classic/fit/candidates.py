"""The candidate points of a search, and the patterns of the training samples at those points."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import Patch, TrainingSamples
from ....errors import InputError
from ....runtime.rng import create_rng
from ....settings import SingleWindow, TwoLevel
from ..quantisation import MAX_CANDIDATE_COUNT, Quantiser

MAX_PATTERN_VALUES = 2**26
"""Maximum number of samples times points that a search keeps in memory."""
QUANTISER_SAMPLE_COUNT = 2**16
"""Number of samples from which the quantisation thresholds are estimated."""
MIN_CLASS_SAMPLE_COUNT = 8
"""Subsampling retains at least this many samples of each class on average, if the class has them."""
LEVEL_SAMPLE_COUNT = 4096
MAX_LEVEL_ERROR = 0.2
"""The number of samples that `is_level_separable` classifies, and the limit of their balanced error."""


def compute_radius(size: int, relative_spacing: tuple[float, float, float]) -> NDArray[np.int16]:
    """Return the radius along Z, Y and X, in pixels, of a box that spans `size` pixels of the finest axis."""
    return np.floor(size // 2 / np.array(relative_spacing) + 0.5).astype(np.int16)


def create_candidates(
    samples: TrainingSamples, method: SingleWindow | TwoLevel, footprint: NDArray[np.bool_] | None = None
) -> tuple[Quantiser, NDArray[np.int16]]:
    """Fit the quantiser of a candidate window, and list the points of that window.

    Parameters
    ----------
    samples : TrainingSamples
        The labelled pixels.
    method : SingleWindow or TwoLevel
        The settings. The points of a `TwoLevel` method are binary tests.
    footprint : ndarray of shape (Z, Y, X), optional
        The candidate window. By default ``method.footprint``, or a box of ``method.size``.

    Returns
    -------
    quantiser : Quantiser
    candidates : ndarray of shape (candidate_count, 5)

    Raises
    ------
    InputError
        If the window is 3D for 2D samples, or has more than `MAX_CANDIDATE_COUNT` points.
    """
    if footprint is None:
        footprint = _create_footprint(method, samples.relative_spacing)
    z_spacing, _, _ = samples.relative_spacing
    if len(footprint) > 1 and np.isinf(z_spacing):
        raise InputError(f"The footprint spans {len(footprint)} slices, but the images are 2D or per_slice is set.")

    binary_tests = isinstance(method, TwoLevel)
    candidate_count = footprint.sum() * samples.channel_count
    if binary_tests and not samples.is_binary:
        candidate_count *= method.levels - 1
    if candidate_count > MAX_CANDIDATE_COUNT:
        raise InputError(
            f"A window of {footprint.sum()} pixels in {samples.channel_count} channel(s) has {candidate_count} points; "
            f"the limit is {MAX_CANDIDATE_COUNT}. Use a smaller size, or a sparse footprint."
        )
    per_window = method.quantisation == "window" or (method.quantisation == "auto" and not is_level_separable(samples))
    quantiser = _fit_quantiser(limit_samples(samples, QUANTISER_SAMPLE_COUNT), footprint, method.levels, per_window)
    return quantiser, quantiser.list_candidates(binary_tests)


def is_level_separable(samples: TrainingSamples) -> bool:
    """Return whether the mean of 3 × 3 pixels is usually nearest to the median of its own class, unlike in textures."""
    if samples.is_binary:
        return False
    samples = limit_samples(samples, LEVEL_SAMPLE_COUNT)

    def read_means(patch: Patch) -> NDArray[np.float32]:
        block = patch.read()
        offsets = np.mgrid[:1, -1:2, -1:2].reshape(3, 1, -1)
        neighbours = (patch.positions[..., None] + offsets).clip(0, np.reshape(block.shape[1:], (3, 1, 1)) - 1)
        return block[:, *neighbours].mean(axis=-1)

    means = samples.map_patches((0, 1, 1), read_means).T
    class_masks = [samples.targets == target for target in np.unique(samples.targets)]
    distances = [np.square(means - np.median(means[mask], axis=0)).sum(axis=1) for mask in class_masks]
    nearest = np.argmin(distances, axis=0)
    return bool(np.mean([np.mean(nearest[mask] != index) for index, mask in enumerate(class_masks)]) < MAX_LEVEL_ERROR)


def limit_samples(samples: TrainingSamples, max_count: int) -> TrainingSamples:
    """Draw about `max_count` of `samples` with their seed, protecting rare classes. Fewer are returned as is."""
    sample_count = len(samples.targets)
    if sample_count <= max_count:
        return samples
    class_sizes = np.bincount(samples.targets).clip(1)
    probability_by_class = np.maximum(max_count / sample_count, MIN_CLASS_SAMPLE_COUNT / class_sizes)
    is_selected = create_rng(samples.seed).random(sample_count) < probability_by_class[samples.targets]
    return samples.select_samples(is_selected)


def read_sample_patterns(
    quantiser: Quantiser, samples: TrainingSamples, points: NDArray[np.int16], progress_fraction: float
) -> NDArray[np.uint8]:
    """Return the (point_count, sample_count) patterns of `samples` at `points`, reporting `progress_fraction`."""
    report_progress = partial(samples.progress, progress_fraction)

    def read_patch(patch: Patch) -> NDArray[np.uint8]:
        return quantiser.read_patterns(patch.read(), patch.interior, points, patch.positions.T, report_progress)

    return samples.map_patches(quantiser.radius, read_patch, progress_fraction)


def _create_footprint(
    method: SingleWindow | TwoLevel, relative_spacing: tuple[float, float, float]
) -> NDArray[np.bool_]:
    """Return ``method.footprint`` if it is set, and otherwise a box of ``method.size``."""
    if method.footprint is not None:
        return np.array(method.footprint)
    return np.ones(2 * compute_radius(method.size, relative_spacing) + 1, bool)


def _fit_quantiser(
    samples: TrainingSamples, footprint: NDArray[np.bool_], level_count: int, per_window: bool
) -> Quantiser:
    """Choose the thresholds. Fixed thresholds are quantiles of the samples, with all classes weighted equally."""
    if samples.is_binary:
        # Binary images are normalised to 0 and 1. Per-window levels could not distinguish all zeros from all ones.
        return Quantiser(footprint, np.full((samples.channel_count, 1), 0.5, np.float32), per_window=False)
    fractions = np.arange(1, level_count) / level_count
    if per_window:
        return Quantiser(footprint, np.tile(fractions, (samples.channel_count, 1)).astype(np.float32), per_window=True)
    intensities = samples.map_patches((0, 0, 0), lambda patch: patch.read()[:, *patch.positions])
    weights = 1 / np.bincount(samples.targets)[samples.targets]
    thresholds = [_compute_thresholds(values, weights, fractions) for values in intensities]
    return Quantiser(footprint, np.array(thresholds, np.float32), per_window=False)


def _compute_thresholds(
    values: NDArray[np.float32], weights: NDArray[np.float64], fractions: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Return the weighted quantiles at `fractions`, as midpoints of adjacent `values` so that no value equals one."""
    unique_values, inverse_indices = np.unique_inverse(values)
    gap_count = max(1, len(unique_values) - 1)
    unique_values = np.append(unique_values, unique_values[-1])  # a constant channel has one gap, of zero width
    cumulative_fractions = np.cumsum(np.bincount(inverse_indices, weights))[:gap_count] / weights.sum()
    gap_indices = np.abs(cumulative_fractions - fractions[:, None]).argmin(axis=1)
    return (unique_values[gap_indices] + unique_values[gap_indices + 1]) / 2
