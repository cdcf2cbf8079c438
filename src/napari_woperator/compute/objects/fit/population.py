"""The objects that splitting from strokes alone finds around the annotations of a class.

They are less reliable than the annotations, but far more numerous, and the user did not choose them.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, create_box_at, get_box_centre, get_box_start
from ...data.image import Image
from ..splitting.height_map import HeightMap
from ..splitting.region_graph import build_graph
from ..splitting.region_merging import merge_fragments
from .instance_annotations import InstanceAnnotation

_MAX_PIXEL_COUNT = 2**19
_MAX_DEPTH = 32
"""Slices. With `_MAX_PIXEL_COUNT`, it bounds the box that is predicted."""


class Population(NamedTuple):
    """The objects in one box of one frame."""

    central_annotation: InstanceAnnotation  # it gives the image, the frame and the class
    box: Box
    labels: NDArray[np.uint32]  # (Z, Y, X) object ids in `box`, from 1
    sizes: NDArray[np.float64]  # in working pixels, indexed by id - 1
    touches_border: NDArray[np.bool_]  # of `box`, indexed by id - 1
    touching_ids: NDArray[np.uint32]  # of the objects that touch another
    covered_ids: list[NDArray[np.uint32]]  # for each annotation that overlaps objects, the id at each shared pixel


def split_population(
    annotations: Sequence[InstanceAnnotation],
    predict_scores: Callable[[int, int, Box], NDArray[np.uint8]],
    height_maps: Sequence[HeightMap],
    image_shapes: Sequence[Shape],
) -> Population:
    """Split the class into objects around one of `annotations`.

    Parameters
    ----------
    annotations : sequence of InstanceAnnotation
        At least one, all of the same class.
    predict_scores : callable
        Returns the (Z, Y, X, 2) object scores for an image index, a frame and a box.
    height_maps : sequence of HeightMap
        For each image, with the parameters that the class has from strokes alone.
    image_shapes : sequence of tuple of int
        The shape of each image along Z, Y and X.
    """
    central = annotations[len(annotations) // 2]
    height_map = height_maps[central.image_index]
    box = _create_box_around(central.box, image_shapes[central.image_index])
    scores = Image(predict_scores(central.image_index, central.frame, box), "ZYXC")
    fragment_labels, graph = build_graph(scores, height_map)
    (object_ids,), objects = merge_fragments(graph, height_map)
    labels = object_ids[fragment_labels]
    same_frame = [
        each for each in annotations if (each.image_index, each.frame) == (central.image_index, central.frame)
    ]
    return Population(
        central_annotation=central,
        box=box,
        labels=labels,
        sizes=objects["pixel_count"] / height_map.pixels_per_working_pixel,
        touches_border=objects["touches_border"],
        touching_ids=find_touching_ids(labels),
        covered_ids=[ids for each in same_frame if len(ids := _get_covered_ids(each, labels, box))],
    )


def estimate_object_sizes(population: Population) -> NDArray[np.float64]:
    """Return the sizes of the complete objects, scaled up if the annotations show that they are only parts."""
    split_ratios = [len(ids) / int(np.bincount(ids).max()) for ids in population.covered_ids]
    return population.sizes[~population.touches_border] * statistics.median(split_ratios or [1])


def find_touching_ids(labels: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return the sorted non-zero `labels` that share a pixel face with another non-zero label."""
    touching_ids = []
    for axis in range(labels.ndim):
        planes = np.moveaxis(labels, axis, 0)
        is_contact = (planes[1:] != planes[:-1]) & (planes[1:] > 0) & (planes[:-1] > 0)
        touching_ids += [planes[1:][is_contact], planes[:-1][is_contact]]
    return np.unique(np.concatenate(touching_ids))


def _create_box_around(object_box: Box, image_shape: Shape) -> Box:
    """Return a box of at most `_MAX_PIXEL_COUNT` pixels in `image_shape`, as nearly as possible around an object."""
    depth = min(image_shape[0], _MAX_DEPTH)
    side = math.isqrt(_MAX_PIXEL_COUNT // depth)
    shape = np.minimum((depth, side, side), image_shape)
    return create_box_at(np.clip(get_box_centre(object_box) - shape // 2, 0, image_shape - shape), shape)


def _get_covered_ids(annotation: InstanceAnnotation, labels: NDArray[np.uint32], box: Box) -> NDArray[np.uint32]:
    """Return the non-zero `labels`, which cover `box`, under the part of `annotation` that lies in `box`."""
    coordinates = annotation.coordinates.T - get_box_start(box)
    is_inside = np.all((coordinates >= 0) & (coordinates < labels.shape), axis=1)
    ids = labels[tuple(coordinates[is_inside].T)]
    return ids[ids > 0]
