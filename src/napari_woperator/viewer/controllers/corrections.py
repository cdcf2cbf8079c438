"""Converting clicks and strokes on objects into example objects."""

from __future__ import annotations

from functools import partial

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from numpy.typing import NDArray

from napari_woperator.compute import InputError, SparseLabels
from napari_woperator.compute.data import (
    Box,
    contains_box,
    create_box,
    create_box_at,
    expand_box,
    get_box_shape,
    get_box_start,
    get_relative_box,
    rearrange_axes,
)
from napari_woperator.compute.objects import Correction, apply_correction

from ..layers import strokes_layer
from ..layers.events import LayerChange, ViewerEvents
from ..model.annotations import TrainingImage
from ..model.project import ProjectModel
from ..model.requests import DEFAULT_OBJECT_SET
from ..model.results import Result
from ..scheduling.task_runner import TaskKind, TaskRunner
from ..views.annotation_layers import AnnotationLayers
from .navigation import Navigation
from .object_sets import ObjectSets
from .training import Trainer

_BRUSH_SIZE = 2
_INITIAL_MARGIN = 32
_MARGIN_GROWTH_FACTOR = 4


class Corrections:
    """The correction tools.

    Attributes
    ----------
    tool : Correction or None
        The selected tool.
    layer : Labels or None
        While a tool is selected, the layer that displays the examples of the active image and receives strokes.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        events: ViewerEvents,
        tasks: TaskRunner,
        project: ProjectModel,
        annotation_layers: AnnotationLayers,
        navigation: Navigation,
        trainer: Trainer,
        object_sets: ObjectSets,
    ) -> None:
        self._viewer = viewer
        self._tasks = tasks
        self._project = project
        self._annotation_layers = annotation_layers
        self._navigation = navigation
        self._trainer = trainer
        self._object_sets = object_sets
        self.tool: Correction | None = None
        self.layer: Labels | None = None
        self._object_set_name = DEFAULT_OBJECT_SET
        self._training_image: TrainingImage | None = None
        self._displayed_examples: SparseLabels | None = None
        events.layer_changed.connect(self._on_layer_changed)

    def select_tool(self, tool: Correction | str | None, object_set_name: str = DEFAULT_OBJECT_SET) -> None:
        """Correct an object set of the active image with `tool`, or stop correcting if it is None."""
        self._clear_tool()
        if tool:
            training_image = self._navigation.ensure_active_image()
            self._object_set_name = object_set_name
            self._require_objects(training_image)
            self.tool = Correction(tool)
            self._training_image = training_image
            self._displayed_examples = training_image.annotation.examples
            self._add_examples_layer(training_image)
        self._project.notify_changed()

    def import_examples(self, layer: Labels, class_id: int) -> None:
        """Add each label of `layer`, which lies on the active image, as an example object of `class_id`."""
        training_image = self._navigation.ensure_active_image()
        grid = training_image.image.grid
        read_objects = strokes_layer.create_reader(layer, grid, strokes_layer.locate_strokes(layer, grid))
        add_objects = partial(self._add_examples, training_image, class_id)
        self._tasks.start(TaskKind.EXAMPLES, "Reading the examples", read_objects, add_objects)

    def update(self) -> None:
        """Deselect the tool if another layer or image is active. Otherwise keep the layer current and in view."""
        layer = self.layer
        training_image = self._training_image
        if layer is None or training_image is None:
            return
        grid = training_image.image.grid
        if self._viewer.layers.selection.active is not layer or self._project.active_image is not training_image:
            self._clear_tool()
        elif grid.has_large_slices and not contains_box(
            strokes_layer.locate_strokes(layer, grid), grid.get_visible_box(self._viewer)
        ):
            self.select_tool(self.tool, self._object_set_name)
        elif training_image.annotation.examples is not self._displayed_examples:
            self._displayed_examples = training_image.annotation.examples
            self._redraw_examples(layer, training_image)

    @property
    def _stroke_label(self) -> int:
        """The label that the user paints with on the examples layer: one above the ids of the displayed examples."""
        examples = self._displayed_examples
        return 1 if examples is None else int(examples.ids.max(initial=0)) + 1

    def _add_examples_layer(self, training_image: TrainingImage) -> None:
        grid = training_image.image.grid
        layer = strokes_layer.create_strokes_layer(
            grid,
            grid.get_visible_box(self._viewer),
            self._displayed_examples or SparseLabels.create_empty(grid.shape),
            np.dtype(np.uint32),
            name=f"{training_image.name} examples",
        )
        self.layer = layer
        self._viewer.add_layer(layer)
        layer.selected_label = self._stroke_label
        layer.brush_size = _BRUSH_SIZE
        layer.mode = "paint"

    def _redraw_examples(self, layer: Labels, training_image: TrainingImage) -> None:
        grid = training_image.image.grid
        strokes_layer.replace_strokes(layer, grid, self._displayed_examples or SparseLabels.create_empty(grid.shape))
        layer.selected_label = self._stroke_label

    def _clear_tool(self) -> None:
        layer = self.layer
        self.layer = None
        self.tool = None
        self._training_image = None
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        if change is LayerChange.PAINT and layer is self.layer:
            self._tasks.schedule_call(self._apply_stroke)  # The event can precede the change to the array.

    def _apply_stroke(self) -> None:
        layer = self.layer
        training_image = self._training_image
        if layer is None or training_image is None or self.tool is None:
            return
        labels = strokes_layer.read_strokes(layer, training_image.image.grid)
        stroke = labels.select_pixels(labels.ids == self._stroke_label)
        self._redraw_examples(layer, training_image)
        if len(stroke.ids):
            class_id, objects = self._require_objects(training_image)
            new_examples = _derive_examples(self.tool, objects, training_image.annotation.examples, stroke)
            self._add_examples(training_image, class_id, new_examples)

    def _add_examples(self, training_image: TrainingImage, class_id: int, objects: SparseLabels) -> None:
        """Paint `class_id` under `objects`, add them as examples, and train."""
        if not len(objects.ids):
            raise InputError("That layer holds no objects.")
        layer = self._annotation_layers.ensure_layer(training_image)
        strokes = SparseLabels(objects.shape, objects.indices, np.full(len(objects.ids), class_id))
        strokes_layer.paint_strokes(layer, training_image.image.grid, strokes)
        training_image.examples = training_image.examples.with_objects(objects)
        self._annotation_layers.mark_dirty([training_image])
        if not self._trainer.is_live:
            self._tasks.defer_action(TaskKind.TRAIN, self._trainer.title, self._trainer.start_training)

    def _require_objects(self, training_image: TrainingImage) -> tuple[int, Result]:
        """Return the class id and the result of the object set being corrected."""
        objects = self._object_sets.find_latest(training_image.image, self._object_set_name)
        if objects is None or objects.data.object_set is None or not training_image.has_layer:
            raise InputError(f"Paint on “{training_image.name}” and measure its objects first.")
        if objects.data.object_set.class_id is None:
            raise InputError("Only objects that are split from a single class can be corrected.")
        return objects.data.object_set.class_id, objects


def _derive_examples(
    tool: Correction, objects: Result, examples: SparseLabels | None, stroke: SparseLabels
) -> SparseLabels:
    """Return the examples that result from applying `tool` along `stroke` to `objects` and the existing `examples`."""
    grid = objects.request.image.grid
    labels = objects.get_labels()
    stroke_box = create_box(stroke.indices.min(axis=1), stroke.indices.max(axis=1) + 1)
    if not contains_box(objects.data.box, stroke_box):
        raise InputError("There is no object there.")

    # Enlarge the crop until it contains all objects that the stroke touches.
    margin = _INITIAL_MARGIN
    while True:
        margins = [0 if axis == "T" else margin for axis in grid.axes]
        crop = expand_box(get_relative_box(stroke_box, objects.data.box), margins, labels.shape)
        image_box = create_box_at(np.add(get_box_start(objects.data.box), get_box_start(crop)), get_box_shape(crop))
        object_ids = np.array(labels[crop], np.int64)
        if examples is not None:  # Examples take precedence, and get negative ids to keep them distinct.
            example_ids = examples[image_box].astype(np.int64)
            object_ids = np.where(example_ids != 0, -example_ids, object_ids)
        stroke_mask = stroke[image_box] != 0
        touched_mask = np.isin(object_ids, object_ids[stroke_mask & (object_ids != 0)])
        if not _is_truncated(touched_mask, crop, labels.shape, grid.axes):
            break
        margin *= _MARGIN_GROWTH_FACTOR

    corrected = apply_correction(
        tool, rearrange_axes(object_ids, grid.axes, "ZYX"), rearrange_axes(stroke_mask, grid.axes, "ZYX")
    )
    cropped = SparseLabels.of(rearrange_axes(corrected, "ZYX", grid.axes))
    return SparseLabels(grid.shape, cropped.indices + strokes_layer.get_index_offset(image_box), cropped.ids)


def _is_truncated(mask: NDArray[np.bool_], crop: Box, shape: tuple[int, ...], axes: str) -> bool:
    """Return whether `mask` reaches a spatial face of `crop` that is not at the border of an array of `shape`."""
    for dim, span in enumerate(crop):
        if axes[dim] == "T":
            continue
        if (span.start > 0 and mask.take(0, dim).any()) or (span.stop < shape[dim] and mask.take(-1, dim).any()):
            return True
    return False
