"""How label results are drawn over their image: which classes are visible, and whether filled or as outlines."""

from __future__ import annotations

from enum import StrEnum
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from napari.layers import Labels

from napari_woperator.compute import ClassTable
from napari_woperator.compute.data import get_relative_box

from ..layers.colormaps import apply_class_colours
from ..model.project import ProjectModel
from ..model.results import CLASS_KINDS, OBJECT_KINDS, Result, ResultData
from .result_layers import ResultLayers

# The two thresholds are a hysteresis, so that the hidden class does not change with every stroke.
_MIN_NEW_BACKGROUND_FRACTION = 0.6
_MIN_RETAINED_BACKGROUND_FRACTION = 0.4
_BACKGROUND_NAMES = ("background", "bg", "empty")
_SAMPLE_COUNT = 2**14


class OverlayMode(StrEnum):
    """How label results are drawn."""

    FILLED = "filled"
    OUTLINES = "outlines"
    OFF = "off"


class ClassDisplay:
    """Applies the class colours, the class visibility and the `overlay_mode` to the result layers."""

    def __init__(self, project: ProjectModel, result_layers: ResultLayers) -> None:
        self._project = project
        self._result_layers = result_layers
        self.overlay_mode = OverlayMode.FILLED
        self._visibility_overrides: dict[int, bool] = {}
        self._dominant_class_id: int | None = None
        self._class_table = ClassTable()
        self._sampled_data: WeakSet[ResultData] = WeakSet()
        self._applied_colours: WeakKeyDictionary[Labels, tuple[ClassTable, frozenset[int]]] = WeakKeyDictionary()
        self._applied_modes: WeakKeyDictionary[Labels, OverlayMode] = WeakKeyDictionary()
        self._filled_opacities: WeakKeyDictionary[Labels, float] = WeakKeyDictionary()

    @property
    def hidden_class_ids(self) -> frozenset[int]:
        """The transparent classes. By default, those named as background, or else one that covers most of the image."""
        names = self._class_table.names
        background_ids = {class_id for class_id in names if names[class_id].strip().casefold() in _BACKGROUND_NAMES}
        if not background_ids and self._dominant_class_id is not None:
            background_ids = {self._dominant_class_id}
        return frozenset(
            class_id
            for class_id in names
            if not self._visibility_overrides.get(class_id, class_id not in background_ids)
        )

    def set_class_visible(self, class_id: int, visible: bool = True) -> None:
        """Draw `class_id` in the results, or leave it transparent."""
        self._visibility_overrides[class_id] = visible
        self._project.notify_changed()

    def set_overlay_mode(self, mode: OverlayMode | str) -> None:
        """Draw results "filled" or as "outlines", or turn them "off"."""
        self.overlay_mode = OverlayMode(mode)
        self._project.notify_changed()

    def switch_overlay_mode(self) -> None:
        """Select the next overlay mode."""
        modes = list(OverlayMode)
        self.set_overlay_mode(modes[(modes.index(self.overlay_mode) + 1) % len(modes)])

    def update(self) -> None:
        """Style the layers. Only what has changed is set, so the styling of the user is retained."""
        operator = self._project.operator
        results = self._project.results
        if operator is None:
            self._visibility_overrides = {}
            self._dominant_class_id = None
            self._class_table = ClassTable()
        else:
            self._class_table = operator.class_table
            segmentations = results.list_active_segmentations()
            for result in segmentations:
                self._update_dominant_class(result)
            hidden_class_ids = self.hidden_class_ids
            for result in segmentations:
                self._apply_colours(self._result_layers.get_layer(result), result.class_table, hidden_class_ids)
        for result in results.list_results(*CLASS_KINDS, *OBJECT_KINDS):
            self._apply_overlay_mode(self._result_layers.get_layer(result))

    def _update_dominant_class(self, result: Result) -> None:
        data = result.data
        is_in_memory = len(data.levels) == 1 and isinstance(data.levels[0], np.ndarray)
        if data in self._sampled_data or not is_in_memory or result.is_edited:
            return
        self._sampled_data.add(data)
        labels = result.get_labels()[get_relative_box(result.computed_box, data.box)]
        sample = labels.flat[np.linspace(0, labels.size - 1, _SAMPLE_COUNT).astype(int)]
        class_ids, counts = np.unique_counts(sample)
        fractions = dict(zip(class_ids.tolist(), counts / _SAMPLE_COUNT, strict=True))
        if fractions.get(self._dominant_class_id, 0) < _MIN_RETAINED_BACKGROUND_FRACTION:
            dominant_ids = (class_id for class_id in fractions if fractions[class_id] > _MIN_NEW_BACKGROUND_FRACTION)
            self._dominant_class_id = next(dominant_ids, None)

    def _apply_colours(self, layer: Labels, class_table: ClassTable, hidden_class_ids: frozenset[int]) -> None:
        if self._applied_colours.get(layer) != (class_table, hidden_class_ids):
            self._applied_colours[layer] = (class_table, hidden_class_ids)
            apply_class_colours(layer, class_table, hidden_class_ids)

    def _apply_overlay_mode(self, layer: Labels) -> None:
        previous_mode = self._applied_modes.get(layer, OverlayMode.FILLED)
        if previous_mode is self.overlay_mode:
            return
        if previous_mode is OverlayMode.FILLED:
            self._filled_opacities[layer] = layer.opacity
        self._applied_modes[layer] = self.overlay_mode
        opacities = {OverlayMode.FILLED: self._filled_opacities[layer], OverlayMode.OUTLINES: 1.0, OverlayMode.OFF: 0.0}
        layer.contour = 1 if self.overlay_mode is OverlayMode.OUTLINES else 0
        layer.opacity = opacities[self.overlay_mode]
