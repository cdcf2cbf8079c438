"""Pixels of the training patches: the samples on which windows are selected."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import compute_cell_indices


@dataclass(frozen=True, eq=False)
class PixelSamples:
    """Labelled and unlabelled pixels, sorted by patch. Indexing selects pixels, and ``+`` merges two sets.

    Attributes
    ----------
    patch_indices : (pixel,) ndarray of int
        The patch of each pixel, in ascending order.
    positions : (3, pixel) ndarray of int32
        The Z, Y and X coordinates in the block of the patch.
    symmetries : (pixel,) ndarray of uint8
        The augmentation of each pixel, as the bits in `features.gathering`.
    targets : (pixel,) ndarray of uint8
        The class indices.
    groups : (pixel,) ndarray of uint8
        Below `splitting.GROUP_COUNT`. Neighbouring pixels share a group.
    is_labelled : (pixel,) ndarray of bool
        Whether the target is an annotation, and not a pseudo-label or a placeholder.
    """

    patch_indices: NDArray[np.intp]
    positions: NDArray[np.int32]
    symmetries: NDArray[np.uint8]
    targets: NDArray[np.uint8]
    groups: NDArray[np.uint8]
    is_labelled: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.patch_indices)

    def __getitem__(self, indices: np.ndarray | slice) -> "PixelSamples":
        return PixelSamples(**{name: np.ascontiguousarray(array[..., indices]) for name, array in vars(self).items()})

    def __add__(self, other: "PixelSamples") -> "PixelSamples":
        arrays = {name: np.concatenate([array, getattr(other, name)], axis=-1) for name, array in vars(self).items()}
        merged = PixelSamples(**arrays)
        return merged[np.argsort(merged.patch_indices, kind="stable")]

    def get_patch_slice(self, patch_index: int) -> slice:
        """Return the range of the pixels that lie in one patch."""
        return slice(*np.searchsorted(self.patch_indices, [patch_index, patch_index + 1]))

    def subsample_evenly(self, max_count: int) -> "PixelSamples":
        """Return at most `max_count` pixels, at a constant stride."""
        return self[:: len(self) // max_count + 1]

    def compute_cell_indices(self, cell_size: int) -> NDArray[np.intp]:
        """Return the index of each pixel's cell, among the occupied cells of a grid of `cell_size` along Y and X."""
        frames = np.zeros_like(self.patch_indices)
        return compute_cell_indices(np.vstack([self.patch_indices, frames, self.positions]), (1, cell_size, cell_size))
