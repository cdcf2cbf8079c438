"""GeoJSON as QuPath writes and interprets it."""

import json

import pytest
import shapely
from shapely import box

from napari_woperator.io.outlines import Outline, read_outlines, write_geojson
from tests.io.outlines.helpers import rasterise_on_shape, to_dense

RECTANGLE = {"type": "Polygon", "coordinates": [[[1, 2], [5, 2], [5, 5], [1, 5], [1, 2]]]}


def create_feature(geometry=RECTANGLE, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def read_json_content(directory, content, encoding="utf-8"):
    path = directory / "a.geojson"
    path.write_text(json.dumps(content), encoding)
    return read_outlines(path)


@pytest.mark.parametrize(
    "content",
    [
        RECTANGLE,
        create_feature(),
        [create_feature(), create_feature(None)],
        {"type": "FeatureCollection", "features": [create_feature()]},
    ],
)
def test_every_top_level_type_is_read(tmp_path, content):
    (outline,) = read_json_content(tmp_path, content, "utf-8-sig")
    assert outline.geometry.equals(box(1, 2, 5, 5))
    assert (outline.class_name, outline.z, outline.frame) == (None, None, None)


def test_classes_and_planes_of_old_and_new_qupath_versions(tmp_path):
    old_feature = create_feature(
        classification={"name": "Tumor", "colorRGB": -3670016}, measurements=[{"name": "a", "value": "NaN"}]
    )
    new_feature = create_feature(
        RECTANGLE | {"plane": {"c": -1, "z": 2, "t": 1}}, classification={"names": ["A", "B"], "color": [1, 2, 3]}
    )
    outlines = read_json_content(tmp_path, [old_feature, new_feature])
    actual = [(outline.class_name, outline.colour, outline.z, outline.frame) for outline in outlines]
    assert actual == [("Tumor", "#c80000", 0, 0), ("A: B", "#010203", 2, 1)]


def test_self_intersecting_and_overlapping_polygons_are_repaired(tmp_path):
    self_intersecting = {"type": "Polygon", "coordinates": [[[0, 0], [10, 10], [10, 0], [0, 10], [0, 0]]]}
    overlapping = shapely.geometry.mapping(shapely.MultiPolygon([box(0, 0, 4, 4), box(2, 0, 6, 4)]))
    outlines = read_json_content(tmp_path, [self_intersecting, overlapping])
    assert [outline.geometry.area for outline in outlines] == [50, 24]


def test_only_areas_of_geometry_collection_become_objects(tmp_path):
    point = {"type": "Point", "coordinates": [9.9, 7]}
    line = {"type": "LineString", "coordinates": [[0, 9.5], [3.5, 9.5]]}
    outlines = read_json_content(tmp_path, {"type": "GeometryCollection", "geometries": [RECTANGLE, point, line]})
    labels, objects, _ = rasterise_on_shape(outlines)
    assert labels.pixel_counts == {1: 17}
    assert objects.pixel_counts == {1: 12}
    assert to_dense(labels)[7, 9] == 1


def test_feature_without_plane_is_on_first_plane(tmp_path):
    outlines = read_json_content(tmp_path, [create_feature(classification={"name": "Tumor", "color": [200, 0, 0]})])
    labels = rasterise_on_shape(outlines, (3, 2, 16, 16), "TZYX").labels
    assert labels.pixel_counts == {1: 12}
    assert not labels.indices[:2].any()


def test_written_classification_always_has_colour(tmp_path):
    write_geojson(tmp_path / "a.geojson", [Outline(box(0, 0, 2, 2), "cell")])
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert len(feature["properties"]["classification"]["color"]) == 3
