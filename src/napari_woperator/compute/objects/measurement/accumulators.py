"""The reductions over an object's pixels from which its measurements follow. Those of tiles can be merged."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, get_box_start, get_relative_box
from ...errors import InputError
from ...runtime.jit import kernel

LABEL_HALO = (0, 2, 2)
"""The pixels along Z, Y and X that the perimeter in a tile depends on around it."""
STRAIGHT_STEP, DIAGONAL_STEP, CORNER_STEP = range(3)
"""The columns of `Accumulators.perimeter_steps`."""

_STEP_KINDS = np.full(50, -1)
"""The kind of step at a boundary pixel, or -1, as in `skimage.measure.perimeter`. The index is 1, plus 2 for each
boundary pixel that shares a side with it, plus 10 for each that shares a corner."""
_STEP_KINDS[[5, 7, 15, 17, 25, 27]] = STRAIGHT_STEP
_STEP_KINDS[[21, 33]] = DIAGONAL_STEP
_STEP_KINDS[[13, 23]] = CORNER_STEP
_MAX_LOOKUP_TABLE_SIZE = 2**24
"""Larger object ids are indexed by sorting."""
_Z, _Y, _X = range(3)
_TILE_START, _TILE_STOP, _LABEL_ORIGIN = range(3)
"""The rows of `bounds`: the tile within the labels that were read, and the position of those in the frame."""


class Accumulators(NamedTuple):
    """One row for each object in each frame. Coordinates are pixel indices along Z, Y and X.

    The rows of one object in several tiles are merged by addition, except for the fields in `_MERGE_OPERATIONS`.
    """

    frame: NDArray[np.int64]
    object_id: NDArray[np.int64]
    pixel_count: NDArray[np.float64]
    region_pixel_count: NDArray[np.float64]  # the pixels inside the region of interest
    coordinate_sums: NDArray[np.float64]  # (object, 3)
    product_sums: NDArray[np.float64]  # (object, 3, 3): of the product of each two coordinates
    perimeter_steps: NDArray[np.float64]  # (object, 3): boundary pixels, by the kind of step
    box_start: NDArray[np.float64]  # (object, 3): of the bounding box
    box_stop: NDArray[np.float64]  # (object, 3)
    intensity_sums: NDArray[np.float64]  # (object, channel)

    @classmethod
    def create_empty(cls, frame: int, object_ids: NDArray[np.int64], channel_count: int) -> Self:
        """Return a row without pixels for each of `object_ids`."""
        row_count = len(object_ids)
        return cls(
            frame=np.full(row_count, frame),
            object_id=object_ids,
            pixel_count=np.zeros(row_count),
            region_pixel_count=np.zeros(row_count),
            coordinate_sums=np.zeros((row_count, 3)),
            product_sums=np.zeros((row_count, 3, 3)),
            perimeter_steps=np.zeros((row_count, 3)),
            box_start=np.full((row_count, 3), np.inf),
            box_stop=np.zeros((row_count, 3)),
            intensity_sums=np.zeros((row_count, channel_count)),
        )

    def select_rows(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """Return a copy of the rows that a mask or an array of indices selects."""
        fields: list[np.ndarray] = [field[rows] for field in self]
        return type(self)(*fields)


_MERGE_OPERATIONS: dict[str, np.ufunc] = {"box_start": np.minimum, "box_stop": np.maximum}
_KEY_FIELDS = ("frame", "object_id")


def accumulate_tile(
    labels: np.ndarray, outer: Box, box: Box, frame: int, pixels: np.ndarray, is_in_region: NDArray[np.bool_] | None
) -> Accumulators:
    """Reduce the pixels of one tile by object.

    Parameters
    ----------
    labels : (Z, Y, X) ndarray of int or bool
        The object ids in `outer`.
    outer : Box
        `box`, expanded by `LABEL_HALO` within the frame.
    box : Box
        The tile.
    frame : int
    pixels : (channel, Z, Y, X) ndarray
        The intensities in `box`. If `labels` are all 0, only the number of channels is used.
    is_in_region : (Z, Y, X) ndarray of bool, or None
        The region of interest in `box`. None stands for all pixels.

    Returns
    -------
    Accumulators
        A row for each object that has a pixel in `box`.
    """
    object_ids, padded_rows = _index_objects(labels)
    result = Accumulators.create_empty(frame, object_ids, len(pixels))
    if len(object_ids) > 1:
        interior = get_relative_box(box, outer)
        bounds = np.array([get_box_start(interior), [part.stop for part in interior], get_box_start(outer)])
        _accumulate_geometry(
            padded_rows,
            bounds,
            result.pixel_count,
            result.coordinate_sums,
            result.product_sums,
            result.box_start,
            result.box_stop,
        )
        _accumulate_perimeters(padded_rows, bounds, _STEP_KINDS, result.perimeter_steps)
        rows = padded_rows[:, 1:-1, 1:-1][interior]
        for channel, values in enumerate(pixels):
            float_values = np.ascontiguousarray(values, np.result_type(values.dtype, np.float32))
            _accumulate_values(rows, float_values, result.intensity_sums[:, channel])
        if is_in_region is None:
            result.region_pixel_count[:] = result.pixel_count
        else:
            result.region_pixel_count[:] = np.bincount(rows[is_in_region], minlength=len(object_ids))
    return result.select_rows(result.pixel_count > 0)  # drops the background, and objects that lie only in the halo


def merge_accumulators(tiles: Sequence[Accumulators]) -> Accumulators:
    """Return one row for each object in each frame, ordered by frame and then by id."""
    combined = Accumulators._make(np.concatenate(parts) for parts in zip(*tiles, strict=True))
    order = np.lexsort((combined.object_id, combined.frame))
    starts_frame = np.diff(combined.frame[order], prepend=-1) != 0
    is_first = starts_frame | (np.diff(combined.object_id[order], prepend=-1) != 0)
    merged = combined.select_rows(order[is_first])
    duplicates = combined.select_rows(order[~is_first])
    target_rows = np.cumsum(is_first)[~is_first] - 1
    for name, target, source in zip(Accumulators._fields, merged, duplicates, strict=True):
        if name not in _KEY_FIELDS:
            _MERGE_OPERATIONS.get(name, np.add).at(target, target_rows, source)
    return merged


def _index_objects(labels: np.ndarray) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return the distinct ids of `labels`, starting with 0, and each pixel's index into them.

    The indices are padded with one pixel of 0 along Y and X, which saves bounds checks.
    """
    if labels.dtype.kind not in "bui":
        raise InputError(f"objects must have an integer or boolean dtype, got {labels.dtype}.")
    if labels.min() < 0:
        raise InputError(f"Object ids must not be negative, got {labels.min()}.")
    max_id = int(labels.max())
    if max_id >= _MAX_LOOKUP_TABLE_SIZE:
        object_ids, indices = np.unique_inverse(np.pad(labels, ((0, 0), (1, 1), (1, 1))))
        return object_ids.astype(np.int64), indices.astype(np.int32)
    padded_rows = np.zeros(np.add(labels.shape, (0, 2, 2)), np.int32)
    object_ids = _assign_rows(np.ascontiguousarray(labels, np.uint32), np.zeros(max_id + 1, np.int32), padded_rows)
    return object_ids, padded_rows


