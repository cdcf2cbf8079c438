"""Statistics of the intensities in and around one object, exact for objects of any size."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from . import views

MEDIAN, MINIMUM, MAXIMUM, STANDARD_DEVIATION = range(4)
"""The rows of the result of `compute_intensity_statistics`."""

_BlockSource = Callable[[], Iterator[NDArray[np.float64]]]
"""Each call yields the same (channel, pixel) blocks."""
_DIGIT_BITS = 16
_SIGN_BIT = np.uint64(1 << 63)


def compute_intensity_statistics(view: views.ObjectView) -> NDArray[np.float64]:
    """Return the (4, channel) median, minimum, maximum and population standard deviation of the object's pixels."""
    iter_blocks = partial(view.iter_values, view.object_id)
    values = _concatenate_if_small(iter_blocks)
    with np.errstate(invalid="ignore"):  # infinite pixels give NaN
        if values is not None:
            return np.array([np.median(values, axis=1), values.min(axis=1), values.max(axis=1), values.std(axis=1)])
        summaries = [
            (block.shape[1], block.min(axis=1), block.max(axis=1), block.mean(axis=1), block.var(axis=1))
            for block in iter_blocks()
        ]
        counts, minima, maxima, means, variances = map(np.array, zip(*summaries, strict=True))
        mean = np.average(means, axis=0, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
    return np.array([_select_median(iter_blocks), minima.min(axis=0), maxima.max(axis=0), np.sqrt(variance)])


def compute_background_intensity(view: views.ObjectView) -> NDArray[np.float64]:
    """Return the (channel,) median of the pixels of `view.box` that belong to no object; NaN if there are none."""
    iter_blocks = partial(view.iter_values, 0)
    values = _concatenate_if_small(iter_blocks)
    if values is None:
        return _select_median(iter_blocks)
    if not values.size:
        return np.full(view.reader.channel_count, np.nan)
    return np.median(values, axis=1)


def _concatenate_if_small(iter_blocks: _BlockSource) -> NDArray[np.float64] | None:
    """Return all (channel, pixel) values, or None if there are more than `MAX_BLOCK_VALUES`."""
    blocks = []
    value_count = 0
    for block in iter_blocks():
        value_count += block.size
        if value_count > views.MAX_BLOCK_VALUES:
            return None
        blocks.append(block)
    return np.hstack(blocks) if blocks else np.empty((0, 0))


def _select_median(iter_blocks: _BlockSource) -> NDArray[np.float64]:
    """Return the (channel,) median by radix selection: each pass over the blocks fixes 16 bits of the middle values."""
    channel_count = len(next(iter_blocks()))
    prefixes = np.zeros((channel_count, 2), np.uint64)  # of the lower and the upper middle value
    smaller_counts = np.zeros((channel_count, 2), np.int64)  # the values below all that have this prefix
    has_nan = np.zeros(channel_count, bool)
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        histograms = np.zeros((channel_count, 2, 2**_DIGIT_BITS), np.int64)
        pixel_count = 0
        for block in iter_blocks():
            pixel_count += block.shape[1]
            has_nan |= np.isnan(block).any(axis=1)
            bits = block.view(np.uint64)
            keys = np.where(bits >= _SIGN_BIT, ~bits, bits | _SIGN_BIT) >> shift  # ordered like the floats
            for index in np.ndindex(prefixes.shape):
                channel_keys = keys[index[0]]
                digits = channel_keys[channel_keys >> _DIGIT_BITS == prefixes[index]] % 2**_DIGIT_BITS
                histograms[index] += np.bincount(digits.astype(np.intp), minlength=2**_DIGIT_BITS)
        ranks = np.array([(pixel_count - 1) // 2, pixel_count // 2]) - smaller_counts
        is_below = histograms.cumsum(axis=2) <= ranks[..., None]
        smaller_counts += histograms.sum(axis=2, where=is_below)
        prefixes = prefixes << _DIGIT_BITS | is_below.sum(axis=2).astype(np.uint64)
    middle_values = np.where(prefixes >= _SIGN_BIT, prefixes ^ _SIGN_BIT, ~prefixes).view(np.float64)
    return np.where(has_nan, np.nan, middle_values.mean(axis=1))
