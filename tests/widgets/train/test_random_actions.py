"""Random sequences of painting, undoing, renaming, deleting and closing, without waiting for training."""

import random
import threading

import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_woperator import compute
from napari_woperator.viewer.model.results import ResultKey, ResultKind
from tests.viewer.scenes import make_halves
from tests.widgets.driver import CONTROL


class RandomActionRunner:
    """Performs random actions, and records the expected strokes after each one in `stroke_history`."""

    def __init__(self, driver, widget, seed):
        self.driver = driver
        self.viewer = driver.viewer
        self.widget = widget
        self.rng = random.Random(seed)
        self.image_layer = self.viewer.layers["cells"]
        self.strokes_layer = self.viewer.layers["cells strokes"]
        self.stroke_history = [self.strokes_layer.data.copy()]

    def paint_stroke(self):
        class_id = self.rng.choice([1, 2])
        y = self.rng.randrange(5, 90)
        x = self.rng.randrange(5, 30) + 50 * (class_id - 1)
        self.viewer.layers.selection.active = self.strokes_layer
        self.strokes_layer.selected_label = class_id
        self.driver.drag_mouse((y, x), (y, x + 8), wait=False)
        assert self.strokes_layer.data[y, x] == class_id
        if not np.array_equal(self.strokes_layer.data, self.stroke_history[-1]):
            self.stroke_history.append(self.strokes_layer.data.copy())

    def undo_stroke(self):
        if len(self.stroke_history) > 1:
            self.viewer.layers.selection.active = self.strokes_layer
            self.driver.press_key(Qt.Key.Key_Z, CONTROL, wait=False)
            self.stroke_history.pop()

    def rename_layer(self):
        name = f"name {self.rng.random():.3f}"
        self.rng.choice(list(self.viewer.layers)).name = name

    def delete_result_layer(self):
        result_layers = [layer for layer in self.viewer.layers if layer not in (self.image_layer, self.strokes_layer)]
        if result_layers:
            self.viewer.layers.remove(self.rng.choice(result_layers))

    def replace_image_layer(self):
        """Delete the image layer and add one with the same pixels, to which the strokes must be attached again."""
        self.viewer.layers.remove(self.image_layer)
        self.driver.process_events()
        self.image_layer = self.viewer.add_image(make_halves(), name=self.image_layer.name)
        self.driver.wait_until(lambda: self.driver.session.project.active_image)

    def reopen_widget(self):
        self.driver.close_widget(self.widget)
        self.driver.process_events()
        _, self.widget = self.viewer.window.add_plugin_dock_widget("napari-woperator", "Train")
        self.driver.process_events(50)

    def toggle_uncertainty(self):
        self.driver.click_control(self.widget.map_checkboxes["uncertainty"], wait=False)

    def run_actions(self, repeat_count):
        """Run `repeat_count` copies of the set of actions in random order, and check the strokes after each action."""
        actions = repeat_count * [
            *[self.paint_stroke] * 5,
            *[self.undo_stroke] * 2,
            self.rename_layer,
            self.delete_result_layer,
            self.replace_image_layer,
            self.reopen_widget,
            self.toggle_uncertainty,
        ]
        for action in self.rng.sample(actions, len(actions)):
            action()
            self.driver.process_events(self.rng.choice([0, 10, 60]))
            np.testing.assert_array_equal(self.strokes_layer.data, self.stroke_history[-1])


@pytest.mark.parametrize("seed", [0, 1])
def test_random_actions_preserve_strokes_and_leak_no_threads(viewer, driver, train_widget, seed):
    runner = RandomActionRunner(driver, train_widget, seed)
    runner.run_actions(repeat_count=2)
    runner.paint_stroke()
    driver.wait_until_idle()
    image = runner.image_layer.data
    expected = compute.train(image, runner.stroke_history[-1]).predict(image)
    actual = driver.session.result_layers.find_layer(ResultKey(runner.image_layer, ResultKind.SEGMENTATION)).data
    np.testing.assert_array_equal(actual, expected)

    runner.paint_stroke()
    viewer.close()
    driver.wait_until_idle()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("woperator")]
    np.testing.assert_array_equal(runner.strokes_layer.data, runner.stroke_history[-1])
