"""The view of one validation point, which also receives the keys that answer it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from qtpy.QtCore import QEvent, QLineF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_woperator.viewer.validation.point_preview import PointPreview

# In screen pixels.
_MIN_HEIGHT = 190
_CROSSHAIR_GAP = 5
_CROSSHAIR_LENGTH = 14

_DEFAULT_ZOOM = 2.0
_ZOOM_RANGE = (0.3, 30.0)
_ZOOM_FACTOR = 1.3
"""The effect of one key press or one notch of the wheel."""
_WHEEL_NOTCH_ANGLE = 120


class PointView(QWidget):
    """Displays a `PointPreview` with a crosshair on its point, or else a text. The wheel and the keys + and - zoom.

    Parameters
    ----------
    callbacks_by_key : mapping of int to callable
        What to call for each Qt key while the view has the focus.
    """

    def __init__(self, callbacks_by_key: Mapping[int, Callable[[], object]]) -> None:
        super().__init__()
        self.preview: PointPreview | None = None
        self.placeholder = ""
        self._zoom = _DEFAULT_ZOOM
        self._callbacks_by_key = {
            **callbacks_by_key,
            Qt.Key.Key_Plus: lambda: self._change_zoom(1),
            Qt.Key.Key_Equal: lambda: self._change_zoom(1),
            Qt.Key.Key_Minus: lambda: self._change_zoom(-1),
        }
        self.setMinimumHeight(_MIN_HEIGHT)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setToolTip("Click here, and press the key of a class. The wheel zooms; Up and Down change the slice.")

    def set_content(self, preview: PointPreview | None, placeholder: str) -> None:
        """Display `preview` or, if that is None, `placeholder`."""
        self.preview = preview
        self.placeholder = placeholder
        self.update()

    def event(self, event: Any) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and self._handles_key(event):
            event.accept()  # napari binds the same keys, and Backspace would delete a layer.
            return True
        return super().event(event)

    def keyPressEvent(self, event: Any) -> None:
        if not self._handles_key(event):
            super().keyPressEvent(event)
        elif not event.isAutoRepeat():  # A key that is held down must not answer points unseen.
            self._callbacks_by_key[event.key()]()

    def wheelEvent(self, event: Any) -> None:
        self._change_zoom(event.angleDelta().y() / _WHEEL_NOTCH_ANGLE)

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("black"))
        if self.preview is None:
            painter.setPen(QColor("white"))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(self.rect().adjusted(12, 0, -12, 0), int(flags), self.placeholder)
        else:
            painter.save()
            painter.translate(self.width() / 2, self.height() / 2)
            self._draw_preview(painter, self.preview)
            painter.restore()
        if self.hasFocus():
            painter.setPen(QPen(QColor("dodgerblue"), 3))
            painter.drawRect(self.rect())
        painter.end()

    def _draw_preview(self, painter: QPainter, preview: PointPreview) -> None:
        """Draw `preview` with the centre of its point at the origin."""
        zoom = self._zoom
        height, width, _ = preview.pixels.shape
        buffer = preview.pixels.tobytes()  # QImage does not copy it.
        image = QImage(buffer, width, height, 3 * width, QImage.Format.Format_RGB888)
        left = -(preview.column + 0.5) * zoom
        top = -(preview.row + 0.5) * zoom
        painter.drawImage(QRectF(left, top, width * zoom, height * zoom), image)
        start = zoom / 2 + _CROSSHAIR_GAP
        stop = start + _CROSSHAIR_LENGTH
        crosshair_colour = "silver" if preview.slice_offset else "yellow"
        for colour, line_width in (("black", 4), (crosshair_colour, 2)):
            painter.setPen(QPen(QColor(colour), line_width))
            for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                painter.drawLine(QLineF(x * start, y * start, x * stop, y * stop))

    def _handles_key(self, event: Any) -> bool:
        return event.key() in self._callbacks_by_key and not event.modifiers() & Qt.KeyboardModifier.ControlModifier

    def _change_zoom(self, step_count: float) -> None:
        self._zoom = min(max(self._zoom * _ZOOM_FACTOR**step_count, _ZOOM_RANGE[0]), _ZOOM_RANGE[1])
        self.update()
