"""Waiting times and memory beside another release, in one run. It prints a Markdown table.

mkdir BASELINE && git archive COMMIT | tar -x -C BASELINE
xvfb-run -a -s "-screen 0 1600x1000x24" python -m tests.benchmarks.speed.releases BASELINE

Both releases use this environment's libraries. Their runs alternate, and each figure is a median.
"""

import argparse
import compileall
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

from napari_woperator.samples import textures
from tests.benchmarks.common import print_head, print_row

from .batch import MAX_IN_MEMORY_SIZE, write_store
from .subprocesses import CLI_ARGUMENTS, measure_first_result, measure_subprocess

IN_MEMORY_SCRIPT = f"""
import timeit, numpy, zarr
from napari_woperator.compute import train
sample = numpy.load("../sample.npz")
operator = train(sample["image"], sample["strokes"])
operator.save("a.wop")
image = zarr.open_array("../large.zarr")[:{MAX_IN_MEMORY_SIZE}, :{MAX_IN_MEMORY_SIZE}]
print(numpy.median(timeit.repeat(lambda: operator.predict(image), number=1, repeat=3)))
"""
STROKE_LATENCY_PATTERN = r"End of stroke to updated layer, median \| (\d+)"
"""Matches the first column of the table of `tests.benchmarks.live`, which is a 1024² image in memory."""


def install_release(checkout, directory):
    """Copy the package, the manifest and the tests of `checkout` to `directory`, and byte-compile them as pip does."""
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(checkout / "src", directory, ignore=ignore_caches)
    shutil.copytree(checkout / "tests", directory / "tests", ignore=ignore_caches)
    manifest_directory = directory / "napari_woperator_manifest"
    manifest_directory.mkdir()
    (manifest_directory / "__init__.py").touch()
    shutil.copy(checkout / "napari.yaml", manifest_directory)
    compileall.compile_dir(directory / "napari_woperator", quiet=1)


@contextmanager
def activate_release(directory):
    """Make subprocesses import the release in `directory`, and use a kernel cache of its own."""
    cache_variables = {"NUMBA_CACHE_DIR": str(directory / "cache"), "NUMBA_CACHE_LOCATOR_CLASSES": ""}
    with chdir(directory), patch.dict(os.environ, PYTHONPATH=str(directory), **cache_variables):
        yield


def benchmark_first_result(options):
    shutil.rmtree(os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)
    return {
        "First result, compiling, s": measure_first_result(),
        "First result, kernels cached, s": measure_first_result(),
    }


def benchmark_apply(options):
    in_memory_seconds = measure_subprocess("-c", IN_MEMORY_SCRIPT).seconds
    in_memory_rate = min(options.size, MAX_IN_MEMORY_SIZE) ** 2 / in_memory_seconds / 1e6
    shutil.rmtree("out", ignore_errors=True)
    usage = measure_subprocess(*CLI_ARGUMENTS, "apply", "a.wop", "../large.zarr", "-o", "out")
    rate = options.size**2 / usage.seconds / 1e6
    return {
        "`predict` in memory, Mpx/s": in_memory_rate,
        f"`apply`, {options.size:,}² zarr to zarr, Mpx/s": rate,
        "`apply`, % of the in-memory rate": 100 * rate / in_memory_rate,
        "`apply`, peak MB": usage.peak_megabytes,
    }


def benchmark_stroke(options):
    table = subprocess.check_output([sys.executable, "-m", "tests.benchmarks.live"], text=True)
    return {"End of stroke to updated layer, ms": float(re.search(STROKE_LATENCY_PATTERN, table)[1])}


BENCHMARKS = {"first-result": benchmark_first_result, "apply": benchmark_apply, "stroke": benchmark_stroke}


def compare_releases(benchmark, release_directories, options):
    """Print a row for each figure that `benchmark` returns, with a column for each of two releases."""
    runs_by_release = {directory: [] for directory in release_directories}
    for _ in range(options.runs):
        for directory, runs in runs_by_release.items():
            with activate_release(directory):
                runs.append(benchmark(options))
    for title in runs[0]:
        current, baseline = (median(run[title] for run in runs) for runs in runs_by_release.values())
        print_row(title, f"{current:.1f}", f"{baseline:.1f}", f"{current / baseline:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", type=Path, help="a checkout of the other release")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--runs", type=int, default=3, help="the number of runs of each benchmark and release")
    parser.add_argument("--size", type=int, default=20_480, help="the height and width of the zarr image")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        checkouts = {
            Path(directory, "current"): Path(__file__).parents[3],
            Path(directory, "baseline"): options.baseline,
        }
        for release_directory, checkout in checkouts.items():
            install_release(checkout, release_directory)
        if "apply" in options.only:
            sample = textures()
            np.savez(Path(directory, "sample.npz"), image=sample.image, strokes=np.minimum(sample.strokes, 2))
            write_store(Path(directory, "large.zarr"), sample.image, options.size)
        print_head("Figure", "This checkout", "Baseline", "Ratio")
        for name in options.only:
            compare_releases(BENCHMARKS[name], checkouts, options)


if __name__ == "__main__":
    main()
