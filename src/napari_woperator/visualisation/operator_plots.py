"""Plots of a trained operator on matplotlib axes, for the inspector widget and `woperator inspect`.

Backgrounds are transparent, and all text and lines use `text_colour`, so the plots suit both dark and light themes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from .window_layout import MAX_FULL_WINDOW_RADIUS, PointSquare, WindowLayout

if TYPE_CHECKING:  # matplotlib is imported on first use, so that opening the inspector does not wait for it
    from matplotlib.axes import Axes

    from ..compute import Operator

DEFAULT_TEXT_COLOUR = "#24292f"
_MAX_BAR_COUNT = 10
"""Maximum number of bars in a chart of importances."""
_MIN_BAR_SLOTS = 3
"""A chart of importances reserves space for at least this many bars."""

# Colours of medium lightness, which contrast with both white and napari's dark grey.
_PALETTE = {
    "blue": "#3d9be9",
    "orange": "#f28e2b",
    "green": "#2fb47c",
    "red": "#e5545f",
    "purple": "#a57fe0",
    "yellow": "#d4b012",
    "pink": "#e27bbd",
    "cyan": "#25b5c4",
    "lime": "#94b234",
    "brown": "#b9835a",
}
_WINDOW_COLOURS = tuple(_PALETTE.values())
_MAX_LABELLED_POINTS = 30
_MAX_GRID_LINES = 2 * MAX_FULL_WINDOW_RADIUS + 1
_MAX_CURVE_MARKERS = 25
_POINTS_PER_INCH = 72


def get_window_colour(index: int) -> str:
    """Return the colour of ``operator.windows[index]`` in all displays, as ``#rrggbb``."""
    return _WINDOW_COLOURS[index % len(_WINDOW_COLOURS)]


def draw_window(
    ax: Axes,
    operator: Operator,
    index: int,
    *,
    text_colour: str = DEFAULT_TEXT_COLOUR,
    pattern: Sequence[int] | None = None,
) -> None:
    """Draw the points of one sub-window to scale, around the pixel that it classifies.

    Parameters
    ----------
    ax : Axes
        The axes to draw on. Their unit becomes the working pixel.
    operator : Operator
        A trained operator.
    index : int
        An index into ``operator.windows``.
    text_colour : str
        The colour of text and lines.
    pattern : sequence of int, optional
        The label of each point. By default, the points are numbered from 1 in order of selection.
    """
    window = operator.windows[index]
    colour = get_window_colour(index)
    layout = WindowLayout.from_operator(operator, index)
    radius = layout.radius
    if 2 * radius <= _MAX_GRID_LINES:
        edges = [offset - radius for offset in range(1, int(2 * radius))]
        ax.hlines(edges, -radius, radius, color=(text_colour, 0.12), linewidth=0.5)
        ax.vlines(edges, -radius, radius, color=(text_colour, 0.12), linewidth=0.5)

    for square in layout.squares:
        _draw_square(ax, square, colour)
    if len(window.points) <= _MAX_LABELLED_POINTS:
        labels = range(1, len(window.points) + 1) if pattern is None else pattern
        _label_squares(ax, layout, labels, colour)
    ax.plot(0, 0, "+", color=text_colour, markersize=7, markeredgewidth=0.9)

    ax.set(xlim=(-radius, radius), ylim=(radius, -radius), aspect="equal", xticks=[0], yticks=[0], facecolor="none")
    ax.tick_params(direction="in", top=True, right=True, labelbottom=False, labelleft=False, color=text_colour)
    ax.spines[:].set_color((text_colour, 0.3))
    ax.set_title(f"{index + 1}  ·  {window.gain:.2g} bits", color=text_colour, fontsize=8.5, pad=4)
    _, _, x_scale = operator.scale
    caption = layout.format_width(x_scale)
    if window.level > 1:
        caption += f", level {window.level}"
    ax.set_xlabel(caption, color=text_colour, alpha=0.7, fontsize=7.5, labelpad=2)


def draw_entropy_curve(ax: Axes, operator: Operator, *, text_colour: str = DEFAULT_TEXT_COLOUR) -> None:
    """Plot the conditional entropy of the class, in bits, against the number of points or windows of `operator`."""
    entropy = operator.curve.entropy
    colour = _PALETTE["blue"]
    marker = "o" if len(entropy) <= _MAX_CURVE_MARKERS else ""
    ax.plot(entropy, color=colour, marker=marker, markersize=4, clip_on=False)
    ax.fill_between(range(len(entropy)), entropy, color=colour, alpha=0.15, linewidth=0)
    last_step = len(entropy) - 1
    selected_step = find_selected_step(operator)
    if selected_step < last_step:
        ax.axvline(selected_step, color=(text_colour, 0.5), linestyle=":", linewidth=1)
        transform = ax.get_xaxis_transform()
        ax.text(
            selected_step, 0.97, "chosen ", transform=transform, color=text_colour, fontsize=8, ha="right", va="top"
        )
    ax.set(xlim=(0, max(last_step, 1)), ylim=(0, None))
    ax.locator_params(axis="x", integer=True)
    ax.set_ylabel("bits", color=text_colour, fontsize=8)
    _format_chart(ax, "Entropy left", operator.curve.step_kind, text_colour)


