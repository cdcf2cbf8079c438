"""Choosing the active image, and displaying it without the others."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_woperator.compute import InputError
from napari_woperator.compute.data import Box, create_box_at

from ..layers.events import ViewerEvents
from ..layers.image_adapter import ImageLayers
from ..layers.open_layers import OpenLayers
from ..model.annotations import TrainingImage
from ..model.project import ProjectModel
from ..views.annotation_layers import AnnotationLayers
from ..views.result_layers import ResultLayers
from .training_set import TrainingSet

MAX_LISTED_IMAGE_COUNT = 3
"""With more training images than this, only the active one keeps its layers in napari's layer list."""


class Navigation:
    """Controls which images are active, visible and listed.

    Attributes
    ----------
    detaches_images : bool
        Whether to enforce `MAX_LISTED_IMAGE_COUNT`.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        events: ViewerEvents,
        open_layers: OpenLayers,
        project: ProjectModel,
        annotation_layers: AnnotationLayers,
        result_layers: ResultLayers,
        training_set: TrainingSet,
    ) -> None:
        self._viewer = viewer
        self._open_layers = open_layers
        self._project = project
        self._annotation_layers = annotation_layers
        self._result_layers = result_layers
        self._training_set = training_set
        self.detaches_images = False
        self._added_layers: WeakSet[Layer] = WeakSet()
        self._hidden_layers: WeakSet[Layer] = WeakSet()
        self._last_visible_box: Box | None = None
        events.active_layer_changed.connect(self._on_active_layer_changed)

    def get_default_layers(self) -> ImageLayers:
        """Return the image that the user is looking at: the selected one, or else the top visible one, or ()."""
        selected_layer = self._viewer.layers.selection.active

        def get_priority(layers: ImageLayers) -> tuple[bool, bool]:
            return selected_layer in layers, layers[0].visible and not self._open_layers.is_detached(layers[0])

        return max(reversed(self._training_set.list_images()), key=get_priority, default=())

    def get_neighbour(self, offset: int) -> ImageLayers:
        """Return the image that is `offset` positions after the active one, cyclically."""
        images = self._training_set.list_images()
        active_layers = self._project.active_layers
        index = images.index(active_layers) if active_layers in images else 0
        return images[(index + offset) % len(images)]

    def ensure_active_image(self) -> TrainingImage:
        """Return the active image. If there is none, activate the default one."""
        active_image = self._project.active_image
        if active_image is not None:
            return active_image
        layers = self._project.active_layers or self.get_default_layers()
        if not layers:
            raise InputError("Open an image first.")
        return self.activate_image(layers)

    def activate_image(self, layers: ImageLayers, axes: str | None = None) -> TrainingImage:
        """Make `layers` the active image, and display its Y and X axes."""
        training_image = self._training_set.activate_image(layers, axes)
        dims = self._viewer.dims
        last_dim = dims.ndim - 1
        if training_image.image.axes.endswith("C") and dims.order[-1] == last_dim:  # Channels would be the columns.
            first_dim = dims.ndim - training_image.image.layer.ndim
            dims.order = (*range(first_dim), last_dim, *range(first_dim, last_dim))
            self._viewer.reset_view()
        return training_image

    def add_images(self, images: Sequence[Sequence[Image]]) -> None:
        """Open `images`, each a sequence of channel layers, for training."""
        self._added_layers.update(layers[0] for layers in images)
        is_detached = self.detaches_images and len(self._list_managed_images()) + len(images) > MAX_LISTED_IMAGE_COUNT
        for layers in images:
            if is_detached:
                self._open_layers.add_detached(layers, layers[0])
            else:
                self._viewer.layers.extend(layers)

    def detach_hidden_images(self) -> None:
        """If there are too many images, detach those that `show_only` has hidden."""
        if not self.detaches_images:
            return
        images = self._list_managed_images()
        if len(images) <= MAX_LISTED_IMAGE_COUNT:
            return
        for layers in images:
            is_hidden = layers[0] in self._hidden_layers and not layers[0].visible
            if is_hidden and not self._open_layers.is_detached(layers[0]) and layers != self._project.active_layers:
                self._open_layers.detach_layers(self._list_related_layers(layers), layers[0])

    def show_only(self, layers: ImageLayers) -> None:
        """Show the image `layers` with its strokes and results, and hide the other images and theirs."""
        self._open_layers.attach_layers(layers)
        for image_layers in self._training_set.list_images():
            if self._open_layers.is_detached(image_layers[0]):
                continue
            is_target = bool(set(image_layers) & set(layers))
            for layer in self._list_related_layers(image_layers):
                if not is_target and layer.visible:
                    self._hidden_layers.add(layer)
                    layer.visible = False
                elif is_target and not layer.visible and (layer in self._hidden_layers or layer is layers[0]):
                    self._hidden_layers.discard(layer)
                    layer.visible = True

    def move_patch_to_view(self) -> None:
        """Move a strokes patch to the visible pixels, if those have changed.

        While they have not, the patch stays under the last stroke, which may be outside them when zoomed far out.
        """
        active_image = self._project.active_image
        if active_image is None:
            return
        visible_box = active_image.image.grid.get_visible_box(self._viewer)
        if visible_box != self._last_visible_box:
            self._last_visible_box = visible_box
            self._annotation_layers.move_patch(active_image, visible_box)

    def move_patch_to_cursor(self, position: Sequence[float]) -> None:
        """Move a strokes patch under the world `position` if that is about to be painted."""
        active_image = self._project.active_image
        layer = self._annotation_layers.get_layer(active_image)
        if active_image is None or layer is None or layer.mode == "pan_zoom":
            return
        pixel = active_image.image.grid.find_pixel_index(position)
        if pixel is not None:
            self._annotation_layers.move_patch(active_image, create_box_at(pixel, [1] * len(pixel)))

    def _list_managed_images(self) -> list[ImageLayers]:
        """Return the images that were added here or activated. Any others are never detached."""
        first_layers = {*self._added_layers, *(image.image.layer for image in self._project.open_images)}
        return [layers for layers in self._training_set.list_images() if layers[0] in first_layers]

    def _list_related_layers(self, layers: ImageLayers) -> list[Layer]:
        """Return `layers` with their result layers, overlays and strokes layer."""
        related_layers = [
            *layers,
            *self._result_layers.list_layers(layers[0]),
            *self._open_layers.list_overlays(layers[0]),
        ]
        strokes_layer = self._annotation_layers.get_layer(self._project.find_open_image(layers[0]))
        if strokes_layer is not None:
            related_layers.append(strokes_layer)
        return related_layers

    def _on_active_layer_changed(self) -> None:
        """Selecting the visible strokes layer of an image activates that image."""
        selected_layer = self._viewer.layers.selection.active
        if selected_layer is None or not selected_layer.visible:
            return
        for training_image in self._project.open_images:
            if self._annotation_layers.get_layer(training_image) is selected_layer:
                self._project.set_active_layers(training_image.image.layers)
