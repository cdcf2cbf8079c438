"""Reading and writing GeoJSON in QuPath's dialect."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from ...compute import InputError
from ...compute.data import get_default_colour, to_hex, to_rgb
from ...compute.serialisation import write_atomically
from .outline import Outline, Points, require_finite

# These values are stored as measurements, because QuPath discards unknown properties.
_OBJECT_ID_MEASUREMENT = "Object number"
_LINE_WIDTH_MEASUREMENT = "Line width px"

_JsonObject = dict[str, Any]


def parse_geojson(content: bytes) -> list[Outline]:
    """Return the outlines in the `content` of a GeoJSON file, in file order. Invalid polygons are repaired."""
    outlines = list(_iter_outlines(json.loads(content)))  # for bytes, json.loads handles a byte-order mark
    if not any(map(_has_plane, outlines)):
        return outlines
    # QuPath omits the plane only where it is the first.
    return [outline if _has_plane(outline) else replace(outline, z=0, frame=0) for outline in outlines]


def write_geojson(path: str | os.PathLike[str], outlines: Iterable[Outline]) -> None:
    """Write outlines as a feature collection of QuPath detections.

    Parameters
    ----------
    path : path-like
        Replaced atomically.
    outlines : iterable of Outline
        Consumed one at a time, so a generator needs constant memory.
    """
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="ascii", newline="\n") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for outline in outlines:
            file.write(separator + _format_feature(outline))
            separator = ",\n"
        file.write("\n]}\n")


def _has_plane(outline: Outline) -> bool:
    return outline.z is not None or outline.frame is not None


def _iter_outlines(node: object) -> Iterator[Outline]:
    """Yield the outlines of a geometry, a feature with its children, a feature collection, or a list of these."""
    if isinstance(node, list):
        for item in node:
            yield from _iter_outlines(item)
        return
    if not isinstance(node, dict) or "type" not in node:
        raise InputError("it is JSON, but not GeoJSON.")
    if node["type"] == "FeatureCollection":
        yield from _iter_outlines(node["features"])
        return

    geometry_node = node
    properties: _JsonObject = {}
    if node["type"] == "Feature":
        geometry_node = node["geometry"]
        properties = node.get("properties") or {}
    if geometry_node:
        geometry = _parse_geometry(geometry_node)
        if not geometry.is_empty:
            plane = geometry_node.get("plane") or properties.get("plane") or {}
            yield _create_outline(geometry, plane, properties)
    yield from _iter_outlines(properties.get("childObjects") or [])


def _create_outline(geometry: shapely.Geometry, plane: _JsonObject, properties: _JsonObject) -> Outline:
    classification = properties.get("classification") or {}
    if isinstance(classification, list):
        classification = {"names": classification}
    elif not isinstance(classification, dict):
        classification = {"name": classification}
    class_name = classification.get("name")
    if classification.get("names"):  # a derived class, such as "Tumor: Positive"
        class_name = ": ".join(map(str, classification["names"]))

    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):  # before QuPath 0.4
        measurements = {item["name"]: item["value"] for item in measurements}
    return Outline(
        geometry,
        class_name=None if class_name in (None, "") else str(class_name),
        colour=_parse_colour(classification) or _parse_colour(properties),
        frame=_parse_index(plane.get("t")),
        z=_parse_index(plane.get("z")),
        object_id=_parse_index(measurements.get(_OBJECT_ID_MEASUREMENT)),
        name="" if properties.get("name") is None else str(properties["name"]),
        width=_parse_non_negative(measurements.get(_LINE_WIDTH_MEASUREMENT)) or 0.0,
        defaults_to_first_plane=True,
    )


def _parse_non_negative(value: float | str | None) -> float | None:
    """Return None unless `value` is finite and non-negative. QuPath writes "NaN" for a missing measurement."""
    if value is None or not 0 <= float(value) < np.inf:
        return None
    return float(value)


def _parse_index(value: float | str | None) -> int | None:
    if value is None or _parse_non_negative(value) is None:
        return None
    return int(value)


def _parse_colour(node: _JsonObject) -> str | None:
    value = node.get("color", node.get("colorRGB"))
    if isinstance(value, int):  # Java's signed ARGB
        return f"#{value & 0xFFFFFF:06x}"
    if isinstance(value, list) and len(value) >= 3:
        return to_hex(value[:3])
    return None


def _parse_geometry(node: _JsonObject) -> shapely.Geometry:
    match node["type"]:
        case "GeometryCollection":
            return shapely.GeometryCollection([_parse_geometry(part) for part in node["geometries"]])
        case "Polygon":
            return _repair_polygon(_parse_polygon(node["coordinates"]))
        case "MultiPolygon":
            return _repair_polygon(shapely.MultiPolygon([_parse_polygon(rings) for rings in node["coordinates"]]))
        case "LineString":
            points = _parse_points(node["coordinates"])
            return shapely.LineString(points) if len(points) > 1 else shapely.MultiPoint(points)
        case "MultiLineString":
            return shapely.MultiLineString([_parse_points(line) for line in node["coordinates"] if len(line) > 1])
        case "Point":
            return shapely.Point(_parse_points([node["coordinates"]])) if node["coordinates"] else shapely.Point()
        case "MultiPoint":
            return shapely.MultiPoint(_parse_points(node["coordinates"]))
    raise InputError(f"GeoJSON has no geometry of the type {node['type']!r}.")


def _parse_points(coordinates: list[list[float]]) -> Points:
    """Return x and y of `coordinates`, dropping any third value."""
    if not coordinates:
        return np.empty((0, 2))
    return require_finite(np.array(coordinates, float)[:, :2])


def _parse_polygon(rings: list[list[list[float]]]) -> shapely.Polygon:
    """Return the polygon with the shell `rings[0]`. Rings of fewer than three points are ignored."""
    if not rings or len(rings[0]) < 3:
        return shapely.Polygon()
    shell, *holes = rings
    return shapely.Polygon(_parse_points(shell), [_parse_points(hole) for hole in holes if len(hole) >= 3])


def _repair_polygon(polygon: shapely.Geometry) -> shapely.Geometry:
    if polygon.is_valid:
        return polygon
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _format_feature(outline: Outline) -> str:
    """Return the JSON text of one feature. Its geometry is formatted by GEOS."""
    geometry = shapely.to_geojson(outline.geometry)
    z = outline.position if outline.z is None else outline.z
    if z is not None or outline.frame is not None:
        plane = f'{{"c":-1,"z":{z or 0},"t":{outline.frame or 0}}}'
        geometry = f'{geometry.removesuffix("}")},"plane":{plane}}}'

    properties: _JsonObject = {"objectType": "detection"}
    if outline.name:
        properties["name"] = outline.name
    if outline.class_name:
        colour = outline.colour or get_default_colour(1)  # QuPath rejects a classification without a colour
        properties["classification"] = {"name": outline.class_name, "color": to_rgb(colour)}
    elif outline.colour:
        properties["color"] = to_rgb(outline.colour)
    measurements: dict[str, float] = {}
    if outline.object_id is not None:
        measurements[_OBJECT_ID_MEASUREMENT] = int(outline.object_id)
    if outline.width:
        measurements[_LINE_WIDTH_MEASUREMENT] = float(outline.width)
    measurements |= outline.measurements
    if measurements:
        properties["measurements"] = measurements
    return f'{{"type":"Feature","geometry":{geometry},"properties":{json.dumps(properties)}}}'
