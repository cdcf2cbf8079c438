"""The pixels of a TIFF series."""

from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from tifffile import TiffPageSeries

from ....compute.data import Box, Shape
from ....compute.runtime import is_large
from ..arrays import MemoryMappedArray

if TYPE_CHECKING:
    import zarr


class SeriesArray:
    """`series` at full resolution. Unless it `is_large`, the first access decodes all of it, whatever the box."""

    def __init__(self, series: TiffPageSeries) -> None:
        self.shape = series.shape
        self.dtype = series.dtype
        self._series = series
        # From Python 3.12 `cached_property` has no lock. A second store on the same file handles would close them.
        self._open_lock = Lock()

    @property
    def chunks(self) -> Shape | None:
        with self._open_lock:
            return self._streamed_array.chunks

    def __getitem__(self, box: Box) -> np.ndarray:
        with self._open_lock:
            array = self._streamed_array if is_large(self.shape, self.dtype) else self._decoded_array
        return np.asarray(array[box])

    @cached_property
    def _decoded_array(self) -> np.ndarray:
        return self._series.asarray()

    @cached_property
    def _streamed_array(self) -> "MemoryMappedArray | zarr.Array":
        series = self._series
        if series.dataoffset is not None and not series.is_multifile and series.transform is None:
            file = series.keyframe.parent
            dtype = self.dtype.newbyteorder(file.byteorder)
            return MemoryMappedArray(Path(file.filehandle.path), dtype, series.dataoffset, self.shape)
        from .zarr_store import open_as_zarr  # zarr takes half a second to import

        return open_as_zarr(series)
