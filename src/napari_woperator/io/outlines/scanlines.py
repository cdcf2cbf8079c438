"""Vectorised scanline conversion of geometries to runs of pixels, without allocating an array of the image's size."""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from .outline import Geometries, Points


class Runs(NamedTuple):
    """Horizontal runs of pixels: run i covers columns `starts[i]` to `stops[i] - 1` of row `rows[i]`."""

    geometry_indices: NDArray[np.int64]
    rows: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]


def concatenate_ranges(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return `range(start, start + length)` for each pair of `starts` and `lengths`, concatenated."""
    values = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    values += np.arange(len(values))
    return values


def scan_polygons(polygons: Geometries, height: int, width: int) -> Runs:
    """Return the pixels whose centres lie inside each of `polygons`, clipped to an image of `height` × `width`.

    A centre on an edge belongs to one side only, so adjacent polygons neither overlap nor leave a gap.
    """
    rings, ring_polygons = shapely.get_rings(polygons, return_index=True)
    segment_rings, starts, ends = _get_segments(rings)
    segment_indices, rows, x = _find_row_crossings(starts, ends, height)
    polygon_indices = ring_polygons[segment_rings[segment_indices]]
    columns = _find_next_pixel(x, width)
    # By the even-odd rule, the sorted crossings of a row alternately enter and leave the polygon.
    order = np.lexsort((columns, rows, polygon_indices))
    entering = order[::2]
    leaving = order[1::2]
    return Runs(polygon_indices[entering], rows[entering], columns[entering], columns[leaving])


def scan_lines_and_points(geometries: Geometries, height: int, width: int) -> Runs:
    """Return the pixel of each point and a connected chain of pixels along each line, as runs of length 1."""
    vertices, vertex_geometries = shapely.get_coordinates(geometries, return_index=True)
    segment_geometries, starts, ends = _get_segments(geometries)
    x_lengths, y_lengths = np.abs(ends - starts).T
    is_steep = x_lengths <= y_lengths
    # Steep segments are sampled once per row. The others are transposed, and thus sampled once per column.
    steep_indices, rows, x = _find_row_crossings(starts[is_steep], ends[is_steep], height)
    shallow_indices, columns, y = _find_row_crossings(starts[~is_steep, ::-1], ends[~is_steep, ::-1], width)
    geometry_indices = np.concatenate(
        [vertex_geometries, segment_geometries[is_steep][steep_indices], segment_geometries[~is_steep][shallow_indices]]
    )
    points = np.concatenate([vertices, np.column_stack([x, rows]), np.column_stack([columns, y])])
    is_inside = ((points >= 0) & (points < (width, height))).all(axis=1)
    columns, rows = points[is_inside].astype(np.int64).T
    return Runs(geometry_indices[is_inside], rows, columns, columns + 1)


def _get_segments(lines: Geometries) -> tuple[NDArray[np.intp], Points, Points]:
    """Return the line index, the start point and the end point of every segment of `lines`."""
    points, line_indices = shapely.get_coordinates(lines, return_index=True)
    start_indices = np.flatnonzero(line_indices[:-1] == line_indices[1:])
    return line_indices[start_indices], points[start_indices], points[start_indices + 1]


def _find_row_crossings(
    starts: Points, ends: Points, height: int
) -> tuple[NDArray[np.intp], NDArray[np.int64], NDArray[np.float64]]:
    """Return the segment index, the row and x of each intersection of a segment with the centre line of a row."""
    # Every segment is oriented downwards, so that an edge shared by two polygons is rounded identically for both.
    is_downward = starts[:, 1:] <= ends[:, 1:]
    x0, y0 = np.where(is_downward, starts, ends).T
    x1, y1 = np.where(is_downward, ends, starts).T
    first_rows = _find_next_pixel(y0, height)
    row_counts = _find_next_pixel(y1, height) - first_rows
    indices = np.repeat(np.arange(len(row_counts)), row_counts)
    rows = concatenate_ranges(first_rows, row_counts)
    x = x0[indices] + (rows + 0.5 - y0[indices]) * (x1 - x0)[indices] / (y1 - y0)[indices]
    return indices, rows, x


def _find_next_pixel(coordinates: NDArray[np.float64], axis_length: int) -> NDArray[np.int64]:
    """Return the index of the first pixel whose centre exceeds each of `coordinates`, as ImageJ rounds."""
    return np.floor(coordinates + 0.5).clip(0, axis_length).astype(np.int64)
