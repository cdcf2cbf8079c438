"""The logits of the second stage around the labelled pixels, from which the class prior and the smoothing are set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ....data.boxes import get_full_box
from ....features.extraction import BlockFeatures
from ..postprocessing import NO_SMOOTHING, compute_probabilities
from ..stage import Stage
from .feature_cache import FeatureCache
from .pixel_samples import PixelSamples

GRID_PIXEL_COUNT = 2**13
"""The approximate number of pixels, on a regular grid, that represent the images."""


@dataclass(frozen=True, eq=False)
class PatchLogits:
    """The logits of one patch and its labelled pixels, both at half resolution."""

    logits: NDArray[np.int16]  # (class - 1, Z, Y, X)
    positions: NDArray[np.integer]  # (3, pixel)
    targets: NDArray[np.uint8]  # (pixel,)


class CalibrationSample:
    """Logits without bias or smoothing, at the labelled pixels and on a grid.

    Attributes
    ----------
    patches : sequence of PatchLogits
        The logits of whole patches.
    class_count : int
        The number of classes.
    targets : (pixel,) ndarray of uint8
        The class indices of the labelled pixels of all patches.
    """

    def __init__(self, patches: Sequence[PatchLogits]) -> None:
        self.patches = patches
        self.class_count = len(patches[0].logits) + 1
        self.targets = np.concatenate([patch.targets for patch in patches])
        logits = [patch.logits for patch in patches]
        pixel_count = sum(patch_logits[0].size for patch_logits in logits)
        self._grid_step = max(round(np.sqrt(pixel_count / GRID_PIXEL_COUNT)), 1)
        self._labelled_logits = self.get_labelled_values(logits).astype(np.float32, order="C")
        self._grid_logits = self.get_grid_values(logits).astype(np.float32)

    @classmethod
    def from_stage(cls, cache: FeatureCache, stage: Stage, labelled: PixelSamples) -> Self:
        """Evaluate `stage` on the calibration patches of `cache`."""

        def evaluate_patch(patch_index: int, features: BlockFeatures) -> PatchLogits:
            pixels = labelled[labelled.get_patch_slice(patch_index)]
            logits = stage.compute_logits(features, get_full_box(features.shape), half_resolution=True)
            return PatchLogits(logits, pixels.positions // np.array([[1], [2], [2]]), pixels.targets)

        return cls(cache.map_patches(evaluate_patch, cache.calibration_patch_indices))

    def get_labelled_values(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Return the (..., pixel) values at the labelled pixels, from one (..., Z, Y, X) array for each patch."""
        values = [array[..., *patch.positions] for array, patch in zip(arrays, self.patches, strict=True)]
        return np.concatenate(values, axis=-1)

    def get_grid_values(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Return the (..., pixel) values on the grid, from one (..., Z, Y, X) array for each patch."""
        step = self._grid_step
        return np.concatenate([array[..., ::step, ::step].reshape(*array.shape[:-3], -1) for array in arrays], axis=-1)

    def classify_labelled_pixels(self, bias: NDArray[np.number]) -> NDArray[np.intp]:
        """Return the predicted class of each labelled pixel, with the (class - 1,) `bias` added to its logits."""
        logits = self._labelled_logits + bias[:, None].astype(np.float32)
        return np.vstack([np.zeros_like(logits[0]), logits]).argmax(axis=0)

    def compute_grid_probabilities(self, bias: NDArray[np.number]) -> NDArray[np.float32]:
        """Return the (class, pixel) probabilities on the grid, with the (class - 1,) `bias` added to the logits."""
        logits = self._grid_logits + bias[:, None].astype(np.float32)
        return compute_probabilities(list(logits[:, None, None]), NO_SMOOTHING)[0, 0].T.copy()


def compute_class_means(values: np.ndarray, classes: NDArray[np.integer], class_count: int) -> NDArray[np.float64]:
    """Return the mean of `values` for each class, or 0 for one that is absent from `classes`."""
    return np.bincount(classes, values, class_count) / np.bincount(classes, minlength=class_count).clip(1)


def compute_balanced_mean(values: np.ndarray, classes: NDArray[np.integer]) -> float:
    """Return the mean of `values`, with the same total weight for each class that occurs in `classes`."""
    counts = np.bincount(classes)
    return float(np.sum(values / counts[classes]) / max(np.count_nonzero(counts), 1))
