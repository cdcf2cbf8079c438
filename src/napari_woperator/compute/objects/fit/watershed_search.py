"""Finding the watershed parameters that best reproduce the instance annotations of one class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from ...data.boxes import Box, Shape, expand_box, get_bounding_box, get_box_shape
from ...data.image import Image
from ...dataset.training_samples import group_by_cell
from ..splitting.height_map import HeightMap
from ..splitting.parameters import MergeModel, WatershedParameters
from ..splitting.region_graph import build_graph
from ..splitting.region_merging import merge_fragments
from .instance_annotations import InstanceAnnotation
from .marked_objects import limit_threshold
from .merge_prior import ObjectSizes, compute_seeded_fraction, create_merge_model, estimate_min_size

_MAX_SEED_WEIGHT = 0.77
_BIAS_OFFSETS = np.arange(-8, 13, 1.0)
"""The candidates for adding to the bias of the merge model."""
_OFFSET_PRIOR_SCALE = 1.5
"""Of the Laplace prior over `_BIAS_OFFSETS`."""
_MODEL_LOG_PRIORS = np.array([0.0, -3.0])
"""For the merge model with and without its shape features. Objects that consist of round lobes need the latter."""
_SCORE_NOISE = 0.027
_ANNOTATION_NOISE = 0.05
"""A candidate is e times as probable if its mean score is higher by `_SCORE_NOISE` plus `_ANNOTATION_NOISE` divided by
the number of annotations. The first term remains because the models were trained on them, which biases all scores."""
_OBJECT_COST = 0.25
"""In units of IoU. Splitting small parts off an annotated object lowers F1, but hardly lowers its best IoU."""
_CELL_SHAPE = (64, 1024, 1024)
"""Annotations that start in the same cell of this grid share one prediction."""


def fit_watershed_parameters(
    annotations: Sequence[InstanceAnnotation],
    initial: WatershedParameters,
    sizes: ObjectSizes,
    predict_scores: Callable[[int, int, Box], NDArray[np.uint8]],
    create_height_map: Callable[[int, WatershedParameters], HeightMap],
    image_shapes: Sequence[Shape],
) -> WatershedParameters:
    """Add the seed term and `sizes` to `initial`, and fit the bias of its merge model to `annotations`.

    The more annotations there are, the more the seed score replaces the class's log-odds in the height. The bias is a
    posterior median: where many candidates reproduce the annotations, it lies just inside their range.

    Parameters
    ----------
    annotations : sequence of InstanceAnnotation
        At least one, all of the same class.
    initial : WatershedParameters
        The parameters that the class has from strokes alone.
    sizes : ObjectSizes
        `min_size` stays below those of the annotations and of the marked objects.
    predict_scores : callable
        Returns the (Z, Y, X, 2) object scores for an image index, a frame and a box.
    create_height_map : callable
        Returns the height map for an image index and parameters.
    image_shapes : sequence of tuple of int
        The shape of each image along Z, Y and X.
    """
    ndim = create_height_map(annotations[0].image_index, initial).ndim
    median_width = np.median(sizes.annotated) ** (1 / ndim)
    seed_weight = compute_seeded_fraction(len(annotations)) * _MAX_SEED_WEIGHT
    min_size = limit_threshold(estimate_min_size(sizes.annotated), np.append(sizes.marked, sizes.annotated))
    model = create_merge_model(sizes)
    base = initial.model_copy(
        update={
            "seed_weight": seed_weight,
            "log_odds_weight": initial.log_odds_weight - seed_weight,
            "sigma": float(np.clip(median_width / 20, 1, 3)),
            "min_fragment_size": min_size,
            "min_size": min_size,
        }
    )

    models = [model, _remove_shape_features(model)]
    candidates = [_create_candidate(base, each, offset) for each in models for offset in _BIAS_OFFSETS.tolist()]
    totals = np.zeros((2, len(candidates)))
    for group, box in _group_annotations(annotations, image_shapes):
        image_index = group[0].image_index
        object_scores = Image(predict_scores(image_index, group[0].frame, box), "ZYXC")
        totals += _evaluate_candidates(object_scores, group, box, create_height_map(image_index, base), candidates)
    total_ious, object_counts = totals.reshape(2, len(models), -1)

    log_prior = -np.abs(_BIAS_OFFSETS) / _OFFSET_PRIOR_SCALE
    total_noise = _SCORE_NOISE * len(annotations) + _ANNOTATION_NOISE
    log_posterior = log_prior + (total_ious - _OBJECT_COST * object_counts) / total_noise
    # The shape features are removed only to join lobes. As a means to split more, that would shatter long objects.
    log_posterior[1, object_counts[1] >= object_counts[0, _BIAS_OFFSETS == 0]] = -np.inf
    model_index = int(np.argmax(special.logsumexp(log_posterior, axis=1) + _MODEL_LOG_PRIORS))
    posterior = special.softmax(log_posterior[model_index])
    median_offset = float(np.interp(0.5, np.cumsum(posterior) - posterior / 2, _BIAS_OFFSETS))
    return _create_candidate(base, models[model_index], median_offset)


def _remove_shape_features(model: MergeModel) -> MergeModel:
    """Return a copy with only the weights of the separation and of the union's size, and no bias."""
    retained_names = ("separation", "union_size", "median_size", "log_size_deviation")
    return model.model_copy(update={name: 0.0 for name, _ in model if name not in retained_names})


