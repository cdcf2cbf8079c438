"""The edges of the region adjacency graph: contacts between fragments, within a tile and across its faces.

The kernels follow the conventions in `fragments`.
"""

import numpy as np
from numpy.typing import NDArray

from ...runtime.jit import jitable, kernel
from .fragments import TILE_START, TILE_STOP, get_flat_index

CONTACT_DTYPE = np.dtype(
    [
        ("first", "i8"),  # one of the two regions
        ("second", "i8"),
        ("area", "i8"),  # of the pixel faces that they share, see `HeightMap.face_areas`
        ("saddle_height", "f4"),  # of the highest face, where a face is as high as the lower of its two pixels
        ("max_squared_distance", "i4"),  # over the faces, each of which has the mean of its two pixels
    ],
    align=True,
)


@jitable
def merge_contact(target: np.void, area: int, saddle_height: float, squared_distance: int) -> None:
    """Add further pixel faces, with these statistics, to the record `target`."""
    target["area"] += area
    target["saddle_height"] = max(target["saddle_height"], saddle_height)
    target["max_squared_distance"] = max(target["max_squared_distance"], squared_distance)


@kernel
def find_internal_contacts(
    heights: NDArray[np.float32],
    squared_distances: NDArray[np.int32],
    face_areas: NDArray[np.int64],
    bounds: NDArray[np.int64],
    labels: NDArray[np.int32],
    table: NDArray[np.void],
) -> bool:
    """Fill a hash table with the contact of each two adjacent labels of a tile.

    `table` is zeroed, and its length is a power of 2. Returns False, leaving it incomplete, once it is half full.
    """
    contact_count = 0
    slot_mask = len(table) - 1
    is_2d = len(squared_distances) == 1
    first_axis = 1 if is_2d else 0
    for z in range(bounds[TILE_START, 0], bounds[TILE_STOP, 0]):
        for y in range(bounds[TILE_START, 1], bounds[TILE_STOP, 1]):
            row = labels[z + 1, y + 1, 1:]
            next_row = labels[z + 1, y + 2, 1:]
            next_slice_row = labels[z + 2, y + 1, 1:]
            for x in range(bounds[TILE_START, 2], bounds[TILE_STOP, 2]):
                label = row[x]
                if not label:
                    continue
                if row[x + 1] == label and next_row[x] == label and (is_2d or next_slice_row[x] == label):
                    continue
                for axis in range(first_axis, 3):
                    other_z, other_y, other_x = _shift_position(z, y, x, axis, 1)
                    other_label = labels[other_z + 1, other_y + 1, other_x + 1]
                    if not other_label or other_label == label:
                        continue
                    first = np.int64(min(label, other_label))
                    second = np.int64(max(label, other_label))
                    slot = (first * 2654435761 + second * 40503) & slot_mask
                    while table[slot]["first"] and (table[slot]["first"] != first or table[slot]["second"] != second):
                        slot = (slot + 1) & slot_mask
                    contact = table[slot]
                    if not contact["first"]:
                        contact_count += 1
                        contact["first"] = first
                        contact["second"] = second
                        contact["saddle_height"] = -np.inf
                    height = min(heights[z + 1, y + 1, x + 1], heights[other_z + 1, other_y + 1, other_x + 1])
                    squared_distance = (squared_distances[z, y, x] + squared_distances[other_z, other_y, other_x]) // 2
                    merge_contact(contact, face_areas[axis], height, squared_distance)
                    if 2 * contact_count > slot_mask:
                        return False
    return True


@kernel
def find_external_contacts(
    heights: NDArray[np.float32],
    squared_distances: NDArray[np.int32],
    face_areas: NDArray[np.int64],
    bounds: NDArray[np.int64],
    parents: NDArray[np.int32],
    labels: NDArray[np.int32],
    contacts: NDArray[np.void],
) -> int:
    """Fill `contacts` with one for each pixel face of the class between a tile and another, and return their number.

    A contact's `second` is the index of the face in the frame, so the other tile reports the same value. Its height is
    infinite if the steepest ascent leaves the tile through the face.
    """
    _, padded_height, padded_width = heights.shape
    contact_count = 0
    for axis in range(3):
        for direction in (-1, 1):
            start = bounds[TILE_START].copy()
            stop = bounds[TILE_STOP].copy()
            if direction > 0:
                start[axis] = stop[axis] - 1
            stop[axis] = start[axis] + 1
            if not 0 <= start[axis] + direction < squared_distances.shape[axis]:
                continue
            for z in range(start[0], stop[0]):
                for y in range(start[1], stop[1]):
                    for x in range(start[2], stop[2]):
                        other_z, other_y, other_x = _shift_position(z, y, x, axis, direction)
                        height = min(heights[z + 1, y + 1, x + 1], heights[other_z + 1, other_y + 1, other_x + 1])
                        if height == -np.inf:
                            continue
                        other_index = ((other_z + 1) * padded_height + other_y + 1) * padded_width + other_x + 1
                        is_ascent = parents[z + 1, y + 1, x + 1] == other_index
                        first_pixel = get_flat_index(bounds, min(z, other_z), min(y, other_y), min(x, other_x))
                        contact = contacts[contact_count]
                        contact["first"] = labels[z + 1, y + 1, x + 1]
                        contact["second"] = 3 * first_pixel + axis
                        contact["area"] = face_areas[axis]
                        contact["saddle_height"] = np.inf if is_ascent else height
                        contact["max_squared_distance"] = (
                            squared_distances[z, y, x] + squared_distances[other_z, other_y, other_x]
                        ) // 2
                        contact_count += 1
    return contact_count


@jitable
def _shift_position(z: int, y: int, x: int, axis: int, step: int) -> tuple[int, int, int]:
    if axis == 0:
        return z + step, y, x
    if axis == 1:
        return z, y + step, x
    return z, y, x + step
