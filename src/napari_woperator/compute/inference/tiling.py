"""Division of an image into tiles, with halos that make the result independent of the tiling."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, Shape, create_box, expand_box

BLOCK_ALIGNMENT = (1, 32, 32)
"""Blocks start at multiples of this, so that a downsampled feature map samples the same pixels in every tile."""

LONG_AXIS_LENGTH = 4096
"""Along a longer axis the tile size is a power of two, which aligns tiles with the chunks of most stores."""

INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

MIN_PIXELS_PER_THREAD = 2**16
"""For smaller tiles, the overhead of another thread exceeds its benefit."""


@dataclass(frozen=True)
class Tile:
    """A part of one frame to compute.

    Attributes
    ----------
    frame : int
    interior : Box
        The (Z, Y, X) box for which results are computed.
    outer : Box
        The box that must be read: `interior` and its halo.
    """

    frame: int
    interior: Box
    outer: Box

    @classmethod
    def from_interior(cls, frame: int, interior: Box, halo: Shape, image_shape: Shape) -> Self:
        """Return the tile whose `outer` is `interior` plus `halo`, aligned and clipped to `image_shape`."""
        return cls(frame, interior, expand_box(interior, halo, image_shape, BLOCK_ALIGNMENT))

    def align_to_grid(self, cell_size: int, image_shape: Shape) -> "Tile":
        """Expand `outer` to multiples of `cell_size` in Y and X, so that similar tiles have the same cache key."""
        starts = []
        stops = []
        for interval, step, size in zip(self.outer, (1, cell_size, cell_size), image_shape, strict=True):
            starts.append(interval.start // step * step)
            stops.append(min(math.ceil(interval.stop / step) * step, size))
        return Tile(self.frame, self.interior, create_box(starts, stops))


def choose_tile_shape(region_shape: Shape, halo: Shape, max_pixel_count: int, threads: int = 1) -> Shape:
    """Halve a region repeatedly until its tiles are small and numerous enough.

    Parameters
    ----------
    region_shape, halo : tuple of int
        In pixels, along Z, Y and X.
    max_pixel_count : int
        The maximum size of a tile including its halo. It is exceeded if tiles would become as small as the halo.
    threads : int
        The minimum number of tiles, unless they would have fewer than `MIN_PIXELS_PER_THREAD` pixels.

    Returns
    -------
    tuple of int
        The shape of a tile without its halo.
    """
    tile_counts = [1, 1, 1]
    padded_shape = [2 ** math.ceil(math.log2(size)) if size > LONG_AXIS_LENGTH else size for size in region_shape]
    while True:
        tile_shape = [
            min(math.ceil(padded_size / tile_count), size)
            for padded_size, tile_count, size in zip(padded_shape, tile_counts, region_shape, strict=True)
        ]
        outer_pixel_count = math.prod(
            min(tile_size + 2 * margin, size)
            for tile_size, margin, size in zip(tile_shape, halo, region_shape, strict=True)
        )
        has_enough_tiles = math.prod(tile_counts) >= threads or math.prod(tile_shape) < 2 * MIN_PIXELS_PER_THREAD
        # Splitting the axis that is longest relative to its halo adds the fewest halo pixels.
        relative_lengths = [(size - 1) / (margin + 1e-3) for size, margin in zip(tile_shape, halo, strict=True)]
        if (outer_pixel_count <= max_pixel_count and has_enough_tiles) or max(relative_lengths) < 1.5:
            return tuple(tile_shape)
        tile_counts[relative_lengths.index(max(relative_lengths))] *= 2


def sample_grid_evenly(grid: Sequence[int], max_count: int) -> NDArray[np.intp]:
    """Select up to `max_count` cells of a grid by deterministic stratified sampling.

    The raster order is divided into equal strata. The offset within each stratum follows the golden-ratio sequence, so
    that the selection does not alias with the rows of the grid.

    Parameters
    ----------
    grid : sequence of int
        The number of cells along each axis.
    max_count : int

    Returns
    -------
    (n, len(grid)) ndarray of int
        The indices of the selected cells: all cells if there are at most `max_count`.
    """
    cell_count = math.prod(grid)
    sample_count = min(cell_count, max_count)
    boundaries = [index * cell_count // sample_count for index in range(sample_count + 1)]
    flat_indices = [
        start + int((index + 1) * INVERSE_GOLDEN_RATIO % 1 * (stop - start))
        for index, (start, stop) in enumerate(itertools.pairwise(boundaries))
    ]
    return np.transpose(np.unravel_index(flat_indices, grid))
