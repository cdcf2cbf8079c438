"""Arrays over an image's label axes that may be larger than memory, and so are read and written tile by tile."""

import math
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ..data.axes import rearrange_axes
from ..data.boxes import Box, Shape, get_full_box, split_box
from ..data.image import Array, Image
from ..inference.tiling import choose_tile_shape
from ..runtime.memory_limits import needs_compression

if TYPE_CHECKING:
    import zarr

MAX_TILE_PIXELS = 2**22
MAX_TILE_VOXELS = 2**24
"""The maximum size of a tile with its halo: the latter if the halo extends along Z, and else the former."""
_CHUNK_SIZE = 1024
"""Pixels along Y and X in a chunk of a compressed array."""


class FrameArray:
    """Access to an array by frame index and (Z, Y, X) box, whatever the order of its axes.

    Parameters
    ----------
    data : array
        NumPy, zarr or dask. `write` needs one that supports assignment.
    axes : str
        One of T, Z, Y and X for each axis of `data`.
    """

    def __init__(self, data: Array, axes: str) -> None:
        self._data: Any = data
        self._image = Image(data, axes)
        self._write_lock = threading.Lock()
        self.frame_count = self._image.size("T")
        self.spatial_shape = self._image.spatial_shape

    def read(self, frame: int, box: Box) -> np.ndarray:
        """Return `box` of `frame` as (Z, Y, X). Without a T or Z axis, any frame or slice gives the only one."""
        if "Z" not in self._image.axes:
            box = (slice(0, 1), *box[1:])
        return self._image.read(frame, box)[0]

    def write(self, frame: int, box: Box, values: np.ndarray) -> None:
        """Store (Z, Y, X) `values` in `box` of `frame`."""
        with self._write_lock:  # two tiles may share a chunk of a store
            self._data[self._image.get_slices(frame, box)] = rearrange_axes(values, "ZYX", self._image.axes)

    def split_frame(self, halo: Shape = (0, 1, 1), thread_count: int = 1) -> list[Box]:
        """Return the boxes of the tiles of one frame, sized so that all frames together occupy `thread_count`."""
        max_pixel_count = MAX_TILE_VOXELS if halo[0] else MAX_TILE_PIXELS
        min_tile_count = math.ceil(thread_count / self.frame_count)
        tile_shape = choose_tile_shape(self.spatial_shape, halo, max_pixel_count, min_tile_count)
        return list(split_box(get_full_box(self.spatial_shape), tile_shape))

    def list_tiles(self, thread_count: int = 1) -> list[tuple[int, Box]]:
        """Return the frame index and the box of each tile, ordered by frame."""
        boxes = self.split_frame(thread_count=thread_count)
        return [(frame, box) for frame in range(self.frame_count) for box in boxes]


def create_empty_plane(image: Image) -> Image:
    """Return an image of zeros that has only the Y and X axes of `image`, and allocates no pixels."""
    axes = "".join(axis for axis in image.axes if axis in "YX")
    return Image(np.broadcast_to(0, tuple(map(image.size, axes))), axes)


@contextmanager
def create_scratch_array(shape: Shape, axes: str, dtype: DTypeLike, directory: Path | None = None) -> Iterator[Any]:
    """Provide a temporary array of zeros for the duration of a `with` block.

    Parameters
    ----------
    shape : tuple of int
    axes : str
        One letter for each axis of `shape`.
    dtype : dtype
    directory : Path, optional
        Store the array under this directory, so that other processes can open it.

    Yields
    ------
    ndarray or zarr.Array
        A compressed array on disk if `directory` is given or the number of pixels `needs_compression`.
    """
    pixel_count = math.prod(size for size, axis in zip(shape, axes, strict=True) if axis != "C")
    if directory is None and not needs_compression(pixel_count):
        yield np.zeros(shape, dtype)
        return
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=directory) as store:
        yield create_compressed_array(shape, axes, dtype, store)


def create_compressed_array(shape: Shape, axes: str, dtype: DTypeLike, store: str | None = None) -> "zarr.Array":
    """Return a zarr array of zeros, in the directory `store` or else in memory. A chunk is part of one YX plane."""
    import zarr  # takes half a second to import

    chunks = tuple(min(size, _CHUNK_SIZE) if axis in "YXC" else 1 for size, axis in zip(shape, axes, strict=True))
    return zarr.create_array(
        store or {}, shape=shape, chunks=chunks, dtype=np.dtype(dtype), config={"write_empty_chunks": bool(store)}
    )
