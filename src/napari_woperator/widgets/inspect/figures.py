"""The figures of the Inspect widget: a page of sub-windows, and charts of the operator's information gain."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from napari_woperator.compute import Explanation, Operator
from napari_woperator.visualisation import operator_plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_COLUMN_COUNT = 2
_CURVE_HEIGHT = 170
_BAR_HEIGHT = 18
_BAR_CHART_MARGIN = 50


class Chart(NamedTuple):
    """A function of `operator_plots` that draws into one Axes, and the chart's height in screen pixels."""

    draw: Callable[..., None]
    height: int


def list_charts(operator: Operator) -> list[Chart]:
    """Return the entropy curve, and the bar charts of feature and channel importance that have at least two bars."""
    charts = [Chart(operator_plots.draw_entropy_curve, _CURVE_HEIGHT)]
    for draw_bars, bar_count in operator_plots.list_importance_charts(operator):
        charts.append(Chart(draw_bars, _BAR_CHART_MARGIN + _BAR_HEIGHT * bar_count))
    return charts


def draw_charts(operator: Operator, charts: Sequence[Chart], figure: Figure, text_colour: str) -> None:
    """Draw the `charts` of `operator` in one column of `figure`."""
    # Each chart has its own subfigure, so that long feature names do not reduce the width of the curve.
    heights = [chart.height for chart in charts]
    subfigures = figure.subfigures(len(charts), height_ratios=heights, squeeze=False, facecolor="none")
    for chart, subfigure in zip(charts, subfigures.flat, strict=True):
        chart.draw(subfigure.add_subplot(), operator, text_colour=text_colour)


def draw_window_page(
    operator: Operator, explanation: Explanation | None, window_indices: Sequence[int], figure: Figure, text_colour: str
) -> None:
    """Draw the sub-windows at `window_indices` in a grid, with the patterns of `explanation` if it is not None."""
    column_count = min(len(window_indices), _MAX_COLUMN_COUNT)
    row_count = math.ceil(len(window_indices) / column_count)
    for subplot_number, window_index in enumerate(window_indices, 1):
        axes = figure.add_subplot(row_count, column_count, subplot_number)
        pattern = explanation.votes[window_index].pattern if explanation else None
        operator_plots.draw_window(axes, operator, window_index, text_colour=text_colour, pattern=pattern)


def get_page_height(window_count: int) -> int:
    """Return the height of a page of `window_count` sub-windows, in screen pixels."""
    return 190 if window_count == _MAX_COLUMN_COUNT else 350
