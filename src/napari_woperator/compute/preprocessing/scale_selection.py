"""Selection of the working scale from the blocks that contain labels.

Downsampling an oversampled image enlarges the receptive field and saves time, but makes boundaries coarser. The finest
detail therefore keeps about one working pixel if only texture separates the classes, and more if there are boundaries.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.cache import Cache
from .detail_size import estimate_detail_size
from .illumination.cells import MIN_OBJECT_PROMINENCE, is_skewed, sample_cells
from .illumination.fit.labelled_blocks import (
    LabelledBlock,
    count_reference_blocks,
    get_intensities,
    get_shared_cache,
)
from .illumination.parameters import COARSE_CELL_SIZE

CANDIDATE_SCALES = (2, 3, 4, 6, 8, 12, 16)
MIN_WORKING_SIZE = 64
"""No image is downsampled to fewer pixels than this along Y or X."""

TEXTURE_DETAIL_PIXELS = 0.95
"""The size of the finest detail in working pixels, if only texture separates the classes."""
INTENSITY_DETAIL_PIXELS = 1.7
"""The same if the classes differ in brightness or colour, or if some regions are smooth."""
BOUNDARY_DETAIL_PIXELS = 3.4
"""The same if the classes have a constant intensity or roughness, or are objects on a background."""

MIN_SMOOTH_REGION_PROMINENCE = 5.0
"""Above this `Cells.prominence`, a texture borders on smooth regions."""
INTENSITY_VARIANCE_FRACTION = 0.5
"""Classes differ in brightness if more than this fraction of the intensity variance is between classes."""
TEXTURE_VARIANCE_FRACTION = 1 / 3
"""Only below this fraction is texture all that separates them. Crowded objects of varied brightness lie above it."""
CONSTANT_VARIANCE_FRACTION = 0.72
"""Above this fraction for intensity or roughness, classes are uniform, so boundaries are their only detail."""
MIN_CONTRAST_RATIO = 0.85
"""The fraction of class contrast that downsampling must preserve. This detects thin structures that noise hides in the
spectrum."""
MAX_MERGED_FRACTION = 0.05
"""The maximum fraction of a class's labelled pixels that may share a working pixel with those of another class."""

