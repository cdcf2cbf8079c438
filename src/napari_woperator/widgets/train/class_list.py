"""The list of classes, with each one's colour, name, labelled pixel count and recall."""

from __future__ import annotations

from functools import partial

from magicgui.widgets import Label, LineEdit
from napari.utils.interactions import Shortcut
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QMessageBox

from napari_woperator.compute import SparseLabels
from napari_woperator.viewer.controllers.painting import CLASS_SHORTCUTS
from napari_woperator.viewer.model.project import ProjectModel
from napari_woperator.viewer.snapshot import Snapshot

from ..common.actions import ActionFactory
from ..common.controls import UNCHECKED_INDICATOR_STYLE, set_value_silently
from ..common.layout import Column, Row, set_visible


class ClassRow(Row):
    """The controls of the class `class_id`. `row_index` determines its keyboard shortcut."""

    def __init__(self, actions: ActionFactory, class_id: int, row_index: int) -> None:
        session = actions.session
        self._brush = session.brush
        self._project = session.project
        self._class_id = class_id
        self._colour = QColor()

        shortcut = f" ({format_class_shortcut(row_index)})" if row_index < len(CLASS_SHORTCUTS) else ""
        self.paint_button = actions.create_button(
            str(class_id), f"Paint this class{shortcut}.", partial(self._brush.select_class, class_id), width=46
        )
        self.name_field = LineEdit(tooltip="The name of the class.")
        self.name_field.native.textEdited.connect(partial(self._brush.rename_class, class_id))
        # Releasing the focus re-enables napari's keyboard shortcuts.
        self.name_field.native.returnPressed.connect(self.name_field.native.clearFocus)
        self.pixel_count_label = _create_number_label("Labelled pixels, on all images.", width=68)
        self.recall_label = _create_number_label(
            "The fraction of this class's held-out strokes that were classified correctly.", width=42
        )
        self.visible_checkbox = actions.create_checkbox(
            "",
            "Show this class in the result, or make it transparent.",
            partial(session.display.set_class_visible, class_id),
        )
        self.visible_checkbox.native.setFixedWidth(20)
        self.visible_checkbox.native.setStyleSheet(UNCHECKED_INDICATOR_STYLE)
        self.colour_button = actions.create_button("◐", "Change the colour.", self._choose_colour, width=22)
        self.remove_button = actions.create_button(
            "×", "Remove the class, and erase its strokes.", self._remove_class, width=22
        )
        super().__init__(
            self.paint_button,
            self.name_field,
            self.pixel_count_label,
            self.recall_label,
            self.visible_checkbox,
            self.colour_button,
            self.remove_button,
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update the controls from the entries of this class in `snapshot`."""
        class_id = self._class_id
        self._colour = QColor(snapshot.class_table.colours[class_id])

        text_colour = _choose_text_colour(self._colour)
        style = f"QPushButton {{ background: {self._colour.name()}; color: {text_colour}; font-weight: bold; }}"
        if style != self.paint_button.native.styleSheet():
            self.paint_button.native.setStyleSheet(style)
        self.paint_button.text = f"▶ {class_id}" if snapshot.active_class_id == class_id else str(class_id)

        name = snapshot.class_table.names[class_id]
        if self.name_field.value != name:
            self.name_field.value = name
        if not self.name_field.native.hasFocus():
            self.name_field.native.setCursorPosition(0)  # A name wider than the field must show its beginning.
        set_value_silently(self.visible_checkbox, class_id not in snapshot.hidden_class_ids)
        self.pixel_count_label.value = _format_pixel_count(snapshot.pixel_counts[class_id])
        recall = snapshot.accuracy.recall.get(class_id) if snapshot.accuracy else None
        set_visible(self.pixel_count_label, snapshot.accuracy is None)  # Both labels would truncate the name.
        self.recall_label.value = "" if recall is None else f"{recall:.0%}"
        set_visible(self.recall_label, snapshot.accuracy is not None)

    def _choose_colour(self) -> None:
        colour = QColorDialog.getColor(self._colour, self.native)
        if colour.isValid():
            self._brush.recolour_class(self._class_id, colour.name())

    def _remove_class(self) -> None:
        self._brush.validate_removal(self._class_id)
        question = format_removal_question(self._project, self._class_id)
        if (
            not question
            or QMessageBox.question(self.native, "Remove class", question) == QMessageBox.StandardButton.Yes
        ):
            self._brush.remove_class(self._class_id)


class ClassList(Column):
    """A `ClassRow` for each class, in `rows` by class id, and an `add_button` for the caller's layout."""

    def __init__(self, actions: ActionFactory) -> None:
        self._actions = actions
        self.rows: dict[int, ClassRow] = {}
        self.add_button = actions.create_button(
            "Add class", "Add a class, and start painting it.", actions.session.brush.add_class
        )
        super().__init__()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Add, remove and update rows to match the classes of `snapshot`."""
        class_ids = list(snapshot.class_table.ids)
        # A row's shortcut depends on its index, so only a common prefix of the rows can be reused.
        while list(self.rows) != class_ids[: len(self.rows)]:
            _, last_row = self.rows.popitem()
            self.remove(last_row)
        for class_id in class_ids[len(self.rows) :]:
            row = ClassRow(self._actions, class_id, row_index=len(self.rows))
            self.rows[class_id] = row
            self.append(row)
        for row in self.rows.values():
            row.show_snapshot(snapshot)


def format_class_shortcut(row_index: int) -> str:
    """Return the keyboard shortcut of the class at `row_index`, in the platform's notation."""
    return Shortcut(CLASS_SHORTCUTS[row_index]).platform


def format_removal_question(project: ProjectModel, class_id: int) -> str:
    """Return the question that confirms removing `class_id`, or "" if it has no strokes or validation answers."""
    all_strokes = [image.annotation.strokes for image in project.training_images]
    all_strokes += [SparseLabels.of(entry.strokes) for entry in project.missing_entries if entry.strokes is not None]
    pixel_count = sum(strokes.pixel_counts.get(class_id, 0) for strokes in all_strokes)
    answer_count = sum(point.true_label == class_id for point in project.validation_set.sample.points)
    if not (pixel_count or answer_count):
        return ""
    question = f"Erase the {pixel_count:,} painted pixels of class {class_id}, on all images, including closed ones?"
    if answer_count:
        question += f" Its validation answers ({answer_count:,}) are erased too."
    return question


def _create_number_label(tooltip: str, width: int) -> Label:
    label = Label(tooltip=tooltip)
    label.native.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    label.native.setFixedWidth(width)
    return label


def _choose_text_colour(background: QColor) -> str:
    luma = background.redF() * 0.3 + background.greenF() * 0.59 + background.blueF() * 0.11
    return "black" if luma > 0.4 else "white"


def _format_pixel_count(pixel_count: int) -> str:
    """Abbreviate `pixel_count` to fit its column."""
    if pixel_count < 10**4:
        return f"{pixel_count:,} px"
    if pixel_count < 10**6:
        return f"{pixel_count / 10**3:.0f} kpx"
    return f"{pixel_count / 10**6:.3g} Mpx"
