"""Conversion of pixels to patterns: the quantised values at the points of a window.

A point is a row of five int16 values: a channel, an offset along Z, Y and X, and a test. If the test is 0, the value
of the point is the quantisation level of its pixel. If the test is k > 0, the value is binary: ``level >= k``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, get_box_shape, get_box_start, get_relative_box, split_box
from ...runtime.jit import kernel
from .padding import extract_padded_box

# The columns of an array of points.
CHANNEL_COLUMN = 0
OFFSET_COLUMNS = slice(1, 4)
TEST_COLUMN = 4
POINT_COLUMN_COUNT = 5

# The columns of the points that `_read_patterns` takes, whose offset is an index into the flattened band.
_FLAT_CHANNEL, _FLAT_OFFSET, _FLAT_TEST = range(3)

MAX_CANDIDATE_COUNT = 2**16
"""Maximum number of pixels of a footprint times channels."""
ROUNDING_OFFSET = 2.0**-10
"""Added before truncation. Integer intensities often lie exactly on a level boundary, and belong to the upper level."""
BAND_PIXEL_COUNT = 2**19
"""Number of pixels that are padded and quantised at a time."""
STRIP_PIXEL_COUNT = 2**14
"""Number of pixels whose patterns are in memory at a time; small enough for the CPU cache."""
_SWEEP_CHUNK_SIZE = 2048


@dataclass(frozen=True, eq=False)
class Quantiser:
    """A candidate window, and the mapping of the pixels under it to quantisation levels.

    Attributes
    ----------
    footprint : ndarray of shape (Z, Y, X)
        The mask of the candidate window. Every size is odd.
    thresholds : ndarray of shape (channel_count, level_count - 1)
        The boundaries between levels: normalised intensities or, if `per_window`, fractions of the window's range.
    per_window : bool
        Whether the levels divide the range between the minimum and the maximum under `footprint` equally.
    """

    footprint: NDArray[np.bool_]
    thresholds: NDArray[np.float32]
    per_window: bool

    @property
    def level_count(self) -> int:
        """The number of quantisation levels."""
        return self.thresholds.shape[1] + 1

    @property
    def radius(self) -> Shape:
        """The radius of `footprint` along Z, Y and X, in pixels."""
        depth, height, width = self.footprint.shape
        return depth // 2, height // 2, width // 2

    def list_candidates(self, binary_tests: bool) -> NDArray[np.int16]:
        """List every point of the window, sorted by distance from the centre so that nearer points win ties.

        Parameters
        ----------
        binary_tests : bool
            If true, each pixel and channel gives one binary test per threshold; otherwise one multi-level point.

        Returns
        -------
        ndarray of shape (candidate_count, 5)
        """
        offsets = np.argwhere(self.footprint) - self.radius
        offsets = offsets[np.argsort((offsets**2).sum(axis=1), kind="stable")]
        tests = np.arange(1, self.level_count) if binary_tests else np.array([0])
        grid_shape = (len(offsets), len(self.thresholds), len(tests))
        offset_indices, channels, test_indices = np.indices(grid_shape).reshape(3, -1)
        return np.column_stack([channels, offsets[offset_indices], tests[test_indices]]).astype(np.int16)

    def read_patterns(
        self,
        block: NDArray[np.float32],
        box: Box,
        points: NDArray[np.int16],
        positions: NDArray[np.integer],
        check_cancelled: Callable[[], object],
    ) -> NDArray[np.uint8]:
        """Read the patterns at scattered pixels.

        Parameters
        ----------
        block : ndarray of shape (channel_count, Z, Y, X)
            Normalised intensities.
        box : Box
            A region of `block` that contains all `positions`.
        points : ndarray of shape (point_count, 5)
            The points to read.
        positions : ndarray of shape (sample_count, 3)
            Z, Y and X coordinates in `block`.
        check_cancelled : callable
            Called before each band. It may raise to cancel.

        Returns
        -------
        ndarray of shape (point_count, sample_count)
        """
        patterns = np.empty((len(points), len(positions)), np.uint8)
        _, y, _ = positions.T
        for band in self._iter_bands(box):
            check_cancelled()
            _, y_range, _ = band
            sample_indices = np.flatnonzero((y_range.start <= y) & (y < y_range.stop))
            if len(sample_indices):
                reader = _PatternReader(self, block, band)
                reader.read_runs(points, positions[sample_indices], 1, sample_indices, patterns)
        return patterns

    def iter_strips(
        self, block: NDArray[np.float32], box: Box, points: NDArray[np.int16]
    ) -> Iterator[tuple[Box, NDArray[np.uint8]]]:
        """Read the patterns of all pixels of `box`, in strips of complete rows.

        Parameters
        ----------
        block : ndarray of shape (channel_count, Z, Y, X)
            Normalised intensities.
        box : Box
            The region of `block` to read.
        points : ndarray of shape (point_count, 5)
            The points to read.

        Yields
        ------
        strip : Box
            The region of the strip, relative to `box`.
        patterns : ndarray of shape (point_count, pixel_count)
            The patterns of its pixels, in C order.
        """
        for band in self._iter_bands(box):
            reader = _PatternReader(self, block, band)
            _, height, width = get_box_shape(band)
            max_depth = max(1, STRIP_PIXEL_COUNT // (height * width))
            max_height = max(1, STRIP_PIXEL_COUNT // width)
            for strip in split_box(band, (max_depth, max_height, width)):
                strip_depth, strip_height, _ = get_box_shape(strip)
                row_starts = np.indices((strip_depth, strip_height, 1)).reshape(3, -1).T + get_box_start(strip)
                patterns = np.empty((len(points), len(row_starts) * width), np.uint8)
                reader.read_runs(points, row_starts, width, np.arange(len(row_starts)) * width, patterns)
                yield get_relative_box(strip, box), patterns

    def _iter_bands(self, box: Box) -> Iterator[Box]:
        """Split `box` along Y, to limit the size of the padded copy that a `_PatternReader` makes."""
        depth, _, width = get_box_shape(box)
        window_depth, window_height, window_width = self.footprint.shape
        padded_row_size = len(self.thresholds) * (depth + window_depth - 1) * (width + window_width - 1)
        band_height = max(2 * window_height, BAND_PIXEL_COUNT // padded_row_size)
        return split_box(box, (depth, band_height, width))


class _PatternReader:
    """Reads patterns in one box of a block. The padded box is flattened, so that an offset is a single integer."""

    def __init__(self, quantiser: Quantiser, block: NDArray[np.float32], box: Box) -> None:
        padded = extract_padded_box(block, box, quantiser.radius)
        channel_count, _, height, width = padded.shape
        self._quantiser = quantiser
        self._origin = get_box_start(box)
        self._strides = np.array([height * width, width, 1])
        self._values = padded.reshape(channel_count, -1)
        if quantiser.per_window:
            self._minima, self._maxima = self._compute_window_extrema()
        else:
            self._minima = np.empty((0, 0), np.float32)
            self._maxima = np.empty((0, 0), np.float32)
            for values, thresholds in zip(self._values, quantiser.thresholds, strict=True):
                values[:] = sum((values > threshold).view(np.uint8) for threshold in thresholds)

    def read_runs(
        self,
        points: NDArray[np.int16],
        run_starts: NDArray[np.integer],
        run_length: int,
        out_columns: NDArray[np.integer],
        out: NDArray[np.uint8],
    ) -> None:
        """Write the patterns of `run_length` pixels along X, from each of the (n, 3) `run_starts`, into `out`.

        Run ``i`` fills the columns of `out` from ``out_columns[i]``.
        """
        flat_offsets = (points[:, OFFSET_COLUMNS] + self._quantiser.radius) @ self._strides
        flat_points = np.column_stack([points[:, CHANNEL_COLUMN], flat_offsets, points[:, TEST_COLUMN]]).astype(np.intp)
        corners = (run_starts - self._origin) @ self._strides
        level_count = self._quantiser.level_count
        _read_patterns(
            self._values, self._minima, self._maxima, level_count, flat_points, corners, run_length, out_columns, out
        )

    def _compute_window_extrema(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the minimum and maximum under the footprint, indexed by channel and the flat index of its corner."""
        footprint = self._quantiser.footprint
        if footprint.all():  # a full box is separable into one sweep per axis
            sweeps = [np.arange(size) * stride for size, stride in zip(footprint.shape, self._strides, strict=True)]
        else:
            sweeps = [np.argwhere(footprint) @ self._strides]
        minima = self._values
        maxima = self._values
        for offsets in sweeps:
            if offsets.any():
                out_minima, out_maxima = np.empty((2, len(minima), minima.shape[1] - offsets[-1]), np.float32)
                _filter_extrema(minima, maxima, offsets, out_minima, out_maxima)
                minima = out_minima
                maxima = out_maxima
        return minima, maxima


