"""Run-length encoded labels, whose size is proportional to the height of the outlines instead of their area."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compute import SparseLabels
from ...compute.data import Box, Shape, rearrange_axes
from .scanlines import concatenate_ranges


class Intervals(NamedTuple):
    """Half-open intervals of flat TZYX pixel indices, each within one row and with one value."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    values: NDArray[np.integer]


def resolve_overlaps(intervals: Intervals) -> Intervals:
    """Return sorted, disjoint intervals that cover the same pixels. Where several overlap, the first has priority."""
    boundaries = np.unique(np.concatenate([intervals.starts, intervals.stops]))
    first_segments = np.searchsorted(boundaries, intervals.starts)
    segment_counts = np.searchsorted(boundaries, intervals.stops) - first_segments
    segments, first_occurrences = np.unique(concatenate_ranges(first_segments, segment_counts), return_index=True)
    values = np.repeat(intervals.values, segment_counts)[first_occurrences]
    return Intervals(boundaries[segments], boundaries[segments + 1], values)


class RunLengthLabels(SparseLabels):
    """Labels that decode only the requested box. `indices` and `ids`, which list every pixel, are built on demand.

    Parameters
    ----------
    shape : tuple of int
    axes : str
        A letter of TZYX for each axis of `shape`, in any order.
    intervals : Intervals
        Sorted and disjoint.
    """

    def __init__(self, shape: Shape, axes: str, intervals: Intervals) -> None:
        object.__setattr__(self, "shape", shape)  # the base class is frozen
        self._axes = axes
        self._intervals = intervals
        self._tzyx_shape = tuple(shape[axes.index(axis)] if axis in axes else 1 for axis in "TZYX")

    @property
    def dtype(self) -> np.dtype:
        return self._intervals.values.dtype

    @property
    def indices(self) -> NDArray[np.intp]:
        return self._pixel_list.indices

    @property
    def ids(self) -> NDArray[np.integer]:
        return self._pixel_list.ids

    @cached_property
    def pixel_counts(self) -> dict[int, int]:
        """The pixel count of each id."""
        starts, stops, values = self._intervals
        ids, id_indices = np.unique(values, return_inverse=True)
        return dict(zip(ids.tolist(), np.bincount(id_indices, stops - starts).astype(int).tolist(), strict=True))

    @cached_property
    def _pixel_list(self) -> SparseLabels:
        starts, stops, values = self._intervals
        coordinates = np.unravel_index(concatenate_ranges(starts, stops - starts), self._tzyx_shape)
        indices = np.array([coordinates["TZYX".index(axis)] for axis in self._axes])
        return SparseLabels.of(SparseLabels(self.shape, indices, np.repeat(values, stops - starts)))

    def __getitem__(self, box: Box) -> NDArray[np.integer]:
        """Decode `box` as a dense array."""
        slices = dict(zip(self._axes, box, strict=True))
        frames, planes, rows, columns = (
            range(size)[slices.get(axis, slice(None))] for axis, size in zip("TZYX", self._tzyx_shape, strict=True)
        )
        block_shape = (len(frames), len(planes), len(rows), len(columns))
        row_starts = np.ravel_multi_index(np.ix_(frames, planes, rows, [0]), self._tzyx_shape).ravel() + columns.start

        starts, stops, values = self._intervals
        first_intervals = np.searchsorted(stops, row_starts, "right")
        interval_counts = np.searchsorted(starts, row_starts + len(columns)) - first_intervals
        selected = concatenate_ranges(first_intervals, interval_counts)
        row_indices = np.repeat(np.arange(len(row_starts)), interval_counts)
        edges = np.column_stack([starts[selected], stops[selected]])
        edges = (edges - row_starts[row_indices, None]).clip(0, len(columns))
        edges += row_indices[:, None] * len(columns)

        # Background and labelled runs alternate in the flat block.
        run_values = np.zeros(2 * len(selected) + 1, self.dtype)
        run_values[1::2] = values[selected]
        block = np.repeat(run_values, np.diff(edges.ravel(), prepend=0, append=math.prod(block_shape)))
        return rearrange_axes(block.reshape(block_shape), "TZYX", self._axes)
