"""The form that defines one named object set."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from magicgui.widgets import FloatSpinBox

from napari_woperator.compute import Analysis, ObjectSet
from napari_woperator.compute.objects import OPTIONAL_GROUPS

from ..common.actions import ActionFactory
from ..common.controls import (
    CheckList,
    Dropdown,
    commit_edit,
    create_line_edit,
    set_text_unless_editing,
    set_value_silently,
)
from ..common.layout import CollapsibleSection, Column, create_form_row, set_visible, wrap_qt_widget

_MAX_VISIBLE_CLASS_COUNT = 4
_DEFAULT_DISTANCE = 2.0


class SetForm(Column):
    """A control for each field of an `ObjectSet` but its filters and kinds. `on_renamed` receives a new name."""

    def __init__(self, actions: ActionFactory, on_renamed: Callable[[str], object]) -> None:
        self._editor = actions.session.analysis_editor
        self._on_renamed = on_renamed
        self._object_set: ObjectSet | None = None
        self._class_names: Mapping[int, str] = {}
        self.name_field = create_line_edit("The name of the set in layers, files and columns.")
        self.name_field.native.editingFinished.connect(actions.wrap_callback(self._rename_set, self.name_field.native))
        self.method_dropdown = Dropdown(
            "Split classes into objects, grow the objects of an earlier set within classes, or expand them.",
            actions.wrap_callback(self._set_method),
        )
        self.class_list = CheckList("The objects lie in the union of the checked classes.", _MAX_VISIBLE_CLASS_COUNT)
        self.class_list.itemChanged.connect(actions.wrap_callback(self._set_classes, self.class_list))
        self.distance_field = FloatSpinBox(min=0.01, max=1e6, step=1, tooltip="How far each object is expanded.")
        self.distance_field.native.setKeyboardTracking(False)
        self.distance_field.changed.connect(actions.wrap_callback(lambda value: self._update_set(distance=value)))
        self.exclude_source_checkbox = actions.create_checkbox(
            "Exclude source objects",
            "Leave only the cytoplasm, or a ring.",
            lambda value: self._update_set(exclude_source=value),
        )
        self.parent_dropdown = Dropdown(
            "The set that contains these objects. Its table gets their count, size and intensities.",
            actions.wrap_callback(lambda name: self._update_set(parent=name)),
        )
        self.group_list = CheckList("Further columns of the table.", len(OPTIONAL_GROUPS))
        self.group_list.itemChanged.connect(actions.wrap_callback(self._set_groups, self.group_list))
        self.group_section = CollapsibleSection("Measurements", wrap_qt_widget(self.group_list))
        self._class_row = create_form_row("Classes", wrap_qt_widget(self.class_list))
        self._distance_row = create_form_row("Distance", self.distance_field)
        super().__init__(
            create_form_row("Name", self.name_field),
            create_form_row("Method", self.method_dropdown),
            self._class_row,
            self._distance_row,
            self.exclude_source_checkbox,
            create_form_row("Parent", self.parent_dropdown),
            self.group_section,
        )

    def show_set(self, analysis: Analysis, name: str, class_names: Mapping[int, str], distance_unit: str) -> None:
        """Display the set `name` of `analysis`. `class_names` are the classes that it may use."""
        object_set = analysis.get_set(name)
        self._object_set = object_set
        missing_names = {class_id: "(missing)" for class_id in object_set.classes if class_id not in class_names}
        self._class_names = {**class_names, **missing_names}
        set_text_unless_editing(self.name_field, name)

        methods: list[tuple[str, tuple[str | None, bool]]] = [("split from classes", (None, False))]
        for source in analysis.names[: analysis.names.index(name)]:
            methods += [(f"grown from {source}", (source, False)), (f"expanded from {source}", (source, True))]
        is_expanded = object_set.distance is not None
        self.method_dropdown.set_items(methods, (object_set.source, is_expanded))
        class_items = [(f"{key}: {text}", key in object_set.classes) for key, text in self._class_names.items()]
        _show_items(self.class_list, class_items)
        set_value_silently(self.distance_field, max(object_set.distance or _DEFAULT_DISTANCE, self.distance_field.min))
        if self.distance_field.native.suffix() != f" {distance_unit}":
            self.distance_field.native.setSuffix(f" {distance_unit}")
        set_value_silently(self.exclude_source_checkbox, object_set.exclude_source)
        set_visible(self._class_row, not is_expanded)
        set_visible(self._distance_row, is_expanded)
        set_visible(self.exclude_source_checkbox, object_set.source is not None)

        parents = [(other, other) for other in analysis.names if other != name]
        self.parent_dropdown.set_items([("none", None), *parents], object_set.parent)
        _show_items(
            self.group_list, [(title, key in object_set.measurements) for key, title in OPTIONAL_GROUPS.items()]
        )

    def _update_set(self, **fields: Any) -> None:
        if self._object_set is not None:
            self._editor.update_set(self._object_set.name, **fields)

    def _rename_set(self) -> None:
        if commit_edit(self.name_field) and self._object_set is not None:
            new_name = self.name_field.value.strip()
            self._editor.rename_set(self._object_set.name, new_name)
            self._on_renamed(new_name)

    def _set_method(self, method: tuple[str | None, bool]) -> None:
        assert self._object_set is not None
        source, is_expanded = method
        self._update_set(
            source=source,
            classes=() if is_expanded else self._object_set.classes or list(self._class_names)[-1:],
            distance=self.distance_field.value if is_expanded else None,
            exclude_source=source is not None and self._object_set.exclude_source,
        )

    def _set_classes(self, _item: object) -> None:
        self._update_set(classes=_select_checked(self.class_list, self._class_names))

    def _set_groups(self, _item: object) -> None:
        self._update_set(measurements=_select_checked(self.group_list, OPTIONAL_GROUPS))


def _select_checked(check_list: CheckList, titles: Mapping[Any, str]) -> list[Any]:
    """Return the keys of `titles` whose items in `check_list` are checked."""
    return [key for key, is_checked in zip(titles, check_list.get_check_states(), strict=True) if is_checked]


def _show_items(check_list: CheckList, items: list[tuple[str, bool]]) -> None:
    """Replace the items only if they differ, so that the list retains its scroll position."""
    texts = [check_list.model().index(row, 0).data() for row in range(check_list.count())]  # type: ignore[union-attr]
    if list(zip(texts, check_list.get_check_states(), strict=True)) != items:
        check_list.set_items(items)
