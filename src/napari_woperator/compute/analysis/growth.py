"""Seeded growth: each pixel of a region joins the seed to which it has the cheapest path within the region.

A pixel's key is `path cost << 32 | seed id`. The minimal keys are unique, so relaxing tile after tile until no key
changes gives the same result for every tiling.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array
from ..data.boxes import Shape, expand_box, get_box_shape, get_relative_box, intersect_boxes
from ..objects.frames import FrameArray, create_scratch_array
from ..runtime.jit import kernel

ID_BITS = 32
ID_MASK = 2**ID_BITS - 1
UNREACHED = 2**62
"""The key of a pixel that no object has reached. Its id is 0."""

_STEP_LENGTH = 5
"""The integer length of the shortest step; a diagonal one is then 7."""
_MAX_RELATIVE_SPACING = 1000.0


def grow_objects(
    seeds: FrameArray,
    costs: FrameArray,
    relative_spacing: Sequence[float],
    out: FrameArray,
    frame: int,
    check_cancelled: Callable[[], object],
) -> None:
    """Grow the seeds of one frame, and write their ids to `out`. Pixels that no seed reaches are 0.

    Parameters
    ----------
    seeds : FrameArray of uint32
        Object ids. Seed pixels keep their ids, even outside the region.
    costs : FrameArray of uint16
        The cost per unit length of a step into each pixel; 0 outside the region.
    relative_spacing : sequence of float
        The pixel size along Z, Y and X, divided by the smaller of those along Y and X.
    out : FrameArray of uint32
    frame : int
    check_cancelled : callable
        Called before each tile.
    """
    shape = seeds.spatial_shape
    halo = (int(shape[0] > 1), 1, 1)
    boxes = seeds.split_frame()
    outer_boxes = [expand_box(box, halo, shape) for box in boxes]
    pending = dict.fromkeys(range(len(boxes)))  # an ordered set of tile indices
    with create_scratch_array(shape, "ZYX", np.int64) as scratch:
        stored_keys: Array = scratch  # 0 where no tile has been written yet
        while pending:
            check_cancelled()
            index = next(iter(pending))
            del pending[index]
            box = boxes[index]
            outer = outer_boxes[index]
            previous_keys = np.asarray(stored_keys[outer])
            keys = _relax_tile(previous_keys, seeds.read(frame, outer), costs.read(frame, outer), relative_spacing)
            interior = get_relative_box(box, outer)
            for neighbour_index, neighbour_outer in enumerate(outer_boxes):
                overlap = intersect_boxes(box, neighbour_outer)
                if neighbour_index != index and min(get_box_shape(overlap)) > 0:
                    face = get_relative_box(overlap, outer)
                    if np.any((keys[face] != previous_keys[face]) & (keys[face] != UNREACHED)):
                        pending[neighbour_index] = None
            if len(boxes) > 1:
                scratch[box] = keys[interior]
            out.write(frame, box, keys[interior].astype(np.uint32))  # the cast retains the id


def _relax_tile(
    previous_keys: NDArray[np.int64], seeds: np.ndarray, costs: np.ndarray, relative_spacing: Sequence[float]
) -> NDArray[np.int64]:
    """Return the minimal (Z, Y, X) keys, starting from `seeds` and the non-zero `previous_keys`."""
    is_3d = len(seeds) > 1
    padding = [(int(is_3d), int(is_3d)), (1, 1), (1, 1)]
    padded_costs = np.pad(costs, padding)
    keys = np.pad(previous_keys, padding)
    offsets, lengths = _list_steps(keys.shape, relative_spacing, is_3d)
    _propagate_keys(keys.ravel(), np.pad(seeds, padding).ravel(), padded_costs.ravel(), offsets, lengths)
    return keys[slice(1, -1) if is_3d else slice(None), 1:-1, 1:-1]


def _list_steps(
    shape: Shape, relative_spacing: Sequence[float], is_3d: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the flat offset in an array of `shape`, and the integer length, of the step to each neighbour."""
    spacing = np.minimum(relative_spacing, _MAX_RELATIVE_SPACING)
    z_steps = (-1, 0, 1) if is_3d else (0,)
    steps = np.array([step for step in itertools.product(z_steps, (-1, 0, 1), (-1, 0, 1)) if any(step)], np.int64)
    lengths = np.maximum(np.rint(_STEP_LENGTH * np.linalg.norm(steps * spacing, axis=1)), 1)
    return steps @ np.array([math.prod(shape[1:]), shape[2], 1]), lengths.astype(np.int64)


@kernel
def _propagate_keys(
    keys: NDArray[np.int64],
    seeds: NDArray[np.uint32],
    costs: NDArray[np.uint16],
    offsets: NDArray[np.int64],
    lengths: NDArray[np.int64],
) -> None:
    """Minimise the flat `keys` with a FIFO label-correcting search. All arrays are padded with zeros."""
    capacity = len(keys)
    queue = np.empty(capacity, np.int32)
    is_queued = np.zeros(capacity, np.bool_)
    tail = 0
    for index in range(capacity):
        if seeds[index]:
            keys[index] = seeds[index]
        elif keys[index] == 0:
            keys[index] = UNREACHED
        if keys[index] != UNREACHED:
            queue[tail] = index
            is_queued[index] = True
            tail += 1
    head = 0
    while head != tail:  # the padding is never queued, so the ring buffer is never full
        index = queue[head]
        head = head + 1 if head + 1 < capacity else 0
        is_queued[index] = False
        key = keys[index]
        for step in range(len(offsets)):
            neighbour = np.uint32(index + offsets[step])
            cost = costs[neighbour]
            new_key = key + (lengths[step] * cost << ID_BITS)
            if cost and new_key < keys[neighbour]:
                keys[neighbour] = new_key
                if not is_queued[neighbour]:
                    is_queued[neighbour] = True
                    queue[tail] = neighbour
                    tail = tail + 1 if tail + 1 < capacity else 0
