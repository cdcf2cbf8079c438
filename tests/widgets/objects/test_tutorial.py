"""The steps of docs/tutorial-objects.md in the real widgets, against the ground truth of the samples."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from napari.utils.color import ColorValue
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scipy import ndimage

from napari_woperator import compute
from napari_woperator.cell_samples import create_foci_sample, create_marker_sample, create_translocation_sample
from napari_woperator.widgets.demo import open_demo
from tests.widgets.driver import read_table_column

PIXEL_SIZE = 0.5
MAX_RATIO_ERROR = 0.15
"""The blurred margin of a cell lowers the mean of its cytoplasm. The true ratios differ by a factor of 5."""


def open_sample(driver, key):
    """Open the sample `key` in a window of 1366 x 768, train on its strokes, and return the Objects widget's form."""
    driver.viewer.window.resize(1366, 768)
    open_demo(driver.viewer, key)
    driver.open_widget("Train").objects_button.native.click()
    return driver.open_widget("Objects").object_form


def add_set(driver, form, name):
    driver.click_control(form.add_set_button)
    driver.type_text(form.set_form.name_field, name)


def toggle_item(driver, check_list, text):
    (item,) = check_list.findItems(text, Qt.MatchFlag.MatchContains)
    assert check_list.isVisible()
    check_list.setCurrentItem(item)
    QTest.keyClick(check_list, Qt.Key.Key_Space)
    driver.wait_until_idle()


def get_true_values(sample, table):
    """Return the true value of the nucleus at the centroid of each row, and check that each nucleus has one row."""
    nucleus_ids = sample.nuclei[tuple(np.rint(table[["y", "x"]].to_numpy() / PIXEL_SIZE).astype(int).T)]
    assert sorted(nucleus_ids) == list(range(1, len(sample.true_values) + 1))
    return sample.true_values[nucleus_ids - 1]


def get_nucleus_positions(sample, is_selected):
    """Return the world coordinates of the nuclei where `is_selected` is true."""
    nucleus_ids = np.flatnonzero(is_selected) + 1
    return PIXEL_SIZE * np.array(ndimage.center_of_mass(sample.nuclei > 0, sample.nuclei, nucleus_ids))


def save_from_export_tab(driver, form, button, set_dialog_path, path):
    driver.select_tab(form.tabs, "Export")
    set_dialog_path(path)
    driver.click_control(button)
    assert driver.session.error is None


@pytest.mark.slow
def test_nucleus_to_cytoplasm_ratio(viewer, driver, set_dialog_path, tmp_path):
    form = open_sample(driver, "translocation")
    add_set(driver, form, "nuclei")
    add_set(driver, form, "cells")
    driver.select_item(form.set_form.method_dropdown, "grown from nuclei")
    toggle_item(driver, form.set_form.class_list, "cytoplasm")
    driver.select_item(form.set_dropdown, "nuclei")
    driver.select_item(form.set_form.parent_dropdown, "cells")
    driver.click_control(form.measure_button)
    driver.select_item(form.set_dropdown, "cells")
    assert len(read_table_column(form.measurement_dock.table, "nuclei_intensity_ratio_reporter")) == 30

    assert driver.window.height() <= 768
    assert form.measure_button.native.visibleRegion().boundingRect() == form.measure_button.native.rect()
    assert form.tabs.visibleRegion().boundingRect().width() == form.tabs.width()

    save_from_export_tab(driver, form, form.export_form.save_table_button, set_dialog_path, tmp_path / "cells.csv")
    cells = pd.read_csv(tmp_path / "cells.csv")
    expected = get_true_values(create_translocation_sample(), cells)
    np.testing.assert_allclose(cells["nuclei_intensity_ratio_reporter"], expected, rtol=MAX_RATIO_ERROR)

    # A set that is added later is found without a further click, and does not replace the others.
    nuclei = viewer.layers["translocation nuclei"].data
    add_set(driver, form, "ring")
    driver.select_item(form.set_form.method_dropdown, "expanded from nuclei")
    driver.click_control(form.set_form.exclude_source_checkbox)
    distances = ndimage.distance_transform_edt(nuclei == 0, PIXEL_SIZE)
    np.testing.assert_array_equal(viewer.layers["translocation ring"].data > 0, (distances > 0) & (distances <= 2))
    assert viewer.layers["translocation nuclei"].data is nuclei
    driver.click_control(form.remove_set_button)
    assert "translocation ring" not in viewer.layers

    save_from_export_tab(driver, form, form.export_form.save_operator_button, set_dialog_path, tmp_path / "a.wop")
    new_sample = create_translocation_sample(seed=1)
    new_cells = pd.DataFrame(compute.run_analysis(compute.load(tmp_path / "a.wop"), new_sample.image).tables["cells"])
    expected = get_true_values(new_sample, new_cells)
    np.testing.assert_allclose(new_cells["nuclei_intensity_ratio_reporter"], expected, rtol=MAX_RATIO_ERROR)


