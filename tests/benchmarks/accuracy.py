"""Mean IoU beside scikit-image's forest: `python -m tests.benchmarks.accuracy TASKS_DIR` prints Markdown tables.

Each directory in TASKS_DIR/scribbles holds train/NN-{image,labels,truth}.tif and test/NN-{image,truth}.tif.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from napari_woperator.compute import evaluate, train
from napari_woperator.samples import draw_strokes

from .common import Forest, compute_mean_iou, list_tasks, print_head, print_row, read_task

PATTERNS = ("train/*-image", "train/*-labels", "train/*-truth", "test/*-image", "test/*-truth")
TRAINERS = {"Ours": train, "Forest": Forest}
PROTOCOLS = ("Test images", "Annotated images", "Roles swapped", "A tenth", "Corrected")
ROUND_COUNT = 4
CORRECTION_PIXEL_COUNT = 150


def subsample_strokes(strokes, seed=0):
    """Select connected strokes at random until each class has a tenth of its labelled pixels."""
    rng = np.random.default_rng(seed)
    subsample = np.zeros_like(strokes)
    for class_id in np.unique(strokes[strokes > 0]):
        components, component_count = ndimage.label(strokes == class_id, np.ones((3, 3)))
        order = rng.permutation(component_count) + 1
        sizes = np.bincount(components.ravel())[order]
        preceding_sizes = np.cumsum(sizes) - sizes
        subsample[np.isin(components, order[preceding_sizes < sizes.sum() / 10])] = class_id
    return subsample


def add_corrections(strokes, predicted, truth, seed):
    """Return `strokes` with new ones that start in misclassified regions at least 2 pixels wide."""
    error_mask = ndimage.binary_opening(predicted != truth, np.ones((2, 2)))
    return np.maximum(strokes, draw_strokes(truth, CORRECTION_PIXEL_COUNT, seed, start_mask=error_mask))


def score_protocols(train_model, images, labels, truths, test_images, test_truths):
    """Return the mean IoU by the name of each of `PROTOCOLS`, and by the index of each round of corrections."""
    model = train_model(images, labels)
    swapped_model = train_model(test_images, [draw_strokes(truth) for truth in test_truths])
    scores = {
        "Test images": compute_mean_iou(model, test_images, test_truths),
        "Annotated images": compute_mean_iou(model, images, truths),
        "Roles swapped": compute_mean_iou(swapped_model, images, truths),
    }
    labels = [subsample_strokes(strokes) for strokes in labels]
    model = train_model(images, labels)
    scores["A tenth"] = compute_mean_iou(model, test_images, test_truths)
    for round_index in range(ROUND_COUNT + 1):
        predictions = [model.predict(image) for image in images]
        scores[round_index] = evaluate(predictions, truths).mean_iou
        if round_index < ROUND_COUNT:
            labels = [add_corrections(*arrays, round_index) for arrays in zip(labels, predictions, truths, strict=True)]
            model = train_model(images, labels)
    scores["Corrected"] = scores[ROUND_COUNT]
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    tasks = {directory.name: read_task(directory, PATTERNS) for directory in list_tasks(parser.parse_args().tasks)}
    tables = {}
    for trainer_name, train_model in TRAINERS.items():
        table = pd.DataFrame({name: score_protocols(train_model, *task) for name, task in tasks.items()})
        tables[trainer_name] = table.assign(Mean=table.mean(axis="columns"))

    print_head("Ours / forest", *PROTOCOLS)
    for name in (*tasks, "Mean"):
        cells = (" / ".join(f"{table.at[protocol, name]:.3f}" for table in tables.values()) for protocol in PROTOCOLS)
        print_row(name, *cells)
    print_head("Rounds of corrections", *range(ROUND_COUNT + 1))
    for trainer_name, table in tables.items():
        print_row(trainer_name, *(f"{table.at[index, 'Mean']:.3f}" for index in range(ROUND_COUNT + 1)))


if __name__ == "__main__":
    main()
