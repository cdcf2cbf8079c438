"""A picklable array over a large image, which opens the file on first access in each process."""

import itertools
import math
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

import numpy as np

from ...compute.data import (
    Box,
    Index,
    Shape,
    create_box,
    create_box_at,
    get_box_shape,
    get_relative_box,
    intersect_boxes,
)
from ...compute.runtime import allocate_array
from .raw_image import RawImage, translate_decoder_errors

if TYPE_CHECKING:
    import dask.array as da

BLOCK_SIZE = 1024
"""The size of a block along Y and X in pixels, before it is rounded up to a multiple of the file's chunks."""
CACHE_BYTES = 2**27

ImageOpener = Callable[[], AbstractContextManager[RawImage]]


class LazyArray:
    """An array that decodes a file in blocks, and caches the latest ones: each is also the halo of eight neighbours.

    Parameters
    ----------
    open_image : callable
        Returns a context manager that yields the open `RawImage`. It must be picklable.
    shape, block_shape : tuple of int
    dtype : dtype
        In native byte order.
    cache_bytes : int, optional
        The maximum size of the cached blocks. By default, `CACHE_BYTES`.
    """

    def __init__(
        self, open_image: ImageOpener, shape: Shape, block_shape: Shape, dtype: np.dtype, cache_bytes: int | None = None
    ) -> None:
        self.shape = shape
        self.ndim = len(shape)
        self.dtype = dtype
        self._open_image = open_image
        self._block_shape = block_shape
        # The cache has no reference back to this object, so the file is closed with the last reference to the array.
        # On Windows it is locked until then.
        max_block_count = max(1, (cache_bytes or CACHE_BYTES) // (math.prod(block_shape) * dtype.itemsize))
        self._decode_cached = lru_cache(max_block_count)(_BlockDecoder(open_image, block_shape, dtype).decode_block)

    @classmethod
    def from_raw_image(cls, raw_image: RawImage, open_image: ImageOpener) -> Self:
        """Create an array like `raw_image.data`, with blocks that are aligned to the file's chunks."""
        shape = tuple(raw_image.data.shape)
        chunk_shape = raw_image.data.chunks or [1] * len(shape)
        block_shape = tuple(
            _choose_block_size(letter, size, chunk_size)
            for letter, size, chunk_size in zip(raw_image.axes, shape, chunk_shape, strict=True)
        )
        return cls(open_image, shape, block_shape, np.dtype(raw_image.data.dtype).newbyteorder("="))

    def copy_with_cache(self, cache_bytes: int) -> "LazyArray":
        """Return an array over the same file, with an empty cache of at most `cache_bytes`."""
        return LazyArray(self._open_image, self.shape, self._block_shape, self.dtype, cache_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        # Open files cannot be pickled, so each worker opens the file again.
        return LazyArray, (self._open_image, self.shape, self._block_shape, self.dtype)

    def __getitem__(self, slices: Box) -> np.ndarray:
        """Read a region. `slices` must have one slice for each axis."""
        ranges = [range(size)[part] for part, size in zip(slices, self.shape, strict=True)]
        starts = [indices.start for indices in ranges]
        stops = [max(indices.start, indices.stop) for indices in ranges]
        box = create_box(starts, stops)
        out = allocate_array(get_box_shape(box), self.dtype)
        block_shape = np.array(self._block_shape)
        block_ranges = [
            range(part.start // size, -(-part.stop // size)) for part, size in zip(box, self._block_shape, strict=True)
        ]
        for block_id in itertools.product(*block_ranges):
            block_box = create_box_at(block_id * block_shape, block_shape)
            overlap = intersect_boxes(block_box, box)
            out[get_relative_box(overlap, box)] = self._decode_cached(block_id)[get_relative_box(overlap, block_box)]
        return out[tuple(slice(None, None, indices.step) for indices in ranges)]

    def to_dask(self) -> "da.Array":
        """Return a dask array with a chunk for each block, which other processes can also compute."""
        import dask.array as da
        from dask import delayed

        # As a separate task, this object is sent to each worker once, and opens the file once there.
        reader = delayed(self, name=f"reader-{uuid4()}")
        chunks = da.core.normalize_chunks(self._block_shape, self.shape)
        return da.map_blocks(LazyArray._read_block, reader, chunks=chunks, meta=np.empty((0,) * self.ndim, self.dtype))

    def _read_block(self, block_id: Index) -> np.ndarray:
        # dask supplies `block_id` to a parameter of this name.
        return self._decode_cached(block_id)


def _choose_block_size(axis: str, axis_length: int, chunk_size: int) -> int:
    if axis in "YX":
        return min(axis_length, chunk_size * math.ceil(BLOCK_SIZE / chunk_size))
    if axis == "S":
        return axis_length
    return chunk_size


class _BlockDecoder:
    """Opens the file for the first block, and closes it when garbage collected."""

    def __init__(self, open_image: ImageOpener, block_shape: Shape, dtype: np.dtype) -> None:
        self._open_image = open_image
        self._block_shape = block_shape
        self._dtype = dtype
        self._array: Any = None
        self._open_lock = threading.Lock()

    def decode_block(self, block_id: Index) -> np.ndarray:
        with translate_decoder_errors("Part of the image"):
            with self._open_lock:
                if self._array is None:
                    stack = ExitStack()
                    weakref.finalize(self, stack.close)
                    self._array = stack.enter_context(self._open_image()).data
            starts = np.multiply(block_id, self._block_shape)
            box = create_box(starts, np.minimum(starts + self._block_shape, self._array.shape))
            return np.ascontiguousarray(self._array[box], self._dtype)
