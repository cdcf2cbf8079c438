"""A stored density of feature vectors, and its evaluation on a block."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ....data.boxes import get_box_shape, get_box_start
from ....errors import InputError
from ....features.extraction import BlockFeatures
from ....features.gathering import gather_values
from ....features.points import COLUMN_COUNT, FEATURE_MAP, SOURCE
from ....features.quantisation import DIFFERENCE_SCALE
from ....features.registry import FEATURE_MAPS
from ....features.spec import Family
from ....inference.novelty import ANCHOR_COUNT, NoveltyCounts, NoveltyProbe
from ....runtime.jit import kernel, register_signature
from ...base import validate_array

MAX_FEATURE_COUNT = 64
MAX_CLUSTER_COUNT = 48
MAX_FLAT_RESPONSE = 5
"""A pixel is flat if its contrasts and derivatives average at most this many quantisation steps: 0.5% of the range."""

_IS_DIFFERENCE = np.array(
    [spec.family is Family.LOCAL and spec.quantisation == DIFFERENCE_SCALE for spec, _, _ in FEATURE_MAPS]
)


@dataclass(frozen=True, eq=False)
class FeatureDensity:
    """Clusters of feature vectors with a shared covariance. A vector within the radius of its nearest is an inlier.

    Attributes
    ----------
    point_indices : (feature,) ndarray of int32
        For each feature, a point of the model that tests its feature map, as an index into the flattened points.
    whitening : (feature, feature) ndarray of float32
        Maps a row vector of quantised features to coordinates in which the covariance is the identity.
    centroids : (feature, cluster) ndarray of float32
        In whitened coordinates.
    squared_radii : (cluster,) ndarray of float32
    anchor_positions : (frame, ANCHOR_COUNT, 3) ndarray of int32
        The Z, Y and X working coordinates of some labelled pixels of each training frame.
    anchor_values : (frame, ANCHOR_COUNT, feature) ndarray of int8
        The features of those pixels, which identify the frame.
    """

    point_indices: NDArray[np.int32]
    whitening: NDArray[np.float32]
    centroids: NDArray[np.float32]
    squared_radii: NDArray[np.float32]
    anchor_positions: NDArray[np.int32]
    anchor_values: NDArray[np.int8]

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """Invert `get_arrays`. The result has writable copies, as the signature of the kernel requires."""
        return cls(*(np.array(arrays[f"density_{field.name}"]) for field in fields(cls)))

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by the names of their fields in `MultiscaleModel`."""
        return {f"density_{name}": array for name, array in vars(self).items()}

    def validate(self, is_image_point: NDArray[np.bool_]) -> None:
        """Raise `InputError` unless the arrays are consistent. `is_image_point` is false for stage outputs."""
        validate_array("density_point_indices", self.point_indices, np.int32, (None,), 0, len(is_image_point) - 1)
        validate_array("density_squared_radii", self.squared_radii, np.float32, (None,), 0)
        feature_count = len(self.point_indices)
        cluster_count = len(self.squared_radii)
        if feature_count > MAX_FEATURE_COUNT or not 0 < cluster_count <= MAX_CLUSTER_COUNT:
            raise InputError(f"the feature density has {feature_count} features and {cluster_count} clusters")
        if not is_image_point[self.point_indices].all():
            raise InputError("density_point_indices refers to the output of the first stage")
        validate_array("density_whitening", self.whitening, np.float32, (feature_count, feature_count))
        validate_array("density_centroids", self.centroids, np.float32, (feature_count, cluster_count))
        validate_array("density_anchor_positions", self.anchor_positions, np.int32, (None, ANCHOR_COUNT, 3), 0)
        anchor_shape = (len(self.anchor_positions), ANCHOR_COUNT, feature_count)
        validate_array("density_anchor_values", self.anchor_values, np.int8, anchor_shape)

    def count_inliers(self, features: BlockFeatures, points: NDArray[np.int32], probe: NoveltyProbe) -> NoveltyCounts:
        """Evaluate the grid points and the anchors in the tile of `probe`. `points` are those of the model."""
        points = get_centred_points(points, self.point_indices)
        offsets = self.anchor_positions - get_box_start(probe.interior)
        is_in_tile = ((offsets >= 0) & (offsets < get_box_shape(probe.interior))).all(axis=-1)
        positions = np.concatenate([probe.positions.T, self.anchor_positions[is_in_tile]])
        values = read_feature_vectors(features, points, (positions - get_box_start(probe.outer)).T)
        grid_values, anchor_values = np.split(values, [probe.positions.shape[1]])

        clusters, squared_distances = find_nearest_centroids(grid_values, self.whitening, self.centroids)
        is_inlier = squared_distances <= self.squared_radii[clusters]
        responses = np.abs(grid_values[:, _IS_DIFFERENCE[points[:, FEATURE_MAP]]], dtype=np.int16)
        is_flat = responses.sum(axis=1) < MAX_FLAT_RESPONSE * responses.shape[1]
        is_match = (anchor_values == self.anchor_values[is_in_tile]).all(axis=1)
        return NoveltyCounts(
            structured_count=int(np.count_nonzero(~is_flat)),
            structured_inlier_count=int(np.count_nonzero(is_inlier & ~is_flat)),
            flat_count=int(np.count_nonzero(is_flat)),
            flat_inlier_count=int(np.count_nonzero(is_inlier & is_flat)),
            matched_anchors=frozenset(map(tuple, np.argwhere(is_in_tile)[is_match].tolist())),
            channels=frozenset(points[:, SOURCE].tolist()),
        )


