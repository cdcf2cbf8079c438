"""Projects with so many images that only the active one has its layers in napari's list."""

import gc
from unittest.mock import patch

import numpy as np
import tifffile

from napari_woperator import compute, io
from napari_woperator.viewer import files
from tests.viewer.scenes import get_layer_names, make_halves, make_strokes
from tests.widgets.driver import read_table_rows


def test_all_images_are_listed_and_only_active_image_has_layers(viewer, driver, tmp_path):
    images = [make_halves(seed=seed) for seed in range(5)]
    for index, image in enumerate(images):
        tifffile.imwrite(tmp_path / f"{index}.tif", image)
    widget = driver.open_widget("Train")
    session = driver.session
    table = widget.image_list.table
    files.open_images(session, sorted(tmp_path.glob("*.tif")))
    driver.wait_until_idle()
    assert get_layer_names(viewer) == ["0", "0 strokes"]
    for index in range(4):
        viewer.layers[f"{index} strokes"].data = make_strokes()
        driver.click_control(widget.next_button)
    assert get_layer_names(viewer) == ["4", "4 segmentation", "4 window", "4 strokes"]
    count_texts = [f"{count:,}" for count in np.bincount(make_strokes().ravel())[1:]]
    assert read_table_rows(table) == [[str(index), *count_texts] for index in range(4)]
    expected_operator = compute.train(images[:4], [make_strokes()] * 4)
    assert session.operator.model.tables.tolist() == expected_operator.model.tables.tolist()

    with patch.object(gc, "collect", wraps=gc.collect) as collect:
        driver.click_table_row(table, 1)
    assert collect.call_count == 1  # napari's, for all four layers that are detached
    assert get_layer_names(viewer) == ["1", "1 segmentation", "1 window", "1 strokes"]
    assert all(layer.visible for layer in viewer.layers)
    driver.drag_mouse((90, 5), (90, 30))
    expected_strokes = viewer.layers["1 strokes"].data.copy()
    expected_rows = read_table_rows(table)
    assert expected_rows[1] != ["1", *count_texts]

    files.save_project(session, tmp_path / "a.wopproj")
    driver.wait_until_idle()
    files.open_project(session, tmp_path / "a.wopproj")
    driver.wait_until_idle()
    assert read_table_rows(table) == expected_rows
    assert len(widget.image_selector.image_dropdown.choices) == 5
    assert get_layer_names(viewer) == ["0", "0 segmentation", "0 window", "0 strokes"]
    driver.click_control(widget.next_button)
    np.testing.assert_array_equal(viewer.layers["1 strokes"].data, expected_strokes)


def test_images_that_were_never_active_remain_in_layer_list(viewer, driver):
    for index in range(6):
        viewer.add_image(make_halves(seed=index), name=str(index))
    widget = driver.open_widget("Train")
    for _ in range(3):
        driver.click_control(widget.next_button)
    assert get_layer_names(viewer) == ["2", "3", "4", "2 strokes"]
    dropdown = widget.image_selector.image_dropdown.native
    assert [dropdown.itemText(index) for index in range(6)] == list("012345")


def test_closing_session_autosaves_images_that_are_not_in_layer_list(viewer, driver, recovery):
    expected_images = {str(index): make_halves(seed=index) for index in range(4)}
    # Each image has different strokes, so that saving them with the wrong image fails.
    expected_strokes = {str(index): np.roll(make_strokes(), index, axis=1) for index in range(4)}
    for name, image in expected_images.items():
        viewer.add_image(image, name=name)
    widget = driver.open_widget("Train")
    for _ in expected_images:
        strokes_layer = viewer.layers.selection.active
        strokes_layer.data = expected_strokes[strokes_layer.name.removesuffix(" strokes")].copy()
        driver.click_control(widget.next_button)
    assert [name for name in expected_images if name in viewer.layers] == ["3"]

    viewer.layers.clear()  # the first step of `viewer.close`
    driver.session.close()
    assert get_layer_names(viewer) == []
    (project_path,) = recovery.glob("*/unsaved.wopproj")
    entries = io.load_project(project_path).entries
    assert sorted(entry.name for entry in entries) == list(expected_images)
    for entry in entries:
        np.testing.assert_array_equal(entry.image.data, expected_images[entry.name])
        np.testing.assert_array_equal(entry.strokes, expected_strokes[entry.name])
