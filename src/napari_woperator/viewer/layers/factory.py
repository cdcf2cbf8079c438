"""Creating layers for images from files, projects and the bundled samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image

from napari_woperator import compute, io
from napari_woperator.compute.data import map_spacing_to_axes
from napari_woperator.compute.runtime import MAX_EAGER_PIXEL_COUNT
from napari_woperator.samples import SAMPLES

from .colormaps import create_label_colormap
from .provenance import PROVENANCE_KEY, Provenance
from .transform import MAX_VIEW_SIZE

CLASS_NAMES_KEY = "class names"
"""The metadata key under which a Labels layer has its class names, by class id."""
_CHANNEL_COLORMAPS = ("magenta", "green", "cyan", "yellow", "red", "blue")
"""An image with more channels than there are colormaps is one layer with a channel axis."""

LayerData = tuple[Any, dict[str, Any], str]
"""napari's description of a layer: data, keyword arguments and layer type."""


def read_layers(source: io.ImageSource, lazy: bool = False) -> list[Image]:
    """Return layers for `source` with its axes, pixel size and channels, which napari's own reader discards.

    With `lazy`, pixels are read only when they are accessed.
    """
    raw_image = source.load(lazy=lazy)
    try:
        return create_image_layers(source.read(raw_image=raw_image), source.name, source)
    except io.AmbiguousAxesError:  # The widget asks for the axes, unless the shape determines them.
        display_image = raw_image.convert_for_display()
        metadata = {PROVENANCE_KEY: Provenance(source, calibration=raw_image.calibration)}
        return [Image(display_image.data, name=source.name, rgb=display_image.axes.endswith("S"), metadata=metadata)]


def create_image_layers(image: compute.Image, name: str, source: io.ImageSource | None) -> list[Image]:
    """Return one layer per channel if `image` has 2 to 6 channels, and otherwise a single layer."""
    data: Any = image.data
    axes = image.axes
    if "S" in axes:
        data = np.moveaxis(data, axes.index("S"), -1)
        axes = axes.replace("S", "")
        if not image.is_rgb:
            data = data[..., 0]
    arrays = [data]
    if "C" in axes and image.size("C") <= len(_CHANNEL_COLORMAPS):
        arrays = list(np.moveaxis(data, axes.index("C"), 0))
        axes = axes.replace("C", "")
    if len(arrays) == 1:
        provenance = Provenance(source, image.channel_names, image.channel_selection, image.calibration)
        return [_create_layer(image, arrays[0], axes, provenance, name=name)]

    layers = []
    for index, array in enumerate(arrays):
        channel_name = image.channel_names[index] if image.channel_names else index + 1
        layer = _create_layer(
            image,
            array,
            axes,
            _get_channel_provenance(image, source, index),
            name=f"{name} {channel_name}" if index else name,
            colormap=_CHANNEL_COLORMAPS[index],
            blending="additive" if index else "opaque",
        )
        layers.append(layer)
    return layers


def load_sample(key: str) -> list[LayerData]:
    """Return the image and the strokes of `SAMPLES[key]`."""
    sample = SAMPLES[key]()
    image_options: dict[str, Any] = {"name": sample.name}
    if "T" in sample.axes:
        image_options["axis_labels"] = tuple(sample.axes.lower())
    return [(sample.image, image_options, "image"), create_sample_strokes(sample.name, sample.strokes, sample.names)]


def create_sample_strokes(name: str, strokes: np.ndarray, class_names: Mapping[int, str], **options: Any) -> LayerData:
    """Return the strokes layer of the sample `name`. `options` are further arguments of `Labels`."""
    options |= {
        "name": f"{name} strokes",
        "metadata": {CLASS_NAMES_KEY: class_names},
        "colormap": create_label_colormap(compute.ClassTable.from_ids(class_names)),
        "opacity": 1,
    }
    return strokes, options, "labels"


def load_textures_sample() -> list[LayerData]:
    """Return the layers of the textures sample, for `napari.yaml`."""
    return load_sample("textures")


def load_tissue_sample() -> list[LayerData]:
    """Return the layers of the tissue sample, for `napari.yaml`."""
    return load_sample("tissue")


def load_noisy_pair_sample() -> list[LayerData]:
    """Return the layers of the noisy pair sample, for `napari.yaml`."""
    return load_sample("noisy-pair")


def load_lineage_sample() -> list[LayerData]:
    """Return the layers of the lineage sample, for `napari.yaml`."""
    return load_sample("lineage")


def load_colony_sample() -> list[LayerData]:
    """Return the layers of the colony sample, for `napari.yaml`."""
    return load_sample("colony")


def _create_layer(image: compute.Image, data: Any, axes: str, provenance: Provenance, **options: Any) -> Image:
    """Return a layer for `data`, which is all or one channel of `image` and has `axes`."""
    spacing = map_spacing_to_axes(image.spacing)
    # Slices of unknown thickness are displayed as thick as a pixel is wide, without a unit.
    default_spacing = {"Z": spacing.get("X", 1) if image.unit else 1}
    if image.size("Y") * image.size("X") > MAX_EAGER_PIXEL_COUNT:
        data = _create_pyramid(data, axes)
    return Image(
        data,
        rgb=image.is_rgb,
        scale=[(default_spacing | spacing).get(axis, 1) for axis in axes],
        units=[image.unit if image.unit and axis in spacing else "pixel" for axis in axes],
        axis_labels=tuple(axes.lower()),
        metadata={PROVENANCE_KEY: provenance},
        **options,
    )


def _get_channel_provenance(image: compute.Image, source: io.ImageSource | None, index: int) -> Provenance:
    channel = image.with_channels([index])
    if source is not None:
        channel_in_file = source.channels[index] if source.channels else index + 1
        source = replace(source, channels=(channel_in_file,))
    return Provenance(source, channel.channel_names, channel.channel_selection, image.calibration)


def _create_pyramid(data: compute.Array, axes: str) -> list[compute.Array]:
    """Return strided views of `data`. Without them napari would load and draw a slice at full resolution."""
    levels = [data]
    while max(levels[-1].shape[axes.index(axis)] for axis in "YX") > MAX_VIEW_SIZE:
        stride = 2 ** len(levels)
        levels.append(data[tuple(slice(None, None, stride if axis in "YX" else 1) for axis in axes)])
    return levels
