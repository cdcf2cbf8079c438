"""Accuracy under simulated interactive annotation: `python -m tests.benchmarks.painter TASKS_DIR`.

The painter draws one stroke for each class on the first training image of a task. It then corrects one misclassified
region at a time, and the operator is trained again. The Markdown table gives the mean IoU on that image.
Each directory in TASKS_DIR/scribbles holds train/NN-{image,truth}.tif.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_woperator.compute import evaluate, train

from .common import list_tasks, print_head, print_row, read_task

MAX_BRUSH_RADIUS = 5
STROKE_LENGTH = 40
REPORTED_CORRECTION_COUNTS = (0, 3, 10, 20)
REGRESSION_THRESHOLD = 0.02
"""A correction that lowers the mean IoU by more than this counts as a regression."""


def draw_stroke(class_mask, start_mask, rng):
    """Return the mask of a straight stroke inside `class_mask`, centred on a pixel of `start_mask`.

    The probability of a centre grows with the square of its distance from the boundary of `start_mask`, so thick
    regions are preferred to thin ones. The brush shrinks to fit the class, and the stroke stops at its boundary.
    """
    weights = ndimage.distance_transform_edt(np.pad(start_mask, 1))[1:-1, 1:-1].ravel() ** 2
    centre = np.unravel_index(rng.choice(weights.size, p=weights / weights.sum()), start_mask.shape)
    clearance = ndimage.distance_transform_edt(class_mask)
    radius = min(MAX_BRUSH_RADIUS, clearance[centre])

    angle = rng.uniform(0, np.pi)
    offsets = np.linspace(-STROKE_LENGTH / 2, STROKE_LENGTH / 2, 2 * STROKE_LENGTH + 1)
    points = np.rint(centre + np.outer(offsets, (np.sin(angle), np.cos(angle)))).astype(int)
    points = points[((points >= 0) & (points < class_mask.shape)).all(axis=1)]
    line = np.zeros_like(class_mask)
    line[tuple(points.T)] = True
    segments, _ = ndimage.label(line & (clearance >= radius), np.ones((3, 3)))
    return ndimage.distance_transform_edt(segments != segments[centre]) < radius


def add_correction(strokes, predicted, truth, rng):
    """Add a stroke to `strokes` in place, in the class with the most misclassified unlabelled pixels, if any."""
    error_mask = (predicted != truth) & (truth > 0) & (strokes == 0)
    thick_error_mask = ndimage.binary_opening(error_mask, np.ones((3, 3)))
    if thick_error_mask.any():
        error_mask = thick_error_mask
    if error_mask.any():
        class_id = np.bincount(truth[error_mask]).argmax()
        class_mask = truth == class_id
        strokes[draw_stroke(class_mask, class_mask & error_mask, rng)] = class_id


def simulate_session(image, truth, seed):
    """Return the mean IoU after the initial strokes and after each correction, and the final strokes."""
    rng = np.random.default_rng(seed)
    strokes = np.zeros_like(truth)
    for class_id in np.unique(truth[truth > 0]):
        class_mask = truth == class_id
        strokes[draw_stroke(class_mask, class_mask, rng)] = class_id
    scores = []
    for _ in range(max(REPORTED_CORRECTION_COUNTS) + 1):
        predicted = train(image, strokes).predict(image)
        scores.append(evaluate(predicted, truth).mean_iou)
        add_correction(strokes, predicted, truth, rng)
    return scores, strokes


def print_scores(title, scores):
    """Print one row for `scores`, which has the shape (session, correction count)."""
    means = np.mean(scores, axis=0)
    regression_rate = np.mean(np.diff(scores, axis=1) < -REGRESSION_THRESHOLD)
    print_row(title, *(f"{means[count]:.3f}" for count in REPORTED_CORRECTION_COUNTS), f"{regression_rate:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--sessions", type=int, default=4, help="the number of sessions for each task")
    arguments = parser.parse_args()
    print_head("Corrections", *REPORTED_CORRECTION_COUNTS, "Regressions")
    all_scores = []
    for directory in list_tasks(arguments.tasks):
        images, truths = read_task(directory, ("train/*-image", "train/*-truth"))
        scores = [simulate_session(images[0], truths[0], seed)[0] for seed in range(arguments.sessions)]
        print_scores(directory.name, scores)
        all_scores.extend(scores)
    print_scores("Mean", all_scores)


if __name__ == "__main__":
    main()
