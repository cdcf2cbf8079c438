"""A read-only table. Unlike magicgui's, it creates no item per cell, so it displays any number of rows immediately."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QHeaderView, QTableView

_ROOT_INDEX = QModelIndex()
_MAX_COLUMN_WIDTH = 170
_MIN_WRAPPED_COLUMN_WIDTH = 100
_ROW_HEIGHT = 22
_WIDTH_SAMPLE_ROW_COUNT = 20
"""The number of rows that Qt measures to choose a column's width."""


class _ColumnTableModel(QAbstractTableModel):
    """A Qt model of a mapping from column name to values."""

    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] = []
        self._columns: list[Sequence[object]] = []

    def set_columns(self, columns: Mapping[str, Any]) -> None:
        self.beginResetModel()
        self._names = list(columns)
        self._columns = list(columns.values())
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _ROOT_INDEX) -> int:
        return max(map(len, self._columns), default=0)

    def columnCount(self, parent: QModelIndex = _ROOT_INDEX) -> int:
        return len(self._columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return _format_cell(self._columns[index.column()][index.row()])

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal:
            return self._names[section]
        return None


class TableView(QTableView):
    """A table with a fixed `height` in screen pixels, in which a click selects a row."""

    def __init__(self, height: int) -> None:
        super().__init__()
        self._model = _ColumnTableModel()
        self.setModel(self._model)
        self.setFixedHeight(height)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setWordWrap(False)

        row_header = self.verticalHeader()
        assert row_header is not None
        row_header.hide()
        row_header.setDefaultSectionSize(_ROW_HEIGHT)

        column_header = self.horizontalHeader()
        assert column_header is not None
        column_header.setStretchLastSection(True)
        column_header.setResizeContentsPrecision(_WIDTH_SAMPLE_ROW_COUNT)

    def set_columns(self, columns: Mapping[str, Any]) -> None:
        """Display `columns`, a mapping from column name to a sequence or array. All must have the same length."""
        self._model.set_columns(columns)
        self.resizeColumnsToContents()
        for index in range(len(columns) - 1):  # the last column stretches
            self.setColumnWidth(index, min(self.columnWidth(index), _MAX_COLUMN_WIDTH))
        if self.wordWrap():  # The last column stretches from this width, and so ends at the edge of the view.
            self.setColumnWidth(len(columns) - 1, _MIN_WRAPPED_COLUMN_WIDTH)

    def wrap_text(self) -> None:
        """Wrap long cells over several lines instead of eliding them. This measures every row."""
        self.setWordWrap(True)
        self.setTextElideMode(Qt.TextElideMode.ElideRight)  # Qt wraps no text that is elided in the middle.
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        row_header = self.verticalHeader()
        assert row_header is not None
        row_header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)

    def fit_height(self, max_row_count: int) -> None:
        """Set the height to that of the header, the scroll bar and up to `max_row_count` rows."""
        header = self.horizontalHeader()
        scroll_bar = self.horizontalScrollBar()
        assert header is not None
        assert scroll_bar is not None
        row_count = min(self._model.rowCount(), max_row_count)
        margin = scroll_bar.sizeHint().height() + 2 * self.frameWidth()
        self.setFixedHeight(header.sizeHint().height() + row_count * _ROW_HEIGHT + margin)


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
