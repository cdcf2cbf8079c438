"""Training and segmenting in one blocking call, for scripts."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from inspect import unwrap

from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_woperator import compute

from .layers.axes import get_explicit_axes, set_axis_labels, validate_layer_axes
from .layers.image_adapter import LayerImage, unwrap_layers
from .layers.strokes_layer import read_strokes
from .model.annotations import Annotation
from .model.requests import TrainingRequest, TrainingSettings
from .session import Session


def segment(
    viewer: ViewerModel,
    image_layer: Image | Sequence[Image],
    labels_layer: Labels,
    *,
    method: compute.Method | None = None,
    axes: str | None = None,
    zero_is_class: bool = False,
    seed: int = 0,
) -> compute.Operator:
    """Train on the strokes of one image, and add or update its segmentation and window layers.

    Parameters
    ----------
    viewer : napari.Viewer or ViewerModel
    image_layer : Image or sequence of Image
        One layer, or the channels of one image.
    labels_layer : Labels
        The strokes, aligned with the pixels of the image.
    method : Multiscale, SingleWindow or TwoLevel, optional
        By default, `Multiscale()`.
    axes : str, optional
        The axes of `image_layer`, such as "TYX". Required if neither that layer nor the shape of `labels_layer`
        determines them.
    zero_is_class : bool, optional
        Whether label 0 is a class. By default it marks unlabelled pixels.
    seed : int, optional
        The random seed of training.

    Returns
    -------
    Operator

    Raises
    ------
    InputError
        If the input is invalid. No layer has been changed in that case.
    """
    session = Session.of(viewer)
    layers = unwrap_layers(image_layer)
    labels_layer = unwrap(labels_layer)
    if not all(layer in session.images.open_layers for layer in (*layers, labels_layer)):
        raise compute.InputError("image_layer and labels_layer must be layers of this viewer.")
    first_layer = layers[0]
    if axes is None and labels_layer.ndim < first_layer.ndim and get_explicit_axes(first_layer) is None:
        axes = compute.infer_axes(first_layer.data.shape, labels_layer.data.shape)

    # Train before changing anything, because training validates the input.
    session.images.invalidate_images()
    image = LayerImage(layers, validate_layer_axes(first_layer, axes)) if axes else session.images.get_image(layers)
    annotation = Annotation(image, read_strokes(labels_layer, image.grid))
    settings = TrainingSettings(method or compute.Multiscale(), zero_is_class, seed)
    operator = TrainingRequest((annotation,) if annotation.has_strokes else (), settings).train()

    if axes:
        set_axis_labels(layers, axes)
    annotation = Annotation(session.images.get_image(layers), annotation.strokes)
    _activate_single_image(session, annotation, labels_layer)
    session.project.update_settings(**vars(settings))
    session.trainer.set_operator(operator, TrainingRequest((annotation,), settings))
    session.restore_deleted_results()
    session.status.set_message("")
    if image.is_large:
        session.apply(layers)
    session.wait()
    if session.error:
        raise session.error
    if session.message:
        warnings.warn(session.message, stacklevel=2)
    return session.project.require_operator()


def _activate_single_image(session: Session, annotation: Annotation, labels_layer: Labels) -> None:
    """Activate the image of `annotation`, in a new project unless the current one has just it and `labels_layer`."""
    layers = annotation.image.layers
    contents = [
        (image.image.layers, session.annotation_layers.get_bound_layer(image), image.is_closed)
        for image in session.project.training_images
    ]
    if contents != [(layers, labels_layer, False)]:
        session.lifecycle.start_empty_project()
        session.training_set.add_image(annotation, labels_layer)
    session.training_set.activate_image(layers)
    session.annotation_layers.mark_dirty(session.project.training_images)
    session.brush.raise_layer(labels_layer)
