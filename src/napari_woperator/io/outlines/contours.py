"""Conversion of binary masks to polygons that follow the pixel edges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from .outline import Geometries


class _Corners(NamedTuple):
    """The contour vertices in raster order. Corners 2k and 2k + 1 are the two ends of one horizontal edge."""

    x: NDArray[np.intp]
    y: NDArray[np.intp]
    leads_down: NDArray[np.bool_]  # whether the vertical edge runs towards larger y
    is_convex: NDArray[np.bool_]
    component_indices: NDArray[np.int32]


def trace_masks(masks: Sequence[NDArray[np.bool_]], origins: NDArray[np.intp]) -> Geometries:
    """Return the contour of each mask as a valid polygon or multipolygon.

    Parameters
    ----------
    masks : sequence of (height, width) arrays of bool
        Each must contain a true pixel.
    origins : (n, 2) array of int
        The x and y of the top left corner of each mask.

    Returns
    -------
    (n,) array of shapely.Geometry
    """
    mosaic, row_offsets = _stack_masks(masks)
    corners = _find_corners(mosaic)
    corner_order, ring_lengths = _link_corners(corners)

    mask_indices = np.searchsorted(row_offsets, corners.y, "right") - 1
    points = np.column_stack([corners.x, corners.y - row_offsets[mask_indices]]) + origins[mask_indices]
    rings = shapely.linearrings(points[corner_order], indices=np.repeat(np.arange(len(ring_lengths)), ring_lengths))
    first_corners = corner_order[ring_lengths.cumsum() - ring_lengths]
    ring_components = corners.component_indices[first_corners]
    # The shell of a component starts above its holes, so a stable sort keeps it first.
    ring_order = np.argsort(ring_components, kind="stable")
    components = shapely.polygons(rings[ring_order], indices=ring_components[ring_order])

    component_masks = np.empty(len(components), np.intp)
    component_masks[corners.component_indices] = mask_indices
    polygons = np.empty(len(masks), object)
    polygons[component_masks] = components
    is_multipart = np.bincount(component_masks)[component_masks] > 1
    if is_multipart.any():
        shapely.multipolygons(components[is_multipart], indices=component_masks[is_multipart], out=polygons)
    return polygons


def _stack_masks(masks: Sequence[NDArray[np.bool_]]) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Stack `masks` vertically with one pixel of padding, so that they share NumPy calls. Also return their offsets."""
    row_offsets = np.cumsum([0, *(len(mask) + 1 for mask in masks)])
    mosaic = np.zeros((row_offsets[-1] + 1, max(mask.shape[1] for mask in masks) + 2), bool)
    for row_offset, mask in zip(row_offsets[:-1].tolist(), masks, strict=True):
        height, width = mask.shape
        mosaic[row_offset + 1 : row_offset + 1 + height, 1 : 1 + width] = mask
    return mosaic, row_offsets


def _find_corners(mosaic: NDArray[np.bool_]) -> _Corners:
    """Find the grid points at which a contour of `mosaic` turns.

    Each corner encloses one of the four pixels that meet at its grid point, and its two edges run along that pixel.
    """
    components, _ = ndimage.label(mosaic)  # 4-connected
    has_vertical_edge = mosaic[:, :-1] != mosaic[:, 1:]
    has_horizontal_edge = mosaic[:-1] != mosaic[1:]
    y, x = np.nonzero(
        (has_vertical_edge[:-1] | has_vertical_edge[1:]) & (has_horizontal_edge[:, :-1] | has_horizontal_edge[:, 1:])
    )
    # The left pixels precede the right ones, so that the two ends of each horizontal edge are consecutive.
    neighbours = np.column_stack(
        [components[y, x], components[y + 1, x], components[y, x + 1], components[y + 1, x + 1]]
    )
    is_foreground = neighbours > 0
    foreground_counts = is_foreground.sum(axis=1)
    max_labels = neighbours.max(axis=1)
    # Where a component touches itself diagonally, the corners enclose the two background pixels. Otherwise a ring
    # would touch itself, which makes a polygon invalid.
    touches_itself = (foreground_counts == 2) & (neighbours.sum(axis=1) == 2 * max_labels)
    is_concave = (foreground_counts == 3) | touches_itself
    point_indices, neighbour_indices = np.nonzero(is_foreground != is_concave[:, None])
    is_concave = is_concave[point_indices]
    labels = np.where(is_concave, max_labels[point_indices], neighbours[point_indices, neighbour_indices])
    return _Corners(x[point_indices], y[point_indices], neighbour_indices % 2 == 1, ~is_concave, labels - 1)


def _link_corners(corners: _Corners) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the corner indices of all rings, concatenated, and each ring's length. Holes have opposite winding."""
    # In column order, the two ends of each vertical edge are consecutive.
    column_order = np.lexsort((corners.leads_down, corners.y, corners.x))
    partner_indices = np.empty_like(column_order)
    partner_indices[column_order[::2]] = column_order[1::2]
    partner_indices[column_order[1::2]] = column_order[::2]
    vertical_partners = partner_indices.tolist()

    is_edge_visited = bytearray(len(corners.x) // 2)
    corner_order: list[int] = []
    ring_lengths = []
    for first_corner in range(0, len(corners.x), 2):
        corner = first_corner
        ring = []
        while not is_edge_visited[corner >> 1]:
            is_edge_visited[corner >> 1] = True
            horizontal_partner = corner ^ 1
            ring += [corner, horizontal_partner]
            corner = vertical_partners[horizontal_partner]
        if ring:
            corner_order += ring if corners.is_convex[first_corner] else ring[::-1]
            ring_lengths.append(len(ring))
    return np.array(corner_order), np.array(ring_lengths)
