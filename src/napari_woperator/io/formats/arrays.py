"""Array-like views of an open file that read only the requested box.

Each has `shape`, `dtype` and `chunks`, and is indexed by a `Box`: one slice with explicit bounds for each axis.
`chunks` is the shape of the smallest unit that can be read efficiently, or None if there is no such unit.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...compute.data import Box, Index, Shape, get_box_shape, get_box_start, get_full_box


class PlaneArray:
    """An array over a reader that returns one plane at a time.

    Parameters
    ----------
    shape : sequence of int
        The leading axes, followed by those of one plane.
    dtype : dtype
    leading_ndim : int
        The number of leading axes, which index the planes.
    read_plane : callable
        ``read_plane(index, box)`` returns `box` of the plane at `index` along the leading axes.
    supports_partial_reads : bool, optional
        Whether `read_plane` is faster for a part of a plane than for all of it.
    read_all : callable, optional
        A faster way to read the entire array.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        leading_ndim: int,
        read_plane: Callable[[Index, Box], np.ndarray],
        *,
        supports_partial_reads: bool = False,
        read_all: Callable[[], np.ndarray] | None = None,
    ) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        if supports_partial_reads:
            self.chunks = (1,) * len(shape)
        else:
            self.chunks = (1,) * leading_ndim + self.shape[leading_ndim:]
        self._leading_ndim = leading_ndim
        self._read_plane = read_plane
        self._read_all = read_all
        self._read_lock = Lock()  # most readers seek in one open file

    def __getitem__(self, box: Box) -> np.ndarray:
        with self._read_lock:
            if self._read_all and box == get_full_box(self.shape):
                return self._read_all().reshape(self.shape)
            out = np.empty(get_box_shape(box), self.dtype)
            first_index = get_box_start(box[: self._leading_ndim])
            for offsets in np.ndindex(out.shape[: self._leading_ndim]):
                index = tuple(start + offset for start, offset in zip(first_index, offsets, strict=True))
                out[offsets] = self._read_plane(index, box[self._leading_ndim :])
            return out


class ArrayView:
    """A cropped and transposed view of another array.

    Parameters
    ----------
    data : array-like
    axis_indices : sequence of int
        The axes of `data` that the view has, in its order. The other axes are fixed at the start of `box`.
    box : Box, optional
        The part of `data` to view. By default, all of it.
    """

    def __init__(self, data: Any, axis_indices: Sequence[int], box: Box | None = None) -> None:
        box = box or get_full_box(data.shape)
        self.shape = tuple(get_box_shape(box)[axis] for axis in axis_indices)
        self.dtype = data.dtype
        self._data = data
        self._axis_indices = list(axis_indices)
        self._starts = get_box_start(box)

    @property
    def chunks(self) -> Shape | None:
        source_chunks = self._data.chunks
        if not source_chunks:
            return None
        return tuple(source_chunks[axis] for axis in self._axis_indices)

    def __getitem__(self, box: Box) -> np.ndarray:
        slices = dict(zip(self._axis_indices, box, strict=True))
        source_box = []
        for axis, start in enumerate(self._starts):
            part = slices.get(axis, slice(0, 1))
            source_box.append(slice(start + part.start, start + part.stop))
        order = [axis for axis in range(len(source_box)) if axis not in slices] + self._axis_indices
        return np.asarray(self._data[tuple(source_box)]).transpose(order).reshape(get_box_shape(box))


class MemoryMappedArray:
    """Uncompressed pixels in C order that start `offset` bytes into the file `path`.

    The file is mapped again for each read, so that its pages do not stay resident.
    """

    chunks = None

    def __init__(self, path: Path, dtype: np.dtype, offset: int, shape: Shape) -> None:
        self.shape = shape
        self.dtype = dtype
        self._path = path
        self._offset = offset

    def __getitem__(self, box: Box) -> np.ndarray:
        return np.array(np.memmap(self._path, self.dtype, "r", self._offset, self.shape)[box])
