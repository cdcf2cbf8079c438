"""Entering and clearing the frame interval of a movie."""

import numpy as np
import tifffile

from napari_woperator import io
from napari_woperator.compute import Image
from napari_woperator.viewer import files
from napari_woperator.viewer.layers.factory import read_layers
from tests.viewer.scenes import make_halves, make_strokes


def train_on_movie(viewer, driver, path):
    """Open and annotate the three-frame movie at `path`. Return the Train widget, with its metadata expanded."""
    (layer,) = read_layers(io.ImageSource((path,), name="movie"))
    viewer.add_layer(layer)
    train_widget = driver.open_widget("Train")
    viewer.layers["movie strokes"].data = np.stack([make_strokes()] * 3)
    driver.wait_until_idle()
    driver.click_control(train_widget.image_selector.metadata_section.toggle_button)
    return train_widget


def get_frame_times(driver):
    return driver.session.project.active_image.image.image.frame_times


def test_frame_interval_is_used_in_table_and_saved_in_project(viewer, driver, set_dialog_path, tmp_path):
    tifffile.imwrite(tmp_path / "movie.tif", np.stack([make_halves()] * 3), imagej=True, metadata={"axes": "TYX"})
    train_widget = train_on_movie(viewer, driver, tmp_path / "movie.tif")
    field = train_widget.image_selector.time_step_field
    driver.type_text(field, "-1")
    assert "positive number of seconds" in train_widget.status_bar.message_label.value
    driver.type_text(field, "30")
    driver.click_control(driver.open_widget("Apply").object_form.measure_button)
    assert set(viewer.layers["movie objects"].features["time_s"]) == {0, 30, 60}

    driver.open_widget("Train")
    set_dialog_path(tmp_path / "work")
    driver.click_control(train_widget.project_bar.save_button)
    viewer.layers.clear()
    files.open_project(driver.session, tmp_path / "work.wopproj")
    driver.wait_until_idle()
    assert field.value == "30"
    driver.type_text(field, " ")
    assert get_frame_times(driver) is None


def test_clearing_frame_interval_restores_recorded_times(viewer, driver, tmp_path):
    movie = Image(np.stack([make_halves()] * 3), "TYX").with_frame_times([0, 1, 60])
    io.write_labels(tmp_path / "movie.tif", movie)
    field = train_on_movie(viewer, driver, tmp_path / "movie.tif").image_selector.time_step_field
    assert field.native.placeholderText() == "uneven, as recorded"
    driver.type_text(field, "5")
    assert get_frame_times(driver) == (0, 5, 10)
    driver.type_text(field, " ")
    assert get_frame_times(driver) == (0, 1, 60)
