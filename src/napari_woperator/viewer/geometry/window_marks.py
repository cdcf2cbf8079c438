"""Layout of the window layer: a card of enlarged sub-windows beside the image, and one sub-window on a pixel.

Coordinates are (y, x) in image pixels. Marks are white or grey, because no default class colour is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_woperator.compute import Operator, Point
from napari_woperator.compute.data import Zoom
from napari_woperator.visualisation.point_descriptions import get_point_keyword
from napari_woperator.visualisation.window_layout import PointSquare, WindowLayout

YXPair = tuple[float, float]

TEXT_HEIGHT_FRACTION = 1 / 45
"""Height of a line of text, as a fraction of the card's height."""
_CARD_WIDTH_FRACTION = 0.24
"""Width of the card, as a fraction of its height."""
_CARD_GAP_FRACTION = 0.02
"""Distance between the image and the card, as a fraction of the card's height."""
_MAX_WINDOW_COUNT = 3
_MAX_CAPTION_COUNT = 4
_LEGEND_LINES = ("red: pixel to label", "white: area tested")
_STAGE_OUTPUT_LEGEND_LINES = ("class score: result", "of an earlier pass")
_CORNER_DIRECTIONS = ((-1, -1), (-1, 1), (1, 1), (1, -1))

_TRANSPARENT = "#00000000"
_BORDER_COLOUR = "#5a626c"
_CARD_COLOUR = "#1d2026"
_FRAME_COLOUR = "#2b3038"
_CASING_COLOUR = "#000000c0"
_ORIGIN_COLOUR = "#ff3b30"
_POINT_EDGE_COLOUR = "#ffffff"
_SINGLE_PIXEL_FACE_COLOUR = "#ffffff50"
_BLOCK_FACE_COLOUR = "#ffffff18"


@dataclass(frozen=True)
class Mark:
    """One rectangle of the window layer.

    Attributes
    ----------
    role : {"card", "frame", "point", "on image", "pixel", "casing", "text"}
        What the rectangle represents.
    centre, half_size : tuple of float
        (y, x) in image pixels.
    edge_colour, face_colour : str
        Hexadecimal RGB or RGBA.
    text : str
        The text at its centre.
    line_width : float
        Width of the edge, in screen pixels.
    window, order : int
        The 1-based index of the sub-window, and of the point within it. 0 where it does not apply.
    point : Point or None
        The window point that it represents.
    """

    role: str
    centre: YXPair
    half_size: YXPair
    edge_colour: str = _TRANSPARENT
    face_colour: str = _TRANSPARENT
    text: str = ""
    line_width: float = 1.0
    window: int = 0
    order: int = 0
    point: Point | None = None


def create_card_mark(image_shape: Sequence[int]) -> Mark:
    """Return the card's background at its maximum height, to the right of an image of shape (height, width)."""
    image_height, image_width = image_shape
    height = max(image_height, 0.75 * image_width)
    centre_y = image_height / 2 - 0.5
    centre_x = image_width - 0.5 + (_CARD_GAP_FRACTION + _CARD_WIDTH_FRACTION / 2) * height
    half_size = (height / 2, _CARD_WIDTH_FRACTION * height / 2)
    return Mark("card", (centre_y, centre_x), half_size, _BORDER_COLOUR, _CARD_COLOUR)


def iter_card_marks(operator: Operator, span: Zoom, image_shape: Sequence[int], order: Sequence[int]) -> Iterator[Mark]:
    """Yield the marks of the card: enlarged sub-windows in a column, each with a title and captions, and a legend.

    Parameters
    ----------
    operator : Operator
        The operator whose sub-windows are drawn.
    span : tuple of float
        Image pixels per operator pixel along Z, Y and X.
    image_shape : sequence of int
        Height and width of the image.
    order : sequence of int
        Indices into `operator.windows`. The first three are drawn.
    """
    card = create_card_mark(image_shape)
    centre_y, centre_x = card.centre
    half_height, half_width = card.half_size
    _, _, span_x = span
    window_indices = order[:_MAX_WINDOW_COUNT]
    window_count = len(window_indices)
    captions_by_window = [_format_captions(operator, window_index) for window_index in window_indices]

    line_height = 2 * half_height * TEXT_HEIGHT_FRACTION
    line_count = 2.5 + max(map(len, captions_by_window))
    legend_lines = _list_legend_lines(operator, window_indices)
    legend_height = (len(legend_lines) + 0.5) * line_height if legend_lines else 0
    max_row_height = (2 * half_height - legend_height) / window_count
    frame_size = min(2 * half_width - line_height, max_row_height - line_count * line_height)
    row_height = frame_size + line_count * line_height
    card_height = window_count * row_height + legend_height
    card_top = centre_y - card_height / 2
    yield replace(card, half_size=(card_height / 2, half_width))
    for line_index, line in enumerate(legend_lines):
        line_y = card_top + window_count * row_height + (line_index + 0.7) * line_height
        yield _create_text_mark(line, (line_y, centre_x), line_height)

    for row, (window_index, captions) in enumerate(zip(window_indices, captions_by_window, strict=True)):
        top = card_top + row * row_height
        layout = WindowLayout.from_operator(operator, window_index)
        diameter = 2 * layout.radius
        title = f"Window {window_index + 1}, {layout.format_width(span_x)}"
        yield _create_text_mark(title, (top + line_height, centre_x), line_height)

        frame_centre = (top + 1.8 * line_height + frame_size / 2, centre_x)
        frame_half_size = (frame_size / 2, frame_size / 2)
        yield Mark("frame", frame_centre, frame_half_size, _BORDER_COLOUR, _FRAME_COLOUR, window=window_index + 1)

        scale = (frame_size / diameter, frame_size / diameter)
        inset = 0.45 * line_height
        yield from _iter_point_marks(layout, window_index, frame_centre, scale, "point")
        yield _create_origin_mark(frame_centre, scale, is_filled=inset > scale[0])
        yield from _iter_number_marks(layout, frame_centre, scale, inset)

        for line_index, caption in enumerate(captions):
            caption_y = top + frame_size + (2.5 + line_index) * line_height
            yield _create_text_mark(caption, (caption_y, centre_x), line_height)


