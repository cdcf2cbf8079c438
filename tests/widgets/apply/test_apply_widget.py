"""Applying an operator to layers and to a directory in the Apply widget."""

import runpy

import numpy as np
import pandas as pd
import tifffile
from qtpy.QtWidgets import QApplication

from napari_woperator import compute
from tests.viewer.scenes import assert_halves, make_halves, make_strokes
from tests.widgets.driver import read_table_column


def test_operator_file_segments_layer_and_directory(viewer, driver, set_dialog_path, tmp_path):
    image = make_halves()
    operator = compute.train(image, make_strokes()).with_legend({2: "=bright"}, {1: "#ff0000", 2: "#0000ff"})
    operator.save(tmp_path / "a.wop")
    viewer.open(tmp_path / "a.wop", plugin="napari-woperator")
    driver.wait_until_idle()
    (widget,) = viewer.window.dock_widgets.values()
    assert driver.open_widget("Apply") is widget
    assert "=bright" in widget.summary_label.value

    viewer.add_image(np.dstack([image, image // 2, image // 3]), name="colour")
    driver.wait_until_idle()
    driver.click_control(widget.apply_button)
    assert "channel" in widget.status_bar.message_label.value
    viewer.layers.clear()
    viewer.add_image(make_halves(seed=1), name="new", scale=(0.5, 0.5), units="um")
    driver.wait_until_idle()
    driver.click_control(widget.apply_button)
    labels = viewer.layers["new segmentation"].data
    assert_halves(labels)
    assert driver.get_canvas_colours((20, 4), (20, 44)).argmax(axis=1).tolist() == [0, 2]  # red, then blue

    driver.click_control(widget.objects_button)
    object_form = driver.open_widget("Objects").object_form
    driver.select_tab(object_form.tabs, "Export")
    set_dialog_path(tmp_path / "labels")
    driver.click_control(object_form.export_form.export_labels_button)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "labels.tif"), labels)
    driver.select_tab(object_form.tabs, "Define")
    driver.click_control(object_form.filter_form.toggle_button)
    driver.type_text(object_form.filter_form.min_size_field, "500")
    driver.click_control(object_form.measure_button)
    assert read_table_column(object_form.measurement_dock.table, "object") == ["1"]
    set_dialog_path(tmp_path / "objects")
    driver.select_tab(object_form.tabs, "Export")
    driver.click_control(object_form.export_form.save_table_button)
    expected_area = np.count_nonzero(viewer.layers["new objects"].data) / 4
    assert pd.read_csv(tmp_path / "objects.csv")["area"].tolist() == [expected_area]

    batch_form = driver.open_batch_form()
    input_directory = tmp_path / "it's a directory"  # the script must quote this name
    input_directory.mkdir()
    tifffile.imwrite(input_directory / "good.tif", image)
    driver.type_text(batch_form.input_field.line_edit, str(input_directory))
    (input_directory / "bad.tif").write_text("no")
    driver.click_control(batch_form.run_button)
    output_directory = input_directory / "segmented"
    assert widget.status_bar.message_label.value == f"1 done, 1 failed. Results are in {output_directory}."
    assert read_table_column(batch_form.message_table, "file") == ["bad.tif"]
    output_path = output_directory / "good_segmentation.tif"
    np.testing.assert_array_equal(tifffile.imread(output_path), operator.predict(image))

    set_dialog_path(tmp_path / "for script")
    driver.click_control(batch_form.script_button)
    (input_directory / "bad.tif").unlink()
    output_path.unlink()
    (tmp_path / "script.py").write_text(QApplication.clipboard().text(), encoding="utf-8")
    runpy.run_path(tmp_path / "script.py")
    np.testing.assert_array_equal(tifffile.imread(output_path), operator.predict(image))


def test_batch_uses_frame_interval_and_filters_reject_empty_range(driver, train_widget, tmp_path):
    batch_form = driver.open_batch_form()
    driver.click_control(batch_form.reading_section.toggle_button)
    tifffile.imwrite(tmp_path / "a.tif", np.stack([make_halves()] * 2), imagej=True, metadata={"axes": "TYX"})
    driver.type_text(batch_form.input_field.line_edit, str(tmp_path))
    driver.type_text(batch_form.frame_interval_field, "90")
    driver.click_control(batch_form.run_button)
    assert pd.read_csv(tmp_path / "segmented" / "summary.csv")["time_s"].tolist() == [0, 0, 90, 90]

    widget = driver.open_widget("Objects")
    filter_form = widget.object_form.filter_form
    driver.click_control(filter_form.toggle_button)
    driver.type_text(filter_form.max_size_field, "10")
    driver.type_text(filter_form.min_size_field, "50")
    assert "must not exceed" in widget.status_bar.message_label.value
    assert filter_form.min_size_field.value == 0
