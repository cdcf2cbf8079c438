"""The status bar of a dock widget: the progress of its tasks, and the session's message."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from magicgui.widgets import Container, ProgressBar, PushButton
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_woperator import compute
from napari_woperator.viewer import Session
from napari_woperator.viewer.scheduling.task_runner import Task, TaskKind
from napari_woperator.viewer.snapshot import Snapshot

from .layout import Row, create_text_label, set_visible

_PROGRESS_INTERVAL_MS = 300
"""Delay before tasks are displayed, and between updates. Without it, each stroke would flash a progress bar, whose
repaints slow down training."""


class TaskRow(Row):
    """The title, progress bar and Cancel button of one task."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._task: Task | None = None
        self.title_label = create_text_label()
        self.progress_bar = ProgressBar(max=100)
        self.progress_bar.native.setFixedWidth(80)
        self.cancel_button = PushButton(text="Cancel", tooltip="Cancel only this task.")
        self.cancel_button.native.setFixedWidth(64)
        self.cancel_button.clicked.connect(self._cancel_task)
        super().__init__(self.title_label, self.progress_bar, self.cancel_button)

    def show_task(self, task: Task | None) -> None:
        """Display the progress of `task`, or hide the row if it is None."""
        self._task = task
        set_visible(self, task is not None)
        if task is not None:
            self.title_label.value = f"{task.title}…"
            self.progress_bar.native.setValue(int(100 * task.progress))  # magicgui's setter runs the event loop

    def _cancel_task(self) -> None:
        if self._task is not None:
            self._session.cancel(self._task)
            self._session.status.set_message("Cancelled.")


class StatusBar(Container):
    """Displays the running tasks of `task_kinds` and the session's message.

    Attributes
    ----------
    hint : str
        The text that is displayed while the session has no message.
    message_label : Label
        The message. If a control of the panel caused it, the label is moved under that control.
    task_rows : list of TaskRow
        One row for each task. Unused rows are hidden.
    """

    def __init__(self, session: Session, task_kinds: Sequence[TaskKind]) -> None:
        self._session = session
        self._task_kinds = task_kinds
        self.hint = ""
        self.message_label = create_text_label()
        self.message_label.native.setAlignment(Qt.AlignmentFlag.AlignBottom)
        self._anchor_row: QWidget | None = None

        first_row = TaskRow(session)
        policy = first_row.native.sizePolicy()
        policy.setRetainSizeWhenHidden(True)  # prevents the layout from shifting after every stroke
        first_row.native.setSizePolicy(policy)
        self.task_rows = [first_row]
        super().__init__(widgets=[self.message_label, first_row], labels=False)
        self.margins = (6, 0, 6, 0)

        self._tasks: list[Task] = []
        self._is_progress_visible = False
        self._progress_timer = QTimer(self.native)
        self._progress_timer.setInterval(_PROGRESS_INTERVAL_MS)
        self._progress_timer.timeout.connect(self._on_progress_timeout)

    def show_snapshot(self, snapshot: Snapshot, body: QWidget) -> None:
        """Display the tasks and the message of `snapshot`. `body` contains the panel's controls."""
        self._tasks = [task for task in snapshot.tasks if task.kind in self._task_kinds]
        if not self._tasks:
            self._progress_timer.stop()
            self._is_progress_visible = False
        elif not self._progress_timer.isActive():
            self._progress_timer.start()
        self._update_task_rows()
        self._update_message(snapshot, body)

    def _update_message(self, snapshot: Snapshot, body: QWidget) -> None:
        # Every project starts with too few classes. The hint explains that, so it is not displayed as an error.
        is_expected = isinstance(snapshot.error, compute.TooFewClassesError) and not snapshot.settings.zero_is_class
        message = "" if is_expected else snapshot.message
        style = ""
        if snapshot.error is not None and not is_expected:
            style = f"border-left: 3px solid {get_theme(self._session.viewer.theme).warning.as_hex()};"
        if style != self.message_label.native.styleSheet():
            self.message_label.native.setStyleSheet(style)
        self.message_label.value = message or self.hint
        self._move_message(_find_anchor_row(snapshot.control_id, body) if message else None)

    def _move_message(self, anchor_row: QWidget | None) -> None:
        """Move the message under `anchor_row`, or back into the status bar if that is None."""
        if anchor_row is self._anchor_row:
            return
        self._anchor_row = anchor_row
        label = self.message_label.native
        label.parentWidget().layout().removeWidget(label)
        if anchor_row is None:
            self.native.layout().insertWidget(0, label)
        else:
            layout: Any = (anchor_row.parentWidget() or self.native).layout()
            layout.insertWidget(layout.indexOf(anchor_row) + 1, label)
        label.show()

    def _update_task_rows(self) -> None:
        tasks = self._tasks if self._is_progress_visible else []
        while len(self.task_rows) < len(tasks):
            row = TaskRow(self._session)
            self.task_rows.append(row)
            self.append(row)
        for row, task in zip_longest(self.task_rows, tasks):
            row.show_task(task)

    def _on_progress_timeout(self) -> None:
        self._is_progress_visible = True
        self._update_task_rows()


def _find_anchor_row(control_id: int | None, body: QWidget) -> QWidget | None:
    """Return the visible row that contains the control whose `id` is `control_id`.

    The row is a child of `body` or of one of its vertical forms. More deeply nested rows may be deleted.
    """
    if control_id is None:
        return None
    control = next((child for child in body.findChildren(QWidget) if id(child) == control_id), None)
    if control is None:
        return None
    ancestors: list[Any] = [control]
    while ancestors[-1].parentWidget() is not body:
        ancestors.append(ancestors[-1].parentWidget())
    row = ancestors.pop()
    if ancestors and isinstance(row.layout(), QVBoxLayout):
        row = ancestors.pop()
    return row if row.isVisibleTo(body) else None