def iter_pixel_marks(operator: Operator, span: Zoom, pixel: YXPair, index: int) -> Iterator[Mark]:
    """Yield the marks of sub-window `index` at true scale, centred on `pixel`.

    Each square has a dark casing, so that it is visible on any image. `span` is as in `iter_card_marks`.
    """
    scale = span[1:]
    layout = WindowLayout.from_operator(operator, index)
    point_marks = list(_iter_point_marks(layout, index, pixel, scale, "on image"))
    origin_mark = _create_origin_mark(pixel, scale, is_filled=False)
    for mark in (*point_marks, origin_mark):
        yield Mark("casing", mark.centre, mark.half_size, _CASING_COLOUR, line_width=4)
    for mark in point_marks:
        yield replace(mark, face_colour=_TRANSPARENT)
    yield origin_mark


def _list_legend_lines(operator: Operator, window_indices: Sequence[int]) -> tuple[str, ...]:
    """Return the lines that explain the marks and captions of `window_indices`, if they test feature maps."""
    if not operator.model.uses_feature_maps:
        return ()
    tests_stage_output = any(
        point.channel is None for index in window_indices for point in operator.windows[index].points
    )
    return _LEGEND_LINES + _STAGE_OUTPUT_LEGEND_LINES if tests_stage_output else _LEGEND_LINES


def _format_captions(operator: Operator, window_index: int) -> list[str]:
    """Return a caption for each point, unless all points test plain pixels."""
    squares = WindowLayout.from_operator(operator, window_index).squares
    if len(squares) > _MAX_CAPTION_COUNT or not operator.model.uses_feature_maps:
        return []
    captions = []
    for square in squares:
        caption = f"{square.order} {get_point_keyword(square.point, operator.channel_names)}"
        captions.append(f"{caption}, {square.slice_text}" if square.slice_text else caption)
    return captions


def _locate_square(square: PointSquare, centre: YXPair, scale: Sequence[float]) -> YXPair:
    """Return the position of `square` in a window at `centre` with `scale` image pixels per operator pixel."""
    y, x = np.add(centre, np.multiply(square.centre, scale))
    return y, x


def _iter_point_marks(
    layout: WindowLayout, window_index: int, centre: YXPair, scale: Sequence[float], role: str
) -> Iterator[Mark]:
    """Yield a mark for each square of a sub-window."""
    scale_y, scale_x = scale
    for square in layout.squares:
        yield Mark(
            role,
            _locate_square(square, centre, scale),
            half_size=(square.radius * scale_y, square.radius * scale_x),
            edge_colour=_POINT_EDGE_COLOUR,
            face_colour=_SINGLE_PIXEL_FACE_COLOUR if square.point.size == 1 else _BLOCK_FACE_COLOUR,
            line_width=1.5,
            window=window_index + 1,
            order=square.order,
            point=square.point,
        )


def _create_origin_mark(centre: YXPair, scale: Sequence[float], *, is_filled: bool) -> Mark:
    """Return the square of the pixel that the window classifies."""
    scale_y, scale_x = scale
    face_colour = _ORIGIN_COLOUR if is_filled else _TRANSPARENT
    return Mark("pixel", centre, (scale_y / 2, scale_x / 2), _ORIGIN_COLOUR, face_colour, line_width=1.5)


def _iter_number_marks(layout: WindowLayout, centre: YXPair, scale: Sequence[float], inset: float) -> Iterator[Mark]:
    """Yield the 1-based index of each point as text of height `2 * inset`."""
    numbered_offsets = set()
    for index, square in enumerate(layout.squares):
        y, x = _locate_square(square, centre, scale)
        radius = square.radius * scale[0]
        if len(layout.squares) <= _MAX_CAPTION_COUNT:
            # Squares are often concentric, so each number uses a different corner: inside the square if it fits.
            distance = radius - inset if radius > 2 * inset else radius + inset
            y, x = np.add((y, x), np.multiply(_CORNER_DIRECTIONS[index], distance))
        elif radius < inset or square.centre in numbered_offsets:
            continue
        numbered_offsets.add(square.centre)
        yield _create_text_mark(str(square.order), (y, x), 2 * inset)


def _create_text_mark(text: str, centre: YXPair, height: float) -> Mark:
    return Mark("text", centre, (height / 2, height / 2), text=text)