@kernel
def _filter_extrema(
    minima: NDArray[np.float32],
    maxima: NDArray[np.float32],
    offsets: NDArray[np.intp],
    out_minima: NDArray[np.float32],
    out_maxima: NDArray[np.float32],
) -> None:
    """Set ``out_minima[c, i]`` to the minimum of ``minima[c, i + offsets]``, and `out_maxima` likewise."""
    for channel in range(len(minima)):
        for start in range(0, out_minima.shape[1], _SWEEP_CHUNK_SIZE):
            chunk_minima = out_minima[channel, start : start + _SWEEP_CHUNK_SIZE]
            chunk_maxima = out_maxima[channel, start : start + _SWEEP_CHUNK_SIZE]
            chunk_minima.fill(np.inf)
            chunk_maxima.fill(-np.inf)
            for offset in offsets:
                shifted_minima = minima[channel, start + offset :]
                shifted_maxima = maxima[channel, start + offset :]
                for i in range(len(chunk_minima)):
                    chunk_minima[i] = shifted_minima[i] if shifted_minima[i] < chunk_minima[i] else chunk_minima[i]
                for i in range(len(chunk_maxima)):
                    chunk_maxima[i] = shifted_maxima[i] if shifted_maxima[i] > chunk_maxima[i] else chunk_maxima[i]


