"""Writing a file in the background, and reporting the outcome."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from napari_woperator.compute import InputError
from napari_woperator.compute.runtime import ProgressCallback

from ..controllers.command_queue import CommandQueue
from ..model.status import Status
from ..scheduling.task_runner import Callback, TaskKind, TaskRunner

Value = TypeVar("Value")
PathLike = str | Path


class FileWriter:
    """Runs SAVE tasks. They have no title, so the user cannot cancel them."""

    def __init__(self, tasks: TaskRunner, status: Status, queue: CommandQueue) -> None:
        self._tasks = tasks
        self._status = status
        self._queue = queue

    def write_file(self, path: PathLike, write: Callable[[], Value], on_written: Callable[[Value], str]) -> None:
        """Call `write()` in a worker. `on_written` receives its value, and returns text for the status message."""
        file_name = Path(path).name
        self._status.set_message(f"Saving {file_name}…")

        def run_write(_progress: ProgressCallback) -> Value:
            with add_file_name_to_errors(path):
                return write()

        def report_success(value: Value) -> None:
            self._status.set_message(f"Saved {file_name}. {on_written(value)}".strip())

        self._tasks.start(TaskKind.SAVE, "", run_write, report_success, subject=Path(path))

    def write_when_current(
        self, path: PathLike, prepare_write: Callable[[], Callback], on_written: Callable[[], str] | None = None
    ) -> None:
        """Once all pending results have arrived, call `prepare_write()` and pass its value to `write_file`."""

        def start_write() -> None:
            with add_file_name_to_errors(path):
                write = prepare_write()
            self.write_file(path, write, lambda _value: on_written() if on_written else "")

        self._queue.run_when_current(TaskKind.SAVE, "", start_write, Path(path))


@contextmanager
def add_file_name_to_errors(path: PathLike) -> Iterator[None]:
    """Prefix the message of an `InputError` or `OSError` with the statement that `path` was not saved."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{Path(path).name} was not saved. {error}") from error
    except OSError as error:
        raise OSError(f"{Path(path).name} was not saved: {error}") from error
