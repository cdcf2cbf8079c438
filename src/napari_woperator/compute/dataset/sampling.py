"""Extraction and subsampling of labelled pixels, in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array
from ..data.boxes import get_full_box, split_box
from ..data.image import Image
from ..data.sparse_labels import SparseLabels
from ..errors import InputError, TooFewClassesError
from ..inference.tiling import choose_tile_shape
from ..runtime.progress import ProgressCallback
from ..settings import MAX_CLASSES, MAX_ID

MAX_SAMPLE_COUNT = 2**21
RARE_CLASS_SAMPLE_COUNT = 2000
"""Subsampling to `MAX_SAMPLE_COUNT` leaves each class this many samples in expectation, if it has that many."""
MIN_CLASS_SAMPLE_COUNT = 16
"""The same for subsampling to a requested fraction, so that no class is left without samples."""
_MAX_BLOCK_PIXELS = 2**22


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """The sampled labelled pixels of several images, in raster order.

    Attributes
    ----------
    class_ids : (k,) ndarray of int
        The label ids, ascending.
    class_counts : (k,) ndarray of int
        The number of labelled pixels of each class before subsampling.
    positions : (5, n) ndarray of int
        The image index, T, Z, Y and X of each pixel.
    targets : (n,) ndarray of uint8
        The class of each pixel, as an index into `class_ids`.
    """

    class_ids: NDArray[np.int64]
    class_counts: NDArray[np.int64]
    positions: NDArray[np.intp]
    targets: NDArray[np.uint8]


def validate_label_ids(values: np.ndarray) -> NDArray[np.int64]:
    """Convert `values` of any real dtype to int64, or raise `InputError` unless all are integers from 0 to `MAX_ID`."""
    if values.dtype.kind not in "buif":
        raise InputError(f"Labels must be whole numbers, not {values.dtype}.")
    if values.dtype.kind == "f":
        is_fractional = values != np.floor(values)
        if is_fractional.any():
            raise InputError(f"Labels must be whole numbers; these include {values[is_fractional][0]}.")
    for extreme in (values.min(initial=0).item(), values.max(initial=0).item()):
        if not 0 <= extreme <= MAX_ID:
            raise InputError(f"Label ids range from 0 to {MAX_ID}; these include {extreme}.")
    return values.astype(np.int64)


def sample_labels(
    images: Sequence[Image],
    labels: Sequence[Array],
    zero_is_class: bool,
    fraction: float,
    seed: int,
    progress: ProgressCallback,
) -> LabelledPixels:
    """Draw a random sample of the labelled pixels. It is the same for dense, chunked and sparse labels.

    Parameters
    ----------
    images : sequence of Image
    labels : sequence of array
        One array of shape `image.label_shape` for each image.
    zero_is_class : bool
        If false, 0 means unlabelled.
    fraction : float
        The probability of sampling a pixel. It is reduced to meet `MAX_SAMPLE_COUNT`, and raised for rare classes.
    seed : int
    progress : callable
        Called with 0 for each block, so that it can cancel.

    Returns
    -------
    LabelledPixels
    """
    class_ids, class_counts = _count_classes(images, labels, zero_is_class, progress)
    min_sample_counts = np.maximum(fraction * np.minimum(RARE_CLASS_SAMPLE_COUNT, class_counts), MIN_CLASS_SAMPLE_COUNT)
    probabilities = np.maximum(min(fraction, MAX_SAMPLE_COUNT / class_counts.sum()), min_sample_counts / class_counts)

    positions = []
    targets = []
    for image_index, (image, image_labels) in enumerate(zip(images, labels, strict=True)):
        index_parts = []
        target_parts = []
        for block_indices, block_ids in _iter_labelled_pixels(image, image_labels, zero_is_class):
            progress(0)
            block_targets = np.searchsorted(class_ids, block_ids)
            is_sampled = _hash_to_uniform(block_indices, seed, image_index) < probabilities[block_targets]
            index_parts.append(block_indices[is_sampled])
            target_parts.append(block_targets[is_sampled])
        flat_indices = np.concatenate(index_parts)
        order = np.argsort(flat_indices, kind="stable")
        coordinates = np.unravel_index(flat_indices[order], (image.size("T"), *image.spatial_shape))
        positions.append([np.full(len(order), image_index), *coordinates])
        targets.append(np.concatenate(target_parts)[order].astype(np.uint8))
    return LabelledPixels(class_ids, class_counts, np.concatenate(positions, axis=1), np.concatenate(targets))


def _count_classes(
    images: Sequence[Image], labels: Sequence[Array], zero_is_class: bool, progress: ProgressCallback
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sorted class ids and their pixel counts. Raise unless there are 2 to `MAX_CLASSES` classes."""
    pixel_counts: Counter[int] = Counter()
    for image, image_labels in zip(images, labels, strict=True):
        for _, ids in _iter_labelled_pixels(image, image_labels, zero_is_class):
            progress(0)
            block_ids, block_counts = np.unique_counts(ids)
            pixel_counts.update(dict(zip(block_ids.tolist(), block_counts.tolist(), strict=True)))
            if len(pixel_counts) > MAX_CLASSES:
                raise InputError(
                    f"The labels contain at least {len(pixel_counts)} different ids; the limit is {MAX_CLASSES} "
                    "classes. If this is an instance mask, with an id for each object, give all objects of a kind one "
                    "id."
                )
    class_ids = sorted(pixel_counts)
    if not class_ids:
        raise TooFewClassesError("There are no strokes yet: paint at least two classes.")
    if len(class_ids) == 1:
        message = f"The labels hold only one class, {class_ids[0]}: paint a second one."
        if zero_is_class:
            raise TooFewClassesError(message)
        hint = "If this is a mask whose 0 is background, choose zero_is_class (0 is a class)."
        raise TooFewClassesError(f"{message} {hint}", parameter="zero_is_class")
    return np.array(class_ids), np.array([pixel_counts[class_id] for class_id in class_ids])


