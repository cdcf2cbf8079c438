"""Gradient boosting of look-up tables: each window is selected and fitted for the residuals of those before it.

Windows are selected by conditional entropy, as in both papers; see `splitting`. Each round of windows uses one batch of
the samples, drawn with a preference for large residuals.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....features.packed import MARGIN
from ....features.points import COLUMN_COUNT, SLOT, THRESHOLD
from ....runtime.jit import jitable, kernel, register_signature
from ....runtime.progress import ProgressCallback
from ....runtime.rng import RandomState
from ....runtime.simd import LANES
from ..lookup import LOGIT_SCALE, sum_tables
from ..softmax import compute_relative_probabilities
from .feature_costs import FeatureCosts, create_zero_costs
from .splitting import GROUP_COUNT, build_log_table, draw_questions, select_points

WINDOWS_PER_ROUND = 8
"""The number of windows that share a batch."""
MONITORED_SAMPLE_COUNT = 1024
"""The approximate number of samples on which the entropy is measured after each round."""

_ACCUMULATOR_COUNT = 4
"""Neighbouring samples often share a pattern. Separate accumulators avoid a dependency between their additions."""


@dataclass(frozen=True, kw_only=True)
class BoostingSchedule:
    """The hyperparameters of one stage."""

    window_count: int
    point_count: int  # in each window: 4 or 8
    trial_count: int  # tests tried for each point; a few random ones generalise better than all
    batch_size: int  # the maximum number of samples that a table is fitted on
    draw_count: int  # the number of draws from the batch on which a window is selected
    learning_rate: float  # the fraction of a Newton step that a table takes
    l2_penalty: float  # shrinks the entries of rare patterns

    def draw_trials(self, candidate_weights: NDArray[np.float64], rng: RandomState) -> NDArray[np.int64]:
        """Return (window, point, trial) candidate indices, drawn in proportion to `candidate_weights`."""
        shape = (self.window_count, self.point_count, self.trial_count)
        trials = rng.choice(len(candidate_weights), shape, p=candidate_weights / candidate_weights.sum())
        return trials.astype(np.int64)  # int32 on Windows


@dataclass(frozen=True, eq=False)
class BoostedWindows:
    """The windows of one stage.

    Attributes
    ----------
    candidate_indices, thresholds : (window, point) ndarray of int32
        The row of the value matrix that each point tests, and its threshold.
    gains : (window, point) ndarray of float32
        In bits. Those of a window sum to the entropy that it removed.
    tables : (window, class - 1, pattern) ndarray of int8
        In units of ``1 / LOGIT_SCALE`` nats.
    is_observed : (window, pattern) ndarray of bool
        Whether any sample has the pattern.
    """

    candidate_indices: NDArray[np.int32]
    thresholds: NDArray[np.int32]
    gains: NDArray[np.float32]
    tables: NDArray[np.int8]
    is_observed: NDArray[np.bool_]

    def compute_logits(self, values: NDArray[np.int8], windows: slice = slice(None)) -> NDArray[np.int16]:
        """Return the (class - 1, sample) sums of the tables of `windows`, for `values` from `allocate_values`."""
        # The prediction kernel does the work: each candidate becomes a half-resolution feature map with one row.
        candidate_indices = self.candidate_indices[windows]
        points = np.zeros((*candidate_indices.shape, COLUMN_COUNT), np.int32)
        points[..., SLOT] = candidate_indices
        points[..., THRESHOLD] = self.thresholds[windows]
        bias = np.zeros(self.tables.shape[1], np.int16)
        origin = (0, 0, -2 * MARGIN)  # `values` has no left margin
        shape = (1, 1, values.shape[1] - LANES)
        logits = sum_tables(values[:, None, None], points, self.tables[windows], bias, origin, shape, True)
        return logits[:, 0, 0]


def allocate_values(candidate_count: int, sample_count: int) -> NDArray[np.int8]:
    """Return a zeroed (candidate, sample) matrix, with `LANES` extra columns so that whole vectors can be read."""
    return np.zeros((candidate_count, sample_count + LANES), np.int8)


def boost_windows(
    values: NDArray[np.int8],
    trial_candidates: NDArray[np.int64],
    targets: NDArray[np.uint8],
    sample_weights: NDArray[np.float32],
    groups: NDArray[np.uint8],
    class_count: int,
    schedule: BoostingSchedule,
    rng: RandomState,
    progress: ProgressCallback | None = None,
    costs: FeatureCosts | None = None,
) -> BoostedWindows:
    """Select windows and fit their tables.

    Parameters
    ----------
    values : (candidate, sample + LANES) ndarray of int8
        The feature values, in a matrix from `allocate_values`.
    trial_candidates : (window, point, trial) ndarray of int64
        The rows of `values` that are tried for each point, from `BoostingSchedule.draw_trials`.
    targets, sample_weights, groups : (sample,) ndarray
        The class index, the weight, and the group (below `GROUP_COUNT`) of each sample.
    class_count : int
        The number of classes.
    schedule : BoostingSchedule
        The hyperparameters.
    rng : RandomState
        The source of all random draws.
    progress : callable, optional
        Called with the completed fraction before each round. It may raise to cancel.
    costs : FeatureCosts, optional
        Updated as candidates are selected. By default all candidates are free.
    """
    costs = costs or create_zero_costs(len(values))
    window_count = schedule.window_count
    sample_count = len(targets)
    points_shape = (window_count, schedule.point_count)
    result = BoostedWindows(
        candidate_indices=np.empty(points_shape, np.int32),
        thresholds=np.empty(points_shape, np.int32),
        gains=np.empty(points_shape, np.float32),
        tables=np.empty((window_count, class_count - 1, 2**schedule.point_count), np.int8),
        is_observed=np.zeros((window_count, 2**schedule.point_count), bool),
    )
    threshold_uniforms = rng.random((*trial_candidates.shape, 2))
    folds_by_window = rng.random((window_count, GROUP_COUNT)).argsort(axis=1) % 2
    log_table = build_log_table(schedule.draw_count)

    logits = np.zeros((class_count - 1, sample_count), np.int32)
    probabilities = _compute_probabilities(logits)
    target_indices = targets * np.intp(sample_count) + np.arange(sample_count)  # into the flattened `probabilities`
    monitored = np.flatnonzero(sample_weights)[:: np.count_nonzero(sample_weights) // MONITORED_SAMPLE_COUNT + 1]
    entropy = np.log2(class_count)
    for round_start in range(0, window_count, WINDOWS_PER_ROUND):
        if progress is not None:
            progress(round_start / window_count)
        round_windows = slice(round_start, min(round_start + WINDOWS_PER_ROUND, window_count))
        residuals = np.float32(1.0001) - probabilities.take(target_indices)
        batch, batch_weights = _draw_batch(residuals, sample_weights, schedule.batch_size, rng)
        _fit_windows(
            values,
            (batch, probabilities.take(batch, axis=1), batch_weights, targets[batch], groups[batch]),
            (trial_candidates[round_windows], threshold_uniforms[round_windows], folds_by_window[round_windows]),
            rng.random((round_windows.stop - round_start, schedule.draw_count)),
            tuple(costs),
            log_table,
            schedule.learning_rate,
            float(schedule.l2_penalty),
            tuple(array[round_windows] for array in vars(result).values()),
        )

        logits += result.compute_logits(values, round_windows)
        probabilities = _compute_probabilities(logits)
        # Rescale the gains of the round, so that they sum to the measured decrease of the entropy.
        measured_entropy = _measure_entropy(probabilities.take(target_indices[monitored]), sample_weights[monitored])
        new_entropy = min(measured_entropy, entropy)
        result.gains[round_windows] *= (entropy - new_entropy) / result.gains[round_windows].sum()
        entropy = new_entropy
    return result


def _compute_probabilities(logits: NDArray[np.int32]) -> NDArray[np.float32]:
    """Return the (class, sample) probabilities for the (class - 1, sample) `logits`."""
    saturated = logits.clip(-(2**15), 2**15 - 1).astype(np.int16)
    relative_probabilities = compute_relative_probabilities(saturated[:, None, None])[:, 0, 0]
    probabilities = np.empty((len(logits) + 1, logits.shape[1]), np.float32)
    probabilities[0] = (np.float32(1) - relative_probabilities.sum(axis=0)) / np.float32(len(probabilities))
    np.add(relative_probabilities, probabilities[0], out=probabilities[1:])
    return probabilities.clip(np.float32(1e-6), np.float32(1), out=probabilities)


def _measure_entropy(target_probabilities: NDArray[np.float32], weights: NDArray[np.float32]) -> np.float64:
    """Return the weighted cross-entropy in bits, rounded so that it does not depend on the machine's logarithm."""
    losses = -np.log2(target_probabilities, dtype=float)
    return round((losses * weights).sum() / weights.sum(dtype=float), 6)


