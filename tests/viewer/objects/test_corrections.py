"""Live object sets, their correction with clicks and strokes, and their tables."""

import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from napari_woperator import compute, io
from napari_woperator.io.outlines import read_outlines
from napari_woperator.viewer import files
from napari_woperator.viewer.model.requests import DEFAULT_OBJECT_SET
from napari_woperator.viewer.objects import find_objects
from tests.scenes import count_matches, draw_ball_strokes, make_balls
from tests.viewer.scenes import get_layer_names, open_in_new_session, start_live_training

IMAGE, TRUTH = make_balls(pair_distance=1.85)
COMPONENTS = ndimage.label(TRUTH)[0]
"""The connected components of `TRUTH`, in which touching balls share an id."""
IDS_BY_COMPONENT = [np.unique(TRUTH[component == COMPONENTS]) for component in range(1, COMPONENTS.max() + 1)]
TOUCHING_PAIRS = [ids for ids in IDS_BY_COMPONENT if len(ids) == 2]


def get_centroid(object_id):
    return np.rint(ndimage.center_of_mass(object_id == TRUTH)).astype(int)


def draw_correction(session, tool, *vertices):
    """Draw a polyline through `vertices` with `tool`. A single vertex is a click."""
    if session.corrections.tool != tool:
        session.corrections.select_tool(tool)
    segments = zip(vertices, vertices[1:] or vertices, strict=False)
    points = np.vstack([np.linspace(start, end, 60) for start, end in segments])
    layer = session.corrections.layer
    layer.data_setitem(tuple(np.rint(points).astype(int).T), layer.selected_label)
    session.wait()


def get_example_labels(session, shape=TRUTH.shape):
    """Return the examples of the active image as a dense array of `shape`, from its origin."""
    return session.project.active_image.annotation.examples[tuple(slice(0, size) for size in shape)]


@pytest.fixture
def objects_layer(viewer, session):
    viewer.add_image(IMAGE, name="a")
    viewer.add_labels(draw_ball_strokes(TRUTH), name="strokes")
    start_live_training(session)
    find_objects(session, viewer.layers["a segmentation"], 2)
    session.wait()
    return viewer.layers["a objects"]


def test_objects_follow_strokes_and_filters(viewer, session, objects_layer):
    assert count_matches(objects_layer.data, TRUTH) == len(objects_layer.features) == TRUTH.max()
    viewer.layers["strokes"].data = np.array([0, 2, 1], np.uint8)[viewer.layers["strokes"].data]
    session.wait()
    assert objects_layer.name == "a objects"
    assert objects_layer.visible
    assert not viewer.layers["a segmentation"].visible
    assert objects_layer.data[0, 0] > 0
    assert objects_layer.features["pixels"].sum() == np.count_nonzero(objects_layer.data)

    session.project.update_filters(2, min_size=10**6)
    session.wait()
    assert objects_layer.data.max() == 0
    assert session.operator.filters[2].min_size == 10**6

    session.project.set_live_object_set(DEFAULT_OBJECT_SET, None)
    session.project.update_filters(2, min_size=0)
    session.wait()
    assert objects_layer.name == "a objects (outdated)"
    assert session.operator.filters == {}


def test_joining_two_pairs_joins_all_pairs(session, objects_layer):
    for first_id, second_id in TOUCHING_PAIRS[:2]:
        draw_correction(session, "join", get_centroid(first_id), get_centroid(second_id))
    assert count_matches(get_example_labels(session), COMPONENTS) == 2
    assert count_matches(objects_layer.data, COMPONENTS) == len(objects_layer.features) == COMPONENTS.max()


