"""Conversion of an object label image to outlines."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compute import Array
from ...compute.data import Box, get_bounding_box, get_box_shape, get_relative_box
from .contours import trace_masks
from .outline import Outline

# These three limits bound the memory use.
_MAX_BATCH_OBJECT_COUNT = 2**13
_MAX_BATCH_PIXEL_COUNT = 2**24
_MAX_MOSAIC_PIXEL_COUNT = 2**20

_TILE_SIZES = {"T": 1, "Z": 8, "Y": 1024, "X": 1024}
"""Objects of a lazy array that start in the same tile are read together."""

_ObjectBox = tuple[int, Box]
"""An object id and a box that contains the object."""


class _CrossSection(NamedTuple):
    """The intersection of an object with one plane."""

    mask: NDArray[np.bool_]
    origin: tuple[int, int]  # x and y of the top left corner of `mask`
    object_id: int
    frame: int | None
    z: int | None


def trace_objects(
    objects: Array, axes: str, boxes: Iterable[_ObjectBox], class_name: str | None, colour: str | None
) -> Iterator[Outline]:
    """Yield an outline along the pixel edges of each object on each plane, in the order of `boxes`.

    Parameters
    ----------
    objects : array of int
        Object ids, as a NumPy or a lazy array.
    axes : str
        A letter of TZYX for each axis of `objects`, in any order.
    boxes : iterable of (int, tuple of slice)
        The id of each object to trace, and a box that contains it.
    class_name, colour : str or None
        Assigned to every outline.
    """
    for sections in _group_cross_sections(_iter_cross_sections(objects, axes, boxes)):
        origins = np.array([section.origin for section in sections])
        polygons = trace_masks([section.mask for section in sections], origins)
        for polygon, section in zip(polygons, sections, strict=True):
            name = f"{class_name or 'object'} {section.object_id}"
            yield Outline(polygon, class_name, colour, section.frame, section.z, section.object_id, name)


def _iter_cross_sections(objects: Array, axes: str, boxes: Iterable[_ObjectBox]) -> Iterator[_CrossSection]:
    axis_order = [axes.index(axis) for axis in "TZYX" if axis in axes]
    tzyx_index = tuple(slice(None) if axis in axes else np.newaxis for axis in "TZYX")
    # An axis of length 1 gets no index, because ImageJ does not count it as a dimension of a hyperstack.
    stack_axes = {axis for axis, size in zip(axes, objects.shape, strict=True) if size > 1}
    for batch in _iter_batches(boxes, tuple(objects.shape)):
        for (object_id, box), mask in zip(batch, _read_masks(objects, axes, batch), strict=True):
            starts = {axis: axis_slice.start for axis, axis_slice in zip(axes, box, strict=True)}
            tzyx_mask = mask.transpose(axis_order)[tzyx_index]
            frame_count, slice_count = tzyx_mask.shape[:2]
            for frame_offset, z_offset in itertools.product(range(frame_count), range(slice_count)):
                plane = tzyx_mask[frame_offset, z_offset]
                if np.count_nonzero(plane):
                    frame = starts["T"] + frame_offset if "T" in stack_axes else None
                    z = starts["Z"] + z_offset if "Z" in stack_axes else None
                    yield _CrossSection(plane, (starts["X"], starts["Y"]), object_id, frame, z)


def _iter_batches(boxes: Iterable[_ObjectBox], shape: tuple[int, ...]) -> Iterator[list[_ObjectBox]]:
    """Yield `boxes`, clipped to `shape`, in batches whose masks fit in memory."""
    batch = []
    pixel_count = 0
    for object_id, box in boxes:
        clipped_box = tuple(slice(*axis_slice.indices(size)[:2]) for axis_slice, size in zip(box, shape, strict=True))
        batch.append((int(object_id), clipped_box))
        pixel_count += math.prod(get_box_shape(clipped_box))
        if len(batch) >= _MAX_BATCH_OBJECT_COUNT or pixel_count >= _MAX_BATCH_PIXEL_COUNT:
            yield batch
            batch = []
            pixel_count = 0
    yield batch


def _read_masks(objects: Array, axes: str, batch: list[_ObjectBox]) -> list[NDArray[np.bool_]]:
    """Return the mask of each object of `batch` inside its box."""
    if isinstance(objects, np.ndarray):
        return [objects[box] == object_id for object_id, box in batch]
    # Each read of a lazy array decodes entire chunks, so neighbouring objects share one read.
    boxes = [box for _, box in batch]
    masks = {}
    for indices in _group_by_tile(boxes, axes):
        bounding_box = get_bounding_box([boxes[index] for index in indices])
        block = np.asarray(objects[bounding_box])
        for index in indices:
            object_id, box = batch[index]
            masks[index] = block[get_relative_box(box, bounding_box)] == object_id
    return [masks[index] for index in range(len(batch))]


def _group_by_tile(boxes: list[Box], axes: str) -> Iterable[list[int]]:
    """Group the indices of `boxes` by the tile in which they start. A box larger than a tile is its own group."""
    tile_shape = [_TILE_SIZES[axis] for axis in axes]
    groups: dict[tuple[int, ...] | int, list[int]] = defaultdict(list)
    for index, box in enumerate(boxes):
        slices_and_sizes = list(zip(box, tile_shape, strict=True))
        if all(axis_slice.stop - axis_slice.start <= tile_size for axis_slice, tile_size in slices_and_sizes):
            tile_index = tuple(axis_slice.start // tile_size for axis_slice, tile_size in slices_and_sizes)
            groups[tile_index].append(index)
        else:
            groups[index].append(index)
    return groups.values()


def _group_cross_sections(sections: Iterable[_CrossSection]) -> Iterator[list[_CrossSection]]:
    """Yield consecutive `sections` in groups that fit in one padded mosaic of `trace_masks`."""
    group: list[_CrossSection] = []
    mosaic_height = 0
    mosaic_width = 0
    for section in sections:
        height, width = section.mask.shape
        if group and (mosaic_height + height + 1) * max(mosaic_width, width + 2) > _MAX_MOSAIC_PIXEL_COUNT:
            yield group
            group = []
            mosaic_height = 0
            mosaic_width = 0
        group.append(section)
        mosaic_height += height + 1
        mosaic_width = max(mosaic_width, width + 2)
    if group:
        yield group
