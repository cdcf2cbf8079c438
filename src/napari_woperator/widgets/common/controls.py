"""Input controls that several widgets use."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from magicgui.widgets import ComboBox, LineEdit
from magicgui.widgets.bases import ValueWidget
from qtpy.QtCore import QLocale, Qt
from qtpy.QtWidgets import QComboBox, QListWidget, QListWidgetItem

ARROW_BUTTON_WIDTH = 24
UNCHECKED_INDICATOR_STYLE = "::indicator:unchecked { border: 1px solid darkgray; }"
"""In napari's dark theme an unchecked box is almost invisible without this border, so its item appears checked."""

_MIN_ITEM_HEIGHT = 20
_LIST_PADDING = 8


class Dropdown(ComboBox):
    """A combo box of arbitrary values, which may have no selection.

    Parameters
    ----------
    tooltip : str
        The tooltip.
    on_select : callable, optional
        Called with the value that the user selects. `set_items` does not call it.
    placeholder : str
        The text that is displayed while nothing is selected.
    """

    def __init__(self, tooltip: str, on_select: Callable[[Any], object] | None = None, placeholder: str = "") -> None:
        super().__init__(tooltip=tooltip)
        self._item_texts: list[str] = []
        self._item_values: list[Any] = []
        self.native.setPlaceholderText(placeholder)
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        if on_select is not None:
            self.changed.connect(lambda index: on_select(self._item_values[index]))

    @property
    def selected_value(self) -> Any:
        """The value of the selected item, or None if there is no selection."""
        index = self.native.currentIndex()
        return self._item_values[index] if index >= 0 else None

    def reset_choices(self, *_: Any) -> None:
        """Do nothing. napari calls this whenever the layer list changes, and the base method would remove all items."""

    def set_items(self, items: Iterable[tuple[str, Any]], selected_value: object) -> None:
        """Replace the items with (text, value) pairs. Select `selected_value`, or nothing if no item has that value."""
        items = list(items)
        texts = [text for text, _ in items]
        self._item_values = [value for _, value in items]
        with self.changed.blocked():
            if texts != self._item_texts:
                self._item_texts = texts
                self.native.clear()
                for index, text in enumerate(texts):  # Setting `choices` would merge items with equal texts.
                    self.native.addItem(text, index)
            if selected_value in self._item_values:
                self.native.setCurrentIndex(self._item_values.index(selected_value))
            else:
                self.native.setCurrentIndex(-1)


class CheckList(QListWidget):
    """A list with a checkbox for each item, as high as its items up to `max_visible_count`."""

    def __init__(self, tooltip: str, max_visible_count: int) -> None:
        super().__init__()
        self._max_visible_count = max_visible_count
        self.setToolTip(tooltip)
        self.setStyleSheet(UNCHECKED_INDICATOR_STYLE)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)  # names usually differ in their suffix

    def set_items(self, items: Iterable[tuple[str, bool]]) -> None:
        """Replace the items with (text, is_checked) pairs, without emitting `itemChanged`."""
        self.clear()
        for text, is_checked in items:
            item = QListWidgetItem(text)
            item.setCheckState(_to_check_state(is_checked))
            self.addItem(item)
        visible_count = min(self.count(), self._max_visible_count)
        self.setFixedHeight(visible_count * max(self.sizeHintForRow(0), _MIN_ITEM_HEIGHT) + _LIST_PADDING)

    def get_check_states(self) -> list[bool]:
        """Return whether each item is checked."""
        return [item.checkState() == Qt.CheckState.Checked for item in self._list_items()]

    def set_all_checked(self, is_checked: bool) -> None:
        """Check or uncheck every item."""
        for item in self._list_items():
            item.setCheckState(_to_check_state(is_checked))

    def _list_items(self) -> list[QListWidgetItem]:
        items = (self.item(row) for row in range(self.count()))
        return [item for item in items if item is not None]


def create_line_edit(tooltip: str, placeholder: str = "") -> LineEdit:
    """Return a text field that displays `placeholder` while it is empty."""
    field = LineEdit(tooltip=tooltip)
    field.native.setPlaceholderText(placeholder)
    return field


def create_pattern_field() -> LineEdit:
    """Return the text field for a pattern that groups several files into one image."""
    return create_line_edit(
        "Files whose names differ only in {T}, {Z} and {C} are the frames, slices and channels of one image.",
        placeholder="such as _z{Z}_ch{C}",
    )


def commit_edit(field: LineEdit) -> bool:
    """Clear the modified flag of `field`, and return whether it was set.

    Qt emits `editingFinished` on loss of focus too, so a handler must test whether the user has typed anything.
    """
    is_modified = field.native.isModified()
    field.native.setModified(False)
    return is_modified


def set_text_unless_editing(field: LineEdit, text: str) -> None:
    """Display `text` in `field`, unless that would overwrite an edit that the user has not committed."""
    if not field.native.isModified():
        field.value = text


def set_value_silently(widget: ValueWidget, value: object) -> None:
    """Set `widget.value` without emitting `changed`, which would be handled as user input."""
    if widget.value != value:
        with widget.changed.blocked():
            widget.value = value


def has_decimal_comma() -> bool:
    """Return whether the system locale, and hence its spreadsheet software, uses a decimal comma."""
    return QLocale.system().decimalPoint() == ","


def parse_number(text: str) -> float | None:
    """Parse `text`, which may have a decimal comma. Return None if it is blank; raise `ValueError` if it is invalid."""
    return float(text.replace(",", ".")) if text.strip() else None


def parse_numbers(text: str) -> list[float]:
    """Parse numbers that are separated by commas or spaces. Raise `ValueError` if one is invalid.

    A single comma between digits is a decimal comma if the system locale uses one, so "1,5" is not read as 1 and 5.
    """
    if has_decimal_comma():
        text = re.sub(r"(?<![\d.,])(\d+),(\d+)(?![\d.]|,\d)", r"\1.\2", text)
    return [float(token) for token in text.replace(",", " ").split()]


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or the regular plural of `noun`, such as "1,200 images"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _to_check_state(is_checked: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked
