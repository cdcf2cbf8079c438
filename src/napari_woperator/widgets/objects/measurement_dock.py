"""The dock under the canvas, with the table of object measurements and a plot of one column."""

from __future__ import annotations

from functools import partial

from magicgui.widgets import CheckBox
from qtpy.QtCore import QModelIndex, QSize, Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow, QSplitter, QVBoxLayout, QWidget

from napari_woperator.compute import ThresholdClassifier
from napari_woperator.compute.objects import Columns
from napari_woperator.viewer import Session
from napari_woperator.viewer.objects import go_to_object
from napari_woperator.viewer.snapshot import ObjectSetSnapshot
from napari_woperator.visualisation.measurement_plots import OBJECT_COUNT, draw_histogram, draw_time_series

from ..common.controls import Dropdown, set_value_silently
from ..common.figure_view import FigureView
from ..common.layout import Row, create_text_label, set_visible
from ..common.table_view import TableView

_MIN_TABLE_HEIGHT = 160
_MIN_PLOT_WIDTH = 200
_PREFERRED_SIZE = QSize(680, 210)
_SIDE_AREA_BY_CORNER = {
    Qt.Corner.BottomLeftCorner: Qt.DockWidgetArea.LeftDockWidgetArea,
    Qt.Corner.BottomRightCorner: Qt.DockWidgetArea.RightDockWidgetArea,
}
_MIN_DOCK_WIDTH = 600
_UNPLOTTED_COLUMNS = ("frame", "time_s", "object", "unit", "on_border", "pixels", "kind")
_TIME_SERIES = "Over time"
_HISTOGRAM = "Histogram"


class MeasurementDock(QWidget):
    """A table in which a click centres the camera on an object, beside a histogram or a time series."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._objects: ObjectSetSnapshot | None = None
        self._columns: Columns = {}
        self._threshold: ThresholdClassifier | None = None

        self.table = TableView(_MIN_TABLE_HEIGHT)
        self.table.setMaximumHeight(10 * _MIN_TABLE_HEIGHT)
        self.table.setToolTip("Click a row to go to that object.")
        self.table.clicked.connect(self._on_row_clicked)
        self.plot_type_dropdown = Dropdown(
            "Over time, a column's mean in each frame is shown.", self._on_plot_options_changed
        )
        self.column_dropdown = Dropdown("The column to plot.", self._on_plot_options_changed)
        self.colour_checkbox = CheckBox(
            text="Colour objects", tooltip="By this column: from dark blue (lowest) to yellow (highest)."
        )
        self.colour_checkbox.changed.connect(self._on_plot_options_changed)
        self._plot_controls = Row(self.plot_type_dropdown, self.column_dropdown, self.colour_checkbox)
        self.plot_view = FigureView(session)

        self.outdated_label = create_text_label("Outdated. To update it, press Apply and then Measure objects.")
        set_visible(self.outdated_label, False)

        self.plot_view.setMinimumWidth(_MIN_PLOT_WIDTH)
        splitter = QSplitter()
        splitter.addWidget(self.table)
        splitter.addWidget(self.plot_view)
        splitter.setSizes([3 * _MIN_PLOT_WIDTH, 2 * _MIN_PLOT_WIDTH])
        layout = QVBoxLayout(self)
        layout.addWidget(self.outdated_label.native)
        layout.addWidget(self._plot_controls.native)
        layout.addWidget(splitter, 1)
        layout.setSpacing(2)
        layout.setContentsMargins(4, 0, 4, 0)

    def sizeHint(self) -> QSize:
        return _PREFERRED_SIZE

    def show_dock(self) -> None:
        """Add this widget to the viewer's window, or show its existing dock."""
        dock = self.parentWidget()
        if isinstance(dock, QDockWidget):
            dock.show()
        else:
            dock = self._session.viewer.window.add_dock_widget(self, name="Measurements", area="bottom")
            _extend_side_docks(dock.window())

    def remove_dock(self) -> None:
        """Remove this widget from the viewer's window, if it is docked."""
        if isinstance(self.parentWidget(), QDockWidget):
            self._session.viewer.window.remove_dock_widget(self)

    def show_measurements(
        self, objects: ObjectSetSnapshot | None, colour_column: str | None, threshold: ThresholdClassifier | None
    ) -> None:
        """Display the table of `objects`, or its previous table, disabled, while it is outdated.

        `colour_column` is the column by which the objects are coloured, if any. `threshold` is marked in the histogram
        of its column, which is selected when the threshold changes.
        """
        table = objects.table if objects else None
        previous = self._objects
        is_same_layer = objects is not None and previous is not None and objects.objects_layer is previous.objects_layer
        is_outdated = table is None and is_same_layer and bool(self._columns)
        self._objects = objects
        set_visible(self.outdated_label, is_outdated)
        self.table.setEnabled(not is_outdated)
        set_value_silently(self.colour_checkbox, colour_column is not None)
        if is_outdated or (table is None and not self._columns):
            return
        is_new_threshold = threshold != self._threshold
        if table is self._columns and not is_new_threshold:
            return
        self._threshold = threshold
        self._columns = {} if table is None else table
        self.table.set_columns(self._columns)
        self._plot_controls.enabled = table is not None
        if objects and table is not None:
            plot_types = [_TIME_SERIES, _HISTOGRAM] if objects.frame_count > 1 else [_HISTOGRAM]
            _set_choices(self.plot_type_dropdown, plot_types, _HISTOGRAM if threshold and is_new_threshold else None)
        self._update_plot(threshold.column if threshold and is_new_threshold else None)

    def _update_plot(self, column_name: str | None = None) -> None:
        """Plot `column_name`, or by default the selected column."""
        objects = self._objects
        if not self._columns or objects is None:
            self.plot_view.clear_figure(None)
            return
        column_names = [name for name in self._columns if name not in _UNPLOTTED_COLUMNS]
        if self.plot_type_dropdown.selected_value == _TIME_SERIES:
            column_names.insert(0, OBJECT_COUNT)
            draw_column = partial(draw_time_series, objects.frame_count, objects.time_step, self._columns)
        else:
            draw_column = partial(draw_histogram, self._columns, threshold=self._threshold)
        _set_choices(self.column_dropdown, column_names, column_name)
        self.plot_view.set_figure(partial(draw_column, self.column_dropdown.selected_value), None)

    def _on_plot_options_changed(self, _value: object) -> None:
        self._update_plot()
        column_name = self.column_dropdown.selected_value
        if column_name == OBJECT_COUNT:  # a value per frame, which cannot colour single objects
            column_name = "pixels"
        self._session.object_features.set_colour_column(column_name if self.colour_checkbox.value else None)

    def _on_row_clicked(self, index: QModelIndex) -> None:
        if self._objects:
            go_to_object(self._session, self._objects.objects_layer, index.row())


def _extend_side_docks(window: QWidget | None) -> None:
    """Give the side docks the full height of `window`, if its canvas is wide enough for the dock below it.

    Otherwise napari's layer controls, which cannot shrink, and that dock together may exceed the screen's height.
    """
    if isinstance(window, QMainWindow) and (canvas := window.centralWidget()) and canvas.width() >= _MIN_DOCK_WIDTH:
        for corner, area in _SIDE_AREA_BY_CORNER.items():
            window.setCorner(corner, area)


def _set_choices(dropdown: Dropdown, choices: list[str], preferred: str | None) -> None:
    """List `choices` in `dropdown`, and select `preferred`, or else the previous selection, or else the first."""
    selected = next(choice for choice in (preferred, dropdown.selected_value, *choices) if choice in choices)
    dropdown.set_items([(choice, choice) for choice in choices], selected)
