"""Plots and a summary of the tables of tracks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..compute.objects import Columns
from .measurement_plots import PLOT_COLOUR, SECONDS_PER_UNIT, choose_time_unit, create_axes, format_axis_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRACK_COLUMNS = ("mean_speed", "cycle_time", "duration", "path_length", "displacement", "generation")
"""The columns that `draw_track_histogram` accepts."""

_KEY_COLUMNS = ("frame", "time_s", "object", "track", "parent_track")
_MAX_PLOTTED_TRACK_COUNT = 500


def list_object_columns(object_table: Columns) -> list[str]:
    """Return the columns that `draw_along_tracks` accepts."""
    return [name for name, values in object_table.items() if values.dtype.kind in "biuf" and name not in _KEY_COLUMNS]


def describe_tracks(track_table: Columns) -> str:
    """Return the numbers of tracks and divisions, and the medians of speed and cycle time."""
    sentences = [f"Tracks: {len(track_table['track']):,}. Divisions: {np.count_nonzero(track_table['divides']):,}."]
    for title, name in (("speed", "mean_speed"), ("cycle time", "cycle_time")):
        if np.isfinite(track_table[name]).any():
            values, unit = _convert_track_column(track_table, name)
            sentences.append(f"Median {title}: {np.nanmedian(values):.3g} {unit}.")
    return " ".join(sentences)


def draw_along_tracks(object_table: Columns, column_name: str, figure: Figure, text_colour: str) -> None:
    """Plot one column of `add_track_columns` against time, as a line for each of the longest tracks."""
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    times = object_table["frame"]
    x_label = "frame"
    unit = "frame"
    if "time_s" in object_table:
        unit = choose_time_unit(object_table["time_s"].max())
        times = object_table["time_s"] / SECONDS_PER_UNIT.get(unit, 1)
        x_label = f"time, {unit}"
    y_label = format_axis_label(object_table, column_name)
    values = object_table[column_name]
    if column_name == "speed":
        length_unit, _, _ = object_table["speed_unit"][0].partition("/")
        values = values * SECONDS_PER_UNIT.get(unit, 1)
        y_label = f"speed, {length_unit}/{unit}"
    order = np.lexsort((times, object_table["track"]))
    order = order[object_table["track"][order] > 0]
    points = np.column_stack([times, values])[order]
    lines = np.split(points, np.flatnonzero(np.diff(object_table["track"][order])) + 1)
    ax = create_axes(figure, x_label, y_label, text_colour)
    if len(lines) > _MAX_PLOTTED_TRACK_COUNT:
        ax.set_title(f"The longest {_MAX_PLOTTED_TRACK_COUNT} of {len(lines):,} tracks", color=text_colour, fontsize=8)
        lines = sorted(lines, key=len)[-_MAX_PLOTTED_TRACK_COUNT:]
    ax.add_collection(LineCollection(lines, colors=colormaps["tab10"](np.arange(10)), linewidths=0.8))
    ax.autoscale_view()


def draw_track_histogram(track_table: Columns, column_name: str, figure: Figure, text_colour: str) -> None:
    """Plot a histogram of one of `TRACK_COLUMNS` of `measure_tracks`."""
    values, unit = _convert_track_column(track_table, column_name)
    ax = create_axes(figure, f"{column_name}, {unit}" if unit else column_name, "number of tracks", text_colour)
    # Rounding removes differences that are too small to be divided into bins.
    ax.hist(values[np.isfinite(values)].astype(np.float32).astype(float), "sturges", color=PLOT_COLOUR)


def _convert_track_column(track_table: Columns, column_name: str) -> tuple[np.ndarray, str]:
    """Return a column and its unit, with seconds converted to a unit that suits the duration of the tracks."""
    length_unit = track_table["length_unit"][0]
    time_unit = track_table["time_unit"][0]
    if time_unit == "s":
        time_unit = choose_time_unit(track_table["duration"].max())
    values = track_table[column_name]
    if column_name == "mean_speed":
        return values * SECONDS_PER_UNIT.get(time_unit, 1), f"{length_unit}/{time_unit}"
    if column_name in ("cycle_time", "duration"):
        return values / SECONDS_PER_UNIT.get(time_unit, 1), "frames" if time_unit == "frame" else time_unit
    return values, "" if column_name == "generation" else length_unit
