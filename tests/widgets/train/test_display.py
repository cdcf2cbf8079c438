"""How the segmentation, the probability maps and the window layer are rendered."""

import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_woperator import io
from napari_woperator.viewer import files
from napari_woperator.widgets.demo import open_demo
from tests.scenes import draw_ball_strokes, make_balls
from tests.viewer.scenes import get_layer_names, get_shapes_by_role, make_halves, make_strokes

BACKGROUND_POSITION = (35, 35)
OBJECT_POSITION = (16, 14)


def get_tint_flags(driver):
    """Return whether the grey image is tinted at a background pixel, and whether it is at an object pixel."""
    return (np.ptp(driver.get_canvas_colours(BACKGROUND_POSITION, OBJECT_POSITION), axis=1) > 20).tolist()


def interpolate_diagonal(corners, fraction):
    """Return the point at `fraction` of a rectangle's diagonal, from the first of its four `corners`."""
    start, _, end, _ = corners
    return (1 - fraction) * start + fraction * end


def test_background_is_transparent_and_key_cycles_overlay_mode(viewer, driver, tmp_path):
    image, truth = make_balls()
    viewer.add_image(image, name="a")
    viewer.add_labels(draw_ball_strokes(truth), name="a strokes", opacity=0)
    widget = driver.open_widget("Train")
    viewer.reset_view()
    segmentation_layer = viewer.layers["a segmentation"]
    rows = widget.class_list.rows
    assert [row.visible_checkbox.value for row in rows.values()] == [False, True]
    assert get_tint_flags(driver) == [False, True]
    files.export_labels(driver.session, segmentation_layer, tmp_path / "a.tif")
    driver.wait_until_idle()
    assert io.read_labels(tmp_path / "a.tif").colours == driver.session.operator.class_table.colours

    driver.click_control(rows[1].visible_checkbox)
    driver.click_control(rows[2].visible_checkbox)
    driver.drag_mouse((55, 30), (55, 36))
    assert get_tint_flags(driver) == [True, False]
    driver.click_control(rows[2].visible_checkbox)
    for mode, contour, is_tinted in [("outlines", 1, False), ("off", 0, False), ("filled", 0, True)]:
        driver.press_key(Qt.Key.Key_W)
        assert widget.overlay_dropdown.selected_value == mode
        assert segmentation_layer.contour == contour
        assert get_tint_flags(driver) == [is_tinted, is_tinted]


def test_maps_accuracy_and_window_are_displayed(viewer, driver, train_widget):
    checkboxes = train_widget.map_checkboxes
    colour_without_map = driver.get_canvas_colours((90, 88))
    driver.click_control(checkboxes["probability"])
    colour_with_map = driver.get_canvas_colours((90, 88))
    class_colour = 255 * viewer.layers["cells strokes"].get_color(2)[:3]
    assert np.abs(colour_with_map - class_colour).sum() < np.abs(colour_without_map - class_colour).sum() / 2
    driver.click_control(checkboxes["probability"])

    driver.click_control(checkboxes["uncertainty"])
    expected_names = ["cells", "cells segmentation", "cells window", "cells uncertainty", "cells strokes"]
    assert get_layer_names(viewer) == expected_names
    driver.click_control(train_widget.uncertainty_button)
    uncertainty = viewer.layers["cells uncertainty"].data
    y, x = map(round, viewer.scene.camera.center[-2:])
    assert uncertainty[max(y - 7, 0) : y + 8, max(x - 7, 0) : x + 8].mean() > uncertainty.mean()
    driver.click_control(checkboxes["uncertainty"])

    driver.click_control(train_widget.estimate_button)
    assert "not the accuracy on the whole image" in train_widget.accuracy_label.value
    assert train_widget.class_list.rows[1].recall_label.value == f"{driver.session.accuracy.evaluation.recall[1]:.0%}"

    driver.select_item(train_widget.method_form.method_dropdown, "Single window")
    driver.click_control(train_widget.zoom_button)
    (frame,) = get_shapes_by_role(viewer.layers["cells window"], "frame")
    square = get_shapes_by_role(viewer.layers["cells window"], "point")[0]
    frame_height, _ = np.ptp(frame, axis=0)
    assert 0.6 < frame_height * viewer.scene.camera.zoom / min(viewer.canvas.size) < 1
    square_colour = driver.get_canvas_colours(interpolate_diagonal(square, 0.3))
    frame_colour = driver.get_canvas_colours(interpolate_diagonal(frame, 0.01))
    assert square_colour.min() > frame_colour.max() + 30


@pytest.mark.parametrize("is_calibrated_before_training", [True, False])
def test_window_is_visible_on_calibrated_stack(viewer, driver, is_calibrated_before_training):
    calibration = {"scale": (2, 0.5, 0.5), "units": "um"} if is_calibrated_before_training else {}
    viewer.add_image(np.stack([make_halves()] * 7), name="cells", contrast_limits=(0, 255), **calibration)
    widget = driver.open_widget("Train")
    driver.select_item(widget.method_form.method_dropdown, "Single window")
    viewer.layers["cells strokes"].data = np.stack([make_strokes()] * 7)
    driver.wait_until_idle()
    if not is_calibrated_before_training:
        driver.click_control(widget.image_selector.metadata_section.toggle_button)
        driver.type_text(widget.image_selector.pixel_size_field, "2, 0.5")
    driver.click_control(widget.zoom_button)
    window_layer = viewer.layers["cells window"]
    square = get_shapes_by_role(window_layer, "point")[0]
    assert driver.get_canvas_colours(window_layer.data_to_world(interpolate_diagonal(square, 0.3))).min() > 90


def test_initial_view_contains_image_and_window(viewer, driver):
    open_demo(viewer, "textures")
    driver.open_widget("Train")
    driver.process_events(200)
    driver.wait_until_idle()
    card_corners = get_shapes_by_role(viewer.layers["textures window"], "card")[0]
    for corner in [(0, 0), (511, 511), *card_corners]:
        canvas_position = driver.to_canvas(corner)
        assert (canvas_position >= 0).all()
        assert (canvas_position <= viewer.canvas.size).all()
