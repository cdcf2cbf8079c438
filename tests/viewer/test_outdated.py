"""No outdated result is measured, saved or exported as if it were current."""

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_woperator import compute, io
from napari_woperator.viewer import files, segment
from napari_woperator.viewer.model.requests import TrainingRequest
from napari_woperator.viewer.objects import find_objects
from tests.viewer.scenes import assert_halves, get_layer_names, make_halves, make_strokes


@pytest.fixture
def objects_layer(viewer, live_session):
    find_objects(live_session, viewer.layers["cells segmentation"], 2)
    live_session.wait()
    return viewer.layers["cells objects"]


def save_and_read_table(session, layer, path):
    """Return the saved table of `layer`, or None if saving was refused."""
    files.save_table(session, layer, path)
    session.wait()
    return pd.read_csv(path) if path.exists() else None


def make_movie():
    return np.stack([make_halves(seed=seed) for seed in range(6)])


def test_undo_makes_results_current_again(viewer, live_session, objects_layer):
    live_session.set_live(False)
    original_names = get_layer_names(viewer)
    viewer.layers["strokes"].paint((5, 5), 1)
    live_session.wait()
    outdated_names = [f"cells {kind} (outdated)" for kind in ("segmentation", "window", "objects")]
    assert get_layer_names(viewer) == ["cells", *outdated_names, "strokes"]
    viewer.layers["strokes"].undo()
    live_session.wait()
    assert get_layer_names(viewer) == original_names
    assert not live_session.is_outdated


def paint_stroke(session):
    session.viewer.layers["strokes"].paint((5, 5), 1)


def write_strokes_in_place(session):
    session.viewer.layers["strokes"].data[5, 5] = 1


def write_pixels_in_place(session):
    session.viewer.layers["cells"].data[5, 5] = 255


def revert_stroke_on_hidden_layer(session):
    layer = session.viewer.layers["strokes"]
    session.set_live(True)
    layer.paint((5, 5), 1)
    layer.visible = False
    session.wait()
    session.set_live(False)
    layer.undo()


def set_seed(session):
    session.project.update_settings(seed=1)


def set_pixel_size(session):
    session.images.set_pixel_size((session.viewer.layers["cells"],), [0.5])


@pytest.mark.parametrize(
    "make_change",
    [
        paint_stroke,
        write_strokes_in_place,
        write_pixels_in_place,
        revert_stroke_on_hidden_layer,
        set_seed,
        set_pixel_size,
    ],
)
def test_commands_refuse_outdated_results(viewer, live_session, objects_layer, tmp_path, make_change):
    segmentation_layer = viewer.layers["cells segmentation"]
    other_layer = viewer.add_image(make_halves(seed=1), name="other")
    tifffile.imwrite(tmp_path / "in.tif", make_halves())
    live_session.set_live(False)
    make_change(live_session)
    for command in [
        lambda: files.export_labels(live_session, segmentation_layer, tmp_path / "a.tif"),
        lambda: files.save_table(live_session, objects_layer, tmp_path / "a.csv"),
        lambda: files.save_operator(live_session, tmp_path / "a.wop"),
        lambda: files.apply_to_directory(live_session, tmp_path, tmp_path / "out", io.BatchOptions()),
        lambda: find_objects(live_session, segmentation_layer, 1),
        lambda: live_session.apply(other_layer),
    ]:
        live_session.status.set_message("")
        command()
        live_session.wait()
        assert "outdated" in live_session.message
    assert [path.name for path in tmp_path.iterdir()] == ["in.tif"]
    assert "other segmentation" not in get_layer_names(viewer)


def test_saving_in_live_mode_waits_for_the_last_stroke(viewer, live_session, tmp_path):
    viewer.layers["strokes"].data = make_strokes(ids=(2, 1))
    files.export_labels(live_session, viewer.layers["cells segmentation"], tmp_path / "a.tif")
    files.save_operator(live_session, tmp_path / "a.wop")
    live_session.wait()
    assert_halves(tifffile.imread(tmp_path / "a.tif"), (2, 1))
    assert_halves(compute.load(tmp_path / "a.wop").predict(make_halves()), (2, 1))


