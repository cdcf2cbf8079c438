"""Duration and peak memory of a Python subprocess."""

import subprocess
import sys
import time
from typing import NamedTuple

from tests.benchmarks.common import convert_rss_to_megabytes

CLI_ARGUMENTS = ("-m", "napari_woperator.cli")
# A child inherits its parent's peak memory, so a small intermediate process starts Python and measures it.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output([sys.executable, *sys.argv[1:]], text=True)
seconds = output if sys.argv[1] == "-c" else time.perf_counter() - start
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
FIRST_RESULT_SCRIPT = """
from napari_woperator.compute import train
import numpy
ramp = numpy.arange(512**2).reshape(512, 512) % 512
train(ramp, (ramp == 9) + 2 * (ramp == 400)).predict(ramp)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    peak_megabytes: float


def measure_subprocess(*arguments):
    """Run Python with `arguments`. A script that is passed with `-c` must print its duration in seconds."""
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER_SCRIPT, *map(str, arguments)])
    seconds, max_rss = map(float, output.split())
    return ResourceUsage(seconds, convert_rss_to_megabytes(max_rss))


def measure_first_result():
    """Return the seconds from starting Python to the end of its first prediction, including training."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_RESULT_SCRIPT], check=True)
    return time.perf_counter() - start
