"""Throughput from file to file: `python -m tests.benchmarks.speed.batch` prints a Markdown table.

Each case runs in a separate process. The time of a command includes its start-up; that of `predict` does not.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile
import zarr

from napari_woperator.compute import train
from napari_woperator.samples import textures
from tests.benchmarks.common import measure_seconds, print_head, print_row, tile_image

from .subprocesses import CLI_ARGUMENTS, measure_subprocess

PREDICT_SCRIPT = """
import sys, time, zarr
from napari_woperator.compute import load
operator = load(sys.argv[1])
image = zarr.open_array(sys.argv[2])
operator.predict(image[:64, :64])
start = time.perf_counter()
operator.predict(image, out=zarr.create_array(sys.argv[3], shape=image.shape, chunks=image.chunks, dtype="u1"))
print(time.perf_counter() - start)
"""
TIFF_SIZE = 1024
CHUNK_SIZE = 1024
MAX_IN_MEMORY_SIZE = 8192
MAX_IN_MEMORY_IMAGE_COUNT = 40


def write_tiffs(directory, pattern, file_count):
    """Write shifted copies of `pattern`, and return the images for the in-memory comparison."""
    directory.mkdir()
    images = [np.roll(tile_image(pattern, TIFF_SIZE, TIFF_SIZE), 5 * index, axis=1) for index in range(file_count)]
    for index, image in enumerate(images):
        tifffile.imwrite(directory / f"{index}.tif", image)
    return images[:MAX_IN_MEMORY_IMAGE_COUNT]


def write_store(path, pattern, size):
    """Write a square zarr array, and return the images for the in-memory comparison."""
    store = zarr.create_array(path, shape=(size, size), dtype=pattern.dtype, chunks=(CHUNK_SIZE, CHUNK_SIZE))
    for top in range(0, size, CHUNK_SIZE):
        store[top : top + CHUNK_SIZE] = tile_image(pattern, min(CHUNK_SIZE, size - top), size)
    in_memory_size = min(size, MAX_IN_MEMORY_SIZE)
    return [tile_image(pattern, in_memory_size, in_memory_size)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200, help="the number of 1024 x 1024 TIFFs")
    parser.add_argument("--size", type=int, default=20_000, help="the height and width of the zarr image")
    options = parser.parse_args()
    sample = textures()
    operator = train(sample.image, np.minimum(sample.strokes, 2))

    def benchmark_case(title, pixel_count, images, arguments):
        in_memory_seconds = measure_seconds(lambda: [operator.predict(image) for image in images], budget_seconds=5)
        in_memory_rate = sum(image.size for image in images) / in_memory_seconds / 1e6
        usage = measure_subprocess(*arguments)
        rate = pixel_count / usage.seconds / 1e6
        rate_cells = (f"{rate:.1f}", f"{in_memory_rate:.1f}", f"{rate / in_memory_rate:.0%}")
        print_row(title, f"{usage.seconds:.1f}", *rate_cells, f"{usage.peak_megabytes:.0f}")

    print_head("Case", "Seconds", "Mpx/s", "In memory, Mpx/s", "Ratio", "Peak MB")
    usage = min(measure_subprocess(*CLI_ARGUMENTS, "--help") for _ in range(3))
    print_row("`woperator --help`", f"{usage.seconds:.2f}", "", "", "", f"{usage.peak_megabytes:.0f}")
    with tempfile.TemporaryDirectory() as directory:
        operator_path = Path(directory, "a.wop")
        tiff_directory = Path(directory, "tiffs")
        store_path = Path(directory, "large.zarr")
        output_directory = Path(directory, "out")
        operator.save(operator_path)
        apply_arguments = (*CLI_ARGUMENTS, "apply", operator_path, "-o", output_directory)
        predict_arguments = ("-c", PREDICT_SCRIPT, operator_path, store_path, output_directory / "a.zarr")

        images = write_tiffs(tiff_directory, sample.image, options.files)
        title = f"`apply`: {options.files} TIFFs of {TIFF_SIZE}²"
        benchmark_case(title, options.files * TIFF_SIZE**2, images, (*apply_arguments, tiff_directory))

        images = write_store(store_path, sample.image, options.size)
        benchmark_case(f"`predict`: {options.size:,}² zarr to zarr", options.size**2, images, predict_arguments)
        title = f"`apply`: {options.size:,}² zarr to an OME-Zarr pyramid"
        benchmark_case(title, options.size**2, images, (*apply_arguments, store_path))


if __name__ == "__main__":
    main()
