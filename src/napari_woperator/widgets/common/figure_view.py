"""A matplotlib figure that is rendered in a worker thread, and only while it is visible."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from napari.utils.theme import get_theme
from qtpy.QtGui import QImage, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_woperator.viewer import Session
from napari_woperator.viewer.scheduling.task_runner import TaskKind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DrawFunction = Callable[["Figure", str], object]
"""Called in a worker thread with an empty figure and the theme's text colour."""

_DPI = 100
_render_lock = Lock()  # matplotlib is not thread-safe


class _RenderRequest(NamedTuple):
    """All inputs of one rendering. `width` and `height` are in device-independent pixels."""

    draw_figure: DrawFunction
    text_colour: str
    width: int
    height: int
    device_pixel_ratio: float


class FigureView(QWidget):
    """Displays a figure, and renders it again as a task of `session` when the size or the theme changes."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._draw_figure: DrawFunction | None = None
        self._last_request: _RenderRequest | None = None
        self._image = QImage()

    def set_figure(self, draw_figure: DrawFunction, height: int | None) -> None:
        """Display the figure that `draw_figure` draws. `height` is in screen pixels; with None, the layout sets it."""
        self._draw_figure = draw_figure
        if height is not None:
            self.setFixedHeight(height)
        self.update()

    def clear_figure(self, height: int | None = 0) -> None:
        """Display an empty area of `height` screen pixels."""
        self.set_figure(_draw_nothing, height)

    def cancel_rendering(self) -> None:
        """Cancel the pending rendering of this view, if there is one."""
        if task := self._session.tasks.running.get((TaskKind.DRAW, id(self))):
            self._session.tasks.cancel(task)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self._draw_figure is not None:
            text_colour = get_theme(self._session.viewer.theme).text.as_hex()
            request = _RenderRequest(
                self._draw_figure, text_colour, self.width(), self.height(), self.devicePixelRatioF()
            )
            if request != self._last_request:
                self._last_request = request
                render = partial(_render_figure, request)
                self._session.tasks.start(TaskKind.DRAW, "", render, self._set_image, subject=id(self))
        with QPainter(self) as painter:
            painter.drawImage(0, 0, self._image)

    def _set_image(self, image: QImage) -> None:
        self._image = image
        self.update()


def _draw_nothing(figure: Figure, text_colour: str) -> None:
    """Leave `figure` empty. It is still rendered, which supersedes any pending rendering of the previous figure."""


def _render_figure(request: _RenderRequest, progress: Callable[[float], None]) -> QImage:
    with _render_lock:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        size_inches = (request.width / _DPI, request.height / _DPI)
        figure = Figure(size_inches, _DPI * request.device_pixel_ratio, facecolor="none", layout="constrained")
        canvas = FigureCanvasAgg(figure)
        request.draw_figure(figure, request.text_colour)
        progress(0)  # raises if the task has been cancelled
        canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    height, width, _ = pixels.shape
    image = QImage(pixels.tobytes(), width, height, QImage.Format.Format_RGBA8888).copy()
    image.setDevicePixelRatio(request.device_pixel_ratio)
    return image
