"""Table 1 of Martins, Cesar and Barrera: `python -m tests.benchmarks.papers.table_one TASKS_DIR`.

TASKS_DIR/nine-textures holds image.tif, truth.tif, mosaic-image.tif and mosaic-truth.tif.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import tifffile

from napari_woperator.compute import SingleWindow, evaluate, train
from tests.benchmarks.common import Forest, measure_seconds, print_head, print_row

LEVEL_COUNTS = (2, 4, 8)
SAMPLE_FRACTIONS = (0.1, 0.2, 0.4)
PUBLISHED_ERRORS = (0.0899, 0.0345, 0.0151, 0.0711, 0.0097, 0.0087, 0.0270, 0.0176, 0.0038)
"""One for each pair of `LEVEL_COUNTS` and `SAMPLE_FRACTIONS`, in row-major order."""


def read_nine_textures(tasks_directory):
    names = ("image", "truth", "mosaic-image", "mosaic-truth")
    return [tifffile.imread(tasks_directory / "nine-textures" / f"{name}.tif") for name in names]


def format_mean_and_deviation(values):
    return f"{np.mean(values):.4f} ± {np.std(values):.4f}"


def benchmark_errors(image, truth, mosaic, mosaic_truth, seed_count):
    print_head("Levels", "Sample fraction", "Paper", "Error, mean ± sd", "Range", "Unseen mosaic", "Points")
    settings = itertools.product(LEVEL_COUNTS, SAMPLE_FRACTIONS)
    for (level_count, fraction), published_error in zip(settings, PUBLISHED_ERRORS, strict=True):
        method = SingleWindow(levels=level_count, share=fraction)
        operators = [train(image, truth, method=method, seed=seed) for seed in range(seed_count)]
        train_errors = [evaluate(operator.predict(image), truth).error for operator in operators]
        test_errors = [evaluate(operator.predict(mosaic), mosaic_truth).error for operator in operators]
        mean_point_count = np.mean([len(operator.windows[0].points) for operator in operators])
        print_row(
            level_count,
            f"{fraction:.0%}",
            f"{published_error:.4f}",
            format_mean_and_deviation(train_errors),
            f"{min(train_errors):.4f} to {max(train_errors):.4f}",
            format_mean_and_deviation(test_errors),
            f"{mean_point_count:g}",
        )


def benchmark_speed(image, truth):
    method = SingleWindow(levels=4, share=0.2)
    operator = train(image, truth, method=method)
    forest = Forest([image], [truth * (np.random.default_rng(0).random(truth.shape) < method.share)])
    operator_seconds = measure_seconds(operator.predict, image)
    forest_seconds = measure_seconds(forest.predict, image)
    print_head("Training at 4 levels and 20%", "Prediction with seven mode filters", "scikit-image's forest", "Ratio")
    print_row(
        f"{measure_seconds(lambda: train(image, truth, method=method)):.2f} s",
        f"{image.size / operator_seconds / 1e6:.1f} Mpx/s",
        f"{image.size / forest_seconds / 1e6:.2f} Mpx/s",
        f"{forest_seconds / operator_seconds:.0f}×",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--seeds", type=int, default=10, help="runs for each row of errors; 0 prints only the timings")
    arguments = parser.parse_args()
    image, truth, mosaic, mosaic_truth = read_nine_textures(arguments.tasks)
    if arguments.seeds:
        benchmark_errors(image, truth, mosaic, mosaic_truth, arguments.seeds)
    benchmark_speed(image, truth)


if __name__ == "__main__":
    main()
