"""Fitting a `FeatureDensity` to the feature maps of the training patches."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from ....data.boxes import get_box_shape, get_box_start
from ....features.extraction import BlockFeatures
from ....features.layout import encode_map_keys
from ....features.points import COLUMN_COUNT, FEATURE_MAP, SOURCE
from ....features.registry import IS_STAGE_OUTPUT
from ....inference.novelty import ANCHOR_COUNT, INLIER_FRACTION
from ....runtime.rng import RandomState, create_rng
from ..fit.feature_cache import FeatureCache
from ..fit.pixel_samples import PixelSamples
from .density import (
    MAX_CLUSTER_COUNT,
    MAX_FEATURE_COUNT,
    FeatureDensity,
    find_nearest_centroids,
    get_centred_points,
    read_feature_vectors,
)

UNLABELLED_SAMPLE_COUNT = 2048
LABELLED_SAMPLE_COUNT = 256
"""Labelled pixels add the classes that cover little of the training images."""
PIXELS_PER_CLUSTER = 4096
"""Neighbouring pixels are correlated, so more clusters would overfit small training images."""
K_MEANS_ITERATION_COUNT = 4
RIDGE_VARIANCE = 40.0
"""Added to the variance of each feature, in squared quantisation steps, to tolerate changes of noise and focus."""
MIN_CHANNEL_GAIN_RATIO = 0.1
"""A channel with less than this fraction of the gain of the best one hardly affects the result, and is excluded."""
PRIOR_SAMPLE_COUNT = 2
"""The mean squared distance in a cluster is shrunk towards that of all clusters by this many samples."""
MIN_SQUARED_DISTANCE = 0.3
"""Added to the mean squared distance in each cluster, which is 0 in an image without noise."""


def fit_feature_density(
    cache: FeatureCache,
    labelled: PixelSamples,
    points: NDArray[np.int32],
    gains: NDArray[np.float32],
    window_start: int,
) -> FeatureDensity:
    """Fit the density of the most informative feature maps of a model.

    Parameters
    ----------
    cache : FeatureCache
    labelled : PixelSamples
    points : (window, point, COLUMN_COUNT) ndarray of int32
        The points of the model.
    gains : (window, point) ndarray of float32
        The entropy that each point removed.
    window_start : int
        Earlier windows belong to an unused first stage. They are excluded, as the model's halo does not cover them.
    """
    rng = create_rng(cache.samples.seed)  # separate from the generator of training, which it must not advance
    point_indices = _select_features(
        points.reshape(-1, COLUMN_COUNT), gains.ravel(), gains[:window_start].size, cache.samples.is_rgb
    )
    centred_points = get_centred_points(points, point_indices)
    pixels = cache.draw_unlabelled_pixels(UNLABELLED_SAMPLE_COUNT, rng)
    is_calibration_pixel = np.isin(labelled.patch_indices, cache.calibration_patch_indices)
    pixels += labelled[is_calibration_pixel].subsample_evenly(LABELLED_SAMPLE_COUNT)
    anchors = _select_anchors(cache, labelled)

    def read_patch(patch_index: int, features: BlockFeatures) -> list[NDArray[np.int8]]:
        positions = [samples.positions[:, samples.get_patch_slice(patch_index)] for samples in (pixels, anchors)]
        return [read_feature_vectors(features, centred_points, part) for part in positions]

    parts = cache.map_patches(read_patch, np.union1d(pixels.patch_indices, anchors.patch_indices))
    vectors, anchor_values = map(np.concatenate, zip(*parts, strict=True))
    block_starts = np.array([get_box_start(cache.patches[index].tile.outer) for index in anchors.patch_indices])
    pixel_count = sum(math.prod(get_box_shape(patch.tile.outer)) for patch in cache.patches)
    return FeatureDensity(
        point_indices,
        *fit_clusters(vectors, min(max(pixel_count // PIXELS_PER_CLUSTER, 4), MAX_CLUSTER_COUNT), rng),
        anchor_positions=(anchors.positions.T + block_starts).astype(np.int32).reshape(-1, ANCHOR_COUNT, 3),
        anchor_values=anchor_values.reshape(-1, ANCHOR_COUNT, len(point_indices)),
    )


def fit_clusters(
    vectors: NDArray[np.int8], cluster_count: int, rng: RandomState
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]:
    """Return `whitening`, `centroids` and `squared_radii` that contain `INLIER_FRACTION` of (pixel, feature) `vectors`.

    Each radius follows the spread of its own cluster, so the fraction of inliers does not depend on which clusters an
    image consists of.
    """
    values = vectors.astype(np.float32)
    means = values[rng.choice(len(values), cluster_count, replace=False)]
    for _ in range(K_MEANS_ITERATION_COUNT):
        clusters = (np.square(means).sum(axis=1) / 2 - values @ means.T).argmin(axis=1)
        occupied_clusters, clusters = np.unique_inverse(clusters)
        membership = np.eye(len(occupied_clusters), dtype=np.float32)[clusters]
        means = membership.T @ values / membership.sum(axis=0)[:, None]
    residuals = values - means[clusters]
    covariance = residuals.T @ residuals / len(values) + RIDGE_VARIANCE * np.eye(values.shape[1])
    whitening = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance)).T, np.float32)
    whitening[(vectors == vectors[0]).all(axis=0)] = 0  # the tables cannot have learnt anything from a constant feature
    centroids = np.ascontiguousarray((means @ whitening).T)

    clusters, distances = find_nearest_centroids(vectors, whitening, centroids)
    sums = np.bincount(clusters, distances, len(means)) + PRIOR_SAMPLE_COUNT * distances.mean()
    scales = sums / (np.bincount(clusters, minlength=len(means)) + PRIOR_SAMPLE_COUNT) + MIN_SQUARED_DISTANCE
    factor = max(np.quantile(distances / scales[clusters], INLIER_FRACTION), 1)
    return whitening, centroids, (factor * scales).astype(np.float32)


def _select_features(
    points: NDArray[np.int32], gains: NDArray[np.float32], start: int, is_rgb: bool
) -> NDArray[np.int32]:
    """Return the index of one point from `start` for each of the image's feature maps with the largest total gain."""
    indices = start + np.flatnonzero(~IS_STAGE_OUTPUT[points[start:, FEATURE_MAP]])
    if not is_rgb:  # a colour difference shows another stain, however little the tables use it
        channels = points[indices, SOURCE]
        channel_gains = np.bincount(channels, gains[indices])
        indices = indices[channel_gains[channels] >= MIN_CHANNEL_GAIN_RATIO * channel_gains.max(initial=0)]
    keys = encode_map_keys(points[indices])
    _, first_indices, map_indices = np.unique(keys, return_index=True, return_inverse=True)
    ranking = np.argsort(-np.bincount(map_indices, gains[indices]), kind="stable")
    return indices[first_indices[ranking[:MAX_FEATURE_COUNT]]].astype(np.int32)


def _select_anchors(cache: FeatureCache, labelled: PixelSamples) -> PixelSamples:
    """Return `ANCHOR_COUNT` pixels of each frame, spread over the classes in the patch with most `labelled` pixels."""
    patches_by_frame = defaultdict(list)
    for patch_index, patch in enumerate(cache.patches):
        patches_by_frame[id(patch.image), patch.tile.frame].append(patch_index)
    pixel_counts = np.bincount(labelled.patch_indices, minlength=len(cache.patches))
    anchor_indices = []
    for patch_indices in patches_by_frame.values():
        pixel_slice = labelled.get_patch_slice(max(patch_indices, key=pixel_counts.__getitem__))
        indices = pixel_slice.start + np.argsort(labelled.targets[pixel_slice], kind="stable")
        anchor_indices.append(indices[np.linspace(0, len(indices) - 1, ANCHOR_COUNT).astype(int)])
    return labelled[np.concatenate(sorted(anchor_indices, key=min))]
