"""Counting and reading the pixels of segmentations one block at a time, so that memory is bounded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array
from ..data.boxes import Box, Index, create_box_at, get_bounding_box, get_box_start, iter_blocks
from ..errors import InputError
from ..runtime.progress import ProgressCallback, ignore_progress

MAX_BLOCK_PIXEL_COUNT = 2**22
_READ_TILE_SIZE = 256
"""Points in one tile of this size in Y and X are read together."""


class Block(NamedTuple):
    """A box of one segmentation, with its pixel count by class id."""

    image_index: int
    box: Box
    pixel_counts: Counter[int]


def list_segmentations(segmentations: Any) -> Sequence[Array]:
    """Return `segmentations` as a sequence, in which a single array is the only element."""
    return [segmentations] if hasattr(segmentations, "shape") else segmentations


def iter_counted_blocks(
    segmentations: Sequence[Array], zero_is_class: bool, progress: ProgressCallback
) -> Iterator[Block]:
    """Yield blocks that cover `segmentations`. Label 0 is counted only if `zero_is_class`."""
    for image_index, segmentation in enumerate(segmentations):
        if np.dtype(segmentation.dtype).kind not in "biu":
            raise InputError(f"segmentation {image_index} must have an integer dtype, got {segmentation.dtype}")
        if 0 in segmentation.shape:
            continue
        boxes = list(iter_blocks(segmentation.shape, MAX_BLOCK_PIXEL_COUNT))
        for box_index, box in enumerate(boxes):
            progress((image_index + box_index / len(boxes)) / len(segmentations))
            labels, counts = np.unique(np.asarray(segmentation[box]), return_counts=True)
            if labels[0] < 0:
                raise InputError(f"segmentation {image_index} contains the negative label {labels[0]}")
            pixel_counts = Counter(dict(zip(map(int, labels), counts.tolist(), strict=True)))
            if not zero_is_class:
                del pixel_counts[0]
            yield Block(image_index, box, pixel_counts)


def read_labels(
    segmentations: Sequence[Array], pixels: Sequence[tuple[int, Index]], progress: ProgressCallback = ignore_progress
) -> NDArray[np.int64]:
    """Return the (point,) labels at `pixels`, which are pairs of an image index and coordinates."""
    indices_by_tile: dict[int, dict[Index, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, (image_index, coordinates) in enumerate(pixels):
        if not 0 <= image_index < len(segmentations):
            raise InputError(f"point {index} has image index {image_index}, expected 0 to {len(segmentations) - 1}")
        tile = (*coordinates[:-2], *(coordinate // _READ_TILE_SIZE for coordinate in coordinates[-2:]))
        indices_by_tile[image_index][tile].append(index)
    labels = np.zeros(len(pixels), np.int64)
    read_count = 0
    for image_index, tiles in indices_by_tile.items():
        segmentation = segmentations[image_index]
        for indices in tiles.values():
            progress(read_count / len(pixels))
            read_count += len(indices)
            tile_pixels = [pixels[index][1] for index in indices]
            for pixel in tile_pixels:
                _validate_pixel(pixel, segmentation.shape, image_index)
            box = get_bounding_box([create_box_at(pixel, [1] * len(pixel)) for pixel in tile_pixels])
            offsets = np.subtract(tile_pixels, get_box_start(box))
            labels[indices] = np.asarray(segmentation[box])[tuple(offsets.T)]
    return labels


def _validate_pixel(pixel: Index, shape: tuple[int, ...], image_index: int) -> None:
    if len(pixel) != len(shape) or not all(0 <= index < size for index, size in zip(pixel, shape, strict=True)):
        raise InputError(f"point {pixel} lies outside segmentation {image_index}, which has shape {shape}")
