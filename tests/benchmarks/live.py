"""Live painting in a real viewer: `xvfb-run -a python -m tests.benchmarks.live` prints a Markdown table.

Strokes are mouse events. Latency runs from the release of the button to the new data being in the layer. napari's
drawing of the canvas comes after that, and takes far longer on a software renderer than on a graphics card.
"""

import os
import tempfile
import time
from collections import defaultdict
from functools import wraps
from pathlib import Path
from statistics import median
from unittest.mock import patch

import napari
import numpy as np
import zarr
from napari.components import LayerList
from napari.settings import get_settings
from qtpy.QtCore import QTimer

from napari_woperator import samples
from napari_woperator.viewer.controllers import preview
from napari_woperator.viewer.model.requests import TrainingRequest
from napari_woperator.viewer.scheduling.task_runner import TaskRunner
from tests.widgets.driver import ViewerDriver

VIEW_SIZE = 1024
LARGE_IMAGE_SIZE = 20_000
STROKE_COUNT = 15
IMAGE_COUNT = 30


class DurationRecorder:
    """Records the durations of calls in milliseconds, and the last end time in seconds, by name."""

    def __init__(self):
        self.durations = defaultdict(list)
        self.end_times = {}

    def wrap_function(self, name, function):
        @wraps(function)
        def call_and_record(*arguments, **options):
            start = time.perf_counter()
            result = function(*arguments, **options)
            self.end_times[name] = time.perf_counter()
            self.durations[name].append(1000 * (self.end_times[name] - start))
            return result

        return call_and_record

    def wrap_gui_callback(self, call):
        """Wrap `call` to record the duration of each event loop callback, excluding layer insertion."""

        def call_and_record(task_runner, callback):
            insertion_count = len(self.durations["add layer"])
            start = time.perf_counter()
            call(task_runner, callback)
            self.durations["hold"].append(
                1000 * (time.perf_counter() - start) - sum(self.durations["add layer"][insertion_count:])
            )

        return call_and_record


def start_interval_timer(recorder):
    """Start and return a 10 ms timer that records the intervals between its timeouts."""
    timer = QTimer(interval=10)
    timestamps = [time.perf_counter()]

    def record_interval():
        timestamps.append(time.perf_counter())
        recorder.durations["pause"].append(1000 * (timestamps[1] - timestamps.pop(0)))

    timer.timeout.connect(record_interval)
    timer.start()
    return timer


def create_scene():
    """Return an image and its ground truth, with two classes: brick, and the other textures."""
    sample = samples.textures()
    return np.tile(sample.image, (2, 2)), np.tile(np.minimum(sample.truth, 2), (2, 2))


