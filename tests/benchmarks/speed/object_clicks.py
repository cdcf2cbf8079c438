"""The time from a click on an object to the new kinds and colours of 10,000 objects, in a viewer without a window.

python -m tests.benchmarks.speed.object_clicks
"""

import time

import numpy as np
from napari.components import ViewerModel

from napari_woperator.viewer import Session

GRID_SIZE = 100
PITCH = 12
CLICK_COUNT = 12


def main():
    rng = np.random.default_rng(0)
    rows, columns = np.indices((GRID_SIZE * PITCH,) * 2)
    is_object = np.hypot(rows % PITCH - PITCH / 2, columns % PITCH - PITCH / 2) < 4.5
    objects = (rows // PITCH * GRID_SIZE + columns // PITCH + 1) * is_object
    viewer = ViewerModel()
    session = Session.of(viewer)
    viewer.add_image(rng.poisson(10 + is_object * (100 + 50 * (objects % 2))).astype(np.uint16), name="a")
    session.object_importer.import_objects(viewer.add_labels(objects, name="mask"))
    session.wait()
    layer = viewer.layers["a objects (mask)"]
    session.kind_labeller.select_kind(layer, 1)
    session.wait()

    durations = []
    for index in range(CLICK_COUNT):
        start = np.array([time.perf_counter(), time.process_time()])
        pixel = (PITCH // 2, PITCH // 2 + index * PITCH)
        session.kind_labeller.label_object(session.result_layers.find_result(layer), pixel, 1 + index % 2)
        session.wait()
        durations.append([time.perf_counter(), time.process_time()] - start)
    elapsed, cpu_time = np.median(durations[1:], axis=0)
    accuracy = np.mean(layer.features["kind_id"] == 2 - layer.features["index"] % 2)
    print(f"{len(layer.features):,} objects: {elapsed:.3f} s ({cpu_time:.3f} s of CPU time), accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