@kernel
def _assign_rows(
    labels: NDArray[np.uint32], rows_by_id: NDArray[np.int32], padded_rows: NDArray[np.int32]
) -> NDArray[np.int64]:
    """Give each id a row in order of appearance, and return the id of each row. Both other arrays start as zeros."""
    object_ids = [0]
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                object_id = labels[z, y, x]
                if object_id:
                    if not rows_by_id[object_id]:
                        rows_by_id[object_id] = len(object_ids)
                        object_ids.append(int(object_id))
                    padded_rows[z, y + 1, x + 1] = rows_by_id[object_id]
    return np.array(object_ids)


@kernel
def _accumulate_geometry(
    padded_rows: NDArray[np.int32],
    bounds: NDArray[np.int64],
    pixel_count: NDArray[np.float64],
    coordinate_sums: NDArray[np.float64],
    product_sums: NDArray[np.float64],
    box_start: NDArray[np.float64],
    box_stop: NDArray[np.float64],
) -> None:
    """Add one run along X at a time. The sums are integers, so their order does not matter."""
    z_origin, y_origin, x_origin = bounds[_LABEL_ORIGIN]
    column_stop = bounds[_TILE_STOP, _X]
    for slice_index in range(bounds[_TILE_START, _Z], bounds[_TILE_STOP, _Z]):
        z = slice_index + z_origin
        for line_index in range(bounds[_TILE_START, _Y], bounds[_TILE_STOP, _Y]):
            y = line_index + y_origin
            line = padded_rows[slice_index, line_index + 1, 1:]
            column = bounds[_TILE_START, _X]
            while column < column_stop:
                run_start = column
                row = line[column]
                while column < column_stop and line[column] == row:
                    column += 1
                if not row:
                    continue
                # The run has the n coordinates x, x + 1, ..., x + n - 1.
                x = run_start + x_origin
                n = column - run_start
                x_sum = n * x + n * (n - 1) // 2
                x_square_sum = n * x * x + x * n * (n - 1) + (n - 1) * n * (2 * n - 1) // 6
                pixel_count[row] += n
                for axis, run_sum in enumerate((n * z, n * y, x_sum)):
                    coordinate_sums[row, axis] += run_sum
                    product_sums[row, _Z, axis] += z * run_sum
                    product_sums[row, _Y, axis] += y * run_sum
                product_sums[row, _X, _Z] += z * x_sum
                product_sums[row, _X, _Y] += y * x_sum
                product_sums[row, _X, _X] += x_square_sum
                for axis, (start, stop) in enumerate(((z, z + 1), (y, y + 1), (x, x + n))):
                    box_start[row, axis] = min(box_start[row, axis], start)
                    box_stop[row, axis] = max(box_stop[row, axis], stop)


