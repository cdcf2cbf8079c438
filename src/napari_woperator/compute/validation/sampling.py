"""Sampling validation points, stratified by predicted class."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array
from ..data.boxes import Index, get_box_start
from ..errors import InputError
from ..runtime.progress import ProgressCallback, create_subrange_callback
from ..runtime.rng import RandomState, create_rng
from .pixel_access import Block, iter_counted_blocks, list_segmentations
from .sample import Design, Stratum, ValidationPoint, ValidationSample


def sample_validation_points(
    segmentations: Array | Sequence[Array], point_count: int, *, seed: int = 0
) -> NDArray[np.int64]:
    """Sample pixels for a person to label, from which `estimate_class_fractions` corrects the class fractions.

    Parameters
    ----------
    segmentations : array of int or sequence of them
        Class ids, with the same number of axes in each. They may be lazy. Label 0 is never sampled.
    point_count : int
        At least the number of predicted classes, and at most the number of non-zero pixels.
    seed : int, optional

    Returns
    -------
    (point, 1 + ndim) array of int
        The image index and the coordinates of each point.
    """
    segmentations = list_segmentations(segmentations)
    dimension_counts = sorted({len(segmentation.shape) for segmentation in segmentations})
    if len(dimension_counts) > 1:
        raise InputError(f"segmentations must have the same number of axes, got {dimension_counts}")
    sample = extend_validation_sample(ValidationSample(), segmentations, point_count, seed=seed)
    return np.array([(point.image_index, *point.coordinates) for point in sample.points], np.int64)


def extend_validation_sample(
    sample: ValidationSample,
    segmentations: Array | Sequence[Array],
    point_count: int,
    *,
    seed: int = 0,
    zero_is_class: bool = False,
    progress: ProgressCallback | None = None,
) -> ValidationSample:
    """Return `sample` with `point_count` more points, stratified by the classes of `segmentations`.

    Parameters
    ----------
    sample : ValidationSample
        It may be empty, or come from other segmentations of the same images.
    segmentations : array of int or sequence of them
        Class ids, with any number of axes. They may be lazy.
    point_count : int
        At least the number of predicted classes, and at most the number of pixels that can be sampled.
    seed : int, optional
        It is combined with the size of `sample`, so that each extension is independent.
    zero_is_class : bool, optional
        Whether to sample label 0. By default it marks pixels outside the region of interest.
    progress : callable, optional
        Called with the completed fraction. It may raise to cancel.
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a non-negative integer, got {seed!r}")
    segmentations = list_segmentations(segmentations)
    blocks = list(iter_counted_blocks(segmentations, zero_is_class, create_subrange_callback(progress, 0, 0.5)))
    design = create_design(blocks)
    pixel_count = design.pixel_count
    if not isinstance(point_count, Integral) or not len(design.strata) <= point_count <= pixel_count:
        raise InputError(
            f"point_count must be an integer from {len(design.strata)} (the classes) to {pixel_count} (the pixels), "
            f"got {point_count!r}"
        )
    if sample.designs and (expected := sample.designs[0].pixel_count) != pixel_count:
        raise InputError(f"segmentations have {pixel_count} classified pixels, but the sample has {expected}")

    rng = create_rng(int(seed) + (len(sample.points) << 64))
    strata = _allocate_points(design, point_count, rng)
    counts = Counter(strata)
    ranks = {stratum.label: _sample_ranks(stratum.pixel_count, counts[stratum.label], rng) for stratum in design.strata}
    pixels = _locate_ranks(segmentations, blocks, ranks, create_subrange_callback(progress, 0.5, 1))
    for stratum_pixels in pixels.values():
        rng.shuffle(stratum_pixels)

    designs = sample.designs if design in sample.designs else (*sample.designs, design)
    points = list(sample.points)
    for label in strata:
        image_index, coordinates = pixels[label].pop()
        points.append(
            ValidationPoint(
                image_index=image_index, coordinates=coordinates, design_index=designs.index(design), stratum=label
            )
        )
    return ValidationSample(designs=designs, points=tuple(points))


def create_design(blocks: Iterable[Block]) -> Design:
    """Return a stratum for each class of `blocks`, in ascending order."""
    pixel_counts: Counter[int] = Counter()
    for block in blocks:
        pixel_counts.update(block.pixel_counts)
    if not pixel_counts:
        raise InputError("segmentations contain no pixel with a non-zero label")
    strata = tuple(Stratum(label=label, pixel_count=count) for label, count in sorted(pixel_counts.items()))
    return Design(strata=strata)


def _allocate_points(design: Design, point_count: int, rng: RandomState) -> list[int]:
    """Return the stratum of each point: at least one each, and otherwise in proportion to the root of its size.

    That is a compromise between proportional allocation, which is best for accuracy, and equal allocation, which is
    best for rare classes. The order is random, so that it does not reveal the prediction.
    """
    queue = [(0.0, index, 0) for index in range(len(design.strata))]
    strata = []
    for _ in range(point_count):
        _, index, count = heapq.heappop(queue)
        stratum = design.strata[index]
        strata.append(stratum.label)
        count += 1
        if count < stratum.pixel_count:
            heapq.heappush(queue, ((count + 0.5) / math.sqrt(stratum.pixel_count), index, count))  # Sainte-Laguë
    # The first points cover every stratum, so that an estimate exists early.
    first_strata, other_strata = np.split(np.array(strata), [len(design.strata)])
    return [*rng.permutation(first_strata).tolist(), *rng.permutation(other_strata).tolist()]


def _sample_ranks(pixel_count: int, point_count: int, rng: RandomState) -> NDArray[np.int64]:
    """Return distinct ascending ranks below `pixel_count`, each with probability `point_count / pixel_count`.

    One comes from each of `point_count` intervals, which spreads the points over images, frames and rows. The
    intervals differ in length by one, and a random cyclic shift equalises the probabilities.
    """
    edges = np.array([index * pixel_count // point_count for index in range(point_count + 1)], np.int64)
    shift = rng.randint(pixel_count, dtype=np.int64)
    return np.sort((rng.randint(edges[:-1], edges[1:], dtype=np.int64) + shift) % pixel_count)


def _locate_ranks(
    segmentations: Sequence[Array],
    blocks: Sequence[Block],
    ranks: dict[int, NDArray[np.int64]],
    progress: ProgressCallback,
) -> dict[int, list[tuple[int, Index]]]:
    """Return, by class id, the image index and coordinates of the pixels that have `ranks` within that class."""
    pixels: dict[int, list[tuple[int, Index]]] = {label: [] for label in ranks}
    offsets: Counter[int] = Counter()
    for block_index, block in enumerate(blocks):
        progress(block_index / len(blocks))
        labels = None
        for label, pixel_count in block.pixel_counts.items():
            start, stop = np.searchsorted(ranks[label], [offsets[label], offsets[label] + pixel_count])
            if start < stop:
                if labels is None:
                    labels = np.asarray(segmentations[block.image_index][block.box])
                flat_indices = np.flatnonzero(labels == label)[ranks[label][start:stop] - offsets[label]]
                coordinates = np.transpose(np.unravel_index(flat_indices, labels.shape)) + get_box_start(block.box)
                pixels[label] += [(block.image_index, tuple(row)) for row in coordinates.tolist()]
        offsets.update(block.pixel_counts)
    return pixels
