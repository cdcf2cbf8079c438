"""Progress, cancellation and errors of tasks, and input that arrives while they run."""

import sys
import threading

from napari_woperator import compute
from napari_woperator.viewer.model.prediction import Prediction
from napari_woperator.viewer.model.requests import TrainingRequest
from tests.viewer.scenes import TrainingBlocker, assert_halves, get_layer_names, make_halves
from tests.widgets.driver import TIMEOUT_SECONDS


def wait_until_training_blocks(driver, train_widget):
    """Wait until the status bar displays the 50% that a cancellable `TrainingBlocker` reports."""
    driver.wait_until(lambda: train_widget.status_bar.task_rows[0].progress_bar.value == 50)


def test_training_can_be_cancelled_and_restarts_when_image_changes(viewer, driver, train_widget, monkeypatch):
    original_operator = driver.session.operator
    blocker = TrainingBlocker(monkeypatch)
    driver.drag_mouse((5, 60), (5, 90), wait=False)
    wait_until_training_blocks(driver, train_widget)
    task_row = train_widget.status_bar.task_rows[0]
    assert task_row.title_label.value == "Training…"
    driver.click_control(task_row.cancel_button)
    assert driver.session.operator is original_operator
    assert "cells segmentation (outdated)" in get_layer_names(viewer)

    driver.click_control(train_widget.train_button, wait=False)
    wait_until_training_blocks(driver, train_widget)
    viewer.layers["cells"].name = "renamed"
    viewer.layers["renamed"].data = make_halves()[:, ::-1].copy()
    blocker.release()
    driver.wait_until_idle()
    assert_halves(viewer.layers["renamed segmentation"].data)
    assert_halves(driver.session.operator.predict(make_halves()), (2, 1))
    assert train_widget.image_selector.image_dropdown.native.currentText().startswith("renamed")


def test_deleting_strokes_layer_during_training_marks_result_outdated(viewer, driver, train_widget, monkeypatch):
    blocker = TrainingBlocker(monkeypatch, cancellable=False)
    original_labels = viewer.layers["cells segmentation"].data
    driver.drag_mouse((5, 60), (5, 90), wait=False)
    driver.wait_until(blocker.started.is_set)
    viewer.layers.remove("cells strokes")
    blocker.release()
    driver.wait_until_idle()
    assert viewer.layers["cells segmentation (outdated)"].data is original_labels
    assert "no strokes" in train_widget.status_bar.message_label.value
    driver.click_control(train_widget.class_list.rows[1].paint_button)
    assert viewer.layers.selection.active.name == "cells strokes"


def test_first_result_does_not_interrupt_stroke(viewer, driver, monkeypatch):
    viewer.add_image(make_halves(), name="cells")
    widget = driver.open_widget("Train")
    blocker = TrainingBlocker(monkeypatch)
    driver.drag_mouse((15, 24), (80, 24), wait=False)
    driver.click_control(widget.class_list.rows[2].paint_button, wait=False)
    driver.drag_mouse((15, 72), (80, 72), wait=False)
    wait_until_training_blocks(driver, widget)

    driver.start_drag((90, 55), (90, 65))
    blocker.release()
    driver.wait_until(lambda: "cells window" in viewer.layers)
    driver.move_mouse((90, 90))
    driver.process_events(20)
    driver.release_mouse((90, 90))
    driver.wait_until_idle()
    assert (viewer.layers["cells strokes"].data[90, 55:90] == 2).all()
    assert not driver.session.is_outdated


def test_kernels_compile_in_background_with_progress_row(viewer, driver, monkeypatch):
    is_compiled = threading.Event()
    monkeypatch.setattr(compute, "warm_up_kernels", lambda: is_compiled.wait(TIMEOUT_SECONDS))
    viewer.add_image(make_halves(), name="cells")
    _, widget = viewer.window.add_plugin_dock_widget("napari-woperator", "Train")
    driver.wait_until(lambda: widget.status_bar.task_rows[0].title_label.value.startswith("Preparing"))
    assert viewer.layers.selection.active.mode == "paint"
    is_compiled.set()
    driver.wait_until_idle()
    assert "paint" in widget.status_bar.message_label.value


def test_cancel_button_and_closing_widget_do_not_cancel_other_tasks(viewer, driver, train_widget, monkeypatch):
    predict_pyramid = Prediction.predict_pyramid
    is_released = threading.Event()

    def predict_after_release(prediction, progress):
        while not is_released.wait(0.005):
            progress(0.5)
        return predict_pyramid(prediction, progress)

    monkeypatch.setattr(Prediction, "predict_pyramid", predict_after_release)
    apply_widget = driver.open_widget("Apply")
    image_dropdown = apply_widget.image_selector.image_dropdown.native
    for name in "bcd":
        viewer.add_image(make_halves(seed=1), name=name)
        driver.wait_until(lambda name=name: image_dropdown.currentText() == name)
        driver.click_control(apply_widget.apply_button, wait=False)
    task_rows = apply_widget.status_bar.task_rows
    driver.wait_until(lambda: [row.progress_bar.value for row in task_rows] == [50, 50, 50])
    assert task_rows[1].title_label.value == "Segmenting c…"
    driver.click_control(task_rows[1].cancel_button, wait=False)

    TrainingBlocker(monkeypatch)
    driver.session.train()
    wait_until_training_blocks(driver, train_widget)
    train_widget.status_bar.task_rows[0].cancel_button.native.click()
    driver.close_widget(train_widget)
    is_released.set()
    driver.wait_until_idle()
    assert [name for name in "bcd" if f"{name} segmentation" in get_layer_names(viewer)] == ["b", "d"]


def test_unexpected_exception_goes_to_excepthook_instead_of_status_bar(driver, train_widget, monkeypatch):
    def raise_value_error(*_):
        raise ValueError("a bug")

    reported_errors = []
    monkeypatch.setattr(sys, "excepthook", lambda _type, error, _traceback: reported_errors.append(error))
    monkeypatch.setattr(TrainingRequest, "train", raise_value_error)
    driver.click_control(train_widget.train_button)
    assert [type(error) for error in reported_errors] == [ValueError]
    assert "a bug" not in train_widget.status_bar.message_label.value
