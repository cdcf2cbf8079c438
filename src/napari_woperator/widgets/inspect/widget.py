"""The Inspect widget, which displays the operator's sub-windows and explains the label of a pixel."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from magicgui.widgets import Widget
from napari.components import ViewerModel
from napari.utils.events import Event
from qtpy.QtCore import QModelIndex

from napari_woperator.compute import Explanation, Operator
from napari_woperator.viewer.controllers.inspection import list_point_tests, rank_windows_by_support
from napari_woperator.viewer.layers.events import wait_for_click
from napari_woperator.viewer.model.requests import PointTest
from napari_woperator.viewer.snapshot import Snapshot

from ..common.controls import ARROW_BUTTON_WIDTH, Dropdown
from ..common.figure_view import FigureView
from ..common.layout import Row, create_form_row, create_heading, create_text_label, set_visible, wrap_qt_widget
from ..common.panel import Panel
from ..common.table_view import TableView
from .explanation_text import format_summary, format_vote_columns
from .figures import draw_charts, draw_window_page, get_page_height, list_charts

_PAGE_SIZE = 4
"""The number of sub-windows that are displayed together."""


class InspectWidget(Panel):
    """The dock widget for inspecting an operator. While it is open, a click in pan-and-zoom mode explains a pixel."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._is_initialised = False
        self._operator: Operator | None = None
        self._explanation: Explanation | None = None
        self._window_order: list[int] = []
        self._page_start = 0
        self._page_tests: list[PointTest] = []
        self.set_body(*self._create_pixel_controls(), *self._create_operator_controls())

        mouse_callbacks = self.session.viewer.mouse_drag_callbacks
        mouse_callbacks.append(self._on_mouse_drag)
        self.exit_stack.callback(mouse_callbacks.remove, self._on_mouse_drag)
        self.exit_stack.callback(self.session.explainer.select_position, None)
        self.exit_stack.callback(self.session.preview.show_point_test, None)

    def _create_pixel_controls(self) -> list[Widget]:
        self.pick_button = self.actions.create_button(
            "Pick a pixel", "Stop painting; a click on the image then explains that pixel.", self._toggle_picking
        )
        self.zoom_button = self.actions.create_button(
            "Zoom to window",
            "Zoom in on the window: on the picked pixel, at true scale.",
            self.session.window.zoom_to_window,
        )
        self.summary_label = create_text_label()
        self.vote_table = TableView(height=160)
        self.vote_table.setToolTip(
            "What each sub-window saw, and its table's entry for each class. Click one to see it. "
            "Those of stage 1 count only through the class scores that stage 2 tests."
        )
        self.vote_table.clicked.connect(self.actions.wrap_callback(self._on_vote_clicked, self.vote_table))
        self._vote_container = wrap_qt_widget(self.vote_table)
        return [Row(self.pick_button, self.zoom_button), self.summary_label, self._vote_container]

    def _create_operator_controls(self) -> list[Widget]:
        self.decisions_label = create_text_label()
        self.decisions_label.tooltip = "The settings that training selected from the strokes."
        self.page_label = create_text_label()
        self.previous_button = self.actions.create_button(
            "◀", "The previous sub-windows.", partial(self._shift_page, -_PAGE_SIZE), width=ARROW_BUTTON_WIDTH
        )
        self.next_button = self.actions.create_button(
            "▶", "The next sub-windows.", partial(self._shift_page, _PAGE_SIZE), width=ARROW_BUTTON_WIDTH
        )
        self.point_test_dropdown = Dropdown(
            "Highlight the pixels at which this test is true.",
            self.actions.wrap_callback(self.session.preview.show_point_test),
        )
        self.window_view = FigureView(self.session)
        self.chart_view = FigureView(self.session)
        return [
            create_heading("Training decisions"),
            self.decisions_label,
            create_heading("Sub-windows"),
            Row(self.page_label, self.previous_button, self.next_button),
            create_form_row("Highlight test", self.point_test_dropdown),
            wrap_qt_widget(self.window_view),
            wrap_qt_widget(self.chart_view),
        ]

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update all controls from `snapshot`. The figures are redrawn only for a new operator or explanation."""
        is_picking = self._is_picking()
        self.pick_button.enabled = snapshot.operator is not None and bool(snapshot.images)
        self.pick_button.text = "Resume painting" if is_picking else "Pick a pixel"
        self.zoom_button.enabled = snapshot.has_window
        if snapshot.is_outdated:
            self.status_bar.hint = "This operator is outdated: the strokes, images or settings have changed."
        elif is_picking and self.pick_button.enabled:
            self.status_bar.hint = "Click a pixel of the image."
        else:
            self.status_bar.hint = ""

        has_changed = snapshot.operator is not self._operator or snapshot.explanation is not self._explanation
        if has_changed or not self._is_initialised:
            self._is_initialised = True
            self._show_operator(snapshot)
        self._update_point_tests(snapshot)

    def _show_operator(self, snapshot: Snapshot) -> None:
        operator = snapshot.operator
        explanation = snapshot.explanation
        self._operator = operator
        self._explanation = explanation
        set_visible(self._vote_container, explanation is not None)
        decisions = operator.decisions.describe() if operator else {}
        self.decisions_label.value = "\n".join(f"{title}: {text}" for title, text in decisions.items())

        if operator is None:
            self._window_order = []
            self.summary_label.value = "Train an operator, or open one, to see what it has learned."
        elif explanation is None:
            self._window_order = list(range(len(operator.windows)))
            self.summary_label.value = "Pick a pixel, or hold Space and click one, to see why it has its label."
        else:
            self._window_order = rank_windows_by_support(explanation)
            top_window = self._window_order[0]
            self.summary_label.value = format_summary(operator, explanation, snapshot.inspected_pixel, top_window)
            self.vote_table.set_columns(format_vote_columns(operator, explanation, self._window_order))

        if operator is None:
            self.chart_view.clear_figure()
        else:
            charts = list_charts(operator)
            self.chart_view.set_figure(partial(draw_charts, operator, charts), sum(chart.height for chart in charts))
        self._show_page(0)

    def _show_page(self, start: int) -> None:
        """Display the sub-windows from position `start` of the current order."""
        start = max(start, 0)
        self._page_start = start
        window_count = len(self._window_order)
        window_indices = self._window_order[start : start + _PAGE_SIZE]
        self.previous_button.enabled = start > 0
        self.next_button.enabled = start + _PAGE_SIZE < window_count
        for button in (self.previous_button, self.next_button):
            set_visible(button, window_count > _PAGE_SIZE)

        operator = self._operator
        explanation = self._explanation
        if window_count > 1:
            ordering = "by their support here, with the pattern seen" if explanation else "points in order of choice"
            self.page_label.value = f"{start + 1} to {start + len(window_indices)} of {window_count}, {ordering}"
        else:
            self.page_label.value = ""

        if operator is None or not window_indices:
            self._page_tests = []
            self.window_view.clear_figure()
            return
        self._page_tests = [test for index in window_indices for test in list_point_tests(operator, index, explanation)]
        draw_page = partial(draw_window_page, operator, explanation, window_indices)
        self.window_view.set_figure(draw_page, get_page_height(len(window_indices)))

    def _shift_page(self, offset: int) -> None:
        self._show_page(self._page_start + offset)

    def _update_point_tests(self, snapshot: Snapshot) -> None:
        """List the point tests of the current page, and the selected test even if it is on another page."""
        tests = list(self._page_tests)
        if snapshot.point_test is not None:
            tests.append(snapshot.point_test)
        items = [(f"{test.window + 1}.{test.point + 1}  {test.description}", test) for test in dict.fromkeys(tests)]
        self.point_test_dropdown.set_items([("none", None), *items], snapshot.point_test)
        self.point_test_dropdown.enabled = snapshot.has_window and not snapshot.is_outdated

    def _is_picking(self) -> bool:
        """Return whether a click on the canvas is free to select a pixel, because it does not edit a layer."""
        layer = self.session.viewer.layers.selection.active
        return layer is None or layer.mode == "pan_zoom"

    def _toggle_picking(self) -> None:
        if self._is_picking():
            self.session.brush.select_class()
        else:
            self.session.viewer.layers.selection.active.mode = "pan_zoom"

    def _on_vote_clicked(self, index: QModelIndex) -> None:
        self._show_page(index.row())

    def _on_mouse_drag(self, viewer: ViewerModel, event: Event) -> Iterator[None]:
        """Explain the clicked pixel."""
        if not self._is_picking() or not self.pick_button.enabled:
            return
        world_position = event.position
        is_click = yield from wait_for_click(event)
        if is_click and viewer.dims.ndisplay == 2:
            self.actions.wrap_callback(self.session.explainer.select_position)(world_position)
