"""What each mechanism of the default method gains: `python -m tests.benchmarks.ablation TASKS_DIR`.

Each directory in TASKS_DIR/scribbles holds train/NN-{image,labels,truth}.tif and test/NN-{image,truth}.tif. The first
row of the Markdown table is the mean IoU with all mechanisms, and each other row is its change without one of them.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from napari_woperator.compute import Multiscale, evaluate, train
from napari_woperator.compute.features.feature_sets import FeatureSet
from napari_woperator.compute.models.multiscale.fit import (
    empty_field,
    feature_costs,
    feature_sampling,
    feature_selection,
    hyperparameters,
    pipeline,
)
from napari_woperator.compute.preprocessing.illumination import comparison, proposals, selection
from napari_woperator.compute.preprocessing.illumination.fit import normalisation
from napari_woperator.samples import draw_strokes
from tests.scenes import (
    make_cells,
    make_phases,
    make_thin_lines,
    make_transfected_cells,
    make_wound,
    render_fluorescence,
)

from .accuracy import subsample_strokes
from .common import discard_warning, list_tasks, print_head, print_row, read_task
from .drift import CONDITIONS
from .painter import simulate_session

DRIFT_CONDITIONS = [CONDITIONS[name] for name in list(CONDITIONS)[:5]]


def select_all_features(*arguments):
    return replace(
        feature_selection.select_features(*arguments), feature_set=FeatureSet.ORIENTED, starts_with_level=False
    )


def evaluate_without_free_composition(search, surfaces, evaluate=proposals.IlluminationSearch.evaluate):
    (score,) = proposals.score_surfaces(*search.problem, surfaces[None])
    return replace(evaluate(search, surfaces), free_score=score, tied_score=score)


def select_without_level_windows(*arguments):
    return replace(feature_selection.select_features(*arguments), starts_with_level=False)


# Each mechanism is switched off by replacing attributes, or by a setting.
REPLACEMENTS = {
    "Feature selection": [(pipeline, "select_features", select_all_features)],
    "Level windows first": [(pipeline, "select_features", select_without_level_windows)],
    "Feature noise": [(feature_sampling, "NOISE_FACTORS", np.zeros_like(feature_sampling.NOISE_FACTORS))],
    "Feature costs": [(feature_costs, "MAP_COST", 0), (feature_costs, "FINE_WINDOW_COST", 0)],
    "Sampling by cells": [
        (hyperparameters, "compute_cell_indices", lambda positions, _: np.arange(positions.shape[1]))
    ],
    "First stage": [(pipeline, "MAX_CASCADE_CLASS_COUNT", 0)],
    "Empty field": [(empty_field, "MAX_DEVIATION_RATIO", 0)],
    "Pseudo-labels": [(hyperparameters.Hyperparameters, "pseudo_weight", 0)],
    "Relabelling of overshoot": [(pipeline, "relabel_overshoot", lambda patches, fine, labelled, *_: labelled)],
    "Class prior": [(pipeline, "estimate_class_prior", lambda sample, _: np.zeros(sample.class_count - 1))],
    "Shrinking the prior of few strokes": [(hyperparameters.Hyperparameters, "prior_weight", 1)],
    "Free composition": [(proposals.IlluminationSearch, "evaluate", evaluate_without_free_composition)],
    "Absolute channels": [(normalisation, "find_absolute_channels", lambda channels, _: [False] * len(channels))],
    "Shading": [(comparison, "VIGNETTE_COST", np.inf), (comparison, "SHADING_COST", np.inf)],
    "Noise and blur filter": [(selection, "SMOOTHING_RAMP", (0, 1, 0)), (selection, "SHARPENING_RAMP", (0, 1, 0))],
}
SETTINGS = {"Smoothing": {"smoothing": 1}, "All of normalisation": {"normalise": False}}


def generate_scenes(seed):
    """Yield (training image, strokes, test image, truth) for simulated scenes that are plain to the eye."""
    sheet = np.indices((400, 400)).sum(axis=0) > 150
    cells, cell_truth = make_cells(seed + 9)
    pairs = [
        (make_phases(seed, (0.3, 0.4, 0.3)), make_phases(seed + 9, (0.9, 0.05, 0.05))),
        (make_phases(seed, (0.8, 0.1, 0.1)), make_phases(seed + 9, (0, 0.97, 0.03))),
        (make_wound(seed, 140), make_wound(seed + 9, 16)),
        (make_cells(seed, signal=(200, 800)), make_cells(seed + 9, signal=260)),
        (make_cells(seed), (render_fluorescence(600 * sheet, seed), sheet.astype(np.uint8) + 1)),
        (make_cells(seed), (cells + np.linspace(0, 600, cells.shape[1]), cell_truth)),
        (
            make_transfected_cells(seed, occupancy=1, ratio=30),
            make_transfected_cells(seed + 9, occupancy=0.15, ratio=30),
        ),
    ]
    for (image, truth), test_scene in pairs:
        yield image, draw_strokes(truth, seed=seed), *test_scene
    image, truth = make_thin_lines(seed)
    strokes = draw_strokes(truth, seed=seed)
    strokes[ndimage.binary_dilation(strokes == 2, iterations=2)] = 2
    yield image, strokes, *make_thin_lines(seed + 9)


def dilate_strokes(labels):
    """Return the strokes of a brush that is 4 pixels wider."""
    distances, indices = ndimage.distance_transform_edt(labels == 0, return_indices=True)
    return np.where(distances <= 2, labels[tuple(indices)], 0)


def measure_iou(operator, images, truths):
    return evaluate([operator.predict(image, report=discard_warning) for image in images], truths).mean_iou


def score_tasks(tasks, method, seed):
    """Return the mean IoU with all strokes, a tenth of them, widened ones, and under other imaging conditions."""
    scores = []
    for images, labels, tests, truths in tasks:
        variants = labels, [subsample_strokes(each, seed) for each in labels], [dilate_strokes(each) for each in labels]
        operators = [train(images, variant, method=method, seed=seed) for variant in variants]
        drifted = [change(tests[0])[0] for change in DRIFT_CONDITIONS]
        drift_score = measure_iou(operators[0], drifted, truths[:1] * len(drifted))
        scores.append([*(measure_iou(operator, tests, truths) for operator in operators), drift_score])
    return np.mean(scores, axis=0)


def score_scenes(method, seed):
    scores = []
    for image, strokes, test_image, expected in generate_scenes(seed):
        operator = train(image, strokes, method=method, seed=seed)
        ious = evaluate(operator.predict(test_image, report=discard_warning), expected).iou
        scores.append(np.mean([ious[label] for label in np.unique(expected)]))
    return np.mean(scores)


def paint_corrections(directories, seed):
    """Return (image, strokes, truth) for each task, after a session of the simulated painter with all mechanisms."""
    sessions = []
    for directory in directories:
        images, truths = read_task(directory, ("train/*-image", "train/*-truth"))
        _, strokes = simulate_session(images[0], truths[0], seed)
        sessions.append((images[0], strokes, truths[0]))
    return sessions


def score_corrections(sessions, method, seed):
    scores = []
    for image, strokes, truth in sessions:
        scores.append(measure_iou(train(image, strokes, method=method, seed=seed), [image], [truth]))
    return np.mean(scores)


def score_variant(tasks, sessions_by_seed, name):
    """Return the six columns without the mechanism `name`, averaged over the seeds."""
    method = Multiscale(**SETTINGS.get(name, {}))
    with ExitStack() as stack:
        for replacement in REPLACEMENTS.get(name, []):
            stack.enter_context(patch.object(*replacement))
        scores = [
            [*score_tasks(tasks, method, seed), score_corrections(sessions, method, seed), score_scenes(method, seed)]
            for seed, sessions in enumerate(sessions_by_seed)
        ]
    return np.mean(scores, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    directories = list_tasks(arguments.tasks)
    tasks = [read_task(directory) for directory in directories]
    sessions_by_seed = [paint_corrections(directories, seed) for seed in range(arguments.seeds)]
    print_head("Without", "Strokes", "A tenth", "Wide brush", "Other imaging", "Corrections", "Simulated scenes")
    baseline = score_variant(tasks, sessions_by_seed, None)
    print_row("Nothing: mean IoU", *(f"{score:.3f}" for score in baseline))
    for name in (*REPLACEMENTS, *SETTINGS):
        changes = score_variant(tasks, sessions_by_seed, name) - baseline
        print_row(name, *(f"{change:+.3f}" for change in changes))


if __name__ == "__main__":
    main()