def test_foci_in_each_nucleus(viewer, driver):
    form = open_sample(driver, "foci")
    add_set(driver, form, "nuclei")
    toggle_item(driver, form.set_form.class_list, "nucleus")
    driver.click_control(form.set_form.group_section.toggle_button)
    toggle_item(driver, form.set_form.group_list, "solidity")
    add_set(driver, form, "foci")
    driver.select_item(form.set_form.parent_dropdown, "nuclei")
    driver.click_control(form.measure_button)
    nuclei = viewer.layers["foci nuclei"].features
    np.testing.assert_array_equal(nuclei["foci_count"], get_true_values(create_foci_sample(), nuclei))
    assert nuclei["solidity"].min() > 0.9

    # Erasing a focus updates the table of its parent.
    foci_layer = viewer.layers["foci foci"]
    foci_layer.data_setitem(np.nonzero(foci_layer.data == 1), 0)
    driver.wait_until_idle()
    assert viewer.layers["foci nuclei"].features["foci_count"].sum() == nuclei["foci_count"].sum() - 1


@pytest.mark.slow
def test_percent_positive(viewer, driver, set_dialog_path, tmp_path):
    sample = create_marker_sample()
    form = open_sample(driver, "marker")
    kind_form = form.kind_form
    driver.click_control(form.measure_button)
    driver.select_tab(form.tabs, "Classify")
    driver.select_item(kind_form.rule_dropdown, "mean_intensity_Ki67")
    assert "12 positive (40.0%)" in kind_form.count_label.value
    driver.type_text(kind_form.threshold_field, "1000")
    assert "30 negative (100.0%)" in kind_form.count_label.value

    driver.select_item(kind_form.rule_dropdown, "clicks")
    viewer.reset_view()
    for kind_id, name, is_positive in [(1, "resting", False), (2, "cycling", True)]:
        driver.type_text(kind_form.rows[kind_id].name_field, name)
        driver.click_control(kind_form.rows[kind_id].click_button)
        for position in get_nucleus_positions(sample, sample.true_values == is_positive)[:3]:
            driver.drag_mouse(position)
    assert len(viewer.layers["marker objects clicks"].data) == 6
    assert "12 cycling (40.0%)" in kind_form.count_label.value
    assert "Ki67" in kind_form.feature_label.value
    layer = viewer.layers["marker objects"]
    table = layer.features
    np.testing.assert_array_equal(table["kind"] == "cycling", get_true_values(sample, table))
    kind_colours = compute.ClassTable.from_ids([1, 2]).colours
    expected_colours = [ColorValue(kind_colours[kind_id]) for kind_id in table["kind_id"]]
    np.testing.assert_allclose(layer.colormap.map(table["index"].to_numpy()), expected_colours)

    driver.click_control(kind_form.uncertain_button)
    centred_id = layer.get_value(viewer.scene.camera.center[-2:], world=True)
    clicked_ids = layer.data[tuple(viewer.layers["marker objects clicks"].data.astype(int).T)]
    assert centred_id == table.set_index("index").drop(clicked_ids)["kind_probability"].idxmin()

    save_from_export_tab(driver, form, form.export_form.export_objects_button, set_dialog_path, tmp_path / "a.geojson")
    outlines = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    assert [outline["properties"]["classification"]["name"] for outline in outlines] == table["kind"].tolist()

    input_directory = tmp_path / "images"
    input_directory.mkdir()
    metadata = {"axes": "CYX", "Channel": {"Name": ["DNA", "Ki67"]}, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(input_directory / "b.ome.tif", create_marker_sample(seed=1).image.data, metadata=metadata)
    batch_form = driver.open_batch_form()
    driver.type_text(batch_form.input_field.line_edit, str(input_directory))
    driver.click_control(batch_form.run_button)
    summary = pd.read_csv(input_directory / "segmented" / "summary.csv")
    assert summary.query("kind == 'cycling'")["object_fraction"].tolist() == pytest.approx([0.4])
