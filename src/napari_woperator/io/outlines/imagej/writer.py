"""Writing a zip archive of ROIs for ImageJ's ROI Manager."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from ....compute.data import to_rgb
from ....compute.serialisation import write_atomically
from ..outline import AREA, LINE, POINT, Geometries, Outline, Points, split_geometries
from .properties import format_properties
from .shapes import PIXEL_CENTRE_OFFSET, PathCommand

_INT16_LIMIT = 2**15
"""Integer coordinates, their count and the stroke width are stored as int16."""

_MAX_ENTRY_STEM_LENGTH = 100
_INVALID_FILE_NAME_PATTERN = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.')


class _Utf16String(str):
    """A string whose length is its count of UTF-16 code units.

    roifile stores `len(name)` as that count, which would truncate a name that has characters above U+FFFF.
    """

    def __len__(self) -> int:
        return len(self.encode("utf-16-be")) // 2


def write_rois(path: str | os.PathLike[str], outlines: Iterable[Outline]) -> None:
    """Write outlines as a RoiSet archive.

    Parameters
    ----------
    path : path-like
        Replaced atomically.
    outlines : iterable of Outline
        Consumed one at a time. Repeated names get the suffixes "-2", "-3" and so on.
    """
    name_counts: dict[str, int] = {}
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for outline in outlines:
            for roi in _iter_rois(outline.geometry):
                name, entry_stem = _make_unique_name(outline.name or outline.class_name or "outline", name_counts)
                roi.name = _Utf16String(name)
                _set_attributes(roi, outline)
                archive.writestr(f"{entry_stem}.roi", roi.tobytes())


def _make_unique_name(name: str, name_counts: dict[str, int]) -> tuple[str, str]:
    """Return a ROI name and an entry stem that is unique regardless of case, and add the stem to `name_counts`."""
    entry_stem = _INVALID_FILE_NAME_PATTERN.sub("_", name)[:_MAX_ENTRY_STEM_LENGTH]
    key = entry_stem.lower()
    suffix = ""
    while key + suffix in name_counts:
        name_counts[key] += 1
        suffix = f"-{name_counts[key]}"
    name_counts[key + suffix] = 1
    return name + suffix, entry_stem + suffix


def _set_attributes(roi: ImagejRoi, outline: Outline) -> None:
    """Copy the class, colour, line width and plane of `outline` to `roi`."""
    roi.props = format_properties(outline)
    if outline.colour:
        roi.stroke_color = bytes((255, *to_rgb(outline.colour)))
    if roi.roitype == ROI_TYPE.POLYLINE:
        roi.stroke_width = min(int(outline.width), _INT16_LIMIT - 1)
        roi.float_stroke_width = outline.width
    z = _convert_to_one_based(outline.z)
    frame = _convert_to_one_based(outline.frame)
    roi.z_position = z
    # ImageJ discards `position` if a hyperstack position is set, and uses `t_position` only in a hyperstack, which
    # a single-channel 2D time series is not.
    if z and frame:
        roi.t_position = frame
    else:
        roi.position = z or frame or _convert_to_one_based(outline.position)


def _convert_to_one_based(index: int | None) -> int:
    """ImageJ counts positions from 1, and stores 0 for an unset one."""
    return 0 if index is None else index + 1


def _iter_rois(geometry: shapely.Geometry) -> Iterator[ImagejRoi]:
    """Yield one ROI for all areas of `geometry`, one for each line, and one for all points."""
    if isinstance(geometry, shapely.Polygon) and not shapely.get_num_interior_rings(geometry):
        vertices = shapely.get_coordinates(geometry)[:-1]  # the last vertex repeats the first
        if 0 < len(vertices) < _INT16_LIMIT:
            yield _create_vertex_roi(vertices, ROI_TYPE.POLYGON)
            return
    parts, _ = split_geometries(geometry)
    dimensions = shapely.get_dimensions(parts)
    if (dimensions == AREA).any():
        yield _create_composite_roi(parts[dimensions == AREA])
    for line in parts[dimensions == LINE]:
        yield _create_vertex_roi(shapely.get_coordinates(line) - PIXEL_CENTRE_OFFSET, ROI_TYPE.POLYLINE)
    if (dimensions == POINT).any():
        points = shapely.get_coordinates(parts[dimensions == POINT])
        yield _create_vertex_roi(points - PIXEL_CENTRE_OFFSET, ROI_TYPE.POINT)


def _create_bounding_roi(points: Points, roi_type: ROI_TYPE) -> ImagejRoi:
    """Return a ROI that has the bounding box of `points` and no coordinates."""
    left, top = np.floor(points.min(axis=0)).astype(int).tolist()
    right, bottom = np.ceil(points.max(axis=0)).astype(int).tolist()
    return ImagejRoi(roitype=roi_type, left=left, top=top, right=right, bottom=bottom)


def _create_vertex_roi(vertices: Points, roi_type: ROI_TYPE) -> ImagejRoi:
    """Return a polygon, polyline or point ROI, with float coordinates if int16 cannot represent `vertices`."""
    roi = _create_bounding_roi(vertices, roi_type)
    integer_vertices = vertices.astype(np.int32)
    roi.n_coordinates = len(vertices)
    roi.integer_coordinates = integer_vertices - np.array([roi.left, roi.top], np.int32)
    is_in_range = min(roi.left, roi.top) >= 0 and max(roi.right, roi.bottom) < _INT16_LIMIT
    if not is_in_range or (integer_vertices != vertices).any():
        roi.options = ROI_OPTIONS.SUB_PIXEL_RESOLUTION
        roi.subpixel_coordinates = vertices.astype(np.float32)  # exact for integers up to 2**24
    return roi


def _create_composite_roi(polygons: Geometries) -> ImagejRoi:
    """Return a ROI whose path consists of all rings of `polygons`."""
    points, ring_indices = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
    is_ring_start = np.diff(ring_indices, prepend=-1) > 0
    is_ring_end = np.roll(is_ring_start, -1)
    commands = np.select([is_ring_start, is_ring_end], [PathCommand.MOVE_TO, PathCommand.CLOSE], PathCommand.LINE_TO)
    path = np.column_stack([commands, points])
    is_stored = np.ones(path.shape, bool)
    is_stored[is_ring_end, 1:] = False  # CLOSE has no coordinates
    roi = _create_bounding_roi(points, ROI_TYPE.RECT)
    roi.multi_coordinates = path[is_stored].astype(np.float32)
    roi.shape_roi_size = len(roi.multi_coordinates)
    return roi
