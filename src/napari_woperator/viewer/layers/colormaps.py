"""Colormaps for Labels layers: by class, or by a measured value."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from napari.layers import Labels
from napari.utils import colormaps as napari_colormaps
from napari.utils.color import ColorValue
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from napari_woperator.compute import ClassTable
from napari_woperator.compute.data import get_default_colour, to_hex

_MIN_CYCLE_LENGTH = 24
_MAX_CYCLE_LENGTH = 65_000
"""napari draws a cyclic colormap through 16-bit indices."""
_CONTRAST_PERCENTILES = (2, 98)
_MISSING_VALUE_COLOUR = "#80808080"


def create_label_colormap(class_table: ClassTable, hidden_labels: Collection[int] = ()) -> CyclicLabelColormap:
    """Return a colormap with the colours of `class_table`, in which 0 and `hidden_labels` are transparent.

    It is cyclic because napari's direct colormap compiles for 3 s on first use. The cycle is just long enough to give
    each class id a separate entry.
    """
    labels = [label for label in class_table.colours if label]
    cycle_length = _MIN_CYCLE_LENGTH
    while len({label % cycle_length for label in labels}) < len(labels):
        cycle_length += 1
    cycle = [ColorValue(get_default_colour(label)) for label in range(1, cycle_length + 1)]
    for label in labels:
        cycle[(label - 1) % cycle_length] = _get_class_rgba(class_table, label, hidden_labels)
    return CyclicLabelColormap(colors=np.array([(0, 0, 0, 0), *cycle]))


def apply_class_colours(layer: Labels, class_table: ClassTable, hidden_labels: Collection[int] = ()) -> None:
    """Give `layer` the colormap of `create_label_colormap`, unless its classes already have those colours."""
    is_current = all(
        np.array_equal(rgba, _get_class_rgba(class_table, label, hidden_labels))
        for label, rgba in _get_layer_rgba(layer, class_table.ids).items()
    )
    if not is_current:
        layer.colormap = create_label_colormap(class_table, hidden_labels)


def apply_value_colours(layer: Labels, values: Mapping[int, float]) -> None:
    """Colour each object in `layer` by a value, with the viridis colormap.

    Parameters
    ----------
    layer : Labels
        A layer of object ids.
    values : mapping of int to float
        The value of each object id. An object without a finite value is grey. If no value is finite, the layer gets
        napari's default colormap, with a different colour for each id.
    """
    finite_values = {int(label): value for label, value in values.items() if np.isfinite(value)}
    if not finite_values:
        _set_object_colormap(layer, napari_colormaps.label_colormap())
        return
    value_array = np.array(list(finite_values.values()), float)
    low, high = np.percentile(value_array, _CONTRAST_PERCENTILES)
    fractions = ((value_array - low) / ((high - low) or 1)).clip(0, 1)
    # Rounding limits the number of distinct colours, which makes napari draw faster.
    colours = napari_colormaps.ensure_colormap("viridis").map(np.round(fractions, 2))
    colour_by_label: dict[int | None, object] = dict(zip(finite_values, colours, strict=True))
    colour_by_label |= {None: _MISSING_VALUE_COLOUR, 0: "transparent"}
    _set_object_colormap(layer, DirectLabelColormap(color_dict=colour_by_label))


def apply_kind_colours(layer: Labels, object_ids: np.ndarray, kind_ids: np.ndarray, kind_table: ClassTable) -> None:
    """Give each of `object_ids` in `layer` the colour of its entry in `kind_ids`. Other objects are grey."""
    palette = np.array([ColorValue(colour) for colour in (_MISSING_VALUE_COLOUR, *kind_table.colours.values())])
    colours = palette[np.searchsorted([0, *kind_table.ids], kind_ids)]
    max_id = int(np.max(layer.data)) if isinstance(layer.data, np.ndarray) else _MAX_CYCLE_LENGTH
    if max_id < _MAX_CYCLE_LENGTH:  # An entry for each id, for the reason given in `create_label_colormap`.
        cycle = np.tile(palette[0], (max_id + 2, 1))
        cycle[0] = 0
        cycle[object_ids[object_ids <= max_id]] = colours[object_ids <= max_id]
        _set_object_colormap(layer, CyclicLabelColormap(colors=cycle))
    else:
        colour_by_label: dict[int | None, object] = dict(zip(object_ids.tolist(), colours, strict=True))
        colour_by_label |= {None: palette[0], 0: "transparent"}
        _set_object_colormap(layer, DirectLabelColormap(color_dict=colour_by_label))


def get_label_colours(layer: Labels, labels: Iterable[int]) -> dict[int, str]:
    """Return the colour that `layer` gives each non-zero id in `labels`, as "#rrggbb"."""
    return {label: to_hex(np.rint(255 * rgba[:3])) for label, rgba in _get_layer_rgba(layer, labels).items()}


def _set_object_colormap(layer: Labels, colormap: CyclicLabelColormap | DirectLabelColormap) -> None:
    """Assign `colormap`, whose number of colours can switch the texture of `layer` between 8 and 16 bits."""
    layer.colormap = colormap
    # napari 0.10 then replaces the visual and draws it first, under the image. This event restores the draw order.
    layer.events.visible()


def _get_class_rgba(class_table: ClassTable, label: int, hidden_labels: Collection[int]) -> ColorValue:
    """Return the colour of class `label`, with zero alpha if it is hidden."""
    colour = class_table.colours[label]
    if label in hidden_labels:
        colour += "00"
    return ColorValue(colour)


def _get_layer_rgba(layer: Labels, labels: Iterable[int]) -> dict[int, ColorValue]:
    """Return the colour of each non-zero id in `labels`, regardless of `layer.show_selected_label`."""
    colormap = layer.colormap
    if colormap.use_selection:
        colormap = type(colormap)(**colormap.model_dump() | {"use_selection": False})
    return {label: ColorValue(colormap.map(label)) for label in labels if label}
