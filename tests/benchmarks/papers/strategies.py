"""Sub-window selection strategies: `python -m tests.benchmarks.papers.strategies TASKS_DIR` prints a Markdown table.

Each cell gives the pixel error rate on the test images, and the training time.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_woperator.compute import SingleWindow, TwoLevel, evaluate, train
from tests.benchmarks.common import list_tasks, print_head, print_row, read_task

from .table_one import read_nine_textures

WINDOW_SIZE = TwoLevel().size
METHODS = {
    **{f"Two levels, {name}": TwoLevel(windows=name) for name in ("entropy", "parity", "interaction", "random")},
    "One window, alpha 1": SingleWindow(size=WINDOW_SIZE, mode_filters=()),
    "One window, alpha auto": SingleWindow(size=WINDOW_SIZE, mode_filters=(), alpha="auto"),
}


def threshold_locally(image):
    """Compare each pixel with the mean of its 15 × 15 neighbourhood."""
    return image > ndimage.uniform_filter(image.astype(float), 15)


def read_binary_textures(tasks_directory):
    """Return the thresholded nine textures and their unseen mosaic, in the layout of `read_task`."""
    image, truth, mosaic, mosaic_truth = read_nine_textures(tasks_directory)
    return [threshold_locally(image)], [truth], [threshold_locally(mosaic)], [mosaic_truth]


def benchmark_method(method, images, labels, test_images, truths, seed_count):
    """Return a table cell with the mean error rate and the shortest training time."""
    errors = []
    durations = []
    for seed in range(seed_count):
        start = time.perf_counter()
        operator = train(images, labels, method=method, seed=seed)
        durations.append(time.perf_counter() - start)
        errors.append(evaluate([operator.predict(image) for image in test_images], truths).error)
    return f"{np.mean(errors):.4f} ({min(durations):.0f} s)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", default="", help="run the rows whose name contains this text")
    arguments = parser.parse_args()
    tasks = {directory.name: read_task(directory) for directory in list_tasks(arguments.tasks, "pairs")}
    tasks["binary textures"] = read_binary_textures(arguments.tasks)
    print_head("Method", *tasks)
    for name, method in METHODS.items():
        if arguments.only in name:
            print_row(name, *(benchmark_method(method, *task, arguments.seeds) for task in tasks.values()))


if __name__ == "__main__":
    main()
