"""The Objects widget with a marker assay and its negative control."""

import json

import numpy as np

from napari_woperator.compute import ClassTable
from napari_woperator.viewer.layers.colormaps import apply_kind_colours
from tests.viewer.scenes import make_halves


def make_two_objects(seed):
    """Return `make_halves` with a dark band that divides the bright half."""
    image = make_halves(seed=seed)
    image[10:30, 48:] = image[10:30, :48]
    return image


def test_widget_follows_active_image(viewer, driver):
    viewer.add_image(make_two_objects(0), name="cells", contrast_limits=(0, 255))
    strokes = np.zeros((96, 96), np.uint8)
    strokes[40:90, 20:24] = 1
    strokes[40:90, 70:74] = 2
    viewer.add_labels(strokes, name="cells strokes")
    train_widget = driver.open_widget("Train")
    form = driver.open_widget("Objects").object_form
    driver.click_control(form.measure_button)
    driver.select_tab(form.tabs, "Classify")
    driver.select_item(form.kind_form.rule_dropdown, "mean_intensity")
    driver.type_text(form.kind_form.threshold_field, "20")
    assert form.measurement_dock.column_dropdown.selected_value == "mean_intensity"

    viewer.add_image(make_two_objects(1), name="control", contrast_limits=(0, 255))
    driver.open_widget("Train")
    driver.select_item(train_widget.image_selector.image_dropdown, "control")
    assert form.segmentation_dropdown.selected_value.name == "control segmentation"

    driver.select_item(train_widget.image_selector.image_dropdown, "cells")
    assert form.segmentation_dropdown.selected_value.name == "cells segmentation"


def test_objects_stay_above_image_when_colormap_changes_texture_type(viewer, driver):
    for name in ("treated", "control"):
        viewer.add_image(np.zeros((20, 20), np.uint8), name=name)
    object_ids = np.arange(1, 401, dtype=np.uint32)  # More than 255 colours need a 16-bit texture.
    layer = viewer.add_labels(object_ids.reshape(20, 20), opacity=1)
    driver.process_events(50)
    apply_kind_colours(layer, object_ids, np.ones(400, int), ClassTable.from_ids([1], colours={1: "#ff0000"}))
    driver.process_events(50)
    assert driver.get_canvas_colours((10, 10)).tolist() == [[255, 0, 0]]


def test_geojson_has_current_class_name(driver, train_widget, set_dialog_path, tmp_path):
    form = driver.open_widget("Objects").object_form
    driver.click_control(form.measure_button)
    driver.open_widget("Train")
    driver.type_text(train_widget.class_list.rows[2].name_field, "tumour")

    driver.open_widget("Objects")
    driver.select_tab(form.tabs, "Export")
    set_dialog_path(tmp_path / "objects.geojson")
    driver.click_control(form.export_form.export_objects_button)
    features = json.loads((tmp_path / "objects.geojson").read_text())["features"]
    assert {feature["properties"]["classification"]["name"] for feature in features} == {"tumour"}