def test_split_and_accept_add_examples_and_undo_withdraws_one(viewer, session, objects_layer):
    first_id, second_id = TOUCHING_PAIRS[0]
    draw_correction(session, "join", get_centroid(first_id), get_centroid(second_id))
    midpoint = (get_centroid(first_id) + get_centroid(second_id)) / 2
    down = np.array([1, 0])
    draw_correction(session, "split", midpoint - 2 * down, midpoint + 2 * down)
    assert session.message == "Draw the line all the way across the object."
    draw_correction(session, "split", midpoint - 12 * down, midpoint + 12 * down)
    assert count_matches(get_example_labels(session), TRUTH) == 2

    digest = session.operator.digest
    draw_correction(session, "accept", get_centroid(TOUCHING_PAIRS[1][0]))
    assert count_matches(get_example_labels(session), TRUTH) == 3
    np.testing.assert_array_equal(viewer.layers["a examples"].data, get_example_labels(session))
    session.brush.select_class()
    viewer.layers["strokes"].undo()
    session.wait()
    assert session.operator.digest == digest
    assert "a examples" not in get_layer_names(viewer)


def test_drawn_outline_is_filled(session, objects_layer):
    square = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)])
    draw_correction(session, "draw", *(get_centroid(1) + 7 * square))
    assert np.count_nonzero(get_example_labels(session)) == 15**2


def test_saved_examples_and_filters_reproduce_the_operator(viewer, session, objects_layer, tmp_path):
    session.corrections.import_examples(viewer.add_labels(TRUTH * (TRUTH < 6)), 2)
    session.project.update_filters(2, drop_border=True)
    session.wait()
    files.save_project(session, tmp_path / "a.wopproj")
    session.wait()
    assert [label for label, each in session.operator.watershed_parameters.items() if each.seed_weight] == [2]
    new_session = open_in_new_session(tmp_path / "a.wopproj")
    assert new_session.operator.digest == session.operator.digest
    assert not new_session.project.is_unsaved

    project = io.load_project(tmp_path / "a.wopproj")
    io.pack_project(tmp_path / "packed.zip", project)
    shutil.unpack_archive(tmp_path / "packed.zip", tmp_path / "unpacked")
    (entry,) = io.load_project(next(tmp_path.glob("unpacked/**/*.wopproj"))).entries
    operator = compute.train(entry.image, entry.strokes, objects=entry.objects).with_all_filters(project.filters)
    assert operator.with_legend(project.names, project.colours).digest == session.operator.digest


def test_large_image_has_objects_in_view_until_it_is_measured_in_full(viewer, session, monkeypatch):
    monkeypatch.setattr("napari_woperator.compute.runtime.memory_limits.MAX_UNCOMPRESSED_PIXEL_COUNT", 100)
    viewer.add_image(da.from_array(np.stack([IMAGE] * 4)), name="a", axis_labels=("t", "y", "x"))
    viewer.add_labels(np.stack([draw_ball_strokes(TRUTH)] * 4), name="strokes")
    session.project.set_live_object_set(DEFAULT_OBJECT_SET, 2)
    viewer.dims.set_point(0, 2)
    start_live_training(session)
    assert count_matches(np.asarray(viewer.layers["a objects in view"].data)[0], TRUTH) == TRUTH.max()
    draw_correction(session, "accept", (2, *get_centroid(1)))
    assert set(session.project.active_image.annotation.examples.indices[0]) == {2}
    session.segmenter.segment_active_image()
    session.wait()
    find_objects(session, viewer.layers["a segmentation"], 2)
    session.wait()
    assert viewer.layers["a objects"].features.groupby("frame").size().tolist() == [TRUTH.max()] * 4
    assert "a objects in view" not in get_layer_names(viewer)


def test_region_limits_the_table_and_areas_and_follows_edits(viewer, session, objects_layer, tmp_path):
    full_table = objects_layer.features
    shapes = viewer.add_shapes([[(-0.5, -0.5), (119.5, 79.5)]], shape_type="rectangle")
    session.region.select_layer(shapes)
    files.save_areas(session, viewer.layers["a segmentation"], tmp_path / "areas.csv")
    session.wait()
    areas = pd.read_csv(tmp_path / "areas.csv")
    assert objects_layer.features["index"].tolist() == full_table.query("x < 80")["index"].tolist()
    assert areas["pixels"].sum() == 120 * 80
    assert areas["objects"][1] == len(objects_layer.features)

    shapes.add_ellipses([get_centroid(TOUCHING_PAIRS[-1][1]) + np.array([(-9, -9), (-9, 9), (9, 9), (9, -9)])])
    shapes.remove([0])
    session.wait()
    assert len(objects_layer.features) == 1

    session.region.select_layer(viewer.add_labels(COMPONENTS), COMPONENTS[tuple(get_centroid(TOUCHING_PAIRS[0][0]))])
    session.wait()
    assert len(objects_layer.features) == 2
    viewer.layers.pop()
    session.wait()
    assert len(objects_layer.features) == len(full_table)


