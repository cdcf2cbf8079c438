"""Expansion: each pixel within a Euclidean distance of an object joins the nearest one; among equals, the lowest id."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, expand_box, get_relative_box
from ..errors import InputError
from ..objects.frames import FrameArray
from ..runtime.jit import kernel
from ..runtime.parallel import get_thread_count, map_in_threads
from .growth import ID_BITS, UNREACHED

MAX_RADIUS = 512
"""Pixels along any axis. It bounds the halo of a tile, and with it memory use."""
_SQUARED_DISTANCE_LIMIT = 2**28
"""The fixed-point value of the squared expansion distance."""
_TOLERANCE = 1e-9
"""Relative. A pixel at exactly the expansion distance is included despite rounding errors."""
_BLOCK_LENGTH = 1024


def expand_objects(
    objects: FrameArray,
    radii: Sequence[float],
    out: FrameArray,
    threads: int | None,
    check_cancelled: Callable[[], object],
) -> None:
    """Write the expanded `objects` to `out`.

    Parameters
    ----------
    objects, out : FrameArray of uint32
    radii : sequence of float
        The expansion distance divided by the pixel size along Z, Y and X; 0 along Z in 2D.
    threads : int or None
    check_cancelled : callable
        Called before each tile.

    Raises
    ------
    InputError
        If a radius exceeds `MAX_RADIUS`.
    """
    if max(radii) > MAX_RADIUS:
        raise InputError(f"The expansion distance is {max(radii):.0f} pixels, and the limit is {MAX_RADIUS}.")
    halo = tuple(math.floor(radius * (1 + _TOLERANCE)) for radius in radii)

    def expand_tile(tile: tuple[int, Box]) -> None:
        check_cancelled()
        frame, box = tile
        outer = expand_box(box, halo, objects.spatial_shape)
        labels = objects.read(frame, outer)
        keys = np.ascontiguousarray(np.where(labels > 0, labels, np.int64(UNREACHED)))
        for axis in np.flatnonzero(halo).tolist():
            squared_distances = _SQUARED_DISTANCE_LIMIT * (np.arange(halo[axis] + 1) / radii[axis]) ** 2
            lines = keys.reshape(math.prod(keys.shape[:axis]), -1)
            increments = squared_distances.astype(np.int64) << ID_BITS
            keys = _minimise_along_axis(lines, math.prod(keys.shape[axis + 1 :]), increments).reshape(keys.shape)
        keys = keys[get_relative_box(box, outer)]
        out.write(frame, box, keys.astype(np.uint32) * (keys < (_SQUARED_DISTANCE_LIMIT + 1) << ID_BITS))

    boxes = objects.split_frame(halo, get_thread_count(threads))
    map_in_threads(expand_tile, [(frame, box) for frame in range(objects.frame_count) for box in boxes], threads)


@kernel
def _minimise_along_axis(lines: NDArray[np.int64], stride: int, increments: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return at each index the minimum over all shifts of `lines[:, index + shift * stride] + increments[|shift|]`."""
    out = lines.copy()
    length = lines.shape[1]
    for line in range(len(lines)):
        for block_start in range(0, length, _BLOCK_LENGTH):  # a block stays in the cache for all shifts
            for shift in range(1 - len(increments), len(increments)):
                offset = shift * stride
                start = max(block_start, -offset)
                stop = min(block_start + _BLOCK_LENGTH, length, length - offset)
                if start < stop:
                    source = lines[line, start + offset : stop + offset]
                    target = out[line, start:stop]
                    increment = increments[abs(shift)]
                    for index in range(stop - start):
                        target[index] = min(target[index], source[index] + increment)
    return out
