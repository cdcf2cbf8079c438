"""Complete figures, which the command line saves to files."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ..compute import InputError
from ..compute.serialisation import write_atomically
from .operator_plots import (
    DEFAULT_TEXT_COLOUR,
    draw_entropy_curve,
    draw_window,
    list_importance_charts,
)

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

    from ..compute import Operator

_MAX_WINDOW_COUNT = 12
_MAX_COLUMN_COUNT = 4
_CURVE_HEIGHT = 6
"""The height of the entropy curve, in units of one bar of the charts below it."""


def create_operator_figure(
    operator: Operator, title: str, *, text_colour: str = DEFAULT_TEXT_COLOUR, background_colour: str = "white"
) -> Figure:
    """Create a figure of an operator's most informative sub-windows, entropy curve and importances.

    Parameters
    ----------
    operator : Operator
        A trained operator.
    title : str
        The title, as plain text.
    text_colour, background_colour : str
        Matplotlib colours.

    Returns
    -------
    Figure
    """
    figure = _create_figure(title, (12, 7.4), text_colour, background_colour)
    grid = figure.add_gridspec(1, 2, width_ratios=(3, 2), wspace=0.04)
    window_panel = figure.add_subfigure(grid[0], facecolor="none")
    chart_panel = figure.add_subfigure(grid[1], facecolor="none")

    drawn_count = len(draw_windows(window_panel, operator, text_colour=text_colour))
    if drawn_count < len(operator.windows):
        subject = f"The {drawn_count} most informative of {len(operator.windows)} sub-windows"
    else:
        subject = "Sub-windows"
    heading = f"{subject}, with their points in order of choice"
    window_panel.suptitle(heading, color=text_colour, fontsize=10, fontweight="bold")
    _draw_charts(chart_panel, operator, text_colour)
    return figure


def create_overlay_figure(
    title: str, image: np.ndarray, overlays: Mapping[str, np.ndarray], colours: Mapping[int, str]
) -> Figure:
    """Create a figure of an image, followed by the same image under each of several label arrays.

    Parameters
    ----------
    title : str
        The title, as plain text.
    image : ndarray of shape (Y, X) or (Y, X, 3)
        A greyscale or RGB image.
    overlays : mapping of str to ndarray of shape (Y, X)
        Class ids, by the title of their panel.
    colours : mapping of int to str
        The colour of each class id. Lower ids that are missing, such as 0, are transparent.

    Returns
    -------
    Figure
    """
    panel_titles = ["Image", *overlays]
    figure = _create_figure(title, (4.2 * len(panel_titles), 5), DEFAULT_TEXT_COLOUR, "white")
    palette = to_rgba_array([colours.get(class_id, "none") for class_id in range(max(colours) + 1)])
    for column, panel_title in enumerate(panel_titles, 1):
        ax = figure.add_subplot(1, len(panel_titles), column)
        ax.imshow(image, cmap="gray")
        if panel_title in overlays:
            labels = overlays[panel_title]
            opacity = 0.5 if labels.all() else 0.95  # dense labels would otherwise hide the image
            ax.imshow(palette[labels], alpha=opacity, interpolation="nearest")
        ax.set_title(panel_title, color=DEFAULT_TEXT_COLOUR, fontsize=10, parse_math=False)
        ax.set_axis_off()
    return figure


def draw_windows(
    figure: Figure | SubFigure, operator: Operator, *, text_colour: str = DEFAULT_TEXT_COLOUR
) -> list[Axes]:
    """Draw up to 12 of the most informative sub-windows of `operator` in a grid, and return their axes."""
    window_count = min(len(operator.windows), _MAX_WINDOW_COUNT)
    if window_count == 0:
        return []
    # The grid has an aspect ratio of about 4:3.
    column_count = min(math.ceil(math.sqrt(window_count * 4 / 3) - 0.5), _MAX_COLUMN_COUNT)
    row_count = math.ceil(window_count / column_count)
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(window_count)]
    for index, ax in enumerate(axes):
        draw_window(ax, operator, index, text_colour=text_colour)
    return axes


def save_figure(figure: Figure, path: Path) -> None:
    """Save `figure` atomically, in the format that the suffix of `path` names, or as PNG if it has none."""
    file_format = path.suffix.removeprefix(".").lower() or "png"
    if file_format not in figure.canvas.get_supported_filetypes():
        raise InputError(f"A figure cannot be saved as {path.suffix}: use a suffix such as .png, .svg or .pdf.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=file_format)


def _create_figure(title: str, size_in_inches: tuple[float, float], text_colour: str, background_colour: str) -> Figure:
    """Create an empty figure with a title and a constrained layout."""
    layout = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.08)
    figure = Figure(size_in_inches, dpi=130, layout=layout, facecolor=background_colour)
    figure.suptitle(title, color=text_colour, fontsize=13, fontweight="bold", parse_math=False)
    return figure


def _draw_charts(figure: SubFigure, operator: Operator, text_colour: str) -> None:
    """Draw the entropy curve and, below it, each chart of importances that has more than one bar."""
    heights_by_chart = dict([(draw_entropy_curve, _CURVE_HEIGHT), *list_importance_charts(operator)])
    grid = figure.add_gridspec(len(heights_by_chart), height_ratios=list(heights_by_chart.values()))
    for row, draw_chart in enumerate(heights_by_chart):
        draw_chart(figure.add_subplot(grid[row]), operator, text_colour=text_colour)