@pytest.mark.slow
def test_objects_are_coloured_by_a_column(session, objects_layer):
    session.object_features.set_colour_column("x")
    ids_by_x = objects_layer.features.sort_values("x")["index"].to_numpy()
    leftmost_green, rightmost_green = objects_layer.colormap.map(ids_by_x[[0, -1]])[:, 1]
    assert leftmost_green < 0.1
    assert rightmost_green > 0.8


@pytest.mark.parametrize("file_name", ["out.geojson", "out.zip"])
def test_exported_objects_can_be_opened(viewer, session, objects_layer, tmp_path, file_name):
    files.export_objects(session, objects_layer, tmp_path / file_name)
    files.export_objects(session, objects_layer, tmp_path / "out.tif")
    session.wait()
    expected = objects_layer.data
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), expected)
    for _ in range(2):  # First on the image, then in an empty viewer.
        files.open_outlines(session, tmp_path / file_name)
        session.wait()
        actual = viewer.layers["out numbered"].data
        np.testing.assert_array_equal(actual, expected[: actual.shape[0], : actual.shape[1]])
        assert viewer.layers["out"].data.sum() == 2 * np.count_nonzero(expected)
        viewer.layers.clear()


LAYOUTS = {
    "channels last": (np.dstack([IMAGE] * 2), "YXC", (0,)),
    "channels first": (np.stack([IMAGE] * 2), "CYX", ()),
    "RGB": (np.dstack([IMAGE, IMAGE // 2, IMAGE // 3]), "YXS", ()),
    "wide": (da.from_array(np.pad(IMAGE, ((0, 4200), (0, 4200)), constant_values=40), 1024, name=False), "YX", ()),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_can_be_corrected_measured_and_exported(viewer, session, tmp_path, layout):
    data, axes, channel_index = LAYOUTS[layout]
    image_layer = viewer.add_image(data, name="a", rgb="S" in axes, contrast_limits=(0, 255))
    session.brush.activate_image([image_layer], axes.rstrip("S"))
    session.project.active_image.image.grid.centre_camera(viewer, (60, 80), 200)
    session.wait()
    strokes = session.brush.layer.data[:120, :160]
    strokes[:] = draw_ball_strokes(TRUTH).reshape(strokes.shape)
    session.set_live(True)
    session.project.set_live_object_set(DEFAULT_OBJECT_SET, 2)
    session.train()
    session.wait()
    draw_correction(session, "accept", (*get_centroid(1), *channel_index))
    assert count_matches(get_example_labels(session), TRUTH) == 1
    session.segmenter.segment_active_image()
    session.wait()
    find_objects(session, viewer.layers["a segmentation"], 2)
    session.wait()
    files.export_objects(session, viewer.layers["a objects"], tmp_path / "a.geojson")
    session.wait()
    assert session.message == "Saved a.geojson."
    assert len(viewer.layers["a objects"].features) == len(read_outlines(tmp_path / "a.geojson")) == TRUTH.max()
    viewer.layers.remove("a")
    session.wait()
    assert "a examples" not in get_layer_names(viewer)


def test_line_on_one_slice_splits_a_3d_object(viewer, session):
    image, truth = make_balls((24, 56, 80), radius=6)
    viewer.add_image(image, name="a", axis_labels=("z", "y", "x"))
    viewer.add_labels(draw_ball_strokes(truth), name="strokes")
    session.project.update_filters(2, split=False)
    session.project.set_live_object_set(DEFAULT_OBJECT_SET, 2)
    start_live_training(session)
    object_ids = viewer.layers["a objects"].data
    z, y, x = ndimage.center_of_mass(object_ids == object_ids[truth == 1].max())
    draw_correction(session, "split", (z, y - 8, x), (z, y + 8, x))
    assert count_matches(get_example_labels(session, truth.shape), truth) == 2
