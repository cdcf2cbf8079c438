"""Grouping files, saving, restoring and closing in the Train widget."""

import tifffile

from napari_woperator import io
from napari_woperator.compute import Image, SingleWindow
from napari_woperator.io.project.recovery import RecoveryDirectory
from napari_woperator.viewer import files
from tests.viewer.scenes import make_halves, make_strokes


def test_channel_files_can_be_grouped(driver, tmp_path):
    paths = [tmp_path / "s1_DAPI.tif", tmp_path / "s1_GFP.tif"]
    for path in paths:
        tifffile.imwrite(path, make_halves())
    widget = driver.open_widget("Train")
    selector = widget.project_bar.scene_selector
    selector.open_paths(paths)
    driver.wait_until_idle()
    driver.type_text(selector.pattern_field, "_{C}")
    assert selector.message_label.value == "Add this image?"

    driver.session.project.update_settings(method=SingleWindow())
    driver.wait_until_idle()
    driver.click_control(widget.method_form.advanced_section.toggle_button)
    driver.type_text(widget.method_form.fields["mode_filters"], "None")
    assert driver.session.project.settings.method.mode_filters == ()
    driver.type_text(widget.method_form.fields["mode_filters"], "Auto")
    assert driver.session.project.settings.method.mode_filters == "auto"


def test_one_notice_restores_selected_project_and_name_is_asked_once(viewer, driver, set_dialog_path, tmp_path):
    for name in ("first", "second"):
        directory = RecoveryDirectory.create()
        directory.write(io.Project([io.ProjectEntry(name, make_strokes(), Image(make_halves(), "YX"))]))
        directory.release()
    project_bar = driver.open_widget("Train").project_bar
    (notice,) = project_bar.notices
    notice[1].native.setCurrentIndex(1)
    (expected_name,) = driver.session.autosave.recoverable_projects[1].image_names
    driver.click_control(notice.buttons["Restore"])
    assert expected_name in viewer.layers

    for name in ("work", "other"):
        set_dialog_path(tmp_path / name)
        driver.click_control(project_bar.save_button)
    assert (tmp_path / "work.previous.wopproj").exists()
    assert not (tmp_path / "other.wopproj").exists()
    driver.click_control(project_bar.save_as_button)
    assert (tmp_path / "other.wopproj").exists()


def test_closed_viewer_gets_no_detached_layers(viewer, driver, tmp_path):
    paths = [tmp_path / f"{index}.tif" for index in range(4)]
    for index, path in enumerate(paths):
        tifffile.imwrite(path, make_halves(seed=index))
    widget = driver.open_widget("Train")
    files.open_images(driver.session, paths)
    driver.wait_until_idle()
    driver.click_control(widget.next_button)
    viewer.close()
    driver.wait_until_idle()
    assert len(viewer.layers) == 0
