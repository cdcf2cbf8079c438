"""Correcting the label noise from strokes that overshoot an edge."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples
from .discriminant import score_by_fine_features
from .feature_cache import FeatureCache
from .feature_sampling import Candidates
from .pixel_samples import PixelSamples

RADIUS = 4
"""The half-width of the square in which the centroid of a stroke is computed, in pixels."""
MIN_OVERSHOOT = 0.1
"""A class is relabelled if its fraction of suspect pixels exceeds the reverse disagreement, due to noise, by this."""
MIN_INTERIOR_ACCURACY = 0.9
"""Nothing is relabelled unless fine features classify the interior of every class this accurately. Otherwise the
suspect pixels are more likely to be corrections, which the user paints precisely where those features fail."""


def compute_inward_offsets(samples: TrainingSamples, sample_indices: NDArray[np.intp]) -> NDArray[np.int32]:
    """Return the (2, n) offsets along Y and X from each of `sample_indices` to its class centroid within `RADIUS`."""
    coordinates = np.vstack([samples.targets, samples.positions + RADIUS])
    shape = coordinates.max(axis=1) + RADIUS + 1
    width = shape[-1]
    keys = np.ravel_multi_index(tuple(coordinates), shape)
    sorted_keys = np.sort(keys)
    queries, inverse = np.unique_inverse(keys[sample_indices])
    cumulative_x = np.cumulative_sum(sorted_keys % width, include_initial=True)
    # In each row of the square, the pixels of one class are a range of `sorted_keys`.
    dy = np.arange(-RADIUS, RADIUS + 1)[:, None]
    starts = np.searchsorted(sorted_keys, queries + dy * width - RADIUS)
    stops = np.searchsorted(sorted_keys, queries + dy * width + RADIUS + 1)
    counts = stops - starts
    total_counts = counts.sum(axis=0)
    dy_sums = (dy * counts).sum(axis=0)
    dx_sums = (cumulative_x[stops] - cumulative_x[starts]).sum(axis=0) - total_counts * (queries % width)
    mean_offsets = np.array([dy_sums, dx_sums]) / total_counts
    return np.rint(mean_offsets).astype(np.int32)[:, inverse]


def move_inwards(labelled: PixelSamples, samples: TrainingSamples, sample_indices: NDArray[np.intp]) -> PixelSamples:
    """Move the `labelled` pixels, which are `sample_indices` of `samples`, towards the interior of their strokes."""
    offsets = np.pad(compute_inward_offsets(samples, sample_indices), [(1, 0), (0, 0)])
    return replace(labelled, positions=labelled.positions + offsets)


def relabel_overshoot(
    cache: FeatureCache, fine_candidates: Candidates, labelled: PixelSamples, interior: PixelSamples
) -> PixelSamples:
    """Relabel the `labelled` pixels that resemble another class while their `interior` counterparts do not."""
    targets = labelled.targets
    interior_scores, scores = score_by_fine_features(
        cache.read_values(fine_candidates, interior),
        fine_candidates.map_indices,
        targets,
        cache.samples.class_count,
        cache.read_values(fine_candidates, labelled),
    )
    classes = scores.argmax(axis=0)
    is_correct = classes == targets
    is_interior_correct = interior_scores.argmax(axis=0) == targets
    is_suspect = is_interior_correct & ~is_correct
    counts = np.bincount(targets)
    excess = np.bincount(targets, is_suspect) - np.bincount(targets, is_correct & ~is_interior_correct)
    if (np.bincount(targets, is_interior_correct) < MIN_INTERIOR_ACCURACY * counts).any():
        return labelled
    has_overshoot = excess > MIN_OVERSHOOT * counts
    return replace(labelled, targets=np.where(is_suspect & has_overshoot[targets], classes, targets).astype(np.uint8))
