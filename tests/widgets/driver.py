"""A test driver that operates a real viewer through Qt mouse and key events."""

import time
from contextlib import contextmanager

import numpy as np
from qtpy.compat import isalive
from qtpy.QtCore import QEvent, QEventLoop, QObject, QPointF, Qt, QTimer
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from napari_woperator.viewer import Session

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_BUTTON = Qt.MouseButton.NoButton
CONTROL = Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
TIMEOUT_SECONDS = 240
"""Long enough to compile every kernel on a busy machine, so that only a hang reaches it."""


def get_rendered_colours(widget):
    """Return the set of "#rrggbb" colours in every second pixel row of a Qt `widget`."""
    image = widget.grab().toImage()
    return {image.pixelColor(x, y).name() for x in range(image.width()) for y in range(0, image.height(), 2)}


def read_table_rows(table):
    """Return the cell texts of a `TableView`, as a list of rows."""
    model = table.model()
    return [
        [model.index(row, column).data() for column in range(model.columnCount())] for row in range(model.rowCount())
    ]


def read_table_column(table, name):
    """Return the cell texts of the column of a `TableView` whose header is `name`."""
    model = table.model()
    headers = [model.headerData(column, Qt.Orientation.Horizontal) for column in range(model.columnCount())]
    column = headers.index(name)
    return [row[column] for row in read_table_rows(table)]


