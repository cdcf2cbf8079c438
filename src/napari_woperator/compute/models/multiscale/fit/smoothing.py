"""Selecting the smoothing: no more than the held-out error requires, and none that changes confident pixels.

Held-out strokes alone cannot show how much is too much: they lie well inside their objects, where any smoothing helps.
"""

import functools
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ....data.boxes import create_box, expand_box, get_box_start
from ....features.extraction import BlockFeatures
from ....runtime.parallel import map_in_threads
from ..postprocessing import LIGHT_SMOOTHING, NO_SMOOTHING, SIGMAS, classify_logits, iter_score_pyramids
from ..stage import Stage
from ..upsampled_argmax import classify_upsampled
from .calibration_sample import CalibrationSample, PatchLogits, compute_balanced_mean
from .feature_cache import FeatureCache
from .feature_selection import MAX_LEVEL_ERROR, SUFFICIENT_ERROR, FeatureSelection
from .pixel_samples import PixelSamples

MIN_ERROR_BY_SIGMA = {8: SUFFICIENT_ERROR / 2, 16: 2 * SUFFICIENT_ERROR}
"""The held-out error of the selected features that each sigma requires."""
MAX_CONFIDENT_LOSS = 0.02
"""The fraction of the more confident half of each class that twice the selected sigma may change. On textures the
limit is at least the held-out error, because confident pixels are wrong there too."""
MAX_LABEL_LOSS = 0.02
"""The fraction of the labelled pixels that the selected sigma may misclassify. For dense labels it is 0."""
BOX_COUNT = 16
BOX_RADIUS = (0, 16, 31)
"""The number of boxes in which light smoothing is tested, and their radius along Z, Y and X."""


def choose_smoothing(
    sample: CalibrationSample,
    bias: NDArray[np.int16],
    z_spacing: float,
    selection: FeatureSelection,
    is_dense: bool,
) -> int:
    """Return a sigma of 1, 4, 8 or 16 pixels. 4 requires an error without context, and more also an error with it."""
    if selection.local_error <= MAX_LEVEL_ERROR or selection.starts_with_level:
        return 1
    sigmas = [4]
    if selection.local_error > selection.error:  # wide smoothing helps only where wide features do
        sigmas += [sigma for sigma, min_error in MIN_ERROR_BY_SIGMA.items() if selection.error > min_error]
    max_smoothing_index = SIGMAS.index(min(2 * sigmas[-1], max(SIGMAS)))

    def build_pyramids(patch: PatchLogits) -> list[list[NDArray[np.float32]]]:
        return list(iter_score_pyramids(patch.logits + bias[:, None, None, None], max_smoothing_index, z_spacing))

    pyramids_by_patch = map_in_threads(build_pyramids, sample.patches)
    probabilities = sample.compute_grid_probabilities(bias)
    unsmoothed = probabilities.argmax(axis=0)
    confidence = probabilities.max(axis=0)
    is_confident = np.zeros(len(confidence), bool)
    for target in np.unique(unsmoothed):
        is_target = unsmoothed == target
        is_confident[is_target] = confidence[is_target] >= np.median(confidence[is_target])
    label_error = compute_balanced_mean(sample.classify_labelled_pixels(bias) != sample.targets, sample.targets)

    @functools.cache
    def measure_losses(sigma: int) -> tuple[float, float]:
        """Return the fraction of confident pixels that `sigma` changes, and its increase of the error on the labels."""
        level = SIGMAS.index(sigma) - SIGMAS.index(2)
        smoothed = [
            classify_upsampled(np.stack([pyramid[level] for pyramid in pyramids]), patch.logits.shape[1:], level)
            for patch, pyramids in zip(sample.patches, pyramids_by_patch, strict=True)
        ]
        is_changed = sample.get_grid_values(smoothed) != unsmoothed
        smoothed_error = compute_balanced_mean(sample.get_labelled_values(smoothed) != sample.targets, sample.targets)
        return compute_balanced_mean(is_changed[is_confident], unsmoothed[is_confident]), smoothed_error - label_error

    max_confident_loss = max(MAX_CONFIDENT_LOSS, selection.error if selection.is_texture else 0)
    selected_sigma = 1
    for sigma in sigmas:
        confident_loss, _ = measure_losses(min(2 * sigma, max(SIGMAS)))
        if confident_loss > max_confident_loss:
            break
        _, label_loss = measure_losses(sigma)
        if label_loss > _get_max_label_loss(is_dense):
            break
        selected_sigma = sigma
    return selected_sigma


def is_light_smoothing_safe(
    cache: FeatureCache, stage: Stage, bias: NDArray[np.int16], labelled: PixelSamples, is_dense: bool, error: float
) -> bool:
    """Return whether a sigma of 1 preserves the labels. It may erase lines that are one pixel wide.

    `stage` is evaluated at full resolution, in up to `BOX_COUNT` boxes around `labelled` pixels. Smoothing may
    misclassify no more of them than the held-out `error`, which is the most that it can remove.
    """
    centres = labelled.subsample_evenly(BOX_COUNT)
    margin = np.array([[0], [1], [1]])

    def classify_boxes(patch_index: int, features: BlockFeatures) -> list[NDArray[np.uint8]]:
        """Return, for each box, the targets and the unsmoothed and smoothed classes of its labelled pixels."""
        pixels = labelled[labelled.get_patch_slice(patch_index)]
        results = []
        for centre in centres.positions[:, centres.get_patch_slice(patch_index)].T:
            box = expand_box(create_box(centre, centre + 1), BOX_RADIUS, features.shape)
            logits = stage.compute_logits(features, box, half_resolution=False, bias=bias)
            shape = logits.shape[1:]
            positions = pixels.positions - np.array(get_box_start(box))[:, None]
            is_inside = ((positions >= margin) & (positions < np.array(shape)[:, None] - margin)).all(axis=0)
            rows = [pixels.targets[is_inside]]
            for smoothing_index in (NO_SMOOTHING, LIGHT_SMOOTHING):
                rows.append(classify_logits(logits, smoothing_index, 1, shape)[*positions[:, is_inside]])
            results.append(np.array(rows))
        return results

    # The boxes are so small that threads would only compete for the GIL.
    results = chain.from_iterable(cache.map_patches(classify_boxes, np.unique(centres.patch_indices), threads=1))
    targets, unsmoothed, smoothed = np.hstack(list(results))
    loss = compute_balanced_mean(smoothed != targets, targets) - compute_balanced_mean(unsmoothed != targets, targets)
    return loss <= min(_get_max_label_loss(is_dense), error)


def _get_max_label_loss(is_dense: bool) -> float:
    return 0 if is_dense else MAX_LABEL_LOSS
