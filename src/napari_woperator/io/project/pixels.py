"""Reading the images of a project, and the digests that verify that they are the annotated ones."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...compute import Array, Image, InputError
from ...compute.data import Box, iter_blocks
from ...compute.runtime import is_large
from ..fingerprint import Fingerprint
from ..source import ImageSource, align_to_axes, extract_channels

_MAX_HASHED_BYTES = 2**31

# The blocks that `compute_pixel_digest` samples from a large image. These values are part of the file format.
_SAMPLE_BLOCK_COUNT = 3
_SAMPLE_PLANE_SIZE = 256
_SAMPLE_DEPTH = 2


def read_pixels(source: ImageSource | None, layout: Image) -> Array:
    """Return the selected channels of `source`, as a NumPy array or, if large, a lazy one.

    Parameters
    ----------
    source : ImageSource or None
    layout : Image
        Provides the axes and the shape of the result. Its pixels are not read.

    Raises
    ------
    InputError
        If `source` is None, cannot be read, or has another shape.
    """
    if source is None:
        raise InputError("it has no source file, and was too large to copy: open it again to restore its strokes")
    raw_image = source.load().convert_for_display()
    if source.channels:
        axes = raw_image.axes
        if "C" not in axes and len(axes) == len(layout.axes):
            axes = layout.axes  # the file does not name its channel axis
        channel_count = raw_image.data.shape[axes.index("C")] if "C" in axes else 1
        channel_indices = source.get_channel_indices(raw_image, channel_count)
        if "C" in axes:
            raw_image = replace(raw_image, data=extract_channels(raw_image.data, axes.index("C"), channel_indices))
    return align_to_axes(raw_image, source.path, layout.axes, tuple(layout.data.shape))


def compute_pixel_digest(data: Array) -> str:
    """Return a hash of all pixels of `data` or, if it is large, of three blocks along its main diagonal."""
    blocks = [data]
    if is_large(data.shape, data.dtype):
        blocks = [data[box] for box in _list_sample_boxes(data.shape)]
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(np.ascontiguousarray(block, data.dtype.newbyteorder("<")).data)
    return digest.hexdigest()[:32]


def compute_file_digests(files: Sequence[Path], image: Image) -> list[str]:
    """Return the content hash of each of the `files` of `image`, which complements a sampled pixel digest.

    The list is empty if `compute_pixel_digest` covers all pixels, or if `image` exceeds 2 GiB, which is slow to hash.
    """
    shape = image.data.shape
    dtype = np.dtype(image.data.dtype)
    if not is_large(shape, dtype) or math.prod(shape) * dtype.itemsize > _MAX_HASHED_BYTES:
        return []
    return [Fingerprint.from_paths([file]).content_hash for file in files]


def is_readable_from(source: ImageSource | None, image: Image, digest: str, compare_all_pixels: bool) -> bool:
    """Return whether reading `source` reproduces `image`.

    Parameters
    ----------
    source : ImageSource or None
    image : Image
    digest : str
        The result of `compute_pixel_digest(image.data)`.
    compare_all_pixels : bool
        Whether to compare a large in-memory image completely, although `digest` covers only samples of it.
    """
    try:
        data = read_pixels(source, image)
        if compute_pixel_digest(data) != digest:
            return False
        if compare_all_pixels and is_in_memory(image.data) and is_large(data.shape, data.dtype):
            return all(
                np.array_equal(np.asarray(data[box]), image.data[box], equal_nan=True)
                for box in iter_blocks(data.shape)
            )
    except (InputError, OSError):
        return False
    return True


def is_in_memory(data: object) -> bool:
    """Return whether `data` is neither memory-mapped nor a lazy array (dask, zarr, HDF5), which has `chunks`."""
    return not hasattr(data, "chunks") and not isinstance(data, np.memmap)


def _list_sample_boxes(shape: tuple[int, ...]) -> list[Box]:
    """Return boxes at the start, the centre and the end of an array of `shape`."""
    # All but the two longest axes are slices, frames or channels, where each index may require decoding a chunk.
    min_plane_size = sorted(shape)[-2]
    block_shape = [_SAMPLE_PLANE_SIZE if size >= min_plane_size else _SAMPLE_DEPTH for size in shape]
    last_start = np.maximum(np.subtract(shape, block_shape), 0)
    starts = np.linspace(0, last_start, _SAMPLE_BLOCK_COUNT, dtype=int)
    return [tuple(map(slice, start, start + block_shape)) for start in starts]
