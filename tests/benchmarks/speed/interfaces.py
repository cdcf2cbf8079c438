"""Seconds for each operation through Python, the widgets and the command line, on a small and a large image.

xvfb-run -a -s "-screen 0 1600x1000x24" python -m tests.benchmarks.speed.interfaces
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import napari
import numpy as np
import tifffile
from napari.settings import get_settings
from qtpy.QtWidgets import QDialog, QFileDialog

from napari_woperator import io, samples
from napari_woperator.compute import Image, estimate_accuracy, measure_objects, train, warm_up_kernels
from napari_woperator.compute.objects.measurement import compute_measurements
from napari_woperator.io.outlines.writing import write_outlines
from tests.benchmarks.common import measure_seconds, print_head, print_row, tile_image
from tests.widgets.driver import ViewerDriver

from .subprocesses import CLI_ARGUMENTS

OBJECT_CLASS = 2


def make_colony_image(size):
    """Return the last frame of the colony sample, tiled to `size`, and strokes on the first tile."""
    sample = samples.colony()
    _, height, width = sample.strokes.shape
    strokes = np.zeros((size, size), np.uint8)
    strokes[:height, :width] = sample.strokes[-1]
    return tile_image(sample.image[-1], size, size), strokes


def benchmark_python(pixels, strokes, directory):
    image = Image(pixels, "YX")
    operator = train(pixels, strokes)
    objects = operator.predict_objects(image, OBJECT_CLASS)
    measurements = compute_measurements(objects, image, within=None, threads=None, progress=None)
    project = io.Project([io.ProjectEntry("cells", strokes, image)])
    return {
        "Train": measure_seconds(train, pixels, strokes),
        "Labels": measure_seconds(operator.predict, pixels),
        "Probabilities": measure_seconds(operator.predict_proba, pixels),
        "Estimate accuracy": measure_seconds(estimate_accuracy, pixels, strokes),
        "Objects and their table": measure_seconds(
            lambda: measure_objects(operator.predict_objects(image, OBJECT_CLASS), image)
        ),
        "Outlines": measure_seconds(
            write_outlines, directory / "a.geojson", objects, "YX", measurements, operator.class_table, OBJECT_CLASS
        ),
        "Save project": measure_seconds(io.save_project, directory / "a.wopproj", project),
    }


def benchmark_widgets(pixels, strokes, directory):
    """Time each click until all of its tasks have finished. Training also predicts labels; Apply repeats that."""
    viewer = napari.Viewer(show_welcome_screen=False)
    viewer.add_image(pixels, name="cells")
    viewer.add_labels(strokes, name="strokes")
    driver = ViewerDriver(viewer)
    train_widget = driver.open_widget("Train")
    driver.click_control(train_widget.live_checkbox)
    driver.select_item(train_widget.strokes_dropdown, "strokes")

    def time_click(control, file_name=""):
        def accept_dialog(dialog):
            dialog.selectFile(str(directory / file_name))
            return QDialog.DialogCode.Accepted

        with patch.object(QFileDialog, "exec", accept_dialog):
            start = time.perf_counter()
            driver.click_control(control)
        assert not driver.session.error, driver.session.error
        return time.perf_counter() - start

    durations = {}
    durations["Train"] = time_click(train_widget.train_button)
    durations["Probabilities"] = time_click(train_widget.map_checkboxes["probability"])
    driver.click_control(train_widget.map_checkboxes["probability"])
    durations["Estimate accuracy"] = time_click(train_widget.estimate_button)
    durations["Save project"] = time_click(train_widget.project_bar.save_button, "b.wopproj")
    apply_widget = driver.open_widget("Apply")
    durations["Labels"] = time_click(apply_widget.apply_button)
    object_form = driver.open_widget("Objects").object_form
    durations["Objects and their table"] = time_click(object_form.measure_button)
    driver.select_tab(object_form.tabs, "Export")
    durations["Outlines"] = time_click(object_form.export_form.export_objects_button, "b.geojson")
    viewer.close()
    return durations


def benchmark_commands(pixels, strokes, directory):
    """Each duration includes Python's start-up, and those of `apply` include predicting the labels."""
    tifffile.imwrite(directory / "image.tif", pixels)
    tifffile.imwrite(directory / "strokes.tif", strokes)

    def time_command(arguments):
        command = [sys.executable, *CLI_ARGUMENTS, *arguments.split()]
        return measure_seconds(lambda: subprocess.run(command, cwd=directory, check=True, capture_output=True))

    train_arguments = "train image.tif strokes.tif -o c.wop"
    apply_arguments = "apply c.wop image.tif -o out --overwrite"
    return {
        "Train": time_command(train_arguments),
        "Labels": time_command(apply_arguments),
        "Probabilities": time_command(f"{apply_arguments} --probabilities"),
        "Estimate accuracy": time_command(f"{train_arguments} --estimate"),
        "Objects and their table": time_command(f"{apply_arguments} --objects {OBJECT_CLASS}"),
        "Outlines": time_command(f"{apply_arguments} --objects {OBJECT_CLASS} --outlines geojson"),
    }


INTERFACES = {"Python": benchmark_python, "widgets": benchmark_widgets, "command": benchmark_commands}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 4096], help="the heights of the square images")
    sizes = parser.parse_args().sizes
    get_settings(None)
    warm_up_kernels()
    columns = {}
    for size in sizes:
        for title, benchmark_interface in INTERFACES.items():
            with tempfile.TemporaryDirectory() as directory:
                os.environ["WOPERATOR_RECOVERY"] = directory
                columns[f"{size}², {title}"] = benchmark_interface(*make_colony_image(size), Path(directory))
    print_head("Seconds", *columns)
    for operation in columns[f"{sizes[0]}², Python"]:
        cells = (f"{column[operation]:.2f}" if operation in column else "" for column in columns.values())
        print_row(operation, *cells)


if __name__ == "__main__":
    main()
