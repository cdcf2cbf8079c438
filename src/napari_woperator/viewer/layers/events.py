"""The adapter for napari's events. No other module of this package connects to an event emitter of napari."""

from __future__ import annotations

import math
from collections.abc import Generator
from enum import Enum, auto

from napari.components import ViewerModel
from napari.layers import Labels, Layer
from napari.utils.events import Event
from psygnal import Signal

_MAX_CLICK_DISTANCE = 4
"""In screen pixels. A longer drag pans the view."""


class LayerChange(Enum):
    """What has happened to a layer in napari's layer list."""

    INSERTED = auto()
    REMOVED = auto()
    MOVED = auto()
    RENAMED = auto()
    DATA = auto()
    """`layer.data` was assigned."""
    PAINT = auto()
    """Labels were painted or filled. On a direct call, napari reports this before the array changes."""
    REFRESH = auto()
    """The layer was redrawn, shown or hidden, which may be due to undo or redo.

    Undo and redo emit only `set_data`, as a change of slice does. On a hidden layer they emit nothing.
    """
    TRANSFORM = auto()
    AXIS_LABELS = auto()
    COLORMAP = auto()
    TOOL = auto()
    """The mode or the selected label has changed."""


_LIST_CHANGES = {"inserted": LayerChange.INSERTED, "removed": LayerChange.REMOVED, "moved": LayerChange.MOVED}
_LAYER_CHANGES = {
    "name": LayerChange.RENAMED,
    "data": LayerChange.DATA,
    "paint": LayerChange.PAINT,
    "axis_labels": LayerChange.AXIS_LABELS,
    "colormap": LayerChange.COLORMAP,
    **dict.fromkeys(("set_data", "visible"), LayerChange.REFRESH),
    **dict.fromkeys(("scale", "translate", "rotate", "shear", "affine", "units"), LayerChange.TRANSFORM),
    **dict.fromkeys(("mode", "selected_label"), LayerChange.TOOL),
}

IMAGE_CHANGES = frozenset({LayerChange.DATA, LayerChange.AXIS_LABELS, LayerChange.TRANSFORM})
"""Changes to an image layer that alter the input of an operator."""


class ViewerEvents:
    """Translates the events of one viewer into signals. Slots are called in the order of their connection."""

    layer_changed = Signal(Layer, LayerChange)
    active_layer_changed = Signal()
    view_changed = Signal()
    """The camera, the slice, the number of displayed axes or the canvas size has changed."""
    zoom_changed = Signal()
    canvas_resized = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        viewer.layers.events.connect(self._on_layer_event)
        viewer.layers.selection.events.active.connect(self._on_active_layer)
        viewer.scene.camera.events.zoom.connect(self._on_zoom)
        viewer.canvas.events.size.connect(self._on_resize)
        dims_events = viewer.dims.events
        for emitter in (viewer.scene.camera.events.center, dims_events.point, dims_events.order, dims_events.ndisplay):
            emitter.connect(self._on_view_event)

    def _on_layer_event(self, event: Event) -> None:
        if event.type in _LIST_CHANGES:
            self.layer_changed.emit(event.value, _LIST_CHANGES[event.type])
        elif event.type in _LAYER_CHANGES:
            self.layer_changed.emit(event.sources[0], _LAYER_CHANGES[event.type])

    def _on_active_layer(self) -> None:
        self.active_layer_changed.emit()

    def _on_zoom(self) -> None:
        self.zoom_changed.emit()
        self.view_changed.emit()

    def _on_resize(self) -> None:
        self.canvas_resized.emit()
        self.view_changed.emit()

    def _on_view_event(self) -> None:
        self.view_changed.emit()


def has_edit_history(layer: Layer) -> bool:
    """Return whether `layer` has an edit to undo or redo, so that `LayerChange.REFRESH` may mean new labels."""
    # napari has no public accessor, and the edit may precede the connection to its events.
    return isinstance(layer, Labels) and bool(layer._undo_history or layer._redo_history)


def wait_for_click(event: Event) -> Generator[None, None, bool]:
    """Follow the mouse press `event` until its release, and return whether it was a click of the left button.

    Use it with `yield from` in a mouse drag callback, which napari resumes for each move and for the release.
    """
    is_left_button = event.button == 1
    press_position = tuple(event.pos)
    yield
    while event.type == "mouse_move":
        yield
    return is_left_button and math.dist(event.pos, press_position) <= _MAX_CLICK_DISTANCE
