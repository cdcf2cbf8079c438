"""Visiting objects one at a time, in bounded memory, for measurements that no accumulator determines."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...data.boxes import Box, Shape, create_box, get_bounding_box, get_box_shape, get_relative_box, split_box
from ...data.image import Image
from ...inference.tiling import choose_tile_shape
from ...runtime.parallel import map_in_threads
from ...runtime.progress import ProgressCallback
from ..frames import FrameArray
from .accumulators import Accumulators

T = TypeVar("T")

MAX_MASK_PIXELS = 2**26
"""The maximum size of a block of labels, with its halo."""
MAX_BLOCK_VALUES = 2**22
"""The maximum number of intensities in a block, over all channels."""


def split_into_blocks(box: Box, max_pixel_count: int, halo: Shape = (0, 0, 0)) -> list[Box]:
    """Cover the (Z, Y, X) `box` with blocks of at most `max_pixel_count` pixels, including `halo`."""
    shape = get_box_shape(box)
    if math.prod(shape) <= max_pixel_count:
        return [box]
    return list(split_box(box, choose_tile_shape(shape, halo, max_pixel_count, 1)))


class _FrameReader:
    """Reads boxes of one frame. If `cached_box` is given, it is read once, and must contain all of them."""

    def __init__(self, labels: FrameArray, image: Image, frame: int, cached_box: Box | None) -> None:
        self.channel_count = image.channel_count
        self._labels = labels
        self._image = image
        self._frame = frame
        self._cached_box = cached_box

    def read_labels(self, box: Box) -> np.ndarray:
        if self._cached_box is None:
            return self._labels.read(self._frame, box)
        return self._cached_labels[get_relative_box(box, self._cached_box)]

    def read_pixels(self, box: Box) -> np.ndarray:
        if self._cached_box is None:
            return self._image.read(self._frame, box)
        return self._cached_pixels[:, *get_relative_box(box, self._cached_box)]

    @cached_property
    def _cached_labels(self) -> np.ndarray:
        assert self._cached_box is not None
        return self._labels.read(self._frame, self._cached_box)

    @cached_property
    def _cached_pixels(self) -> np.ndarray:
        assert self._cached_box is not None
        return self._image.read(self._frame, self._cached_box)


class ObjectView(NamedTuple):
    """One object, and a (Z, Y, X) `box` around it, which may be larger than memory."""

    object_id: int
    box: Box
    reader: _FrameReader

    def read_mask(self, box: Box) -> NDArray[np.bool_]:
        """Return the (Z, Y, X) mask of the object in a part of `self.box`."""
        return self.reader.read_labels(box) == self.object_id

    def iter_values(self, label: int) -> Iterator[NDArray[np.float64]]:
        """Yield, block by block, the (channel, pixel) intensities of the pixels of `box` whose id is `label`."""
        for block in split_into_blocks(self.box, MAX_BLOCK_VALUES // self.reader.channel_count):
            mask = self.reader.read_labels(block) == label
            if mask.any():
                yield self.reader.read_pixels(block)[:, mask].astype(np.float64)


class ObjectVisitor:
    """Applies functions to the objects of `accumulators`. Small neighbouring objects share one read.

    Parameters
    ----------
    accumulators : Accumulators
        Merged over all tiles.
    labels : FrameArray
    image : Image
    threads : int or None
    progress : callable
        Receives the number of completed calls of `map_objects`, with the fraction of the current one.
    """

    def __init__(
        self,
        accumulators: Accumulators,
        labels: FrameArray,
        image: Image,
        threads: int | None,
        progress: ProgressCallback,
    ) -> None:
        self._accumulators = accumulators
        self._labels = labels
        self._image = image
        self._threads = threads
        self._progress = progress
        self._pass_count = 0

    def map_objects(self, function: Callable[[ObjectView], T], margins: ArrayLike = 0) -> list[T]:
        """Return `function` of each object, whose box is its bounding box expanded by (object, 3) `margins`."""
        starts = np.maximum(self._accumulators.box_start - np.asarray(margins), 0).astype(int)
        stops = np.minimum(self._accumulators.box_stop + np.asarray(margins), self._image.spatial_shape).astype(int)
        boxes = list(map(create_box, starts.tolist(), stops.tolist()))
        frames = self._accumulators.frame.tolist()
        object_ids = self._accumulators.object_id.tolist()
        results: dict[int, T] = {}

        def visit_rows(rows: list[int], cached_box: Box | None) -> None:
            reader = _FrameReader(self._labels, self._image, frames[rows[0]], cached_box)
            for row in rows:
                self._progress(self._pass_count + len(results) / len(boxes))
                results[row] = function(ObjectView(object_ids[row], boxes[row], reader))

        cell_shape = choose_tile_shape(
            self._image.spatial_shape, (0, 0, 0), MAX_BLOCK_VALUES // self._image.channel_count, 1
        )
        is_small = np.all(stops - starts <= cell_shape, axis=1)
        rows_by_cell = defaultdict(list)
        for row in np.flatnonzero(is_small).tolist():
            rows_by_cell[frames[row], *(starts[row] // cell_shape).tolist()].append(row)
        map_in_threads(
            lambda rows: visit_rows(rows, get_bounding_box([boxes[row] for row in rows])),
            rows_by_cell.values(),
            self._threads,
        )
        for row in np.flatnonzero(~is_small).tolist():  # in one thread, since each may take MAX_MASK_PIXELS
            visit_rows([row], None)
        self._pass_count += 1
        return [results[row] for row in range(len(boxes))]