_CROSS_OFFSETS = np.array([(0, 0), (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
"""The four neighbours, and the centre with double weight."""
_GRID_OFFSETS = np.mgrid[-2:3, -2:3].reshape(2, -1).T
_MAX_VARIANCE_SAMPLES = 1024


class _ClassVariances(NamedTuple):
    between: float
    within: float

    @property
    def between_fraction(self) -> float:
        return self.between / (self.between + self.within or 1)


def choose_scale(blocks: Sequence[LabelledBlock], is_rgb: bool) -> int:
    """Return the downsampling factor: 1 or one of `CANDIDATE_SCALES`. The channel with the finest detail limits it.

    Parameters
    ----------
    blocks : sequence of LabelledBlock
        Blocks of the training images with their labels, at scale 1.
    is_rgb : bool
        Whether the channels are red, green and blue.
    """
    max_scale = min(min(block.pixels.shape[2:]) for block in blocks) / MIN_WORKING_SIZE
    has_signal = False
    for channel, planes in enumerate(get_intensities(blocks, is_rgb)):
        if max_scale < CANDIDATE_SCALES[0]:
            return 1
        channel_limit = _estimate_max_scale(planes, blocks, is_rgb, get_shared_cache(blocks).get_namespace(channel))
        if channel_limit is None:
            continue
        has_signal = True
        candidates = _list_scales_descending(min(max_scale, channel_limit))
        max_scale = next((scale for scale in candidates if _is_contrast_preserved(planes, blocks, scale)), 1)
    if not has_signal:
        return 1
    return next((scale for scale in _list_scales_descending(max_scale) if _is_label_layout_preserved(blocks, scale)), 1)


def _list_scales_descending(max_scale: float) -> list[int]:
    return [scale for scale in reversed(CANDIDATE_SCALES) if scale <= max_scale]


def _estimate_max_scale(
    planes: Sequence[np.ndarray], blocks: Sequence[LabelledBlock], is_rgb: bool, cache: Cache
) -> float | None:
    """Return the largest scale that preserves the detail in one channel's `planes`; None if they are pure noise."""
    detail_size = cache.get_or_compute("detail", lambda: estimate_detail_size(planes))
    if detail_size is None:
        return None
    if detail_size < CANDIDATE_SCALES[0] * TEXTURE_DETAIL_PIXELS:
        return 1
    max_scale = _estimate_scale_for_specimen(planes, blocks, is_rgb, detail_size, cache)
    if max_scale >= CANDIDATE_SCALES[0] and _are_classes_uniform(planes, blocks, detail_size):
        return detail_size / BOUNDARY_DETAIL_PIXELS
    return max_scale


def _estimate_scale_for_specimen(
    planes: Sequence[np.ndarray], blocks: Sequence[LabelledBlock], is_rgb: bool, detail_size: float, cache: Cache
) -> float:
    """Return the scale at which `detail_size` has the working pixels that objects, intensities or textures need."""
    step = max(round(detail_size / 4), 1)
    all_cells = cache.get_or_compute(
        "cells", lambda: [sample_cells(plane[None, ::step, ::step], False, COARSE_CELL_SIZE) for plane in planes]
    )
    structured_cells = [cells for cells in all_cells if cells and cells.structure_count]
    between_fraction = _compute_class_variances(planes, blocks, _get_mean_offsets(detail_size)).between_fraction
    differs_in_intensity = between_fraction > INTENSITY_VARIANCE_FRACTION

    object_block_count = sum(
        is_skewed(cells.level) and (cells.prominence > MIN_OBJECT_PROMINENCE or differs_in_intensity)
        for cells in structured_cells
    )
    if 2 * object_block_count > len(structured_cells):
        return detail_size / BOUNDARY_DETAIL_PIXELS
    smooth_block_count = sum(cells.prominence > MIN_SMOOTH_REGION_PROMINENCE for cells in structured_cells)
    if is_rgb or differs_in_intensity or 2 * smooth_block_count > len(structured_cells):
        return detail_size / INTENSITY_DETAIL_PIXELS
    if between_fraction > TEXTURE_VARIANCE_FRACTION:
        return max(detail_size / INTENSITY_DETAIL_PIXELS, CANDIDATE_SCALES[0])
    return detail_size / TEXTURE_DETAIL_PIXELS


def _are_classes_uniform(planes: Sequence[np.ndarray], blocks: Sequence[LabelledBlock], detail_size: float) -> bool:
    """Return whether the local mean or the local roughness alone separates the interiors of the strokes."""
    blocks = [_erode_strokes(block) for block in blocks]
    deviation_offsets = np.rint(_GRID_OFFSETS * detail_size).astype(int)
    return any(
        _compute_class_variances(planes, blocks, offsets, measure).between_fraction > CONSTANT_VARIANCE_FRACTION
        for offsets, measure in (
            (_get_mean_offsets(detail_size), _measure_mean),
            (deviation_offsets, _measure_log_deviation),
        )
    )


def _erode_strokes(block: LabelledBlock) -> LabelledBlock:
    """Remove the outer pixels of the strokes, which may overshoot an edge, unless nothing of a class would remain."""
    labels = np.zeros(np.add(block.pixels.shape[2:], 2), np.uint8)
    labels[*block.positions + 1] = block.targets + 1
    rows, columns = block.positions[:, None] + 1 + _CROSS_OFFSETS.T[..., None]
    is_retained = (labels[rows, columns] == block.targets + 1).all(axis=0)
    is_retained |= np.bincount(block.targets, is_retained)[block.targets] == 0
    return replace(block, positions=block.positions[:, is_retained], targets=block.targets[is_retained])


def _get_mean_offsets(detail_size: float) -> NDArray[np.integer]:
    """Return the offsets of a local mean. Averaging over the finest detail reduces the noise within the classes."""
    return np.rint(_GRID_OFFSETS * detail_size / 8).astype(int)


def _measure_mean(neighbourhoods: NDArray[np.float64]) -> NDArray[np.float64]:
    return neighbourhoods.mean(axis=1)


def _measure_log_deviation(neighbourhoods: NDArray[np.float64]) -> NDArray[np.float64]:
    deviations = neighbourhoods.std(axis=1)
    return np.log(deviations + (deviations.mean() / 100 or 1))


def _compute_class_variances(
    planes: Sequence[np.ndarray],
    blocks: Sequence[LabelledBlock],
    offsets: NDArray[np.integer],
    measure: Callable[[NDArray[np.float64]], NDArray[np.float64]] = _measure_mean,
) -> _ClassVariances:
    """Return the variances of `measure`, which reduces the values at the (n, 2) `offsets` from each labelled pixel.

    Classes are compared within each block, as exposures may differ, except that the reference blocks are pooled.
    """
    samples = []
    for plane, block in zip(planes, blocks, strict=True):
        step = len(block.targets) // _MAX_VARIANCE_SAMPLES + 1
        neighbours = np.clip(block.positions.T[::step, None] + offsets, 0, np.subtract(plane.shape, 1))
        rows, columns = np.moveaxis(neighbours, -1, 0)
        neighbourhoods = plane[rows, columns].astype(float)
        centres = plane[*block.positions[:, ::step], None]
        values = measure(np.where(np.isfinite(neighbourhoods), neighbourhoods, centres))
        samples.append(np.array([values, block.targets[::step]]))
    reference_count = count_reference_blocks(blocks)
    samples[:reference_count] = [np.hstack(samples[:reference_count])]
    between_variance = 0.0
    within_variance = 0.0
    for values, targets in samples:
        values_by_class = [values[targets == target] for target in np.unique(targets)]
        if len(values_by_class) > 1:
            between_variance += float(np.var([class_values.mean() for class_values in values_by_class]))
            within_variance += float(np.mean([class_values.var() for class_values in values_by_class]))
    return _ClassVariances(between_variance, within_variance)


def _is_contrast_preserved(planes: Sequence[np.ndarray], blocks: Sequence[LabelledBlock], scale: int) -> bool:
    """Return whether averaging over `scale` pixels preserves the contrast between classes, if they have any."""
    between_variance, within_variance = _compute_class_variances(planes, blocks, np.zeros((1, 2), int))
    if between_variance < within_variance / 10:
        return True
    averaged_variance, _ = _compute_class_variances(planes, blocks, _CROSS_OFFSETS * (scale // 2))
    return averaged_variance > MIN_CONTRAST_RATIO**2 * between_variance


def _is_label_layout_preserved(blocks: Sequence[LabelledBlock], scale: int) -> bool:
    """Return whether adjacent labels of different classes stay in separate working pixels at `scale`."""
    is_merged = []
    for block in blocks:
        working_pixels = np.ravel_multi_index(tuple(block.positions // scale), block.pixels.shape[2:])
        working_targets = np.zeros(working_pixels.max() + 1, np.uint8)
        working_targets[working_pixels] = block.targets
        is_merged.append(working_targets[working_pixels] != block.targets)
    targets = np.concatenate([block.targets for block in blocks])
    merged_counts = np.bincount(targets, np.concatenate(is_merged))
    return bool((merged_counts <= MAX_MERGED_FRACTION * np.bincount(targets)).all())