def _draw_batch(
    residuals: NDArray[np.float32], weights: NDArray[np.float32], batch_size: int, rng: RandomState
) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """Return the indices of a systematic sample of at most about `batch_size` samples, and their importance weights."""
    mean_residual = np.float32((weights * residuals).sum(dtype=float) / weights.sum(dtype=float))
    priorities = weights * (residuals + mean_residual)  # so that easy samples occur too
    probabilities = np.minimum(priorities * np.float32(batch_size / priorities.sum(dtype=float)), np.float32(1))
    cumulative_counts = np.cumsum(np.append(rng.random(), probabilities)).astype(np.int32)
    indices = np.flatnonzero(cumulative_counts[1:] != cumulative_counts[:-1])
    return indices.astype(np.uint32), np.divide(weights[indices], probabilities[indices], dtype=np.float32)


@register_signature(
    "i1[:, ::1], Tuple((u4[::1], f4[:, ::1], f4[::1], u1[::1], u1[::1])), "
    "Tuple((i8[:, :, ::1], f8[:, :, :, ::1], i8[:, ::1])), f8[:, ::1], Tuple((i8[::1], f8[::1], f8[::1])), f8[::1], "
    "f8, f8, Tuple((i4[:, ::1], i4[:, ::1], f4[:, ::1], i1[:, :, ::1], b1[:, ::1]))"
)
@kernel
def _fit_windows(
    values: NDArray[np.int8],
    batch_arrays: tuple[np.ndarray, ...],
    trial_arrays: tuple[np.ndarray, ...],
    draw_uniforms: NDArray[np.float64],
    cost_arrays: tuple[np.ndarray, ...],
    log_table: NDArray[np.float64],
    learning_rate: float,
    l2_penalty: float,
    out: tuple[np.ndarray, ...],
) -> None:
    """Fit one round of windows into `out`, the fields of `BoostedWindows`.

    The other arguments are those of `draw_questions` and `select_points`. Those that vary have a first axis of windows.
    """
    batch, probabilities, weights, targets, groups = batch_arrays
    trial_candidates, threshold_uniforms, folds = trial_arrays
    candidate_indices, thresholds, gains, tables, is_observed = out
    costs = FeatureCosts(*cost_arrays)
    question_count = 1 if len(probabilities) == 2 else len(probabilities)
    for window in range(len(tables)):
        drawn, bins = draw_questions(
            batch, probabilities, weights, targets, groups, folds[window], draw_uniforms[window]
        )
        entropy_gain = select_points(
            values,
            drawn,
            bins,
            question_count,
            trial_candidates[window],
            threshold_uniforms[window],
            costs,
            log_table,
            candidate_indices[window],
            thresholds[window],
            gains[window],
        )
        patterns = _compute_patterns(values, candidate_indices[window], thresholds[window], batch, is_observed[window])
        table_gain = _fit_table(patterns, targets, weights, probabilities, learning_rate, l2_penalty, tables[window])
        for point in range(gains.shape[1]):
            gains[window, point] *= (table_gain + 1e-6) / entropy_gain


