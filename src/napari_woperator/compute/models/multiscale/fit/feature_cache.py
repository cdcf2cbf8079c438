"""The feature maps around the labelled pixels, computed only once if they fit in memory."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ....data.boxes import get_box_shape
from ....dataset.training_samples import TrainingSamples
from ....features.extraction import BlockFeatures, FeatureSources, acquire_features
from ....features.gathering import SYMMETRY_COUNT, gather_values
from ....features.halo import compute_cascade_halo
from ....features.layout import Layout
from ....runtime.parallel import get_thread_count, map_in_threads
from ....runtime.rng import RandomState
from ..stage import Stage
from .feature_sampling import Candidates
from .pixel_samples import PixelSamples
from .splitting import GROUP_COUNT

Result = TypeVar("Result")

MAX_CACHED_PIXELS = 2**24
"""Feature maps are retained between passes for this many pixels times channels, and recomputed for the rest."""
CALIBRATION_PIXELS = 2**21
"""The approximate number of pixels in `FeatureCache.calibration_patch_indices`."""
SITE_SIZE = 32
"""The pixels in one square of this side length count as one observation. Unlabelled ones share a group."""


class FeatureCache(ExitStack):
    """The feature maps of the patches around the labelled pixels.

    As a context manager, it returns the maps to the caches of their images on exit.

    Parameters
    ----------
    samples : TrainingSamples
        The labelled pixels and their images.
    first_points, second_points : (candidate, column) ndarray of int32
        The points that the two stages may use. `second_points` includes `first_points`.
    rng : RandomState
        Selects the calibration patches.

    Attributes
    ----------
    patches : list of Patch
    calibration_patch_indices : (patch,) ndarray of int
        The random subset of the patches in which unlabelled pixels are evaluated, in ascending order.
    progress_fraction : float
        The completed fraction of training. It is reported before each patch, which allows cancellation.
    """

    def __init__(
        self,
        samples: TrainingSamples,
        first_points: NDArray[np.int32],
        second_points: NDArray[np.int32],
        rng: RandomState,
    ) -> None:
        super().__init__()
        self.samples = samples
        self.progress_fraction = 0.0
        z_spacing = samples.relative_spacing[0]
        self._layout = Layout(second_points)
        self._sources = FeatureSources(samples.channel_count, samples.is_rgb, samples.class_count, z_spacing)
        halo = compute_cascade_halo(first_points, second_points, z_spacing)
        self.patches = samples.create_patches(halo, align_to_grid=True)
        self._shapes = np.array([get_box_shape(patch.tile.outer) for patch in self.patches])
        self._sizes = self._shapes.prod(axis=1)
        order = rng.permutation(len(self.patches))
        preceding_sizes = np.cumsum(self._sizes[order]) - self._sizes[order]
        self.calibration_patch_indices = np.sort(order[preceding_sizes < CALIBRATION_PIXELS])
        self._features_by_patch: dict[int, BlockFeatures] = {}
        self._first_stage: Stage | None = None

    def create_labelled_pixels(self, rng: RandomState) -> tuple[PixelSamples, NDArray[np.intp]]:
        """Return the pixels of `samples` with random symmetries, and the index of each in `samples`."""
        sample_indices = np.concatenate([patch.sample_indices for patch in self.patches])
        counts = [len(patch.sample_indices) for patch in self.patches]
        pixels = PixelSamples(
            patch_indices=np.repeat(np.arange(len(self.patches)), counts),
            positions=np.concatenate([patch.positions for patch in self.patches], axis=1),
            symmetries=_draw_symmetries(len(sample_indices), rng),
            targets=self.samples.targets[sample_indices],
            groups=self.samples.assign_folds(GROUP_COUNT)[sample_indices].astype(np.uint8),
            is_labelled=np.ones(len(sample_indices), bool),
        )
        return pixels, sample_indices

    def draw_unlabelled_pixels(self, count: int, rng: RandomState) -> PixelSamples:
        """Return a stratified sample of `count` pixels of the calibration patches. All targets are 0."""
        sizes = self._sizes[self.calibration_patch_indices]
        stops = np.cumsum(sizes)
        global_indices = ((np.arange(count) + rng.random(count)) * (sizes.sum() / count)).astype(np.int64)
        owners = np.searchsorted(stops, global_indices, "right").clip(max=len(sizes) - 1)
        patch_indices = self.calibration_patch_indices[owners]
        flat_indices = global_indices - (stops - sizes)[owners]
        depth, height, width = self._shapes[patch_indices].T
        rows, x = np.divmod(flat_indices, width)
        z, y = np.divmod(rows, height)
        pixels = PixelSamples(
            patch_indices=patch_indices,
            positions=np.array([z % depth, y, x], np.int32),
            symmetries=_draw_symmetries(count, rng),
            targets=np.zeros(count, np.uint8),
            groups=np.zeros(count, np.uint8),
            is_labelled=np.zeros(count, bool),
        )
        groups = pixels.compute_cell_indices(SITE_SIZE) % GROUP_COUNT
        return replace(pixels, groups=groups.astype(np.uint8))

    def add_synthetic_patch(self, sources: NDArray[np.float32]) -> int:
        """Compute the feature maps of the (source, Z, Y, X) `sources`, and return their patch index.

        The patch is not in `patches`, so only `read_values` uses it. It must be added before `set_first_stage`.
        """
        patch_index = len(self.patches)
        self._features_by_patch[patch_index] = BlockFeatures(sources, self._layout, False, self._sources.z_spacing)
        return patch_index

    def set_first_stage(self, stage: Stage) -> None:
        """Add the output of `stage` to the feature maps of all patches."""
        self._first_stage = stage
        map_in_threads(stage.store_output, self._features_by_patch.values())

    def read_values(
        self, candidates: Candidates, pixels: PixelSamples, out: NDArray[np.int8] | None = None
    ) -> NDArray[np.int8]:
        """Return the (candidate, pixel) feature values, under the symmetries of `pixels` that `candidates` allow.

        `out`, if provided, receives the values in its first ``len(pixels)`` columns.
        """
        values = np.empty((len(candidates), len(pixels)), np.int8) if out is None else out

        def read_patch(patch_index: int, features: BlockFeatures) -> None:
            columns = pixels.get_patch_slice(patch_index)
            points = features.layout.locate_points(candidates.points)
            positions = np.ascontiguousarray(pixels.positions[:, columns])
            symmetries = pixels.symmetries[columns]
            values[:, columns] = gather_values(features.packed, points, candidates.symmetries, positions, symmetries)

        self.map_patches(read_patch, np.flatnonzero(np.bincount(pixels.patch_indices)))
        return values

    def map_patches(
        self, function: Callable[[int, BlockFeatures], Result], patch_indices: Iterable[int], threads: int | None = None
    ) -> list[Result]:
        """Return ``function(patch_index, features)`` for each of `patch_indices`, computed on `threads`."""

        def process_patch(patch_index: int) -> Result:
            self.samples.progress(self.progress_fraction)
            if patch_index in self._features_by_patch:
                return function(patch_index, self._features_by_patch[patch_index])
            patch = self.patches[patch_index]
            is_retained = self._sizes[: patch_index + 1].sum() * self.samples.channel_count <= MAX_CACHED_PIXELS
            thread_count = math.ceil(get_thread_count() * self._sizes[patch_index] / self._sizes.sum())
            with ExitStack() as call_scope:
                scope = self if is_retained else call_scope
                context = acquire_features(patch.read, self._layout, self._sources, patch.cache, thread_count)
                features = scope.enter_context(context)
                if self._first_stage is not None:
                    self._first_stage.store_output(features)
                if is_retained:
                    self._features_by_patch[patch_index] = features
                return function(patch_index, features)

        return map_in_threads(process_patch, patch_indices, threads)


def _draw_symmetries(count: int, rng: RandomState) -> NDArray[np.uint8]:
    return rng.randint(0, SYMMETRY_COUNT, count, dtype=np.uint8)
