"""Speed and memory of each method beside scikit-image's forest: `python -m tests.benchmarks.speed.methods`.

One factor changes at a time, from a grey 2048 × 2048 image with two classes. Each row runs in a separate process.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.compute import METHODS, train
from tests.benchmarks.common import (
    Forest,
    convert_rss_to_megabytes,
    list_tasks,
    measure_seconds,
    print_head,
    print_row,
    read_task,
    tile_image,
)

from .subprocesses import measure_first_result

MAX_FOREST_PIXEL_COUNT = 2048**2
SMOOTHING_EXTREMES = {
    "multiscale": ({"smoothing": 0}, {"smoothing": 16}),
    "single-window": ({"mode_filters": ()}, {}),
}
"""The settings for minimum and maximum smoothing, by method name."""


class Case(NamedTuple):
    images: list
    labels: list
    test_image: np.ndarray
    axes: str

    @property
    def test_pixel_count(self):
        return np.prod([size for size, axis in zip(self.test_image.shape, self.axes, strict=True) if axis in "ZYX"])


class Performance(NamedTuple):
    """Rates are in Mpx/s. `peak_megabytes` covers training and the prediction of labels."""

    train_seconds: float
    label_rate: float
    peak_megabytes: float
    probability_rate: float | None = None
    smoothing_rates: tuple = ()


def make_texture_case(size=2048, class_count=2, channel_count=1, is_rgb=False):
    """Add a different intensity offset for each class to the texture sample. The classes are winding bands."""
    noise = np.random.default_rng(0).standard_normal((512, 512))
    field = ndimage.gaussian_filter(noise, 3 * class_count**0.5, mode="wrap")
    truth = np.digitize(field, np.quantile(field, np.arange(1, class_count) / class_count)).astype(np.uint8) + 1
    channels = [samples.textures(seed).image / 2 + truth * (120 / class_count) for seed in range(channel_count)]
    image = np.dstack(channels).astype(np.uint8).squeeze()
    axes = "YXS" if is_rgb else "YXC"[: image.ndim]
    return Case([image], [samples.draw_strokes(truth)], tile_image(image, size, size), axes)


def make_volume_case():
    """Return an isotropic volume of 64 × 256 × 256 voxels, with strokes on three slices."""
    rng = np.random.default_rng(0)
    truth = (ndimage.gaussian_filter(rng.standard_normal((64, 256, 256), np.float32), 4) > 0).astype(np.uint8) + 1
    image = (rng.integers(0, 128, truth.shape) + 60 * truth).astype(np.uint8)
    strokes = np.zeros_like(truth)
    strokes[16::16] = [samples.draw_strokes(plane, 500) for plane in truth[16::16]]
    return Case([image], [strokes], image, "ZYX")


def read_task_case(directory):
    images, labels, test_images, _ = read_task(directory)
    return Case(images, labels, tile_image(test_images[0], 2048, 2048), "YXS"[: test_images[0].ndim])


CASES = {
    "2048², grey, 2 classes": make_texture_case,
    "256²": partial(make_texture_case, size=256),
    "8192²": partial(make_texture_case, size=8192),
    "9 classes": partial(make_texture_case, class_count=9),
    "30 classes": partial(make_texture_case, class_count=30),
    "RGB": partial(make_texture_case, channel_count=3, is_rgb=True),
    "8 channels": partial(make_texture_case, channel_count=8),
    "3D, 64 × 256²": make_volume_case,
}


def get_peak_megabytes():
    return convert_rss_to_megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def benchmark_forest(make_case):
    """Return None above `MAX_FOREST_PIXEL_COUNT`. A volume is processed slice by slice."""
    case = make_case()
    if case.test_pixel_count > MAX_FOREST_PIXEL_COUNT:
        return None
    if "Z" in case.axes:
        train_forest = partial(Forest, case.images[0], case.labels[0])
        test_planes = case.test_image
    else:
        train_forest = partial(Forest, case.images, case.labels)
        test_planes = [case.test_image]
    forest = train_forest()
    rate = case.test_pixel_count / measure_seconds(lambda: [forest.predict(plane) for plane in test_planes]) / 1e6
    return Performance(measure_seconds(train_forest), rate, get_peak_megabytes())


def benchmark_method(make_case, method_name):
    case = make_case()

    def train_operator(**settings):
        return train(case.images, case.labels, axes=case.axes, method=METHODS[method_name](**settings))

    def measure_rate(predict):
        predict(case.images[0], region=np.s_[:1])  # loads the kernels
        return case.test_pixel_count / measure_seconds(predict, case.test_image) / 1e6

    operator = train_operator()
    return Performance(
        train_seconds=measure_seconds(train_operator),
        label_rate=measure_rate(operator.predict),
        peak_megabytes=get_peak_megabytes(),
        smoothing_rates=tuple(
            measure_rate(train_operator(**settings).predict) for settings in SMOOTHING_EXTREMES.get(method_name, ())
        ),
        probability_rate=measure_rate(operator.predict_proba),
    )


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_performance(title, method_name, performance, baseline=None):
    print_row(
        title,
        method_name,
        f"{performance.train_seconds:.2f}",
        f"{baseline.train_seconds / performance.train_seconds:.1f}" if baseline else "",
        f"{performance.label_rate:.3g}",
        f"{performance.label_rate / baseline.label_rate:.0f}" if baseline else "",
        f"{performance.peak_megabytes:.0f}",
        f"{performance.probability_rate:.1f}" if performance.probability_rate else "",
        " / ".join(f"{rate:.1f}" for rate in performance.smoothing_rates),
    )


def benchmark_cases(cases, method_names):
    speed_titles = ("Train, s", "× forest", "Predict, Mpx/s", "× forest")
    print_head("Case", "Method", *speed_titles, "Peak MB", "Probabilities", "Min / max smoothing")
    for title, make_case in cases.items():
        baseline = run_in_subprocess(benchmark_forest, make_case)
        if baseline:
            print_performance(title, "forest", baseline)
        for name in method_names:
            performance = run_in_subprocess(benchmark_method, make_case, name)
            print_performance("" if baseline else title, name, performance, baseline)


def benchmark_scaling():
    case = make_texture_case(4096)
    operator = train(case.images, case.labels)
    sample = samples.textures()
    image = tile_image(sample.image, 2048, 2048)
    truth = tile_image(sample.truth, 2048, 2048)

    def time_prediction(size, threads=None):
        predict = partial(operator.predict, threads=threads)
        return measure_seconds(predict, tile_image(case.test_image, size, size), budget_seconds=5)

    def time_training(labelled_count):
        is_labelled_row = np.arange(len(truth)) % (truth.size // labelled_count) == 0
        return measure_seconds(train, image, truth * is_labelled_row[:, None])

    print_head("Scaling", "Ratio")
    print_row("Speed on two threads over one", f"{time_prediction(4096, 1) / time_prediction(4096, 2):.2f}")
    print_row("Time for ten times the pixels (4 to 42 million)", f"{time_prediction(6476) / time_prediction(2048):.1f}")
    for count in (3000, 30_000, 300_000):
        ratio = time_training(10 * count) / time_training(count)
        print_row(f"Time for ten times the labels (from {count:,})", f"{ratio:.1f}")


def benchmark_startup():
    import_command = [sys.executable, "-c", "from napari_woperator.compute import train"]
    print_head("New process", "Seconds")
    print_row("Importing `train`", f"{measure_seconds(partial(subprocess.run, import_command, check=True)):.2f}")
    with tempfile.TemporaryDirectory() as cache_directory, patch.dict(os.environ, NUMBA_CACHE_DIR=cache_directory):
        print_row("First result, compiling", f"{measure_first_result():.1f}")
        print_row("First result, kernels cached", f"{measure_first_result():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=Path, help="time the tasks in TASKS/scribbles instead of the generated cases")
    parser.add_argument(
        "--methods", nargs="*", choices=METHODS, default=list(METHODS), help="an empty list skips the first table"
    )
    options = parser.parse_args()
    cases = CASES
    if options.tasks:
        cases = {directory.name: partial(read_task_case, directory) for directory in list_tasks(options.tasks)}
    if options.methods:
        benchmark_cases(cases, options.methods)
    benchmark_scaling()
    benchmark_startup()


if __name__ == "__main__":
    main()
