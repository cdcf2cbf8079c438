"""Read-only arrays whose values are computed when they are indexed."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .arrays import Array
from .boxes import Box, get_full_box


class LazyView:
    """A read-only `Array` that holds no values.

    Parameters
    ----------
    shape : sequence of int
    dtype : dtype
    read_box : callable
        Returns the values in a `Box`, which has one slice for each axis. It must be safe to call from any thread.
    """

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, read_box: Callable[[Box], ArrayLike]) -> None:
        self.shape = tuple(shape)
        self.ndim = len(self.shape)
        self.dtype = np.dtype(dtype)
        self._read_box = read_box

    def __getitem__(self, box: Box) -> np.ndarray:
        """Return the values in `box`. As in NumPy, trailing axes may be omitted."""
        return np.asarray(self._read_box((*box, *get_full_box(self.shape)[len(box) :])))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)


def create_label_mask(labels: Array, label: int) -> LazyView:
    """Return a lazy boolean array that is true where `labels` equals `label`."""
    return LazyView(labels.shape, bool, partial(_read_mask, labels, label))


def _read_mask(labels: Array, label: int, box: Box) -> NDArray[np.bool_]:
    return np.asarray(labels[box]) == label
