"""Moving the view to the image that is least like the training images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from napari.components import ViewerModel

from napari_woperator.compute import InputError, Operator
from napari_woperator.compute.data import Box, get_box_shape
from napari_woperator.compute.runtime import ProgressCallback, create_subrange_callback

from ..controllers.command_queue import CommandQueue
from ..controllers.painting import Brush
from ..controllers.training_set import TrainingSet
from ..layers.image_adapter import LayerImage
from ..layers.image_registry import ImageRegistry
from ..model.project import ProjectModel
from ..model.status import Status
from ..scheduling.task_runner import TaskKind, TaskRunner

_TITLE = "Comparing images"
_MAX_SIZE_BY_AXIS = {"Z": 8, "Y": 2048, "X": 2048}
"""Only the central box of this size is evaluated in each frame."""


class _FrameConfidence(NamedTuple):
    confidence: float
    image: LayerImage
    frame: int


class _NullArray(NamedTuple):
    """An `out` argument that discards what is written to it."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __setitem__(self, key: object, value: object) -> None:
        pass


@dataclass(frozen=True, eq=False)
class ConfidenceSearch:
    """Finds the image and frame that most need strokes. Available as `Session.confidence`."""

    viewer: ViewerModel
    tasks: TaskRunner
    queue: CommandQueue
    status: Status
    images: ImageRegistry
    project: ProjectModel
    training_set: TrainingSet
    brush: Brush

    def show_least_confident_image(self) -> None:
        """Activate the open image with the lowest confidence in any frame, and display that frame."""
        self.queue.run_when_current(TaskKind.FIND_UNCERTAINTY, _TITLE, self._start_search)

    def _start_search(self) -> None:
        operator = self.project.require_operator()
        images = list(filter(None, map(self.images.find_image, self.training_set.list_images())))
        self.tasks.start(
            TaskKind.FIND_UNCERTAINTY,
            _TITLE,
            lambda progress: _find_least_confident_frame(operator, images, progress),
            self._show_frame,
        )

    def _show_frame(self, result: _FrameConfidence) -> None:
        confidence, image, frame = result
        if confidence == 1:
            self.status.set_message("Every open image resembles the training images: the confidence is 100%.")
            return
        if self.images.find_image(image.layers) is None:  # it was closed during the search
            return
        self.brush.go_to(image.layers)
        grid = image.grid
        subject = f"“{image.layer.name}”"
        if "T" in grid.axes:
            centre = [frame if axis == "T" else size // 2 for axis, size in zip(grid.axes, grid.shape, strict=True)]
            grid.centre_camera(self.viewer, centre, max(grid.shape[dim] for dim in grid.yx_dims))
            subject = f"Frame {frame} of {subject}"
        self.status.set_message(f"{subject} has the lowest confidence, {confidence:.0%}: paint where it is wrong.")


def _find_least_confident_frame(
    operator: Operator, images: Sequence[LayerImage], progress: ProgressCallback
) -> _FrameConfidence:
    """Return the minimum over all frames of those `images` that `operator` accepts."""
    results = []
    for index, image in enumerate(images):
        box = _get_central_box(image)
        confidences: dict[int, float] = {}
        try:
            operator.predict(
                image.image,
                region=box,
                out=_NullArray(get_box_shape(box), operator.label_dtype),
                progress=create_subrange_callback(progress, index / len(images), (index + 1) / len(images)),
                report=lambda message: None,
                on_confidence=confidences.update,
            )
        except InputError:  # strokes cannot help an image with other channels or dimensions
            continue
        results += [_FrameConfidence(confidence, image, frame) for frame, confidence in confidences.items()]
    if not results:
        raise InputError("No open image has the channels and dimensions of the operator.")
    return min(results, key=lambda result: result.confidence)


def _get_central_box(image: LayerImage) -> Box:
    """Return the centre of all frames of `image`, within `_MAX_SIZE_BY_AXIS` if the image is large."""
    intervals = []
    for axis, size in zip(image.grid.axes, image.grid.shape, strict=True):
        length = min(size, _MAX_SIZE_BY_AXIS.get(axis, size)) if image.is_large else size
        start = (size - length) // 2
        intervals.append(slice(start, start + length))
    return tuple(intervals)
