"""Images that are too large to segment, or to paint on, as one array."""

import numpy as np
import pytest
import zarr

from napari_woperator.io import load_project
from napari_woperator.viewer import files
from tests.viewer.scenes import WIDE_IMAGE_SIZE, get_layer_names, make_stripes, start_live_training

FIRST_POSITION = (960, 960)
DISTANT_POSITION = (96 * 300, 96 * 200)


def move_camera(session, position):
    session.viewer.scene.camera.center = position
    session.viewer.scene.camera.zoom = 2
    session.wait()


def paint_both_classes(session, tile_origin):
    """Paint three dots of each class in the tile of `make_stripes` that starts at `tile_origin`."""
    layer = session.brush.layer
    *slice_index, y, x = tile_origin
    for class_id, x_offset in ((1, 24), (2, 72)):
        for y_offset in (20, 50, 80):
            layer.paint(layer.world_to_data((*slice_index, y + y_offset, x + x_offset)), class_id)
    session.wait()


def get_strokes(session):
    return session.project.active_image.annotation.strokes


def assert_matches_prediction(session, labels, region):
    assert set(np.unique(labels)) == {1, 2}
    expected = session.operator.predict(session.project.active_image.image.image, region=region)
    np.testing.assert_array_equal(labels, expected)


@pytest.fixture
def image_size():
    return WIDE_IMAGE_SIZE


@pytest.fixture
def wide_session(viewer, session, image_size):
    """A session in live mode with strokes at `FIRST_POSITION` of a very wide pyramid."""
    levels = [make_stripes((image_size, image_size)), np.zeros((600, 600), np.uint8)]
    viewer.add_image(levels, name="a", contrast_limits=(0, 255))
    start_live_training(session)
    move_camera(session, FIRST_POSITION)
    paint_both_classes(session, FIRST_POSITION)
    return session


def test_only_visible_pixels_are_segmented(viewer, wide_session):
    for y, x in [FIRST_POSITION, DISTANT_POSITION]:
        move_camera(wide_session, (y, x))
        preview = viewer.layers["a preview"]
        assert preview.data.shape == (301, 401)
        assert preview.translate.tolist() == [y - 150, x - 200]
        assert_matches_prediction(wide_session, preview.data, np.s_[y - 150 : y + 151, x - 200 : x + 201])


def test_patch_follows_the_view_and_retains_distant_strokes(viewer, wide_session):
    layer = viewer.layers["a strokes"]
    operator = wide_session.operator
    original_counts = get_strokes(wide_session).pixel_counts
    move_camera(wide_session, DISTANT_POSITION)
    assert not layer.data.any()
    assert wide_session.operator is operator
    layer.undo()  # This must have no effect, because the history refers to other pixels.
    paint_both_classes(wide_session, DISTANT_POSITION)
    expected_counts = {class_id: 2 * count for class_id, count in original_counts.items()}
    assert get_strokes(wide_session).pixel_counts == expected_counts
    assert layer.data.nbytes < 10**7
    move_camera(wide_session, FIRST_POSITION)
    assert [layer.get_value((980, 960 + x_offset), world=True) for x_offset in (24, 72)] == [1, 2]
    assert layer.mode == "paint"


def test_removing_a_class_erases_strokes_outside_the_patch(wide_session):
    move_camera(wide_session, DISTANT_POSITION)
    wide_session.brush.remove_class(2)
    wide_session.wait()
    assert list(get_strokes(wide_session).pixel_counts) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("image_size", [96 * 125])  # above MAX_IN_MEMORY_BYTES, but quick to copy when saving
def test_project_contains_strokes_outside_the_patch(viewer, wide_session, tmp_path):
    move_camera(wide_session, (96 * 55, 96 * 55))
    assert get_strokes(wide_session).indices.size
    assert not viewer.layers["a strokes"].data.any()
    files.save_project(wide_session, tmp_path / "a.wopproj")
    wide_session.wait()
    saved_strokes = load_project(tmp_path / "a.wopproj").entries[0].strokes
    assert sorted(saved_strokes.indices.T.tolist()) == get_strokes(wide_session).indices.T.tolist()


def test_deep_stack_allocates_only_chunks_with_strokes(viewer, session):
    viewer.add_image(make_stripes((5000, 480, 480)), name="a", metadata={"axes": "TYX"}, contrast_limits=(0, 255))
    start_live_training(session)
    viewer.dims.point = (4000, 0, 0)
    paint_both_classes(session, (4000, 0, 0))
    layer = viewer.layers["a strokes"]
    assert isinstance(layer.data, zarr.Array)
    assert layer.data.nchunks_initialized == 1
    viewer.dims.point = (17, 0, 0)
    session.wait()
    preview = viewer.layers["a preview"]
    assert preview.data.shape == (1, 480, 480)
    assert preview.translate[0] == 17
    assert_matches_prediction(session, preview.data, np.s_[17:18,])


def test_full_segmentation_of_a_wide_image_is_a_pyramid(viewer, live_session):
    image_layer = viewer.add_image([make_stripes((960, 96 * 184)), np.zeros((60, 1104), np.uint8)], name="a")
    live_session.brush.go_to([image_layer])
    move_camera(live_session, (480, 480))
    assert "a preview" in get_layer_names(viewer)
    live_session.apply(image_layer)
    live_session.wait()
    assert "a preview" not in get_layer_names(viewer)
    levels = viewer.layers["a segmentation"].data
    assert_matches_prediction(live_session, levels[0][:, -200:], np.s_[:, -200:])
    assert max(levels[-1].shape) <= 1024
    np.testing.assert_array_equal(levels[2][:], levels[0][::4, ::4])
