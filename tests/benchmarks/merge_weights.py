"""Refit the weights of a merge model: `python -m tests.benchmarks.merge_weights TASKS_DIR {stroke,seeded}`.

An evolution strategy starts at the present weights, and maximises F1 on the tasks of `object_tasks`. The script prints
the F1 before and after, and the new weights. It changes no file, and does not run the bias search of training.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from skimage.metrics import contingency_table

from napari_woperator.compute import Image
from napari_woperator.compute.objects.fit.merge_prior import SEEDED_MERGE_MODEL, compute_seeded_fraction
from napari_woperator.compute.objects.splitting.merge_criteria import PairFeatures
from napari_woperator.compute.objects.splitting.parameters import STROKE_MERGE_MODEL
from napari_woperator.compute.objects.splitting.region_graph import build_graph
from napari_woperator.compute.objects.splitting.region_merging import merge_fragments

from .common import discard_warning, print_head, print_row
from .object_tasks import (
    EXAMPLE_COUNTS,
    OBJECT_CLASS,
    read_object_tasks,
    sample_examples,
    simulate_object_tasks,
    train_with_examples,
)

WEIGHT_NAMES = ("bias", *PairFeatures._fields)
STROKE_WEIGHTS = np.array([getattr(STROKE_MERGE_MODEL, name) for name in WEIGHT_NAMES])
SEEDED_WEIGHTS = np.array([getattr(SEEDED_MERGE_MODEL, name) for name in WEIGHT_NAMES])
SEED_COUNT = 6
SIMULATED_SEED_COUNT = 2
SIMULATED_TASK_WEIGHT = 0.5
REGRESSION_PENALTY = 0.75
"""The cost of each unit of F1 that a task loses against a smaller number of examples."""
L2_PENALTY = 5e-5
"""On the distance from the present weights."""
POPULATION_SIZE = 12
STEP_SIZE_RANGE = (0.6, 0.2)
"""The standard deviation of the mutations in the first and in the last generation."""


class Trial:
    """The fragments of some images for one trained operator, on which any weights are scored without prediction."""

    def __init__(self, task, example_count, seed):
        masks = sample_examples(task, example_count, seed)
        operator = train_with_examples(task, masks, seed)
        self.seeded_fraction = compute_seeded_fraction(sum(len(np.unique(mask[mask > 0])) for mask in masks))
        self.frames = []
        # Seeds alternate between the two sets of images, which doubles the objects at the same cost.
        images, truths = (task.images, task.train_truths) if seed % 2 else (task.test_images, task.test_truths)
        for array, truth in zip(images, truths, strict=True):
            image = Image(array, operator.axes)
            scores = operator.predict_object_scores(image, OBJECT_CLASS, report=discard_warning)
            height_map = operator.create_height_map(image, operator.watershed_parameters[OBJECT_CLASS])
            fragment_labels, graph = build_graph(Image(scores, "YXC"), height_map)
            overlaps = contingency_table(truth, fragment_labels[0], sparse_type="array")[1:].tocoo()
            self.frames.append((graph, height_map, overlaps, overlaps.sum(axis=1)))

    def compute_f1(self, stroke_weights, seeded_weights):
        weights = stroke_weights + self.seeded_fraction * (seeded_weights - stroke_weights)
        match_count = 0
        object_count = 0
        for graph, height_map, overlaps, true_sizes in self.frames:
            model = height_map.parameters.merge_model.model_copy(update=dict(zip(WEIGHT_NAMES, weights, strict=True)))
            parameters = height_map.parameters.model_copy(update={"merge_model": model})
            (object_ids,), objects = merge_fragments(graph, replace(height_map, parameters=parameters))
            predicted_sizes = np.append(np.inf, objects["pixel_count"])  # the background matches nothing
            keys = overlaps.row.astype(np.int64) * len(predicted_sizes) + object_ids[overlaps.col]
            unique_keys, key_indices = np.unique_inverse(keys)
            true_indices, predicted_ids = np.divmod(unique_keys, len(predicted_sizes))
            intersections = np.bincount(key_indices, overlaps.data)
            unions = true_sizes[true_indices] + predicted_sizes[predicted_ids] - intersections
            match_count += np.count_nonzero(intersections > unions / 2)
            object_count += np.count_nonzero(true_sizes) + len(objects)
        return 2 * match_count / object_count


class WeightSearch:
    """Fits the stroke model on trials without examples, or else the seeded model on those of all `EXAMPLE_COUNTS`."""

    def __init__(self, tasks, simulated_tasks, is_seeded):
        self.is_seeded = is_seeded
        self.initial_weights = SEEDED_WEIGHTS if is_seeded else STROKE_WEIGHTS
        self.example_counts = EXAMPLE_COUNTS if is_seeded else (0,)
        self.task_weights = dict.fromkeys(tasks, 1) | dict.fromkeys(simulated_tasks, SIMULATED_TASK_WEIGHT)
        self.trials = {}  # by task name, example count and seed
        for name, task in (tasks | simulated_tasks).items():
            seeds = range(SEED_COUNT if name in tasks else SIMULATED_SEED_COUNT)
            self.trials[name] = [[Trial(task, count, seed) for seed in seeds] for count in self.example_counts]

    def score_task(self, name, weights):
        """Return the mean F1 over the seeds for each of `example_counts`."""
        # Without examples there is no size prior, so the stroke model has no weight for `union_size`.
        stroke_weights = STROKE_WEIGHTS if self.is_seeded else weights * np.not_equal(WEIGHT_NAMES, "union_size")
        return np.mean([[trial.compute_f1(stroke_weights, weights) for trial in row] for row in self.trials[name]], 1)

    def compute_objective(self, names, weights):
        scores = np.array([self.score_task(name, weights) for name in names])
        regressions = np.maximum.accumulate(scores, axis=1) - scores
        task_objectives = scores.mean(axis=1) - REGRESSION_PENALTY * regressions.sum(axis=1)
        objective = np.average(task_objectives, weights=[self.task_weights[name] for name in names])
        return objective - L2_PENALTY * np.sum((weights - self.initial_weights) ** 2)

    def fit_weights(self, names, generation_count):
        """Run an evolution strategy with mirrored mutations and weighted recombination of the better half."""
        rng = np.random.default_rng(0)
        parent_count = POPULATION_SIZE // 2
        rank_weights = np.log(parent_count + 0.5) - np.log(np.arange(1, parent_count + 1))
        weights = self.initial_weights
        for step_size in np.linspace(*STEP_SIZE_RANGE, generation_count):
            mutations = rng.normal(0, step_size, (parent_count, len(weights)))
            population = np.vstack([weights + mutations, weights - mutations])
            ranking = np.argsort([-self.compute_objective(names, candidate) for candidate in population])
            weights = np.average(population[ranking[:parent_count]], 0, rank_weights)
        return weights


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("model", choices=("stroke", "seeded"))
    parser.add_argument("--generation-count", type=int, default=30)
    parser.add_argument("--leave-one-out", action="store_true", help="also score each task after a fit without it")
    arguments = parser.parse_args()
    tasks = read_object_tasks(arguments.tasks)
    search = WeightSearch(tasks, simulate_object_tasks(seed=0), arguments.model == "seeded")
    names = list(search.trials)
    fitted_weights = search.fit_weights(names, arguments.generation_count)

    print_head(f"F1 with {search.example_counts} examples", "Present", "Fitted", "Fitted without the task")
    for name in names:
        columns = [search.initial_weights, fitted_weights]
        if arguments.leave_one_out and name in tasks:
            columns.append(search.fit_weights([each for each in names if each != name], arguments.generation_count))
        print_row(name, *(" ".join(f"{score:.3f}" for score in search.score_task(name, each)) for each in columns))
    print()
    for name, weight in zip(WEIGHT_NAMES, fitted_weights, strict=True):
        if search.is_seeded or name != "union_size":
            print(f"{name}={weight:.2f},")


if __name__ == "__main__":
    main()
