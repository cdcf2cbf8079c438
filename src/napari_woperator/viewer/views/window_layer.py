"""The Shapes layer that draws the sub-windows of an operator, on a card beside the image."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from napari.components import ViewerModel
from napari.layers import Shapes

from napari_woperator.compute import Operator, Point
from napari_woperator.compute.data import Index, Zoom

from ..geometry import window_marks
from ..geometry.window_marks import Mark
from ..layers.transform import PixelGrid

_FONT_POINTS_PER_PIXEL = 0.6
"""The font size for each screen pixel of the height of a text line."""
_MIN_FONT_SIZE = 5
"""Smaller text is hidden."""
_MAX_FONT_SIZE = 16
_ZOOM_STEP = 1.1
_CORNER_SIGNS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
_NO_POINT = Point("", None, (0, 0, 0), 0, None, 0)
"""Provides the features of shapes that are not points of a sub-window."""


def create_window_layer(
    operator: Operator,
    grid: PixelGrid,
    pixel_span: Zoom,
    window_order: Sequence[int],
    pixel: Index | None,
    slice_index: Index,
    screen_scale: float,
) -> Shapes:
    """Return the drawing of the first sub-windows of `window_order`.

    Parameters
    ----------
    operator : Operator
    grid : PixelGrid
    pixel_span : tuple of float
        The image pixels per working pixel along Z, Y and X, from `Operator.zoom`.
    window_order : sequence of int
        Indices of sub-windows.
    pixel : tuple of int or None
        Where to draw the first sub-window on the image, at true scale.
    slice_index : tuple of int
        The index of any pixel in the slice to draw in.
    screen_scale : float
        From `get_screen_scale`.
    """
    marks = list(window_marks.iter_card_marks(operator, pixel_span, _select_yx(grid, grid.shape), window_order))
    if pixel is not None:
        marks += window_marks.iter_pixel_marks(operator, pixel_span, _select_yx(grid, pixel), window_order[0])
    corners = np.tile(np.array(slice_index, dtype=float), (len(marks), 4, 1))
    for mark_corners, mark in zip(corners, marks, strict=True):
        mark_corners[:, grid.yx_dims] = mark.centre + _CORNER_SIGNS * mark.half_size
    layer = Shapes(
        list(grid.insert_channel_entry(corners, 0)),
        edge_width=[mark.line_width / screen_scale for mark in marks],
        edge_color=[mark.edge_colour for mark in marks],
        face_color=[mark.face_colour for mark in marks],
        features=_create_features(marks, pixel_span),
        text={"string": "{text}", "color": "white"},
        opacity=1.0,
    )
    layer.editable = False  # It is redrawn after every stroke, so edits would be lost.
    return layer


def get_screen_scale(viewer: ViewerModel, grid: PixelGrid) -> float:
    """Return the screen pixels per image pixel, quantised so that not every step of the mouse wheel redraws."""
    scale = viewer.scene.camera.zoom * grid.get_world_spacing()[grid.yx_dims].min()
    return _ZOOM_STEP ** round(math.log(scale, _ZOOM_STEP))


def scale_lines_and_text(viewer: ViewerModel, grid: PixelGrid, layer: Shapes) -> None:
    """Give the lines of `layer` a constant width on the screen, and its text the height of its rows."""
    screen_scale = get_screen_scale(viewer, grid)
    edge_widths = (layer.features["line"] / screen_scale).tolist()
    if not np.allclose(edge_widths, layer.edge_width, rtol=0.4):
        layer.edge_width = edge_widths
        layer.refresh(extent=False)
    half_height, _ = window_marks.create_card_mark(_select_yx(grid, grid.shape)).half_size
    font_size = _FONT_POINTS_PER_PIXEL * screen_scale * window_marks.TEXT_HEIGHT_FRACTION * 2 * half_height
    layer.text.visible = font_size >= _MIN_FONT_SIZE
    layer.text.size = float(np.clip(font_size, _MIN_FONT_SIZE, _MAX_FONT_SIZE))


def zoom_to_shapes(viewer: ViewerModel, grid: PixelGrid, layer: Shapes) -> None:
    """Fit the view to the sub-window that `layer` draws on a pixel, or else to its card."""
    roles = layer.features["role"].to_numpy()
    is_on_pixel = "casing" in roles
    rows = np.flatnonzero(roles == ("casing" if is_on_pixel else "card"))
    corners = np.concatenate([layer.data[row] for row in rows])[:, grid.get_label_dims(layer)]
    size = np.ptp(corners, axis=0).max()
    view_size = max(2.5 * size, 48) if is_on_pixel else 1.05 * size
    grid.centre_camera(viewer, (corners.min(axis=0) + corners.max(axis=0)) / 2, view_size)


def fit_view_with_card(viewer: ViewerModel, grid: PixelGrid, only_if_centred: bool = False) -> None:
    """Fit the view to the image and its card. With `only_if_centred`, not if the user has panned since."""
    card = window_marks.create_card_mark(_select_yx(grid, grid.shape))
    centre_y, centre_x = card.centre
    half_height, half_width = card.half_size
    top = centre_y - half_height
    bottom = centre_y + half_height
    right = centre_x + half_width
    corners = np.zeros((4, len(grid.shape)))
    corners[:, grid.yx_dims] = [(top, -0.5), (top, right), (bottom, -0.5), (bottom, right)]
    grid.fit_camera(viewer, corners, only_if_centred)


def precompile_shapes() -> None:
    """Make napari compile the triangulation of shapes, which takes 10 s or more with a cold cache."""
    Shapes([np.array([[0, 0], [0, 1], [1, 1], [1, 0]])] * 2, shape_type=["rectangle", "ellipse"])


def _select_yx(grid: PixelGrid, values: Index) -> tuple[int, int]:
    y_dim, x_dim = grid.yx_dims
    return values[y_dim], values[x_dim]


def _create_features(marks: Sequence[Mark], pixel_span: Zoom) -> dict[str, list[object]]:
    """Return the feature table of the layer. Sizes and offsets are in image pixels."""
    points = [mark.point or _NO_POINT for mark in marks]
    features: dict[str, list[object]] = {
        "role": [mark.role for mark in marks],
        "window": [mark.window for mark in marks],
        "order": [mark.order for mark in marks],
        "text": [mark.text for mark in marks],
        "line": [mark.line_width for mark in marks],
        "plane": [point.plane for point in points],
        "gain": [point.gain for point in points],
        "size": [point.size * max(pixel_span[1:]) for point in points],
    }
    for dim, column in enumerate(("dz", "dy", "dx")):
        features[column] = [point.offset[dim] * pixel_span[dim] for point in points]
    return features
