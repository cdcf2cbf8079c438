"""Saving, reopening and recovering projects in the Train widget."""

import napari
import numpy as np
import tifffile
from qtpy.QtWidgets import QMessageBox

from napari_woperator import io
from tests.viewer.scenes import assert_halves, get_layer_names, make_halves
from tests.widgets.driver import ViewerDriver
from tests.widgets.train.assertions import assert_rendered_classes


def test_saved_project_reopens_through_reader(viewer, driver, train_widget, set_dialog_path, tmp_path):
    tifffile.imwrite(tmp_path / "second.tif", make_halves(seed=1))
    set_dialog_path(tmp_path / "second.tif")
    driver.click_control(train_widget.project_bar.add_images_button)
    driver.drag_mouse((15, 80), (80, 80))
    driver.click_control(train_widget.previous_button)
    assert viewer.layers.selection.active.name == "cells strokes"
    assert not viewer.layers["second"].visible
    expected_digest = driver.session.operator.digest
    set_dialog_path(tmp_path / "work")
    driver.click_control(train_widget.project_bar.save_button)
    assert train_widget.status_bar.message_label.value == "Saved work.wopproj."

    viewer.layers.clear()
    driver.close_widget(train_widget)
    viewer.open(tmp_path / "work.wopproj", plugin="napari-woperator")
    driver.wait_until_idle()
    assert not driver.session.is_outdated
    assert driver.session.operator.digest == expected_digest
    assert_rendered_classes(driver, (1, 2), (90, 8), (90, 88))


def test_next_viewer_restores_unsaved_strokes(viewer, driver, train_widget, set_dialog_path, tmp_path, recovery):
    assert train_widget.project_bar.summary_label.value == "● Unsaved strokes"
    driver.drag_mouse((5, 60), (5, 90), wait=False)
    expected_strokes = viewer.layers["cells strokes"].data.copy()
    viewer.close()
    driver.wait_until_idle()

    next_viewer = napari.Viewer(show_welcome_screen=False)
    next_driver = ViewerDriver(next_viewer)
    project_bar = next_driver.open_widget("Train").project_bar
    (notice,) = project_bar.notices
    assert notice.message_label.value.endswith("on “cells”.")
    next_driver.click_control(notice.buttons["Restore"])
    np.testing.assert_array_equal(next_viewer.layers["cells strokes"].data, expected_strokes)
    assert_halves(next_viewer.layers["cells segmentation"].data)

    set_dialog_path(tmp_path / "work")
    next_driver.click_control(project_bar.save_button)
    assert project_bar.summary_label.value == "work.wopproj is saved"
    assert len(project_bar.notices) == 0
    assert list(recovery.iterdir()) == []
    next_viewer.close()
    next_driver.wait_until_idle()


def test_notices_resolve_closed_moved_and_changed_images(
    viewer, driver, train_widget, set_dialog_path, tmp_path_factory, monkeypatch
):
    project_bar = train_widget.project_bar
    project_directory = tmp_path_factory.mktemp("project")
    other_directory = tmp_path_factory.mktemp("other")
    project_path = project_directory / "work.wopproj"
    original_path = project_directory / "b.tif"
    moved_path = other_directory / "b.tif"

    viewer.layers.remove("cells")
    driver.wait_until_idle()
    driver.click_control(project_bar.notices[0].buttons["Reopen"])
    assert get_layer_names(viewer)[-1] == "cells strokes"
    assert "cells segmentation" in get_layer_names(viewer)
    assert driver.get_canvas_colours((30, 72)).tolist() == [[0x00, 0x90, 0xE0]]

    tifffile.imwrite(original_path, make_halves(seed=1))
    set_dialog_path(original_path)
    driver.click_control(project_bar.add_images_button)
    driver.drag_mouse((15, 80), (80, 80))
    set_dialog_path(project_path)
    driver.click_control(project_bar.save_button)
    driver.click_control(project_bar.new_button)
    assert get_layer_names(viewer) == []

    original_path.unlink()
    tifffile.imwrite(moved_path, make_halves(seed=2))
    driver.click_control(project_bar.open_button)
    set_dialog_path(moved_path)
    driver.click_control(project_bar.notices[0].buttons["Locate…"])
    assert "has changed" in project_bar.notices[0].message_label.value
    driver.click_control(project_bar.notices[0].buttons["Use it anyway"])
    assert viewer.layers["b strokes"].data[30, 80] == 2

    viewer.layers.remove("cells")
    driver.wait_until_idle()
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    driver.click_control(project_bar.notices[0].buttons["Remove"])
    set_dialog_path(project_path)
    driver.click_control(project_bar.save_button)
    assert [entry.files for entry in io.load_project(project_path).entries] == [(moved_path,)]
    set_dialog_path(other_directory / "packed")
    driver.click_control(project_bar.pack_button)
    assert train_widget.status_bar.message_label.value == "Saved packed.zip."
