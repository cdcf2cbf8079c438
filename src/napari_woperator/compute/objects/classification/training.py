"""From clicks or strokes on objects to an object classifier."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...data.arrays import Array
from ...data.boxes import create_box
from ...data.image import ImageLike, as_array
from ...data.sparse_labels import SparseLabels
from ...dataset.sampling import validate_label_ids
from ...dataset.validation import match_images_to_labels
from ...errors import InputError, TooFewClassesError
from ...runtime.blas import single_threaded_blas
from ...runtime.progress import ProgressCallback, create_subrange_callback
from ...settings import MAX_CLASSES
from .classifier import FeatureScaling, ObjectClassifier, standardise_features
from .discriminant import compute_class_means, fit_discriminant
from .features import ObjectFeatures, extract_object_features
from .settings import FeatureSettings

_MAX_Z_SCORE = 3
"""Features are clipped here. Differences among outliers, such as objects at the image border, would otherwise
outweigh the features that vary among ordinary objects."""
_READ_BLOCK_SIZE = 512
"""Labelled pixels within one square of this size share a read of the objects."""


def train_object_classifier(
    image: ImageLike | Sequence[ImageLike],
    objects: Array | Sequence[Array],
    labels: Array | Sequence[Array],
    *,
    axes: str | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
) -> ObjectClassifier:
    """Learn classes of objects from a few labelled ones.

    Parameters
    ----------
    image : array or Image, or a list of them
        NumPy, zarr or dask, of any size. The channels of the first are used.
    objects : array of int, or a list of them
        Object ids over the label axes of each image, from any tool. 0 is the background.
    labels : array or SparseLabels, or a list of them
        Clicks or strokes on objects, with the shape of `objects`. 0 is unlabelled. An object has the class of most of
        its labelled pixels, and labels on the background are ignored.
    axes : str, optional
        The letters T, Z, C, Y, X and S. Needed only where the shapes do not determine them, as in a movie.
    threads : int, optional
        By default, one for each core.
    progress : callable, optional
        Receives the completed fraction, from any thread. Raise from it to cancel.

    Raises
    ------
    TooFewClassesError
        If objects of fewer than two classes are labelled.
    InputError
        If the arguments do not fit each other.
    """
    images, label_arrays = match_images_to_labels(image, labels, axes, None)
    object_arrays = [as_array(item) for item in (objects if isinstance(objects, list | tuple) else [objects])]
    if len(object_arrays) != len(images):
        raise InputError(f"There are {len(images)} images and {len(object_arrays)} object arrays: each needs one.")
    settings = FeatureSettings.from_image(images[0])
    features = []
    object_labels = []
    for index, (source, object_array, label_array) in enumerate(zip(images, object_arrays, label_arrays, strict=True)):
        image_progress = create_subrange_callback(progress, index / len(images), (index + 1) / len(images))
        features.append(
            extract_object_features(source, object_array, settings, threads=threads, progress=image_progress)
        )
        object_labels.append(find_object_labels(features[-1], object_array, label_array))
    return fit_object_classifier(features, object_labels)


def find_object_labels(features: ObjectFeatures, objects: Array, labels: Array) -> NDArray[np.int64]:
    """Return, for each row of `features`, the class of most of the object's labelled pixels, or 0 if it has none.

    Parameters
    ----------
    features : ObjectFeatures
    objects : array of int
        The array that `features` were extracted from. It is read only around the labelled pixels.
    labels : array or SparseLabels
        With the shape of `objects`. Of classes with equally many pixels on an object, the smallest id counts.
    """
    if tuple(labels.shape) != tuple(objects.shape):
        raise InputError(f"labels must have the shape of objects, {tuple(objects.shape)}, got {tuple(labels.shape)}.")
    pixels = SparseLabels.of(labels)
    class_ids = validate_label_ids(pixels.ids)
    object_ids = _read_pixels(objects, features.label_axes, pixels.indices)
    frames = pixels.indices[features.label_axes.index("T")] if "T" in features.label_axes else np.zeros_like(object_ids)
    is_on_object = (object_ids != 0) & (class_ids != 0)
    votes, counts = np.unique(
        np.column_stack([frames, object_ids, class_ids])[is_on_object], axis=0, return_counts=True
    )

    object_labels = np.zeros(len(features.object_ids), np.int64)
    for frame, object_id, class_id in votes[np.lexsort((-votes[:, 2], counts))].tolist():  # the majority comes last
        start, stop = np.searchsorted(features.frames, [frame, frame + 1])
        row = start + np.searchsorted(features.object_ids[start:stop], object_id)
        if row == stop or features.object_ids[row] != object_id:
            raise InputError(f"Object {object_id} of frame {frame} has no features: extract them again from objects.")
        object_labels[row] = class_id
    return object_labels


@single_threaded_blas
def fit_object_classifier(features: Sequence[ObjectFeatures], object_labels: Sequence[ArrayLike]) -> ObjectClassifier:
    """Fit a classifier to features that have been extracted already.

    Parameters
    ----------
    features : sequence of ObjectFeatures
        One for each image, all with the same settings.
    object_labels : sequence of (object,) array of int
        For each of `features`, the class id of each row, or 0 if it is unlabelled.

    Raises
    ------
    TooFewClassesError
        If objects of fewer than two classes are labelled.
    """
    label_arrays = [validate_label_ids(np.asarray(item)) for item in object_labels]
    expected_shapes = [item.object_ids.shape for item in features]
    if not features or [item.shape for item in label_arrays] != expected_shapes:
        raise InputError(f"object_labels needs one array for each image, with the shapes {expected_shapes}.")
    if any(item.settings != features[0].settings for item in features):
        raise InputError("The features of all images must be extracted with the same settings.")
    labels = np.concatenate(label_arrays)
    class_ids, targets = np.unique_inverse(labels[labels != 0])
    if len(class_ids) < 2:
        raise TooFewClassesError(f"Label objects of at least two classes; the labelled objects have {len(class_ids)}.")
    if len(class_ids) > MAX_CLASSES:
        raise InputError(f"The labelled objects have {len(class_ids)} classes; the limit is {MAX_CLASSES}.")

    values = np.vstack([item.values for item in features])
    scalings = tuple(map(_fit_scaling, features[0].names, values.T))
    samples = standardise_features(values[labels != 0], scalings)
    discriminant = fit_discriminant(samples, targets)
    # These terms add up to the squared Mahalanobis distances of the class means from their centre. A feature that
    # only corrects another has a negative one.
    means = compute_class_means(samples, targets)
    contributions = np.maximum(((means - means.mean(axis=0)).T * discriminant.weights).sum(axis=1), 0)
    return ObjectClassifier(
        settings=features[0].settings,
        class_ids=class_ids.tolist(),
        scalings=scalings,
        weights=discriminant.weights.tolist(),
        biases=discriminant.biases.tolist(),
        importances=(contributions / (contributions.sum() or 1)).tolist(),
    )


def _fit_scaling(name: str, values: NDArray[np.float64]) -> FeatureScaling:
    finite_values = values[np.isfinite(values)]
    if not len(finite_values) or np.allclose(finite_values, finite_values[0], rtol=1e-9, atol=0):
        return FeatureScaling(name=name, mean=0, deviation=1, minimum=0, maximum=0)  # always standardises to 0
    mean = finite_values.mean()
    deviation = finite_values.std()
    return FeatureScaling(
        name=name,
        mean=mean,
        deviation=deviation,
        minimum=max(finite_values.min(), mean - _MAX_Z_SCORE * deviation),
        maximum=min(finite_values.max(), mean + _MAX_Z_SCORE * deviation),
    )


def _read_pixels(array: Array, axes: str, indices: np.ndarray) -> NDArray[np.int64]:
    """Return the values of `array`, which may be lazy, at the (ndim, pixel) `indices`."""
    if isinstance(array, np.ndarray):
        return array[tuple(indices)].astype(np.int64)
    block_shape = [_READ_BLOCK_SIZE if axis in "YX" else 1 for axis in axes]
    blocks, block_indices = np.unique(indices.T // block_shape, axis=0, return_inverse=True)
    values = np.zeros(indices.shape[1], np.int64)
    for block_index in range(len(blocks)):
        is_in_block = block_indices == block_index
        coordinates = indices[:, is_in_block]
        starts = coordinates.min(axis=1)
        block = np.asarray(array[create_box(starts, coordinates.max(axis=1) + 1)])
        values[is_in_block] = block[tuple(coordinates - starts[:, None])]
    return values