def draw_feature_importances(ax: Axes, operator: Operator, *, text_colour: str = DEFAULT_TEXT_COLOUR) -> None:
    """Draw a bar chart of `compute_feature_importances`."""
    _draw_bars(ax, compute_feature_importances(operator), "Information by plane", _PALETTE["green"], text_colour)


def draw_channel_importances(ax: Axes, operator: Operator, *, text_colour: str = DEFAULT_TEXT_COLOUR) -> None:
    """Draw a bar chart of `compute_channel_importances`."""
    _draw_bars(ax, compute_channel_importances(operator), "Information by channel", _PALETTE["purple"], text_colour)


def list_importance_charts(operator: Operator) -> list[tuple[Callable[..., None], int]]:
    """Return the drawing function of each chart of importances that has several bars, and its height in bars."""
    importances_by_chart = {
        draw_feature_importances: compute_feature_importances(operator),
        draw_channel_importances: compute_channel_importances(operator),
    }
    return [
        (draw_chart, min(max(len(importances), _MIN_BAR_SLOTS), _MAX_BAR_COUNT))
        for draw_chart, importances in importances_by_chart.items()
        if len(importances) > 1
    ]


def find_selected_step(operator: Operator) -> int:
    """Return the index of `operator` on its entropy curve. A search for points continues past the best window."""
    last_step = len(operator.curve.entropy) - 1
    if operator.curve.step_kind == "windows":
        return last_step
    point_count = sum(len(window.points) for window in operator.windows)
    return min(point_count, last_step)


def compute_feature_importances(operator: Operator) -> dict[str, float]:
    """Return each feature map's fraction of the information gain of all points, in descending order."""
    return _normalise_gains((point.plane, point.gain) for window in operator.windows for point in window.points)


def compute_channel_importances(operator: Operator) -> dict[str, float]:
    """Return each channel's fraction of the information gain, in descending order.

    Points that read the outputs of an earlier stage have no channel, and are excluded.
    """
    names = operator.channel_names
    points = (point for window in operator.windows for point in window.points)
    return _normalise_gains((names[point.channel], point.gain) for point in points if point.channel is not None)


def _normalise_gains(named_gains: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Sum the positive gains by name, and return their fractions of the total in descending order."""
    gains: dict[str, float] = defaultdict(float)
    for name, gain in named_gains:
        gains[name] += max(gain, 0)
    total = sum(gains.values()) or 1
    return {name: gains[name] / total for name in sorted(gains, key=lambda name: -gains[name])}


def _draw_square(ax: Axes, square: PointSquare, colour: str) -> None:
    """Draw `square`, with a dashed outline if it is in another slice."""
    from matplotlib.patches import Rectangle

    top, left = square.top_left
    size = square.point.size
    opacity = 0.6 if size == 1 else 0.14
    line_style = "--" if square.slice_text else "-"
    ax.add_patch(
        Rectangle((left, top), size, size, facecolor=(colour, opacity), edgecolor=colour, linestyle=line_style)
    )


def _label_squares(ax: Axes, layout: WindowLayout, labels: Sequence[int], colour: str) -> None:
    """Write `labels` on the squares. They are often concentric, so any larger than a pixel is labelled at a corner."""
    texts_by_position: dict[tuple[float, float], list[str]] = defaultdict(list)
    for square, label in zip(layout.squares, labels, strict=True):
        y, x = square.centre if square.point.size == 1 else square.top_left
        texts_by_position[x, y].append(f"{label}({square.slice_text})" if square.slice_text else str(label))

    pixel_size_in_points = min(ax.bbox.size) * _POINTS_PER_INCH / ax.figure.dpi / (2 * layout.radius)
    font_size = min(max(0.35 * pixel_size_in_points, 6.5), 13)
    box_style = {"boxstyle": "round,pad=0.18,rounding_size=0.5", "facecolor": colour, "edgecolor": "none"}
    for position, texts in texts_by_position.items():
        ax.text(*position, ",".join(texts), color="black", fontsize=font_size, ha="center", va="center", bbox=box_style)


def _draw_bars(ax: Axes, importances: Mapping[str, float], title: str, colour: str, text_colour: str) -> None:
    """Draw the first `_MAX_BAR_COUNT` of `importances` as percentages, and summarise the others in the caption."""
    names = list(importances)[:_MAX_BAR_COUNT]
    omitted = list(importances.values())[_MAX_BAR_COUNT:]
    bars = ax.barh(range(len(names)), [100 * importances[name] for name in names], height=0.7, color=colour)
    ax.bar_label(bars, fmt="%.0f%%", padding=3, color=text_colour, fontsize=7.5)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(ylim=(max(len(names), _MIN_BAR_SLOTS) - 0.4, -0.6), xticks=[])
    ax.margins(x=0.15)
    caption = f"{len(omitted)} others: {sum(omitted):.0%}" if omitted else ""
    _format_chart(ax, title, caption, text_colour)
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(length=0)


def _format_chart(ax: Axes, title: str, x_label: str, text_colour: str) -> None:
    """Set the title, the label of the x-axis and the style common to all charts."""
    ax.set_facecolor("none")
    ax.set_title(title, loc="left", color=text_colour, fontsize=10, fontweight="bold")
    ax.set_xlabel(x_label, color=text_colour, fontsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color((text_colour, 0.4))
    ax.tick_params(color=(text_colour, 0.4), labelcolor=text_colour, labelsize=8)
