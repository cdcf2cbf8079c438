"""Files with scenes, named channels and file sequences, in the Train and Apply widgets."""

import numpy as np
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from napari_woperator import io
from tests.io import vendors
from tests.viewer.scenes import assert_halves, get_layer_names, make_halves, make_strokes
from tests.widgets.driver import read_table_column


def make_two_channel_scene(seed=0):
    """Return an array of shape (1, 1, 2, 96, 96), in which only the second channel separates the classes."""
    return np.stack([make_halves(seed=9)[:, ::-1].T, make_halves(seed=seed)])[None, None]


def test_scene_and_channel_names_propagate_to_project_table_and_batch(viewer, driver, set_dialog_path, tmp_path):
    input_directory = tmp_path / "in"
    input_directory.mkdir()
    set_dialog_path(vendors.save_czi(input_directory / "a.czi", *map(make_two_channel_scene, range(3))))
    train_widget = driver.open_widget("Train")
    driver.click_control(train_widget.project_bar.add_images_button)
    scene_selector = train_widget.project_bar.scene_selector
    assert scene_selector.image_list.count() == 3
    assert get_layer_names(viewer) == []
    driver.click_control(scene_selector.toggle_all_button)
    scene_selector.image_list.item(1).setCheckState(Qt.CheckState.Checked)
    driver.click_control(scene_selector.add_button)
    assert get_layer_names(viewer) == ["a scene 2", "a scene 2 GFP", "a scene 2 strokes"]
    assert train_widget.image_selector.channel_names_field.value == "DAPI, GFP"
    assert train_widget.image_selector.pixel_size_field.value == "0.5, 0.25"
    viewer.layers["a scene 2 strokes"].data = make_strokes()
    driver.wait_until_idle()
    assert driver.session.operator.channel_names == ("DAPI", "GFP")

    set_dialog_path(tmp_path / "work")
    driver.click_control(train_widget.project_bar.save_button)
    (entry,) = io.load_project(tmp_path / "work.wopproj").entries
    assert entry.files == (input_directory / "a.czi",)
    assert entry.source.scene == "1"

    apply_widget = driver.open_widget("Apply")
    object_form = driver.open_widget("Objects").object_form
    driver.click_control(object_form.measure_button)
    column_names = list(viewer.layers["a scene 2 objects"].features)
    assert column_names[-4::2] == ["mean_intensity_DAPI", "mean_intensity_GFP"]
    set_dialog_path(tmp_path / "labels")
    driver.select_tab(object_form.tabs, "Export")
    driver.click_control(object_form.export_form.export_labels_button)
    driver.open_widget("Apply")
    assert io.read_image(tmp_path / "labels.tif").axis_calibrations["X"].start == 240

    vendors.save_czi(input_directory / "swapped.czi", make_two_channel_scene()[:, :, ::-1], names=("GFP", "DAPI"))
    (input_directory / "notes.txt").touch()
    batch_form = driver.open_batch_form()
    driver.type_text(batch_form.input_field.line_edit, str(input_directory))
    assert batch_form.listing_label.value == "4 images. Ignored 1 other file (1 .txt)."
    driver.click_control(batch_form.run_button)
    assert apply_widget.status_bar.message_label.value.startswith("4 done. Ignored 1 other file (1 .txt).")
    assert_halves(tifffile.imread(input_directory / "segmented" / "swapped_segmentation.tif"))


def test_pattern_groups_files_in_scene_selector_and_batch_preview(viewer, driver, tmp_path, monkeypatch):
    for seed, well in enumerate("ab"):
        for channel_number, plane in enumerate(make_two_channel_scene(seed)[0, 0], 1):
            tifffile.imwrite(tmp_path / f"{well}_c{channel_number}.tif", plane)
    selected_paths = [str(tmp_path / "a_c1.tif"), str(tmp_path / "a_c2.tif")]
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (selected_paths, ""))
    train_widget = driver.open_widget("Train")
    project_bar = train_widget.project_bar
    driver.click_control(project_bar.add_images_button)
    driver.type_text(project_bar.scene_selector.pattern_field, "_c{C}")
    driver.click_control(project_bar.scene_selector.add_button)
    viewer.layers["a strokes"].data = make_strokes()
    driver.click_control(train_widget.image_selector.metadata_section.toggle_button)
    driver.type_text(train_widget.image_selector.channel_names_field, "phase, nuclei")
    assert driver.session.operator.channel_names == ("phase", "nuclei")

    form = driver.open_batch_form()
    driver.type_text(form.input_field.line_edit, str(tmp_path))
    driver.type_text(form.pattern_field, "_c{C")
    assert "at most once" in form.listing_label.value
    driver.type_text(form.pattern_field, "_c{C}")
    assert read_table_column(form.image_table, "source") == [f"2 files (2 C) from {well}_c1.tif" for well in "ab"]
    assert not (tmp_path / "segmented").exists()
    driver.click_control(form.run_button)
    assert_halves(tifffile.imread(tmp_path / "segmented" / "b_segmentation.tif"))


def test_reader_opens_single_scene_and_shows_selector_for_several(viewer, driver, tmp_path):
    scene = make_two_channel_scene()
    viewer.open(vendors.save_czi(tmp_path / "a.czi", scene), plugin="napari-woperator")
    assert driver.open_widget("Train").image_selector.channel_names_field.value == "DAPI, GFP"
    viewer.open(vendors.save_czi(tmp_path / "b.czi", scene, scene), plugin="napari-woperator")
    assert driver.open_widget("Train").project_bar.scene_selector.image_list.count() == 2
