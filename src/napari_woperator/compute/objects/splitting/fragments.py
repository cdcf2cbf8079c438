"""The statistics of regions: first of the watershed's fragments, and then of their unions.

Every statistic is an extremum or a sum of integers, so it does not depend on the order in which regions are merged.

The kernels of the watershed share two conventions. `heights`, `labels` and `parents` are padded by one pixel on each
side, and the other maps are not. `bounds` is a (4, 3) array along Z, Y and X, with the rows that are named below.
"""

import numpy as np
from numpy.typing import NDArray

from ...runtime.jit import jitable, kernel

REGION_DTYPE = np.dtype(
    [
        ("pixel_count", "i8"),
        ("total_log_odds", "i8"),  # times STEPS_PER_NAT
        ("first_index", "i8"),  # the lowest flat index of its pixels in the frame
        # Sums over the pixels' coordinates in the frame. As floats they are exact up to 2**53, and cannot overflow.
        *((f"sum_{product}", "f8") for product in ("z", "y", "x", "zz", "yy", "xx", "zy", "zx", "yx")),
        ("max_height", "f4"),
        ("max_squared_distance", "i4"),  # times FIXED_POINT_SCALE
        ("max_log_odds", "i4"),  # times STEPS_PER_NAT
        ("touches_border", "?"),  # of the frame
    ],
    align=True,
)
TILE_START, TILE_STOP, MAP_ORIGIN, FRAME_SHAPE = range(4)
"""The rows of `bounds`: the tile within the unpadded maps, the maps' position in the frame, and the frame's shape."""


@jitable
def get_flat_index(bounds: NDArray[np.int64], z: int, y: int, x: int) -> int:
    """Return the flat index in the frame of a pixel of the unpadded maps."""
    row_index = (z + bounds[MAP_ORIGIN, 0]) * bounds[FRAME_SHAPE, 1] + y + bounds[MAP_ORIGIN, 1]
    return row_index * bounds[FRAME_SHAPE, 2] + x + bounds[MAP_ORIGIN, 2]


@kernel
def measure_fragments(
    heights: NDArray[np.float32],
    squared_distances: NDArray[np.int32],
    class_scores: NDArray[np.uint8],
    bounds: NDArray[np.int64],
    labels: NDArray[np.int32],
    fragments: NDArray[np.void],
) -> None:
    """Accumulate the pixels of each label into `fragments[label - 1]`, one run along X at a time."""
    frame_depth, frame_height, frame_width = bounds[FRAME_SHAPE]
    z_origin, y_origin, x_origin = bounds[MAP_ORIGIN]
    for z in range(bounds[TILE_START, 0], bounds[TILE_STOP, 0]):
        is_border_slice = frame_depth > 1 and z + z_origin in (0, frame_depth - 1)
        for y in range(bounds[TILE_START, 1], bounds[TILE_STOP, 1]):
            is_border_row = is_border_slice or y + y_origin in (0, frame_height - 1)
            row = labels[z + 1, y + 1, 1:]
            x = bounds[TILE_START, 2]
            while x < bounds[TILE_STOP, 2]:
                label = row[x]
                if not label:
                    x += 1
                    continue
                run_start = x
                fragment = fragments[label - 1]
                run_log_odds = 0
                max_height = fragment["max_height"]
                max_squared_distance = fragment["max_squared_distance"]
                max_log_odds = fragment["max_log_odds"]
                while row[x] == label:  # labels are 0 outside the tile
                    log_odds = class_scores[z, y, x] - 1
                    run_log_odds += log_odds
                    max_height = max(max_height, heights[z + 1, y + 1, x + 1])
                    max_squared_distance = max(max_squared_distance, squared_distances[z, y, x])
                    max_log_odds = max(max_log_odds, log_odds)
                    x += 1
                if not fragment["pixel_count"]:
                    fragment["first_index"] = get_flat_index(bounds, z, y, run_start)
                fragment["pixel_count"] += x - run_start
                _add_run_moments(fragment, z + z_origin, y + y_origin, run_start + x_origin, x - run_start)
                fragment["total_log_odds"] += run_log_odds
                fragment["max_height"] = max_height
                fragment["max_squared_distance"] = max_squared_distance
                fragment["max_log_odds"] = max_log_odds
                fragment["touches_border"] |= is_border_row or run_start + x_origin == 0 or x + x_origin == frame_width


@jitable
def _add_run_moments(fragment: np.void, z: int, y: int, x_start: int, length: int) -> None:
    """Add the coordinates of `length` pixels along X to the sums of `fragment`."""
    count = float(length)
    mean_x = x_start + (count - 1) / 2
    fragment["sum_z"] += count * z
    fragment["sum_y"] += count * y
    fragment["sum_x"] += count * mean_x
    fragment["sum_zz"] += count * z * z
    fragment["sum_yy"] += count * y * y
    fragment["sum_xx"] += count * mean_x * mean_x + count * (count * count - 1) / 12
    fragment["sum_zy"] += count * z * y
    fragment["sum_zx"] += count * mean_x * z
    fragment["sum_yx"] += count * mean_x * y


@jitable
def merge_region(target: np.void, source: np.void) -> None:
    """Update the record `target` so that it describes its union with `source`."""
    target["pixel_count"] += source["pixel_count"]
    target["total_log_odds"] += source["total_log_odds"]
    target["sum_z"] += source["sum_z"]
    target["sum_y"] += source["sum_y"]
    target["sum_x"] += source["sum_x"]
    target["sum_zz"] += source["sum_zz"]
    target["sum_yy"] += source["sum_yy"]
    target["sum_xx"] += source["sum_xx"]
    target["sum_zy"] += source["sum_zy"]
    target["sum_zx"] += source["sum_zx"]
    target["sum_yx"] += source["sum_yx"]
    target["first_index"] = min(target["first_index"], source["first_index"])
    target["max_height"] = max(target["max_height"], source["max_height"])
    target["max_squared_distance"] = max(target["max_squared_distance"], source["max_squared_distance"])
    target["max_log_odds"] = max(target["max_log_odds"], source["max_log_odds"])
    target["touches_border"] |= source["touches_border"]
