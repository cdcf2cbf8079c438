"""Fitting instance splitting: speck thresholds from strokes, and a seed model and thresholds from example objects."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...data.axes import rearrange_axes
from ...data.boxes import Box, get_box_shape
from ...dataset.builder import TrainingData
from ...models.base import Model
from ...models.multiscale.fit.pipeline import fit_multiscale
from ...operator import Operator
from ...settings import Multiscale
from ..scores import SCORE_COUNT
from ..splitting.height_map import HeightMap
from ..splitting.parameters import CONNECTED_COMPONENTS, STROKE_WATERSHED_PARAMETERS, WatershedParameters
from .instance_annotations import InstanceAnnotation
from .marked_objects import get_sufficient_value, limit_threshold, measure_marked_objects
from .merge_prior import ObjectSizes
from .population import estimate_object_sizes, split_population
from .pseudo_annotations import find_isolated_objects, find_touching_objects
from .seed_labels import create_seed_labels
from .watershed_search import fit_watershed_parameters

_SEED_METHOD = Multiscale(smoothing=1, capacity=2, class_shares="labels")
_SEED_MODEL_PROGRESS = (0.4, 0.7)
_SEARCH_PROGRESS = 0.8
"""The completed fractions of training that are reported during these steps."""


def fit_object_model(operator: Operator, data: TrainingData, annotations: Sequence[InstanceAnnotation]) -> Operator:
    """Add the parameters of instance splitting to a trained pixel classifier.

    Parameters
    ----------
    operator : Operator
    data : TrainingData
        What `operator` was trained on.
    annotations : sequence of InstanceAnnotation
        May be empty.

    Returns
    -------
    Operator
        A copy with watershed parameters for each class, and with a seed model if there are `annotations`.
    """
    samples = data.samples.with_progress_range(0, _SEED_MODEL_PROGRESS[0] if annotations else 1)
    default_threshold = STROKE_WATERSHED_PARAMETERS.min_total_log_odds
    # Only the fit to annotations uses the sizes of the objects.
    max_log_odds = math.inf if annotations else get_sufficient_value(default_threshold)
    marked_objects = measure_marked_objects(operator.model, samples, max_log_odds)
    parameters = {}
    marked_sizes = {}
    for target, label in enumerate(operator.ids):
        class_objects = marked_objects[marked_objects["target"] == target]
        threshold = limit_threshold(default_threshold, class_objects["total_log_odds"])
        parameters[label] = STROKE_WATERSHED_PARAMETERS.model_copy(update={"min_total_log_odds": threshold})
        marked_sizes[label] = class_objects["pixel_count"]
    operator = operator.replace_fields(watershed_parameters=parameters)
    if not annotations:
        return operator
    return _fit_annotated_classes(operator, data, annotations, marked_sizes)


def _fit_seed_model(operator: Operator, data: TrainingData, annotations: Sequence[InstanceAnnotation]) -> Model:
    """Train one seed model on the annotations of all classes."""
    seed_labels = []
    for image_index, image in enumerate(data.images):
        image_annotations = [annotation for annotation in annotations if annotation.image_index == image_index]
        spacing = operator.create_height_map(image, CONNECTED_COMPONENTS).spacing
        seed_labels.append(create_seed_labels(image_annotations, image, spacing))
    return fit_multiscale(data.create_samples(seed_labels).with_progress_range(*_SEED_MODEL_PROGRESS), _SEED_METHOD)


def _fit_annotated_classes(
    operator: Operator,
    data: TrainingData,
    annotations: Sequence[InstanceAnnotation],
    marked_sizes: Mapping[int, NDArray[np.float64]],
) -> Operator:
    """Return a copy of `operator` with a seed model, and fitted parameters for each class that has `annotations`."""
    annotations_by_label = {
        label: [annotation for annotation in annotations if annotation.label == label]
        for label in sorted({annotation.label for annotation in annotations})
    }
    image_shapes = [image.spatial_shape for image in data.images]
    seed_annotations = list(annotations)
    sizes_by_label = {}
    for label, class_annotations in annotations_by_label.items():
        data.samples.progress(_SEED_MODEL_PROGRESS[0])
        height_maps = [operator.create_height_map(image, operator.watershed_parameters[label]) for image in data.images]
        predict_scores = partial(_predict_scores, operator, data, label)
        population = split_population(class_annotations, predict_scores, height_maps, image_shapes)
        pixel_counts = np.array([each.coordinates.shape[1] for each in class_annotations])
        sizes = pixel_counts / [height_maps[each.image_index].pixels_per_working_pixel for each in class_annotations]
        sizes_by_label[label] = ObjectSizes(sizes, marked_sizes[label], estimate_object_sizes(population))
        seed_annotations += find_touching_objects(population, sizes) + find_isolated_objects(population, len(sizes))
    # Seed scores are predicted only for classes with a non-zero `seed_weight`.
    seed_operator = operator.replace_fields(
        seed_model=_fit_seed_model(operator, data, seed_annotations),
        watershed_parameters=dict.fromkeys(annotations_by_label, WatershedParameters(seed_weight=1)),
    )

    def predict_seeded_scores(label: int, image_index: int, frame: int, box: Box) -> NDArray[np.uint8]:
        data.samples.progress(_SEARCH_PROGRESS)
        return _predict_scores(seed_operator, data, label, image_index, frame, box)

    def create_height_map(image_index: int, parameters: WatershedParameters) -> HeightMap:
        return operator.create_height_map(data.images[image_index], parameters)

    fitted = {
        label: fit_watershed_parameters(
            class_annotations,
            operator.watershed_parameters[label],
            sizes_by_label[label],
            partial(predict_seeded_scores, label),
            create_height_map,
            image_shapes,
        )
        for label, class_annotations in annotations_by_label.items()
    }
    return seed_operator.replace_fields(watershed_parameters=operator.watershed_parameters | fitted)


def _predict_scores(
    operator: Operator, data: TrainingData, label: int, image_index: int, frame: int, box: Box
) -> NDArray[np.uint8]:
    """Return the (Z, Y, X, 2) object scores of the class `label` in `box` of one frame of a training image."""
    image = data.images[image_index]
    slices = dict(zip("TZYX", (slice(frame, frame + 1), *box), strict=True))
    region = tuple(slices[axis] for axis in image.label_axes)
    scores = np.empty((*get_box_shape(region), SCORE_COUNT), np.uint8)
    operator.predict_object_scores(image, label, region=region, out=scores, report=lambda _: None)
    return rearrange_axes(scores, image.label_axes + "C", "ZYXC")
