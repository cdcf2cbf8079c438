"""Conversions from stored values to displayed ones: palettes, inverted greyscale and YCbCr.

Each conversion is a callable that takes and returns a NumPy or dask array.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute.data import to_hex

_YCBCR_SPANS = (255, 127, 127)
"""The range from black to white of Y, Cb and Cr after scaling."""


@dataclass(frozen=True, eq=False)
class PaletteLookup:
    """Converts palette indices to RGB along a new last axis, or to grey values if the palette is grey."""

    table: NDArray[np.uint8]
    """RGB by index, of shape (entry_count, 3)."""

    def __call__(self, indices: Any) -> Any:
        if is_grey(self.table):
            return _map_blocks(indices, self.table[:, 0].take, self.table.dtype)
        return np.stack([_map_blocks(indices, column.take, self.table.dtype) for column in self.table.T], axis=-1)


@dataclass(frozen=True)
class Inversion:
    """Converts values in which 0 is white to values in which 0 is black."""

    max_value: float

    def __call__(self, values: Any) -> Any:
        if values.dtype == bool:
            return ~values
        return values.dtype.type(self.max_value) - values


@dataclass(frozen=True)
class YCbCrConversion:
    """Converts 8-bit luma and chroma to RGB, as in section 21 of TIFF 6.0."""

    sample_axis: int
    luma_weights: tuple[float, ...]
    """The weights of red, green and blue."""
    reference_levels: tuple[float, ...]
    """The codes of black and white for each of Y, Cb and Cr."""

    def __call__(self, values: Any) -> Any:
        samples = np.moveaxis(values, self.sample_axis, 0)
        levels = zip(self.reference_levels[::2], self.reference_levels[1::2], _YCBCR_SPANS, strict=True)
        luma, blue_chroma, red_chroma = (
            (samples[index].astype(np.float32) - black) * (span / (white - black))
            for index, (black, white, span) in enumerate(levels)
        )
        red_weight, green_weight, blue_weight = self.luma_weights
        red = luma + red_chroma * (2 - 2 * red_weight)
        blue = luma + blue_chroma * (2 - 2 * blue_weight)
        green = (luma - red_weight * red - blue_weight * blue) / green_weight
        return np.stack([red, green, blue], self.sample_axis).round().clip(0, 255).astype(np.uint8)


def is_grey(rgb: np.ndarray) -> bool:
    """Return whether the samples along the last axis of `rgb` are equal everywhere."""
    return bool((rgb == rgb[..., :1]).all())


def extract_class_colours(table: NDArray[np.uint8]) -> dict[int, str]:
    """Return "#rrggbb" by class id from an RGB `table` of shape (entry_count, 3).

    Black entries are unused. A grey table is only a display ramp, and gives no colours.
    """
    if is_grey(table):
        return {}
    return {int(class_id): to_hex(table[class_id]) for class_id in np.flatnonzero(table.any(axis=1))}


def _map_blocks(data: Any, function: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> Any:
    """Apply the element-wise `function` to a NumPy array, or lazily to a dask array."""
    if isinstance(data, np.ndarray):
        return function(data)
    return data.map_blocks(function, dtype=dtype)
