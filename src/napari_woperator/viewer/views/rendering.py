"""Creating and updating the napari layer of each kind of result."""

from __future__ import annotations

from typing import Any

from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.colormaps import Colormap

from ..layers.colormaps import create_label_colormap
from ..layers.transform import set_layer_transform
from ..model.results import CLASS_KINDS, MapStyle, Result

_CLASS_OPACITY = 0.4
_OBJECT_OPACITY = 0.5
_LABEL_BLENDING = "translucent_no_depth"
"""In 3D, a depth test would hide the labels behind the brightest voxels of the image."""
_MAP_COLORMAP_PREFIX = "clear to"
_SHAPE_STYLE_ATTRIBUTES = ("shape_type", "edge_width", "edge_color", "face_color")


def create_result_layer(result: Result, name: str, transform: dict[str, Any]) -> Layer:
    """Return a layer that displays `result`. `transform` is from `PixelGrid.get_layer_transform`."""
    shapes = result.data.shapes
    if shapes is not None:
        shapes.name = name
        set_layer_transform(shapes, transform)
        return shapes
    data = _get_layer_data(result)
    style = result.data.map_style
    if style is not None:
        colormap = _create_map_colormap(style)
        return Image(
            data, name=name, rgb=False, colormap=colormap, contrast_limits=(0, 1), opacity=style.opacity, **transform
        )
    if result.kind in CLASS_KINDS:
        class_colormap = create_label_colormap(result.class_table)
        return Labels(
            data, name=name, colormap=class_colormap, opacity=_CLASS_OPACITY, blending=_LABEL_BLENDING, **transform
        )
    return Labels(data, name=name, opacity=_OBJECT_OPACITY, blending=_LABEL_BLENDING, **transform)


def can_update_layer(layer: Layer, result: Result, transform: dict[str, Any]) -> bool:
    """Return whether `layer` can display the new data of `result`. Its `ndim` and `multiscale` are fixed."""
    return layer.ndim == len(transform["scale"]) and layer.multiscale == (len(result.data.levels) > 1)


def update_result_layer(layer: Layer, result: Result, transform: dict[str, Any]) -> None:
    """Display the new data of `result` in `layer`, retaining the style that the user has set."""
    if result.data.shapes is not None:
        _copy_shapes(result.data.shapes, layer)
    else:
        layer.data = _get_layer_data(result)
    if result.data.map_style is not None:
        colormap = _create_map_colormap(result.data.map_style)
        if layer.colormap.name.startswith(_MAP_COLORMAP_PREFIX) and layer.colormap.name != colormap.name:
            layer.colormap = colormap
    set_layer_transform(layer, transform)


def _get_layer_data(result: Result) -> Any:
    """Return a view of the array of `result`, or a list of views if it is a pyramid."""
    levels = [result.request.image.grid.to_layer_data(level) for level in result.data.levels]
    return levels if len(levels) > 1 else levels[0]


def _create_map_colormap(style: MapStyle) -> Colormap:
    return Colormap([style.colour + "00", style.colour], name=f"{_MAP_COLORMAP_PREFIX} {style.colour}")


def _copy_shapes(source: Shapes, target: Shapes) -> None:
    target.data = []
    target.add(source.data, **{name: getattr(source, name) for name in _SHAPE_STYLE_ATTRIBUTES})
    target.features = source.features
    target.refresh_text()
    target.editable = False
