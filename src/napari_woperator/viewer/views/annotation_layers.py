"""Strokes layers as editable views of the annotations in the project model."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer

from napari_woperator.compute import MAX_CLASSES, ClassTable, InputError, SparseLabels
from napari_woperator.compute.data import Box, contains_box, get_box_centre, get_box_shape, get_box_start
from napari_woperator.compute.runtime import ProgressCallback, ignore_progress

from ..layers import strokes_layer
from ..layers.colormaps import apply_class_colours, create_label_colormap, get_label_colours
from ..layers.events import IMAGE_CHANGES, LayerChange, ViewerEvents
from ..layers.factory import CLASS_NAMES_KEY
from ..layers.image_adapter import LayerImage
from ..layers.image_registry import ImageRegistry
from ..layers.transform import set_layer_transform
from ..model.annotations import Annotation, TrainingImage
from ..model.project import ProjectModel
from ..scheduling.task_runner import TaskKind, TaskRunner

_EDITS = frozenset({LayerChange.PAINT, LayerChange.DATA})
_STROKE_CHANGES = _EDITS | {LayerChange.REFRESH, LayerChange.INSERTED, LayerChange.TRANSFORM}
_MAX_SYNCHRONOUS_PIXEL_COUNT = 2**21
"""Reading this many pixels takes less time than a task needs to report back."""

_AnnotationReader = Callable[[ProgressCallback], Annotation]


@dataclass
class _Binding:
    """The strokes layer of a training image, and the image and box with which it was last aligned."""

    layer: Labels
    image: LayerImage | None = None
    box: Box | None = None


class AnnotationLayers:
    """Binds each training image to a Labels layer, and copies the strokes from there to the model.

    Events only mark an image as dirty, because `paint` can be emitted before the array changes. `read_dirty` reads.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        events: ViewerEvents,
        tasks: TaskRunner,
        images: ImageRegistry,
        project: ProjectModel,
    ) -> None:
        self._viewer = viewer
        self._tasks = tasks
        self._images = images
        self._open_layers = images.open_layers
        self._project = project
        self._bindings: WeakKeyDictionary[TrainingImage, _Binding] = WeakKeyDictionary()
        self._dirty: set[TrainingImage] = set()
        self._being_read: set[TrainingImage] = set()
        self._is_recolouring = False
        events.layer_changed.connect(self._on_layer_changed)
        images.open_layers.closed.connect(self._on_layer_closed)
        project.class_table_changed.connect(self._recolour_layers)

    def get_layer(self, training_image: TrainingImage | None) -> Labels | None:
        """Return the open strokes layer of `training_image`, if it has one."""
        layer = self.get_bound_layer(training_image) if training_image else None
        return layer if layer is not None and layer in self._open_layers else None

    def get_bound_layer(self, training_image: TrainingImage) -> Labels | None:
        """Return the strokes layer of `training_image`, even if the user has deleted it."""
        binding = self._bindings.get(training_image)
        return binding.layer if binding else None

    def ensure_layer(self, training_image: TrainingImage) -> Labels:
        """Return the open strokes layer of `training_image`, creating an empty one if there is none."""
        layer = self.get_layer(training_image)
        return self.create_layer(training_image) if layer is None else layer

    def create_layer(self, training_image: TrainingImage, strokes: SparseLabels | None = None) -> Labels:
        """Open and bind a new layer that contains `strokes`."""
        project = self._project
        grid = training_image.image.grid
        if strokes is None:
            strokes = SparseLabels.create_empty(grid.shape)
        if len(strokes.pixel_counts) <= MAX_CLASSES:
            project.set_class_table(project.class_table.merge_classes(ClassTable.from_ids(strokes.pixel_counts)))
        layer = strokes_layer.create_strokes_layer(
            grid,
            grid.get_visible_box(self._viewer),
            strokes,
            np.min_scalar_type(max([1, *project.class_table.ids, *strokes.pixel_counts])),
            name=get_default_layer_name(training_image),
            colormap=create_label_colormap(project.class_table),
        )
        self._open_layers.add_layer(layer, training_image.image.layer)
        self.bind_layer(training_image, layer)
        return layer

    def bind_layer(self, training_image: TrainingImage, layer: Labels | None) -> None:
        """Take the strokes of `training_image` from `layer`, or from no layer."""
        if self.get_layer(training_image) is not layer:
            self.close_unused_layer(training_image)
        for other in self._project.training_images:
            if other is not training_image and layer is not None and self.get_bound_layer(other) is layer:
                self._set_binding(other, None)  # A closed image retains the strokes that were last read.
        self._set_binding(training_image, layer)
        if layer is not None:
            self._import_classes(training_image, layer.metadata.get(CLASS_NAMES_KEY, ()))
        self.mark_dirty([training_image])

    def unbind_deleted_layers(self) -> None:
        """Forget the deleted strokes layers of open images, so that closing those images cannot restore them."""
        for training_image in self._project.open_images:
            if self.get_layer(training_image) is None:
                self._set_binding(training_image, None)

    def close_unused_layer(self, training_image: TrainingImage) -> None:
        """Close the strokes layer if it is known to be empty and has its default name."""
        layer = self.get_layer(training_image)
        is_known_empty = training_image not in self._dirty | self._being_read and not training_image.has_strokes
        if is_known_empty and layer is not None and layer.name == get_default_layer_name(training_image):
            self._open_layers.close_layer(layer)

    def move_patch(self, training_image: TrainingImage, required_box: Box) -> None:
        """If the strokes layer is a patch that does not contain `required_box`, centre it on that box."""
        layer = self.get_layer(training_image)
        if layer is None or not strokes_layer.is_patch(layer) or training_image.alignment_error:
            return
        binding = self._bindings[training_image]
        image = training_image.image
        old_box = binding.box
        if old_box is not None and not contains_box(old_box, required_box) and not image.has_replaced_data():
            binding.image = image
            binding.box = image.grid.get_box_around(get_box_centre(required_box), strokes_layer.PATCH_SIZE)
            strokes_layer.move_patch(layer, image.grid, old_box, binding.box)

    def mark_dirty(self, training_images: Iterable[TrainingImage]) -> None:
        """Have the next update read the strokes of `training_images`."""
        self._dirty.update(training_images)
        self._project.notify_changed()

    def read_dirty(self) -> bool:
        """Start reading the strokes that may have changed. Return whether the model has all of them."""
        self._update_layer_flags()
        for training_image in self._project.open_images:
            image = self._images.find_image(training_image.image.layers)
            if image is not None and image is not training_image.image:
                training_image.image = image
                self._dirty.add(training_image)
        if self._dirty:
            self._being_read = (self._being_read | self._dirty) & set(self._project.training_images)
            self._dirty = set()
            readers = {training_image: self._create_reader(training_image) for training_image in self._being_read}
            pixel_count = sum(training_image.image.grid.size for training_image in readers)
            if pixel_count <= _MAX_SYNCHRONOUS_PIXEL_COUNT and not self._tasks.is_running(TaskKind.READ_STROKES):
                self._store_annotations(_run_readers(readers, ignore_progress))
            else:
                self._tasks.start(TaskKind.READ_STROKES, "", partial(_run_readers, readers), self._store_annotations)
        return not self._tasks.is_running(TaskKind.READ_STROKES)

    def _set_binding(self, training_image: TrainingImage, layer: Labels | None) -> None:
        if layer is None:
            self._bindings.pop(training_image, None)
        else:
            self._bindings[training_image] = _Binding(layer)
        training_image.has_layer = self.get_layer(training_image) is not None
        training_image.is_from_sample = layer is not None and bool(layer.source.sample)
        self._locate_layer(training_image)  # Now, so that it follows an image that moves before the first read.

    def _update_layer_flags(self) -> None:
        for training_image in self._project.training_images:
            training_image.has_layer = self.get_layer(training_image) is not None

    def _locate_layer(self, training_image: TrainingImage) -> None:
        """Record where the layer is aligned with the image, or else set `alignment_error`."""
        training_image.alignment_error = None
        binding = self._bindings.get(training_image)
        if binding is None or training_image.is_closed:
            return
        try:
            binding.box = strokes_layer.locate_strokes(binding.layer, training_image.image.grid)
        except InputError as error:
            training_image.alignment_error = str(error)
        else:
            binding.image = training_image.image

    def _create_reader(self, training_image: TrainingImage) -> _AnnotationReader:
        """Return a function that reads the annotation. A misaligned layer is read where it was last aligned."""
        self._locate_layer(training_image)
        binding = self._bindings.get(training_image)
        if binding is not None and binding.image is not None and binding.box is not None:
            layer = binding.layer
            image = binding.image
            shape = tuple(layer.data.shape[dim] for dim in image.grid.get_label_dims(layer) if dim < layer.ndim)
            if shape == get_box_shape(binding.box):
                read_strokes = strokes_layer.create_reader(layer, image.grid, binding.box)
                examples = training_image.examples

                def read_annotation(progress: ProgressCallback) -> Annotation:
                    strokes = read_strokes(progress)
                    return Annotation(image, strokes, examples.select_annotated(strokes))

                return read_annotation
        if training_image.is_closed or binding is not None:
            annotation = training_image.stored_annotation
        else:
            annotation = Annotation.create_empty(training_image.image)
        return lambda _progress: annotation

    def _store_annotations(self, annotations: dict[TrainingImage, Annotation]) -> None:
        project = self._project
        self._being_read.clear()
        for training_image, annotation in annotations.items():
            if annotation != training_image.stored_annotation:
                training_image.stored_annotation = annotation
                if training_image in project.open_images:
                    self._import_classes(training_image)
        for training_image in project.training_images:
            if training_image.is_closed and not training_image.has_annotations and training_image not in self._dirty:
                project.remove_image(training_image)

    def _import_classes(self, training_image: TrainingImage, declared_ids: Iterable[int] = ()) -> None:
        """Add `declared_ids` and the painted ids to the class table, with the colours that the layer gives them."""
        layer = self.get_layer(training_image)
        class_table = self._project.class_table
        new_ids = {*declared_ids, *training_image.annotation.strokes.pixel_counts} - {0, *class_table.ids}
        if layer is not None and len(new_ids) + len(class_table.ids) <= MAX_CLASSES:
            names = layer.metadata.get(CLASS_NAMES_KEY)
            new_classes = ClassTable.from_ids(new_ids, names, get_label_colours(layer, new_ids))
            self._project.set_class_table(class_table.merge_classes(new_classes))

    def _recolour_layers(self) -> None:
        self._is_recolouring = True
        try:
            for training_image in self._project.open_images:
                layer = self.get_layer(training_image)
                if layer is not None:
                    apply_class_colours(layer, self._project.class_table)
        finally:
            self._is_recolouring = False

    def _align_layer(self, training_image: TrainingImage) -> None:
        """Keep the strokes on their pixels after the image has been moved, rotated or scaled."""
        binding = self._bindings.get(training_image)
        image = training_image.image
        if binding and binding.box is not None and not training_image.alignment_error and not image.has_replaced_data():
            transform = image.grid.get_layer_transform(get_box_start(binding.box), target_layer=binding.layer)
            set_layer_transform(binding.layer, transform)

    def _on_layer_closed(self, layer: Layer) -> None:
        project = self._project
        if layer in project.active_layers:
            project.set_active_layers(())
        for training_image in project.training_images:
            if layer is self.get_bound_layer(training_image):
                training_image.has_layer = False
                self.mark_dirty([training_image])
            elif layer in training_image.image.layers and not training_image.is_closed:
                training_image.is_closed = True
                self.mark_dirty([training_image])

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        project = self._project
        for training_image in project.training_images:
            if layer is self.get_bound_layer(training_image):
                if change is LayerChange.INSERTED:
                    training_image.has_layer = True
                if change in _EDITS:
                    training_image.is_edited = True
                if change in _STROKE_CHANGES:
                    self.mark_dirty([training_image])
                if change is LayerChange.COLORMAP and not (training_image.is_closed or self._is_recolouring):
                    colours = get_label_colours(layer, project.class_table.ids)
                    project.set_class_table(project.class_table.with_colours(colours))
            elif change in IMAGE_CHANGES and layer in training_image.image.layers and not training_image.is_closed:
                self._align_layer(training_image)
                self.mark_dirty([training_image])


def get_default_layer_name(training_image: TrainingImage) -> str:
    """Return the name of a new strokes layer for `training_image`."""
    return f"{training_image.name} strokes"


def _run_readers(
    readers: dict[TrainingImage, _AnnotationReader], progress: ProgressCallback
) -> dict[TrainingImage, Annotation]:
    return {training_image: read_annotation(progress) for training_image, read_annotation in readers.items()}
