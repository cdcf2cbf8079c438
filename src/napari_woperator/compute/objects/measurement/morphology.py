"""The convex hull and the surface of one object, with the definitions of scikit-image."""

import numpy as np
import scipy
from numpy.typing import NDArray

from ...data.boxes import get_box_shape, get_relative_box, intersect_boxes
from . import views

_HULL_TOLERANCE = 1e-9
"""In pixels. A pixel centre on a facet belongs to the hull, despite rounding."""
_MAX_MATRIX_SIZE = 2**20


def measure_convex_hull(view: views.ObjectView, spacing: tuple[float, ...]) -> tuple[float, float]:
    """Return the maximum Feret diameter in the units of `spacing`, and the number of pixels in the convex hull.

    `regionprops` rasterises the hull and compares all pairs of its boundary points. The same values follow from the
    ends of each line along X, in far less time and memory.
    """
    ndim = len(spacing)
    shape = get_box_shape(view.box)
    first_columns = np.full(shape[:2], np.inf)
    last_columns = np.full(shape[:2], -np.inf)
    for block in views.split_into_blocks(view.box, views.MAX_MASK_PIXELS):
        mask = view.read_mask(block)
        z_part, y_part, x_part = get_relative_box(block, view.box)
        is_occupied = mask.any(axis=2)
        block_first = first_columns[z_part, y_part]
        block_last = last_columns[z_part, y_part]
        np.minimum(block_first, x_part.start + mask.argmax(axis=2), out=block_first, where=is_occupied)
        np.maximum(block_last, x_part.stop - 1 - mask[..., ::-1].argmax(axis=2), out=block_last, where=is_occupied)

    lines = np.indices(shape[:2]).reshape(2, -1).T[:, 3 - ndim :]
    hull = _build_hull(lines, first_columns.ravel(), last_columns.ravel())
    hull_first, hull_last = _intersect_lines(lines, hull.equations, shape[2])
    raster_hull = _build_hull(lines, hull_first, hull_last)
    vertices = raster_hull.points[raster_hull.vertices] * spacing
    chunk_size = max(_MAX_MATRIX_SIZE // len(vertices), 1)
    feret_diameter = max(
        scipy.spatial.distance.cdist(vertices[start : start + chunk_size], vertices).max()
        for start in range(0, len(vertices), chunk_size)
    )
    return feret_diameter, np.maximum(hull_last - hull_first + 1, 0).sum()


def measure_surface_area(view: views.ObjectView, spacing: tuple[float, ...]) -> float:
    """Return the area of the marching cubes mesh of a 3D object, closed at the border, in the units of `spacing`."""
    from skimage.measure import marching_cubes, mesh_surface_area  # slow to import

    # A cube joins a voxel to its predecessors along each axis, so there is one more cube than voxels.
    cube_box = tuple(slice(part.start, part.stop + 1) for part in view.box)
    area = 0.0
    for block in views.split_into_blocks(cube_box, views.MAX_BLOCK_VALUES):
        outer = tuple(slice(part.start - 1, part.stop) for part in block)
        inner = intersect_boxes(outer, view.box)
        mask = np.zeros(get_box_shape(outer), np.float32)
        mask[get_relative_box(inner, outer)] = view.read_mask(inner)
        if mask.any() and not mask.all():
            vertices, faces, _, _ = marching_cubes(mask, 0.5)
            area += mesh_surface_area(vertices.astype(np.float64) * spacing, faces)
    return area


def _build_hull(
    lines: NDArray[np.intp], first_columns: NDArray[np.float64], last_columns: NDArray[np.float64]
) -> "scipy.spatial.ConvexHull":
    """Return the hull of the face midpoints of the first and last pixel of each of the (line, ndim - 1) `lines`."""
    is_occupied = first_columns <= last_columns
    ends = np.vstack([np.column_stack([lines, columns])[is_occupied] for columns in (first_columns, last_columns)])
    ndim = ends.shape[1]
    offsets = np.vstack([np.eye(ndim), -np.eye(ndim)]) / 2
    return scipy.spatial.ConvexHull((ends[:, None] + offsets).reshape(-1, ndim))


def _intersect_lines(
    lines: NDArray[np.intp], equations: NDArray[np.float64], width: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the first and last column of each of `lines` within the facets `equations`; first > last if none."""
    slopes = equations[:, -2]
    is_parallel = np.abs(slopes) < _HULL_TOLERANCE / width
    first_columns = np.empty(len(lines))
    last_columns = np.empty(len(lines))
    chunk_size = max(_MAX_MATRIX_SIZE // len(equations), 1)
    for start in range(0, len(lines), chunk_size):
        chunk = slice(start, start + chunk_size)
        # Column x is inside a facet if slope * x <= limit.
        limits = _HULL_TOLERANCE - equations[:, -1] - lines[chunk] @ equations[:, :-2].T
        crossings = limits / np.where(is_parallel, 1, slopes)
        first_columns[chunk] = np.ceil(crossings.max(axis=1, where=~is_parallel & (slopes < 0), initial=0))
        last_columns[chunk] = np.floor(crossings.min(axis=1, where=~is_parallel & (slopes > 0), initial=width - 1))
        last_columns[chunk][np.any(is_parallel & (limits < 0), axis=1)] = -1
    return first_columns, last_columns
