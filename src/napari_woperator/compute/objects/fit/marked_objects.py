"""Measuring the objects that strokes mark, so that no threshold of instance splitting removes one."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import expand_box, get_box_shape
from ...dataset.positions import group_by_cell, to_box_coordinates
from ...dataset.sampling import MAX_SAMPLE_COUNT
from ...dataset.training_samples import Patch, TrainingSamples
from ...models.base import Model
from ...runtime.parallel import map_in_threads
from .connected_components import label_strokes, measure_components

MARKED_OBJECT_DTYPE = np.dtype([("target", "i8"), ("pixel_count", "f8"), ("total_log_odds", "f8")])
"""The class index of an object, and lower bounds on its size and on the sum of its log-odds, in working pixels."""

_MIN_FRACTION = 0.8
"""A threshold is at most this fraction of the lowest value of a marked object, which is approximate."""
_MEDIAN_FRACTION = 1 / 3
"""It is also at most this fraction of their median, as unmarked objects of the same kind vary."""
_MAX_STROKE_SIZE = 256
"""Pixels. An object under a larger stroke cannot be a speck, so it needs no prediction."""
_MAX_SIGMA = 8
"""No speck remains after smoothing with this sigma."""
_SEARCH_RADIUS = (4, 12, 12)
"""Objects are measured at least this far from their strokes. Clipping a larger one can only lower a threshold."""
_MAX_HALO = 64
"""Pixels around the strokes that are read. The far tails of coarse features hardly change a speck's log-odds."""
_CELL_SHAPE = (4, 512, 512)
"""Bounds the memory for probabilities."""


class _StrokePatch(NamedTuple):
    patch: Patch
    targets: NDArray[np.uint8]  # of each of its samples
    stroke_ids: NDArray[np.int32]


def limit_threshold(threshold: float, marked_values: NDArray[np.float64]) -> float:
    """Return `threshold`, or less if it is not safely below the `marked_values` of a class's objects."""
    if not len(marked_values):
        return threshold
    limit = min(_MIN_FRACTION * marked_values.min(), _MEDIAN_FRACTION * np.median(marked_values))
    return round(float(min(threshold, limit)), 1)


def get_sufficient_value(threshold: float) -> float:
    """Return the value to which `marked_values` can be clipped without changing the result of `limit_threshold`."""
    return 2 * threshold / _MEDIAN_FRACTION  # a median may be the mean of this and a much lower value


def measure_marked_objects(model: Model, samples: TrainingSamples, max_log_odds: float) -> NDArray[np.void]:
    """Measure the object under each stroke of up to `_MAX_STROKE_SIZE` pixels.

    If `model` gives most pixels of a stroke their label, the stroke marks the strongest connected component under it.
    Specks that a stroke merely crosses are thus not marked.

    Parameters
    ----------
    model : Model
        The pixel classifier that was trained on `samples`.
    samples : TrainingSamples
    max_log_odds : float
        The measurement of an object stops when its total log-odds reach this value.

    Returns
    -------
    (object,) ndarray of MARKED_OBJECT_DTYPE
    """
    is_subsampled = samples.class_counts.sum() > MAX_SAMPLE_COUNT  # masks, whose remaining pixels are not connected
    if is_subsampled or (model.smoothing_sigma or 0) >= _MAX_SIGMA:
        return np.empty(0, MARKED_OBJECT_DTYPE)
    stroke_ids = label_strokes(samples.positions, samples.targets)
    is_small = np.bincount(stroke_ids)[stroke_ids] <= _MAX_STROKE_SIZE
    if not is_small.any():
        return np.empty(0, MARKED_OBJECT_DTYPE)
    samples = samples.select_samples(is_small)
    stroke_ids = stroke_ids[is_small]
    halo = tuple(np.minimum(np.add(model.halo, _SEARCH_RADIUS), _MAX_HALO).tolist())
    patches = []
    for indices in (indices for patch in samples.create_patches(halo) for indices in _group_samples(patch)):
        for patch in samples.select_samples(indices).create_patches(halo, align_to_grid=True):
            patch_indices = indices[patch.sample_indices]
            patches.append(_StrokePatch(patch, samples.targets[patch_indices], stroke_ids[patch_indices]))
    return np.concatenate(map_in_threads(partial(_measure_patch, model, samples, max_log_odds), patches))


def _group_samples(patch: Patch) -> list[NDArray[np.intp]]:
    """Group the sample indices of `patch` by cells of `_CELL_SHAPE`, on a grid that starts at its interior."""
    positions = to_box_coordinates(patch.positions, patch.interior)
    positions = np.pad(positions, ((2, 0), (0, 0)))  # rows for the image and the frame
    return [patch.sample_indices[group] for group in group_by_cell(positions, _CELL_SHAPE)]


def _measure_patch(
    model: Model, samples: TrainingSamples, max_log_odds: float, stroke_patch: _StrokePatch
) -> NDArray[np.void]:
    """Return a record of `MARKED_OBJECT_DTYPE` for each stroke of `stroke_patch` that marks an object."""
    patch, targets, stroke_ids = stroke_patch
    samples.progress(1)
    box = expand_box(patch.interior, _SEARCH_RADIUS, get_box_shape(patch.tile.outer))
    positions = to_box_coordinates(patch.positions, box)
    probabilities = model.predict_probabilities(patch.read(), box, patch.cache)
    pixel_counts, total_log_odds = measure_components(probabilities, positions, targets, max_log_odds)

    has_own_label = pixel_counts > 0
    is_marking = 2 * np.bincount(stroke_ids, has_own_label) > np.bincount(stroke_ids)
    # In this order, the last sample of each stroke lies on its strongest component.
    order = np.lexsort((total_log_odds, stroke_ids))
    last_samples = order[np.diff(stroke_ids[order], append=-1) != 0]
    marking_samples = last_samples[is_marking[stroke_ids[last_samples]]]
    objects = np.empty(len(marking_samples), MARKED_OBJECT_DTYPE)
    objects["target"] = targets[marking_samples]
    objects["pixel_count"] = pixel_counts[marking_samples]
    objects["total_log_odds"] = total_log_odds[marking_samples]
    return objects
