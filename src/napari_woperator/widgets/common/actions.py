"""Connecting controls to session commands, so that an input error is displayed beside the control that caused it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from magicgui.widgets import CheckBox, PushButton
from psygnal import Signal
from qtpy.QtWidgets import QWidget

from napari_woperator.viewer import Session


class ActionFactory:
    """Creates callbacks and controls that report their input errors as the status message of `session`."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def wrap_callback(self, action: Callable[..., object], control: QWidget | None = None) -> Callable[..., None]:
        """Return a callback that clears the status message, calls `action` and reports its input errors.

        Parameters
        ----------
        action : callable
            Called with the callback's positional arguments.
        control : QWidget, optional
            The control under which messages are displayed. By default it is the sender of the current magicgui
            signal, so it is only needed for Qt signals.
        """

        def run_action(*arguments: Any) -> None:
            sender = control or getattr(Signal.sender(), "native", None)
            with self.session.tasks.report_errors(None if sender is None else id(sender)):
                self.session.status.set_message("")
                action(*arguments)

        return run_action

    def create_button(
        self, text: str, tooltip: str, action: Callable[[], object], width: int | None = None
    ) -> PushButton:
        """Return a button that calls `action` without arguments. `width` fixes its width, in screen pixels."""
        button = PushButton(text=text, tooltip=tooltip)
        callback = self.wrap_callback(action)
        button.clicked.connect(lambda: callback())  # drops the signal's `checked` argument
        if width is not None:
            button.native.setFixedWidth(width)
        return button

    def create_checkbox(self, text: str, tooltip: str, action: Callable[[bool], object]) -> CheckBox:
        """Return a checkbox that calls `action` with its new value."""
        checkbox = CheckBox(text=text, tooltip=tooltip)
        checkbox.changed.connect(self.wrap_callback(action))
        return checkbox
