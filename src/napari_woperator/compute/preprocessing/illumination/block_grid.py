"""The regions on which illumination is estimated: a grid of blocks in each slice, and a sample of each frame.

Both depend only on the shape of the image, so that a result does not depend on the tiling.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, create_box
from ...inference.tiling import sample_grid_evenly

MAX_BLOCK_SIZE = 768
"""Pixels along Y or X. A longer axis is divided into blocks of about equal size."""
BLEND_RADIUS = 48
"""The illuminations of neighbouring blocks are blended over this many pixels on each side of their border."""
NODE_SPACING = 16
"""Illumination is evaluated at nodes this many pixels apart, and interpolated between them. Blocks start at nodes."""
SAMPLE_BOX_SIZE = 128
MAX_SAMPLE_BOX_COUNT = 16


def get_block_slice(axis_length: int, block_index: int) -> slice:
    """Return the pixels that block `block_index` covers along an axis of `axis_length` pixels."""
    start = _get_block_start(axis_length, block_index)
    if block_index == _count_blocks(axis_length) - 1:
        return slice(start, axis_length)
    return slice(start, _get_block_start(axis_length, block_index + 1))


def find_block_indices(axis_length: int, coordinates: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return the index of the block that contains each of `coordinates` along an axis of `axis_length` pixels."""
    borders = [_get_block_start(axis_length, index) for index in range(1, _count_blocks(axis_length))]
    return np.searchsorted(np.array(borders, np.int64), coordinates, side="right")


def find_overlapping_blocks(axis_length: int, interval: slice, margin: int = 0) -> list[int]:
    """Return the indices of the blocks along an axis that come within `margin` pixels of `interval`."""
    block_count = _count_blocks(axis_length)
    first_candidate = max(interval.start * block_count // axis_length - 1, 0)
    candidate_stop = min(interval.stop * block_count // axis_length + 2, block_count)
    indices = []
    for index in range(first_candidate, candidate_stop):
        block = get_block_slice(axis_length, index)
        if block.start - margin < interval.stop and interval.start < block.stop + margin:
            indices.append(index)
    return indices


def is_single_block(shape: Shape) -> bool:
    """Whether a frame of this (Z, Y, X) `shape` consists of one block."""
    return shape[0] == 1 and max(shape) <= MAX_BLOCK_SIZE


def get_sample_boxes(shape: Shape) -> list[Box]:
    """Return up to `MAX_SAMPLE_BOX_COUNT` one-slice boxes, spread evenly over a frame of this (Z, Y, X) `shape`."""
    box_shape = (1, *(min(SAMPLE_BOX_SIZE, size) for size in shape[1:]))
    grid_shape = [size // box_size for size, box_size in zip(shape, box_shape, strict=True)]
    grid_indices = sample_grid_evenly(grid_shape, MAX_SAMPLE_BOX_COUNT)
    return [create_box(index * box_shape, (index + 1) * box_shape) for index in grid_indices]


def _count_blocks(axis_length: int) -> int:
    return math.ceil(axis_length / MAX_BLOCK_SIZE)


def _get_block_start(axis_length: int, block_index: int) -> int:
    return block_index * axis_length // _count_blocks(axis_length) // NODE_SPACING * NODE_SPACING
