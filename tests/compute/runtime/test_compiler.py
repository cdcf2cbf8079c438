"""The kernel pipelines give the results of numba's default pipeline, and compile fewer functions."""

import itertools

import numba
import numpy as np
import pytest
from numba.core import event

from napari_woperator.compute.runtime.compiler import KernelCompiler
from napari_woperator.compute.runtime.jit import jitable, kernel


def find_extrema(first, second):
    return min(first, second), max(first, second)


def allocate_arrays(length):
    return np.zeros(length), np.zeros((2, length), np.int16), np.empty(length), np.empty((length, 2), np.float32)


@jitable
def clip_index(index, length):
    return min(max(index, 0), length - 1)


@jitable
def clip_next_index(index, length):
    return clip_index(index + 1, length)


def sum_neighbours(values, index):
    total = np.zeros(1)
    total[0] = values[clip_index(index, len(values))] + values[clip_next_index(index, len(values))]
    return total


@pytest.mark.parametrize(
    ("first_values", "second_values"),
    [
        (np.float32([-0.0, 0, 1, np.nan]), np.float32([-0.0, 0, -np.inf, np.nan])),
        (np.int8([-128, 127]), np.uint32([0, 2**32 - 1])),
    ],
)
def test_extrema_equal_those_of_default_pipeline(first_values, second_values):
    functions = [numba.njit(find_extrema), numba.njit(find_extrema, pipeline_class=KernelCompiler)]
    for arguments in itertools.product(first_values, second_values):
        expected, actual = (repr(function(*arguments)) for function in functions)
        assert actual == expected
    assert functions[0].nopython_signatures == functions[1].nopython_signatures


def test_allocations_equal_those_of_numpy():
    function = numba.njit(allocate_arrays, pipeline_class=KernelCompiler)
    for array in function(50):
        array.fill(1)  # the next call probably reuses this memory
    arrays = function(50)
    for array, expected in zip(arrays, allocate_arrays(50), strict=True):
        assert (array.shape, array.strides, array.dtype) == (expected.shape, expected.strides, expected.dtype)
    assert not arrays[0].any()
    assert not arrays[1].any()
    with pytest.raises(ValueError, match="negative dimensions"):
        function(-1)


def test_kernel_compiles_each_jitable_once_and_no_builtins(monkeypatch):
    monkeypatch.setattr(numba.core.dispatcher.Dispatcher, "enable_caching", lambda _: None)
    with event.install_recorder("numba:compile") as recorder:
        assert kernel(sum_neighbours)(np.array([1.0, 2.0]), 5) == 4
    functions = [item.data["dispatcher"].py_func for _, item in recorder.buffer if item.is_start]
    # The first allocation in a process also compiles numba's allocator.
    names = [function.__name__ for function in functions if "_allocate" not in function.__qualname__]
    assert names == ["sum_neighbours", "clip_index", "clip_next_index"]