class RepaintFilter(QObject):
    """An event filter that merges consecutive repaints of a top-level `window` into one.

    Any repaint, even of a label, composites the whole window, which is slow with software OpenGL.
    """

    def __init__(self, window):
        super().__init__()
        self._window = window
        self._is_deferring = False
        self._is_pending = False
        window.installEventFilter(self)

    def eventFilter(self, _target, event):
        if self._is_deferring and event.type() == QEvent.Type.UpdateRequest:
            self._is_pending = True
            return True
        return False

    @contextmanager
    def defer_repaints(self):
        """Paint the regions that are invalidated within the context only when it exits."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
            if self._is_pending and isalive(self._window):
                self._paint_off_screen()
            self._is_pending = False

    def _paint_off_screen(self):
        """Paint the widgets and the canvas into their buffers, without compositing those on the screen."""
        self._window.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen, True)
        QApplication.sendEvent(self._window, QEvent(QEvent.Type.UpdateRequest))
        self._window.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen, False)


class ViewerDriver:
    """Sends input events to `viewer`. Positions are world coordinates, of which the last two are used.

    By default, a method that completes an input returns when the session has finished the resulting tasks.
    """

    def __init__(self, viewer):
        self.viewer = viewer
        self.session = Session.of(viewer)
        self.window = None
        self._repaint_filter = RepaintFilter(viewer.window._qt_window)

    @property
    def canvas(self):
        """The Qt widget of the viewer's canvas. It is available after the first `open_widget`."""
        return self.window.findChild(QOpenGLWidget)

    def open_widget(self, name):
        """Open the plugin's widget `name` as its menu entry does, and return it."""
        dock, widget = self.viewer.window.add_plugin_dock_widget("napari-woperator", name)
        dock.raise_()
        self.window = dock.window()
        self.wait_until_idle()
        return widget

    def open_batch_form(self):
        """Open the Batch tab of the Apply widget, and return its form."""
        widget = self.open_widget("Apply")
        self.select_tab(widget.tabs, "Batch")
        return widget.batch_form

    def close_widget(self, widget):
        self.viewer.window.remove_dock_widget(widget.native)

    def process_events(self, milliseconds=5):
        """Run the event loop for `milliseconds`."""
        # In PySide, `QTest.qWait` holds the GIL, which would block the workers.
        loop = QEventLoop()
        QTimer.singleShot(milliseconds, loop.quit)
        loop.exec()

    def wait_until(self, condition):
        """Process events until `condition()` is true. Fail after `TIMEOUT_SECONDS`."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, f"timed out; running tasks: {self.session.tasks.running}"
            self.process_events()

    def wait_until_idle(self):
        """Wait for all tasks, repaint the window once, and wait for the tasks that the repaint has started."""
        with self._repaint_filter.defer_repaints():
            self.process_events()
            self.wait_until(lambda: self.session.tasks.is_idle)
        self.wait_until(lambda: self.session.tasks.is_idle)

    def click_control(self, control, wait=True):
        """Click near the left edge of `control`, where a checkbox has its indicator."""
        native = getattr(control, "native", control)
        assert native.isEnabled()
        assert native.isVisible()
        QTest.mouseClick(native, LEFT_BUTTON, pos=QPointF(8, native.height() / 2).toPoint())
        if wait:
            self.wait_until_idle()

    def click_table_row(self, table, row):
        cell_centre = table.visualRect(table.model().index(row, 0)).center()
        QTest.mouseClick(table.viewport(), LEFT_BUTTON, pos=cell_centre)
        self.wait_until_idle()

    def select_tab(self, tabs, title):
        """Click the tab with `title` of a `QTabWidget`."""
        index = [tabs.tabText(index) for index in range(tabs.count())].index(title)
        QTest.mouseClick(tabs.tabBar(), LEFT_BUTTON, pos=tabs.tabBar().tabRect(index).center())
        self.wait_until_idle()

    def select_item(self, dropdown, prefix):
        """Select the first item of `dropdown` whose text starts with `prefix`."""
        index = dropdown.native.findText(prefix, Qt.MatchFlag.MatchStartsWith)
        assert index >= 0, f"no item starts with {prefix!r}"
        assert dropdown.native.isVisible()
        dropdown.native.setCurrentIndex(index)
        self.wait_until_idle()

    def type_text(self, field, text):
        """Replace the contents of `field` with `text`, and press Return."""
        assert field.native.isVisible()
        field.native.selectAll()
        QTest.keyClicks(field.native, text)
        QTest.keyClick(field.native, Qt.Key.Key_Return)
        self.wait_until_idle()

    def press_key(self, key, modifier=NO_MODIFIER, wait=True):
        """Press and release `key` on the canvas."""
        QTest.keyClick(self.canvas, key, modifier)
        if wait:
            self.wait_until_idle()

    def start_drag(self, *positions):
        """Press the left button at the first position and move through the others, without releasing it."""
        self._send_mouse_event(QEvent.Type.MouseButtonPress, positions[0])
        for position in positions[1:]:
            self.move_mouse(position)

    def move_mouse(self, position):
        self.process_events(15)  # napari throttles mouse moves
        self._send_mouse_event(QEvent.Type.MouseMove, position)

    def release_mouse(self, position):
        self._send_mouse_event(QEvent.Type.MouseButtonRelease, position)

    def drag_mouse(self, *positions, wait=True):
        """Drag through `positions` and release the button. A single position is a click."""
        with self._repaint_filter.defer_repaints():
            self.start_drag(*positions)
            self.process_events(20)
        self.release_mouse(positions[-1])
        if wait:
            self.wait_until_idle()

    def to_canvas(self, position):
        """Convert a world `position` to (row, column) on the canvas."""
        camera = self.viewer.scene.camera
        return (np.array(position[-2:]) - camera.center[-2:]) * camera.zoom + np.array(self.viewer.canvas.size) / 2

    def get_canvas_colours(self, *positions):
        """Return the rendered RGB colours at `positions`, as integers of shape (len(positions), 3)."""
        screenshot = self.viewer.screenshot(canvas_only=True, flash=False)
        pixel_ratio = screenshot.shape[0] / self.viewer.canvas.size[0]
        indices = [tuple((self.to_canvas(position) * pixel_ratio).astype(int)) for position in positions]
        return np.array([screenshot[index][:3] for index in indices], int)

    def _send_mouse_event(self, event_type, position):
        changed_button = NO_BUTTON if event_type == QEvent.Type.MouseMove else LEFT_BUTTON
        pressed_buttons = NO_BUTTON if event_type == QEvent.Type.MouseButtonRelease else LEFT_BUTTON
        row, column = self.to_canvas(position)
        point = QPointF(column, row)
        global_point = self.canvas.mapToGlobal(point)
        event = QMouseEvent(event_type, point, global_point, changed_button, pressed_buttons, NO_MODIFIER)
        QApplication.sendEvent(self.canvas, event)
