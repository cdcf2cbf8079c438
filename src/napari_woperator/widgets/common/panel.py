"""The base class of the dock widgets: a scrolling body above a status bar, connected to the viewer's session."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from magicgui.widgets import Container, PushButton, Widget
from napari.components import ViewerModel
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QDockWidget, QFileDialog, QScrollArea

from napari_woperator.viewer import files
from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.viewer.snapshot import Snapshot, create_snapshot

from .actions import ActionFactory
from .figure_view import FigureView
from .layout import Column, Row
from .qt_bridge import PLUGIN_NAME, bind_to_window, get_qt_session
from .status_bar import StatusBar

OPERATOR_FILE_FILTER = "Operators (*.wop)"
_LAYOUT_DELAY_MS = 50


class _BodyScrollArea(QScrollArea):
    """A borderless area that scrolls vertically, and requests enough space for a full panel."""

    def __init__(self) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setMinimumWidth(320)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def sizeHint(self) -> QSize:
        return QSize(340, 720)


class Panel(Container):
    """A dock widget whose controls send commands to the session, and which displays snapshots of its state.

    A subclass creates its controls, passes them to `set_body`, and implements `show_snapshot`.

    Attributes
    ----------
    task_kinds : tuple of TaskKind
        The tasks that the status bar displays. They are cancelled when the widget is closed.
    session : Session
        The session that all widgets of the viewer share.
    actions : ActionFactory
        Creates the controls that call the session.
    status_bar : StatusBar
        Displays progress and messages.
    exit_stack : ExitStack
        The callbacks that run when the widget is closed.
    """

    task_kinds: tuple[TaskKind, ...] = ()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.session = get_qt_session(viewer)
        self.actions = ActionFactory(self.session)
        self.status_bar = StatusBar(self.session, self.task_kinds)
        self.exit_stack = ExitStack()
        self.exit_stack.callback(self.session.tasks.cancel_kinds, *self.task_kinds)

    def set_body(self, *widgets: Widget, footer: Sequence[Widget] = ()) -> None:
        """Lay out `widgets` in a column, and subscribe to changes of the session. Call this once.

        The widgets of `footer` form a row that stays in view while the column scrolls.
        """
        self._body = Column(*widgets)
        self._body.margins = (6, 2, 6, 2)
        self._body.native.layout().addStretch()
        self._scroll_area = _BodyScrollArea()
        self._scroll_area.setWidget(self._body.native)
        self.margins = (0, 0, 0, 4)
        if footer:
            footer_row = Row(*footer)
            footer_row.margins = (6, 0, 6, 0)
            self.append(footer_row)
        self.append(self.status_bar)
        self.native.layout().insertWidget(0, self._scroll_area, 1)

        for figure_view in self.native.findChildren(FigureView):
            self.exit_stack.callback(figure_view.cancel_rendering)
        self.session.changed.connect(self.refresh_controls)
        self.exit_stack.callback(self.session.changed.disconnect, self.refresh_controls)
        self.native_parent_changed.connect(self._on_parent_changed)
        self.native.destroyed.connect(self.exit_stack.close)
        # Binding is deferred, because the dock is added to the main window after this widget is added to the dock.
        self._bind_timer = QTimer(self.native)
        self._bind_timer.setSingleShot(True)
        self._bind_timer.timeout.connect(partial(bind_to_window, self.session, self.native))
        self.refresh_controls(create_snapshot(self.session))

    def refresh_controls(self, snapshot: Snapshot) -> None:
        """Display `snapshot` in the body and the status bar."""
        self.show_snapshot(snapshot)
        self.status_bar.show_snapshot(snapshot, self._body.native)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update the controls of the body from `snapshot`."""
        raise NotImplementedError

    def scroll_to(self, widget: Widget) -> None:
        """Scroll the body until `widget`, which may just have been shown or given new text, is in view."""
        # The scroll range follows the new layout only after Qt has handled the pending events.
        timer = QTimer(self.native)
        timer.setSingleShot(True)
        timer.timeout.connect(partial(self._scroll_area.ensureWidgetVisible, widget.native))
        timer.timeout.connect(timer.deleteLater)
        timer.start(_LAYOUT_DELAY_MS)

    def show_open_dialog(self, caption: str, file_filter: str, on_accept: Callable[[str], object]) -> None:
        """Ask for an existing file, and call `on_accept` with its path unless the user cancels."""
        path, _ = QFileDialog.getOpenFileName(self.native, caption, "", file_filter)
        if path:
            on_accept(path)

    def show_save_dialog(
        self, caption: str, default_name: str, file_filter: str, on_accept: Callable[[str], object]
    ) -> None:
        """Ask for an output file, and call `on_accept` with its path unless the user cancels.

        A name without a suffix gets that of `default_name`.
        """
        # `QFileDialog.getSaveFileName` cannot append the suffix before it asks about overwriting.
        dialog = QFileDialog(self.native, caption, "", file_filter)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(default_name.rpartition(".")[-1])
        dialog.selectFile(default_name)
        if dialog.exec():
            on_accept(dialog.selectedFiles()[0])

    def create_save_operator_button(self) -> PushButton:
        """Return a button that asks for a path and saves the session's operator."""
        return self.actions.create_button(
            "Save operator…", "Save the trained operator as a .wop file.", self._save_operator
        )

    def _save_operator(self) -> None:
        save = partial(files.save_operator, self.session)
        self.show_save_dialog("Save operator", "operator.wop", OPERATOR_FILE_FILTER, save)

    def _on_parent_changed(self, parent: object) -> None:
        if parent is None:  # napari closes a dock by removing the widget from it
            self._bind_timer.stop()
            self.exit_stack.close()
        else:
            self._bind_timer.start()
        if isinstance(parent, QDockWidget):
            # With the plugin's name, the tabs of Train and Track would both be elided to "Tra…".
            parent.setWindowTitle(parent.windowTitle().removesuffix(f" ({PLUGIN_NAME})"))
