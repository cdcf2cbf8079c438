"""The Apply widget, which applies the current operator to layers and directories."""

from __future__ import annotations

from functools import partial

from napari.components import ViewerModel

from napari_woperator.compute import Operator
from napari_woperator.viewer import files
from napari_woperator.viewer.layers.axes import set_axis_labels
from napari_woperator.viewer.layers.image_adapter import ImageLayers
from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.viewer.snapshot import Snapshot

from ..common.controls import format_count
from ..common.image_selector import ImageSelector
from ..common.layout import Column, Row, Tabs, create_text_label, wrap_qt_widget
from ..common.panel import OPERATOR_FILE_FILTER, Panel
from ..common.qt_bridge import open_dock_widget
from .batch_form import BatchForm


class ApplyWidget(Panel):
    """The dock widget for using an operator. Selecting an image here does not change the active training image."""

    task_kinds = (
        TaskKind.OPEN_OPERATOR,
        TaskKind.APPLY,
        TaskKind.LIST_DIRECTORY,
        TaskKind.BATCH,
    )

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._selected_layers: ImageLayers = ()
        self._previous_images: list[ImageLayers] | None = None
        self._previous_active_layers: ImageLayers = ()
        self.summary_label = create_text_label()
        self.open_operator_button = self.actions.create_button(
            "Open operator…", "Open a .wop file; you can also drop one on napari.", self._open_operator
        )
        self.save_operator_button = self.create_save_operator_button()
        self.image_selector = ImageSelector(self.actions, self._select_image, self._select_image)
        self.apply_button = self.actions.create_button(
            "Apply", "Segment all of this image or stack.", self._apply_operator
        )
        self.objects_button = self.actions.create_button(
            "Objects and exports…",
            "Measure and classify objects, and export labels and tables.",
            partial(open_dock_widget, self.session.viewer, "Objects"),
        )
        self.batch_form = BatchForm(self)
        image_page = Column(
            self.image_selector, self.image_selector.metadata_section, Row(self.apply_button, self.objects_button)
        )
        self.tabs = Tabs({"Image": image_page, "Batch": self.batch_form})
        self.set_body(
            self.summary_label, Row(self.open_operator_button, self.save_operator_button), wrap_qt_widget(self.tabs)
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update all controls from `snapshot`."""
        self._update_selection(snapshot)
        layers = self._selected_layers
        has_operator = snapshot.operator is not None
        self.image_selector.show_snapshot(snapshot, layers, self.session.images.find_image(layers))
        self.summary_label.value = _describe_operator(snapshot)
        self.save_operator_button.enabled = has_operator
        self.apply_button.enabled = has_operator and bool(layers)
        self.batch_form.show_snapshot(snapshot)

    def _update_selection(self, snapshot: Snapshot) -> None:
        """Select a newly activated or added image, or the default image if the selection is empty or closed."""
        added_images = []
        if self._previous_images is not None:
            added_images = [layers for layers in snapshot.images if layers not in self._previous_images]
        self._previous_images = snapshot.images
        open_layers = {layer for layers in snapshot.images for layer in layers}
        is_newly_active = snapshot.active_layers != self._previous_active_layers
        self._previous_active_layers = snapshot.active_layers
        if is_newly_active and snapshot.active_layers:
            self._selected_layers = snapshot.active_layers
        elif added_images:
            self._selected_layers = added_images[-1]
        elif not self._selected_layers or not open_layers.issuperset(self._selected_layers):
            self._selected_layers = snapshot.default_layers

    def _select_image(self, layers: ImageLayers, axes: str | None = None) -> None:
        self._selected_layers = layers
        if axes:
            set_axis_labels(layers, axes)

    def _open_operator(self) -> None:
        self.show_open_dialog("Open operator", OPERATOR_FILE_FILTER, partial(files.open_operator, self.session))

    def _apply_operator(self) -> None:
        self.session.apply(self._selected_layers)
        self.session.navigation.show_only(self._selected_layers)


def _describe_input(operator: Operator) -> str:
    image_type = "Z stacks" if "Z" in operator.axes else "2D images"
    if "S" in operator.axes and operator.channel_count == 3:
        return f"RGB {image_type}"
    return f"{image_type} with {format_count(operator.channel_count, 'channel')}"


def _describe_operator(snapshot: Snapshot) -> str:
    operator = snapshot.operator
    if operator is None:
        return "No operator yet: train one, or open a .wop file."
    class_names = ", ".join(operator.class_table.names.values())
    description = f"A {operator.method.name} operator for {_describe_input(operator)}. Classes: {class_names}."
    if operator.analysis is not None:
        description += f" Object sets: {', '.join(operator.analysis.names)}."
    if operator.tracking is not None:
        description += " A batch also tracks the objects of movies."
    if snapshot.is_outdated:
        description += " It is outdated: the strokes, images or settings have changed."
    return description
