"""Writing outlines in each format and reading them back."""

import numpy as np
import pytest
import shapely
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from shapely import box

from napari_woperator.compute import ClassTable
from napari_woperator.io.outlines import Outline, read_outlines, write_geojson, write_rois
from tests.io.outlines.helpers import rasterise_on_shape, to_dense, trace_all_objects

WRITERS = {"a.geojson": write_geojson, "a.zip": write_rois}


def write_and_read(path, outlines):
    WRITERS[path.name](path, outlines)
    return read_outlines(path)


@seed(1)
@settings(max_examples=30, deadline=None, database=None)
@given(st.sampled_from(["YX", "XY", "ZYX", "TYX", "TZYX", "XZTY"]), st.integers(0, 999), st.floats(0.2, 0.9))
def test_objects_are_preserved(tmp_path_factory, axes, random_seed, density):
    shape = [9 if axis in "YX" else 2 for axis in axes]
    objects = np.random.default_rng(random_seed).choice([0, 1, 2], shape, p=[0.9 - density, density, 0.1])
    outlines = trace_all_objects(objects, axes)
    assert all(outline.geometry.is_valid for outline in outlines)
    # Rasterisation renumbers the objects, and separately for each frame.
    object_keys = dict.fromkeys((outline.object_id, outline.frame) for outline in outlines)
    original_ids = np.array([0, *(object_id for object_id, _ in object_keys)])
    for file_name in WRITERS:
        restored = write_and_read(tmp_path_factory.mktemp("round_trip") / file_name, outlines)
        result = rasterise_on_shape(restored, shape, axes)
        np.testing.assert_array_equal(to_dense(result.labels), objects > 0)
        np.testing.assert_array_equal(original_ids[to_dense(result.objects)], objects)
        assert result.class_table == ClassTable({1: "cell"}, {1: "#102030"})


@pytest.mark.parametrize("file_name", WRITERS)
@pytest.mark.parametrize("offset", [0, 32_765, 60_533, 65_533, 200_000])
def test_coordinates_beyond_16_bits_are_preserved(tmp_path, file_name, offset):
    shape = (300_000, 300_000)
    outlines = [
        Outline(box(offset, offset + 30, offset + 5, offset + 34)),
        Outline(box(offset, 0, offset + 5, 4) - box(offset + 1, 1, offset + 2, 2)),
        Outline(shapely.LineString([(offset + 0.5, 20.5), (offset + 9.5, 20.5)]), "line", width=3),
    ]
    labels = rasterise_on_shape(write_and_read(tmp_path / file_name, outlines), shape).labels
    assert labels.pixel_counts == {1: 39, 2: 27}
    assert labels.digest == rasterise_on_shape(outlines, shape).labels.digest


@pytest.mark.parametrize("file_name", WRITERS)
@pytest.mark.parametrize("text", ["007", "true", ' a: "b"\n\\u ', "../Zelle 🔬 核", "50%25"])
def test_names_are_preserved(tmp_path, file_name, text):
    (restored,) = write_and_read(tmp_path / file_name, [Outline(box(0, 0, 1, 1), text, name=text)])
    assert (restored.class_name, restored.name) == (text, text)


@pytest.mark.parametrize("file_name", WRITERS)
def test_failed_write_keeps_existing_file(tmp_path, file_name):
    def generate_then_fail():
        yield Outline(box(0, 0, 1, 1))
        raise RuntimeError

    path = tmp_path / file_name
    assert write_and_read(path, []) == []
    with pytest.raises(RuntimeError):
        WRITERS[file_name](path, generate_then_fail())
    assert read_outlines(path) == []
    assert list(tmp_path.iterdir()) == [path]
