"""The height map whose peaks are objects. A pixel's height does not depend on the tiling."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, expand_box, get_box_shape, get_relative_box
from ...data.image import Image
from ...features.pyramid import blur_yx, blur_z
from ...runtime.jit import jitable, kernel
from ..scores import CLASS_SCORE, SEED_SCORE, STEPS_PER_NAT
from .distances import FIXED_POINT_SCALE, compute_squared_distances, extend_clipped_distances, get_distance_halo
from .parameters import WatershedParameters

_MAX_EXACT_DISTANCE_2D = 80
_MAX_EXACT_DISTANCE_3D = 32
"""Pixels. Larger distances are measured on a subsampled mask."""
_MIN_SPACING = 0.25
_MAX_SPACING = 1000.0
"""The range of relative spacings that the integer distance transform represents."""
_MAX_BLUR_PASS_COUNT = 9


class PixelMaps(NamedTuple):
    """The (Z, Y, X) inputs of the watershed for one box."""

    heights: NDArray[np.float32]
    squared_distances: NDArray[np.int32]  # times FIXED_POINT_SCALE
    class_scores: NDArray[np.uint8]


@dataclass(frozen=True)
class HeightMap:
    """The definition of an image's height map, which `compute_maps` evaluates box by box.

    Attributes
    ----------
    parameters : WatershedParameters
    relative_spacing : tuple of float
        The pixel size along Z, Y and X, divided by the smaller of those along Y and X. Z is infinite in 2D.
    zoom : tuple of float
        Image pixels per working pixel along Z, Y and X.
    """

    parameters: WatershedParameters
    relative_spacing: tuple[float, float, float]
    zoom: tuple[float, float, float]

    @property
    def pixels_per_working_pixel(self) -> float:
        return math.prod(self.zoom)

    @property
    def ndim(self) -> int:
        return 2 if math.isinf(self.relative_spacing[0]) else 3

    @cached_property
    def spacing(self) -> tuple[float, float, float]:
        """`relative_spacing`, clipped to the range of the distance transform."""
        z_spacing, y_spacing, x_spacing = np.clip(self.relative_spacing, _MIN_SPACING, _MAX_SPACING).tolist()
        if self.ndim == 2:
            z_spacing = math.inf
        return z_spacing, y_spacing, x_spacing

    @property
    def voxel_size(self) -> float:
        """The area or volume of a pixel, in the unit of `spacing`."""
        return math.prod(self.spacing[-self.ndim :])

    @property
    def face_areas(self) -> NDArray[np.int64]:
        """The length or area of a pixel's faces normal to Z, Y and X, times `FIXED_POINT_SCALE`."""
        return np.rint(FIXED_POINT_SCALE * self.voxel_size / np.array(self.spacing)).astype(np.int64)

    @property
    def halo(self) -> Shape:
        """The pixels along Z, Y and X that the watershed of a tile reads around it at full resolution."""
        max_distance = self._max_exact_distance if self.parameters.uses_distances else 0
        distance_halo = get_distance_halo(self.spacing, max_distance)
        return tuple(size + radius + 1 for size, radius in zip(distance_halo, self._blur_radius, strict=True))

    def compute_maps(self, scores: Image, frame: int, box: Box) -> PixelMaps:
        """Return the maps for `box` of one `frame` of `scores`, whose channels are the object scores."""
        outer = expand_box(box, self.halo, scores.spatial_shape)
        blur_box = expand_box(box, self._blur_radius, scores.spatial_shape)
        block = np.ascontiguousarray(scores.read(frame, outer))
        crop = get_relative_box(blur_box, outer)
        if self.parameters.uses_distances:
            max_distance = self._max_exact_distance
            squared_distances = compute_squared_distances(block[CLASS_SCORE], self.spacing, max_distance)[crop].copy()
            extend_clipped_distances(squared_distances, scores, frame, blur_box, self.spacing, max_distance)
        else:
            squared_distances = np.full(get_box_shape(blur_box), FIXED_POINT_SCALE, np.int32)
        class_scores = block[CLASS_SCORE][crop].copy()
        heights = self._compute_heights(squared_distances, class_scores, block[SEED_SCORE][crop].copy())
        interior = get_relative_box(box, blur_box)
        return PixelMaps(
            np.ascontiguousarray(heights[interior]),
            np.ascontiguousarray(squared_distances[interior]),
            np.ascontiguousarray(class_scores[interior]),
        )

    def _compute_heights(
        self, squared_distances: NDArray[np.int32], class_scores: NDArray[np.uint8], seed_scores: NDArray[np.uint8]
    ) -> NDArray[np.float32]:
        parameters = self.parameters
        zoom = min(self.zoom[1:])
        nats_by_score = np.arange(256, dtype=np.float32) / STEPS_PER_NAT
        saturated_log_odds = np.minimum(nats_by_score, parameters.saturation)
        heights = np.empty(squared_distances.shape, np.float32)
        _sum_height_terms(
            squared_distances,
            class_scores,
            seed_scores,
            _build_log_distance_table(self._max_exact_distance, zoom),
            zoom,
            np.float32(parameters.distance_weight),
            parameters.log_odds_weight * np.log(saturated_log_odds + 1),
            parameters.seed_weight * np.log(nats_by_score + 0.3),
            heights,
        )
        for _ in range(self._blur_pass_count):
            heights = blur_yx(heights, 0.25, 0.0625)
            if self._z_blur_weight:
                heights = blur_z(heights, 1, self._z_blur_weight)
        return heights

    @property
    def _max_exact_distance(self) -> int:
        return _MAX_EXACT_DISTANCE_2D if self.ndim == 2 else _MAX_EXACT_DISTANCE_3D

    @property
    def _blur_pass_count(self) -> int:
        """Each pass has a variance of one squared pixel."""
        return min(round((self.parameters.sigma * min(self.zoom[1:])) ** 2), _MAX_BLUR_PASS_COUNT)

    @property
    def _z_blur_weight(self) -> float:
        """The weight of each adjacent slice in one pass; 0 if slices are too far apart to be blurred."""
        z_spacing = self.spacing[0]
        return min(0.5 / z_spacing**2, 0.25) if z_spacing < 4 else 0.0

    @property
    def _blur_radius(self) -> Shape:
        pass_count = self._blur_pass_count
        z_radius = pass_count if self._z_blur_weight else 0
        return z_radius, 2 * pass_count, 2 * pass_count


