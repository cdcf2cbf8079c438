import threading

import pytest

from napari_woperator.compute import InputError
from napari_woperator.viewer.scheduling.derived_result import DependencyGraph, DerivedResult
from napari_woperator.viewer.scheduling.task_runner import TaskKind, TaskRunner


class Squares(DerivedResult):
    """Derives the square of each of `inputs`, which maps subjects to numbers. A negative number is an error."""

    def __init__(self, tasks, kind=TaskKind.PREVIEW, dependencies=(), **inputs):
        super().__init__(tasks, kind, dependencies=dependencies)
        self.inputs = inputs
        self.values = {}
        self.started_keys = []
        self.released = threading.Event()
        self.released.set()

    def get_keys(self):
        return self.inputs.items()

    def get_subject(self, key):
        return key[0]

    def is_stored(self, key):
        return key in self.values

    def create_computation(self, key):
        self.started_keys.append(key)
        _, number = key

        def compute_square(_progress):
            self.released.wait()
            if number < 0:
                raise InputError(f"number must not be negative, got {number}")
            return number**2

        return compute_square

    def store_value(self, key, value):
        self.values[key] = value


@pytest.fixture
def tasks():
    return TaskRunner()


def update_and_wait(updatable, tasks):
    updatable.update()
    tasks.wait()


def test_stored_value_is_not_computed_again(tasks):
    squares = Squares(tasks, a=3)
    update_and_wait(squares, tasks)
    assert not squares.is_current
    squares.allow_retry()
    update_and_wait(squares, tasks)
    assert squares.is_current
    assert squares.values == {("a", 3): 9}
    assert squares.started_keys == [("a", 3)]


def test_changed_key_cancels_only_the_task_of_its_subject(tasks):
    squares = Squares(tasks, a=2, b=3, c=4)
    squares.released.clear()
    squares.update()
    squares.inputs = {"a": 5, "b": 3}
    squares.update()
    squares.released.set()
    tasks.wait()
    assert squares.values == {("a", 5): 25, ("b", 3): 9}
    assert squares.started_keys.count(("b", 3)) == 1


@pytest.mark.parametrize("outcome", ["failed", "cancelled"])
def test_unsuccessful_key_is_attempted_again_only_after_allow_retry(tasks, outcome):
    squares = Squares(tasks, a=-1 if outcome == "failed" else 1)
    squares.update()
    if outcome == "cancelled":
        tasks.cancel_kinds(squares.kind)
    tasks.wait()
    update_and_wait(squares, tasks)
    assert len(squares.started_keys) == 1
    assert not squares.is_current
    squares.allow_retry()
    update_and_wait(squares, tasks)
    assert len(squares.started_keys) == 2


def test_dependent_starts_in_the_update_in_which_its_dependency_is_current(tasks):
    upstream = Squares(tasks, TaskKind.TRAIN, a=2)
    downstream = Squares(tasks, dependencies=[upstream], b=3)
    graph = DependencyGraph([downstream, upstream])
    update_and_wait(graph, tasks)
    assert downstream.started_keys == []
    update_and_wait(graph, tasks)
    assert downstream.values == {("b", 3): 9}


def test_outdated_dependency_cancels_the_dependent(tasks):
    upstream = Squares(tasks, TaskKind.TRAIN, a=2)
    downstream = Squares(tasks, dependencies=[upstream], b=3)
    graph = DependencyGraph([upstream, downstream])
    update_and_wait(graph, tasks)
    graph.update()
    assert tasks.is_running(downstream.kind)
    upstream.inputs = {"a": 4}
    update_and_wait(graph, tasks)
    assert downstream.values == {}
