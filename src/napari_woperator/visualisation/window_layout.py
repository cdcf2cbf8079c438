"""The geometry of a sub-window, which the plots and the viewer's window layer both draw.

Coordinates are (y, x) in working pixels, from the centre of the pixel that the window classifies.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from ..compute import Operator, Point

MAX_FULL_WINDOW_RADIUS = 12
"""A candidate window up to this radius is drawn in full, and a larger one only as far as its selected points."""


@dataclass(frozen=True)
class PointSquare:
    """The square that `point` averages. `order` is its position in the order of selection, from 1."""

    point: Point
    order: int

    @property
    def centre(self) -> tuple[int, int]:
        _, y, x = self.point.offset
        return y, x

    @property
    def radius(self) -> float:
        return self.point.size / 2

    @property
    def top_left(self) -> tuple[float, float]:
        y, x = self.centre
        return y - self.radius, x - self.radius

    @property
    def slice_text(self) -> str:
        """The offset along Z, such as "z+1", or "" in the slice of the classified pixel."""
        z, _, _ = self.point.offset
        return f"z{z:+}" if z else ""


@dataclass(frozen=True)
class WindowLayout:
    """The `squares` of a sub-window, and the `radius` of a frame that contains them and ends on a pixel boundary."""

    squares: tuple[PointSquare, ...]
    radius: float

    @classmethod
    def from_operator(cls, operator: Operator, index: int) -> Self:
        """Return the layout of ``operator.windows[index]``."""
        squares = tuple(PointSquare(point, order) for order, point in enumerate(operator.windows[index].points, 1))
        radius = max((max(map(abs, square.centre)) + 1.2 * square.radius for square in squares), default=0)
        _, y_radius, x_radius = operator.reach
        if max(y_radius, x_radius) <= MAX_FULL_WINDOW_RADIUS:
            radius = max(radius, y_radius, x_radius)
        return cls(squares, max(round(radius - 0.2), 2) + 0.5)

    def format_width(self, pixel_size: float) -> str:
        """Return the width of the frame in image pixels, of which a working pixel spans `pixel_size`."""
        return f"{2 * self.radius * pixel_size:.0f} px"
