"""Adapting training to the amount of labels. Strokes need regularisation, and dense labels need capacity."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples, compute_cell_indices
from ....runtime.rng import RandomState
from ....settings import Multiscale
from .boosting import BoostingSchedule

WINDOW_COUNT = 96
DENSE_WINDOW_COUNT = 192
MAX_WINDOW_COUNT = 512
SAMPLE_COUNT = 7_000
MAX_SAMPLE_COUNT = 500_000
MIN_CLASS_SAMPLE_COUNT = 16
MAX_VALUE_COUNT = 2**28
"""The limit of samples times candidates, which is the size of the value matrix in bytes."""
CELL_SIZE = 8
"""Labels are counted in occupied squares of this side length, so that a wide brush does not count as more evidence."""
REFERENCE_CELL_COUNT = 500
"""The labelled cells in a few dozen strokes of one class. Capacity grows beyond that."""
HALFWAY_AMOUNT = 0.25
"""At this `label_amount`, pseudo-labels and the class prior both have half of their full weight."""
COVERAGE_RANGE = (0.1, 0.25)
"""Pseudo-labels also fade out over this range of `cell_coverage`: such strokes leave little of an image unknown."""


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of training that follow from the labels.

    Attributes
    ----------
    is_dense : bool
        The labels cover the images.
    is_exact : bool
        The labels are dense and the images binary. They define a rule on single pixels, so no noise, prior or
        smoothing is added.
    is_balanced : bool
        Classes are sampled in equal numbers, and a prior restores their fractions of the image.
    uses_strokes : bool
        The labels do not show where the edges are, as dense labels and example objects do.
    label_amount : float
        The labelled cells for each class, divided by `REFERENCE_CELL_COUNT`.
    fine_noise_factor : float
        Scales the noise on fine features. Below 1 where the labels show the edges, which noise would blur.
    cell_coverage : float
        The fraction of cells with a label, in the slices that have any.
    sample_count : int
        The number of labelled pixels to draw.
    first_schedule, second_schedule : BoostingSchedule
        For the two stages.
    """

    is_dense: bool
    is_exact: bool
    is_balanced: bool
    uses_strokes: bool
    label_amount: float
    fine_noise_factor: float
    cell_coverage: float
    sample_count: int
    first_schedule: BoostingSchedule
    second_schedule: BoostingSchedule

    @classmethod
    def from_samples(cls, samples: TrainingSamples, method: Multiscale) -> Self:
        """Derive the hyperparameters from the labels and the user's settings."""
        is_dense = samples.coverage >= 0.5
        is_exact = is_dense and samples.is_binary
        is_balanced = method.class_shares == "image" and not is_exact
        shows_edges = is_dense or samples.has_example_objects
        cell_count = samples.count_occupied_cells(CELL_SIZE)
        label_amount = cell_count / samples.class_count / REFERENCE_CELL_COUNT
        # Time is samples times windows, and must grow no faster than the labels: with strokes, both take the root.
        growth = max(1.0, label_amount) ** (1 if is_dense else 0.5)
        base_count = 2 * SAMPLE_COUNT if is_exact or samples.has_example_objects else SAMPLE_COUNT
        sample_count = min(int(base_count * (samples.class_count / 2) ** 0.4 * growth), MAX_SAMPLE_COUNT)
        schedule = _choose_schedule(samples, is_dense, sample_count, growth)
        window_count = round(schedule.window_count * method.capacity)
        return cls(
            is_dense=is_dense,
            is_exact=is_exact,
            is_balanced=is_balanced,
            uses_strokes=is_balanced and not (shows_edges or samples.is_binary),
            label_amount=label_amount,
            fine_noise_factor=0.6 if shows_edges else 1,
            cell_coverage=cell_count * CELL_SIZE**2 / samples.labelled_slice_area,
            sample_count=sample_count,
            first_schedule=replace(schedule, window_count=window_count // 4),
            second_schedule=replace(schedule, window_count=window_count),
        )

    @property
    def prior_weight(self) -> float:
        """The confidence in the class prior. It is low with few strokes, where pseudo-labels already provide one."""
        return 1 - 1 / (1 + (self.label_amount / HALFWAY_AMOUNT) ** 2)

    @property
    def pseudo_weight(self) -> float:
        """The weight of all pseudo-labels relative to all labels."""
        if not self.uses_strokes:
            return 0
        coverage_factor = np.interp(self.cell_coverage, COVERAGE_RANGE, (1, 0))
        return float(coverage_factor / (1 + (self.label_amount / HALFWAY_AMOUNT) ** 4))


def _choose_schedule(samples: TrainingSamples, is_dense: bool, sample_count: int, growth: float) -> BoostingSchedule:
    """Return the schedule of the second stage for a `capacity` of 1."""
    if is_dense and samples.is_binary:
        # A binary pixel is less informative than a test on a blurred feature map, and large tables need many samples.
        return BoostingSchedule(
            window_count=MAX_WINDOW_COUNT,
            point_count=8,
            trial_count=24,
            batch_size=sample_count // 2,
            draw_count=4096,
            learning_rate=0.4,
            l2_penalty=4,
        )
    if is_dense:
        return BoostingSchedule(
            window_count=DENSE_WINDOW_COUNT,
            point_count=4,
            trial_count=24,
            batch_size=sample_count // 4,
            draw_count=2048,
            learning_rate=0.25,
            l2_penalty=4,
        )
    window_count = round(WINDOW_COUNT * growth * math.sqrt(max(1, samples.class_count / 10)))
    schedule = BoostingSchedule(
        window_count=min(window_count, MAX_WINDOW_COUNT),
        point_count=4,
        trial_count=round(11 * samples.channel_count**0.25),
        batch_size=sample_count // 3,
        draw_count=512 * math.ceil(samples.class_count / 12),
        learning_rate=0.22,
        l2_penalty=5,
    )
    if samples.has_example_objects:
        return replace(schedule, trial_count=16, batch_size=sample_count // 2, draw_count=1024, learning_rate=0.25)
    return schedule


def draw_sample_indices(samples: TrainingSamples, count: int, is_balanced: bool, rng: RandomState) -> NDArray[np.intp]:
    """Return about `count` ascending indices into `samples`, with classes in equal numbers if `is_balanced`.

    Neighbouring pixels are correlated, so if `is_balanced`, a cell is drawn by the root of its number of samples. A
    wide stroke then does not outweigh thin ones. If a class has too few samples, they repeat. Each copy later gets an
    independent symmetry and noise.
    """
    fractions = np.ones(samples.class_count) if is_balanced else samples.class_counts
    quotas = np.maximum(count * fractions / fractions.sum(), MIN_CLASS_SAMPLE_COUNT).astype(int)
    cells = compute_cell_indices(samples.positions, (1, CELL_SIZE, CELL_SIZE))
    drawn = []
    for target, quota in enumerate(quotas):
        class_indices = np.flatnonzero(samples.targets == target)
        class_cells = cells[class_indices]
        weights = 1 / np.sqrt(np.bincount(class_cells)[class_cells]) if is_balanced else np.ones(len(class_cells))
        cumulative_weights = np.cumsum(weights)
        positions = (np.arange(quota) + rng.random(quota)) * (cumulative_weights[-1] / quota)
        drawn.append(class_indices.take(np.searchsorted(cumulative_weights, positions), mode="clip"))
    return np.sort(np.concatenate(drawn))
