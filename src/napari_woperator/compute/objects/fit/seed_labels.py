"""The training labels of the seed model, which distinguishes the inner part of an object from its boundary."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...data.boxes import Box, expand_box, get_box_shape, get_box_start
from ...data.image import Image
from ...data.sparse_labels import SparseLabels
from .instance_annotations import InstanceAnnotation

_BOUNDARY_LABEL = 1
_SEED_LABEL = 2
_SEED_DEPTH_FRACTION = 0.3
"""A seed is the pixels whose distance from the object's boundary is at least this fraction of the object's maximum,
or of the median maximum of its class in the image if that is less. The centre of an unusually wide object looks like
the rest of its interior, so that a model cannot learn it."""
_MIN_SEED_DEPTH = 1.1
"""Pixels. The outermost layer of an object is not in its seed, unless the object has no other."""
_BOUNDARY_MARGIN = 2
"""The boundary class extends this many pixels outside an object."""
_MAX_Z_SPACING = 1e3
"""Replaces the infinite spacing of a 2D image in SciPy's distance transform."""


def create_seed_labels(
    annotations: Sequence[InstanceAnnotation], image: Image, spacing: Sequence[float]
) -> SparseLabels:
    """Label the seeds and the boundaries of the annotated objects of one image.

    Parameters
    ----------
    annotations : sequence of InstanceAnnotation
    image : Image
    spacing : sequence of float
        The relative pixel size along Z, Y and X, as in `HeightMap.spacing`.

    Returns
    -------
    SparseLabels
        Over the label axes of `image`: 2 on seeds, and 1 on the rest of each object and on a margin around it.
    """
    z_margin = 1 if spacing[0] < _BOUNDARY_MARGIN else 0
    sampling = [min(spacing[0], _MAX_Z_SPACING), *spacing[1:]]
    boundaries = []
    depth_maps = []
    max_depths = defaultdict(list)  # by class id
    for annotation in annotations:
        box = expand_box(annotation.box, (z_margin, _BOUNDARY_MARGIN, _BOUNDARY_MARGIN), image.spatial_shape)
        mask = np.zeros(get_box_shape(box), bool)
        mask[annotation.get_indices(box)] = True
        if mask.all():  # it has no boundary within the image
            continue
        depth = ndimage.distance_transform_edt(mask, sampling=sampling)
        depth_maps.append((annotation, box, depth))
        max_depths[annotation.label].append(depth.max())
        is_near_object = ndimage.distance_transform_edt(~mask, sampling=sampling) <= _BOUNDARY_MARGIN
        boundaries.append(_convert_mask(is_near_object, _BOUNDARY_LABEL, image, annotation.frame, box))
    seeds = []
    for annotation, box, depth in depth_maps:
        reference_depth = min(depth.max(), np.median(max_depths[annotation.label]))
        is_seed = depth >= max(_SEED_DEPTH_FRACTION * reference_depth, min(depth.max(), _MIN_SEED_DEPTH))
        seeds.append(_convert_mask(is_seed, _SEED_LABEL, image, annotation.frame, box))
    return SparseLabels.from_parts(image.label_shape, seeds + boundaries)  # where parts overlap, the first has priority


def _convert_mask(mask: NDArray[np.bool_], label: int, image: Image, frame: int, box: Box) -> SparseLabels:
    """Return labels for `image` that have `label` where `mask`, which covers `box` of `frame`, is true."""
    coordinates = np.argwhere(mask) + get_box_start(box)
    indices_by_axis = dict(zip("ZYX", coordinates.T, strict=True))
    indices_by_axis["T"] = np.full(len(coordinates), frame)
    indices = np.array([indices_by_axis[axis] for axis in image.label_axes])
    return SparseLabels(image.label_shape, indices, np.full(len(coordinates), label, np.uint8))
