"""Turning a user's stroke over predicted objects into instance annotations."""

from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..errors import InputError

_MIN_PART_FRACTION = 0.05
"""When an object is split, a part with less than this fraction of its pixels joins the nearest larger part."""


class Correction(StrEnum):
    """What a stroke says about the objects under it."""

    ACCEPT = "accept"  # each is correct as it is
    SPLIT = "split"  # the stroke is a boundary through each
    JOIN = "join"  # together they are one object
    DRAW = "draw"  # the stroke is the outline of an object


def apply_correction(
    correction: Correction, objects: NDArray[np.integer], stroke: NDArray[np.bool_]
) -> NDArray[np.integer]:
    """Return the objects that result from one correction.

    Parameters
    ----------
    correction : Correction
    objects : (Z, Y, X) ndarray of int
        Object ids, and 0 for the background. It must contain all pixels of the objects under `stroke`.
    stroke : (Z, Y, X) ndarray of bool

    Returns
    -------
    (Z, Y, X) ndarray of int
        A distinct non-zero id for each corrected object, and 0 elsewhere.

    Raises
    ------
    InputError
        If `stroke` covers no object, splits none, or is to outline an object in 3D.
    """
    if correction is Correction.DRAW:
        return _fill_outline(stroke)
    object_ids = np.unique(objects[stroke & (objects != 0)])
    if not len(object_ids):
        raise InputError("There is no object there.")
    if correction is Correction.SPLIT:
        return _split_objects(objects, object_ids, stroke)
    mask = np.isin(objects, object_ids)
    if correction is Correction.ACCEPT:
        return objects * mask
    _, component_count = ndimage.label(mask)
    if component_count > 1:
        mask |= stroke
    return mask.astype(int)


def _fill_outline(stroke: NDArray[np.bool_]) -> NDArray[np.integer]:
    if len(stroke) > 1:
        raise InputError(
            "An outline on one slice does not define a 3D object. Paint the object in a Labels layer, and use that "
            "layer as examples."
        )
    labels, _ = ndimage.label(ndimage.binary_fill_holes(stroke[0]))
    return labels[None]


def _split_objects(
    objects: NDArray[np.integer], object_ids: NDArray[np.integer], stroke: NDArray[np.bool_]
) -> NDArray[np.integer]:
    """Label the parts into which `stroke`, extended through all slices, divides each of `object_ids`."""
    boundary = stroke.max(axis=0)
    labels = np.zeros(objects.shape, int)
    for object_id in object_ids:
        parts = _split_mask(objects == object_id, boundary)
        labels += np.where(parts, parts + labels.max(), 0)
    if not labels.any():
        raise InputError("Draw the line all the way across the object.")
    return labels


def _split_mask(mask: NDArray[np.bool_], boundary: NDArray[np.bool_]) -> NDArray[np.integer]:
    """Label the parts of `mask` on each side of a (Y, X) `boundary`, whose pixels join the nearest part.

    The result is all 0 if there are fewer than two parts of `_MIN_PART_FRACTION`.
    """
    parts, _ = ndimage.label(mask & ~boundary)
    pixel_counts = np.bincount(parts.ravel())[1:]
    large_part_ids = 1 + np.flatnonzero(pixel_counts >= _MIN_PART_FRACTION * mask.sum())
    if len(large_part_ids) < 2:
        return np.zeros_like(parts)
    is_unassigned = ~np.isin(parts, large_part_ids)
    nearest = ndimage.distance_transform_edt(is_unassigned, return_distances=False, return_indices=True)
    return parts[tuple(nearest)] * mask