def _create_candidate(base: WatershedParameters, model: MergeModel, bias_offset: float) -> WatershedParameters:
    model = model.model_copy(update={"bias": round(model.bias + bias_offset, 2)})
    return base.model_copy(update={"merge_model": model})


def _group_annotations(
    annotations: Sequence[InstanceAnnotation], image_shapes: Sequence[Shape]
) -> Iterator[tuple[list[InstanceAnnotation], Box]]:
    """Yield groups of nearby annotations in one frame, each with a box that also covers their neighbouring objects."""
    positions = np.array([(each.image_index, each.frame, *each.coordinates[:, 0]) for each in annotations]).T
    for indices in group_by_cell(positions, _CELL_SHAPE):
        group = [annotations[index] for index in indices]
        boxes = [expand_box(each.box, get_box_shape(each.box), image_shapes[each.image_index]) for each in group]
        yield group, get_bounding_box(boxes)


def _evaluate_candidates(
    object_scores: Image,
    annotations: Sequence[InstanceAnnotation],
    box: Box,
    height_map: HeightMap,
    candidates: Sequence[WatershedParameters],
) -> NDArray[np.float64]:
    """Return, for each of `candidates`, the sum of the annotations' best IoUs and the number of objects they cover.

    The result is (2, candidate), for the `object_scores` in `box`. An object counts by the fraction of it that lies
    within `annotations`, so unannotated objects have no effect.
    """
    labels, graph = build_graph(object_scores, height_map)
    # One entry for each pair of an annotation and a fragment that overlap.
    overlaps = [np.unique_counts(labels[annotation.get_indices(box)]) for annotation in annotations]
    fragment_labels = np.concatenate([overlap.values for overlap in overlaps])
    pixel_counts = np.concatenate([overlap.counts for overlap in overlaps])
    annotation_indices = np.repeat(np.arange(len(annotations)), [len(overlap.values) for overlap in overlaps])
    annotation_sizes = np.bincount(annotation_indices, pixel_counts)

    results = []
    for candidate in candidates:
        (object_ids,), objects = merge_fragments(graph, replace(height_map, parameters=candidate))
        contingency = sparse.csr_array(
            (pixel_counts, (annotation_indices, object_ids[fragment_labels])), (len(annotations), len(objects) + 1)
        )
        intersections = contingency[:, 1:].tocoo()  # without the background
        object_sizes = objects["pixel_count"][intersections.col]
        ious = intersections.data / (annotation_sizes[intersections.row] + object_sizes - intersections.data)
        best_ious = np.zeros(len(annotations))
        np.maximum.at(best_ious, intersections.row, ious)
        covered_object_count = np.sum(intersections.data / object_sizes)
        results.append((best_ious.sum(), covered_object_count))
    return np.transpose(results)
