"""Resampling between image pixels (the source grid) and an operator's working pixels.

Both grids have their origin at the corner of the image, so the value of a pixel does not depend on the requested box.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, Shape, create_box, get_box_shape, get_relative_box, split_box
from ..data.pixel_size import Zoom
from ..inference.tiling import choose_tile_shape
from ..runtime.jit import jitable, kernel

MAX_STRIP_PIXELS = 2**23
"""The maximum number of source pixels that are in memory at once."""


@dataclass(frozen=True)
class Resampling:
    """Cubic interpolation to the working grid, with anti-aliasing, and linear interpolation of results back.

    Parameters
    ----------
    source_shape : tuple of int
        The shape of the image along Z, Y and X.
    zoom : tuple of float
        The size of a working pixel in source pixels, along Z, Y and X.
    """

    source_shape: Shape
    zoom: Zoom

    @property
    def is_identity(self) -> bool:
        """Whether the two grids are the same."""
        return self.zoom == (1, 1, 1)

    @cached_property
    def working_shape(self) -> Shape:
        """The shape of the working grid along Z, Y and X."""
        return tuple(math.ceil(size / zoom - 1e-6) for size, zoom in zip(self.source_shape, self.zoom, strict=True))

    def to_working_positions(self, positions: np.ndarray) -> NDArray[np.float64]:
        """Convert (3, n) source pixel indices to continuous working coordinates, whose floor is the working pixel."""
        coordinates = (positions.T + 0.5) / self.zoom
        return np.minimum(coordinates, np.subtract(self.working_shape, 1e-6)).T

    def get_source_box(self, working_box: Box) -> Box:
        """Return the source pixels from which `working_box` is interpolated."""
        taps_by_axis = [self._compute_cubic_taps(axis, interval)[0] for axis, interval in enumerate(working_box)]
        return _get_enclosing_box(taps_by_axis)

    def get_working_box(self, source_box: Box) -> Box:
        """Return the working pixels from which the result for `source_box` is interpolated."""
        if self.is_identity:
            return source_box
        taps_by_axis = [
            self._compute_linear_taps(axis, np.array([interval.start, interval.stop - 1]))[0]
            for axis, interval in enumerate(source_box)
        ]
        return _get_enclosing_box(taps_by_axis)

    def choose_strip_shape(self, working_shape: Shape) -> Shape:
        """Return the shape of the parts of `working_shape` that each need at most `MAX_STRIP_PIXELS` source pixels."""
        max_pixel_count = MAX_STRIP_PIXELS / math.prod(max(zoom, 1) for zoom in self.zoom)
        halo = (0 if self.zoom[0] == 1 else 2, 2, 2)
        return choose_tile_shape(working_shape, halo, int(max_pixel_count))

    def read(self, read_source: Callable[[Box], np.ndarray], box: Box) -> np.ndarray:
        """Return a `box` of working pixels. It and the results of `read_source` have the shape (C, Z, Y, X)."""
        if self.is_identity:
            return read_source(box)
        strip_boxes = list(split_box(box, self.choose_strip_shape(get_box_shape(box))))
        strips = [self.resample_pixels(read_source(self.get_source_box(part)), part) for part in strip_boxes]
        if len(strips) == 1:
            return strips[0]
        out = np.empty((len(strips[0]), *get_box_shape(box)), strips[0].dtype)
        for strip_box, strip in zip(strip_boxes, strips, strict=True):
            out[:, *get_relative_box(strip_box, box)] = strip
        return out

    def resample_pixels(self, pixels: np.ndarray, box: Box) -> np.ndarray:
        """Interpolate a `box` of working pixels from the (C, Z, Y, X) `pixels` of `get_source_box(box)`."""
        values = np.array(pixels, np.result_type(pixels.dtype, np.float32), order="C")
        for axis, zoom in enumerate(self.zoom):
            if zoom == 1:
                continue
            taps, weights = self._compute_cubic_taps(axis, box[axis])
            leading_shape = values.shape[: axis + 1]
            trailing_shape = values.shape[axis + 2 :]
            rows = values.reshape(math.prod(leading_shape), values.shape[axis + 1], -1)
            values = np.empty((*leading_shape, len(taps), *trailing_shape), values.dtype)
            _filter_middle_axis(rows, taps - taps.min(), weights, values.reshape(len(rows), len(taps), -1))
        return values

    def interpolate_probabilities(self, probabilities: np.ndarray, box: Box, as_classes: bool) -> np.ndarray:
        """Interpolate probabilities from the working grid to the source grid.

        Parameters
        ----------
        probabilities : (Z, Y, X, class) ndarray of float32
            The probabilities of `get_working_box(box)`.
        box : Box
            In source pixels.
        as_classes : bool
            Return only the index of the most probable class.

        Returns
        -------
        ndarray
            (Z, Y, X) uint8 if `as_classes`, else (Z, Y, X, class) float32.
        """
        taps_and_weights: list[np.ndarray] = []
        for axis, interval in enumerate(box):
            taps, weights = self._compute_linear_taps(axis, np.arange(interval.start, interval.stop))
            taps_and_weights += [taps - taps[0, 0], weights]
        z_taps, z_weights, y_taps, y_weights, x_taps, x_weights = taps_and_weights
        shape = get_box_shape(box)
        out_classes = np.empty(shape if as_classes else (0, 0, 0), np.uint8)
        out_probabilities = np.empty((0, 0, 0, 0) if as_classes else (*shape, probabilities.shape[3]), np.float32)
        _interpolate_trilinear(
            np.ascontiguousarray(probabilities),
            z_taps,
            z_weights,
            y_taps,
            y_weights,
            x_taps,
            x_weights,
            out_classes,
            out_probabilities,
        )
        return out_classes if as_classes else out_probabilities

    def _compute_cubic_taps(self, axis: int, interval: slice) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return the source indices and Catmull-Rom weights for an `interval` of working pixels, both (pixel, tap).

        For downsampling, the filter is widened by the zoom. Indices are clipped, which repeats the border pixels.
        """
        zoom = self.zoom[axis]
        pixels = np.arange(interval.start, interval.stop)[:, None]
        if zoom == 1:
            return pixels, np.ones(pixels.shape, np.float32)
        centres = (pixels + 0.5) * zoom - 0.5
        width = max(zoom, 1)
        taps = np.floor(centres - 2 * width).astype(np.intp) + 1 + np.arange(math.ceil(4 * width))
        t = np.minimum(np.abs(taps - centres) / width, 2)
        weights = np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
        weights = weights / weights.cumsum(axis=1)[:, -1:]
        return taps.clip(0, self.source_shape[axis] - 1), weights.astype(np.float32)

    def _compute_linear_taps(self, axis: int, pixels: np.ndarray) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return the (2, n) working indices below and above n source `pixels`, and the (n,) weights of the upper."""
        coordinates = np.clip((pixels + 0.5) / self.zoom[axis] - 0.5, 0, self.working_shape[axis] - 1)
        return np.array([np.floor(coordinates), np.ceil(coordinates)], np.intp), (coordinates % 1).astype(np.float32)


def _get_enclosing_box(indices_by_axis: list[NDArray[np.intp]]) -> Box:
    starts = [int(indices.min()) for indices in indices_by_axis]
    stops = [int(indices.max()) + 1 for indices in indices_by_axis]
    return create_box(starts, stops)


@kernel
def _filter_middle_axis(
    values: NDArray[np.floating], taps: NDArray[np.intp], weights: NDArray[np.float32], out: NDArray[np.floating]
) -> None:
    """Set `out[:, i]` to the sum over k of `weights[i, k] * values[:, taps[i, k]]`, for 3D `values` and `out`.

    The weights are applied to differences from the central tap, so that a constant region stays exactly constant.
    """
    central_tap = taps.shape[1] // 2
    for outer in range(len(values)):
        if values.shape[2] == 1:
            line = values[outer].ravel()
            for i in range(len(taps)):
                base = line[np.uintp(taps[i, central_tap])]
                total = base
                for k in range(taps.shape[1]):
                    total += weights[i, k] * (line[np.uintp(taps[i, k])] - base)
                out[outer, i, 0] = total
            continue
        for i in range(len(taps)):
            out_row = out[outer, i]
            base_row = values[outer, taps[i, central_tap]]
            for x in range(len(out_row)):
                out_row[x] = base_row[x]
            for k in range(taps.shape[1]):
                row = values[outer, taps[i, k]]
                weight = weights[i, k]
                for x in range(len(out_row)):
                    out_row[x] += weight * (row[x] - base_row[x])


@kernel
def _interpolate_trilinear(
    probabilities: NDArray[np.float32],
    z_taps: NDArray[np.intp],
    z_weights: NDArray[np.float32],
    y_taps: NDArray[np.intp],
    y_weights: NDArray[np.float32],
    x_taps: NDArray[np.intp],
    x_weights: NDArray[np.float32],
    out_classes: NDArray[np.uint8],
    out_probabilities: NDArray[np.float32],
) -> None:
    """Fill `out_probabilities` or, if that is empty, `out_classes`. Taps and weights are `_compute_linear_taps`."""
    width, class_count = probabilities.shape[2:]
    line = np.empty(width * class_count, np.float32)  # one working row, interpolated along Z and Y
    line_classes = np.empty(width, np.uint8)
    for z in range(len(z_weights)):
        for y in range(len(y_weights)):
            front_top = probabilities[z_taps[0, z], y_taps[0, y]].ravel()
            front_bottom = probabilities[z_taps[0, z], y_taps[1, y]].ravel()
            back_top = probabilities[z_taps[1, z], y_taps[0, y]].ravel()
            back_bottom = probabilities[z_taps[1, z], y_taps[1, y]].ravel()
            y_weight = y_weights[y]
            z_weight = z_weights[z]
            for i in range(len(line)):
                front = front_top[i] + y_weight * (front_bottom[i] - front_top[i])
                back = back_top[i] + y_weight * (back_bottom[i] - back_top[i])
                line[i] = front + z_weight * (back - front)

            if len(out_probabilities):
                for x in range(len(x_weights)):
                    for k in range(class_count):
                        left_value = line[x_taps[0, x] * class_count + k]
                        right_value = line[x_taps[1, x] * class_count + k]
                        out_probabilities[z, y, x, k] = left_value + x_weights[x] * (right_value - left_value)
                continue
            for x in range(width):
                offset = x * class_count
                line_classes[x] = _find_interpolated_argmax(line, offset, offset, np.float32(0), class_count)
            for x in range(len(x_weights)):
                left_class = line_classes[np.uintp(x_taps[0, x])]
                # Between two pixels of the same class, interpolation cannot change the argmax.
                if left_class == line_classes[np.uintp(x_taps[1, x])]:
                    out_classes[z, y, x] = left_class
                else:
                    out_classes[z, y, x] = _find_interpolated_argmax(
                        line, x_taps[0, x] * class_count, x_taps[1, x] * class_count, x_weights[x], class_count
                    )


@jitable
def _find_interpolated_argmax(
    line: NDArray[np.float32], left_offset: int, right_offset: int, right_weight: np.float32, class_count: int
) -> int:
    """Return the most probable class between the two pixels whose probabilities start at these offsets in `line`."""
    best_class = 0
    max_value = np.float32(-1)
    for k in range(class_count):
        left_value = line[np.uintp(left_offset + k)]
        value = left_value + right_weight * (line[np.uintp(right_offset + k)] - left_value)
        if value > max_value:
            best_class = k
            max_value = value
    return best_class
