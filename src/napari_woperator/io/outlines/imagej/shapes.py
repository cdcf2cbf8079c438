"""Conversion of each type of ImageJ ROI to a shapely geometry."""

import math
import struct
from enum import IntEnum

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi
from scipy.interpolate import CubicSpline

from ....compute import InputError
from ..outline import AREA, Points, require_finite, split_geometries


class PathCommand(IntEnum):
    """The segment types in the path of a composite ROI, as in `java.awt.geom.PathIterator`."""

    MOVE_TO = 0
    LINE_TO = 1
    QUADRATIC_TO = 2
    CUBIC_TO = 3
    CLOSE = 4


PIXEL_CENTRE_OFFSET = 0.5
"""ImageJ measures lines and points from the centre of the first pixel, and areas from its corner."""

LINE_TYPES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.ANGLE)
_POLYGON_TYPES = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)

_COORDINATE_COUNTS: dict[float, int] = {
    PathCommand.MOVE_TO: 2,
    PathCommand.LINE_TO: 2,
    PathCommand.QUADRATIC_TO: 4,
    PathCommand.CUBIC_TO: 6,
    PathCommand.CLOSE: 0,
}
_MAX_CURVE_SIZE = 1e6
"""Curves larger than this many pixels get no additional vertices."""


def create_geometry(roi: ImagejRoi) -> shapely.Geometry:
    """Return the valid geometry of `roi` in the coordinates of `Outline`. Curves are approximated by polygons."""
    if roi.multi_coordinates is not None:
        return _fill_even_odd(_parse_path(roi.multi_coordinates.tolist()))
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return _fill_even_odd([_create_axis_aligned_ring(roi)])
    if roi.roitype == ROI_TYPE.FREEHAND and roi.subtype in (ROI_SUBTYPE.ELLIPSE, ROI_SUBTYPE.ROTATED_RECT):
        return _fill_even_odd([_create_rotated_ring(roi)])
    if roi.roitype not in (*_POLYGON_TYPES, *LINE_TYPES, ROI_TYPE.POINT):
        raise InputError(f"the ROI type {roi.roitype.value} is not supported.")
    points = require_finite(np.asarray(roi.coordinates(), float))
    if roi.options & ROI_OPTIONS.SPLINE_FIT and roi.roitype != ROI_TYPE.POINT and len(points) > 2:
        points = _sample_spline(points, is_closed=roi.roitype in _POLYGON_TYPES)
    if roi.roitype in _POLYGON_TYPES:
        return _fill_even_odd([points])
    if roi.roitype in LINE_TYPES and len(points) > 1:
        return shapely.LineString(points + PIXEL_CENTRE_OFFSET)
    return shapely.MultiPoint(points + PIXEL_CENTRE_OFFSET)


def _fill_even_odd(rings: list[Points]) -> shapely.Geometry:
    """Return the area inside an odd number of `rings`, which is ImageJ's fill rule."""
    areas = np.array([_create_valid_polygon(require_finite(ring)) for ring in rings if len(ring) >= 3], object)
    while len(areas) > 1:  # pairwise, since a sequential reduction is quadratic in the number of holes
        pair_count = len(areas) // 2
        differences = shapely.symmetric_difference(areas[:pair_count], areas[pair_count : 2 * pair_count])
        areas = np.concatenate([differences, areas[2 * pair_count :]])
    return areas[0] if len(areas) else shapely.Polygon()


def _create_valid_polygon(ring: Points) -> shapely.Geometry:
    """Return the area inside `ring`, which may intersect itself."""
    polygon = shapely.polygons(ring)
    if polygon.is_valid:
        return polygon
    parts, _ = split_geometries(shapely.make_valid(polygon))
    return shapely.MultiPolygon(list(parts[shapely.get_dimensions(parts) == AREA]))


