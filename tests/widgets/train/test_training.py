"""Painting strokes, editing classes and selecting layers in the Train widget."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QMessageBox

from napari_woperator import compute
from tests.viewer.scenes import WIDE_IMAGE_SIZE, assert_halves, get_layer_names, make_halves, make_stripes, make_strokes
from tests.widgets.driver import CONTROL, SHIFT, get_rendered_colours
from tests.widgets.train.assertions import assert_rendered_classes


def test_segmentation_updates_after_paint_erase_undo_and_redo(viewer, driver, train_widget):
    strokes_layer = viewer.layers["cells strokes"]
    first_row = train_widget.class_list.rows[1]
    assert get_layer_names(viewer) == ["cells", "cells segmentation", "cells window", "cells strokes"]
    assert viewer.layers.selection.active is strokes_layer
    assert strokes_layer.mode == "paint"
    assert_rendered_classes(driver, (1, 2), (90, 8), (90, 88))
    assert first_row.pixel_count_label.value == f"{np.count_nonzero(strokes_layer.data == 1)} px"

    driver.press_key(Qt.Key.Key_1, CONTROL)
    assert first_row.paint_button.text == "▶ 1"
    driver.drag_mouse((5, 5), (5, 30))
    expected = compute.train(make_halves(), strokes_layer.data).predict(make_halves())
    np.testing.assert_array_equal(viewer.layers["cells segmentation"].data, expected)

    driver.press_key(Qt.Key.Key_E)
    driver.drag_mouse((15, 72), (80, 72))
    assert "only one class" in train_widget.status_bar.message_label.value
    assert "cells segmentation (outdated)" in get_layer_names(viewer)
    driver.press_key(Qt.Key.Key_Z, CONTROL)
    np.testing.assert_array_equal(viewer.layers["cells segmentation"].data, expected)
    driver.press_key(Qt.Key.Key_Z, CONTROL | SHIFT)
    assert "cells segmentation (outdated)" in get_layer_names(viewer)


def test_classes_are_added_renamed_recoloured_and_removed(driver, train_widget, monkeypatch):
    session = driver.session
    class_list = train_widget.class_list
    driver.type_text(class_list.rows[2].name_field, "<b>=bright</b> & e")
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#ff0000"))
    driver.click_control(class_list.rows[2].colour_button)
    assert session.operator.names[2] == "<b>=bright</b> & e"
    assert session.operator.colours[2] == "#ff0000"
    assert driver.get_canvas_colours((30, 72)).tolist() == [[255, 0, 0]]
    assert_rendered_classes(driver, [2], (90, 88))

    driver.click_control(class_list.add_button)
    driver.drag_mouse((90, 30), (90, 60))
    assert session.operator.ids == (1, 2, 3)
    for reply, expected_ids in [(QMessageBox.StandardButton.No, (1, 2, 3)), (QMessageBox.StandardButton.Yes, (2, 3))]:
        monkeypatch.setattr(QMessageBox, "question", lambda *_, reply=reply: reply)
        driver.click_control(class_list.rows[1].remove_button)
        assert session.operator.ids == expected_ids
        assert tuple(class_list.rows) == expected_ids


def test_retraining_preserves_edited_segmentation(viewer, driver, train_widget):
    edited_layer = viewer.layers["cells segmentation"]
    viewer.layers.selection.active = edited_layer
    edited_layer.mode = "erase"
    driver.drag_mouse((5, 5), (5, 30))
    expected = edited_layer.data.copy()
    driver.click_control(train_widget.class_list.rows[1].paint_button)
    driver.drag_mouse((90, 5), (90, 30))
    assert edited_layer.name == "cells segmentation (edited)"
    assert edited_layer.data[5, 15] == 0
    np.testing.assert_array_equal(edited_layer.data, expected)
    assert_halves(viewer.layers["cells segmentation"].data)


def test_existing_labels_layers_are_validated_as_strokes(viewer, driver):
    transform = {"scale": (2, 1), "translate": (40, -10), "rotate": 90, "units": "um"}
    image_layer = viewer.add_image(make_halves(), name="cells", **transform)
    small_layer = viewer.add_labels(make_strokes(64), name="small", **transform)
    mask_layer = viewer.add_labels(np.where(make_halves() > 120, 255, 0).astype(np.uint8), name="mask", **transform)
    instances = np.arange(96 * 96, dtype=np.uint16).reshape(96, 96) % 300
    viewer.add_labels(instances, name="instances", visible=False, **transform)
    viewer.add_labels(make_strokes(ids=(7, 300), dtype=np.uint16), name="valid", **transform)
    widget = driver.open_widget("Train")
    viewer.reset_view()
    assert list(widget.class_list.rows) == [7, 300]
    small_layer.visible = False
    mask_layer.visible = False
    assert_rendered_classes(driver, (7, 300), image_layer.data_to_world((92, 8)), image_layer.data_to_world((92, 88)))

    for name, expected_text in [("small", "(64, 64)"), ("instances", "instance mask"), ("mask", "0 is a class")]:
        driver.select_item(widget.strokes_dropdown, name)
        assert expected_text in widget.status_bar.message_label.value
        assert_halves(viewer.layers["cells segmentation (outdated)"].data, (7, 300))
    driver.click_control(widget.method_form.advanced_section.toggle_button)
    driver.click_control(widget.method_form.zero_is_class_checkbox)
    assert_halves(viewer.layers["cells segmentation"].data, (0, 255))


def test_axes_channel_layers_and_pixel_size_are_selectable(viewer, driver):
    widget = driver.open_widget("Train")
    selector = widget.image_selector
    session = driver.session
    assert not widget.train_button.enabled
    viewer.add_image(np.stack([make_halves(seed=seed) for seed in range(3)]), name="cells")
    driver.wait_until_idle()
    assert "Name the axes" in widget.status_bar.message_label.value
    assert get_layer_names(viewer) == ["cells"]
    driver.select_item(selector.axes_dropdown, "ZYX")
    assert viewer.layers["cells strokes"].data.shape == (3, 96, 96)
    driver.select_item(selector.axes_dropdown, "CYX")
    viewer.layers["cells strokes"].data[1] = make_strokes()
    driver.click_control(widget.train_button)
    assert session.operator.channel_count == 3
    assert viewer.layers["cells segmentation"].data.shape == (96, 96)

    viewer.layers.clear()
    viewer.add_image(make_halves(), name="other")
    viewer.add_image(make_halves(seed=1), name="cells")
    driver.wait_until_idle()
    viewer.layers["cells strokes"].data = make_strokes()
    driver.click_control(selector.metadata_section.toggle_button)
    assert QColor("darkgray").name() in get_rendered_colours(selector.channel_list)  # the unchecked box's border
    selector.channel_list.item(0).setCheckState(Qt.CheckState.Checked)
    driver.wait_until_idle()
    driver.type_text(selector.pixel_size_field, "0.25")
    assert session.operator.channel_count == 2
    assert session.operator.spacing == (0.25, 0.25)
    assert {tuple(layer.scale) for layer in viewer.layers} == {(0.25, 0.25)}


def test_painting_on_large_image_previews_only_visible_region(viewer, driver):
    # If the coarse level were smaller than the canvas, napari would read and draw all of the first level.
    pyramid = [make_stripes((WIDE_IMAGE_SIZE, WIDE_IMAGE_SIZE)), np.zeros((1200, 1200), np.uint8)]
    viewer.add_image(pyramid, name="cells", contrast_limits=(0, 255))
    widget = driver.open_widget("Train")
    y = 96 * 300
    x = 96 * 10
    driver.drag_mouse((y, x), (y + 100, x))  # zoomed out, and outside the editable patch
    assert driver.session.project.active_image.annotation.strokes.pixel_counts[1] > 100
    driver.press_key(Qt.Key.Key_Z, CONTROL)
    assert widget.class_list.rows[1].pixel_count_label.value == "0 px"

    viewer.scene.camera.zoom = 3
    viewer.scene.camera.center = (y + 48, x + 48)
    driver.wait_until_idle()
    driver.drag_mouse((y + 10, x + 24), (y + 80, x + 24))
    driver.press_key(Qt.Key.Key_2, CONTROL)
    driver.drag_mouse((y + 10, x + 72), (y + 80, x + 72))
    positions = [(y + 90, x + 24), (y + 90, x + 72)]
    preview_layer = viewer.layers["cells preview"]
    assert [preview_layer.get_value(position, world=True) for position in positions] == [1, 2]
    assert preview_layer.data.size < 10**5
    (left_red, _, left_blue), (right_red, _, right_blue) = driver.get_canvas_colours(*positions)
    assert left_red - left_blue > 60
    assert right_blue - right_red > 60
    assert widget.segment_all_button.native.isVisible()