def get_centred_points(points: NDArray[np.int32], point_indices: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return the (feature, COLUMN_COUNT) points at `point_indices` of the flattened `points`, with zero offsets."""
    centred_points = points.reshape(-1, COLUMN_COUNT)[point_indices]
    centred_points[:, FEATURE_MAP + 1 :] = 0
    return centred_points


def read_feature_vectors(
    features: BlockFeatures, points: NDArray[np.int32], positions: NDArray[np.integer]
) -> NDArray[np.int8]:
    """Return the (pixel, feature) values of `points` at the (3, pixel) `positions` of a block."""
    values = gather_values(
        features.packed,
        features.layout.locate_points(points),
        np.zeros(len(points), np.uint8),
        np.ascontiguousarray(positions, np.int32),
        np.zeros(positions.shape[1], np.uint8),
    )
    return np.ascontiguousarray(values.T)


@register_signature("i1[:, ::1], f4[:, ::1], f4[:, ::1]")
@kernel
def find_nearest_centroids(
    vectors: NDArray[np.int8], whitening: NDArray[np.float32], centroids: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return the index of the nearest centroid of each of the (pixel, feature) `vectors`, and its squared distance.

    Unlike a BLAS product, the result for a vector does not depend on the number of vectors, and hence on the tiling.
    """
    feature_count, cluster_count = centroids.shape
    clusters = np.empty(len(vectors), np.int64)
    nearest_distances = np.empty(len(vectors), np.float32)
    whitened = np.empty(feature_count, np.float32)
    distances = np.empty(cluster_count, np.float32)
    for pixel in range(len(vectors)):
        whitened[:] = 0
        for row in range(feature_count):
            value = np.float32(vectors[pixel, row])
            for column in range(feature_count):
                whitened[column] += value * whitening[row, column]
        distances[:] = 0
        for row in range(feature_count):
            coordinate = whitened[row]
            for cluster in range(cluster_count):
                difference = coordinate - centroids[row, cluster]
                distances[cluster] += difference * difference
        nearest = 0
        for cluster in range(1, cluster_count):
            if distances[cluster] < distances[nearest]:
                nearest = cluster
        clusters[pixel] = nearest
        nearest_distances[pixel] = distances[nearest]
    return clusters, nearest_distances
