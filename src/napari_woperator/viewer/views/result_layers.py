"""Layers as views of the results in the project model."""

from __future__ import annotations

from dataclasses import dataclass
from inspect import unwrap
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_woperator.compute import InputError
from napari_woperator.compute.data import get_box_start

from ..layers.events import LayerChange, ViewerEvents
from ..layers.image_adapter import LayerImage, get_full_resolution_data
from ..layers.open_layers import OpenLayers
from ..layers.transform import set_layer_transform
from ..model.project import ProjectModel
from ..model.requests import OperatorOrigin
from ..model.results import Result, ResultKey, ResultKind
from .rendering import can_update_layer, create_result_layer, update_result_layer

OUTDATED_SUFFIX = " (outdated)"
EDITED_SUFFIX = " (edited)"
_KINDS_BELOW_WINDOW = (ResultKind.SEGMENTATION, ResultKind.PREVIEW, ResultKind.TEST)
"""These go under the window layer, whichever of their tasks finishes first."""


@dataclass
class _Binding:
    """The layer of a result, and the name that it has unless the user renames it."""

    layer: Layer
    default_name: str


class ResultLayers:
    """Keeps one layer for each result, and reports to the model when the user edits, renames or deletes it."""

    def __init__(
        self, viewer: ViewerModel, events: ViewerEvents, open_layers: OpenLayers, project: ProjectModel
    ) -> None:
        self._viewer = viewer
        self._open_layers = open_layers
        self._project = project
        self._results = project.results
        self._bindings: dict[Result, _Binding] = {}
        self._results.added.connect(self._add_layer)
        self._results.updated.connect(self._update_layer)
        self._results.removed.connect(self._remove_layer)
        self._results.transferred.connect(self._mark_edited)
        events.layer_changed.connect(self._on_layer_changed)
        open_layers.closed.connect(self._on_layer_closed)

    def get_layer(self, result: Result) -> Layer:
        """Return the layer of `result`, which must be in the model."""
        return self._bindings[result].layer

    def find_layer(self, key: ResultKey) -> Layer | None:
        """Return the open layer of the result with `key`, if there is one."""
        result = self._results.find_result(key)
        return self.get_layer(result) if result else None

    def list_layers(self, image_layer: Image) -> list[Layer]:
        """Return the open result layers of the image `image_layer`."""
        return [self.get_layer(result) for result in self._results.list_results(image_layer=image_layer)]

    def find_result(self, layer: Layer) -> Result | None:
        """Return the result that `layer` displays, if any."""
        layer = unwrap(layer)
        return next((result for result, binding in self._bindings.items() if binding.layer is layer), None)

    def is_managed(self, layer: Layer) -> bool:
        """Return whether `layer` displays a result that does not belong to the user."""
        result = self.find_result(layer)
        return result is not None and not result.is_user_owned

    def require_current(self, layer: Layer, kind: ResultKind) -> Result:
        """Return the result of `layer`. Raise `InputError` unless it is current and of `kind`."""
        is_segmentation = kind is ResultKind.SEGMENTATION
        result = self.find_result(layer)
        if result is None or result.kind != kind:
            button = "Apply" if is_segmentation else "Measure objects"
            raise InputError(f"“{layer.name}” is not a whole image's {kind} layer; {button} makes one.")
        if self._results.is_outdated(result, self._project.expected_origin):
            remedy = "train, and apply the operator" if is_segmentation else "measure the objects"
            raise InputError(f"“{_strip_outdated(layer.name)}” is outdated: {remedy} again.")
        return result

    def show_instead_of(self, result: Result, *hidden_kinds: ResultKind) -> None:
        """Hide the other results of the image that are of `hidden_kinds`, and show `result` if any was visible.

        Otherwise `result` keeps its visibility, which the user may have set.
        """
        for other in self._results.list_results(*hidden_kinds, image_layer=result.key.image_layer):
            other_layer = self.get_layer(other)
            is_other_set = None not in (result.key.name, other.key.name) and other.key.name != result.key.name
            if other_layer.visible and not (other.is_user_owned or is_other_set):
                self.get_layer(result).visible = True
                other_layer.visible = False

    def move_above_image(self, image: LayerImage) -> None:
        """Move the result layers of a reopened `image` directly above it."""
        layers = self._viewer.layers
        indices = sorted(map(layers.index, self.list_layers(image.layer)))
        layers.move_multiple(indices, max(map(layers.index, image.layers)) + 1)

    def update_names(self, expected_origin: OperatorOrigin, pending_layer: Image | None) -> None:
        """Add or remove `OUTDATED_SUFFIX`. It is not added for the image `pending_layer`, whose results are due."""
        for result in self._results.list_results():
            layer = self.get_layer(result)
            if not self._results.is_outdated(result, expected_origin):
                layer.name = _strip_outdated(layer.name)
            elif result.key.image_layer is not pending_layer and OUTDATED_SUFFIX not in layer.name:
                layer.name += OUTDATED_SUFFIX

    def _add_layer(self, result: Result) -> None:
        """Insert a layer directly above the image and its other results."""
        image = result.request.image
        name = _get_default_name(result)
        layer = create_result_layer(result, name, _get_transform(result))
        layer.visible = any(channel.visible for channel in image.layers)
        other_results = [other for other in self._results.list_results(image_layer=image.layer) if other is not result]
        window_layer = None
        if result.kind in _KINDS_BELOW_WINDOW:
            window_layer = self.find_layer(ResultKey(image.layer, ResultKind.WINDOW))
        self._bindings[result] = _Binding(layer, name)
        lower_layers = [*image.layers, *map(self.get_layer, other_results)]
        self._open_layers.insert_layer(layer, image.layer, above=lower_layers, below=window_layer)
        result.name = layer.name

    def _update_layer(self, result: Result) -> None:
        transform = _get_transform(result)
        if not can_update_layer(self.get_layer(result), result, transform):
            self._remove_layer(result)
            self._add_layer(result)
            return
        binding = self._bindings.pop(result)  # Unbound, the events of this update are not taken for edits.
        layer = binding.layer
        default_name = _get_default_name(result)
        try:
            update_result_layer(layer, result, transform)
        finally:
            self._bindings[result] = _Binding(layer, default_name)
        name = _strip_outdated(layer.name)
        layer.name = default_name if name == binding.default_name else name
        result.name = layer.name

    def _remove_layer(self, result: Result) -> None:
        self._open_layers.close_layer(self._bindings.pop(result).layer)

    def _mark_edited(self, result: Result) -> None:
        layer = self.get_layer(result)
        layer.name = _strip_outdated(layer.name) + EDITED_SUFFIX

    def _on_layer_closed(self, layer: Layer) -> None:
        result = self.find_result(layer)
        if result is not None:
            result.is_dismissed = True
        self._results.discard_dismissed(only_of_closed_images=True)

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        for result, binding in list(self._bindings.items()):
            image = result.request.image
            if layer is binding.layer:
                self._record_change(result, layer, change)
            elif change is LayerChange.TRANSFORM and layer is image.layer and not image.has_replaced_data():
                set_layer_transform(binding.layer, _get_transform(result))

    def _record_change(self, result: Result, layer: Layer, change: LayerChange) -> None:
        if change is LayerChange.INSERTED:
            result.is_dismissed = False
        elif change is LayerChange.RENAMED:
            result.name = layer.name
        elif result.has_labels and change is LayerChange.DATA:
            result.record_edit(get_full_resolution_data(layer))
            self._project.notify_changed()
        elif result.has_labels and (
            change is LayerChange.PAINT or (change is LayerChange.REFRESH and result.edit_count)
        ):
            result.record_edit()
            self._project.notify_changed()


def _get_default_name(result: Result) -> str:
    return f"{result.key.image_layer.name} {result.data.title or result.kind}"


def _get_transform(result: Result) -> dict[str, Any]:
    return result.request.image.grid.get_layer_transform(get_box_start(result.data.box))


def _strip_outdated(name: str) -> str:
    return name.replace(OUTDATED_SUFFIX, "")