def _iter_labelled_pixels(
    image: Image, labels: Array, zero_is_class: bool
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.int64]]]:
    """Yield, block by block, the flat (T, Z, Y, X) indices of the labelled pixels and their ids."""
    frame_count = image.size("T")
    depth, height, width = image.spatial_shape
    # With `zero_is_class`, the pixels that sparse labels omit are labelled too, so they are read as a dense array.
    if isinstance(labels, SparseLabels) and not zero_is_class:
        indices_by_axis = dict(zip(image.label_axes, labels.indices.astype(np.intp), strict=True))
        coordinates = [indices_by_axis.get(axis, np.zeros(len(labels.ids), int)) for axis in "TZYX"]
        flat_indices = np.ravel_multi_index(coordinates, (frame_count, depth, height, width))
        is_labelled = labels.ids != 0
        yield flat_indices[is_labelled], validate_label_ids(labels.ids[is_labelled])
        return

    label_image = Image(labels, image.label_axes)
    block_shape = choose_tile_shape(image.spatial_shape, (0, 1, 1), _MAX_BLOCK_PIXELS)
    for frame in range(frame_count):
        for box in split_box(get_full_box(image.spatial_shape), block_shape):
            z_slice, y_slice, x_slice = box
            block = label_image.read(frame, box)[0]
            block_indices = np.arange(block.size) if zero_is_class else np.flatnonzero(block != 0)
            z, y = np.ogrid[z_slice, y_slice]
            row_starts = ((frame * depth + z) * height + y).ravel() * width + x_slice.start
            rows = block_indices // block.shape[2]
            columns = block_indices - rows * block.shape[2]
            yield row_starts[rows] + columns, validate_label_ids(block.ravel()[block_indices])


def _hash_to_uniform(flat_indices: NDArray[np.intp], seed: int, image_index: int) -> NDArray[np.float64]:
    """Return a pseudo-random number in [0, 1) for each pixel, from a multiply-xorshift hash of its position."""
    salt, *multipliers = np.random.SeedSequence([seed, image_index]).generate_state(3, np.uint64) | np.uint64(1)
    hashes = flat_indices.astype(np.uint64) + salt
    for multiplier in multipliers:
        hashes *= multiplier
        hashes ^= hashes >> np.uint64(32)
    return (hashes >> np.uint64(11)) / 2.0**53
