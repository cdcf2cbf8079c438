"""Background tasks whose results are delivered on the viewer's thread."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

from psygnal import Signal

from napari_woperator.compute import Cancelled, InputError
from napari_woperator.compute.runtime import ProgressCallback

Value = TypeVar("Value")
Callback = Callable[[], object]


class TaskKind(Enum):
    """The purpose of a task. Each widget displays and cancels the tasks of certain kinds."""

    PRECOMPILE = auto()
    LIST_FILES = auto()
    LIST_DIRECTORY = auto()
    OPEN_IMAGES = auto()
    OPEN_PROJECT = auto()
    OPEN_OPERATOR = auto()
    FIND_IMAGE = auto()
    READ_STROKES = auto()
    TRAIN = auto()
    ACCURACY = auto()
    PREVIEW = auto()
    WINDOW = auto()
    FIND_UNCERTAINTY = auto()
    EXPLAIN = auto()
    DRAW = auto()
    SEGMENT_ALL = auto()
    APPLY = auto()
    BATCH = auto()
    OBJECTS = auto()
    LIVE_OBJECTS = auto()
    EXAMPLES = auto()
    TABLE = auto()
    SAMPLE_POINTS = auto()
    VALIDATE = auto()
    WRITE_REPORT = auto()
    TRACK = auto()
    SAVE = auto()
    AUTOSAVE = auto()
    LIST_UNSAVED = auto()


TaskKey = tuple[TaskKind, Hashable]
"""A task kind and a subject, such as an image or a path."""


@dataclass(eq=False)
class Task:
    """A running or deferred task. If `title` is empty, the user can neither see nor cancel it."""

    kind: TaskKind
    title: str
    progress: float = 0
    """The completed fraction, from 0 to 1."""
    deferred_action: Callback | None = None
    """For a deferred task, what to call once no task of `blocking_kinds` is running."""
    blocking_kinds: Collection[TaskKind] = ()
    control_id: int | None = None
    """Identifies the GUI control that triggered the task."""


class TaskRunner:
    """Runs at most one task per `TaskKey`. A new task cancels its predecessor, whose result is discarded.

    Results are queued for the viewer's thread. A script drains the queue with `wait`; a GUI calls `set_dispatcher`
    so that its event loop does.

    Attributes
    ----------
    running : dict
        The running and deferred tasks. It is replaced on each change and never mutated, because workers read it.
    control_id : int or None
        The GUI control whose action is being executed. Tasks inherit it, so that a message can be displayed there.
    """

    changed = Signal()
    """A task has started or ended."""
    failed = Signal(Exception)
    """A task or callback has raised `InputError` or `OSError`."""

    def __init__(self) -> None:
        self.running: dict[TaskKey, Task] = {}
        self.control_id: int | None = None
        self._threads: dict[TaskKey, Thread] = {}
        self._queue: SimpleQueue[Callback] = SimpleQueue()
        self._scheduled_callbacks: set[Callback] = set()
        self._dispatch: Callable[[Callback], object] | None = None

    @property
    def is_idle(self) -> bool:
        """Whether no task, queued callback or worker thread remains."""
        return not self.running and self._queue.empty() and not any(map(Thread.is_alive, self._threads.values()))

    def start(
        self,
        kind: TaskKind,
        title: str,
        compute: Callable[[ProgressCallback], Value],
        on_success: Callable[[Value], object] | None = None,
        *,
        subject: Hashable = None,
    ) -> Task:
        """Call `compute(progress)` in a worker thread, then `on_success(value)` on the viewer's thread.

        The worker first waits for the thread of the previous task with the same `kind` and `subject`. Its `progress`
        callback raises `Cancelled` once the task has been cancelled or superseded.
        """
        key = (kind, subject)
        task = Task(kind, title, control_id=self.control_id)
        self._register_task(key, task)
        previous_thread = self._threads.get(key)

        def report_progress(fraction: float) -> None:
            if self.running.get(key) is not task:
                raise Cancelled
            task.progress = fraction

        def finish_task(completion: Callback | None) -> None:
            if self.running.get(key) is task:
                self.cancel(task)
                if completion is not None:
                    with self.report_errors(task.control_id):
                        completion()

        def run_task() -> None:
            if previous_thread is not None:
                previous_thread.join()
            completion: Callback | None = None
            try:
                report_progress(0)
                value = compute(report_progress)
                if on_success is not None:
                    completion = partial(on_success, value)
            except Exception as error:
                completion = partial(_raise_error, error)
            self._queue_callback(partial(finish_task, completion))

        self._threads = {other_key: thread for other_key, thread in self._threads.items() if thread.is_alive()}
        self._threads[key] = Thread(target=run_task, name=f"woperator {kind.name.lower()}")
        self._threads[key].start()
        return task

    def defer_action(
        self,
        kind: TaskKind,
        title: str,
        action: Callback,
        blocking_kinds: Collection[TaskKind] = (),
        subject: Hashable = None,
    ) -> None:
        """Register a task whose `action` is called by `run_deferred` once no task of `blocking_kinds` is running."""
        task = Task(kind, title, deferred_action=action, blocking_kinds=blocking_kinds, control_id=self.control_id)
        self._register_task((kind, subject), task)

    def run_deferred(self) -> None:
        """Call the action of each deferred task that is no longer blocked."""
        for task in list(self.running.values()):
            if task.deferred_action and self.is_pending(task) and not self.is_running(*task.blocking_kinds):
                self.cancel(task)
                with self.report_errors(task.control_id):
                    task.deferred_action()

    def is_running(self, *kinds: TaskKind) -> bool:
        """Return whether a task of any of `kinds` is running or deferred."""
        return any(task.kind in kinds for task in self.running.values())

    def is_pending(self, task: Task) -> bool:
        """Return whether `task` has neither ended nor been cancelled."""
        return task in self.running.values()

    def list_visible_tasks(self) -> list[Task]:
        """Return the tasks that have a title."""
        return [task for task in self.running.values() if task.title]

    def cancel(self, *tasks: Task) -> None:
        """Discard the results of `tasks`. Their workers stop at the next call of `progress`."""
        self.running = {key: task for key, task in self.running.items() if task not in tasks}
        self.changed.emit()

    def cancel_kinds(self, *kinds: TaskKind) -> None:
        """Cancel all tasks of `kinds`."""
        self.cancel(*[task for task in self.running.values() if task.kind in kinds])

    def schedule_call(self, callback: Callback) -> None:
        """Call `callback` on the viewer's thread after the current event. Repeated requests are coalesced."""

        def run_callback() -> None:
            self._scheduled_callbacks.discard(callback)
            callback()

        if callback not in self._scheduled_callbacks:
            self._scheduled_callbacks.add(callback)
            self._queue_callback(run_callback)

    def set_dispatcher(self, dispatch: Callable[[Callback], object]) -> None:
        """Deliver results through `dispatch(callback)`, which must call `callback` later on the viewer's thread.

        `dispatch` is called from any thread.
        """
        self._dispatch = dispatch
        for _ in range(self._queue.qsize()):
            dispatch(self._run_next_callback)

    def wait(self, timeout: float | None = None) -> None:
        """Deliver results until no task remains. Raise `TimeoutError` if that takes over `timeout` seconds."""
        start_time = time.monotonic()

        def get_remaining_time() -> float | None:
            if timeout is None:
                return None
            return max(start_time + timeout - time.monotonic(), 0)

        while self.running or not self._queue.empty():
            remaining_time = get_remaining_time()
            if remaining_time == 0:
                raise self._create_timeout_error(timeout)
            try:
                callback = self._queue.get(timeout=remaining_time)
            except Empty:
                raise self._create_timeout_error(timeout) from None
            self._run_callback(callback)
        for thread in self._threads.values():
            thread.join(get_remaining_time())
            if thread.is_alive():
                raise self._create_timeout_error(timeout)

    @contextmanager
    def report_errors(self, control_id: int | None = None) -> Iterator[None]:
        """Convert `InputError` and `OSError` to the `failed` signal, and attribute new tasks to `control_id`.

        Any other exception is a bug. It propagates, so that napari displays its traceback.
        """
        previous_control_id = self.control_id
        self.control_id = control_id
        try:
            yield
        except (InputError, OSError) as error:
            self.failed.emit(error)
        finally:
            self.control_id = previous_control_id

    def _register_task(self, key: TaskKey, task: Task) -> None:
        other_tasks = {other_key: other_task for other_key, other_task in self.running.items() if other_key != key}
        self.running = other_tasks | {key: task}
        self.changed.emit()

    def _queue_callback(self, callback: Callback) -> None:
        self._queue.put(callback)
        if self._dispatch is not None:
            self._dispatch(self._run_next_callback)

    def _run_next_callback(self) -> None:
        try:
            callback = self._queue.get_nowait()
        except Empty:  # `wait` has drained the queue.
            return
        self._run_callback(callback)

    def _run_callback(self, callback: Callback) -> None:
        with self.report_errors():
            callback()

    def _create_timeout_error(self, timeout: float | None) -> TimeoutError:
        live_keys = [key for key, thread in self._threads.items() if thread.is_alive()]
        kind_names = sorted({kind.name for kind, _ in (*self.running, *live_keys)})
        return TimeoutError(f"Tasks did not finish within timeout={timeout} seconds: {kind_names}.")


def _raise_error(error: Exception) -> None:
    raise error