@kernel
def _read_patterns(
    values: NDArray[np.float32],
    minima: NDArray[np.float32],
    maxima: NDArray[np.float32],
    level_count: int,
    flat_points: NDArray[np.intp],
    corners: NDArray[np.intp],
    run_length: int,
    out_columns: NDArray[np.integer],
    out: NDArray[np.uint8],
) -> None:
    """Implement `_PatternReader.read_runs`. If `minima` is empty, `values` are already quantisation levels.

    Indices are unsigned, because the check for negative indices would prevent vectorisation.
    """

    def read_value(channel: np.uintp, corner: int, offset: int, test: int) -> np.int32:
        level = values[channel, np.uintp(corner + offset)]
        if len(minima):
            minimum = minima[channel, np.uintp(corner)]
            maximum = maxima[channel, np.uintp(corner)]
            level = (level - minimum) * np.float32(level_count) / (maximum - minimum) + np.float32(ROUNDING_OFFSET)
        level -= np.float32(max(test - 1, 0))
        max_value = np.float32(1 if test else level_count - 1)
        level = level if level > 0 else np.float32(0)  # also replaces the NaN of a constant window
        return np.int32(level if level < max_value else max_value)

    for point in range(len(flat_points)):
        channel = np.uintp(flat_points[point, _FLAT_CHANNEL])
        offset = flat_points[point, _FLAT_OFFSET]
        test = flat_points[point, _FLAT_TEST]
        if run_length == 1:  # for scattered samples, entering the vectorised loop would cost more than the work
            for run in range(len(corners)):
                out[point, np.uintp(out_columns[run])] = read_value(channel, corners[run], offset, test)
        else:
            for run, corner in enumerate(corners):
                first_column = out_columns[run]
                for x in range(run_length):
                    out[point, np.uintp(first_column + x)] = read_value(channel, corner + x, offset, test)