@jitable
def _compute_log_distance(squared_distance: NDArray[np.integer] | int, zoom: float) -> NDArray[np.float64] | float:
    """Return log(distance + 2) in working pixels. The 2 keeps a thin object's roughness from making deep saddles."""
    return np.log(np.sqrt(squared_distance / FIXED_POINT_SCALE) / zoom + 2)


@lru_cache(8)
def _build_log_distance_table(max_distance: int, zoom: float) -> NDArray[np.float32]:
    return np.asarray(_compute_log_distance(np.arange(FIXED_POINT_SCALE * max_distance**2 + 1), zoom), np.float32)


@kernel
def _sum_height_terms(
    squared_distances: NDArray[np.int32],
    class_scores: NDArray[np.uint8],
    seed_scores: NDArray[np.uint8],
    log_distance_table: NDArray[np.float32],
    zoom: float,
    distance_weight: np.float32,
    class_terms: NDArray[np.floating],
    seed_terms: NDArray[np.floating],
    out: NDArray[np.float32],
) -> None:
    """Fill `out` with the unsmoothed heights. `class_terms` and `seed_terms` are weighted, and indexed by score."""
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                index = np.uint32(squared_distances[z, y, x])
                if index < len(log_distance_table):
                    log_distance = log_distance_table[index]
                else:
                    log_distance = np.float32(_compute_log_distance(squared_distances[z, y, x], zoom))
                class_term = class_terms[class_scores[z, y, x]]
                seed_term = seed_terms[seed_scores[z, y, x]]
                out[z, y, x] = distance_weight * log_distance + class_term + seed_term