def test_edited_result_is_transferred_to_the_user_and_can_be_exported(viewer, live_session, tmp_path):
    layer = viewer.layers["cells segmentation"]
    layer.paint((5, 5), 2)
    live_session.set_live(False)
    live_session.project.update_settings(seed=1)
    files.export_labels(live_session, layer, tmp_path / "a.tif")
    live_session.wait()
    assert layer.name == "cells segmentation (edited)"
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), layer.data)


def test_table_follows_edits_to_its_objects(live_session, objects_layer, tmp_path):
    (area,) = objects_layer.features["area"]
    objects_layer.data_setitem(np.nonzero(np.ones((4, 5))), 7)
    live_session.wait()
    assert objects_layer.features[["index", "area"]].to_numpy().tolist() == [[1, area], [7, 20]]
    objects_layer.undo()
    live_session.wait()
    assert objects_layer.features["index"].tolist() == [1]
    objects_layer.data[:10] = 0  # This emits no event.
    table = save_and_read_table(live_session, objects_layer, tmp_path / "a.csv")
    assert table["area"].tolist() == [np.count_nonzero(objects_layer.data)]


def test_editing_a_segmentation_outdates_its_objects(viewer, live_session, objects_layer, tmp_path):
    viewer.layers["cells segmentation"].paint((5, 5), 2)
    assert save_and_read_table(live_session, objects_layer, tmp_path / "a.csv") is None
    assert objects_layer.name == "cells objects (outdated)"
    viewer.layers["cells segmentation"].undo()
    assert len(save_and_read_table(live_session, objects_layer, tmp_path / "a.csv")) == 1


def test_apply_to_two_images_runs_both_tasks(viewer, live_session):
    for name in "bc":
        live_session.apply(viewer.add_image(make_halves(seed=1), name=name))
    live_session.wait()
    for name in "bc":
        assert_halves(viewer.layers[f"{name} segmentation"].data)


def test_operator_stays_current_after_its_images_are_closed(viewer, live_session):
    viewer.layers.clear()
    live_session.apply(viewer.add_image(make_halves(seed=1), name="b"))
    live_session.wait()
    assert_halves(viewer.layers["b segmentation"].data)


@pytest.mark.parametrize("frame_count", [3, 6])
def test_stack_without_axes_takes_those_of_the_operator(viewer, session, frame_count):
    segment(viewer, viewer.add_image(make_movie()), viewer.add_labels(np.stack([make_strokes()] * 6)), axes="TYX")
    session.apply(viewer.add_image(make_movie()[:frame_count], name="b"))
    session.wait()
    find_objects(session, viewer.layers["b segmentation"], 2, min_size=50)
    session.wait()
    assert viewer.layers["b objects"].features["frame"].tolist() == list(range(frame_count))


def test_stack_under_a_2d_operator_is_measured_only_with_explicit_axes(viewer, live_session):
    stack_layer = viewer.add_image(make_movie(), name="b")
    for axes, expected_text in [(None, "a volume or a movie?"), ("TYX", "6 objects."), ("ZYX", "1 objects.")]:
        live_session.apply(stack_layer, axes)
        live_session.wait()
        find_objects(live_session, viewer.layers["b segmentation"], 2, min_size=50)
        live_session.wait()
        assert expected_text in live_session.message
    assert "movie" not in live_session.message


def test_objects_in_an_assumed_volume_give_a_warning(viewer, session):
    segment(viewer, viewer.add_image(make_movie(), name="a"), viewer.add_labels(np.stack([make_strokes()] * 6)))
    find_objects(session, viewer.layers["a segmentation"], 2)
    session.wait()
    assert "if it is a movie, choose the axes TYX" in session.message


def test_programming_error_propagates_with_its_traceback(live_session, monkeypatch):
    def add_mismatched_arrays(*_):
        return np.zeros(2) + np.zeros(3)

    monkeypatch.setattr(TrainingRequest, "train", add_mismatched_arrays)
    live_session.train()
    with pytest.raises(ValueError, match="broadcast") as error_info:
        live_session.wait()
    assert error_info.traceback[-1].name == "add_mismatched_arrays"
    assert live_session.message == ""
