"""Label arrays in coordinate (COO) format."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..runtime.progress import ProgressCallback, ignore_progress
from .arrays import Array
from .boxes import Box, Shape, get_box_shape, get_box_start, iter_blocks


@dataclass(frozen=True, eq=False)
class SparseLabels:
    """A label array that stores only its labelled pixels, so that its memory does not depend on `shape`.

    Parameters
    ----------
    shape : tuple of int
        The shape of the equivalent dense array.
    indices : (ndim, n) ndarray of int
        The coordinates of the labelled pixels.
    ids : (n,) ndarray of int
        The label of each pixel.
    """

    shape: Shape
    indices: np.ndarray
    ids: np.ndarray

    def __post_init__(self) -> None:
        expected_shape = (len(self.shape), len(self.ids))
        if self.indices.shape != expected_shape:
            raise InputError(f"indices must have shape (ndim, len(ids)) = {expected_shape}, got {self.indices.shape}.")
        if (self.indices < 0).any() or (self.shape <= self.indices.T).any():
            raise InputError(f"Some indices lie outside the shape {self.shape}.")

    @classmethod
    def create_empty(cls, shape: Shape) -> Self:
        """Return labels of `shape` without any labelled pixel."""
        return cls(shape, np.empty((len(shape), 0), np.intp), np.empty(0, np.uint8))

    @classmethod
    def of(cls, labels: Array) -> Self:
        """Convert dense or sparse `labels` to sparse labels in raster order."""
        if isinstance(labels, SparseLabels):
            return cls.from_parts(labels.shape, [labels])
        return cls.from_array(labels)

    @classmethod
    def from_array(
        cls, labels: Array, boxes: Iterable[Box] | None = None, progress: ProgressCallback = ignore_progress
    ) -> Self:
        """Collect the nonzero pixels of a dense array, block by block.

        Parameters
        ----------
        labels : array
            It may be larger than memory.
        boxes : iterable of Box, optional
            The parts of `labels` to scan. By default, all of it.
        progress : callable, optional
            Called with the completed fraction before each block.
        """
        shape = tuple(labels.shape)
        boxes = list(iter_blocks(shape) if boxes is None else boxes)
        parts = []
        for box_index, box in enumerate(boxes):
            progress(box_index / len(boxes))
            block = np.array(labels[box])  # copied, because the user may be painting on `labels` concurrently
            flat_indices = np.flatnonzero(block != 0)
            indices = np.unravel_index(flat_indices, block.shape) + _get_start_column(box)
            parts.append(cls(shape, indices, block.flat[flat_indices]))
        return cls.from_parts(shape, parts)

    @classmethod
    def from_parts(cls, shape: Shape, parts: Iterable["SparseLabels"]) -> Self:
        """Return the union of `parts` in raster order. A pixel in several parts gets its id from the first."""
        parts = [cls.create_empty(shape), *parts]
        indices = np.hstack([part.indices for part in parts])
        ids = np.concatenate([part.ids for part in parts])
        flat_indices = np.ravel_multi_index(tuple(indices), shape)
        # The pixels are usually in order already, and sorting would take longer than collecting them.
        if (np.diff(flat_indices) > 0).all():
            return cls(shape, indices, ids)
        _, first_occurrences = np.unique(flat_indices, return_index=True)
        return cls(shape, indices[:, first_occurrences], ids[first_occurrences])

    @property
    def dtype(self) -> np.dtype:
        """The dtype of `ids`."""
        return self.ids.dtype

    @cached_property
    def pixel_counts(self) -> dict[int, int]:
        """The number of pixels of each id."""
        ids, counts = np.unique_counts(self.ids)
        return dict(zip(ids.tolist(), counts.tolist(), strict=True))

    @cached_property
    def digest(self) -> str:
        """A SHA-256 hash of `shape`, `indices` and `ids`. It depends on the order of the pixels, but not on dtypes."""
        hasher = hashlib.sha256()
        for array in (self.shape, self.indices, self.ids):
            hasher.update(np.ascontiguousarray(array, np.int64).data)
        return hasher.hexdigest()

    def select_pixels(self, mask: np.ndarray) -> "SparseLabels":
        """Return the pixels for which the (n,) boolean `mask` is true."""
        return SparseLabels(self.shape, self.indices[:, mask], self.ids[mask])

    def is_labelled_in(self, other: "SparseLabels") -> NDArray[np.bool_]:
        """Return an (n,) mask of the pixels that `other` also contains, with any id."""
        flat_indices = np.ravel_multi_index(tuple(self.indices), self.shape)
        other_flat_indices = np.ravel_multi_index(tuple(other.indices), self.shape)
        return np.isin(flat_indices, other_flat_indices)

    def is_inside(self, box: Box) -> NDArray[np.bool_]:
        """Return an (n,) mask of the pixels that lie in `box`."""
        masks = [
            (coordinates >= interval.start) & (coordinates < interval.stop)
            for coordinates, interval in zip(self.indices, box, strict=True)
        ]
        return np.all(masks, axis=0)

    def __getitem__(self, box: Box) -> np.ndarray:
        """Return `box` as a dense array, with 0 for unlabelled pixels."""
        dense = np.zeros(get_box_shape(box), self.dtype)
        mask = self.is_inside(box)
        dense[tuple(self.indices[:, mask] - _get_start_column(box))] = self.ids[mask]
        return dense


def _get_start_column(box: Box) -> NDArray[np.intp]:
    """Return the start of `box` with shape (ndim, 1), which broadcasts against `indices`."""
    return np.array(get_box_start(box))[:, None]
