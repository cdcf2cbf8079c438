"""Applying `ObjectFilters` to an image of object ids: filling holes, and removing objects by size or position."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, expand_box
from ..data.image import Array
from ..runtime.parallel import map_in_threads
from ..runtime.progress import ProgressCallback
from .filters import ObjectFilters
from .frames import FrameArray, create_scratch_array
from .scores import create_mask_scores
from .size_unit import SizeUnit
from .splitting.height_map import HeightMap
from .splitting.labelling import label_objects, remap_labels
from .splitting.parameters import CONNECTED_COMPONENTS

_SIZE_TOLERANCE = 1e-9
"""Relative. An object whose size is printed in a table as exactly a limit passes that limit."""


class Selection(NamedTuple):
    """Which objects pass `ObjectFilters`. Both arrays are indexed by id - 1."""

    is_large_enough: NDArray[np.bool_]  # passes `min_size`
    is_retained: NDArray[np.bool_]  # passes all filters


def filter_objects(
    out: Array,
    axes: str,
    pixel_counts: NDArray[np.int64],
    filters: ObjectFilters,
    size_unit: SizeUnit,
    threads: int | None,
    progress: ProgressCallback,
) -> None:
    """Apply `filters` in place, and give the remaining objects consecutive ids.

    Parameters
    ----------
    out : writable array
        The object ids that `label_objects` has written.
    axes : str
        The axes of `out`.
    pixel_counts : (object,) ndarray of int64
        The size of each object, indexed by id - 1.
    filters : ObjectFilters
    size_unit : SizeUnit
        The unit of the size limits of `filters`.
    threads : int or None
    progress : callable
        Labelling has already reported full progress, so this is called only with 1, to allow cancellation.
    """
    size_unit.validate_filters(filters)
    check_cancelled = partial(progress, 1)
    if filters.fill_holes:
        pixel_counts = pixel_counts + fill_holes(out, axes, len(pixel_counts), threads, check_cancelled)
    frames = FrameArray(out, axes)
    is_retained = select_objects(frames, pixel_counts, filters, size_unit).is_retained
    relabel_objects(frames, np.where(is_retained, np.cumsum(is_retained), 0), threads, check_cancelled)


def select_objects(
    frames: FrameArray, pixel_counts: NDArray[np.int64], filters: ObjectFilters, size_unit: SizeUnit
) -> Selection:
    """Compare the objects in `frames`, whose `pixel_counts` are indexed by id - 1, with the limits of `filters`."""
    is_large_enough = np.ones(len(pixel_counts), bool)
    is_retained = np.ones(len(pixel_counts), bool)
    if filters.has_size_limit:
        sizes = pixel_counts * size_unit.voxel_size
        is_large_enough &= sizes >= filters.min_size * (1 - _SIZE_TOLERANCE)
        is_retained &= sizes <= (filters.max_size or math.inf) * (1 + _SIZE_TOLERANCE)
    if filters.drop_border:
        includes_z = filters.drop_border != "yx" and frames.spatial_shape[0] > 1
        is_retained &= ~_find_border_objects(frames, len(pixel_counts), includes_z)
    return Selection(is_large_enough, is_large_enough & is_retained)


def _find_border_objects(frames: FrameArray, object_count: int, includes_z: bool) -> NDArray[np.bool_]:
    """Return, by id - 1, whether an object has a pixel on a face of its frame."""
    touches_border = np.zeros(object_count + 1, bool)
    for frame, box in frames.list_tiles():
        for axis in range(0 if includes_z else 1, 3):
            for position in (0, frames.spatial_shape[axis] - 1):
                if box[axis].start <= position < box[axis].stop:
                    face = (*box[:axis], slice(position, position + 1), *box[axis + 1 :])
                    touches_border[frames.read(frame, face)] = True
    return touches_border[1:]


def count_pixels(frames: FrameArray, object_count: int, check_cancelled: Callable[[], object]) -> NDArray[np.int64]:
    """Return the number of pixels of each object, indexed by id - 1."""
    pixel_counts = np.zeros(object_count + 1, np.int64)
    for frame, box in frames.list_tiles():
        check_cancelled()
        np.add.at(pixel_counts, frames.read(frame, box).ravel(), 1)
    return pixel_counts[1:]


def relabel_objects(
    frames: FrameArray, new_ids: NDArray[np.integer], threads: int | None, check_cancelled: Callable[[], object]
) -> None:
    """Replace each id in place by `new_ids[id - 1]`, where 0 removes the object."""
    if np.array_equal(new_ids, np.arange(1, len(new_ids) + 1)):
        return
    lookup_table = np.insert(new_ids, 0, 0).astype(np.uint32)

    def remap_tile(tile: tuple[int, Box]) -> None:
        check_cancelled()
        frame, box = tile
        frames.write(frame, box, remap_labels(frames.read(frame, box), lookup_table))

    map_in_threads(remap_tile, frames.list_tiles(), threads)


def fill_holes(
    out: Array, axes: str, object_count: int, threads: int | None, check_cancelled: Callable[[], object]
) -> NDArray[np.int64]:
    """Add each hole to the object around it, and return the number of pixels that each object gains.

    A hole is a connected component of the background that touches exactly one object, and not the frame's border.
    """
    object_frames = FrameArray(out, axes)
    z_spacing = 1.0 if object_frames.spatial_shape[0] > 1 else math.inf
    height_map = HeightMap(CONNECTED_COMPONENTS, relative_spacing=(z_spacing, 1.0, 1.0), zoom=(1.0, 1.0, 1.0))
    with create_scratch_array(tuple(out.shape), axes, np.uint32) as scratch:
        components = label_objects(
            create_mask_scores(out, 0), axes, height_map, scratch, threads, lambda _: check_cancelled()
        )
        component_frames = FrameArray(scratch, axes)
        enclosing_ids = _find_sole_neighbours(component_frames, len(components), object_frames, check_cancelled)
        enclosing_ids[1:][components["touches_border"]] = 0
        for frame, box in object_frames.list_tiles():
            check_cancelled()
            filling = remap_labels(component_frames.read(frame, box), enclosing_ids)
            object_frames.write(frame, box, object_frames.read(frame, box) + filling)
    return np.bincount(enclosing_ids[1:], components["pixel_count"], object_count + 1)[1:].astype(np.int64)


def _find_sole_neighbours(
    component_frames: FrameArray, component_count: int, object_frames: FrameArray, check_cancelled: Callable[[], object]
) -> NDArray[np.uint32]:
    """Return, by component id, the id of the only object that shares a face with it; 0 if there are none or several."""
    min_ids = np.full(component_count + 1, np.iinfo(np.int64).max)
    max_ids = np.zeros(component_count + 1, np.int64)
    for frame, box in object_frames.list_tiles():
        check_cancelled()
        outer = expand_box(box, (1, 1, 1), object_frames.spatial_shape)
        components = component_frames.read(frame, outer)
        objects = object_frames.read(frame, outer)
        for axis in range(3):
            leading_axes = (slice(None),) * axis
            for component_slice, object_slice in itertools.permutations([slice(1, None), slice(-1)]):
                component_ids = components[*leading_axes, component_slice]
                neighbour_ids = objects[*leading_axes, object_slice]
                is_contact = (component_ids > 0) & (neighbour_ids > 0)
                np.minimum.at(min_ids, component_ids[is_contact], neighbour_ids[is_contact])
                np.maximum.at(max_ids, component_ids[is_contact], neighbour_ids[is_contact])
    return np.where(min_ids == max_ids, max_ids, 0).astype(np.uint32)
