"""A cache of the `LayerImage` of each image in the viewer, invalidated by layer events."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from psygnal import Signal

from napari_woperator.compute import InputError
from napari_woperator.compute.data import validate_time_step

from .axes import get_explicit_axes, infer_layer_axes, is_valid_axes
from .events import IMAGE_CHANGES, LayerChange, ViewerEvents
from .image_adapter import ImageLayers, LayerImage
from .open_layers import OpenLayers
from .provenance import store_channel_names, store_time_step
from .transform import fit_view


class ImageRegistry:
    """Provides the current `LayerImage` of any image layers in `viewer`, and edits their metadata."""

    changed = Signal()
    """Metadata has been edited, for which napari emits no event."""

    def __init__(self, viewer: ViewerModel, events: ViewerEvents) -> None:
        self._viewer = viewer
        self.open_layers = OpenLayers(viewer, events)
        self._images: dict[ImageLayers, LayerImage] = {}
        self._stale_keys: set[ImageLayers] = set()
        self._revisions: WeakKeyDictionary[Image, int] = WeakKeyDictionary()
        self._assumed_axes: WeakKeyDictionary[Image, str] = WeakKeyDictionary()
        self._operator_axes: str | None = None
        events.layer_changed.connect(self._on_layer_changed)
        self.open_layers.closed.connect(self._on_layer_closed)

    def get_image(self, layers: ImageLayers) -> LayerImage:
        """Return the current snapshot of `layers`. Raise InputError if their axes are ambiguous or incompatible."""
        if layers not in self._images or layers in self._stale_keys:
            image = self._create_image(layers)
            if image == self._images.get(layers):
                # Retain the existing object, which has the cached statistics.
                self._images[layers].has_assumed_axes = image.has_assumed_axes
            else:
                self._images[layers] = image
            self._stale_keys.discard(layers)
        return self._images[layers]

    def find_image(self, layers: ImageLayers) -> LayerImage | None:
        """Like `get_image`, but return None if `layers` is empty, has a closed layer or is not a valid image."""
        if not layers or not all(layer in self.open_layers for layer in layers):
            return None
        try:
            return self.get_image(layers)
        except InputError:
            return None

    def invalidate_images(self) -> None:
        """Mark all images as stale, because a script may have written to their pixels without emitting an event."""
        self._stale_keys = set(self._images)
        for image in self._images.values():
            if image.is_large:  # a large image has no checksum to detect the write
                image.cached_image.cache.clear()

    def set_operator_axes(self, axes: str | None, annotated_layers: Collection[Image]) -> None:
        """Infer axes from the operator's `axes` from now on. `annotated_layers` retain their assumed axes."""
        if axes == self._operator_axes:
            return
        self._operator_axes = axes
        for layer in set(self._assumed_axes) - set(annotated_layers):
            del self._assumed_axes[layer]
            self._invalidate_layer(layer)

    def set_pixel_size(self, layers: ImageLayers, micrometres: Sequence[float]) -> None:
        """Set the scale and units of an image's spatial axes.

        Parameters
        ----------
        layers : tuple of Image
            The layers of the image.
        micrometres : sequence of float
            The pixel size along (Z,) Y and X, in µm. If X is omitted, it equals Y.

        Raises
        ------
        InputError
            If the number of sizes is wrong, or a size is not positive and finite.
        """
        axes = self.get_image(layers).axes
        spatial_axes = [axis for axis in "ZYX" if axis in axes]
        spatial_dims = [axes.index(axis) for axis in spatial_axes]
        sizes = list(micrometres)
        if len(sizes) == len(spatial_dims) - 1:
            sizes.append(sizes[-1])
        if len(sizes) != len(spatial_dims) or not all(0 < size < np.inf for size in sizes):
            raise InputError(f"Give a positive size for each of {', '.join(spatial_axes)}.")

        dims = self._viewer.dims
        current_step = dims.current_step
        dims.current_step = (0,) * dims.ndim  # the only slice whose world position is independent of the scale
        for layer in layers:
            scale = np.array(layer.scale)
            scale[spatial_dims] = sizes
            layer.scale = scale
            layer.units = ["micrometer" if dim in spatial_dims else unit for dim, unit in enumerate(layer.units)]
        dims.current_step = current_step
        fit_view(self._viewer, layers)

    def set_channel_names(self, layers: ImageLayers, names: Sequence[str]) -> None:
        """Name the channels of an image. `names` has one distinct name per channel, or is empty to remove the names."""
        channel_count = self.get_image(layers).image.size("C")
        if names and not len(names) == len(set(names)) == channel_count:
            noun = "names" if channel_count > 1 else "name"
            raise InputError(f"Give {channel_count} different {noun}, with commas between them, or none.")
        store_channel_names(layers, names)
        self._invalidate_layer(layers[0])
        self.changed.emit()

    def set_time_step(self, layers: ImageLayers, time_step: float | None) -> None:
        """Set the frame interval of an image in seconds. None restores the times in its file."""
        store_time_step(layers, None if time_step is None else validate_time_step(time_step))
        self._invalidate_layer(layers[0])
        self.changed.emit()

    def _create_image(self, layers: ImageLayers) -> LayerImage:
        first_layer = layers[0]
        revision = sum(self._revisions.get(layer, 0) for layer in layers)
        explicit_axes = get_explicit_axes(first_layer)
        if explicit_axes:
            return LayerImage(layers, explicit_axes, revision=revision)
        if not is_valid_axes(self._assumed_axes.get(first_layer, ""), first_layer):
            self._assumed_axes[first_layer] = infer_layer_axes(layers, self._operator_axes)
        return LayerImage(layers, self._assumed_axes[first_layer], has_assumed_axes=True, revision=revision)

    def _invalidate_layer(self, layer: Image) -> None:
        self._stale_keys.update(layers for layers in self._images if layer in layers)

    def _on_layer_closed(self, layer: Layer) -> None:
        self._images = {layers: image for layers, image in self._images.items() if layer not in layers}
        self._stale_keys &= set(self._images)

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        if change not in IMAGE_CHANGES or not isinstance(layer, Image):
            return
        if change is LayerChange.DATA:
            self._revisions[layer] = self._revisions.get(layer, 0) + 1
        self._invalidate_layer(layer)
