"""The brush: which image and class are being painted, and editing the list of classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_woperator.compute import MAX_CLASSES, ClassTable, InputError, ObjectFilters, SparseLabels

from ..layers.image_adapter import unwrap_layers
from ..layers.strokes_layer import erase_class
from ..layers.transform import fit_view
from ..model.annotations import TrainingImage
from ..model.example_objects import ExampleObjects
from ..model.project import ProjectModel
from ..views.annotation_layers import AnnotationLayers
from ..views.window_layer import fit_view_with_card
from .navigation import Navigation

CLASS_SHORTCUTS = [f"Control-{digit}" for digit in range(1, 10)]
"""The keys that select the first classes. napari uses the plain digits for its painting tools."""
_PAINTING_MODES = ("paint", "fill", "polygon")


class Brush:
    """Prepares the strokes layer of an image for painting. Available as `Session.brush`."""

    def __init__(
        self, viewer: ViewerModel, project: ProjectModel, annotation_layers: AnnotationLayers, navigation: Navigation
    ) -> None:
        self._viewer = viewer
        self._project = project
        self._annotation_layers = annotation_layers
        self._navigation = navigation

    @property
    def layer(self) -> Labels | None:
        """The strokes layer of the active image."""
        return self._annotation_layers.get_layer(self._project.active_image)

    @property
    def class_id(self) -> int | None:
        """The class being painted, or None if there is no strokes layer."""
        layer = self.layer
        return None if layer is None else layer.selected_label

    def activate_image(self, layers: Sequence[Image], axes: str | None = None) -> None:
        """Continue painting the current class on another image, creating its strokes layer if necessary.

        Parameters
        ----------
        layers : sequence of Image
            One layer, or the channels of one image.
        axes : str, optional
            The axes of the layers, such as "TYX". Required if they cannot be inferred.
        """
        class_id = self.class_id
        self._navigation.activate_image(unwrap_layers(layers), axes)
        self.select_class(class_id)

    def go_to(self, layers: Sequence[Image]) -> None:
        """Display only the image `layers`, fit the view to it, and activate it for painting."""
        self._navigation.show_only(unwrap_layers(layers))
        fit_view(self._viewer, layers)
        self.activate_image(layers)
        fit_view_with_card(self._viewer, self._navigation.ensure_active_image().image.grid)

    def switch_image(self, offset: int) -> None:
        """Go to the next image with an `offset` of 1, or to the previous one with -1."""
        self.go_to(self._navigation.get_neighbour(offset))

    def select_strokes_layer(self, layer: Labels | None) -> None:
        """Take the strokes of the active image from `layer`, or from a new layer if it is None."""
        self._annotation_layers.bind_layer(self._navigation.ensure_active_image(), layer)
        self.select_class()

    def select_class(self, class_id: int | None = None) -> None:
        """Select the strokes layer with a painting tool and `class_id`, which by default is the layer's current one."""
        project = self._project
        active_image = self._navigation.ensure_active_image()
        if not active_image.has_layer and not project.class_table.ids:
            project.set_class_table(ClassTable.from_ids([1, 2]))
        layer = self._annotation_layers.ensure_layer(active_image)
        if not layer.visible:
            self._navigation.show_only(active_image.image.layers)
            layer.visible = True
        self.raise_layer(layer)
        if class_id:
            layer.selected_label = class_id
        elif layer.selected_label not in project.class_table.ids:
            layer.selected_label = next(iter(project.class_table.ids), 1)
        if layer.mode not in _PAINTING_MODES:
            layer.mode = "paint"
        for index, key in enumerate(CLASS_SHORTCUTS):
            layer.bind_key(key, partial(self._select_class_at, index), overwrite=True)

    def raise_layer(self, layer: Labels) -> None:
        """Move `layer` to the top of the layer list and select it."""
        layers = self._viewer.layers
        if layers[-1] is not layer:
            layers.move(layers.index(layer), len(layers))
        layers.selection.active = layer

    def add_class(self, name: str | None = None) -> int:
        """Add a class, select it, and return its id."""
        class_table = self._project.class_table
        if len(class_table.ids) >= MAX_CLASSES:
            raise InputError(f"The limit is {MAX_CLASSES} classes.")
        class_id = class_table.next_id
        new_class = ClassTable.from_ids([class_id], {class_id: name} if name else None)
        self._project.set_class_table(class_table.merge_classes(new_class))
        self.select_class(class_id)
        return class_id

    def rename_class(self, label: int, name: str) -> None:
        """Set the `name` of the class with id `label`. This does not retrain."""
        self._project.set_class_table(self._project.class_table.with_names({label: name}))

    def recolour_class(self, label: int, colour: str) -> None:
        """Set the `colour`, as "#rrggbb", of the class with id `label`. This does not retrain."""
        self._project.set_class_table(self._project.class_table.with_colours({label: colour}))

    def validate_removal(self, label: int) -> None:
        """Raise `InputError` if a named object set uses the class with id `label`."""
        analysis = self._project.object_settings.analysis
        for object_set in analysis.object_sets if analysis else ():
            if label in object_set.classes:
                raise InputError(f"The object set “{object_set.name}” uses this class: change or remove it first.")

    def remove_class(self, label: int) -> None:
        """Remove the class with id `label`, with its strokes, validation answers, filters and tracking.

        This includes the strokes of closed and missing images, because `add_class` reuses the id.
        """
        self.validate_removal(label)
        project = self._project
        for training_image in project.open_images:
            if (layer := self._annotation_layers.get_layer(training_image)) is not None:
                erase_class(layer, label)
        for training_image in project.training_images:
            if training_image.is_closed or self._annotation_layers.get_layer(training_image) is None:
                self._erase_retained_strokes(training_image, label)
        self._annotation_layers.mark_dirty(project.training_images)
        self._erase_missing_image_strokes(label)
        self._reset_validation_answers(label)
        project.set_class_table(project.class_table.drop_class(label))
        project.set_object_settings(project.object_settings.with_filters(label, ObjectFilters()))
        if (tracking := project.object_settings.tracking) is not None and tracking.objects == label:
            project.update_object_settings(tracking=None)
        if self.class_id == label:
            self.select_class()

    def _erase_retained_strokes(self, training_image: TrainingImage, class_id: int) -> None:
        """Erase `class_id` from a `training_image` that is closed or whose strokes layer has been deleted."""
        layer = self._annotation_layers.get_bound_layer(training_image)
        if layer is not None and layer.editable:
            erase_class(layer, class_id)
        elif layer is not None:
            self._annotation_layers.bind_layer(training_image, None)
        annotation = training_image.stored_annotation
        strokes = annotation.strokes.select_pixels(annotation.strokes.ids != class_id)
        examples = training_image.examples.select_annotated(strokes)
        training_image.stored_annotation = replace(annotation, strokes=strokes, examples=examples)

    def _erase_missing_image_strokes(self, class_id: int) -> None:
        """Erase the strokes of `class_id`, and the example objects on them, from `project.missing_entries`."""
        for entry in self._project.missing_entries:
            if entry.strokes is None:
                continue
            old_strokes = SparseLabels.of(entry.strokes)
            if class_id in old_strokes.pixel_counts:
                strokes = old_strokes.select_pixels(old_strokes.ids != class_id)
                objects = ExampleObjects.from_labels(entry.objects, old_strokes).select_annotated(strokes)
                self._project.remove_missing_entry(entry)
                self._project.add_missing_entry(replace(entry, strokes=strokes, objects=objects))

    def _reset_validation_answers(self, class_id: int) -> None:
        """Make the points answered with `class_id` pending. Answers for a batch refer to the batch's own classes."""
        validation_set = self._project.validation_set
        sample = validation_set.sample
        for index, point in enumerate(validation_set.sample.points):
            if point.true_label == class_id:
                sample = sample.with_answer(index, None)
        self._project.set_validation_set(validation_set.with_sample(sample))

    def _select_class_at(self, index: int, _layer: Labels) -> None:
        class_ids = self._project.class_table.ids
        if index < len(class_ids):
            self.select_class(class_ids[index])
