"""Blending the illuminations of blocks into continuous fields.

A field has its values at nodes that lie `NODE_SPACING` pixels apart along Y and X, starting at the image's origin. The
fields of a box are an (illumination, field, Z, node row, node column) float64 array.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, get_box_shape, get_relative_box
from ...runtime.jit import jitable, kernel, register_signature
from .block_grid import BLEND_RADIUS, NODE_SPACING
from .channels import Illuminations
from .surfaces import MIN_HALF_SIZE, MIN_RELATIVE_GAIN, TERM_COUNT

FIELD_COUNT = 4
OFFSET_FIELD, GAIN_FIELD, FILTER_FIELD, PADDING_FIELD = range(FIELD_COUNT)
"""The fields. The last two blend `Illumination.filter_weight` and `Illumination.has_padding`."""
FULL_WEIGHT_STRUCTURE_COUNT = 8.0
"""A block with a lower `structure_count` has less weight where blocks meet: an empty one does not constrain a gain."""

_WEIGHT_FIELD = FIELD_COUNT
"""The sum of the weights, while blocks are being accumulated."""
_GAIN_START = TERM_COUNT
_FILTER_WEIGHT, _HAS_PADDING, _STRUCTURE_COUNT = range(2 * TERM_COUNT, 2 * TERM_COUNT + 3)
"""The columns of a packed `Illumination`. The coefficients of its offset and of its gain come first."""
_BLOCK_START, _BLOCK_STOP, _AXIS_LENGTH, _FIRST_NODE = range(4)
"""The columns of `geometry`, whose rows are Y and X."""


class BlockStack(NamedTuple):
    """Blocks with the same position along Y and X, in consecutive slices."""

    box: Box
    illuminations: Sequence[Illuminations]  # for each slice of `box`


def create_uniform_fields(illuminations: Illuminations, box: Box) -> NDArray[np.float64]:
    """Return the fields for `box` that have the central offset and gain of `illuminations` at every node."""
    fields = np.zeros((len(illuminations), FIELD_COUNT, *get_box_shape(_get_node_box(box))))
    for index, illumination in enumerate(illuminations):
        fields[index, OFFSET_FIELD] = illumination.offset
        fields[index, GAIN_FIELD] = illumination.gain
    return fields


def blend_blocks(stacks: Sequence[BlockStack], box: Box, image_shape: Shape, z_radius: int) -> NDArray[np.float64]:
    """Return the fields for `box`: at each node, a weighted mean of the illuminations of the blocks around it.

    Parameters
    ----------
    stacks : sequence of BlockStack
        All blocks whose weight is not 0 at some node of `box`.
    box : Box
        Along Z, Y and X, in pixels.
    image_shape : tuple of int
        Along Z, Y and X.
    z_radius : int
        The illumination of a slice is averaged with that of this many slices on each side.
    """
    node_box = _get_node_box(box)
    illumination_count = len(stacks[0].illuminations[0])
    sums = np.zeros((illumination_count, FIELD_COUNT + 1, *get_box_shape(node_box)))
    for stack in stacks:
        geometry = [
            (stack.box[axis].start, stack.box[axis].stop, image_shape[axis], node_box[axis].start) for axis in (1, 2)
        ]
        first_slice = box[0].start - stack.box[0].start
        _accumulate_stack(_pack_illuminations(stack.illuminations), first_slice, z_radius, np.array(geometry), sums)
    return sums[:, :FIELD_COUNT] / sums[:, _WEIGHT_FIELD, None]


def crop_fields(fields: NDArray[np.float64], outer: Box, box: Box) -> NDArray[np.float64]:
    """Return the part of the `fields` for `outer` that `box` needs. Both boxes have the same slices along Z."""
    return fields[:, :, *get_relative_box(_get_node_box(box), _get_node_box(outer))]


def _get_node_box(box: Box) -> Box:
    """Return the slices of `box` along Z, and the indices of the nodes that enclose it along Y and X."""
    return box[0], *(slice(part.start // NODE_SPACING, (part.stop - 1) // NODE_SPACING + 2) for part in box[1:])


def _pack_illuminations(by_slice: Sequence[Illuminations]) -> NDArray[np.float64]:
    """Return a (Z, illumination, column) array."""
    rows = [
        [(*each.surfaces.flat, each.filter_weight, each.has_padding, each.structure_count) for each in illuminations]
        for illuminations in by_slice
    ]
    return np.array(rows, np.float64)


@register_signature("f8[:, :, ::1], i8, i8, i8[:, ::1], f8[:, :, :, :, ::1]")
@kernel
def _accumulate_stack(
    stack: NDArray[np.float64], first_slice: int, z_radius: int, geometry: NDArray[np.int64], sums: NDArray[np.float64]
) -> None:
    """Add the weighted fields of a packed `stack`, and the weights, to `sums`, which start at `first_slice` of it."""
    illumination_count, _, depth, row_count, column_count = sums.shape
    for index in range(illumination_count):
        for z in range(depth):
            mean = _average_slices(stack, index, first_slice + z, z_radius)
            block_weight = min(mean[_STRUCTURE_COUNT], FULL_WEIGHT_STRUCTURE_COUNT) + 1e-3
            offset_surface = _read_surface(mean, 0)
            gain_surface = _read_surface(mean, _GAIN_START)
            min_gain = MIN_RELATIVE_GAIN * mean[_GAIN_START]
            for row in range(row_count):
                y, y_weight = _locate_node(geometry[0], row)
                if not y_weight:
                    continue
                for column in range(column_count):
                    x, x_weight = _locate_node(geometry[1], column)
                    weight = y_weight * x_weight * block_weight
                    if not weight:
                        continue
                    offset = _evaluate_surface(offset_surface, y, x)
                    gain = max(_evaluate_surface(gain_surface, y, x), min_gain)
                    sums[index, OFFSET_FIELD, z, row, column] += weight * offset
                    sums[index, GAIN_FIELD, z, row, column] += weight * gain
                    sums[index, FILTER_FIELD, z, row, column] += weight * mean[_FILTER_WEIGHT]
                    sums[index, PADDING_FIELD, z, row, column] += weight * mean[_HAS_PADDING]
                    sums[index, _WEIGHT_FIELD, z, row, column] += weight


@jitable
def _average_slices(stack: NDArray[np.float64], index: int, centre: int, radius: int) -> NDArray[np.float64]:
    """Return the weighted mean of the packed illumination `index` over the slices within `radius` of `centre`."""
    mean = np.zeros(stack.shape[2])
    total_weight = 0.0
    for z in range(max(centre - radius, 0), min(centre + radius + 1, len(stack))):
        packed = stack[z, index]
        # Slices with a higher gain are the ones in focus.
        gain_ratio = min(max(packed[_GAIN_START] / stack[centre, index, _GAIN_START], 1e-3), 1e3)
        proximity = radius + 1 - abs(z - centre)
        weight = proximity * (packed[_STRUCTURE_COUNT] + 1e-6) * gain_ratio * gain_ratio * gain_ratio
        total_weight += weight
        for column in range(len(mean)):
            mean[column] += (packed[column] - mean[column]) * (weight / total_weight)
    return mean


@jitable
def _locate_node(axis_geometry: NDArray[np.int64], node: int) -> tuple[float, float]:
    """Return a node's surface coordinate in a block, and the block's weight there. All blocks' weights sum to 1."""
    start = axis_geometry[_BLOCK_START]
    stop = axis_geometry[_BLOCK_STOP]
    pixel = (axis_geometry[_FIRST_NODE] + node) * NODE_SPACING
    border_distance = BLEND_RADIUS  # to the nearest border with another block; negative outside this one
    if start > 0:
        border_distance = min(border_distance, pixel - start)
    if stop < axis_geometry[_AXIS_LENGTH]:
        border_distance = min(border_distance, stop - pixel)
    coordinate = (pixel - (start + stop) / 2) / max((stop - start) / 2, MIN_HALF_SIZE)
    return coordinate, max(0.5 + border_distance / (2 * BLEND_RADIUS), 0.0)


@jitable
def _read_surface(packed: NDArray[np.float64], start: int) -> tuple[float, ...]:
    """Return the coefficients that begin at column `start`. A tuple, unlike a view, needs no reference counting."""
    constant, by_y, by_x, by_yy, by_xx, by_yx = packed[start : start + TERM_COUNT]
    return constant, by_y, by_x, by_yy, by_xx, by_yx


@jitable
def _evaluate_surface(coefficients: tuple[float, ...], y: float, x: float) -> float:
    constant, by_y, by_x, by_yy, by_xx, by_yx = coefficients
    return constant + y * (by_y + y * by_yy) + x * (by_x + x * by_xx + y * by_yx)
