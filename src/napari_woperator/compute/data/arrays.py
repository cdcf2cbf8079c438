"""The interface that NumPy, zarr and dask arrays have in common."""

from typing import Any, Protocol


class Array(Protocol):
    """An array with a shape, a dtype and slicing, such as a NumPy, zarr or dask array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, key: Any, /) -> Any: ...


class WritableArray(Array, Protocol):
    """An `Array` that supports assignment to slices."""

    def __setitem__(self, key: Any, value: Any, /) -> None: ...


def is_dask_array(data: object) -> bool:
    """Return whether `data` is a dask array, without importing dask."""
    return hasattr(data, "dask")
