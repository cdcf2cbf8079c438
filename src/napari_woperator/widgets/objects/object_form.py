"""The form that selects a segmentation and an object set, finds the objects, and contains the other forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeVar

from magicgui.widgets import SpinBox, Widget
from napari.layers import Labels

from napari_woperator.compute import ObjectFilters
from napari_woperator.compute.objects import PIXEL_UNIT
from napari_woperator.io.project.object_kinds import ObjectKinds
from napari_woperator.viewer import objects
from napari_woperator.viewer.analysis.importing import get_imported_set_name
from napari_woperator.viewer.layers.image_adapter import ImageLayers
from napari_woperator.viewer.model.requests import DEFAULT_OBJECT_SET
from napari_woperator.viewer.snapshot import ObjectSetSnapshot, ObjectsSnapshot, SegmentationSnapshot, Snapshot

from ..common.controls import ARROW_BUTTON_WIDTH, Dropdown, set_value_silently
from ..common.layout import Column, Row, Tabs, create_form_row, create_text_label, set_visible, wrap_qt_widget
from ..common.panel import Panel
from .correction_form import CorrectionForm
from .export_form import ExportForm
from .filter_form import FilterForm
from .kind_form import KindForm
from .measurement_dock import MeasurementDock
from .set_form import SetForm

_T = TypeVar("_T")


class ObjectForm(Column):
    """The controls of one object set: that of a single class, a named set, or the objects of a Labels layer."""

    def __init__(self, panel: Panel) -> None:
        self._session = panel.session
        self._actions = panel.actions
        self._selected_set: str | Labels | None = None
        self._is_named_set = False
        self._auto_selected_layer: Labels | None = None
        self._previous_active_layers: ImageLayers = ()
        self.measurement_dock = MeasurementDock(panel.session)
        panel.exit_stack.callback(self._stop_interaction)
        panel.native_parent_changed.connect(self._on_panel_parent_changed)
        super().__init__(*self._create_selection_controls(), self._create_tabs(panel))

    def _create_selection_controls(self) -> list[Widget]:
        actions = self._actions
        self.segmentation_dropdown = Dropdown(
            "A segmentation, with your edits.", lambda _: self._session.schedule_update(), "train or apply first"
        )
        self.image_dropdown = Dropdown("The image that is measured.", lambda _: self._session.schedule_update())
        self.set_dropdown = Dropdown("The objects that the controls below apply to.", self._select_set)
        self.add_set_button = actions.create_button(
            "+", "Add a named set, such as nuclei, cells or foci.", self._add_set, ARROW_BUTTON_WIDTH
        )
        self.remove_set_button = actions.create_button(
            "-", "Remove this set, with its layers and clicks.", self._remove_set, ARROW_BUTTON_WIDTH
        )
        self.measure_button = actions.create_button(
            "Measure objects", "Label the objects, and measure each.", self._measure_objects
        )
        self.live_checkbox = actions.create_checkbox(
            "Live update", "Measure the objects again after each stroke or change.", self._set_live
        )
        self._segmentation_row = create_form_row("Segmentation", self.segmentation_dropdown)
        self._image_row = create_form_row("Image", self.image_dropdown)
        return [
            self._segmentation_row,
            self._image_row,
            create_form_row("Object set", self.set_dropdown, self.add_set_button, self.remove_set_button),
            Row(self.measure_button, self.live_checkbox),
        ]

    def _create_tabs(self, panel: Panel) -> Widget:
        actions = self._actions
        self.class_dropdown = Dropdown("The class whose pixels form the objects.", self._select_class)
        self.region_dropdown = Dropdown(
            "Measure only inside a Shapes or Labels layer.", actions.wrap_callback(self._on_region_changed)
        )
        self.region_label_field = SpinBox(max=2**31 - 1, tooltip="The label of that layer which is the region.")
        self.region_label_field.native.setSpecialValueText("any label")
        self.region_label_field.changed.connect(actions.wrap_callback(self._on_region_changed))
        self.set_form = SetForm(actions, self._select_set)
        self.filter_form = FilterForm(actions)
        self.correction_form = CorrectionForm(actions)
        self.kind_form = KindForm(actions, self._convert_to_named_set)
        self.export_form = ExportForm(panel)
        self._class_row = create_form_row("Class", self.class_dropdown)
        self._import_label = create_text_label("Each id of the layer is one object. Measuring makes a copy of them.")
        region_row = create_form_row("Region", self.region_dropdown, self.region_label_field)
        pages = {
            "Define": Column(self._class_row, self._import_label, self.set_form, self.filter_form, region_row),
            "Correct": self.correction_form,
            "Classify": self.kind_form,
            "Export": self.export_form,
        }
        self.tabs = Tabs(pages)
        return wrap_qt_widget(self.tabs)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update the controls from `snapshot`."""
        state = snapshot.objects
        segmentation = self._update_segmentation_dropdown(snapshot.segmentations, snapshot.active_layers)
        class_names = self._update_class_dropdown(snapshot, segmentation)
        selected_set = self._update_set_dropdown(state)
        is_imported = not isinstance(selected_set, str)
        name = selected_set if isinstance(selected_set, str) else get_imported_set_name(selected_set)
        self._is_named_set = state.analysis is not None and name in state.analysis.names
        image_layers = self.image_dropdown.selected_value
        if not is_imported or image_layers not in snapshot.images:
            image_layers = snapshot.default_layers
        self.image_dropdown.set_items([(layers[0].name, layers) for layers in snapshot.images], image_layers)
        if not is_imported:
            image_layers = segmentation.image_layers if segmentation else ()
        object_set = _find_set(state.sets, name, image_layers)

        set_visible(self._segmentation_row, not is_imported)
        for widget in (self._image_row, self._import_label):
            set_visible(widget, is_imported)
        set_visible(self.filter_form, not is_imported)
        set_visible(self.set_form, self._is_named_set)
        set_visible(self._class_row, not (is_imported or self._is_named_set))
        self.add_set_button.enabled = bool(class_names)
        self.remove_set_button.enabled = self._is_named_set
        has_segmentation = segmentation is not None and not segmentation.is_outdated
        self.measure_button.enabled = bool(image_layers) if is_imported else has_segmentation
        is_live = state.is_analysis_live if self._is_named_set else state.live_class_id is not None
        set_value_silently(self.live_checkbox, is_live and not is_imported)
        self.live_checkbox.enabled = bool(class_names) and not is_imported

        class_id = None if is_imported else self._show_definition(state, name, class_names)
        self._update_region_controls(state)
        self.correction_form.show_snapshot(snapshot, name, class_id)
        kinds = state.kinds.get(name) or ObjectKinds()
        self.kind_form.show_kinds(object_set, kinds, state.kind_id)
        self.export_form.show_results(segmentation, object_set)
        self.measurement_dock.show_measurements(object_set, state.colour_column, kinds.threshold)

    def _show_definition(self, state: ObjectsSnapshot, name: str, class_names: Mapping[int, str]) -> int | None:
        """Display the fields and filters of the set `name`. Return its class id if it is split from a single class."""
        if state.analysis is not None and self._is_named_set:
            definition = state.analysis.get_set(name)
            self.set_form.show_set(state.analysis, name, class_names, "px" if state.size_unit == PIXEL_UNIT else "µm")
            update_filters = partial(self._session.analysis_editor.update_filters, name)
            self.filter_form.show_filters(definition.filters, state.size_unit, update_filters)
            set_visible(self.filter_form.split_checkbox, definition.source is None)
            return definition.classes[0] if len(definition.classes) == 1 and definition.source is None else None
        class_id = self.class_dropdown.selected_value
        update_class_filters = None if class_id is None else partial(self._session.project.update_filters, class_id)
        self.filter_form.show_filters(
            state.filters.get(class_id, ObjectFilters()), state.size_unit, update_class_filters
        )
        set_visible(self.filter_form.split_checkbox, True)
        return class_id

    def _update_segmentation_dropdown(
        self, segmentations: Sequence[SegmentationSnapshot], active_layers: ImageLayers
    ) -> SegmentationSnapshot | None:
        """List `segmentations`, and return the selected one.

        A new one, or that of a newly active image, is selected automatically. The user can then select another.
        """
        selected_layer = self.segmentation_dropdown.selected_value
        layers = [item.layer for item in segmentations]
        if layers and layers[-1] is not self._auto_selected_layer:
            selected_layer = layers[-1]
            self._auto_selected_layer = selected_layer
        if active_layers != self._previous_active_layers:
            self._previous_active_layers = active_layers
            active_results = [item.layer for item in segmentations if item.image_layers == active_layers]
            selected_layer = active_results[-1] if active_results else selected_layer
        selected_layer = _select_or_use_last(selected_layer, layers)
        self.segmentation_dropdown.set_items([(layer.name, layer) for layer in layers], selected_layer)
        return next((item for item in segmentations if item.layer is selected_layer), None)

    def _update_set_dropdown(self, state: ObjectsSnapshot) -> str | Labels:
        """List the named sets, the set of a single class and the user's Labels layers, and return the selected one."""
        names = state.analysis.names if state.analysis else ()
        items: list[tuple[str, str | Labels]] = [(name, name) for name in names]
        if DEFAULT_OBJECT_SET not in names:
            items.append(("one class", DEFAULT_OBJECT_SET))
        items += [(f"layer “{layer.name}”", layer) for layer in state.region_layers if isinstance(layer, Labels)]
        values = [value for _, value in items]
        self.set_dropdown.set_items(items, self._selected_set if self._selected_set in values else values[0])
        return self.set_dropdown.selected_value

    def _update_class_dropdown(
        self, snapshot: Snapshot, segmentation: SegmentationSnapshot | None
    ) -> Mapping[int, str]:
        """List the classes of `segmentation`, or else those of the operator, and return their names."""
        if segmentation is not None:
            class_names = segmentation.class_table.names
        elif snapshot.operator is not None:
            class_names = snapshot.operator.class_table.names
        else:
            class_names = {}
        # Hidden classes are background. They sort first, so that the default is the last visible class.
        class_ids = sorted(class_names, key=lambda class_id: class_id not in snapshot.hidden_class_ids)
        selected_id = _select_or_use_last(self.class_dropdown.selected_value, class_ids)
        items = [(f"{class_id}: {name}", class_id) for class_id, name in class_names.items()]
        self.class_dropdown.set_items(items, selected_id)
        return class_names

    def _update_region_controls(self, state: ObjectsSnapshot) -> None:
        region_layer = state.region.layer if state.region else None
        layer_items = [(layer.name, layer) for layer in state.region_layers]
        self.region_dropdown.set_items([("the whole image", None), *layer_items], region_layer)
        if state.region is not None and isinstance(region_layer, Labels):
            set_value_silently(self.region_label_field, state.region.label)
        set_visible(self.region_label_field, isinstance(region_layer, Labels))

    def _on_region_changed(self, _value: object) -> None:
        self._session.region.select_layer(self.region_dropdown.selected_value, self.region_label_field.value)

    def _select_set(self, selected_set: str | Labels) -> None:
        self._selected_set = selected_set
        self._session.kind_labeller.clear_selection()
        self._session.corrections.select_tool(None)

    def _add_set(self) -> None:
        self._select_set(self._session.analysis_editor.add_set(self.class_dropdown.selected_value))
        self.tabs.setCurrentIndex(0)

    def _remove_set(self) -> None:
        self._session.analysis_editor.remove_set(self.set_dropdown.selected_value)

    def _convert_to_named_set(self) -> None:
        """Make the set of a single class a named set, because only those store their kinds in the operator."""
        if self.set_dropdown.selected_value == DEFAULT_OBJECT_SET and not self._is_named_set:
            class_id = self._session.project.live_object_sets.get(
                DEFAULT_OBJECT_SET, self.class_dropdown.selected_value
            )
            self._selected_set = self._session.analysis_editor.add_set(class_id, DEFAULT_OBJECT_SET)
            self._session.object_finder.find_named_sets(self.segmentation_dropdown.selected_value)

    def _measure_objects(self) -> None:
        selected_set = self.set_dropdown.selected_value
        layer = self.segmentation_dropdown.selected_value
        if isinstance(selected_set, Labels):
            self._session.object_importer.import_objects(selected_set, self.image_dropdown.selected_value)
        elif self._is_named_set:
            self._session.object_finder.find_named_sets(layer)
        else:
            objects.find_objects(self._session, layer, self.class_dropdown.selected_value)
        self.measurement_dock.show_dock()

    def _select_class(self, class_id: int) -> None:
        """If the set of a single class is live, derive it from `class_id`."""
        project = self._session.project
        if DEFAULT_OBJECT_SET in project.live_object_sets:
            project.set_live_object_set(DEFAULT_OBJECT_SET, class_id)
        self._session.schedule_update()

    def _set_live(self, is_live: bool) -> None:
        if self._is_named_set:
            self._session.project.set_analysis_live(is_live)
        else:
            class_id = self.class_dropdown.selected_value if is_live else None
            self._session.project.set_live_object_set(DEFAULT_OBJECT_SET, class_id)

    def _stop_interaction(self) -> None:
        self._session.project.set_live_object_set(DEFAULT_OBJECT_SET, None)
        self._session.project.set_analysis_live(False)
        self._session.kind_labeller.kind_id = None  # The next update removes its layer, unless the viewer is closing.

    def _on_panel_parent_changed(self, parent: object) -> None:
        if parent is None:
            self.measurement_dock.remove_dock()


def _find_set(sets: Sequence[ObjectSetSnapshot], name: str, image_layers: ImageLayers) -> ObjectSetSnapshot | None:
    """Return the newest of `sets` that has `name` and belongs to the image `image_layers`."""
    return next((item for item in reversed(sets) if item.name == name and item.image_layer in image_layers[:1]), None)


def _select_or_use_last(selected: _T | None, choices: Sequence[_T]) -> _T | None:
    """Return `selected` if it is one of `choices`, or else the last choice, or None if there are none."""
    if selected in choices:
        return selected
    return choices[-1] if choices else None
