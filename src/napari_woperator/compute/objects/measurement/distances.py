"""Distances from the centroids of objects to each other, and to the edge of a region of interest."""

from collections.abc import Iterator

import numpy as np
import scipy
from numpy.typing import NDArray

from ...data.boxes import expand_box, get_box_start
from ..frames import FrameArray


def compute_neighbour_distances(frames: NDArray[np.int64], centroids: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the distance from each of the (object, ndim) `centroids` to the nearest other in its frame, or NaN."""
    distances = np.full(len(frames), np.nan)
    for _, rows in _iter_frame_rows(frames):
        if rows.stop - rows.start > 1:
            distances[rows] = scipy.spatial.KDTree(centroids[rows]).query(centroids[rows], k=2)[0][:, 1]
    return distances


def compute_region_edge_distances(
    frames: NDArray[np.int64], centroids: NDArray[np.float64], region: FrameArray, spacing: tuple[float, ...]
) -> NDArray[np.float64]:
    """Return the distance from each of the (object, ndim) `centroids` to the nearest pixel that borders `region`.

    Such a pixel lies outside the region but inside the frame. The distance is NaN if the frame has none.
    """
    distances = np.full(len(frames), np.nan)
    ndim = len(spacing)
    halo = (1, 1, 1)
    # A region without slices is the same in each, so its edge is nearest within the slice of the centroid.
    axis_count = ndim if region.spatial_shape[0] > 1 else 2
    for frame, rows in _iter_frame_rows(frames):
        for box in region.split_frame(halo):
            outer = expand_box(box, halo, region.spatial_shape)
            is_inside = region.read(frame, outer) != 0
            if is_inside.all() or not is_inside.any():
                continue
            edge_pixels = np.argwhere(scipy.ndimage.binary_dilation(is_inside) & ~is_inside) + get_box_start(outer)
            tree = scipy.spatial.KDTree(edge_pixels[:, -axis_count:] * spacing[-axis_count:])
            distances[rows] = np.fmin(distances[rows], tree.query(centroids[rows, -axis_count:])[0])
    return distances


def _iter_frame_rows(frames: NDArray[np.int64]) -> Iterator[tuple[int, slice]]:
    """Yield each distinct value of the sorted `frames`, with the rows that have it."""
    values, starts, counts = np.unique(frames, return_index=True, return_counts=True)
    for frame, start, count in zip(values.tolist(), starts.tolist(), counts.tolist(), strict=True):
        yield frame, slice(start, start + count)
