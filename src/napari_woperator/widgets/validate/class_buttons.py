"""The buttons that answer a validation point."""

from __future__ import annotations

from collections.abc import Callable

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QGridLayout, QPushButton, QSizePolicy, QWidget

from napari_woperator.compute import ClassTable

CLASS_KEYS = "1234567890"
"""The key of each class, in ascending order of ids. Further classes have only a button."""
_COLUMN_COUNT = 2
_ICON_SIZE = 12


class ClassButtons(QWidget):
    """A grid with a button for each class, which calls `on_click` with the index of that class."""

    def __init__(self, on_click: Callable[[int], object]) -> None:
        super().__init__()
        self.buttons: list[QPushButton] = []
        self._on_click = on_click
        self._class_table = ClassTable()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)

    def set_class_table(self, class_table: ClassTable) -> None:
        """Replace the buttons if the classes have changed."""
        if class_table == self._class_table:
            return
        self._class_table = class_table
        for button in self.buttons:
            button.hide()
            button.deleteLater()
        self.buttons = [self._create_button(index, class_id) for index, class_id in enumerate(class_table.ids)]
        for index, button in enumerate(self.buttons):
            self._grid.addWidget(button, *divmod(index, _COLUMN_COUNT))

    def _create_button(self, index: int, class_id: int) -> QPushButton:
        swatch = QPixmap(_ICON_SIZE, _ICON_SIZE)
        swatch.fill(QColor(self._class_table.colours[class_id]))
        name = self._class_table.names[class_id].replace("&", "&&")  # A single & would mark a mnemonic.
        button = QPushButton(QIcon(swatch), f"{CLASS_KEYS[index : index + 1]}  {name}")
        button.setStyleSheet("text-align: left;")
        button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        button.clicked.connect(lambda: self._on_click(index))
        return button
