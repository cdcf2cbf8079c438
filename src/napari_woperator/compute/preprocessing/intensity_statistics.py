"""Intensity statistics of an image, from a bounded sample that depends only on its shape, not on its chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, Shape
from ..inference.tiling import sample_grid_evenly

SAMPLE_CELL_SIZE = 512
MAX_SAMPLE_CELL_COUNT = 36
TARGET_SAMPLE_PIXEL_COUNT = 2**16
MIN_TAIL_COVERAGE = 0.4
"""The range covers at least this fraction of the way from the median to the 0.1% tails, for sparse objects."""
MIN_PADDING_GAP = 0.05
"""An extreme value that lies this fraction of the range beyond all others is padding, as around a mosaic."""
MAX_STRAY_FRACTION = 0.01
"""A channel is binary if its pixels with other values number at most this fraction of those with the rarer value."""


class ChannelStatistics(NamedTuple):
    """The statistics of one channel, in the image's intensity units.

    Attributes
    ----------
    centre : float
        The midpoint of the range; for a binary channel, the lower value.
    spread : float
        The width of the range, from about the 1st to the 99th percentile.
    median : float
    foreground_fraction : float
        For a binary channel, the fraction of pixels with the rarer value; 0 for a constant channel; else 1.
    """

    centre: float
    spread: float
    median: float
    foreground_fraction: float = 1


@dataclass(frozen=True, eq=False)
class IntensityStatistics:
    """The statistics of a sample of pixels.

    Attributes
    ----------
    values : (channel_count, pixel_count) ndarray
        The sample, in the image's dtype.
    """

    values: np.ndarray

    @cached_property
    def channels(self) -> tuple[ChannelStatistics, ...]:
        """The statistics of each channel."""
        return tuple(map(_compute_channel_statistics, self.values))

    @property
    def is_grey(self) -> bool:
        """Whether all channels are equal."""
        return is_grey(self.values)

    @property
    def bit_depth(self) -> tuple[str, float]:
        """The dtype's name and the likely white level. Floats range to 1 or 255, and 16 bits often contain 8 or 12."""
        dtype = self.values.dtype
        max_value = max(channel.centre + channel.spread / 2 for channel in self.channels)
        white_levels = (1, 255, 4095) if dtype.kind in "fb" else (255, 4095)
        return dtype.name, next((level for level in white_levels if max_value <= 2 * level), 65535)

    @property
    def foreground_fraction(self) -> float:
        """The largest `foreground_fraction` of any channel."""
        return max(channel.foreground_fraction for channel in self.channels)

    @property
    def is_binary(self) -> bool:
        """Whether every channel is binary or constant."""
        return self.foreground_fraction < 1


def get_statistics_boxes(frame_count: int, shape: Shape) -> list[tuple[int, Box]]:
    """Return the (frame, box) pairs to sample from frames of (Z, Y, X) `shape`: every n-th row of some square cells."""
    depth, height, width = shape
    row_count = math.ceil(height / SAMPLE_CELL_SIZE)
    column_count = math.ceil(width / SAMPLE_CELL_SIZE)
    cells = sample_grid_evenly((frame_count, depth, row_count, column_count), MAX_SAMPLE_CELL_COUNT)
    sampled_area = len(cells) * height * width / (row_count * column_count)
    # An even step would alias with interlacing and JPEG blocks.
    row_step = int(sampled_area / TARGET_SAMPLE_PIXEL_COUNT) | 1
    boxes: list[tuple[int, Box]] = []
    for frame, z, row, column in cells.tolist():
        rows = slice(row * SAMPLE_CELL_SIZE, min((row + 1) * SAMPLE_CELL_SIZE, height), row_step)
        columns = slice(column * SAMPLE_CELL_SIZE, min((column + 1) * SAMPLE_CELL_SIZE, width))
        boxes.append((frame, (slice(z, z + 1), rows, columns)))
    return boxes


def collect_statistics(blocks: Sequence[np.ndarray]) -> IntensityStatistics:
    """Return the statistics of all pixels of `blocks`, each of shape (C, ...)."""
    return IntensityStatistics(np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1))


def is_grey(block: np.ndarray) -> bool:
    """Return whether all channels of a `block` of shape (C, ...) are equal."""
    return np.array_equal(block[1:], block[:-1], equal_nan=block.dtype.kind == "f")


def _compute_channel_statistics(values: np.ndarray) -> ChannelStatistics:
    is_finite = np.isfinite(values)
    values = values[is_finite] if is_finite.any() else np.zeros(1)
    sorted_values = np.sort(values.astype(np.result_type(values.dtype, np.float32))).astype(float)
    pixel_count = len(sorted_values)
    median = float(sorted_values[pixel_count // 2])
    # A run is a sequence of equal values.
    run_starts = np.flatnonzero(np.append(True, sorted_values[1:] != sorted_values[:-1]))
    if len(run_starts) == 1:
        return ChannelStatistics(centre=median, spread=0, median=median, foreground_fraction=0)

    run_lengths = np.diff(run_starts, append=pixel_count)
    two_longest_runs = np.sort(np.argpartition(run_lengths, -2)[-2:])
    minority_count = run_lengths[two_longest_runs].min()
    if pixel_count - run_lengths[two_longest_runs].sum() <= MAX_STRAY_FRACTION * minority_count:
        low, high = sorted_values[run_starts[two_longest_runs]].tolist()
        return ChannelStatistics(low, high - low, median, foreground_fraction=minority_count / pixel_count)

    centre, spread = _compute_range(_remove_padding(sorted_values, run_starts))
    return ChannelStatistics(centre, spread, median)


def _remove_padding(sorted_values: NDArray[np.float64], run_starts: NDArray[np.intp]) -> NDArray[np.float64]:
    """Remove the minimum and the maximum if they are isolated from the other values and cover over 0.5% of pixels."""
    pixel_count = len(sorted_values)
    inner_start = run_starts[1]
    inner_stop = run_starts[-1]
    inner_values = sorted_values[inner_start:inner_stop]
    _, inner_spread = _compute_range(inner_values)
    low, high = _get_tail_quantiles(inner_values, 0.001)
    gap = MIN_PADDING_GAP * inner_spread
    has_dark_padding = sorted_values[0] < low - gap and 200 * inner_start > pixel_count
    has_bright_padding = sorted_values[-1] > high + gap and 200 * (pixel_count - inner_stop) > pixel_count
    start = inner_start if has_dark_padding else 0
    stop = inner_stop if has_bright_padding else pixel_count
    return sorted_values[start:stop]


def _compute_range(sorted_values: NDArray[np.float64]) -> tuple[float, float]:
    """Return the centre and the width of a robust range of `sorted_values`."""
    median = sorted_values[len(sorted_values) // 2]
    percentile_low, percentile_high = _get_tail_quantiles(sorted_values, 0.01)
    tail_low, tail_high = median + MIN_TAIL_COVERAGE * (_get_tail_quantiles(sorted_values, 0.001) - median)
    low = float(min(percentile_low, tail_low))
    high = float(max(percentile_high, tail_high))
    return (low + high) / 2, (high - low) or float(sorted_values[-1] - sorted_values[0])


def _get_tail_quantiles(sorted_values: NDArray[np.float64], fraction: float) -> NDArray[np.float64]:
    """Return the quantiles at `fraction` and `1 - fraction`."""
    index = int(fraction * len(sorted_values))
    return sorted_values[[index, -1 - index]]
