"""Time to classify and to measure 10,000 objects: `python -m tests.benchmarks.speed.object_classes`."""

from functools import partial

import numpy as np

from napari_woperator.compute import Image, SparseLabels, measure_objects
from napari_woperator.compute.objects.classification import (
    extract_object_features,
    find_object_labels,
    fit_object_classifier,
)
from napari_woperator.compute.objects.measurement import OPTIONAL_GROUPS
from tests.benchmarks.common import measure_seconds, print_head, print_row
from tests.object_kinds import simulate_object_classes

GRID_SIZE = 100
CELL_SIZE = 20


def main():
    pixels, objects, classes = simulate_object_classes("marker", 0, (GRID_SIZE, GRID_SIZE), CELL_SIZE)
    image = Image(pixels, "YXC")
    centres = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1) * CELL_SIZE + CELL_SIZE // 2
    features = extract_object_features(image, objects)

    def classify_after_clicks(click_count):
        clicks = SparseLabels(objects.shape, centres[:, :click_count], classes[:click_count])
        labels = find_object_labels(features, objects, clicks)
        fit_object_classifier([features], [labels]).classify(features).find_most_uncertain(labels)

    print_head(f"{len(classes):,} objects in {len(objects)}² pixels, 3 channels", "Seconds")
    print_row("Extract features, once", f"{measure_seconds(extract_object_features, image, objects):.3g}")
    for click_count in (10, 100, 1000):
        print_row(
            f"From click {click_count:,} to classes", f"{measure_seconds(classify_after_clicks, click_count):.3g}"
        )
    for groups in ([], *([name] for name in OPTIONAL_GROUPS if name != "surface")):
        seconds = measure_seconds(partial(measure_objects, objects, image, groups=groups))
        print_row(f"`measure_objects`, `groups={groups}`", f"{seconds:.3g}")


if __name__ == "__main__":
    main()
