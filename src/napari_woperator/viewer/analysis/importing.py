"""Making an object set of a Labels layer from another tool, so that it can be measured and classified."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from napari_woperator.compute import Array, InputError, ObjectFilters
from napari_woperator.compute.data import split_box
from napari_woperator.compute.runtime import ProgressCallback

from ..controllers.command_queue import CommandQueue
from ..controllers.navigation import Navigation
from ..controllers.object_sets import ObjectSets
from ..layers.image_adapter import ImageLayers, get_full_resolution_data
from ..layers.transform import PixelGrid
from ..model.prediction import allocate_labels, create_pyramid
from ..model.project import ProjectModel
from ..model.requests import ObjectSet, ResultRequest
from ..model.results import ResultData, ResultKind
from ..scheduling.task_runner import TaskKind, TaskRunner

_TITLE = "Reading the objects"
_BLOCK_SIZE = 1024


def get_imported_set_name(layer: Labels) -> str:
    """Return the name of the object set of `layer`. Because of its parentheses, no set of an analysis has it."""
    return f"objects ({layer.name})"


@dataclass(frozen=True, eq=False)
class ObjectImporter:
    """Available as `Session.object_importer`."""

    viewer: ViewerModel
    tasks: TaskRunner
    queue: CommandQueue
    project: ProjectModel
    navigation: Navigation
    object_sets: ObjectSets

    def import_objects(self, layer: Labels, image_layers: ImageLayers = ()) -> None:
        """Copy the object ids of `layer` to a set of the image `image_layers`, by default the active one."""
        start = partial(self._start_import, layer, image_layers)
        self.queue.run_after_read(TaskKind.OBJECTS, _TITLE, start, layer.unique_id)

    def _start_import(self, layer: Labels, image_layers: ImageLayers) -> None:
        navigation = self.navigation
        self.viewer.layers.selection.discard(layer)  # A selected layer would become the strokes of a first image.
        image = (navigation.activate_image(image_layers) if image_layers else navigation.ensure_active_image()).image
        grid = image.grid
        data = get_full_resolution_data(layer)
        if grid.locate_layer(layer) != grid.full_box or data.size != grid.size:
            raise InputError(f"“{layer.name}” has shape {data.shape}, and “{image.layer.name}” {grid.shape}.")
        name = get_imported_set_name(layer)
        request = ResultRequest(self.project.expected_origin, image, ObjectSet(name, None, ObjectFilters()))

        def read_objects(progress: ProgressCallback) -> ResultData:
            objects = _copy_objects(data if data.shape == grid.shape else data.reshape(grid.shape), grid, progress)
            levels = create_pyramid(grid, objects, progress)
            return ResultData(ResultKind.OBJECTS, request, grid.full_box, levels, title=name)

        def store_objects(objects_data: ResultData) -> None:
            result = self.object_sets.store_objects(objects_data)
            if result is not None:
                result.is_archived = True  # The objects do not depend on the strokes.
                layer.visible = False

        self.tasks.start(TaskKind.OBJECTS, _TITLE, read_objects, store_objects, subject=layer.unique_id)


def _copy_objects(source: Array, grid: PixelGrid, progress: ProgressCallback) -> Array:
    """Return a uint32 copy of `source`. In a movie, the ids of each frame are offset to follow those of earlier frames.

    A layer has one colour and one row of features for each id, so ids must not repeat.
    """
    objects = allocate_labels(grid, grid.shape, np.dtype(np.uint32))
    boxes = list(split_box(grid.full_box, grid.get_square_shape(_BLOCK_SIZE)))
    frames = [box[grid.axes.index("T")].start if "T" in grid.axes else 0 for box in boxes]
    offset = 0
    max_id = 0
    current_frame = 0
    for step, index in enumerate(np.argsort(frames, kind="stable")):
        progress(step / len(boxes))
        if frames[index] != current_frame:
            current_frame = frames[index]
            offset = max_id
        block = np.asarray(source[boxes[index]]).astype(np.int64)
        max_id = max(max_id, offset + int(block.max()))
        if block.min() < 0 or max_id > np.iinfo(np.uint32).max:
            raise InputError(f"Object ids must be from 0 to 2**32 - 1, got {block.min()} to {max_id}.")
        objects[boxes[index]] = np.where(block > 0, block + offset, 0).astype(np.uint32)
    return objects
