"""Containers and labels for laying out the widgets."""

from __future__ import annotations

from collections.abc import Mapping

from magicgui.widgets import Container, Label, PushButton, Widget
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QVBoxLayout, QWidget

_FORM_LABEL_WIDTH = 120
_SPACING = 4


class Column(Container):
    """A vertical layout of `widgets` without margins."""

    def __init__(self, *widgets: Widget) -> None:
        super().__init__(widgets=widgets, labels=False)
        _set_compact_layout(self)


class Row(Container):
    """A horizontal layout of `widgets` without margins."""

    def __init__(self, *widgets: Widget) -> None:
        super().__init__(widgets=widgets, layout="horizontal", labels=False)
        _set_compact_layout(self)


class CollapsibleSection(Column):
    """A column of `widgets` that a button with `title` expands and collapses. It starts collapsed.

    superqt's `QCollapsible` is not used because its arrow remains black in napari's dark theme.
    """

    def __init__(self, title: str, *widgets: Widget) -> None:
        self._title = title
        self._content = Column(*widgets)
        self.toggle_button = PushButton(tooltip="Show or hide these settings.")
        self.toggle_button.native.setStyleSheet("QPushButton { background: none; border: none; text-align: left; }")
        self.toggle_button.clicked.connect(lambda: self._set_expanded(self._content.native.isHidden()))
        super().__init__(self.toggle_button, self._content)
        self._set_expanded(False)

    def _set_expanded(self, is_expanded: bool) -> None:
        arrow = "▾" if is_expanded else "▸"
        self.toggle_button.text = f"{arrow} {self._title}"
        set_visible(self._content, is_expanded)


class Tabs(QTabWidget):
    """A tab for each of `pages`, by title. Unlike in a `QTabWidget`, hidden pages do not add to the height."""

    def __init__(self, pages: Mapping[str, Column]) -> None:
        super().__init__()
        self._pages = list(pages.values())
        for title, page in pages.items():
            page.margins = (0, 6, 0, 0)
            tab = QWidget()
            layout = QVBoxLayout(tab)
            layout.setContentsMargins(0, 0, 0, 0)
            layout.addWidget(page.native)
            layout.addStretch()
            self.addTab(tab, title)
        self.currentChanged.connect(self._show_page)
        self._show_page(0)

    def _show_page(self, current_index: int) -> None:
        for index, page in enumerate(self._pages):
            set_visible(page, index == current_index)


def create_form_row(text: str, *widgets: Widget) -> Row:
    """Return a row of a fixed-width label with `text`, then `widgets`. The first widget takes the remaining width."""
    label = Label(value=text, tooltip=widgets[0].tooltip)
    label.native.setFixedWidth(_FORM_LABEL_WIDTH)
    widgets[0].native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return Row(label, *widgets)


def create_heading(text: str) -> Label:
    """Return a bold section heading."""
    label = Label(value=text)
    label.native.setStyleSheet("font-weight: bold; margin-top: 8px;")
    return label


def create_heading_row(text: str, *widgets: Widget) -> Row:
    """Return a row of a bold heading with `text` and, aligned to the right, `widgets`."""
    heading = Label(value=text)
    heading.native.setStyleSheet("font-weight: bold;")
    row = Row(heading, *widgets)
    row.margins = (0, 4, 0, 0)
    row.native.layout().insertStretch(1, 1)
    return row


def create_text_label(text: str = "") -> Label:
    """Return a selectable label that wraps. It does not interpret HTML, so it can display names that the user typed."""
    label = Label(value=text)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.native.setWordWrap(True)
    policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    policy.setHeightForWidth(True)
    label.native.setSizePolicy(policy)
    return label


def wrap_qt_widget(widget: QWidget) -> Column:
    """Return a magicgui container around a Qt `widget` that has no magicgui equivalent."""
    container = Column()
    container.native.layout().addWidget(widget)
    return container


def set_visible(widget: Widget, is_visible: bool) -> None:
    """Show or hide `widget`. Unlike magicgui's `visible`, this does not change the children of a container."""
    widget.native.setVisible(is_visible)


def _set_compact_layout(container: Container) -> None:
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(_SPACING)
