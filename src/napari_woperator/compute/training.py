"""Training of an operator from images and labels, and cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .data.arrays import Array
from .data.image import ImageLike
from .dataset.builder import TrainingData, build_training_data
from .errors import InputError
from .evaluation import Evaluation, evaluate
from .objects.fit.instance_annotations import InstanceAnnotation, extract_instance_annotations
from .objects.fit.pipeline import fit_object_model
from .operator import Operator
from .registry import METHOD_SPECS
from .runtime.blas import single_threaded_blas
from .runtime.cache import Cache
from .runtime.progress import ProgressCallback
from .runtime.rng import create_rng
from .serialisation.record import OperatorRecord
from .settings import Method, Multiscale

FOLD_COUNT = 3
_PIXEL_MODEL_PROGRESS = 0.4
"""With example objects, the progress fraction at which the pixel model is complete."""


@single_threaded_blas
def train(
    image: ImageLike | Sequence[ImageLike],
    labels: Array | Sequence[Array],
    *,
    method: Method | None = None,
    axes: str | None = None,
    spacing: tuple[float, ...] | None = None,
    seed: int = 0,
    zero_is_class: bool = False,
    objects: Array | Sequence[Array | None] | None = None,
    progress: ProgressCallback | None = None,
) -> Operator:
    """Train an operator on labelled pixels.

    Parameters
    ----------
    image : array or Image, or a list of them
        NumPy, zarr or dask. Only the neighbourhoods of the labelled pixels and a sample of bounded size are read.
    labels : array or SparseLabels, or a list of them
        Integer class ids, with the shape of the image without its C and S axes. 0 means unlabelled.
    method : Multiscale, SingleWindow or TwoLevel, optional
        By default, `Multiscale()`.
    axes : str, optional
        One of the letters T, Z, C, Y, X and S for each axis of `image`. By default, they are inferred from the shapes.
    spacing : tuple of float, optional
        The pixel size along (Z,) Y and X. Windows adapt to it, and images are resampled to the coarsest pixel size.
    seed : int
        The same input and seed give the same operator.
    zero_is_class : bool
        If true, the labels are dense and 0 is a class.
    objects : array or SparseLabels, or a list of them, optional
        Complete example objects, with the shape of `labels` and a distinct id for each object; 0 means unlabelled. The
        class of an object is the most frequent value of `labels` within it.
    progress : callable, optional
        Called with the completed fraction, from any thread. It may raise an exception to cancel.

    Returns
    -------
    Operator

    Raises
    ------
    InputError
        If an argument is invalid. `TooFewClassesError` if the labels contain fewer than two classes.
    """
    method = method or Multiscale()
    with Cache.create_temporary() as cache:
        data = build_training_data(image, labels, method, axes, spacing, seed, zero_is_class, progress, cache)
        return _fit_operator(*_add_example_objects(data, objects), method, zero_is_class)


def _fit_operator(
    data: TrainingData, annotations: Sequence[InstanceAnnotation], method: Method, zero_is_class: bool
) -> Operator:
    """Fit the pixel model of `method`, and then the parameters of instance splitting."""
    samples = data.samples.with_progress_range(0, _PIXEL_MODEL_PROGRESS if annotations else 1)
    fit_model = METHOD_SPECS[method.name].load_fit_function()
    record = OperatorRecord(
        ids=tuple(data.class_ids.tolist()),
        axes=data.reference_image.axes,
        input_channel_names=data.reference_image.channel_names,
        input_channel_selection=data.reference_image.channel_selection,
        spacing=data.pixel_size.spacing,
        unit=data.pixel_size.unit,
        method=method,
        seed=samples.seed,
        zero_is_class=zero_is_class,
        scale=data.scale,
        blended_slice_count=samples.images[0].z_blend_radius,
        normalisation=samples.images[0].normalisation,
        model=fit_model(samples, method),
    )
    operator = fit_object_model(Operator(record), data, annotations)
    data.samples.progress(1)
    return operator


@single_threaded_blas
def estimate_accuracy(
    image: ImageLike | Sequence[ImageLike],
    labels: Array | Sequence[Array],
    *,
    method: Method | None = None,
    axes: str | None = None,
    spacing: tuple[float, ...] | None = None,
    seed: int = 0,
    zero_is_class: bool = False,
    objects: Array | Sequence[Array | None] | None = None,
    progress: ProgressCallback | None = None,
) -> Evaluation:
    """Estimate the accuracy of `train` by three-fold cross-validation over spatial blocks of the labelled pixels.

    The parameters are those of `train`. Strokes usually cover unambiguous pixels, so the accuracy on a complete image
    is usually lower.

    Returns
    -------
    Evaluation
        The held-out predictions of all folds, pooled.
    """
    method = method or Multiscale()
    with Cache.create_temporary() as cache:
        data = build_training_data(image, labels, method, axes, spacing, seed, zero_is_class, progress, cache)
        data, _ = _add_example_objects(data, objects)
        return _cross_validate(data, method)


def _cross_validate(data: TrainingData, method: Method) -> Evaluation:
    """Return the pooled evaluation of `FOLD_COUNT` models, each on the fold that it was not trained on."""
    folds = data.samples.assign_folds(FOLD_COUNT)
    for class_index, class_id in enumerate(data.class_ids):
        if len(np.unique(folds[data.samples.targets == class_index])) < 2:
            raise InputError(f"Class {class_id} has too few labelled pixels to hold some out: paint more of it.")
    fit_model = METHOD_SPECS[method.name].load_fit_function()

    def evaluate_fold(fold: int) -> Evaluation:
        samples = data.samples.with_progress_range(fold / FOLD_COUNT, (fold + 1) / FOLD_COUNT)
        held_out = samples.select_samples(folds == fold)
        model = fit_model(samples.select_samples(folds != fold), method)
        predicted = held_out.predict_classes(model)
        return evaluate(data.class_ids[predicted], data.class_ids[held_out.targets], zero_is_class=True)

    first, *others = map(evaluate_fold, np.unique(folds).tolist())
    return sum(others, first)


def warm_up_kernels() -> None:
    """Compile the default method's kernels, or load them from the disk cache, by running it on a small image."""
    image = create_rng(0).random((48, 48)).astype(np.float32)
    labels = np.diag(np.repeat([1, 0, 2], 16))
    operator = train(image, labels, spacing=(1, 1))
    operator.predict(image)
    operator.predict_proba(image)
    # A different spacing also runs the kernels for resampling and sharpening.
    operator.predict(image, spacing=(2, 2), report=lambda message: None)


def _add_example_objects(
    data: TrainingData, objects: Array | Sequence[Array | None] | None
) -> tuple[TrainingData, list[InstanceAnnotation]]:
    """Extract the annotations in the `objects` argument of `train`, and set `has_example_objects` if there are any."""
    if objects is None:
        return data, []
    masks: Sequence[Any] = objects if isinstance(objects, list | tuple) else [objects]
    annotations = extract_instance_annotations(data.images, data.labels, masks)
    samples = replace(data.samples, has_example_objects=bool(annotations))
    return data._replace(samples=samples), annotations
