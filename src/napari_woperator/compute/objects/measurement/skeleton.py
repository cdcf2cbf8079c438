"""The length and the branch points of a skeleton, with the definitions of skan (Nunez-Iglesias et al., 2018)."""

import itertools
import math
from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

from ...data.boxes import Box, get_box_shape, get_box_start, get_relative_box, intersect_boxes
from . import views

HALO_BY_NDIM = {2: (0, 512, 512), 3: (48, 48, 48)}
"""A box of more than `MAX_MASK_PIXELS` is thinned in blocks with this halo, which must exceed the mask's thickness."""


def measure_skeleton(
    read_mask: Callable[[Box], NDArray[np.bool_]], box: Box, spacing: tuple[float, ...]
) -> tuple[float, int]:
    """Thin a mask with `skimage.morphology.skeletonize`, and measure the graph of the remaining pixels.

    Parameters
    ----------
    read_mask : callable
        Returns the (Z, Y, X) mask in a part of `box`.
    box : Box
        Contains the mask.
    spacing : tuple of float
        The pixel size along Y and X, or along Z, Y and X.

    Returns
    -------
    length : float
        The sum of the distances between adjacent pixels, in the units of `spacing`.
    branch_point_count : int
        The number of pixels with three or more adjacent ones.
    """
    coordinates = _find_skeleton_pixels(read_mask, box, len(spacing))
    if not len(coordinates):
        return 0.0, 0
    edges, lengths = _find_edges(coordinates, spacing)
    # Where branches meet, several pixels are all adjacent. Their minimum spanning tree leaves one path between them.
    is_junction_edge = np.all(np.bincount(edges.ravel())[edges] > 2, axis=0)
    if is_junction_edge.any():
        graph = scipy.sparse.csr_array(
            (lengths[is_junction_edge], tuple(edges[:, is_junction_edge].astype(np.int32))), (len(coordinates),) * 2
        )
        tree = scipy.sparse.csgraph.minimum_spanning_tree(graph).tocoo()
        edges = np.hstack([edges[:, ~is_junction_edge], tree.coords])
        lengths = np.concatenate([lengths[~is_junction_edge], tree.data])
    return float(lengths.sum()), int(np.count_nonzero(np.bincount(edges.ravel()) > 2))


def _find_skeleton_pixels(read_mask: Callable[[Box], NDArray[np.bool_]], box: Box, ndim: int) -> NDArray[np.intp]:
    """Return the (pixel, ndim) coordinates of the skeleton."""
    from skimage.morphology import skeletonize  # slow to import

    halo = HALO_BY_NDIM[ndim]
    parts = []
    for block in views.split_into_blocks(box, views.MAX_MASK_PIXELS, halo):
        expanded = tuple(slice(part.start - size, part.stop + size) for part, size in zip(block, halo, strict=True))
        outer = intersect_boxes(expanded, box)
        mask = read_mask(outer)
        # The padding keeps a 3D mask of one slice from being thinned by the rules for 2D.
        padded_skeleton = skeletonize(np.pad(mask[0] if ndim == 2 else mask, 1))
        skeleton = padded_skeleton[(slice(1, -1),) * ndim].reshape(get_box_shape(outer))
        parts.append(np.argwhere(skeleton[get_relative_box(block, outer)]) + get_box_start(block))
    return np.vstack(parts)[:, -ndim:]


def _find_edges(
    coordinates: NDArray[np.intp], spacing: tuple[float, ...]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the (2, edge) pairs of adjacent pixels, indexed in raster order, and the (edge,) distances."""
    shape = coordinates.max(axis=0) + 2  # with an empty line, so that no offset wraps round to a pixel
    strides = [math.prod(shape[axis + 1 :].tolist()) for axis in range(len(shape))]
    keys = np.sort(coordinates @ strides)
    offsets = np.array([step for step in itertools.product((-1, 0, 1), repeat=len(shape)) if step > (0,) * len(shape)])
    edges = []
    for key_offset in offsets @ strides:
        neighbours = np.searchsorted(keys, keys + key_offset).clip(max=len(keys) - 1)
        sources = np.flatnonzero(keys[neighbours] == keys + key_offset)
        edges.append(np.array([sources, neighbours[sources]]))
    lengths = np.repeat(np.linalg.norm(offsets * spacing, axis=1), [part.shape[1] for part in edges])
    return np.hstack(edges), lengths
