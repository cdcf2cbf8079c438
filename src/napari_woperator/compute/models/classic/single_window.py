"""The single-window model of Martins, Cesar and Barrera: one window, one table and a cascade of mode filters."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, expand_box, get_box_shape, get_relative_box
from ...errors import InputError
from ...inference.explanation import EntropyCurve, Window
from ...inference.novelty import NoveltyProbe
from ...runtime.cache import NO_CACHE, Cache
from ...settings import MAX_MODE_FILTERS, MAX_WINDOW_SIZE
from ..base import TableEntry, validate_array
from .base import ClassicModel
from .mode_filter import apply_mode_filters
from .table import LookupTable

MAX_POINT_COUNT = 32
MAX_RECEPTIVE_FIELD_SIZE = 2**22
"""Maximum number of pixels that one label may depend on, since every tile must contain them."""


@dataclass(frozen=True, eq=False)
class SingleWindowModel(ClassicModel):
    """A trained `SingleWindow` method.

    A pixel whose pattern was not observed in training is undefined, and is ignored by the mode filters. If it is still
    undefined after them, it takes the result of the longest observed prefix of its pattern.

    Attributes
    ----------
    filter_radii : ndarray of shape (filter_count, 3)
        The radius of each mode filter along Z, Y and X, in working pixels.
    alpha : ndarray of shape ()
        The penalty with which the window was selected.
    """

    filter_radii: NDArray[np.int16]
    alpha: NDArray[np.float64]

    @cached_property
    def table(self) -> LookupTable:
        """The look-up table of the window."""
        return LookupTable(self.child_masks, self.node_probabilities, self.quantiser.level_count, len(self.points))

    def validate(self, class_count: int, channel_count: int) -> None:
        super().validate(class_count, channel_count)
        validate_array("filters", self.filter_radii, np.int16, (None, 3), 0, MAX_WINDOW_SIZE // 2)
        validate_array("alpha", self.alpha, np.float64, (), 0)
        if not 1 <= len(self.points) <= MAX_POINT_COUNT:
            raise InputError(f"the number of points must be from 1 to {MAX_POINT_COUNT}, got {len(self.points)}")
        if len(self.filter_radii) > MAX_MODE_FILTERS:
            raise InputError(f"there must be at most {MAX_MODE_FILTERS} mode filters, got {len(self.filter_radii)}")
        validate_receptive_field(self.filter_radii, self.window_radius)
        self.table.validate()

    @property
    def halo(self) -> Shape:
        z, y, x = (self.filter_radii.sum(axis=0) + self.window_radius).tolist()
        return z, y, x

    @property
    def mode_filter_sizes(self) -> tuple[int, ...]:
        return tuple((2 * self.filter_radii.max(axis=1) + 1).tolist())

    @property
    def windows(self) -> tuple[Window, ...]:
        return (Window(self._describe_points(), float(self.gains.sum())),)

    @property
    def entropy_curve(self) -> EntropyCurve:
        return EntropyCurve("points", self.entropy)

    def predict_classes(
        self, block: np.ndarray, interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.uint8]:
        labels, nodes = self._predict_and_filter(block, interior)
        is_undefined = labels == self.class_count
        labels[is_undefined] = self.table.labels[nodes[is_undefined]]
        return labels

    def predict_probabilities(
        self, block: np.ndarray, interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.float32]:
        """Return the class fractions in the box of the last mode filter, or the table's where it is all undefined."""
        counts = np.zeros((*get_box_shape(interior), self.class_count), np.float32)
        labels, nodes = self._predict_and_filter(block, interior, counts)
        if len(self.filter_radii) == 0:
            return self.node_probabilities.take(nodes, axis=0)
        is_undefined = labels == self.class_count
        counts[is_undefined] = self.node_probabilities[nodes[is_undefined]]
        totals = np.einsum("zyxc->zyx", counts)
        totals[is_undefined] = 1
        return np.divide(counts, totals[..., None], out=counts)

    def get_table_entries(self, block: np.ndarray, position: Shape) -> list[TableEntry]:
        return [self.table.get_entry(self._read_pattern(block, position))]

    @cached_property
    def _leaf_labels(self) -> NDArray[np.uint8]:
        """The label of each leaf of `table`, and `class_count` (undefined) for the other nodes."""
        return np.where(self.table.is_leaf, self.table.labels, np.uint8(self.class_count))

    def _predict_and_filter(
        self, block: np.ndarray, interior: Box, out_counts: NDArray[np.float32] | None = None
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
        """Return the mode-filtered labels of `interior`, which may be undefined, and each pixel's node in `table`."""
        outer = expand_box(interior, self.filter_radii.sum(axis=0), block.shape[1:])
        nodes = np.empty(get_box_shape(outer), np.uint32)
        labels = np.empty(nodes.shape, np.uint8)
        for strip, patterns in self.quantiser.iter_strips(block, outer, self.points):
            strip_nodes = self.table.find_nodes(patterns).reshape(get_box_shape(strip))
            nodes[strip] = strip_nodes
            labels[strip] = self._leaf_labels.take(strip_nodes)
        relative_interior = get_relative_box(interior, outer)
        filtered = apply_mode_filters(labels, relative_interior, self.filter_radii, self.class_count, out_counts)
        return filtered, nodes[relative_interior]


def validate_receptive_field(filter_radii: NDArray[np.int16], window_radius: Shape) -> None:
    """Raise `InputError` if one label would depend on more than `MAX_RECEPTIVE_FIELD_SIZE` pixels.

    Parameters
    ----------
    filter_radii : ndarray of shape (filter_count, 3)
        The radius of each mode filter along Z, Y and X, in pixels.
    window_radius : tuple of int
        The radius of the candidate window, likewise.
    """
    halo = filter_radii.sum(axis=0) + window_radius
    pixel_count = math.prod((2 * halo + 1).tolist())
    if pixel_count > MAX_RECEPTIVE_FIELD_SIZE:
        raise InputError(
            f"The window and mode_filters make each label depend on {pixel_count} pixels; "
            f"the limit is {MAX_RECEPTIVE_FIELD_SIZE}. Use fewer or smaller filters."
        )
