"""A tiled or compressed TIFF series as a zarr array."""

import weakref

import tifffile
import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import MemoryStore, WrapperStore


def open_as_zarr(series: tifffile.TiffPageSeries) -> zarr.Array:
    """Return the full-resolution level of `series`. It reopens the file to read, so the caller may close the file."""
    store = series.aszarr(level=0)
    array = zarr.open_array(_ByteRangeStore(store), mode="r")
    weakref.finalize(array, store.close)
    return array


class _ByteRangeStore(WrapperStore[Store]):
    """From version 3.5 zarr requests a byte range of a chunk, whereas tifffile returns only entire chunks."""

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        chunk = await self._store.get(key, prototype)
        if chunk is None or byte_range is None:
            return chunk
        return await MemoryStore({key: chunk}).get(key, prototype, byte_range)
