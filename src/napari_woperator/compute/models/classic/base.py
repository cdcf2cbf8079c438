"""The base class of the single-window and two-level models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, create_box, get_box_shape
from ...errors import InputError
from ...inference.explanation import Point
from ...runtime.cache import NO_CACHE, Cache
from ...settings import MAX_LEVELS, MAX_TABLE_ENTRIES, MAX_WINDOW_SIZE
from ..base import Model, validate_array
from .quantisation import MAX_CANDIDATE_COUNT, POINT_COLUMN_COUNT, Quantiser


@dataclass(frozen=True, eq=False)
class ClassicModel(Model):
    """A quantiser, the selected points of its window, and the nodes of the look-up tables that the points index.

    Attributes
    ----------
    footprint, thresholds, per_window : ndarray
        The fields of the `Quantiser`.
    points : ndarray of shape (point_count, 5)
        The selected points. `quantisation` defines the columns.
    gains : ndarray of shape (point_count,)
        The reduction of the entropy by each point, in bits.
    entropy : ndarray of shape (step_count + 1,)
        The values of `entropy_curve`, in bits.
    child_masks : ndarray of shape (node_count,)
        `LookupTable.child_masks` of all tables, concatenated.
    node_probabilities : ndarray of shape (node_count, class_count)
        `LookupTable.probabilities` of all tables, concatenated.
    """

    footprint: NDArray[np.bool_]
    thresholds: NDArray[np.float32]
    per_window: NDArray[np.bool_]
    points: NDArray[np.int16]
    gains: NDArray[np.float64]
    entropy: NDArray[np.float64]
    child_masks: NDArray[np.uint64]
    node_probabilities: NDArray[np.float32]

    @cached_property
    def quantiser(self) -> Quantiser:
        """The quantiser that converts pixels to the values of `points`."""
        return Quantiser(self.footprint, self.thresholds, bool(self.per_window))

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return self.node_probabilities.shape[1]

    @property
    def window_radius(self) -> Shape:
        return self.quantiser.radius

    def validate(self, class_count: int, channel_count: int) -> None:
        # The messages describe a file, so they use the stored names of the arrays.
        self._validate_quantiser(channel_count)
        radius = np.array(self.window_radius)
        min_point = [0, *-radius, 0]
        max_point = [channel_count - 1, *radius, self.quantiser.level_count - 1]
        validate_array("points", self.points, np.int16, (None, POINT_COLUMN_COUNT), min_point, max_point)
        validate_array("gains", self.gains, np.float64, (len(self.points),))
        validate_array("entropy", self.entropy, np.float64, (None,))
        validate_array("branches", self.child_masks, np.uint64, (None,))
        validate_array("shares", self.node_probabilities, np.float32, (len(self.child_masks), class_count), 0, 1)
        entry_count = self.node_probabilities.size
        if entry_count > MAX_TABLE_ENTRIES:
            raise InputError(f"the tables must have at most {MAX_TABLE_ENTRIES} entries, got {entry_count}")

    def compute_point_values(
        self, block: np.ndarray, interior: Box, window_index: int, point_index: int, cache: Cache = NO_CACHE
    ) -> NDArray[np.uint8]:
        row = sum(len(window.points) for window in self.windows[:window_index]) + point_index
        values = np.empty(get_box_shape(interior), np.uint8)
        for strip, patterns in self.quantiser.iter_strips(block, interior, self.points[row : row + 1]):
            values[strip] = patterns.reshape(get_box_shape(strip))
        return values

    def _validate_quantiser(self, channel_count: int) -> None:
        """Raise `InputError` unless `footprint`, `thresholds` and `per_window` form a valid quantiser."""
        validate_array("footprint", self.footprint, bool, (None, None, None))
        validate_array("cuts", self.thresholds, np.float32, (channel_count, None))
        validate_array("per_window", self.per_window, bool, ())
        shape = self.footprint.shape
        if not all(size % 2 == 1 and size <= MAX_WINDOW_SIZE for size in shape):
            raise InputError(f"footprint sizes must be odd and at most {MAX_WINDOW_SIZE}, got shape {shape}")
        candidate_count = self.footprint.sum() * channel_count
        if not 1 <= candidate_count <= MAX_CANDIDATE_COUNT:
            raise InputError(
                f"footprint pixels times channels must be from 1 to {MAX_CANDIDATE_COUNT}, got {candidate_count}"
            )
        level_count = self.quantiser.level_count
        if not 2 <= level_count <= MAX_LEVELS:
            raise InputError(f"the number of quantisation levels must be from 2 to {MAX_LEVELS}, got {level_count}")

    def _read_pattern(self, block: np.ndarray, position: Shape) -> NDArray[np.uint8]:
        """Return the value of each of `points` at the pixel `position` of `block`."""
        pixel_box = create_box(position, np.add(position, 1))
        _, patterns = next(self.quantiser.iter_strips(block, pixel_box, self.points))
        return patterns[:, 0]

    def _describe_points(self) -> tuple[Point, ...]:
        """Convert `points` and `gains` to the method-independent `Point` records."""
        feature_name = "share of the window's range" if self.per_window else "intensity"
        descriptions = []
        for (channel, z, y, x, test), gain in zip(self.points.tolist(), self.gains.tolist(), strict=True):
            threshold = float(self.thresholds[channel, test - 1]) if test else None
            descriptions.append(Point(feature_name, channel, (z, y, x), size=1, threshold=threshold, gain=gain))
        return tuple(descriptions)
