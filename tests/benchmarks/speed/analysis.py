"""Cost of several object sets: `python -m tests.benchmarks.speed.analysis` prints a Markdown table.

It reports CPU time on one thread, which includes the tables. The target is three sets in twice the time of one.
"""

import time

import numpy as np

from napari_woperator.compute import Analysis, ObjectSet, run_analysis, train
from tests.benchmarks.common import discard_warning, print_head, print_row, tile_image
from tests.scenes import draw_row_strokes, make_nucleated_cells

IMAGE_SIZE = 1536
RUN_COUNT = 3

NUCLEI = ObjectSet(name="nuclei", classes=(3, 4))
CELLS = ObjectSet(name="cells", classes=(2, 3, 4), source="nuclei")
RING = ObjectSet(name="ring", source="nuclei", distance=5, exclude_source=True)
FOCI = ObjectSet(name="foci", classes=(4,))
SETS_BY_TITLE = {
    "Nuclei": (NUCLEI,),
    "Nuclei, foci, split cells": (NUCLEI, FOCI, CELLS.replace_fields(source=None)),
    "Nuclei, foci, ring": (NUCLEI, FOCI, RING),
    "Nuclei, foci, grown cells": (NUCLEI, FOCI, CELLS),
    "The same, with two parents": (NUCLEI.replace_fields(parent="cells"), FOCI.replace_fields(parent="nuclei"), CELLS),
}


def measure_cpu_seconds(operator, image, analysis):
    """Return the shortest of `RUN_COUNT` runs, which omits the loading of kernels."""
    durations = []
    for _ in range(RUN_COUNT):
        start = time.process_time()
        run_analysis(operator, image, analysis, threads=1, report=discard_warning)
        durations.append(time.process_time() - start)
    return min(durations)


def run_benchmark():
    pattern, truth = make_nucleated_cells()
    operator = train(pattern, draw_row_strokes(truth, 2))
    image = np.ascontiguousarray(tile_image(pattern, IMAGE_SIZE, IMAGE_SIZE))
    seconds_by_title = {
        title: measure_cpu_seconds(operator, image, Analysis(object_sets=object_sets))
        for title, object_sets in SETS_BY_TITLE.items()
    }
    print_head(f"Sets in {IMAGE_SIZE}² pixels", "CPU seconds", "Relative")
    for title, seconds in seconds_by_title.items():
        print_row(title, f"{seconds:.2f}", f"{seconds / seconds_by_title['Nuclei']:.2f}")


if __name__ == "__main__":
    run_benchmark()
