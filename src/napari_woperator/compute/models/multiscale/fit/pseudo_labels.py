"""Pseudo-labels for unlabelled pixels, so that the second stage learns from more of the image than a few strokes.

Tables that are trained on a few strokes give arbitrary results on unfamiliar pixels, and others after each stroke.
"""

from dataclasses import astuple, replace

import numpy as np
from numpy.typing import NDArray

from ....runtime.rng import RandomState
from .discriminant import ClassMoments, Shrinkage, standardise_values
from .feature_cache import FeatureCache
from .feature_sampling import Candidates
from .pixel_samples import PixelSamples

UNLABELLED_COUNT = 4096
LABELLED_COUNT = 2048
"""The numbers of pixels that the discriminant classifies, and that it is fitted to."""
OBJECT_SHRINKAGE = Shrinkage(ridge=3, coarse_ratio=0.52, texture_ratio=0.6)
TEXTURE_SHRINKAGE = Shrinkage(ridge=0.6, coarse_ratio=0.85, texture_ratio=1.7)
PRIOR_WEIGHT = 0.11
"""The weight of the logarithm of a class's fraction, relative to the distance between classes."""
MIN_MARGIN = 0.25
"""Pixels with a smaller margin over the second-best class get no pseudo-label: strokes locate the edges better."""
BALANCE_EXPONENT = 0.8
"""Classes are weighted by this power of their fractions, so that a rare one is not ignored."""


def draw_pseudo_labels(
    cache: FeatureCache, candidates: Candidates, labelled: PixelSamples, texture_need: float, rng: RandomState
) -> PixelSamples:
    """Return the unlabelled pixels that a self-trained linear discriminant on `candidates` classifies confidently.

    `texture_need`, from 0 to 1, interpolates between `OBJECT_SHRINKAGE` and `TEXTURE_SHRINKAGE`.
    """
    class_count = cache.samples.class_count
    labelled = labelled.subsample_evenly(LABELLED_COUNT)
    pixels = cache.draw_unlabelled_pixels(UNLABELLED_COUNT, rng)
    reference = cache.read_values(candidates, pixels)
    values = standardise_values(reference, reference)
    labelled_values = standardise_values(cache.read_values(candidates, labelled), reference)
    moments = ClassMoments.from_samples(labelled_values, labelled.targets, class_count)
    penalties = _interpolate_shrinkage(texture_need).compute_penalties(candidates.map_indices)
    predicted = moments.compute_scores(values, penalties).argmax(axis=0)
    # One round of self-training: the moments move halfway to those of the pixels that each class was assigned.
    predicted_moments = ClassMoments.from_samples(values[:, ::2].copy(), predicted[::2], class_count, moments.means)
    fractions = np.bincount(predicted, minlength=class_count) / len(predicted)
    scores = moments.average_with(predicted_moments).compute_scores(values, penalties)
    scores += PRIOR_WEIGHT * np.log(fractions + 0.01)[:, None]
    second_best, best = np.partition(scores, -2, axis=0)[-2:]
    return replace(pixels, targets=scores.argmax(axis=0).astype(np.uint8))[best - second_best > MIN_MARGIN]


def _interpolate_shrinkage(texture_need: float) -> Shrinkage:
    end_points = zip(astuple(OBJECT_SHRINKAGE), astuple(TEXTURE_SHRINKAGE), strict=True)
    return Shrinkage(*(float(np.interp(texture_need, (0, 1), pair)) for pair in end_points))


def compute_sample_weights(pixels: PixelSamples, pseudo_weight: float) -> NDArray[np.float32]:
    """Return 1 for each labelled pixel. The pseudo-labelled ones together weigh `pseudo_weight` times all of those."""
    counts = np.bincount(pixels.targets, ~pixels.is_labelled)
    fractions = counts**BALANCE_EXPONENT / ((counts**BALANCE_EXPONENT).sum() or 1)
    weight_by_class = pseudo_weight * np.count_nonzero(pixels.is_labelled) * fractions / counts.clip(1)
    return np.where(pixels.is_labelled, 1, weight_by_class[pixels.targets]).astype(np.float32)
