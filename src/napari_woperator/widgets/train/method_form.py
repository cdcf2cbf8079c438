"""The form for the method and its settings, generated from the JSON schema of the method's pydantic model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, LineEdit, SpinBox
from magicgui.widgets.bases import ValueWidget
from pydantic import ValidationError

from napari_woperator.compute import METHODS, InputError, Method
from napari_woperator.viewer.model.requests import TrainingSettings

from ..common.actions import ActionFactory
from ..common.controls import Dropdown, commit_edit, set_text_unless_editing, set_value_silently
from ..common.layout import CollapsibleSection, Column, create_form_row

_EMPTY_ARRAY_TEXT = "none"
_DEFAULT_MINIMUM = 0.01
"""Minimum of a spin box whose setting has no inclusive lower bound."""


class MethodForm(Column):
    """A dropdown for the method, its main settings, and a collapsed section with the others.

    Attributes
    ----------
    fields : dict of str to ValueWidget
        The control for each setting of the selected method, by the setting's name.
    """

    def __init__(self, actions: ActionFactory) -> None:
        self._actions = actions
        self._session = actions.session
        self._method: Method = TrainingSettings().method
        self._displayed_type: type[Method] | None = None
        self._previous_methods: dict[type[Method], Method] = {}
        self.fields: dict[str, ValueWidget] = {}
        self.method_dropdown = Dropdown("", actions.wrap_callback(self._select_method))
        self.zero_is_class_checkbox = actions.create_checkbox(
            "0 is a class",
            "The labels are dense, such as a mask, and their 0 is background instead of unlabelled.",
            lambda is_checked: self._session.project.update_settings(zero_is_class=is_checked),
        )
        self._main_rows = Column()
        self._advanced_rows = Column()
        self.advanced_section = CollapsibleSection(
            "More settings", self._advanced_rows, create_form_row("", self.zero_is_class_checkbox)
        )
        super().__init__(create_form_row("Method", self.method_dropdown), self._main_rows, self.advanced_section)

    def show_settings(self, settings: TrainingSettings) -> None:
        """Display `settings`, and rebuild the fields if the type of the method has changed."""
        self._method = settings.method
        method_type = type(settings.method)
        items = [(name.replace("-", " ").capitalize(), item_type) for name, item_type in METHODS.items()]
        self.method_dropdown.set_items(items, method_type)
        if method_type is not self._displayed_type:
            self._build_fields(method_type)
        for name, field in self.fields.items():
            value = getattr(settings.method, name)
            if isinstance(field, LineEdit):
                text = ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
                set_text_unless_editing(field, text)
            elif not isinstance(field, ComboBox) or value in field.choices:
                set_value_silently(field, value)
        set_value_silently(self.zero_is_class_checkbox, settings.zero_is_class)

    def _build_fields(self, method_type: type[Method]) -> None:
        self._displayed_type = method_type
        self.fields = {}
        self.method_dropdown.tooltip = method_type.__doc__
        self._main_rows.clear()
        self._advanced_rows.clear()
        for name, schema in method_type.model_json_schema()["properties"].items():
            # `name` identifies the method. A default of None marks a footprint, which can only be set from Python.
            if name == "name" or schema["default"] is None:
                continue
            field = _create_field(name, schema, self._actions.wrap_callback(partial(self._update_setting, name)))
            field.tooltip = schema["description"]
            self.fields[name] = field
            title = "" if isinstance(field, CheckBox) else schema["title"]
            rows = self._main_rows if schema["main"] else self._advanced_rows
            rows.append(create_form_row(title, field))

    def _select_method(self, method_type: type[Method]) -> None:
        """Switch to `method_type`, with the settings that it had when it was last selected."""
        self._previous_methods[type(self._method)] = self._method
        self._session.project.update_settings(method=self._previous_methods.get(method_type) or method_type())

    def _update_setting(self, name: str, value: object) -> None:
        method_type = type(self._method)
        values: dict[str, Any] = dict(self._method) | {name: value}
        try:
            self._session.project.update_settings(method=method_type(**values))
        except ValidationError as error:
            reasons = ", or ".join(dict.fromkeys(detail["msg"] for detail in error.errors()))
            raise InputError(f"{method_type.model_fields[name].title}: {reasons}.") from None


def _create_field(name: str, schema: dict[str, Any], on_change: Callable[[object], None]) -> ValueWidget:
    """Return the control for the setting `name` with the JSON `schema`. The first member of a union selects it."""
    value_schema = schema.get("anyOf", [schema])[0]
    is_array = value_schema["type"] == "array"
    field: ValueWidget
    if "const" in value_schema or is_array:
        line_edit = LineEdit()
        if is_array:
            line_edit.native.setPlaceholderText(_EMPTY_ARRAY_TEXT)
        line_edit.native.editingFinished.connect(partial(_submit_text, line_edit, on_change, is_array))
        return line_edit
    if "enum" in value_schema:
        field = ComboBox(choices=value_schema["enum"])
    elif value_schema["type"] == "boolean":
        field = CheckBox(text=schema["title"])
    else:
        minimum = schema.get("minimum", schema.get("ge", _DEFAULT_MINIMUM))
        maximum = schema["maximum"] if "maximum" in schema else schema["le"]
        if value_schema["type"] == "integer":
            field = SpinBox(min=minimum, max=maximum, step=2 if name == "size" else 1)  # `size` must be odd
        else:
            field = FloatSpinBox(min=minimum, max=maximum, step=0.05)
        field.native.setKeyboardTracking(False)  # typing 15 must not submit 1 first
    field.changed.connect(on_change)
    return field


def _submit_text(field: LineEdit, on_change: Callable[[object], None], is_array: bool) -> None:
    """Pass the edited text of `field` to `on_change`, as a list of tokens if `is_array`. pydantic parses it."""
    if not commit_edit(field):
        return
    tokens = field.value.lower().replace(",", " ").split()
    if is_array and tokens != ["auto"]:
        on_change([] if tokens == [_EMPTY_ARRAY_TEXT] else tokens)
    else:
        on_change(field.value.strip().lower())
