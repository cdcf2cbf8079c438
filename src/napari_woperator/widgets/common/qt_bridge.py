"""Connects a `Session`, which does not use Qt, to the Qt event loop and to napari's main window."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from napari.components import ViewerModel
from napari.components.overlays import BrushCircleOverlay
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QMainWindow, QOpenGLWidget, QWidget
from superqt import ensure_main_thread

from napari_woperator.viewer import Session

PLUGIN_NAME = "napari-woperator"

_bound_sessions: WeakSet[Session] = WeakSet()


def get_qt_session(viewer: ViewerModel) -> Session:
    """Return the session of `viewer`, set up to deliver task results through the Qt event loop."""
    session = Session.of(viewer)
    session.tasks.set_dispatcher(_call_later)
    # napari 0.10 draws an empty box behind the brush cursor. That crashes Mesa after all layers are removed from a
    # viewer that had a Shapes layer.
    for overlay in session.viewer.canvas.overlays.values():
        if isinstance(overlay, BrushCircleOverlay):
            overlay.box = False
    return session


def bind_to_window(session: Session, widget: QWidget) -> None:
    """Close `session` when the main window that contains `widget` is destroyed, or the application quits.

    Does nothing if `session` is already bound, or `widget` is not in a main window.
    """
    window = widget
    while (parent := window.parentWidget()) is not None:
        window = parent
    application = QApplication.instance()
    if session in _bound_sessions or application is None or not isinstance(window, QMainWindow):
        return
    _bound_sessions.add(session)
    session.auto_selection.is_window_open = window.isVisible
    window.destroyed.connect(session.close)
    application.aboutToQuit.connect(session.close)

    # napari 0.10 frees a removed layer's buffers in the current OpenGL context. If that is Qt's context instead of
    # the canvas's, the next draw crashes.
    def make_canvas_current() -> None:
        canvas = window.findChild(QOpenGLWidget)
        if canvas is not None:
            canvas.makeCurrent()

    removing_event = session.viewer.layers.events.removing
    removing_event.connect(make_canvas_current)
    window.destroyed.connect(lambda: removing_event.disconnect(make_canvas_current))


def open_dock_widget(viewer: ViewerModel, name: str) -> Any:
    """Open or raise the widget `name`, as listed in `napari.yaml`, and return it."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, name)
    dock.show()
    dock.raise_()
    return widget


@ensure_main_thread
def _call_later(callback: Callable[[], object]) -> None:
    """Call `callback` on the main thread, after the current Qt event has been handled."""
    QTimer.singleShot(0, callback)
