"""The two-level model of Santos and Hirata: an operator for each sub-window, and a second operator on their outputs."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, get_box_shape
from ...errors import InputError
from ...inference.explanation import EntropyCurve, Window
from ...inference.novelty import NoveltyProbe
from ...runtime.cache import NO_CACHE, Cache
from ...settings import MAX_OPERATORS
from ..base import TableEntry, validate_array
from .base import ClassicModel
from .quantisation import TEST_COLUMN
from .second_level import SecondLevel
from .table import LookupTable

MAX_TEST_COUNT = 512
"""Maximum number of binary tests from which sub-windows are selected, and in one user-defined footprint."""


@dataclass(frozen=True, eq=False)
class TwoLevelModel(ClassicModel):
    """A trained `TwoLevel` method.

    The points and nodes of the first-level tables are concatenated in order, followed by the second level's nodes.

    Attributes
    ----------
    point_counts, node_counts : ndarray of shape (operator_count,)
        The number of points and of nodes of each first-level table.
    log_factors : ndarray of shape (operator_count, class_count, class_count)
        See `SecondLevel`.
    """

    point_counts: NDArray[np.int32]
    node_counts: NDArray[np.int32]
    log_factors: NDArray[np.int16]

    @cached_property
    def first_level_tables(self) -> list[LookupTable]:
        """The look-up table of each sub-window."""
        return [
            LookupTable(self.child_masks[nodes], self.node_probabilities[nodes], level_count=2, point_count=point_count)
            for nodes, point_count in zip(_create_slices(self.node_counts), self.point_counts.tolist(), strict=True)
        ]

    @cached_property
    def second_level(self) -> SecondLevel:
        """The classifier of the outputs of `first_level_tables`."""
        nodes = slice(self.node_counts.sum(), None)
        table = LookupTable(
            self.child_masks[nodes],
            self.node_probabilities[nodes],
            level_count=self.class_count,
            point_count=len(self.node_counts),
        )
        return SecondLevel(table, self.log_factors)

    def validate(self, class_count: int, channel_count: int) -> None:
        super().validate(class_count, channel_count)
        validate_array("lengths", self.point_counts, np.int32, (None,), 1, MAX_TEST_COUNT)
        operator_count = len(self.point_counts)
        validate_array("nodes", self.node_counts, np.int32, (operator_count,), 1)
        validate_array("factors", self.log_factors, np.int16, (operator_count, class_count, class_count))
        validate_array("entropy", self.entropy, np.float64, (operator_count + 1,))
        if not 1 <= operator_count <= MAX_OPERATORS:
            raise InputError(f"the number of sub-windows must be from 1 to {MAX_OPERATORS}, got {operator_count}")
        if self.point_counts.sum() != len(self.points):
            raise InputError(f"lengths must sum to the point count {len(self.points)}, got {self.point_counts.sum()}")
        if not self.points[:, TEST_COLUMN].all():
            raise InputError("points must be binary tests, got a point with test 0")
        for table in (*self.first_level_tables, self.second_level.table):
            table.validate()

    @property
    def halo(self) -> Shape:
        return self.window_radius

    @property
    def windows(self) -> tuple[Window, ...]:
        points = self._describe_points()
        gains = (-np.diff(self.entropy)).tolist()
        return tuple(Window(points[rows], gain) for rows, gain in zip(self._point_slices, gains, strict=True))

    @property
    def has_second_level(self) -> bool:
        return True

    @property
    def entropy_curve(self) -> EntropyCurve:
        return EntropyCurve("windows", self.entropy)

    def predict_classes(
        self, block: np.ndarray, interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.uint8]:
        labels = np.empty(get_box_shape(interior), np.uint8)
        for strip, outputs in self._iter_first_level_outputs(block, interior):
            labels[strip] = self.second_level.predict_classes(outputs).reshape(get_box_shape(strip))
        return labels

    def predict_probabilities(
        self, block: np.ndarray, interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.float32]:
        probabilities = np.empty((*get_box_shape(interior), self.class_count), np.float32)
        for strip, outputs in self._iter_first_level_outputs(block, interior):
            probabilities[strip] = self.second_level.predict_probabilities(outputs).reshape(*get_box_shape(strip), -1)
        return probabilities

    def get_table_entries(self, block: np.ndarray, position: Shape) -> list[TableEntry]:
        pattern = self._read_pattern(block, position)
        return [
            table.get_entry(pattern[rows])
            for table, rows in zip(self.first_level_tables, self._point_slices, strict=True)
        ]

    @cached_property
    def _point_slices(self) -> list[slice]:
        """The rows of `points` that belong to each sub-window."""
        return _create_slices(self.point_counts)

    def _iter_first_level_outputs(self, block: np.ndarray, interior: Box) -> Iterator[tuple[Box, NDArray[np.uint8]]]:
        """Yield each strip of `interior` with its (operator_count, pixel_count) outputs. Shared tests are read once."""
        unique_tests, test_indices = np.unique(self.points, axis=0, return_inverse=True)
        for strip, patterns in self.quantiser.iter_strips(block, interior, unique_tests):
            outputs = [
                table.labels.take(table.find_nodes(patterns, test_indices[rows]))
                for table, rows in zip(self.first_level_tables, self._point_slices, strict=True)
            ]
            yield strip, np.array(outputs)


def _create_slices(lengths: NDArray[np.int32]) -> list[slice]:
    """Return consecutive slices of `lengths`, starting at 0."""
    bounds = itertools.accumulate(lengths.tolist(), initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