def _sample_unit_circle(radius: float) -> Points:
    """Return the unit circle in four equal quadrants, with an error below 0.005 pixels when scaled to `radius`."""
    point_count = 4 * math.ceil(8 * math.sqrt(min(max(radius, 4), _MAX_CURVE_SIZE)))
    angles = (np.arange(point_count) + 0.5) * 2 * np.pi / point_count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _create_axis_aligned_ring(roi: ImagejRoi) -> Points:
    """Return the ring of a rectangle, rounded rectangle or oval. All three are a box with a corner radius."""
    if roi.subpixelrect:
        bounds = [(roi.xd, roi.yd), (roi.widthd, roi.heightd)]
    else:
        bounds = [(roi.left, roi.top), (roi.right - roi.left, roi.bottom - roi.top)]
    origin, size = require_finite(np.array(bounds, float))
    corner_diameters = size if roi.roitype == ROI_TYPE.OVAL else np.minimum(size, roi.rounded_rect_arc_size)
    radii = corner_diameters / 2
    if not radii.all():
        return origin + size * [(0, 0), (1, 0), (1, 1), (0, 1)]
    circle = _sample_unit_circle(radii.max())
    return origin + size / 2 + np.sign(circle) * (size / 2 - radii) + circle * radii


def _create_rotated_ring(roi: ImagejRoi) -> Points:
    """Return the ring of an ellipse or rotated rectangle, which is stored as the end points of its main axis."""
    # The aspect ratio of an ellipse, or the width of a rectangle, is a float32. roifile splits its four bytes into
    # the fields that other ROI types store there.
    fields = (roi.arrow_style_or_aspect_ratio, roi.arrow_head_size, roi.rounded_rect_arc_size)
    (aspect_ratio_or_width,) = struct.unpack(">f", struct.pack(">BBh", *fields))
    start, end = require_finite(np.array([(roi.x1, roi.y1), (roi.x2, roi.y2)]))
    semi_axis = (end - start) / 2
    radius = math.hypot(*semi_axis)
    if radius == 0:
        return np.empty((0, 2))
    centre = start + semi_axis
    normal = semi_axis[::-1] * (-1, 1)
    if roi.subtype == ROI_SUBTYPE.ELLIPSE:
        return centre + _sample_unit_circle(radius) @ [semi_axis, normal * aspect_ratio_or_width]
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    return centre + square @ [semi_axis, normal * aspect_ratio_or_width / 2 / radius]


def _sample_spline(control_points: Points, is_closed: bool) -> Points:
    """Return points on the cubic spline through `control_points`, which are all that a spline-fitted ROI stores."""
    knots = np.concatenate([control_points, control_points[:1]]) if is_closed else control_points
    chord_lengths = np.hypot(*np.diff(knots, axis=0).T)
    parameter_steps = np.maximum(np.sqrt(chord_lengths), 1e-3)  # centripetal, and strictly increasing
    parameters = np.concatenate([[0], parameter_steps.cumsum()])
    spline = CubicSpline(parameters, knots, bc_type="periodic" if is_closed else "natural")
    return spline(np.linspace(0, parameters[-1], max(100, 16 * len(knots))))


def _parse_path(path: list[float]) -> list[Points]:
    """Return the rings of a composite ROI. In `path`, each `PathCommand` is followed by its coordinates."""
    rings: list[list[float]] = []
    index = 0
    while index < len(path):
        command = path[index]
        if command not in _COORDINATE_COUNTS or (not rings and command != PathCommand.MOVE_TO):
            raise InputError(f"the path of a composite ROI has the invalid command {command:g} at index {index}.")
        next_index = index + 1 + _COORDINATE_COUNTS[command]
        coordinates = path[index + 1 : next_index]
        index = next_index
        if command == PathCommand.MOVE_TO:
            rings.append(coordinates)
        elif command in (PathCommand.QUADRATIC_TO, PathCommand.CUBIC_TO):
            current_point = rings[-1][-2:]
            rings[-1] += _sample_bezier(np.reshape(current_point + coordinates, (-1, 2))).ravel().tolist()
        else:
            rings[-1] += coordinates
    return [np.reshape(ring, (-1, 2)) for ring in rings]


def _sample_bezier(control_points: Points) -> Points:
    """Return points on the Bézier curve of `control_points`, excluding its start point."""
    size = min(np.ptp(require_finite(control_points), axis=0).max(), _MAX_CURVE_SIZE)
    degree = len(control_points) - 1
    t = np.linspace(0, 1, 9 + math.ceil(8 * math.sqrt(size)))[1:]
    bernstein_basis = np.array([math.comb(degree, k) * t**k * (1 - t) ** (degree - k) for k in range(degree + 1)])
    return bernstein_basis.T @ control_points
