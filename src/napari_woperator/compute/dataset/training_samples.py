"""The input of every fit function: labelled pixels, grouped into patches that are read on demand."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, Shape, get_relative_box
from ..inference.tiling import LONG_AXIS_LENGTH, Tile, choose_tile_shape
from ..models.base import Model
from ..preprocessing.illumination.normalised_image import NormalisedImage
from ..runtime.cache import Cache
from ..runtime.parallel import map_in_threads
from ..runtime.progress import ProgressCallback, create_subrange_callback
from ..runtime.rng import create_rng
from .positions import (
    FRAME_ROW,
    IMAGE_ROW,
    SPATIAL_ROWS,
    Z_ROW,
    compute_cell_indices,
    get_enclosing_box,
    group_by_cell,
    to_box_coordinates,
)

MAX_PATCH_PIXELS = 2**21
"""The maximum size of a 2D patch, including its halo."""
MAX_PATCH_VOXELS = 12 * 2**20
"""The same for a 3D patch."""
PATCH_GRID_SIZE = 128
MAX_FOLD_BLOCK_SIZE = 64


@dataclass(frozen=True, eq=False)
class Patch:
    """The part of an image around a group of samples.

    Attributes
    ----------
    image : NormalisedImage
    tile : Tile
        Its `outer` box is the block that `read` returns.
    sample_indices : (n,) ndarray of int
        The indices of the samples in their `TrainingSamples`.
    positions : (3, n) ndarray of int32
        The Z, Y and X coordinates of the samples in the block.
    """

    image: NormalisedImage
    tile: Tile
    sample_indices: NDArray[np.intp]
    positions: NDArray[np.int32]

    @property
    def interior(self) -> Box:
        """The bounding box of the samples, in block coordinates."""
        return get_relative_box(self.tile.interior, self.tile.outer)

    @property
    def cache(self) -> Cache:
        """The cache for values that are derived from the block."""
        return self.image.get_box_cache(self.tile.frame, self.tile.outer)

    def read(self) -> NDArray[np.float32]:
        """Return the normalised block, with shape (C, Z, Y, X)."""
        block, _ = self.image.read(self.tile.frame, self.tile.outer)
        return block

    def get_sample_values(self, result: np.ndarray) -> np.ndarray:
        """Return the (n, ...) values at the samples, from a `result` of shape (Z, Y, X, ...) for `interior`."""
        return result[tuple(to_box_coordinates(self.positions, self.interior))]


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """Labelled pixels and their images, both on the working grid.

    Attributes
    ----------
    images : sequence of NormalisedImage
    positions : (5, n) ndarray of int
        The image index, T, Z, Y and X of each sample.
    targets : (n,) ndarray of uint8
        The class index of each sample.
    class_counts : (class_count,) ndarray of int
        The number of labelled pixels of each class before subsampling.
    coverage : float
        The number of labelled pixels divided by the number of all pixels or, in binary images, of foreground pixels.
    relative_spacing : tuple of float
        The pixel size along Z, Y and X, divided by the smaller of Y and X. Z is infinite if windows are 2D.
    seed : int
    progress : callable
        Called with the completed fraction. It may raise an exception to cancel.
    has_example_objects : bool
        Whether the labels include complete objects.
    """

    images: Sequence[NormalisedImage]
    positions: NDArray[np.intp]
    targets: NDArray[np.uint8]
    class_counts: NDArray[np.int64]
    coverage: float
    relative_spacing: tuple[float, float, float]
    seed: int
    progress: ProgressCallback
    has_example_objects: bool = False

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(self.class_counts)

    @property
    def channel_count(self) -> int:
        """The number of channels of a normalised block."""
        return len(self.images[0].normalisation.channels)

    @property
    def is_binary(self) -> bool:
        """Whether the images are binary."""
        return self.images[0].normalisation.binary

    @property
    def is_rgb(self) -> bool:
        """Whether the channels are red, green and blue."""
        return self.channel_count == 3 and self.images[0].normalisation.is_rgb

    @property
    def has_absolute_channel(self) -> bool:
        """Whether the level of some channel must keep its meaning."""
        return any(channel.is_absolute for channel in self.images[0].normalisation.channels)

    @property
    def labelled_slice_area(self) -> int:
        """The total number of pixels in the 2D slices that contain samples."""
        slice_coordinates = self.positions[: Z_ROW + 1]
        is_first_in_slice = np.append(True, np.diff(slice_coordinates).any(axis=0))
        return sum(math.prod(self.images[index].shape[1:]) for index in self.positions[IMAGE_ROW, is_first_in_slice])

    def count_occupied_cells(self, cell_size: int) -> int:
        """Count the squares of `cell_size` pixels that contain a sample.

        This is an effective sample count that, unlike the number of pixels, a wide brush does not inflate.
        """
        return int(compute_cell_indices(self.positions, (1, cell_size, cell_size)).max()) + 1

    def select_samples(self, indices: np.ndarray) -> Self:
        """Return the samples at `indices`, an integer array or a boolean mask. `class_counts` is unchanged."""
        return replace(self, positions=np.ascontiguousarray(self.positions[:, indices]), targets=self.targets[indices])

    def with_progress_range(self, start: float, stop: float) -> Self:
        """Return the same samples for a step that runs from the fraction `start` to `stop` of the computation."""
        return replace(self, progress=create_subrange_callback(self.progress, start, stop))

    def create_patches(self, halo: Shape, align_to_grid: bool = False, min_patch_count: int = 1) -> list[Patch]:
        """Group the samples into patches. The grouping does not depend on the machine.

        Parameters
        ----------
        halo : tuple of int
            The margin around the samples along Z, Y and X, in working pixels. It is clipped at the image border.
        align_to_grid : bool
            Expand the patches to multiples of `PATCH_GRID_SIZE`, so that they hit the cache after another stroke. This
            is skipped for large images, where expansion could require the illumination of additional blocks.
        min_patch_count : int
            Divide each image into at least this many cells, unless it is small.
        """
        is_3d = halo[0] > 0
        max_pixel_count = MAX_PATCH_VOXELS if is_3d else MAX_PATCH_PIXELS
        patches = []
        for image_index, image in enumerate(self.images):
            image_samples = np.flatnonzero(self.positions[IMAGE_ROW] == image_index)
            if not len(image_samples):
                continue
            cell_shape = choose_tile_shape(image.shape, halo, max_pixel_count, min_patch_count)
            if not is_3d:
                cell_shape = (1, *cell_shape[1:])
            for group in group_by_cell(self.positions.take(image_samples, axis=1), cell_shape):
                sample_indices = image_samples[group]
                frame = int(self.positions[FRAME_ROW, sample_indices[0]])
                coordinates = self.positions[SPATIAL_ROWS].take(sample_indices, axis=1)
                tile = Tile.from_interior(frame, get_enclosing_box(coordinates), halo, image.shape)
                if align_to_grid and max(image.shape) <= LONG_AXIS_LENGTH:
                    tile = tile.align_to_grid(PATCH_GRID_SIZE, image.shape)
                block_positions = np.ascontiguousarray(to_box_coordinates(coordinates, tile.outer), np.int32)
                patches.append(Patch(image, tile, sample_indices, block_positions))
        return patches

    def map_patches(
        self, halo: Shape, function: Callable[[Patch], np.ndarray], progress_fraction: float = 0
    ) -> np.ndarray:
        """Apply `function` to every patch on threads, and return its results in the order of the samples.

        Parameters
        ----------
        halo : tuple of int
            Passed to `create_patches`.
        function : callable
            Returns an array whose last axis corresponds to the samples of its patch.
        progress_fraction : float
            Passed to `progress` before each patch.
        """

        def process_patch(patch: Patch) -> np.ndarray:
            self.progress(progress_fraction)
            return function(patch)

        # A single image is split in two, so that two cores have work.
        patches = self.create_patches(halo, min_patch_count=2 if len(self.images) == 1 else 1)
        return concatenate_patch_values(patches, map_in_threads(process_patch, patches))

    def predict_classes(self, model: Model) -> NDArray[np.uint8]:
        """Return the class index that `model` predicts for each sample."""

        def classify_patch(patch: Patch) -> np.ndarray:
            return patch.get_sample_values(model.predict_classes(patch.read(), patch.interior))

        return self.map_patches(model.halo, classify_patch, progress_fraction=1)

    def assign_folds(self, fold_count: int) -> NDArray[np.intp]:
        """Return the cross-validation fold of each sample, from 0 to `fold_count - 1`.

        Folds consist of spatial blocks, because neighbouring pixels are strongly correlated. The blocks are halved
        until every class occurs in at least `fold_count` of them, or until they are single pixels.
        """
        sample_counts = np.bincount(self.targets, minlength=self.class_count)
        block_size = MAX_FOLD_BLOCK_SIZE
        while True:
            block_shape = [max(1, round(block_size / spacing)) for spacing in self.relative_spacing]
            block_indices = compute_cell_indices(self.positions, block_shape)
            has_class = np.zeros((block_indices.max() + 1, self.class_count), bool)
            has_class[block_indices, self.targets] = True
            if block_size == 1 or (has_class.sum(axis=0) >= np.minimum(fold_count, sample_counts)).all():
                break
            block_size //= 2
        # Stratify: sort the blocks by their rarest class, shuffle within each class, and assign folds in rotation.
        rarest_classes = np.where(has_class, sample_counts, np.inf).argmin(axis=1)
        order = np.lexsort((create_rng(self.seed).random(len(has_class)), rarest_classes))
        return (np.argsort(order) % fold_count)[block_indices]


def concatenate_patch_values(patches: Sequence[Patch], parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate one array of `parts` for each of `patches` along the last axis, in the order of the samples."""
    values = np.concatenate(parts, axis=-1)
    sample_indices = np.concatenate([patch.sample_indices for patch in patches])
    if (np.diff(sample_indices) > 0).all():
        return values
    return values.take(np.argsort(sample_indices, kind="stable"), axis=-1)
