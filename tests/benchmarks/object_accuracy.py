"""F1 of single objects by the number of examples: `python -m tests.benchmarks.object_accuracy TASKS_DIR`.

It prints Markdown tables. Each seed selects other examples and seeds the training. `object_tasks` describes the files.
"""

import argparse
from pathlib import Path

import numpy as np
from skimage.metrics import contingency_table

from .common import print_head, print_row
from .object_tasks import (
    EXAMPLE_COUNTS,
    OBJECT_CLASS,
    read_object_tasks,
    sample_examples,
    simulate_object_tasks,
    train_with_examples,
)


def compute_f1(predictions, truths):
    """Pool over the images. A predicted object matches a true one if their IoU exceeds 0.5."""
    match_count = 0
    object_count = 0
    for predicted, truth in zip(predictions, truths, strict=True):
        overlaps = contingency_table(truth, predicted, sparse_type="array").toarray()
        true_sizes = overlaps.sum(axis=1)[1:]
        predicted_sizes = overlaps.sum(axis=0)[1:]
        unions = true_sizes[:, None] + predicted_sizes - overlaps[1:, 1:]
        match_count += np.count_nonzero(overlaps[1:, 1:] > unions / 2)
        object_count += np.count_nonzero(true_sizes) + np.count_nonzero(predicted_sizes)
    return 2 * match_count / object_count


def score_task(task, seed):
    """Return the F1 for each of `EXAMPLE_COUNTS`."""
    scores = []
    for count in EXAMPLE_COUNTS:
        operator = train_with_examples(task, sample_examples(task, count, seed), seed)
        predictions = [operator.predict_objects(image, OBJECT_CLASS) for image in task.test_images]
        scores.append(compute_f1(predictions, task.test_truths))
    return scores


def print_scores(name, scores):
    """Print the mean and its standard error for each column of the (seed, example count) `scores`."""
    errors = np.std(scores, axis=0, ddof=1) / np.sqrt(len(scores))
    print_row(name, *(f"{mean:.3f} ± {error:.3f}" for mean, error in zip(np.mean(scores, axis=0), errors, strict=True)))


def print_table(title, tasks, seeds):
    print_head(title, *EXAMPLE_COUNTS)
    task_scores = []
    for name, task in tasks.items():
        task_scores.append([score_task(task, seed) for seed in seeds])
        print_scores(name, task_scores[-1])
    print_scores("Mean", np.mean(task_scores, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--first-seed", type=int, default=10, help="`merge_weights` fits on lower seeds")
    parser.add_argument("--seed-count", type=int, default=6)
    arguments = parser.parse_args()
    if arguments.seed_count < 2:
        parser.error("--seed-count must be at least 2 to estimate a standard error")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seed_count)
    print_table("Task", read_object_tasks(arguments.tasks), seeds)
    print_table("Simulated task", simulate_object_tasks(arguments.first_seed), seeds)


if __name__ == "__main__":
    main()
