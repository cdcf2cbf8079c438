"""The Validate widget, in which the user labels random points to estimate accuracy and class fractions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from magicgui.widgets import FloatSpinBox, SpinBox
from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QFileDialog, QMessageBox

from napari_woperator.compute import ClassTable
from napari_woperator.compute.validation import format_interval
from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.viewer.snapshot import Snapshot
from napari_woperator.viewer.validation.computations import Target

from ..common.controls import Dropdown, format_count
from ..common.layout import Column, Row, create_form_row, create_text_label, set_visible, wrap_qt_widget
from ..common.panel import Panel
from ..common.table_view import TableView
from .class_buttons import CLASS_KEYS, ClassButtons
from .point_view import PointView

_DEFAULT_POINT_COUNT = 100
_MAX_POINT_COUNT = 5000
_MAX_TABLE_ROW_COUNT = 5


class ValidateWidget(Panel):
    """The dock widget for validation. It displays each point itself, so that no layer can reveal the prediction."""

    task_kinds = (TaskKind.SAMPLE_POINTS, TaskKind.VALIDATE)

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        validation = self.session.validation
        self._validation = validation
        self._class_table = ClassTable()
        create_button = self.actions.create_button
        self.source_dropdown = Dropdown("The images to validate.", self.actions.wrap_callback(validation.select_batch))
        self.batch_button = create_button("Batch…", "Choose the output directory of a batch.", self._choose_batch, 70)
        self.count_field = SpinBox(
            value=_DEFAULT_POINT_COUNT, min=1, max=_MAX_POINT_COUNT, tooltip="The number of points to add."
        )
        self.add_button = create_button("Add points", "Sample random points to label.", self._add_points)
        self.clear_button = create_button("Clear…", "Discard all points and answers.", self._clear_points, 70)
        self.point_label = create_text_label()
        self.point_view = PointView(self._create_key_callbacks())
        self.class_buttons = ClassButtons(self.actions.wrap_callback(self._answer_point))
        self.skip_button = create_button(
            "Skip (S)", "Omit a point whose class cannot be seen.", partial(self._answer_point, None)
        )
        self.undo_button = create_button("Undo (Backspace)", "Return to the previous point.", self._undo_answer)
        self.accuracy_label = create_text_label()
        self.table = TableView(height=0)
        self.margin_field = FloatSpinBox(
            value=100 * validation.margin,
            min=0.1,
            max=25,
            step=0.5,
            tooltip="The half-width that every 95% interval should have, in percentage points.",
        )
        self.margin_field.native.setDecimals(1)
        self.margin_field.changed.connect(lambda percentage: validation.set_margin(percentage / 100))
        self.remaining_label = create_text_label()
        self._result_section = Column(
            wrap_qt_widget(self.table), create_form_row("Target, ± %", self.margin_field), self.remaining_label
        )
        view_container = wrap_qt_widget(self.point_view)
        self.set_body(
            Row(self.source_dropdown, self.batch_button),
            Row(self.count_field, self.add_button, self.clear_button),
            self.point_label,
            view_container,
            wrap_qt_widget(self.class_buttons),
            Row(self.skip_button, self.undo_button),
            self.accuracy_label,
            self._result_section,
        )
        self._body.native.layout().setStretchFactor(view_container.native, 1)
        validation.set_enabled(True)
        self.native_parent_changed.connect(self._follow_dock_visibility)
        self.exit_stack.callback(validation.set_enabled, False)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update all controls from the state of `Session.validation`."""
        validation = self._validation
        target = validation.target
        points = validation.validation_set.sample.points
        directory = validation.batch.output_directory if validation.batch else None
        batch_items = [(f"Batch: {directory.name}", directory)] if directory else []
        self.source_dropdown.set_items([("Open images", None), *batch_items], directory)
        self._class_table = target.class_table if target else ClassTable()
        self.class_buttons.set_class_table(self._class_table)
        self.add_button.enabled = target is not None
        self.clear_button.enabled = bool(points)
        self.undo_button.enabled = any(not point.is_pending for point in points)
        self._show_point(target, snapshot)
        self._show_result(target)

    def _follow_dock_visibility(self, parent: object) -> None:
        """Compute nothing while another tab covers the widget. Qt sends no hide event for that."""
        if isinstance(parent, QDockWidget):
            parent.visibilityChanged.connect(self._validation.set_enabled)

    def _show_point(self, target: Target | None, snapshot: Snapshot) -> None:
        validation_set = self._validation.validation_set
        points = validation_set.sample.points
        index = validation_set.sample.find_pending_index()
        preview = self._validation.preview.value
        placeholder = ""
        if target is None and snapshot.is_outdated:
            placeholder = "The operator is outdated: train it again. Your answers remain valid."
        elif target is None:
            placeholder = "Open an image and train an operator, or choose a finished batch."
        elif not points:
            placeholder = "Add points, and give the true class of each. The prediction is hidden."
        elif index is None:
            placeholder = "All points are answered."
        self.point_view.set_content(preview, placeholder)
        is_pending = target is not None and index is not None
        self.class_buttons.setEnabled(is_pending)
        self.skip_button.enabled = is_pending
        self.point_label.value = ""
        if target is not None and index is not None:
            name = validation_set.images[points[index].image_index].name
            location = f"{name}, {preview.caption}" if preview and preview.caption else name
            self.point_label.value = f"Point {index + 1:,} of {len(points):,}: {location}"

    def _show_result(self, target: Target | None) -> None:
        validation = self._validation
        result = validation.result.value
        if validation.has_predictions and self.session.tasks.is_running(TaskKind.VALIDATE):
            result = validation.result.latest_value  # The table must not flicker after each answer.
        set_visible(self._result_section, result is not None)
        if result is None or target is None:
            is_waiting = validation.has_predictions
            self.accuracy_label.value = "Estimates appear after a few answers." if is_waiting else ""
            return
        estimate = result.estimate
        images = format_count(len(validation.validation_set.images), "image")
        if len(validation.validation_set.images) < target.image_count:
            images += f" of {target.image_count:,}"
        self.accuracy_label.value = (
            f"Accuracy {estimate.accuracy:.1%} (95% interval {format_interval(estimate.accuracy_interval)}), "
            f"from {format_count(estimate.point_count, 'point')} in {images}."
        )
        names = self._class_table.names
        self.table.set_columns(
            {
                "Class": [names.get(class_id, f"class {class_id}") for class_id in estimate.classes.tolist()],
                "Corrected": [f"{fraction:.1%}" for fraction in estimate.fractions],
                "95% interval": list(map(format_interval, estimate.intervals)),
            }
        )
        self.table.fit_height(_MAX_TABLE_ROW_COUNT)
        count = result.additional_point_count
        self.remaining_label.value = (
            f"About {format_count(count, 'more answer')} would reach it." if count else "The target is reached."
        )

    def _create_key_callbacks(self) -> dict[int, Callable[[], object]]:
        actions: dict[int, Callable[[], object]] = {
            ord(key): partial(self._answer_point, index) for index, key in enumerate(CLASS_KEYS)
        }
        actions[Qt.Key.Key_S] = partial(self._answer_point, None)
        actions[Qt.Key.Key_Backspace] = self._undo_answer
        actions[Qt.Key.Key_Up] = partial(self._validation.step_slice, 1)
        actions[Qt.Key.Key_Down] = partial(self._validation.step_slice, -1)
        return {key: self.actions.wrap_callback(action) for key, action in actions.items()}

    def _answer_point(self, class_index: int | None) -> None:
        """Answer with the class at `class_index`, or skip. Input is ignored until the point is on screen."""
        self.point_view.setFocus()
        preview = self._validation.preview.value
        if preview is None or preview is not self.point_view.preview:
            return
        class_ids = self._class_table.ids
        if class_index is None:
            self._validation.answer_point(None)
        elif class_index < len(class_ids):
            self._validation.answer_point(class_ids[class_index])

    def _undo_answer(self) -> None:
        self.point_view.setFocus()
        self._validation.undo_answer()

    def _add_points(self) -> None:
        self.point_view.setFocus()
        self._validation.add_points(self.count_field.value)

    def _choose_batch(self) -> None:
        directory = QFileDialog.getExistingDirectory(self.native, "Output directory of a batch")
        if directory:
            self._validation.select_batch(directory)

    def _clear_points(self) -> None:
        answers = format_count(self._validation.validation_set.sample.labelled_count, "answer")
        reply = QMessageBox.question(self.native, "Clear points", f"Discard all points, with {answers}?")
        if reply == QMessageBox.StandardButton.Yes:
            self._validation.clear_points()
