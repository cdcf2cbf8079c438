"""The open layers: those in napari's layer list, and those that are detached to keep the list short."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import count
from weakref import WeakKeyDictionary

from napari.components import ViewerModel
from napari.layers import Image, Layer
from psygnal import Signal

from .events import LayerChange, ViewerEvents


class OpenLayers:
    """A container of the listed and the detached layers.

    A detached layer keeps its data, style and undo history, and is owned by the first layer of its image. Only
    `Navigation` decides what is detached. Other code adds and closes layers here without knowing which are.
    """

    closed = Signal(Layer)
    """A layer has been closed, as opposed to detached."""

    def __init__(self, viewer: ViewerModel, events: ViewerEvents) -> None:
        self._layer_list = viewer.layers
        self._owners: dict[Layer, Image] = {}
        self._ranks: WeakKeyDictionary[Image, int] = WeakKeyDictionary()
        self._overlay_owners: WeakKeyDictionary[Layer, Image] = WeakKeyDictionary()
        events.layer_changed.connect(self._on_layer_changed)

    def __contains__(self, layer: Layer) -> bool:
        return layer in self._owners or layer in self._layer_list

    def is_detached(self, layer: Layer) -> bool:
        """Return whether `layer` is open but not in the layer list."""
        return layer in self._owners

    def list_image_layers(self) -> list[Image]:
        """Return the open image layers, from the bottom of the list up. The order is fixed while any is detached."""
        layers = [layer for layer in (*self._layer_list, *self._owners) if isinstance(layer, Image)]
        if not self._owners:
            self._ranks.clear()
        for layer in layers:
            if layer not in self._ranks:
                self._ranks[layer] = max(self._ranks.values(), default=0) + 1
        return sorted(layers, key=self._ranks.__getitem__)

    def add_layer(self, layer: Layer, owner: Image) -> None:
        """Open `layer` at the top of the list, or detached if its `owner` is."""
        if self.is_detached(owner):
            self.add_detached([layer], owner)
        else:
            self._layer_list.append(layer)

    def insert_layer(self, layer: Layer, owner: Image, above: Iterable[Layer], below: Layer | None = None) -> None:
        """Open `layer` without changing the selection, or detached if its `owner` is.

        It goes directly over the highest layer of `above`, but under the layer `below`.
        """
        if self.is_detached(owner):
            self.add_detached([layer], owner)
            return
        layer_list = self._layer_list
        index = max(map(layer_list.index, above)) + 1
        if below is not None:
            index = min(index, layer_list.index(below))
        selection = list(layer_list.selection)
        # napari selects an inserted layer. That is reverted at once, so no listener is notified.
        with layer_list.selection.events.blocker_all():
            layer_list.insert(index, layer)
            layer_list.selection = selection

    def register_overlay(self, layer: Layer, owner: Image) -> None:
        """Have `layer`, which displays neither strokes nor a `Result`, hidden and detached with the image `owner`."""
        self._overlay_owners[layer] = owner

    def list_overlays(self, owner: Image) -> list[Layer]:
        """Return the open layers that were passed to `register_overlay` with `owner`."""
        return [layer for layer, other in self._overlay_owners.items() if other is owner and layer in self]

    def add_detached(self, layers: Iterable[Layer], owner: Image) -> None:
        """Open `layers` without listing them. Their names are made unique, as napari would."""
        self.list_image_layers()  # Records the current order.
        for layer in layers:
            used_names = {other.name for other in (*self._layer_list, *self._owners)}
            if layer.name in used_names:
                candidates = (f"{layer.name} [{index}]" for index in count(1))
                layer.name = next(name for name in candidates if name not in used_names)
            self._owners[layer] = owner

    def detach_layers(self, layers: Collection[Layer], owner: Image) -> None:
        """Remove `layers` from the list until `attach_layers` is called for their `owner`."""
        self.list_image_layers()  # Records the current order.
        listed_layers = [layer for layer in self._layer_list if layer in layers]
        self._owners |= dict.fromkeys(listed_layers, owner)
        # Outside a batch, napari runs a full garbage collection for each layer that is removed.
        with self._layer_list.batched_update():
            for layer in listed_layers:
                self._layer_list.remove(layer)

    def attach_layers(self, image_layers: Collection[Image]) -> None:
        """Return `image_layers` to the list, with all layers that were detached with them."""
        owners = {self._owners[layer] for layer in image_layers if layer in self._owners}
        for layer in [layer for layer, owner in self._owners.items() if owner in owners]:
            self._layer_list.append(layer)
            del self._owners[layer]

    def close_layer(self, layer: Layer) -> None:
        """Close `layer` if it is open."""
        if self._owners.pop(layer, None) is not None:
            self.closed.emit(layer)
        elif layer in self._layer_list:
            self._layer_list.remove(layer)

    def close_detached_layers(self) -> None:
        """Close every layer that is not in the layer list."""
        for layer in list(self._owners):
            self.close_layer(layer)

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        if change is LayerChange.REMOVED and layer not in self._owners:
            self.closed.emit(layer)