def create_pyramid(tile, directory):
    levels = []
    for stride in (1, 4, 16):
        level_size = LARGE_IMAGE_SIZE // stride
        block = np.tile(tile[::stride, ::stride], (stride, stride))
        level = zarr.create_array(
            Path(directory, str(stride)), shape=(level_size, level_size), chunks=block.shape, dtype=tile.dtype
        )
        row = np.tile(block, (1, -(-level_size // VIEW_SIZE)))[:, :level_size]
        for top in range(0, level_size, VIEW_SIZE):
            level[top : top + VIEW_SIZE] = row[: level_size - top]
        levels.append(level)
    return levels


def measure_durations(data, truth, view_offset, extra_image_count=0):
    recorder = DurationRecorder()
    viewer = napari.Viewer(show_welcome_screen=False)
    driver = ViewerDriver(viewer)
    widget = driver.open_widget("Train")
    for index in range(1, extra_image_count + 1):
        driver.session.brush.go_to([viewer.add_image(np.roll(data, 33 * index, axis=0), contrast_limits=(0, 255))])
        viewer.layers.selection.active.data = create_strokes(np.roll(truth, 33 * index, axis=0), index)
        driver.wait_until_idle()
    driver.session.brush.go_to([viewer.add_image(data, contrast_limits=(0, 255))])
    height, width = viewer.canvas.size
    driver.window.resize(driver.window.width() + 700 - width, driver.window.height() + 700 - height)
    driver.process_events(300)
    viewer.scene.camera.center = (view_offset + VIEW_SIZE / 2,) * 2
    viewer.scene.camera.zoom = max(viewer.canvas.size) / VIEW_SIZE
    driver.wait_until_idle()
    timer = start_interval_timer(recorder)
    with (
        patch.object(TrainingRequest, "train", recorder.wrap_function("train", TrainingRequest.train)),
        patch.object(preview, "compute_step", recorder.wrap_function("predict", preview.compute_step)),
        patch.object(preview.Preview, "store_value", recorder.wrap_function("display", preview.Preview.store_value)),
        patch.object(LayerList, "insert", recorder.wrap_function("add layer", LayerList.insert)),
        patch.object(TaskRunner, "_run_callback", recorder.wrap_gui_callback(TaskRunner._run_callback)),
    ):
        paint_strokes(driver, truth, view_offset, recorder)
        for _ in range(3):
            measure_cancellation(
                driver, recorder, widget.estimate_button if view_offset == 0 else widget.segment_all_button
            )
    timer.stop()
    viewer.close()
    return recorder.durations


def paint_strokes(driver, truth, view_offset, recorder):
    """Paint 60-pixel strokes of alternating classes. The first two create the layers, so no latency is recorded."""
    rng = np.random.default_rng(0)
    for index in range(2 + STROKE_COUNT):
        label = 1 + index % 2
        y, x = sample_stroke_start(truth, label, rng)
        driver.session.brush.select_class(label)
        path = [(view_offset + y, view_offset + x + dx) for dx in range(0, 61, 20)]
        driver.start_drag(*path)
        driver.process_events(200)
        release_time = time.perf_counter()
        driver.release_mouse(path[-1])
        driver.wait_until_idle()
        if index >= 2:
            recorder.durations["latency"].append(1000 * (recorder.end_times["display"] - release_time))


def sample_stroke_start(truth, label, rng):
    while True:
        y, x = rng.integers(100, 860, 2)
        if (truth[y - 5 : y + 5, x - 5 : x + 65] == label).all():
            return y, x


def create_strokes(truth, seed):
    strokes = np.zeros_like(truth)
    rng = np.random.default_rng(seed)
    for label in (1, 2):
        y, x = sample_stroke_start(truth, label, rng)
        strokes[y - 2 : y + 3, x : x + 60] = label
    return strokes


def measure_cancellation(driver, recorder, button):
    driver.click_control(button, wait=False)
    driver.wait_until(driver.session.tasks.list_visible_tasks)
    driver.process_events(50)
    start = time.perf_counter()
    driver.session.cancel()
    driver.wait_until_idle()
    recorder.durations["cancel"].append(1000 * (time.perf_counter() - start))


TABLE_ROWS = [
    ("End of stroke to updated layer, median", "latency", median),
    ("  of which training", "train", median),
    ("  prediction", "predict", median),
    ("  putting it in the layer", "display", median),
    ("End of stroke to updated layer, longest", "latency", max),
    ("Longest hold of the GUI thread by the plugin", "hold", max),
    ("napari adding a layer (once for each), longest", "add layer", max),
    ("Longest pause of the event loop, drawing and compiling shaders included", "pause", max),
    ("Cancel to all workers ended, longest", "cancel", max),
]


def main():
    get_settings(None)  # neither read nor write the user's settings
    image, truth = create_scene()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["WOPERATOR_RECOVERY"] = directory
        results = {
            f"{VIEW_SIZE}² in memory": measure_durations(image, truth, 0),
            f"With {IMAGE_COUNT - 1} more painted": measure_durations(image, truth, 0, IMAGE_COUNT - 1),
            f"{LARGE_IMAGE_SIZE:,}² zarr, {VIEW_SIZE}² in view": measure_durations(
                create_pyramid(image, directory), truth, 9 * VIEW_SIZE
            ),
        }
    print(f"| Milliseconds | {' | '.join(results)} |\n|---|{'--:|' * len(results)}")
    for title, name, aggregate in TABLE_ROWS:
        cells = " | ".join(f"{aggregate(durations[name] or [0]):.0f}" for durations in results.values())
        print(f"| {title.replace('  ', '&emsp;')} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
