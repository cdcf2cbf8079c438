"""The pixels at which prediction compares an image with the training images, and the result for a tile."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, Shape

GRID_SAMPLE_COUNT = 512
"""The approximate number of grid points in a frame, within `GRID_STEP_RANGE`."""
GRID_STEP_RANGE = (3, 63)
"""In pixels. Steps are odd, so that the grid does not alias with binning or compression blocks."""
INLIER_FRACTION = 0.85
"""The fraction of the pixels of the training images that are inliers of their feature density."""
PRIOR_INLIER_COUNT = 16
"""Pseudo-counts, which prevent a low confidence from a few grid points."""
ANCHOR_COUNT = 4
"""The number of labelled pixels whose features identify a training frame."""


@dataclass(frozen=True)
class NoveltyCounts:
    """How many grid points are inliers of the training distribution. ``+`` merges two tiles of a frame.

    Attributes
    ----------
    structured_count, structured_inlier_count : int
        The points that have local contrast, and the inliers among them.
    flat_count, flat_inlier_count : int
        The same for the remaining points.
    matched_anchors : frozenset of (int, int)
        The index of the training frame and of the anchor, for each anchor whose features are reproduced exactly.
    channels : frozenset of int
        The indices of the channels that the density covers. The others hardly affect the result.
    """

    structured_count: int = 0
    structured_inlier_count: int = 0
    flat_count: int = 0
    flat_inlier_count: int = 0
    matched_anchors: frozenset[tuple[int, int]] = frozenset()
    channels: frozenset[int] = frozenset()

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.structured_count + other.structured_count,
            self.structured_inlier_count + other.structured_inlier_count,
            self.flat_count + other.flat_count,
            self.flat_inlier_count + other.flat_inlier_count,
            self.matched_anchors | other.matched_anchors,
            self.channels | other.channels,
        )

    @property
    def is_training_frame(self) -> bool:
        """Whether all anchors of one training frame are matched."""
        return ANCHOR_COUNT in Counter(frame for frame, _ in self.matched_anchors).values()

    def compute_confidence(self, includes_flat: bool) -> float:
        """Return the fraction of inliers relative to that of the training images, from 0 to 1."""
        inlier_count = self.structured_inlier_count + includes_flat * self.flat_inlier_count
        point_count = self.structured_count + includes_flat * self.flat_count
        return min((inlier_count / INLIER_FRACTION + PRIOR_INLIER_COUNT) / (point_count + PRIOR_INLIER_COUNT), 1.0)


@dataclass(eq=False)
class NoveltyProbe:
    """A request to a model to evaluate its feature density while it has the feature maps of a block.

    Attributes
    ----------
    positions : (3, point) ndarray of int
        The Z, Y and X coordinates of the tile's grid points in the working image.
    interior, outer : Box
        The tile and its block, in the working image.
    counts : NoveltyCounts
        The result, which the model sets.
    """

    positions: NDArray[np.intp]
    interior: Box
    outer: Box
    counts: NoveltyCounts = NoveltyCounts()


def get_grid_positions(frame_shape: Shape, box: Box) -> NDArray[np.intp]:
    """Return the (3, point) coordinates of the grid points in `box`. The grid depends only on `frame_shape`."""
    min_step, max_step = GRID_STEP_RANGE
    step = min(max(math.isqrt(math.prod(frame_shape) // GRID_SAMPLE_COUNT) | 1, min_step), max_step)
    coordinates = []
    for interval, size, axis_step in zip(box, frame_shape, (1, step, step), strict=True):
        offset = min(axis_step, size) // 2
        coordinates.append(np.arange(interval.start + (offset - interval.start) % axis_step, interval.stop, axis_step))
    return np.array(np.meshgrid(*coordinates, indexing="ij")).reshape(3, -1)
