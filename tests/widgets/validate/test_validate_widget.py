"""The Validate widget, operated by keys and buttons."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_woperator.compute import Image, train
from napari_woperator.io import run_batch
from napari_woperator.viewer.validation.point_preview import render_point_preview
from tests.viewer.scenes import make_halves, make_strokes
from tests.widgets.driver import read_table_column


@pytest.fixture(autouse=True)
def fix_sampling_seed(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda _: 0)


def press_key(driver, widget, key):
    QTest.keyClick(widget.point_view, key)
    driver.wait_until_idle()


def add_points(driver, widget, point_count):
    widget.count_field.value = point_count
    driver.click_control(widget.add_button)


def answer_from_screen(driver, widget, point_count):
    """Answer class 1 where the rendered pixel under the crosshair is dark, and class 2 where it is bright."""
    for _ in range(point_count):
        rendered = widget.point_view.grab().toImage()
        colour = rendered.pixelColor(rendered.width() // 2, rendered.height() // 2)
        assert colour.red() == colour.green() == colour.blue()  # no class colour
        press_key(driver, widget, Qt.Key.Key_2 if colour.red() > 128 else Qt.Key.Key_1)


def test_answers_give_estimates_and_survive_retraining_and_reopening(viewer, driver, train_widget, tmp_path):
    session = driver.session
    viewer.add_image(make_halves(seed=1), name="other")
    driver.wait_until_idle()
    operator = session.operator
    widget = driver.open_widget("Validate")
    add_points(driver, widget, 12)
    answer_from_screen(driver, widget, 10)
    assert widget.point_label.value.startswith("Point 11 of 12")
    assert widget.accuracy_label.value.startswith("Accuracy 100.0%")
    assert "10 points in 2 images" in widget.accuracy_label.value
    fractions = read_table_column(widget.table, "Corrected")
    assert [float(text.rstrip("%")) for text in fractions] == pytest.approx([50, 50], abs=2)
    assert "more answers" in widget.remaining_label.value
    assert session.operator is operator

    (strokes_layer,) = [layer for layer in viewer.layers if layer.name == "cells strokes"]
    driver.open_widget("Train")
    strokes_layer.data = make_strokes(ids=(2, 1))
    driver.wait_until_idle()
    assert not session.validation.has_predictions  # Painting does not wait for a covered widget.
    driver.open_widget("Validate")
    assert widget.accuracy_label.value.startswith("Accuracy 0.0%")
    assert read_table_column(widget.table, "Corrected") == fractions

    session.project_files.save_project(tmp_path / "a.wopproj")
    driver.wait_until_idle()
    answer_from_screen(driver, widget, 1)
    assert session.project.is_unsaved
    session.project_files.open_project(tmp_path / "a.wopproj")
    driver.wait_until_idle()
    assert "10 points in 2 images" in widget.accuracy_label.value

    (layer,) = [layer for layer in viewer.layers if layer.name.endswith("segmentation")]
    session.exports.save_areas(layer, tmp_path / "areas.csv")
    driver.wait_until_idle()
    assert pd.read_csv(tmp_path / "areas.csv")["validation_points"].tolist() == [10, 10]


def test_batch_answers_reach_summary_and_can_be_undone(driver, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_woperator.viewer.validation.computations._REPORT_DELAY_SECONDS", 0)
    tifffile.imwrite(tmp_path / "a.tif", make_halves(seed=1))
    run_batch(train(make_halves(), make_strokes()), tmp_path / "a.tif", tmp_path / "out")
    widget = driver.open_widget("Validate")
    assert not widget.add_button.enabled
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    driver.click_control(widget.batch_button)
    assert "no batch results" in driver.session.message

    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    driver.click_control(widget.batch_button)
    add_points(driver, widget, 6)
    answer_from_screen(driver, widget, 4)
    press_key(driver, widget, Qt.Key.Key_9)  # There is no ninth class.
    press_key(driver, widget, Qt.Key.Key_S)
    driver.click_control(widget.class_buttons.buttons[0])
    assert widget.point_view.placeholder == "All points are answered."
    press_key(driver, widget, Qt.Key.Key_Backspace)
    assert widget.point_label.value == "Point 6 of 6: a"
    summary = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert summary["validation_points"].tolist() == [4, 4]
    assert summary["validated_accuracy"].tolist() == pytest.approx([1, 1])

    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    driver.click_control(widget.clear_button)
    assert "validated_accuracy" not in pd.read_csv(tmp_path / "out" / "summary.csv")


def test_project_holds_batch_answers_for_same_inputs(driver, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_woperator.viewer.validation.computations._REPORT_DELAY_SECONDS", 0.1)
    session = driver.session
    operator = train(make_halves(), make_strokes())
    for seed, output_names in enumerate([("first", "second", "third"), ("other",)]):
        tifffile.imwrite(tmp_path / "a.tif", make_halves(seed=seed))
        for name in output_names:
            run_batch(operator, tmp_path / "a.tif", tmp_path / name)
        if not seed:
            widget = driver.open_widget("Validate")
            session.validation.select_batch(tmp_path / "first")
            driver.wait_until_idle()
            add_points(driver, widget, 6)
            for _ in range(6):
                session.validation.answer_point(1)
            session.validation.select_batch(None)

    for command in (session.project_files.save_project, session.project_files.open_project):
        command(tmp_path / "a.wopproj")
        driver.wait_until_idle()
        assert session.error is None

    def count_answers(output_name):
        session.validation.select_batch(tmp_path / output_name)
        driver.wait_until_idle()
        return session.validation.validation_set.sample.labelled_count

    assert count_answers("other") == 0  # It has the same file name, but other pixels.
    assert count_answers("second") == 6
    assert set(pd.read_csv(tmp_path / "second" / "summary.csv")["validation_points"]) == {6}
    session.validation.clear_points()
    assert count_answers("third") == 0


def test_preview_shows_requested_frame_and_slice():
    pixels = np.zeros((2, 3, 20, 1300), np.uint8)
    pixels[1, 2, 5, 1200] = 9
    position = {"T": 1, "Z": 1, "Y": 5, "X": 1200}
    assert not render_point_preview(Image(pixels, "TZYX"), position).pixels.any()
    preview = render_point_preview(Image(pixels, "TZYX"), position, slice_offset=4)
    assert (preview.slice_offset, preview.caption) == (1, "frame 1, slice 2")
    assert preview.pixels[preview.row, preview.column].tolist() == [255] * 3
