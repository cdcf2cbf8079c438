"""Results that are recomputed in the background when their inputs change."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, Generic, TypeVar

from napari_woperator.compute.runtime import ProgressCallback

from .task_runner import Task, TaskKind, TaskRunner

Key = TypeVar("Key")
Value = TypeVar("Value")
Computation = Callable[[ProgressCallback], Value]


@dataclass(frozen=True)
class _Attempt(Generic[Key]):
    key: Key
    task: Task


class DerivedResult(ABC, Generic[Key, Value]):
    """A value that is a function of a key, and is kept current by background tasks.

    A key is an immutable description of all inputs, compared with `==`. A subclass states which keys are required now
    (`get_keys`), whether the value of a key exists (`is_stored`), how to compute it (`create_computation`) and where it
    goes (`store_value`). `update` cancels the tasks of obsolete keys and starts those of missing values.

    A key whose task has failed or been cancelled is not attempted again until it changes or `allow_retry` is called.

    Parameters
    ----------
    tasks : TaskRunner
    kind : TaskKind
        The kind of the tasks.
    title : str, optional
        The title of the tasks. Without one they are hidden from the user.
    dependencies : sequence of DerivedResult, optional
        These are updated first. No key is required until all of them are current.

    Attributes
    ----------
    keys : list
        The keys that the last `update` required.
    is_current : bool
        Whether, at the last `update`, the dependencies were current and the values of all `keys` were stored.
    """

    def __init__(
        self, tasks: TaskRunner, kind: TaskKind, title: str = "", dependencies: Sequence[DerivedResult[Any, Any]] = ()
    ) -> None:
        self.kind = kind
        self.title = title
        self.dependencies = dependencies
        self.keys: list[Key] = []
        self.is_current = False
        self._tasks = tasks
        self._attempts: dict[Hashable, _Attempt[Key]] = {}

    @abstractmethod
    def get_keys(self) -> Iterable[Key]:
        """Return the keys whose values are required now, at most one per subject."""

    @abstractmethod
    def is_stored(self, key: Key) -> bool:
        """Return whether the value of `key` is available."""

    @abstractmethod
    def create_computation(self, key: Key) -> Computation[Value]:
        """Capture the inputs of `key` on the viewer's thread, and return the function that a worker calls."""

    @abstractmethod
    def store_value(self, key: Key, value: Value) -> None:
        """Store the computed `value` of `key`. This is called on the viewer's thread."""

    def get_subject(self, key: Key) -> Hashable:
        """Return the subject of the task for `key`. Tasks with different subjects run concurrently."""
        return None

    def should_start(self, key: Key) -> bool:
        """Return whether `update` starts computing `key`. By default it does if the value is not stored."""
        return not self.is_stored(key)

    def is_ready(self) -> bool:
        """Return whether the dependencies permit computing. By default all must be current."""
        return all(dependency.is_current for dependency in self.dependencies)

    def update(self) -> None:
        """Cancel the tasks of keys that are no longer required, and start those that are missing."""
        is_ready = self.is_ready()
        self.keys = list(self.get_keys()) if is_ready else []
        keys_by_subject = {self.get_subject(key): key for key in self.keys}
        for subject, attempt in list(self._attempts.items()):
            if subject not in keys_by_subject or keys_by_subject[subject] != attempt.key:
                del self._attempts[subject]
                if self._tasks.is_pending(attempt.task):
                    self._tasks.cancel(attempt.task)
        for subject, key in keys_by_subject.items():
            if subject not in self._attempts and self.should_start(key):
                self.start(key)
        self.is_current = is_ready and all(map(self.is_stored, self.keys))

    def start(self, key: Key, on_stored: Callable[[Value], object] | None = None) -> None:
        """Compute `key` now, even if it is stored or has been attempted, and then call `on_stored(value)`."""

        def finish_attempt(value: Value) -> None:
            self.store_value(key, value)
            if on_stored is not None:
                on_stored(value)

        subject = self.get_subject(key)
        task = self._tasks.start(self.kind, self.title, self.create_computation(key), finish_attempt, subject=subject)
        self._attempts[subject] = _Attempt(key, task)

    def allow_retry(self) -> None:
        """Let the next `update` start keys whose tasks have failed, been cancelled or finished."""
        self._attempts = {
            subject: attempt for subject, attempt in self._attempts.items() if self._tasks.is_pending(attempt.task)
        }


class DependencyGraph:
    """Updates derived results so that each comes after its dependencies."""

    def __init__(self, results: Iterable[DerivedResult[Any, Any]]) -> None:
        sorter = TopologicalSorter({result: result.dependencies for result in results})
        self._results = list(sorter.static_order())

    def update(self) -> None:
        """Update all results once."""
        for result in self._results:
            result.update()

    def allow_retry(self, *kinds: TaskKind) -> None:
        """Call `allow_retry` of the results whose tasks are of `kinds`."""
        for result in self._results:
            if result.kind in kinds:
                result.allow_retry()