@kernel
def _accumulate_perimeters(
    padded_rows: NDArray[np.int32],
    bounds: NDArray[np.int64],
    step_kinds: NDArray[np.int64],
    perimeter_steps: NDArray[np.float64],
) -> None:
    """Count the boundary pixels of each object in each slice, by the kind of step that passes through them."""
    _, padded_height, padded_width = padded_rows.shape
    boundary = np.zeros((padded_height, padded_width), np.int32)  # an object's row at its boundary pixels, else 0
    for z in range(bounds[_TILE_START, _Z], bounds[_TILE_STOP, _Z]):
        for y in range(1, padded_height - 1):
            above = padded_rows[z, y - 1]
            line = padded_rows[z, y]
            below = padded_rows[z, y + 1]
            out = boundary[y]
            for x in range(padded_width - 2):  # indices that cannot be negative let this loop vectorise
                row = line[x + 1]
                is_boundary = (above[x + 1] != row) | (below[x + 1] != row) | (line[x] != row) | (line[x + 2] != row)
                out[x + 1] = row if is_boundary else 0
        for y in range(bounds[_TILE_START, _Y] + 1, bounds[_TILE_STOP, _Y] + 1):
            above = boundary[y - 1]
            line = boundary[y]
            below = boundary[y + 1]
            for x in range(bounds[_TILE_START, _X] + 1, bounds[_TILE_STOP, _X] + 1):
                row = line[x]
                if not row:
                    continue
                sides = (above[x] == row) + (below[x] == row) + (line[x - 1] == row) + (line[x + 1] == row)
                corners = (above[x - 1] == row) + (above[x + 1] == row) + (below[x - 1] == row) + (below[x + 1] == row)
                kind = step_kinds[1 + 2 * sides + 10 * corners]
                if kind >= 0:
                    perimeter_steps[row, kind] += 1


@kernel
def _accumulate_values(rows: NDArray[np.int32], values: NDArray[np.floating], sums: NDArray[np.float64]) -> None:
    for z in range(rows.shape[0]):
        for y in range(rows.shape[1]):
            for x in range(rows.shape[2]):
                row = rows[z, y, x]
                if row:
                    sums[row] += values[z, y, x]
