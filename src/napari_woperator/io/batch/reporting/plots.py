"""The geometry of the report's SVG plots. matplotlib would take minutes for the plots of a thousand movies."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# In SVG user units.
_WIDTH = 380
_HEIGHT = 200
_LEFT = 62
_RIGHT = _WIDTH - 16
_TOP = 10
_BOTTOM = _HEIGHT - 38

_MAX_TICK_INTERVAL_COUNT = 5
_TICK_STEPS = (1, 2, 5, 10)
_MAX_BIN_COUNT = 20


class Series(NamedTuple):
    """The values of one curve. A NaN in `y_values` is a gap."""

    name: str
    colour: str
    x_values: NDArray[np.float64]
    y_values: NDArray[np.float64]


class Tick(NamedTuple):
    position: float
    text: str


class Axis(NamedTuple):
    """A linear axis that maps `tick_values[0]` to the position `start`, and `tick_values[-1]` to `stop`."""

    title: str
    tick_values: NDArray[np.float64]
    start: float
    stop: float

    @property
    def ticks(self) -> list[Tick]:
        """The position and text of each tick."""
        positions = self.to_positions(self.tick_values).round(1).tolist()
        return [Tick(position, f"{value:,.10g}") for position, value in zip(positions, self.tick_values, strict=True)]

    def to_positions(self, values: NDArray[np.number]) -> NDArray[np.float64]:
        """Return the SVG coordinates of `values`."""
        return np.interp(values.astype(np.float64), self.tick_values[[0, -1]], [self.start, self.stop])


class Curve(NamedTuple):
    name: str
    colour: str
    path_data: str


class Bar(NamedTuple):
    colour: str
    x: float
    y: float
    width: float
    height: float


class Plot(NamedTuple):
    x_axis: Axis
    y_axis: Axis
    curves: Sequence[Curve] = ()
    bars: Sequence[Bar] = ()
    width: int = _WIDTH
    height: int = _HEIGHT


def create_line_plot(series: Sequence[Series], x_title: str, y_title: str) -> Plot:
    """Return a plot of `series` whose Y axis starts at 0."""
    x_values = np.concatenate([item.x_values for item in series])
    y_values = np.concatenate([item.y_values for item in series])
    x_axis = Axis(x_title, compute_ticks(x_values), _LEFT, _RIGHT)
    y_axis = Axis(y_title, compute_ticks(np.append(y_values, 0)), _BOTTOM, _TOP)
    curves = []
    for item in series:
        path_data = _format_path_data(x_axis.to_positions(item.x_values), y_axis.to_positions(item.y_values))
        if path_data:
            curves.append(Curve(item.name, item.colour, path_data))
    return Plot(x_axis, y_axis, curves)


def create_histogram(values: NDArray[np.float64], colour: str, x_title: str) -> Plot:
    """Return the histogram of `values`, of which there is one for each image."""
    x_axis = Axis(x_title, compute_ticks(values), _LEFT, _RIGHT)
    interval_count = len(x_axis.tick_values) - 1
    bin_count = interval_count * max(min(len(values), _MAX_BIN_COUNT) // interval_count, 2)
    edges = np.linspace(x_axis.tick_values[0], x_axis.tick_values[-1], bin_count + 1)
    counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
    y_axis = Axis("Images", compute_ticks(np.append(counts, 0)), _BOTTOM, _TOP)
    width = round((_RIGHT - _LEFT) / bin_count, 1)
    corners = zip(x_axis.to_positions(edges[:-1]).round(1), y_axis.to_positions(counts).round(1), strict=True)
    bars = [Bar(colour, x, y, width, round(_BOTTOM - y, 1)) for x, y in corners if y < _BOTTOM]
    return Plot(x_axis, y_axis, bars=bars)


def compute_ticks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return at least two round, evenly spaced numbers that span the finite `values`; integers if those are."""
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    min_step = (high - low) / _MAX_TICK_INTERVAL_COUNT or 1
    if (values == values.round()).all():
        min_step = max(min_step, 1)
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * magnitude for factor in _TICK_STEPS if factor * magnitude >= min_step)
    first_index = math.floor(low / step)
    last_index = max(math.ceil(high / step), first_index + 1)
    return (step * np.arange(first_index, last_index + 1)).astype(np.float64)


def _format_path_data(x_positions: NDArray[np.float64], y_positions: NDArray[np.float64]) -> str:
    """Return the SVG path through the positions, with a gap at each NaN."""
    commands = []
    is_segment_start = True
    for x, y in zip(x_positions, y_positions, strict=True):
        if np.isnan(x + y):
            is_segment_start = True
            continue
        point = f"{x:.1f},{y:.1f}"
        if is_segment_start:
            commands.append(f"M{point}")
            is_segment_start = False
        commands.append(f"L{point}")  # also directly after M, so that an isolated point is drawn as a dot
    return " ".join(commands)
