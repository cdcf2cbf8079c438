"""The form that classifies the objects of one set, by clicks or by a threshold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from magicgui.widgets import Label
from napari.layers import Labels

from napari_woperator.compute import ClassTable, InputError, ObjectClassifier
from napari_woperator.io.project.object_kinds import ObjectKinds
from napari_woperator.viewer.snapshot import ObjectSetSnapshot

from ..common.actions import ActionFactory
from ..common.controls import (
    ARROW_BUTTON_WIDTH,
    Dropdown,
    commit_edit,
    create_line_edit,
    format_count,
    parse_number,
    set_text_unless_editing,
)
from ..common.layout import Column, Row, create_form_row, create_text_label, set_visible

_LISTED_FEATURE_COUNT = 3
_CLICK_BUTTON_WIDTH = 90
_NON_THRESHOLD_COLUMNS = ("frame", "object", "kind_id", "kind_probability")


class KindRow(Row):
    """The colour and name of one kind, and the button that lets clicks assign it."""

    def __init__(
        self,
        actions: ActionFactory,
        toggle: Callable[[], object],
        rename: Callable[[str], object],
        remove: Callable[[], object],
    ) -> None:
        self._rename = rename
        self._swatch = Label(value="●")
        self.name_field = create_line_edit("The name of this kind in tables.")
        self.name_field.native.editingFinished.connect(actions.wrap_callback(self._commit_name, self.name_field.native))
        self.click_button = actions.create_button(
            "Click", "Click objects of this kind. A second click on one removes its label.", toggle, _CLICK_BUTTON_WIDTH
        )
        self.click_button.native.setCheckable(True)
        self.remove_button = actions.create_button("×", "Remove this kind and its clicks.", remove, ARROW_BUTTON_WIDTH)
        super().__init__(self._swatch, self.name_field, self.click_button, self.remove_button)

    def show_kind(self, name: str, colour: str, click_count: int, is_selected: bool) -> None:
        """Display a kind. `colour` is "#rrggbb"."""
        self._swatch.native.setStyleSheet(f"color: {colour};")
        set_text_unless_editing(self.name_field, name)
        self.click_button.text = f"Click ({click_count})"
        self.click_button.native.setChecked(is_selected)

    def _commit_name(self) -> None:
        if commit_edit(self.name_field):
            self._rename(self.name_field.value)


class KindForm(Column):
    """The kinds of the selected object set. `prepare_set` is called after a kind or a rule is selected."""

    def __init__(self, actions: ActionFactory, prepare_set: Callable[[], object]) -> None:
        self._actions = actions
        self._labeller = actions.session.kind_labeller
        self._prepare_set = prepare_set
        self._objects: ObjectSetSnapshot | None = None
        self.rows: dict[int, KindRow] = {}
        self._row_column = Column()
        self.rule_dropdown = Dropdown(
            "Learn kinds from clicks, or call an object positive if a column of its table exceeds a threshold.",
            actions.wrap_callback(self._set_column),
        )
        self.threshold_field = create_line_edit("Objects above it are positive. Clear it for Otsu's threshold.")
        self.threshold_field.native.editingFinished.connect(
            actions.wrap_callback(self._set_threshold, self.threshold_field.native)
        )
        self.add_button = actions.create_button(
            "Add kind", "Add a kind of object.", lambda: self._labeller.add_kind(self._require_objects().name)
        )
        self.uncertain_button = actions.create_button(
            "Most uncertain",
            "Go to the object whose kind is least certain.",
            lambda: self._labeller.show_most_uncertain(self._get_layer()),
        )
        self.count_label = create_text_label()
        self.feature_label = create_text_label()
        self._threshold_row = create_form_row("Threshold", self.threshold_field)
        self._click_controls = Column(self._row_column, Row(self.add_button, self.uncertain_button))
        super().__init__(
            create_form_row("Classify by", self.rule_dropdown),
            self._threshold_row,
            self._click_controls,
            self.count_label,
            self.feature_label,
        )

    def show_kinds(self, objects: ObjectSetSnapshot | None, kinds: ObjectKinds, selected_id: int | None) -> None:
        """Display `kinds`, and their counts in `objects`. `selected_id` is the kind that a click assigns."""
        self._objects = objects
        table = objects.table if objects and objects.table else {}
        threshold = kinds.threshold
        column = threshold.column if threshold else None
        columns = [name for name in table if table[name].dtype.kind in "biuf" and name not in _NON_THRESHOLD_COLUMNS]
        if column is not None and column not in columns:
            columns.append(column)
        self.rule_dropdown.set_items([("clicks on objects", None), *((name, name) for name in columns)], column)
        set_text_unless_editing(self.threshold_field, f"{threshold.threshold:.6g}" if threshold else "")
        set_visible(self._threshold_row, threshold is not None)
        set_visible(self._click_controls, threshold is None)
        self._show_rows(kinds, selected_id)
        self.uncertain_button.enabled = "kind_probability" in table

        if not table:
            self.count_label.value = "Measure the objects first."
        elif objects is None or "kind_id" not in table:
            self.count_label.value = "" if threshold else "Click a few objects of at least two kinds."
        else:
            self.count_label.value = _describe_counts(table["kind_id"], objects.kind_table)
        classifier = kinds.classifier
        self.feature_label.value = _describe_features(classifier) if isinstance(classifier, ObjectClassifier) else ""

    def _show_rows(self, kinds: ObjectKinds, selected_id: int | None) -> None:
        colours = ClassTable.from_ids(kinds.names, colours=kinds.colours).colours
        click_counts = Counter(click.kind_id for click in kinds.clicks)
        for kind_id, name in kinds.names.items():
            if kind_id not in self.rows:
                callbacks = (self._toggle_kind, self._rename_kind, self._remove_kind)
                self.rows[kind_id] = KindRow(self._actions, *(partial(callback, kind_id) for callback in callbacks))
                self._row_column.insert(sorted(self.rows).index(kind_id), self.rows[kind_id])
            self.rows[kind_id].show_kind(name, colours[kind_id], click_counts[kind_id], kind_id == selected_id)
        for kind_id, row in self.rows.items():
            set_visible(row, kind_id in kinds.names)

    def _require_objects(self) -> ObjectSetSnapshot:
        if self._objects is None:
            raise InputError("Measure the objects first.")
        return self._objects

    def _get_layer(self) -> Labels:
        return self._require_objects().objects_layer

    def _toggle_kind(self, kind_id: int) -> None:
        if self._labeller.kind_id == kind_id:
            self._labeller.clear_selection()
        else:
            self._labeller.select_kind(self._get_layer(), kind_id)
            self._prepare_set()

    def _rename_kind(self, kind_id: int, kind_name: str) -> None:
        self._labeller.rename_kind(self._require_objects().name, kind_id, kind_name)

    def _remove_kind(self, kind_id: int) -> None:
        self._labeller.remove_kind(self._require_objects().name, kind_id)

    def _set_column(self, column: str | None) -> None:
        self._labeller.set_threshold(self._get_layer(), column)
        self._prepare_set()

    def _set_threshold(self) -> None:
        if not commit_edit(self.threshold_field):
            return
        text = self.threshold_field.value.strip()
        try:
            threshold = parse_number(text)
        except ValueError:
            raise InputError(f"The threshold must be a number, got {text!r}.") from None
        self._labeller.set_threshold(self._get_layer(), self.rule_dropdown.selected_value, threshold)


def _describe_counts(kind_ids: np.ndarray, kind_table: ClassTable) -> str:
    counts = {name: np.count_nonzero(kind_ids == kind_id) for kind_id, name in kind_table.names.items()}
    parts = [f"{count:,} {name} ({count / max(len(kind_ids), 1):.1%})" for name, count in counts.items()]
    return f"Of {format_count(len(kind_ids), 'object')}: {', '.join(parts)}."


def _describe_features(classifier: ObjectClassifier) -> str:
    parts = [f"{name} ({importance:.0%})" for name, importance in classifier.rank_features()[:_LISTED_FEATURE_COUNT]]
    return f"Decided mostly by {', '.join(parts)}."
