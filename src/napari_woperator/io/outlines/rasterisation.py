"""Conversion of outlines to class labels and object labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from ...compute import ClassTable, Image, InputError, SparseLabels
from .outline import AREA, Geometries, Outline, split_geometries
from .planes import resolve_planes
from .run_length import Intervals, RunLengthLabels, resolve_overlaps
from .scanlines import Runs, scan_lines_and_points, scan_polygons

DEFAULT_CLASS_NAME = "outlined"
"""The class of outlines that have none."""


class RasterisedOutlines(NamedTuple):
    """The result of `rasterise_outlines`.

    Attributes
    ----------
    labels : SparseLabels
        The class id of each covered pixel.
    objects : SparseLabels
        The object id of each pixel inside an area. Ids start at 1, in the order of the outlines.
    class_table : ClassTable
        The input table, extended by the new classes of the outlines.
    """

    labels: SparseLabels
    objects: SparseLabels
    class_table: ClassTable


def rasterise_outlines(outlines: Iterable[Outline], image: Image, class_table: ClassTable) -> RasterisedOutlines:
    """Label the pixels of `image` that `outlines` cover.

    Where outlines overlap, lines and points take priority over areas, and small areas over large ones.

    Parameters
    ----------
    outlines : iterable of Outline
    image : Image
        Provides the axes and the shape. Its pixels are not read.
    class_table : ClassTable
        Existing classes, which are matched by name and keep their ids.

    Returns
    -------
    RasterisedOutlines
        Its labels have the shape `image.label_shape`. They are run-length encoded, so their memory use is
        independent of the covered area as long as they are read by boxes.

    Raises
    ------
    InputError
        If the outlines cover no pixel, or the plane of one is ambiguous.
    """
    outlines = list(outlines)
    parts, outline_indices = split_geometries(np.array([outline.geometry for outline in outlines], object))
    if len(parts) == 0:
        raise InputError("There are no outlines to rasterise.")
    frames, slices = resolve_planes(outlines, image)
    has_valid_plane = (frames >= 0) & (frames < image.size("T")) & (slices >= 0) & (slices < image.size("Z"))
    is_on_image = has_valid_plane[outline_indices]
    is_area = shapely.get_dimensions(parts) == AREA
    height = image.size("Y")
    width = image.size("X")

    polygon_indices = np.flatnonzero(is_area & is_on_image)
    outline_areas = np.bincount(outline_indices, shapely.area(parts))
    polygon_indices = polygon_indices[np.argsort(outline_areas[outline_indices[polygon_indices]], kind="stable")]
    area_runs = scan_polygons(parts[polygon_indices], height, width)
    area_intervals = _convert_to_intervals(area_runs, outline_indices[polygon_indices], frames, slices, image)

    stroke_indices = np.flatnonzero(~is_area & is_on_image)
    line_widths = np.array([outline.width for outline in outlines])[outline_indices[stroke_indices]]
    stroke_runs = _scan_strokes(parts[stroke_indices], line_widths, height, width)
    stroke_intervals = _convert_to_intervals(stroke_runs, outline_indices[stroke_indices], frames, slices, image)

    all_intervals = Intervals(
        np.concatenate([stroke_intervals.starts, area_intervals.starts]),
        np.concatenate([stroke_intervals.stops, area_intervals.stops]),
        np.concatenate([stroke_intervals.values, area_intervals.values]),
    )
    if not (all_intervals.stops > all_intervals.starts).any():
        raise InputError(_describe_bounds_mismatch(parts, frames, slices, image))

    class_ids, class_table = _assign_class_ids(outlines, class_table)
    object_ids = _assign_object_ids(outlines, np.unique(outline_indices[is_area]), frames, slices)
    labels = _create_labels(all_intervals, class_ids, image)
    objects = _create_labels(area_intervals, object_ids, image)
    return RasterisedOutlines(labels, objects, class_table)


def _scan_strokes(strokes: Geometries, line_widths: NDArray[np.float64], height: int, width: int) -> Runs:
    """Return the pixels of lines and points. A line wider than one pixel is filled as a polygon with flat caps."""
    wide_indices = np.flatnonzero(line_widths > 1)
    buffers = shapely.buffer(strokes[wide_indices], line_widths[wide_indices] / 2, cap_style="flat")
    polygons, buffer_indices = split_geometries(buffers)
    wide_runs = scan_polygons(polygons, height, width)
    wide_runs = wide_runs._replace(geometry_indices=wide_indices[buffer_indices[wide_runs.geometry_indices]])
    # The centre line of a wide line is omitted, because its last pixel lies beyond the flat cap.
    thin_runs = scan_lines_and_points(strokes, height, width)
    is_thin = ~np.isin(thin_runs.geometry_indices, wide_runs.geometry_indices)
    return Runs(*(np.concatenate([thin[is_thin], wide]) for thin, wide in zip(thin_runs, wide_runs, strict=True)))


def _convert_to_intervals(
    runs: Runs, outline_indices: NDArray[np.intp], frames: NDArray[np.int64], slices: NDArray[np.int64], image: Image
) -> Intervals:
    """Return `runs` as intervals of flat pixel indices, with the `outline_indices` of their geometries as values."""
    run_outlines = outline_indices[runs.geometry_indices]
    plane_indices = frames[run_outlines] * image.size("Z") + slices[run_outlines]
    row_starts = (plane_indices * image.size("Y") + runs.rows) * image.size("X")
    return Intervals(row_starts + runs.starts, row_starts + runs.stops, run_outlines)


def _create_labels(intervals: Intervals, ids: NDArray[np.integer], image: Image) -> RunLengthLabels:
    """Return labels that have `ids[value]` in each of `intervals`, with the smallest dtype that holds `ids`."""
    ids = ids.astype(np.min_scalar_type(ids.max(initial=0)))
    intervals = resolve_overlaps(intervals)
    return RunLengthLabels(image.label_shape, image.label_axes, intervals._replace(values=ids[intervals.values]))


def _assign_class_ids(outlines: Sequence[Outline], class_table: ClassTable) -> tuple[NDArray[np.integer], ClassTable]:
    """Return the class id of each outline, and `class_table` extended by the classes that it lacks."""
    names = dict(class_table.names)
    colours = dict(class_table.colours)
    ids_by_name = {name: class_id for class_id, name in reversed(names.items())}  # the lowest id of a repeated name
    unused_ids = (class_id for class_id in count(1) if class_id not in class_table.names)
    class_ids = []
    for outline in outlines:
        name = outline.class_name or DEFAULT_CLASS_NAME
        if name not in ids_by_name:
            ids_by_name[name] = next(unused_ids)
            names[ids_by_name[name]] = name
        class_id = ids_by_name[name]
        if outline.colour:
            colours.setdefault(class_id, outline.colour)
        class_ids.append(class_id)
    return np.array(class_ids), ClassTable.from_ids(names, names, colours)


def _assign_object_ids(
    outlines: Sequence[Outline], area_indices: NDArray[np.intp], frames: NDArray[np.int64], slices: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return consecutive object ids for the outlines at `area_indices`, and 0 for the others."""
    object_ids = np.zeros(len(outlines), np.int64)
    ids_by_key: dict[object, int] = {}
    copy_counts: Counter[tuple[int | None, int, int]] = Counter()
    areas = zip(area_indices.tolist(), frames[area_indices].tolist(), slices[area_indices].tolist(), strict=True)
    for index, frame, z in areas:
        stored_id = outlines[index].object_id
        # An outline duplicated in QuPath or Fiji keeps its stored id, but is a separate object.
        copy_counts[stored_id, frame, z] += 1
        key = index if stored_id is None else (stored_id, frame, copy_counts[stored_id, frame, z])
        object_ids[index] = ids_by_key.setdefault(key, len(ids_by_key) + 1)
    return object_ids


def _describe_bounds_mismatch(
    parts: Geometries, frames: NDArray[np.int64], slices: NDArray[np.int64], image: Image
) -> str:
    """Return an error message that compares the bounding box of the outlines with that of `image`."""
    left, top, right, bottom = shapely.total_bounds(parts)
    outline_bounds = f"x {left:.10g} to {right:.10g}, y {top:.10g} to {bottom:.10g}"
    image_bounds = f"x 0 to {image.size('X')}, y 0 to {image.size('Y')}"
    for axis, noun, indices in (("Z", "slices", slices), ("T", "frames", frames)):
        plane_count = image.size(axis)
        if plane_count > 1 or indices.any():
            outline_bounds += f", {noun} {indices.min()} to {indices.max()}"
            image_bounds += f", {noun} 0 to {plane_count - 1}"
    return f"The outlines cover no pixel of the image: they span {outline_bounds}, and the image spans {image_bounds}."
