"""Pseudo-annotations: objects of the population that show the seed model what a few examples do not."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...data.boxes import get_box_start
from ...inference.tiling import sample_grid_evenly
from .instance_annotations import InstanceAnnotation
from .population import Population, find_touching_ids

SUFFICIENT_TOUCHING_COUNT = 6
"""Pseudo-annotations raise the number of touching objects among the annotations to this count. More would teach the
seed model the errors of splitting from strokes alone."""
SUFFICIENT_COUNT = 10
"""Isolated objects raise the number of annotations to this count."""
_MAX_LOG_SIZE_RATIO = 0.5
"""Relative to the median annotation. Below log(2), it excludes the halves of one object and the union of two."""


def find_touching_objects(population: Population, annotation_sizes: NDArray[np.float64]) -> list[InstanceAnnotation]:
    """Return objects of `population` that have the size of the annotations, and touch another such object.

    A seed model that is trained on isolated objects alone scores any pixel with a wide foreground context as a seed,
    including the contact of two objects. They then share one peak, and no merge model can split them.

    Parameters
    ----------
    population : Population
    annotation_sizes : (annotation,) ndarray of float
        The sizes of all annotations of the class, in working pixels.

    Returns
    -------
    list of InstanceAnnotation
        At most `SUFFICIENT_TOUCHING_COUNT` objects, none of which overlaps an annotation.
    """
    labels = population.labels
    covered_ids = population.covered_ids
    log_size_ratios = np.log(population.sizes / np.median(annotation_sizes))
    is_candidate = np.append(False, (np.abs(log_size_ratios) < _MAX_LOG_SIZE_RATIO) & ~population.touches_border)
    for ids in covered_ids:
        is_candidate[ids] = False
    candidate_ids = find_touching_ids(labels * is_candidate[labels])

    # The annotations in the box of `population` are a sample of all.
    touching_count = sum(np.isin(ids, population.touching_ids).any() for ids in covered_ids)
    touching_fraction = touching_count / max(len(covered_ids), 1)
    missing_count = SUFFICIENT_TOUCHING_COUNT - round(touching_fraction * len(annotation_sizes))
    if missing_count <= 0 or not len(candidate_ids):
        return []
    return _create_annotations(population, candidate_ids[sample_grid_evenly([len(candidate_ids)], missing_count)[:, 0]])


def find_isolated_objects(population: Population, annotation_count: int) -> list[InstanceAnnotation]:
    """Return objects of all sizes in `population` that touch nothing, and so were certainly not split by mistake.

    A seed model that is trained on a few small objects alone finds seeds along the boundaries of the large ones.
    """
    is_candidate = np.append(False, ~population.touches_border)
    for ids in (population.touching_ids, *population.covered_ids):
        is_candidate[ids] = False
    candidate_ids = np.flatnonzero(is_candidate)
    missing_count = SUFFICIENT_COUNT - annotation_count
    if missing_count <= 0 or not len(candidate_ids):
        return []
    sizes = population.sizes[candidate_ids - 1]
    fractions = (np.arange(missing_count) + 0.5) / missing_count
    # Without weights, most of the quantiles could be specks.
    quantiles = np.quantile(sizes, fractions, method="inverted_cdf", weights=np.sqrt(sizes))
    return _create_annotations(population, candidate_ids[(sizes == quantiles[:, None]).argmax(axis=1)])


def _create_annotations(population: Population, selected_ids: NDArray[np.integer]) -> list[InstanceAnnotation]:
    labels = population.labels
    origin = np.array(get_box_start(population.box))[:, None]
    indices_by_id = ndimage.value_indices(labels * np.isin(labels, selected_ids), ignore_value=0)
    template = population.central_annotation
    return [template._replace(coordinates=np.array(indices) + origin) for indices in indices_by_id.values()]
