"""An image in normalised units, whose illumination is estimated block by block as it is read."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import (
    Box,
    Shape,
    expand_box,
    get_bounding_box,
    get_box_shape,
    get_box_start,
    get_relative_box,
)
from ...runtime.buffer_pool import make_contiguous
from ...runtime.cache import NO_CACHE, Cache
from .block_grid import BLEND_RADIUS, NODE_SPACING, find_overlapping_blocks, get_block_slice
from .channels import Illuminations, estimate_illuminations, select_channels
from .correction import HALO, needs_halo, normalise_pixels
from .fields import BlockStack, blend_blocks, create_uniform_fields, crop_fields
from .parameters import Normalisation


class BlockIndex(NamedTuple):
    """The position of a block in the grid of `block_grid`."""

    frame: int
    z: int
    row: int
    column: int


class NormalisedImage:
    """An image that is normalised as it is read.

    A pixel depends only on the blocks around it and on the illuminations of its frame, so any box equals that part of
    the full image. Threads may share an instance, and each block is then estimated once.

    Parameters
    ----------
    normalisation : Normalisation
    read_pixels : callable
        Returns the (channel, Z, Y, X) pixels of a frame index and a box.
    shape : tuple of int
        Of a frame, along Z, Y and X.
    z_blend_radius : int
        The illumination of a slice is averaged with that of this many slices on each side.
    estimate_frame : callable
        Returns the illuminations of a frame index, which its blocks keep unless their pixels support others.
    cache : Cache, optional
        Holds values that callers derive from boxes of this image; see `get_box_cache`.
    """

    def __init__(
        self,
        normalisation: Normalisation,
        read_pixels: Callable[[int, Box], np.ndarray],
        shape: Shape,
        z_blend_radius: int,
        estimate_frame: Callable[[int], Illuminations],
        cache: Cache = NO_CACHE,
    ) -> None:
        self.normalisation = normalisation
        self.shape = shape
        self.z_blend_radius = z_blend_radius
        self._read_pixels = read_pixels
        self._estimate_frame = estimate_frame
        self._cache = cache.get_namespace(object())
        self._frame_illuminations: dict[int, Illuminations] = {}
        self._block_illuminations: dict[BlockIndex, Illuminations] = {}
        self._locks: dict[BlockIndex | int, threading.Lock] = {}

    def get_box_cache(self, frame: int, box: Box) -> Cache:
        """Return the cache for values that are derived from `box` of `frame`."""
        return self._cache.get_namespace(frame, get_box_start(box), get_box_shape(box))

    def get_required_box(self, box: Box) -> Box:
        """Return the box of all pixels that `read` may request for `box`."""
        outer = expand_box(box, HALO, self.shape)
        return get_bounding_box([outer, *map(self._get_block_box, self._find_contributing_blocks(0, outer))])

    def read(self, frame: int, box: Box) -> tuple[NDArray[np.float32], NDArray[np.bool_] | None]:
        """Return the normalised pixels of `box` in `frame`.

        Returns
        -------
        values : (channel, Z, Y, X) ndarray of float32
            C-contiguous. Non-finite values are replaced by the background level.
        is_invalid : (Z, Y, X) ndarray of bool, or None
            The pixels that are not finite in some channel. It may be None if there are none.
        """
        outer = expand_box(box, HALO, self.shape)
        blocks = self._find_contributing_blocks(frame, outer)
        missing_blocks = [block for block in blocks if block not in self._block_illuminations]
        loaded_box = get_bounding_box([outer, *map(self._get_block_box, missing_blocks)])
        pixels = select_channels(self.normalisation, self._read_pixels(frame, loaded_box))
        if pixels.strides[-1] != pixels.itemsize:  # de-interleave colours once, instead of in each later step
            pixels = make_contiguous(pixels)
        self._estimate_blocks(missing_blocks, pixels, loaded_box)

        fields = self._compute_fields(frame, outer, blocks)
        if not needs_halo(fields):
            fields = crop_fields(fields, outer, box)
            outer = box
        pixels = pixels[:, *get_relative_box(outer, loaded_box)]
        values, is_invalid = normalise_pixels(self.normalisation, pixels, fields, outer)
        interior = get_relative_box(box, outer)
        return make_contiguous(values[:, *interior]), None if is_invalid is None else is_invalid[interior]

    def get_block_illuminations(self, frame: int, box: Box) -> dict[BlockIndex, Illuminations]:
        """Return the illuminations of those blocks that overlap `box` of `frame` and that `read` has estimated."""
        blocks = self._find_blocks(frame, box, z_margin=0, margin=0)
        return {block: self._block_illuminations[block] for block in blocks if block in self._block_illuminations}

    def _find_contributing_blocks(self, frame: int, box: Box) -> list[BlockIndex]:
        """Return the blocks whose illuminations affect the fields for `box`."""
        if not self.normalisation.is_blockwise:
            return []
        return self._find_blocks(frame, box, z_margin=self.z_blend_radius, margin=BLEND_RADIUS + NODE_SPACING)

    def _find_blocks(self, frame: int, box: Box, z_margin: int, margin: int) -> list[BlockIndex]:
        """Return, in raster order, the blocks within `z_margin` slices and `margin` pixels of `box`."""
        slices = range(max(box[0].start - z_margin, 0), min(box[0].stop + z_margin, self.shape[0]))
        rows = find_overlapping_blocks(self.shape[1], box[1], margin)
        columns = find_overlapping_blocks(self.shape[2], box[2], margin)
        return [BlockIndex(frame, z, row, column) for z, row, column in itertools.product(slices, rows, columns)]

    def _get_block_box(self, block: BlockIndex) -> Box:
        rows = get_block_slice(self.shape[1], block.row)
        columns = get_block_slice(self.shape[2], block.column)
        return slice(block.z, block.z + 1), rows, columns

    def _get_lock(self, key: BlockIndex | int) -> threading.Lock:
        return self._locks.setdefault(key, threading.Lock())

    def _get_frame_illuminations(self, frame: int) -> Illuminations:
        with self._get_lock(frame):
            if frame not in self._frame_illuminations:
                self._frame_illuminations[frame] = self._estimate_frame(frame)
            return self._frame_illuminations[frame]

    def _estimate_blocks(self, blocks: Sequence[BlockIndex], pixels: np.ndarray, loaded_box: Box) -> None:
        """Ensure that each of `blocks` has illuminations. `pixels` cover `loaded_box`, which contains the blocks."""
        # The first pass skips the blocks that another thread is estimating, and the second waits for them.
        for blocking in (False, True):
            for block in blocks:
                lock = self._get_lock(block)
                if not lock.acquire(blocking):
                    continue
                try:
                    if block not in self._block_illuminations:
                        block_pixels = pixels[:, *get_relative_box(self._get_block_box(block), loaded_box)]
                        expected = self._get_frame_illuminations(block.frame)
                        self._block_illuminations[block] = estimate_illuminations(
                            self.normalisation, block_pixels, expected, allow_shading=True
                        )
                finally:
                    lock.release()

    def _compute_fields(self, frame: int, box: Box, blocks: Sequence[BlockIndex]) -> NDArray[np.float64]:
        """Return the fields for `box` from its contributing `blocks`, or from `frame` if there are none."""
        if not blocks:
            return create_uniform_fields(self._get_frame_illuminations(frame), box)
        blocks_by_position = defaultdict(list)
        for block in blocks:
            blocks_by_position[block.row, block.column].append(block)
        stacks = [
            BlockStack(
                get_bounding_box([self._get_block_box(stacked[0]), self._get_block_box(stacked[-1])]),
                [self._block_illuminations[block] for block in stacked],
            )
            for stacked in blocks_by_position.values()
        ]
        return blend_blocks(stacks, box, self.shape, self.z_blend_radius)
