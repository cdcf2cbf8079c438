"""Squared Euclidean distances to the nearest pixel outside a class. The image border does not count as outside.

Distances are exact up to a limit. Beyond it they are interpolated from a subsampled mask, so that a tile needs only a
narrow halo at full resolution. Either way a pixel's value does not depend on the tiling.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, expand_box, get_box_start
from ...data.image import Image
from ...runtime.jit import kernel
from ..scores import CLASS_SCORE

FIXED_POINT_SCALE = 16
"""Squared distances and face areas are integers: their values in pixels, multiplied by this."""
_COARSE_STRIDE = 8
"""Pixels between the samples of the subsampled mask. It multiplies the largest distance that is measured."""
_CHUNK_WIDTH = 128
_MAX_RUN_LENGTH = 1000
"""Distances along a row are clipped at this many pixels, which exceeds any `max_distance`."""


def get_distance_halo(spacing: Sequence[float], max_distance: int) -> Shape:
    """Return how many pixels along each axis of this `spacing` can affect a distance of up to `max_distance`."""
    weights = (np.rint(FIXED_POINT_SCALE * step**2) for step in spacing)
    return tuple(math.ceil(max_distance * math.sqrt(FIXED_POINT_SCALE / weight)) for weight in weights)


def compute_squared_distances(
    mask: NDArray[np.uint8], spacing: Sequence[float], max_distance: int
) -> NDArray[np.int32]:
    """Compute the squared distance transform, clipped at `max_distance`.

    Parameters
    ----------
    mask : (Z, Y, X) ndarray of uint8
        Non-zero inside the class.
    spacing : sequence of float
        Along Z, Y and X. An infinite spacing along Z makes slices independent.
    max_distance : int
        In the unit of `spacing`.

    Returns
    -------
    (Z, Y, X) ndarray of int32
        Squared distances times `FIXED_POINT_SCALE`.
    """
    z_spacing, y_spacing, x_spacing = spacing
    squared = np.empty(mask.shape, np.int32)
    _transform_rows(mask, round(FIXED_POINT_SCALE * x_spacing**2), FIXED_POINT_SCALE * max_distance**2, squared)
    squared = _transform_columns(squared, round(FIXED_POINT_SCALE * y_spacing**2), np.empty_like(squared))
    if len(squared) > 1 and z_spacing < max_distance:
        slices_as_rows = squared.reshape(1, len(squared), -1)
        squared = _transform_columns(
            slices_as_rows, round(FIXED_POINT_SCALE * z_spacing**2), np.empty_like(slices_as_rows)
        )
    return squared.reshape(mask.shape)


def extend_clipped_distances(
    squared_distances: NDArray[np.int32],
    scores: Image,
    frame: int,
    box: Box,
    spacing: Sequence[float],
    max_distance: int,
) -> None:
    """Replace, in place, the distances that were clipped at `max_distance` by approximate ones.

    Parameters
    ----------
    squared_distances : (Z, Y, X) ndarray of int32
        The result of `compute_squared_distances` for `box` of `frame`.
    scores : Image
        The object scores of the full image, as channels.
    frame : int
    box : Box
    spacing, max_distance
        As given to `compute_squared_distances`.
    """
    limit = FIXED_POINT_SCALE * max_distance**2
    if squared_distances.max() < limit:
        return
    strides = np.ceil(_COARSE_STRIDE / np.minimum(spacing, _COARSE_STRIDE)).astype(np.int64)
    z_stride, y_stride, x_stride = strides
    coarse_spacing = (np.multiply(spacing, strides) / _COARSE_STRIDE).tolist()
    halo = np.add(get_distance_halo(coarse_spacing, max_distance), 1) * strides
    outer = expand_box(box, halo, scores.spatial_shape, tuple(strides))
    coarse_slices = [
        scores.read(frame, (slice(z, z + 1), *outer[1:]))[CLASS_SCORE, 0, ::y_stride, ::x_stride].copy()
        for z in range(outer[0].start, outer[0].stop, z_stride)
    ]
    coarse = compute_squared_distances(np.stack(coarse_slices), coarse_spacing, max_distance)
    offset = np.subtract(get_box_start(box), get_box_start(outer))
    _interpolate_clipped(coarse, strides, offset, limit, squared_distances)


@kernel
def _interpolate_clipped(
    coarse: NDArray[np.int32], strides: NDArray[np.int64], offset: NDArray[np.int64], limit: int, out: NDArray[np.int32]
) -> None:
    """Interpolate `coarse` trilinearly, in integers, wherever `out` equals `limit`. `out` starts at pixel `offset`."""
    depth, height, width = coarse.shape
    z_stride, y_stride, x_stride = strides
    row = np.empty(width + 1, np.int64)
    for z in range(out.shape[0]):
        z_index, z_weight = divmod(z + offset[0], z_stride)
        front = coarse[z_index]
        back = coarse[min(z_index + 1, depth - 1)]
        for y in range(out.shape[1]):
            y_index, y_weight = divmod(y + offset[1], y_stride)
            y_next = min(y_index + 1, height - 1)
            for x in range(width):
                upper = (z_stride - z_weight) * front[y_index, x] + z_weight * back[y_index, x]
                lower = (z_stride - z_weight) * front[y_next, x] + z_weight * back[y_next, x]
                row[x] = (y_stride - y_weight) * upper + y_weight * lower
            row[width] = row[width - 1]
            for x in range(out.shape[2]):
                if out[z, y, x] == limit:
                    x_index, x_weight = divmod(x + offset[2], x_stride)
                    total = (x_stride - x_weight) * row[x_index] + x_weight * row[x_index + 1]
                    out[z, y, x] = max(limit, total * _COARSE_STRIDE**2 // (z_stride * y_stride * x_stride))


@kernel
def _transform_rows(mask: NDArray[np.uint8], weight: int, limit: int, out: NDArray[np.int32]) -> None:
    """Fill `out` with `weight` times the squared distance along X to a zero of `mask`, clipped at `limit`."""
    depth, height, width = out.shape
    for z in range(depth):
        for y in range(height):
            is_inside = mask[z, y]
            row = out[z, y]
            run_length = _MAX_RUN_LENGTH
            for x in range(width):
                run_length = min(run_length + 1, _MAX_RUN_LENGTH) if is_inside[x] else 0
                row[x] = run_length
            run_length = _MAX_RUN_LENGTH
            for x in range(width - 1, -1, -1):
                run_length = min(run_length + 1, row[x])
                row[x] = min(weight * run_length * run_length, limit)


@kernel
def _transform_columns(squared: NDArray[np.int32], weight: int, out: NDArray[np.int32]) -> NDArray[np.int32]:
    """Transform along the middle axis. Row offsets grow until none can lower a value, which vectorises."""
    depth, height, width = squared.shape
    for z in range(depth):
        for y in range(height):
            for start in range(0, width, _CHUNK_WIDTH):
                chunk = slice(start, min(start + _CHUNK_WIDTH, width))
                minima = out[z, y, chunk]
                initial = squared[z, y, chunk]
                maximum = np.int32(0)
                for x in range(len(minima)):
                    minima[x] = initial[x]
                    maximum = max(maximum, initial[x])
                offset = 1
                while weight * offset * offset < maximum and offset < height:
                    above = squared[z, max(y - offset, 0), chunk]
                    below = squared[z, min(y + offset, height - 1), chunk]
                    cost = np.int32(weight * offset * offset)
                    maximum = np.int32(0)
                    for x in range(len(minima)):
                        minima[x] = min(minima[x], np.int32(min(above[x], below[x]) + cost))
                        maximum = max(maximum, minima[x])
                    offset += 1
    return out
