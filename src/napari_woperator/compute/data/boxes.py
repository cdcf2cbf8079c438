"""Axis-aligned boxes of pixels in any number of dimensions. Within `compute`, their axes are Z, Y and X."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

Shape = tuple[int, ...]
Index = tuple[int, ...]
Box = tuple[slice, ...]
"""One slice for each axis, with an explicit start and stop."""


def create_box(starts: Iterable[float], stops: Iterable[float]) -> Box:
    """Return the box from `starts` (inclusive) to `stops` (exclusive), both truncated to integers."""
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def create_box_at(starts: Iterable[float], shape: Iterable[float]) -> Box:
    """Return the box of `shape` whose first pixel is at `starts`."""
    return tuple(slice(int(start), int(start + size)) for start, size in zip(starts, shape, strict=True))


def get_full_box(shape: Shape) -> Box:
    """Return the box that covers an array of `shape`."""
    return create_box([0] * len(shape), shape)


def get_box_start(box: Box) -> Index:
    """Return the index of the first pixel of `box`."""
    return tuple(interval.start for interval in box)


def get_box_shape(box: Box) -> Shape:
    """Return the length of `box` along each axis."""
    return tuple(interval.stop - interval.start for interval in box)


def get_box_centre(box: Box) -> Index:
    """Return the index of the central pixel of `box`."""
    return tuple((interval.start + interval.stop) // 2 for interval in box)


def contains_box(outer: Box, inner: Box) -> bool:
    """Return whether `inner` lies completely inside `outer`."""
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner, strict=True))


def get_relative_box(box: Box, outer: Box) -> Box:
    """Return `box` in coordinates whose origin is the first pixel of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def get_bounding_box(boxes: Sequence[Box]) -> Box:
    """Return the smallest box that contains all `boxes`."""
    intervals_by_axis = list(zip(*boxes, strict=True))
    starts = [min(interval.start for interval in intervals) for intervals in intervals_by_axis]
    stops = [max(interval.stop for interval in intervals) for intervals in intervals_by_axis]
    return create_box(starts, stops)


def intersect_boxes(first: Box, second: Box) -> Box:
    """Return the overlap of two boxes. If they are disjoint, it has `stop <= start` along some axis."""
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def expand_box(box: Box, halo: Iterable[int], shape: Shape, grid: Shape | None = None) -> Box:
    """Add a margin on both sides of a box.

    Parameters
    ----------
    box : Box
    halo : iterable of int
        The margin along each axis, in pixels.
    shape : tuple of int
        The shape of the array, to which the result is clipped.
    grid : tuple of int, optional
        Along each axis, the start of the result is rounded down to a multiple of this.
    """
    starts = []
    stops = []
    for interval, margin, size, step in zip(box, halo, shape, grid or (1,) * len(box), strict=True):
        starts.append(max(interval.start - margin, 0) // step * step)
        stops.append(min(interval.stop + margin, size))
    return create_box(starts, stops)


def split_box(box: Box, shape: Shape) -> Iterator[Box]:
    """Yield disjoint boxes of at most `shape` that cover `box`, in raster order."""
    starts_by_axis = [range(interval.start, interval.stop, size) for interval, size in zip(box, shape, strict=True)]
    for starts in itertools.product(*starts_by_axis):
        stops = [min(start + size, interval.stop) for start, size, interval in zip(starts, shape, box, strict=True)]
        yield create_box(starts, stops)


def iter_blocks(shape: Shape, max_pixel_count: int = 2**24) -> Iterator[Box]:
    """Cover an array of `shape` with boxes of at most `max_pixel_count` pixels, square on the last two axes."""
    block_shape: list[int] = []
    for size in reversed(shape):
        is_in_plane = len(block_shape) < 2
        max_size = math.isqrt(max_pixel_count) if is_in_plane else max_pixel_count // math.prod(block_shape)
        block_shape.insert(0, min(size, max_size))
    return split_box(get_full_box(shape), tuple(block_shape))
