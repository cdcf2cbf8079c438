"""The labelled pixels of the training images on a working grid, and the blocks from which preprocessing is fitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..data.image import Image
from ..inference.tiling import sample_grid_evenly
from ..preprocessing.illumination import block_grid
from ..preprocessing.illumination.fit.labelled_blocks import LabelledBlock
from ..preprocessing.pipeline import read_working_pixels
from ..preprocessing.resampling import Resampling
from ..runtime.parallel import map_in_threads
from .positions import IMAGE_ROW, SPATIAL_ROWS, X_ROW, Y_ROW, compute_cell_indices, group_by_cell, to_box_coordinates
from .sampling import LabelledPixels

TARGET_BLOCK_COUNT = 6
"""The number of labelled blocks from which the scale and normalisation are fitted, unless the classes need more."""


def map_to_working_grid(resamplings: Sequence[Resampling], pixels: LabelledPixels) -> LabelledPixels:
    """Convert `pixels` to working coordinates, given the `resamplings` of their images.

    Each working pixel gets the label nearest to its centre. A class that would lose all its pixels keeps all of them.
    """
    if all(resampling.is_identity for resampling in resamplings):
        return pixels
    coordinates = pixels.positions + 0.5
    for image_index, resampling in enumerate(resamplings):
        is_in_image = pixels.positions[IMAGE_ROW] == image_index
        source_positions = pixels.positions[SPATIAL_ROWS, is_in_image]
        coordinates[SPATIAL_ROWS, is_in_image] = resampling.to_working_positions(source_positions)
    positions = coordinates.astype(np.intp)
    pixel_indices = compute_cell_indices(positions, (1, 1, 1))
    # The squared distance is below 1, so the sum sorts by working pixel and then by distance from its centre.
    squared_distances = ((coordinates - positions - 0.5) ** 2).sum(axis=0)
    order = np.argsort(pixel_indices + squared_distances, kind="stable")
    targets = pixels.targets[order]
    is_retained = np.diff(pixel_indices[order], prepend=-1) > 0
    is_retained |= np.bincount(targets, is_retained)[targets] == 0
    return replace(pixels, positions=positions[:, order[is_retained]], targets=targets[is_retained])


def read_labelled_blocks(
    images: Sequence[Image], resamplings: Sequence[Resampling], pixels: LabelledPixels, channel_count: int
) -> list[LabelledBlock]:
    """Read a representative selection of the illumination blocks that contain `pixels`, in working coordinates."""
    # These are positions whose Y and X are the row and column of the block.
    block_positions = pixels.positions.copy()
    for image_index, resampling in enumerate(resamplings):
        is_in_image = block_positions[IMAGE_ROW] == image_index
        for row, size in zip((Y_ROW, X_ROW), resampling.working_shape[1:], strict=True):
            block_positions[row, is_in_image] = block_grid.find_block_indices(size, block_positions[row, is_in_image])
    groups = group_by_cell(block_positions, (1, 1, 1))
    has_class = np.array([np.bincount(pixels.targets[group], minlength=len(pixels.class_ids)) for group in groups]) > 0

    def read_block(group_index: int) -> LabelledBlock:
        indices = groups[group_index]
        image_index, frame, z, row, column = block_positions[:, indices[0]].tolist()
        image = images[image_index]
        resampling = resamplings[image_index]
        _, height, width = resampling.working_shape
        plane_box = (block_grid.get_block_slice(height, row), block_grid.get_block_slice(width, column))
        cache = image.cache.get_namespace(resampling, channel_count, frame, z, row, column)
        block = cache.get_or_compute(
            "pixels",
            lambda: read_working_pixels(image, resampling, frame, (slice(z, z + 1), *plane_box))[:channel_count],
        )
        positions = to_box_coordinates(pixels.positions[Y_ROW:, indices], plane_box)
        return LabelledBlock(image_index, block, positions, pixels.targets[indices], cache)

    return map_in_threads(read_block, _select_blocks(has_class))


def _select_blocks(has_class: NDArray[np.bool_]) -> list[int]:
    """Select rows of the (block, class) matrix `has_class`: a greedy cover of the classes, then an even sample."""
    selected: list[int] = []
    while True:
        new_class_counts = (has_class & ~has_class[selected].any(axis=0)).sum(axis=1)
        if not new_class_counts.any():
            break
        selected.append(int(new_class_counts.argmax()))
    remaining = [index for index in range(len(has_class)) if index not in selected]
    if remaining:
        extra_count = max(TARGET_BLOCK_COUNT - len(selected), 1)
        selected += [remaining[index] for (index,) in sample_grid_evenly([len(remaining)], extra_count)]
    return selected
