"""Adding, activating, reopening and removing training images, and matching them with their strokes."""

from __future__ import annotations

from napari.components import ViewerModel
from napari.layers import Labels

from napari_woperator.compute import SparseLabels

from ..layers.axes import set_axis_labels
from ..layers.image_adapter import ImageLayers, LayerImage, group_composites
from ..layers.image_registry import ImageRegistry
from ..layers.strokes_layer import is_aligned
from ..model.annotations import Annotation, TrainingImage
from ..model.project import ProjectModel
from ..views.annotation_layers import AnnotationLayers, get_default_layer_name
from ..views.result_layers import ResultLayers


class TrainingSet:
    """Maintains `project.training_images`. An image layer belongs to at most one open training image."""

    def __init__(
        self,
        viewer: ViewerModel,
        images: ImageRegistry,
        project: ProjectModel,
        annotation_layers: AnnotationLayers,
        result_layers: ResultLayers,
    ) -> None:
        self._viewer = viewer
        self._images = images
        self._open_layers = images.open_layers
        self._project = project
        self._annotation_layers = annotation_layers
        self._result_layers = result_layers

    def list_images(self) -> list[ImageLayers]:
        """Return the layers of every open image, whether trained on or not, from the bottom of the layer list up."""
        training_groups = [training_image.image.layers for training_image in self._project.open_images]
        training_layers = {layer for group in training_groups for layer in group}
        layers = [
            layer for layer in self._open_layers.list_image_layers() if self._result_layers.find_result(layer) is None
        ]
        other_groups = group_composites(layer for layer in layers if layer not in training_layers)
        positions = {layer: position for position, layer in enumerate(layers)}
        return sorted(training_groups + other_groups, key=lambda group: positions[group[0]])

    def list_candidate_layers(self) -> list[Labels]:
        """Return the Labels layers that could contain the strokes of the active image."""
        active_image = self._project.active_image
        used_layers = [
            self._annotation_layers.get_layer(other) for other in self._project.open_images if other is not active_image
        ]
        return [
            layer
            for layer in self._viewer.layers
            if isinstance(layer, Labels) and layer not in used_layers and not self._result_layers.is_managed(layer)
        ]

    def activate_image(self, layers: ImageLayers, axes: str | None = None) -> TrainingImage:
        """Make `layers` the active image, with any strokes that it has. Raise `InputError` if its axes are unknown."""
        self._open_layers.attach_layers(layers)
        self._project.set_active_layers(layers)
        if axes:
            set_axis_labels(layers, axes)
        image = self._images.get_image(layers)
        if self._project.active_image is not None:
            self._reinterpret_image(self._project.active_image, image)
        training_image = (
            self._project.active_image
            or self._restore_annotation(image)
            or self.add_image(Annotation.create_empty(image))
        )
        self._close_overlapping_images(training_image)
        if not (training_image.has_layer or training_image.has_strokes):
            layer = self._find_matching_layer(training_image)
            if layer is not None:
                self._annotation_layers.bind_layer(training_image, layer)
        return training_image

    def add_image(self, annotation: Annotation, layer: Labels | None = None) -> TrainingImage:
        """Add a training image whose strokes are in `layer`. Without one, any strokes get a new layer."""
        training_image = TrainingImage(annotation)
        self._project.add_image(training_image)
        if layer is not None:
            self._annotation_layers.bind_layer(training_image, layer)
        elif annotation.has_strokes:
            self._annotation_layers.create_layer(training_image, annotation.strokes)
        return training_image

    def reopen_image(self, training_image: TrainingImage) -> None:
        """Return a closed image and its strokes to the viewer."""
        layers = training_image.image.layers
        self._viewer.layers.extend([layer for layer in layers if layer not in self._open_layers])
        self._open_layers.attach_layers(layers)
        if not training_image.image.has_assumed_axes:
            set_axis_labels(layers, training_image.image.axes)
        self._resume_image(training_image, self._images.get_image(layers))
        self._result_layers.move_above_image(training_image.image)
        self._close_overlapping_images(training_image)

    def remove_image(self, training_image: TrainingImage) -> None:
        """Remove the strokes of `training_image` from the project and from the viewer."""
        layer = self._annotation_layers.get_layer(training_image)
        self._project.remove_image(training_image)
        if layer is not None:
            self._open_layers.close_layer(layer)

    def _reinterpret_image(self, training_image: TrainingImage, image: LayerImage) -> None:
        """If `image` has other channels or axes, adopt it; or close `training_image` if its strokes would not fit."""
        if (training_image.image.layers, training_image.image.axes) == (image.layers, image.axes):
            return
        layer = self._annotation_layers.get_layer(training_image)
        if layer is None or is_aligned(layer, image.grid):
            training_image.image = image
            self._annotation_layers.mark_dirty([training_image])
        else:
            self._close_image(training_image)

    def _restore_annotation(self, image: LayerImage) -> TrainingImage | None:
        """Give `image` the strokes of a closed or missing image with the same layers or pixels. Names are ignored."""
        shape = image.grid.shape
        for training_image in self._project.training_images:
            old_image = training_image.image
            if not training_image.is_closed or old_image.grid.shape != shape:
                continue
            if set(old_image.layers) & set(image.layers) or old_image.digest == image.digest:
                self._resume_image(training_image, image)
                return training_image
        for entry in self._project.missing_entries:
            has_same_shape = entry.strokes is not None and tuple(entry.strokes.shape) == shape
            if has_same_shape and entry.saved_record and entry.saved_record.digest == image.digest:
                self._project.remove_missing_entry(entry)
                training_image = self.add_image(Annotation(image, SparseLabels.of(entry.strokes), entry.objects))
                self._project.set_track_corrections(training_image, entry.track_corrections)
                return training_image
        return None

    def _resume_image(self, training_image: TrainingImage, image: LayerImage) -> None:
        """Open a closed `training_image` on `image`, with its old strokes layer if that is still aligned."""
        strokes = training_image.annotation.strokes
        layer = self._annotation_layers.get_bound_layer(training_image)
        training_image.image = image
        training_image.is_closed = False
        if layer is not None and is_aligned(layer, image.grid):
            if layer not in self._open_layers:
                self._viewer.layers.append(layer)
            self._annotation_layers.bind_layer(training_image, layer)
        else:
            self._annotation_layers.create_layer(training_image, strokes)

    def _close_overlapping_images(self, training_image: TrainingImage) -> None:
        for other in self._project.open_images:
            if other is not training_image and set(other.image.layers) & set(training_image.image.layers):
                self._close_image(other)

    def _close_image(self, training_image: TrainingImage) -> None:
        """Close `training_image`, whose layers now form another image. Its strokes stay in the project."""
        self._annotation_layers.close_unused_layer(training_image)
        training_image.is_closed = True
        self._annotation_layers.mark_dirty([training_image])

    def _find_matching_layer(self, training_image: TrainingImage) -> Labels | None:
        """Return an aligned layer with the default name or from the same sample; for a first image, or selected."""
        all_images = self._project.training_images
        used_layers = [self._annotation_layers.get_bound_layer(other) for other in all_images if other.has_strokes]
        sample = training_image.image.layer.source.sample
        for layer in reversed(self.list_candidate_layers()):
            is_match = (
                layer.name == get_default_layer_name(training_image)
                or (sample and layer.source.sample == sample)
                or (len(all_images) == 1 and layer is self._viewer.layers.selection.active)
            )
            if is_match and layer not in used_layers and is_aligned(layer, training_image.image.grid):
                return layer
        return None
