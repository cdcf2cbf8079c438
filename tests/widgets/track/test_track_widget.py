"""The Track widget, including the tutorial in docs/tracking.md."""

import geff
import numpy as np
import pandas as pd
import pytest

from napari_woperator.compute import TrackingSettings, load
from tests.compute.tracking.simulation import draw_lineage
from tests.widgets.driver import get_rendered_colours


@pytest.fixture
def track_widget(viewer, driver):
    """The Track widget after tracking the masks of `draw_lineage`, as another tool would have made them."""
    objects, image = draw_lineage()
    viewer.add_image(image.data, name="cells", axis_labels=("t", "y", "x"))
    viewer.add_labels(objects, name="masks")
    widget = driver.open_widget("Track")
    viewer.reset_view()
    driver.click_control(widget.track_button)
    return widget


def click_objects(driver, *points):
    for frame, y, x in points:
        driver.viewer.dims.set_point(0, frame)
        driver.drag_mouse((y, x))


@pytest.mark.slow
def test_tutorial_gives_speeds_and_cycle_times(viewer, driver, set_dialog_path, tmp_path):
    viewer.open_sample("napari-woperator", "lineage")
    image_selector = driver.open_widget("Train").image_selector
    driver.click_control(image_selector.metadata_section.toggle_button)
    driver.type_text(image_selector.time_step_field, "3600")
    apply_widget = driver.open_widget("Apply")
    driver.click_control(apply_widget.object_form.measure_button)
    widget = driver.open_widget("Track")
    driver.click_control(widget.track_button)
    assert "Median cycle time: 16 h" in widget.summary_label.value
    assert len(viewer.layers["lineage tracks"].graph) >= 60
    driver.select_item(widget.plot_dropdown, "cycle_time")
    driver.wait_until(lambda: "#2f9be0" in get_rendered_colours(widget.plot_view))
    driver.select_item(widget.plot_dropdown, "area")
    driver.wait_until(lambda: "#2f9be0" not in get_rendered_colours(widget.plot_view))
    # SHOT
    set_dialog_path(tmp_path / "tracks.csv")
    driver.click_control(widget.save_tracks_button)
    table = pd.read_csv(tmp_path / "tracks.csv")
    assert table["cycle_time"].dropna().between(14 * 3600, 18 * 3600).all()
    assert table["mean_speed"].median() * 3600 == pytest.approx(2, abs=0.5)

    source, target = driver.session.tracker.result.tracks.links[0].reshape(2, 2)
    centroids = [np.argwhere(viewer.layers["lineage objects"].data[t] == i).mean(axis=0) for t, i in (source, target)]
    viewer.reset_view()
    driver.click_control(widget.tool_buttons["unlink"])
    click_objects(driver, (source[0], *centroids[0]), (target[0], *centroids[1]))
    previous_result = driver.session.tracker.result
    driver.session.project.update_settings(seed=1)
    driver.wait_until_idle()
    result = driver.session.tracker.get_current_result()
    assert result not in (None, previous_result)
    assert np.count_nonzero(result.tracks.links[:, 0] == 0) == 4  # of five nuclei, after retraining
    driver.session.operator_files.save_operator(tmp_path / "nuclei.wop")
    driver.wait_until_idle()
    assert load(tmp_path / "nuclei.wop").tracking == TrackingSettings(objects=2)


def test_masks_of_another_tool_are_displayed_and_exported(viewer, driver, track_widget, set_dialog_path, tmp_path):
    assert not driver.session.project.active_image.has_strokes
    assert viewer.layers["cells tracks"].graph == {3: [1], 4: [1], 5: [4], 6: [4]}
    assert np.asarray(viewer.layers["cells track ids"].data[13])[47, [24, 36]].tolist() == [5, 6]
    for button, name in [
        (track_widget.save_objects_button, "objects.csv"),
        (track_widget.export_ctc_button, "tracks.ctc"),
        (track_widget.export_geff_button, "tracks.geff"),
    ]:
        set_dialog_path(tmp_path / name)
        driver.click_control(button)
    assert pd.read_csv(tmp_path / "objects.csv")["track"].max() == 6
    assert len(np.loadtxt(tmp_path / "tracks.ctc/res_track.txt")) == 6
    assert geff.read(tmp_path / "tracks.geff", backend="networkx")[0].number_of_edges() == 40

    driver.click_control(track_widget.divisions_checkbox)
    driver.click_control(track_widget.track_button)
    assert viewer.layers["cells tracks"].graph == {}
    driver.click_control(track_widget.stop_button)
    assert [layer.name for layer in viewer.layers if layer.visible] == ["cells", "masks"]


def test_clicks_correct_tracks_and_are_kept_in_the_project(viewer, driver, track_widget, tmp_path):
    session = driver.session
    driver.click_control(track_widget.tool_buttons["link"])
    click_objects(driver, (3, 5, 5))
    assert session.message == "There is no object there."
    click_objects(driver, (3, 40, 30), (4, 33, 30))
    assert len(viewer.layers["cells tracks"].graph) == 2
    driver.click_control(track_widget.undo_button)
    assert len(viewer.layers["cells tracks"].graph) == 4
    driver.click_control(track_widget.tool_buttons["division"])
    click_objects(driver, (6, 30, 82), (7, 30, 84), (7, 33, 30))
    expected = viewer.layers["cells tracks"].graph
    assert len(expected) == 6
    assert session.project.is_unsaved

    session.project_files.save_project(tmp_path / "cells.wopproj")
    driver.wait_until_idle()
    viewer.layers.clear()
    session.project_files.open_project(tmp_path / "cells.wopproj")
    driver.wait_until_idle()
    assert not session.project.is_unsaved
    viewer.add_labels(draw_lineage()[0] * 7, name="other masks")
    driver.wait_until_idle()
    driver.click_control(track_widget.track_button)
    assert viewer.layers["cells tracks"].graph == expected
    assert track_widget.correction_label.value == "1 correction."


def test_doubtful_links_are_visited_in_order_of_confidence(viewer, driver, track_widget):
    tracks = driver.session.tracker.result.tracks
    order = np.argsort(tracks.confidences, kind="stable")
    for button, rank in [
        (track_widget.next_button, 0),
        (track_widget.next_button, 1),
        (track_widget.previous_button, 0),
    ]:
        driver.click_control(button)
        row = tracks.source_rows[order[rank]]
        assert driver.session.message.startswith(f"Link {rank + 1} of")
        assert viewer.dims.point[0] == tracks.frames[row]
        np.testing.assert_allclose(viewer.scene.camera.center[-2:], tracks.positions[row], atol=1)


def test_tracks_follow_edits_of_the_masks(viewer, driver, track_widget):
    viewer.layers["masks"].fill((6, 30, 82), 0)
    driver.wait_until_idle()
    assert [5, 2, 7, 2] in driver.session.tracker.get_current_result().tracks.links.tolist()
