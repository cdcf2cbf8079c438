"""The watershed of one tile: a fragment is the set of pixels whose steepest ascent ends at the same peak.

A pixel ascends to the highest of its six neighbours, and among equals to the first in raster order, so its path does
not depend on the tile. A path that leaves the tile ends a fragment there, with a contact of infinite height.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, expand_box, get_box_shape, get_box_start, get_relative_box
from ...data.image import Image
from ...runtime.jit import kernel
from .contacts import CONTACT_DTYPE, find_external_contacts, find_internal_contacts
from .fragments import REGION_DTYPE, TILE_START, TILE_STOP, measure_fragments
from .height_map import HeightMap, PixelMaps


class TileGraph(NamedTuple):
    """The part of a frame's region adjacency graph that one tile contributes. Regions are named by label."""

    fragments: NDArray[np.void]  # REGION_DTYPE, indexed by label - 1
    internal_contacts: NDArray[np.void]  # CONTACT_DTYPE
    external_contacts: NDArray[np.void]  # CONTACT_DTYPE; `second` is the index of a pixel face in the frame


def run_watershed(scores: Image, height_map: HeightMap, frame: int, box: Box) -> tuple[NDArray[np.int32], TileGraph]:
    """Divide the class's pixels in one tile into fragments.

    Parameters
    ----------
    scores : Image
        The object scores of the full image, as channels.
    height_map : HeightMap
    frame : int
    box : Box
        The tile, along Z, Y and X.

    Returns
    -------
    labels : (Z, Y, X) ndarray of int32
        The fragments in `box`, from 1, and 0 outside the class.
    graph : TileGraph
    """
    outer = expand_box(box, (1, 1, 1), scores.spatial_shape)
    interior = get_relative_box(box, outer)
    bounds = np.array(
        [get_box_start(interior), [part.stop for part in interior], get_box_start(outer), scores.spatial_shape]
    )
    maps = height_map.compute_maps(scores, frame, outer)
    face_areas = height_map.face_areas
    heights = _pad_heights(maps)
    labels = np.zeros(heights.shape, np.int32)
    parents = np.empty(heights.shape, np.int32)
    fragment_count = _label_basins(heights, bounds, parents, labels)

    fragments = np.zeros(fragment_count, REGION_DTYPE)
    fragments["max_height"] = -np.inf
    measure_fragments(heights, maps.squared_distances, maps.class_scores, bounds, labels, fragments)

    table = np.zeros(2 ** (8 * fragment_count + 16).bit_length(), CONTACT_DTYPE)
    while not find_internal_contacts(heights, maps.squared_distances, face_areas, bounds, labels, table):
        table = np.zeros(4 * len(table), CONTACT_DTYPE)

    external_contacts = np.empty(_count_external_faces(box, outer), CONTACT_DTYPE)
    contact_count = find_external_contacts(
        heights, maps.squared_distances, face_areas, bounds, parents, labels, external_contacts
    )
    graph = TileGraph(
        fragments=fragments,
        internal_contacts=table[table["first"] > 0],
        external_contacts=external_contacts[:contact_count].copy(),
    )
    return labels[1:-1, 1:-1, 1:-1][interior], graph


def _pad_heights(maps: PixelMaps) -> NDArray[np.float32]:
    """Return the heights with -inf outside the class and in one pixel of padding, which saves all bounds checks."""
    heights = np.empty(tuple(size + 2 for size in maps.heights.shape), np.float32)
    if len(maps.heights) > 1:
        heights.fill(-np.inf)
    else:
        heights[1].fill(-np.inf)  # the slices around a single one are never read, so their pages stay unallocated
    np.copyto(heights[1:-1, 1:-1, 1:-1], maps.heights, where=maps.class_scores > 0)
    return heights


def _count_external_faces(box: Box, outer: Box) -> int:
    """Return an upper bound on the number of pixel faces between `box` and the rest of `outer`."""
    shape = get_box_shape(box)
    sizes = zip(shape, get_box_shape(outer), strict=True)
    return 2 * sum(math.prod(shape) // size for size, outer_size in sizes if outer_size > size)


@kernel
def _label_basins(
    padded_heights: NDArray[np.float32],
    bounds: NDArray[np.int64],
    padded_parents: NDArray[np.int32],
    padded_labels: NDArray[np.int32],
) -> int:
    """Set each pixel's parent, the flat index to which it ascends, and its label. Return the number of labels."""
    heights = padded_heights.reshape(-1)
    parents = padded_parents.reshape(-1)
    labels = padded_labels.reshape(-1)
    y_stride = padded_heights.shape[2]
    z_stride = padded_heights.shape[1] * y_stride
    z_start, y_start, x_start = bounds[TILE_START] + 1
    z_stop, y_stop, x_stop = bounds[TILE_STOP] + 1
    is_3d = len(padded_heights) > 3

    # Label the roots: the peaks, and the pixels whose parent lies outside the tile.
    label_count = 0
    for z in range(z_start, z_stop):
        for y in range(y_start, y_stop):
            for x in range(x_start, x_stop):
                index = z * z_stride + y * y_stride + x
                if heights[index] == -np.inf:
                    continue
                # Candidates go from last to first in raster order, so that the first of equals is selected.
                parent = index
                max_height = np.float32(-np.inf)
                is_root = False
                if is_3d and heights[index + z_stride] >= max_height:
                    parent = index + z_stride
                    max_height = heights[index + z_stride]
                    is_root = z == z_stop - 1
                if heights[index + y_stride] >= max_height:
                    parent = index + y_stride
                    max_height = heights[index + y_stride]
                    is_root = y == y_stop - 1
                if heights[index + 1] >= max_height:
                    parent = index + 1
                    max_height = heights[index + 1]
                    is_root = x == x_stop - 1
                if heights[index] >= max_height:
                    parent = index
                    max_height = heights[index]
                    is_root = True
                if heights[index - 1] >= max_height:
                    parent = index - 1
                    max_height = heights[index - 1]
                    is_root = x == x_start
                if heights[index - y_stride] >= max_height:
                    parent = index - y_stride
                    max_height = heights[index - y_stride]
                    is_root = y == y_start
                if is_3d and heights[index - z_stride] >= max_height:
                    parent = index - z_stride
                    is_root = z == z_start
                parents[index] = parent
                if is_root:
                    label_count += 1
                    labels[index] = label_count

    # Give each other pixel, and the path above it, the label of its nearest labelled ancestor.
    for z in range(z_start, z_stop):
        for y in range(y_start, y_stop):
            row_start = z * z_stride + y * y_stride
            for index in range(row_start + x_start, row_start + x_stop):
                if heights[index] != -np.inf and not labels[index]:
                    ancestor = parents[index]
                    while not labels[ancestor]:
                        ancestor = parents[ancestor]
                    current = index
                    while current != ancestor:
                        labels[current] = labels[ancestor]
                        current = parents[current]
    return label_count