@jitable
def _compute_patterns(
    values: NDArray[np.int8],
    candidate_indices: NDArray[np.int32],
    thresholds: NDArray[np.int32],
    batch: NDArray[np.uint32],
    is_observed: NDArray[np.bool_],
) -> NDArray[np.uint8]:
    """Return a window's pattern for each sample in `batch`, and set `is_observed` for the patterns of all samples."""
    patterns = np.zeros(values.shape[1] - LANES, np.uint8)
    for point in range(len(candidate_indices)):
        row = values[candidate_indices[point]]
        threshold = np.int8(thresholds[point])
        for i in range(len(patterns)):
            patterns[i] = 2 * patterns[i] + (row[i] > threshold)
    for i in range(len(patterns)):
        is_observed[patterns[i]] = True
    batch_patterns = np.empty(len(batch), np.uint8)
    for i in range(len(batch)):
        batch_patterns[i] = patterns[batch[i]]
    return batch_patterns


@jitable
def _fit_table(
    patterns: NDArray[np.uint8],
    targets: NDArray[np.uint8],
    weights: NDArray[np.float32],
    probabilities: NDArray[np.float32],
    learning_rate: float,
    l2_penalty: float,
    table: NDArray[np.int8],
) -> float:
    """Fill `table` with a damped Newton step, apply it to `probabilities`, and return the predicted gain."""
    class_count, sample_count = probabilities.shape
    pattern_count = table.shape[1]
    one = np.float32(1)
    steps = np.zeros((class_count, pattern_count))
    gradients = np.empty(sample_count, np.float32)
    hessians = np.empty(sample_count, np.float32)
    gain = 0.0
    for k in range(1 if class_count == 2 else 0, class_count):
        row = probabilities[k]
        for i in range(sample_count):
            gradient = weights[i] * (np.float32(targets[i] == k) - row[i])
            hessian = weights[i] * row[i] * (one - row[i])
            gradients[i] = gradient
            hessians[i] = hessian
        # For each pattern, the accumulators of the gradient and then those of the Hessian.
        sums = np.zeros((pattern_count, 2 * _ACCUMULATOR_COUNT), np.float32)
        for i in range(sample_count):
            accumulator = i & (_ACCUMULATOR_COUNT - 1)
            sums[patterns[i], accumulator] += gradients[i]
            sums[patterns[i], _ACCUMULATOR_COUNT + accumulator] += hessians[i]
        for pattern in range(pattern_count):
            gradient_sum = 0.0
            hessian_sum = 0.0
            for accumulator in range(_ACCUMULATOR_COUNT):
                gradient_sum += sums[pattern, accumulator]
                hessian_sum += sums[pattern, _ACCUMULATOR_COUNT + accumulator]
            steps[k, pattern] = learning_rate * gradient_sum / (hessian_sum + l2_penalty)
            gain += steps[k, pattern] * gradient_sum

    totals = np.empty(sample_count, np.float32)
    factors = np.empty(pattern_count, np.float32)
    for i in range(sample_count):
        totals[i] = probabilities[0, i]
    for k in range(1, class_count):
        for pattern in range(pattern_count):
            entry = round((steps[k, pattern] - steps[0, pattern]) * LOGIT_SCALE)
            table[k - 1, pattern] = min(max(entry, -127), 127)
            factors[pattern] = np.exp(table[k - 1, pattern] / LOGIT_SCALE)
        row = probabilities[k]
        for i in range(sample_count):
            row[i] *= factors[patterns[i]]
            totals[i] += row[i]
    for i in range(sample_count):
        totals[i] = one / totals[i]
    for k in range(class_count):
        row = probabilities[k]
        for i in range(sample_count):
            row[i] = row[i] * totals[i] + np.float32(1e-20)  # avoids denormal numbers, which are very slow
    return gain
