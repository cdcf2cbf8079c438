"""Plots of object measurements on a matplotlib figure."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..compute.objects import Columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..compute import ThresholdClassifier

OBJECT_COUNT = "number of objects"
"""The name that selects the object count of each frame instead of a column."""

PLOT_COLOUR = "#2f9be0"
_LENGTH_COLUMNS = ("x", "y", "z", "diameter", "length", "width", "perimeter")
_SIZE_COLUMNS = ("area", "volume")
SECONDS_PER_UNIT = {"h": 3600, "min": 60}
_MIN_BIN_COUNT = 5
_MAX_BIN_COUNT = 60


def compute_time_series(frame_count: int, columns: Columns, column_name: str) -> NDArray[np.number]:
    """Aggregate a table of objects by frame.

    Parameters
    ----------
    frame_count : int
        The number of frames, including those without objects.
    columns : Columns
        The measurements, with a ``"frame"`` column.
    column_name : str
        The column to average, or `OBJECT_COUNT` to count the objects.

    Returns
    -------
    ndarray of shape (frame_count,)
        The count, or the mean of the finite values. The mean is NaN in a frame that has none.
    """
    if column_name == OBJECT_COUNT:
        return np.bincount(columns["frame"], minlength=frame_count)
    is_finite = np.isfinite(columns[column_name])
    frames = columns["frame"][is_finite]
    totals = np.bincount(frames, weights=columns[column_name][is_finite], minlength=frame_count)
    counts = np.bincount(frames, minlength=frame_count)
    return np.divide(totals, counts, out=np.full(frame_count, np.nan), where=counts > 0)


def draw_time_series(
    frame_count: int, time_step: float | None, columns: Columns, column_name: str, figure: Figure, text_colour: str
) -> None:
    """Plot the result of `compute_time_series` against time.

    Parameters
    ----------
    frame_count, columns, column_name
        See `compute_time_series`.
    time_step : float or None
        The frame interval, in seconds. If it is None, the x-axis shows frame indices.
    figure : Figure
        The figure to add the axes to.
    text_colour : str
        The colour of text and axis lines.
    """
    if time_step:
        unit = choose_time_unit(frame_count * time_step)
        x_step = time_step / SECONDS_PER_UNIT.get(unit, 1)
        x_label = f"time, {unit}"
    else:
        x_step = 1.0
        x_label = "frame"
    y_label = OBJECT_COUNT if column_name == OBJECT_COUNT else f"mean {format_axis_label(columns, column_name)}"
    ax = create_axes(figure, x_label, y_label, text_colour)
    values = compute_time_series(frame_count, columns, column_name)
    ax.plot(np.arange(frame_count) * x_step, values, ".-", color=PLOT_COLOUR, markersize=3)
    if column_name == OBJECT_COUNT:
        ax.set_ylim(bottom=0)


def draw_histogram(
    columns: Columns, column_name: str, figure: Figure, text_colour: str, threshold: ThresholdClassifier | None = None
) -> None:
    """Plot a histogram of the finite values of one measurement.

    Parameters
    ----------
    columns : Columns
        The measurements.
    column_name : str
        The column to plot.
    figure : Figure
        The figure to add the axes to.
    text_colour : str
        The colour of text and axis lines.
    threshold : ThresholdClassifier, optional
        Drawn as a vertical line if it applies to `column_name`.
    """
    values = columns[column_name][np.isfinite(columns[column_name])]
    if len(np.unique(values.astype(np.float32))) > 1:
        bin_count = int(np.clip(2 * np.sqrt(len(values)), _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    else:  # a range that consists of rounding errors cannot be divided into bins
        bin_count = 1
    ax = create_axes(figure, format_axis_label(columns, column_name), OBJECT_COUNT, text_colour)
    ax.hist(values, bin_count, color=PLOT_COLOUR)
    ax.locator_params(axis="y", integer=True)
    if threshold is not None and threshold.column == column_name:
        ax.axvline(threshold.threshold, color=text_colour, linestyle="--", linewidth=1)


def choose_time_unit(duration_seconds: float) -> str:
    """Return the largest unit in which the duration exceeds 3, and at least seconds."""
    for unit, seconds in SECONDS_PER_UNIT.items():
        if duration_seconds > 3 * seconds:
            return unit
    return "s"


def format_axis_label(columns: Columns, column_name: str) -> str:
    """Return `column_name`, followed by its unit if it is a length, an area or a volume."""
    if len(columns["unit"]) == 0:
        return column_name
    size_unit = columns["unit"][0]
    if column_name in _SIZE_COLUMNS:
        return f"{column_name}, {size_unit}"
    if column_name in _LENGTH_COLUMNS:
        return f"{column_name}, {size_unit.rstrip('²³')}"
    return column_name


def create_axes(figure: Figure, x_label: str, y_label: str, text_colour: str) -> Axes:
    """Add labelled axes with a transparent background to `figure`."""
    ax = figure.add_subplot(facecolor="none")
    ax.set_xlabel(x_label, color=text_colour, fontsize=8, parse_math=False)
    ax.set_ylabel(y_label, color=text_colour, fontsize=8, parse_math=False)
    ax.tick_params(colors=text_colour, labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(text_colour)
    return ax
