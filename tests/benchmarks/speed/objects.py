"""Time to find and measure objects: `python -m tests.benchmarks.speed.objects` prints Markdown tables."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from napari_woperator.compute import Image, measure_objects, train
from tests.benchmarks.common import measure_seconds, print_head, print_row, tile_image
from tests.scenes import draw_ball_strokes, make_balls

from .subprocesses import CLI_ARGUMENTS, measure_subprocess

OBJECT_CLASS = 2
FRAME_SIZE = 512


def benchmark_image(title, operator, image):
    objects = operator.predict_objects(image, OBJECT_CLASS)
    predict_seconds = measure_seconds(operator.predict, image)
    find_seconds = measure_seconds(operator.predict_objects, image, OBJECT_CLASS, budget_seconds=4)
    table_seconds = measure_seconds(measure_objects, objects, image)
    duration_cells = (f"{seconds:.3g}" for seconds in (predict_seconds, find_seconds, table_seconds))
    ratio = (find_seconds + table_seconds) / predict_seconds
    print_row(title, f"{len(objects)}²", f"{objects.max():,}", *duration_cells, f"{ratio:.1f}")


def benchmark_movie(operator, pattern, frame_count, directory):
    operator_path = directory / "a.wop"
    movie_path = directory / "movie.tif"
    output_directory = directory / "out"
    operator.save(operator_path)
    frames = (np.roll(tile_image(pattern, FRAME_SIZE, FRAME_SIZE), index, axis=1) for index in range(frame_count))
    shape = (frame_count, FRAME_SIZE, FRAME_SIZE)
    tifffile.imwrite(movie_path, frames, shape=shape, dtype="u1", imagej=True, metadata={"axes": "TYX"})
    usage = measure_subprocess(
        *CLI_ARGUMENTS, "apply", operator_path, movie_path, "-o", output_directory, "--objects", OBJECT_CLASS
    )
    with (output_directory / "objects.csv").open("rb") as table:
        object_count = sum(1 for _ in table) - 1
    title = f"`apply --objects`: {frame_count:,} frames of {FRAME_SIZE}²"
    print_row(title, f"{object_count:,}", f"{usage.seconds:.0f}", f"{usage.peak_megabytes:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=7000, help="the height and width of the large image")
    parser.add_argument("--frames", type=int, default=2000, help="the number of frames of the movie")
    options = parser.parse_args()
    pattern, truth = make_balls((132, 132), radius=6)
    strokes = draw_ball_strokes(truth)
    operators = {
        "From strokes": train(pattern, strokes),
        "With examples": train(pattern, np.where(truth > 0, OBJECT_CLASS, strokes), objects=truth),
    }
    print_head("Operator", "Image", "Objects", "Predict, s", "Find, s", "Measure, s", "Times predict")
    for title, operator in operators.items():
        for size in (256, options.size):
            benchmark_image(title, operator, Image(tile_image(pattern, size, size), "YX"))

    print_head("Case", "Objects", "Seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as directory:
        benchmark_movie(operators["From strokes"], pattern, options.frames, Path(directory))


if __name__ == "__main__":
    main()
