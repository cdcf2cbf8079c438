"""The sizes above which an entire image or result is not held in memory as one NumPy array.

The size of a tile or block is defined beside the algorithm that it bounds.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

MAX_IN_MEMORY_BYTES = 2**27
"""Larger files are streamed. Reading this much takes about a second, which bounds the delay of a cancellation."""
MAX_UNCOMPRESSED_PIXEL_COUNT = 2**26
"""Labels and scores with more pixels are stored in compressed chunks."""
MAX_EAGER_PIXEL_COUNT = 2**24
"""A viewer segments an image of up to this size in full after every stroke, and displays it as one NumPy array."""


def is_large(shape: tuple[int, ...], dtype: DTypeLike) -> bool:
    """Return whether an array of `shape` and `dtype` exceeds `MAX_IN_MEMORY_BYTES`."""
    return math.prod(shape) * np.dtype(dtype).itemsize > MAX_IN_MEMORY_BYTES


def needs_compression(pixel_count: int) -> bool:
    """Return whether `pixel_count` exceeds `MAX_UNCOMPRESSED_PIXEL_COUNT`."""
    return pixel_count > MAX_UNCOMPRESSED_PIXEL_COUNT
