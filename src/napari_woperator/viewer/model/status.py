"""The status message."""

from __future__ import annotations

from psygnal import Signal

from napari_woperator.compute import InputError

from ..scheduling.task_runner import TaskRunner
from .requests import TrainingRequest


class Status:
    """The latest message for the user. It receives the errors of `tasks`.

    Attributes
    ----------
    message : str
    error : Exception or None
        The error that `message` describes, if any.
    control_id : int or None
        The GUI control whose action caused `message`, if any.
    """

    changed = Signal()

    def __init__(self, tasks: TaskRunner, training_request: TrainingRequest) -> None:
        self._tasks = tasks
        self.message = ""
        self.error: Exception | None = None
        self.control_id: int | None = None
        self._last_request = training_request
        self._last_warning = ""
        tasks.failed.connect(self.report_error)

    def set_message(self, message: str) -> None:
        """Replace the message, and clear the error."""
        self._set_fields(message, None, self._tasks.control_id)
        self.changed.emit()

    def report_error(self, error: Exception) -> None:
        """Replace the message with the text of `error`."""
        self._set_fields(str(error), error, self._tasks.control_id)
        self.changed.emit()

    def update(self, training_request: TrainingRequest, prediction_warning: str) -> None:
        """Replace a message that refers to an earlier `training_request` or an earlier `prediction_warning`."""
        last_request = self._last_request
        last_warning = self._last_warning
        self._last_request = training_request
        self._last_warning = prediction_warning
        if isinstance(self.error, OSError):
            return  # The next stroke must not hide that a save has failed.
        if training_request != last_request:
            error_message = training_request.error_message
            self._set_fields(error_message or "", InputError(error_message) if error_message else None, None)
        if prediction_warning != last_warning and (prediction_warning or self.message == last_warning):
            self._set_fields(prediction_warning, None, None)

    def _set_fields(self, message: str, error: Exception | None, control_id: int | None) -> None:
        self.message = message
        self.error = error
        self.control_id = control_id
