"""A derived result that is the return value of one function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner

Value = TypeVar("Value")
Arguments = tuple[Any, ...]


class CachedCall(DerivedResult[Arguments, Value]):
    """Keeps `function(*get_arguments(), progress)` current. Nothing is computed while the arguments are None.

    Attributes
    ----------
    latest_value : object or None
        The value that was last computed, for any arguments.
    """

    def __init__(
        self,
        tasks: TaskRunner,
        title: str,
        function: Callable[..., Value],
        get_arguments: Callable[[], Arguments | None],
    ) -> None:
        super().__init__(tasks, TaskKind.VALIDATE, title)
        self._function = function
        self._get_arguments = get_arguments
        self._stored_arguments: Arguments | None = None
        self.latest_value: Value | None = None

    @property
    def value(self) -> Value | None:
        """The value for the current arguments, or None if it has not been computed."""
        return self.latest_value if self._get_arguments() == self._stored_arguments else None

    def get_keys(self) -> list[Arguments]:
        arguments = self._get_arguments()
        return [] if arguments is None else [arguments]

    def get_subject(self, key: Arguments) -> CachedCall[Value]:
        return self

    def is_stored(self, key: Arguments) -> bool:
        return key == self._stored_arguments

    def create_computation(self, key: Arguments) -> Computation[Value]:
        return partial(self._function, *key)

    def store_value(self, key: Arguments, value: Value) -> None:
        self._stored_arguments = key
        self.latest_value = value
