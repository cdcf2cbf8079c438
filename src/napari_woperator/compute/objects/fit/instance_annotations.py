"""Reading example objects: complete instances that the user has annotated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, create_box, get_box_start
from ...data.image import Array, Image, as_array
from ...data.sparse_labels import SparseLabels
from ...dataset.sampling import validate_label_ids
from ...errors import InputError
from ...inference.tiling import sample_grid_evenly
from ..frames import FrameArray

MAX_ANNOTATION_COUNT = 400
"""A larger set is subsampled evenly over the images."""


class InstanceAnnotation(NamedTuple):
    """All pixels of one object in one frame."""

    image_index: int
    frame: int
    coordinates: NDArray[np.int64]  # (3, pixel): along Z, Y and X
    label: int  # the id of its class

    @property
    def box(self) -> Box:
        """The bounding box along Z, Y and X."""
        return create_box(self.coordinates.min(axis=1), self.coordinates.max(axis=1) + 1)

    def get_indices(self, box: Box) -> tuple[NDArray[np.int64], ...]:
        """Return the index that selects the object's pixels from a (Z, Y, X) array that covers `box`."""
        return tuple(values - start for values, start in zip(self.coordinates, get_box_start(box), strict=True))


def extract_instance_annotations(
    images: Sequence[Image], labels: Sequence[Array], masks: Sequence[Array | None]
) -> list[InstanceAnnotation]:
    """Return an annotation for each id in each frame of `masks`, up to `MAX_ANNOTATION_COUNT`.

    Parameters
    ----------
    images : sequence of Image
    labels : sequence of array
        The class ids of each image. An object's class is the most common non-zero id under it.
    masks : sequence of array or None
        The object ids of each image, over its label axes, or None if it has no example objects.

    Raises
    ------
    InputError
        If `masks` has the wrong length, one of them has the wrong shape, or an object covers no labelled pixel.
    """
    if len(masks) != len(images):
        raise InputError(
            f"objects must have one entry for each of the {len(images)} images, got {len(masks)}. Give None for an "
            "image without example objects."
        )
    annotations = []
    for image_index, (image, mask) in enumerate(zip(images, masks, strict=True)):
        if mask is not None:
            annotations += _split_instances(as_array(mask), image, image_index)
    if not annotations:
        return []
    selected = [annotations[index] for (index,) in sample_grid_evenly([len(annotations)], MAX_ANNOTATION_COUNT)]
    return [_assign_class(each, labels[each.image_index], images[each.image_index].label_axes) for each in selected]


def _split_instances(mask: Array, image: Image, image_index: int) -> list[InstanceAnnotation]:
    """Return the objects of `mask`, ordered by frame and then by id. Their `label` is still 0."""
    if tuple(mask.shape) != image.label_shape:
        raise InputError(f"objects must have the shape of the labels, {image.label_shape}, got {tuple(mask.shape)}.")
    pixels = SparseLabels.of(mask)
    object_ids = validate_label_ids(pixels.ids)
    if not len(object_ids):
        return []
    indices_by_axis = dict(zip(image.label_axes, pixels.indices, strict=True))
    zeros = np.zeros(len(object_ids), np.int64)
    frames = indices_by_axis.get("T", zeros)
    coordinates = np.array([indices_by_axis.get(axis, zeros) for axis in "ZYX"], np.int64)
    order = np.lexsort((object_ids, frames))
    is_new_object = (np.diff(object_ids[order]) != 0) | (np.diff(frames[order]) != 0)
    return [
        InstanceAnnotation(image_index, int(frames[indices[0]]), coordinates[:, indices], label=0)
        for indices in np.split(order, np.flatnonzero(is_new_object) + 1)
    ]


def _assign_class(annotation: InstanceAnnotation, labels: Array, axes: str) -> InstanceAnnotation:
    box = annotation.box
    values = FrameArray(labels, axes).read(annotation.frame, box)[annotation.get_indices(box)]
    class_ids, counts = np.unique_counts(values[values != 0])
    if not len(class_ids):
        _, y, x = annotation.coordinates[:, 0]
        raise InputError(
            f"The example object at y={y}, x={x} has no label under it, so its class is unknown. Label at least one of "
            "its pixels."
        )
    return annotation._replace(label=int(class_ids[counts.argmax()]))
