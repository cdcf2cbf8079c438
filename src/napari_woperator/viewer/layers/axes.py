"""Determining the axes of an image layer from its axis labels, its file, the operator or its shape.

A layer's axes string has one letter of "TZCYX" for each of `layer.ndim`. It excludes the RGB sample axis "S".
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations

from napari.layers import Image

from napari_woperator.compute import InputError
from napari_woperator.compute.data import guess_axes, infer_prediction_axes

from .provenance import get_provenance

_AXIS_BY_LABEL = {"time": "T", "depth": "Z", "plane": "Z", "channel": "C", "row": "Y", "col": "X", "column": "X"}


def list_axes_choices(layer: Image) -> list[str]:
    """Return the common axis orders for a layer with the dimensionality of `layer`."""
    leading_axes = "ZT" if layer.rgb else "ZTC"
    choices = ["".join(axes) + "YX" for axes in permutations(leading_axes, layer.ndim - 2)]
    channel_last_choices = [axes[1:] + "C" for axes in choices if axes.startswith("C")]
    return choices + channel_last_choices


def get_explicit_axes(layer: Image) -> str | None:
    """Return the axes from `layer.axis_labels`, `layer.metadata["axes"]` or the layer's file, in that order.

    A 2D layer defaults to "YX". For any other, the result is None if no source gives valid axes.
    """
    label_axes = "".join(_AXIS_BY_LABEL.get(label.lower(), label.upper()) for label in layer.axis_labels)
    for candidate in (label_axes, str(layer.metadata.get("axes", "")), get_provenance(layer).axes, "YX"):
        axes = candidate.removesuffix("S")
        if is_valid_axes(axes, layer):
            return axes
    return None


def infer_layer_axes(layers: Sequence[Image], training_axes: str | None) -> str:
    """Infer the axes of layers that have no explicit axes.

    Parameters
    ----------
    layers : sequence of Image
        The layers of one image.
    training_axes : str or None
        The axes that the current operator was trained on. If they fit, they take precedence over the shape.

    Raises
    ------
    InputError
        If the shape is ambiguous.
    """
    layer = layers[0]
    shape = layer.data.shape[: layer.ndim]
    has_separate_channels = len(layers) > 1 or layer.rgb
    if training_axes:
        expected_axes = training_axes.replace("S", "")
        if has_separate_channels:
            expected_axes = expected_axes.replace("C", "")
        with suppress(InputError):
            axes = infer_prediction_axes(shape, expected_axes)
            if is_valid_axes(axes, layer):
                return axes
    if has_separate_channels and layer.ndim == 3:
        return "ZYX"
    guessed_axes = guess_axes(shape)
    if not guessed_axes:
        raise InputError(f"Name the axes of “{layer.name}”, of shape {shape}: slices (Z), times (T) or channels (C)?")
    return guessed_axes


def validate_layer_axes(layer: Image, axes: str) -> str:
    """Return `axes` in upper case without an RGB layer's trailing "S". Raise InputError if they do not fit `layer`."""
    axes = axes.upper()
    if layer.rgb:
        axes = axes.removesuffix("S")
    if not is_valid_axes(axes, layer):
        raise InputError(f"The axes {axes} do not fit “{layer.name}”, of shape {layer.data.shape[: layer.ndim]}.")
    return axes


def set_axis_labels(layers: Sequence[Image], axes: str) -> None:
    """Make `axes` the explicit axes of `layers`, by storing them in `axis_labels`, which napari also displays."""
    axis_labels = tuple(validate_layer_axes(layers[0], axes).lower())
    for layer in layers:
        layer.axis_labels = axis_labels


def is_valid_axes(axes: str, layer: Image) -> bool:
    """Return whether `axes` has a distinct, allowed letter for each dimension of `layer`, including Y and X."""
    allowed_axes = set("TZYX" if layer.rgb else "TZCYX")
    return len(axes) == len(set(axes)) == layer.ndim and set("YX") <= set(axes) <= allowed_axes
