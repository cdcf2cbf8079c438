"""Copying an image of any size into a project, for images that cannot be read back from a file."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from ...compute import Array, Image
from ...compute.serialisation import write_atomically

_MAX_BLOCK_PIXEL_COUNT = 2**24


def copy_image(image: Image, stem: Path) -> Path:
    """Write `image` as an uncompressed TIFF file, unless an identical copy exists.

    Parameters
    ----------
    image : Image
    stem : Path
        The directory and the start of the file name, to which a hash of the pixels is appended.

    Returns
    -------
    Path
        The path of the copy.
    """
    shape = tuple(image.data.shape)
    dtype = np.dtype(image.data.dtype).newbyteorder("=")
    if dtype.kind == "b":
        dtype = np.dtype(np.uint8)  # TIFF would pack the bits
    content_hash = hashlib.sha256(ascii((image.axes, shape, dtype)).encode())
    for block in _iter_contiguous_blocks(image.data, dtype):
        content_hash.update(block.data)
    path = stem.with_name(f"{stem.name}-{content_hash.hexdigest()[:8]}-image.tif")
    if not path.exists():
        _write_contiguous_tiff(path, image, dtype)
    return path


def _write_contiguous_tiff(path: Path, image: Image, dtype: np.dtype) -> None:
    """Create a TIFF file without pixel data, and then fill it block by block."""
    with write_atomically(path) as temporary_path:
        data_range = tifffile.imwrite(
            temporary_path,
            shape=tuple(image.data.shape),
            dtype=dtype,
            photometric="minisblack",
            metadata={"axes": image.axes.replace("S", "Q")},  # Q is tifffile's generic axis
            returnoffset=True,
        )
        data_offset, _ = data_range or (0, 0)
        with temporary_path.open("r+b") as file:
            file.seek(data_offset)
            file.writelines(block.data for block in _iter_contiguous_blocks(image.data, dtype))


def _iter_contiguous_blocks(data: Array, dtype: np.dtype) -> Iterator[np.ndarray]:
    """Yield `data` in C order, in blocks of at most _MAX_BLOCK_PIXEL_COUNT elements."""
    shape = tuple(data.shape)
    split_axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= _MAX_BLOCK_PIXEL_COUNT)
    trailing_shape = shape[split_axis + 1 :]
    trailing_slices = [slice(None)] * len(trailing_shape)
    block_length = _MAX_BLOCK_PIXEL_COUNT // math.prod(trailing_shape)
    for leading_indices in np.ndindex(shape[:split_axis]):
        leading_slices = [slice(index, index + 1) for index in leading_indices]
        for start in range(0, shape[split_axis], block_length):
            box = (*leading_slices, slice(start, start + block_length), *trailing_slices)
            yield np.ascontiguousarray(data[box], dtype)
