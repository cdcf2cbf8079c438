"""The form for the object filters of one class or one named set. The filters are saved with the operator."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from magicgui.widgets import FloatSpinBox

from napari_woperator.compute import ObjectFilters

from ..common.actions import ActionFactory
from ..common.controls import set_value_silently
from ..common.layout import CollapsibleSection, Row, create_form_row, set_visible


class FilterForm(CollapsibleSection):
    """A control for each field of `ObjectFilters`. A size of 0 means no limit."""

    def __init__(self, actions: ActionFactory) -> None:
        self._actions = actions
        self._update_filters: Callable[..., object] | None = None
        self.min_size_field = self._create_size_field("min_size", "Smaller objects are excluded.")
        self.max_size_field = self._create_size_field("max_size", "Larger objects are excluded.")
        self.split_checkbox = actions.create_checkbox(
            "Split touching objects",
            "Otherwise each connected component is one object.",
            partial(self._set_filter, "split"),
        )
        self.drop_border_checkbox = actions.create_checkbox(
            "Exclude at border",
            "Exclude objects that touch the image border.",
            partial(self._set_filter, "drop_border"),
        )
        self.only_yx_checkbox = actions.create_checkbox(
            "Border in Y and X only",
            "Retain objects that touch the first or last slice of a stack.",
            lambda is_checked: self._set_filter("drop_border", "yx" if is_checked else True),
        )
        self.fill_holes_checkbox = actions.create_checkbox(
            "Fill holes", "Add the pixels that an object encloses to it.", partial(self._set_filter, "fill_holes")
        )
        super().__init__(
            "Filters",
            create_form_row("Minimum size", self.min_size_field),
            create_form_row("Maximum size", self.max_size_field),
            self.split_checkbox,
            Row(self.drop_border_checkbox, self.fill_holes_checkbox),
            self.only_yx_checkbox,
        )

    def show_filters(
        self, filters: ObjectFilters, size_unit: str, update_filters: Callable[..., object] | None
    ) -> None:
        """Display `filters`, with sizes in `size_unit`. An edit calls `update_filters`; None disables the form."""
        self._update_filters = update_filters
        self.enabled = update_filters is not None
        set_value_silently(self.min_size_field, filters.min_size)
        set_value_silently(self.max_size_field, filters.max_size or 0)
        set_value_silently(self.split_checkbox, filters.split)
        set_value_silently(self.drop_border_checkbox, bool(filters.drop_border))
        set_value_silently(self.only_yx_checkbox, filters.drop_border == "yx")
        set_visible(self.only_yx_checkbox, bool(filters.drop_border))
        set_value_silently(self.fill_holes_checkbox, filters.fill_holes)
        suffix = f" {size_unit}"
        for field in (self.min_size_field, self.max_size_field):
            if field.native.suffix() != suffix:
                field.native.setSuffix(suffix)

    def _create_size_field(self, name: str, tooltip: str) -> FloatSpinBox:
        field = FloatSpinBox(max=1e12, step=1, tooltip=tooltip)
        field.native.setDecimals(3)
        field.native.setKeyboardTracking(False)
        field.native.setSpecialValueText("any")
        field.changed.connect(self._actions.wrap_callback(partial(self._set_filter, name)))
        return field

    def _set_filter(self, name: str, value: float | str | None) -> None:
        if self._update_filters is None:
            return
        if name == "max_size" and value == 0:
            value = None
        self._update_filters(**{name: value})
