"""Applying an operator to an image in a worker thread."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from napari_woperator import compute
from napari_woperator.compute import Array
from napari_woperator.compute.data import Box, get_box_shape, get_full_box, split_box
from napari_woperator.compute.inference import ObjectPipeline, PixelClassifier, PredictionOptions
from napari_woperator.compute.objects import create_compressed_array
from napari_woperator.compute.runtime import MAX_EAGER_PIXEL_COUNT, ProgressCallback, needs_compression

from ..layers.transform import MAX_VIEW_SIZE, PixelGrid
from .requests import PointTest, ResultRequest

_MAX_PROBABILITY_COUNT = 2 * MAX_EAGER_PIXEL_COUNT
"""Up to this number of pixels times classes, probabilities are computed for the full image."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """Applies `operator` to the image of `request`. Boxes and arrays are over the label axes of that image.

    Attributes
    ----------
    operator : Operator
    request : ResultRequest
    use_cache : bool
        Whether to cache features, because the next operator will be applied to the same pixels.
    warnings : list of str
        What the operator has reported about the image so far.
    """

    operator: compute.Operator
    request: ResultRequest
    use_cache: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def warning_message(self) -> str:
        """The distinct `warnings` after the name of the image, or an empty string."""
        if not self.warnings:
            return ""
        return f"“{self.request.image.layer.name}”: {' '.join(dict.fromkeys(self.warnings))}"

    @property
    def _image(self) -> compute.Image:
        return self.request.image.cached_image if self.use_cache else self.request.image.image

    @property
    def _grid(self) -> PixelGrid:
        return self.request.image.grid

    def predict_labels(self, box: Box, progress: ProgressCallback) -> Array:
        """Return the class ids in `box`."""
        labels = allocate_labels(self._grid, get_box_shape(box), self.operator.label_dtype)
        return self.operator.predict(self._image, out=labels, **self._get_options(box, progress))

    def predict_padded_labels(self, box: Box, progress: ProgressCallback) -> np.ndarray:
        """Return an array of the image's shape, with the class ids in `box` and 0 elsewhere."""
        labels = np.zeros(self._grid.shape, self.operator.label_dtype)
        self.operator.predict(self._image, out=labels[box], **self._get_options(box, progress))
        return labels

    def predict_pyramid(self, progress: ProgressCallback) -> list[Array]:
        """Return the class ids of the full image, as `create_pyramid` does."""
        return create_pyramid(self._grid, self.predict_labels(self._grid.full_box, progress), progress)

    def predict_objects(
        self, class_id: int, box: Box, progress: ProgressCallback, edited_labels: Array | None = None
    ) -> Array:
        """Return the uint32 ids of the objects of `class_id` in `box`.

        If `box` is the full image, the objects can be made to agree with its `edited_labels`, which are class ids.
        """
        record = self.operator.record
        image = PixelClassifier(record).prepare_image(self._image)
        objects = allocate_labels(self._grid, get_box_shape(box), np.dtype(np.uint32))
        options = PredictionOptions(out=objects, **self._get_options(box, progress))
        return ObjectPipeline(record).predict_objects(
            image, self.operator.get_class_id(class_id), options, edited_labels
        )

    def predict_probabilities(self, box: Box, progress: ProgressCallback) -> NDArray[np.float32]:
        """Return the class probabilities in `box`, with the classes on the last axis."""
        probabilities = np.empty((*get_box_shape(box), len(self.operator.classes)), np.float32)
        self.operator.predict_proba(self._image, out=probabilities, **self._get_options(box, progress))
        return probabilities

    def evaluate_point_test(self, test: PointTest, box: Box, progress: ProgressCallback) -> NDArray[np.float32]:
        """Return 1 at the pixels of `box` where `test` is true, and 0 elsewhere."""
        values = np.empty((*get_box_shape(box), 1), np.float32)
        options = self._get_options(box, progress)
        self.operator.where(self._image, test.window, test.point, test.value, out=values, **options)
        return values[..., 0]

    def get_map_box(self, visible_box: Box) -> Box:
        """Return where to compute probabilities: the full image if they need little memory, else `visible_box`."""
        probability_count = self._grid.size * len(self.operator.classes)
        if self.request.image.is_large or probability_count > _MAX_PROBABILITY_COUNT:
            return visible_box
        return self._grid.full_box

    def _get_options(self, box: Box, progress: ProgressCallback) -> dict[str, Any]:
        return {"region": box, "progress": progress, "report": self.warnings.append}


def compute_uncertainty(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return 1 minus the difference between the two largest `probabilities` along the last axis.

    Pixels without a value, whose probabilities are all 0, get 0.
    """
    largest = np.zeros(probabilities.shape[:-1], np.float32)
    second_largest = np.zeros_like(largest)
    for probability in np.moveaxis(probabilities, -1, 0):  # This is much faster than sorting a short last axis.
        np.maximum(second_largest, np.minimum(largest, probability), out=second_largest)
        np.maximum(largest, probability, out=largest)
    return np.where(largest > 0, 1 - (largest - second_largest), 0)


def create_pyramid(grid: PixelGrid, labels: Array, progress: ProgressCallback) -> list[Array]:
    """Return `labels` and, if their slices are too large for napari, copies downsampled by 2, 4, … in Y and X."""
    levels = [labels]
    while grid.has_large_slices and max(levels[-1].shape[dim] for dim in grid.yx_dims) > MAX_VIEW_SIZE // 2:
        levels.append(_downsample_labels(grid, levels[-1], progress))
    return levels


def allocate_labels(grid: PixelGrid, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray | zarr.Array:
    """Return an uninitialised label array, which is compressed if it is large."""
    if not needs_compression(prod(shape)):
        return np.empty(shape, dtype)
    return create_compressed_array(shape, grid.axes, dtype)


def _downsample_labels(grid: PixelGrid, labels: Array, progress: ProgressCallback) -> zarr.Array:
    """Return every second pixel of `labels` in Y and X."""
    strides = grid.get_square_shape(2)
    shape = tuple((size + stride - 1) // stride for size, stride in zip(labels.shape, strides, strict=True))
    downsampled = create_compressed_array(shape, grid.axes, labels.dtype)
    for block in split_box(get_full_box(shape), downsampled.chunks):
        progress(1)  # This step is short compared with the prediction, but must remain cancellable.
        source_slices = tuple(
            slice(span.start * stride, span.stop * stride, stride) for span, stride in zip(block, strides, strict=True)
        )
        downsampled[block] = labels[source_slices]
    return downsampled
