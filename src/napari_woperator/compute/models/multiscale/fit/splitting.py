"""Selecting the points of one window by cross-fitted conditional entropy.

Classification is reduced to binary questions: with two classes there is one, and otherwise one for each class. The
answers are counted in a histogram whose bin index is ``8 * pattern + 4 * test + 2 * fold + answer``. `pattern` starts
as the index of the question and gains one bit for each selected point, and `test` is the result of the trial.
"""

import numpy as np
from numpy.typing import NDArray

from ....runtime.jit import jitable
from .feature_costs import FeatureCosts

GROUP_COUNT = 16
"""Samples are in this many groups of whole blocks. Each window divides the groups into two folds at random."""
PSEUDO_COUNT = 2
"""Added to the counts of both answers, so that a pattern that only one fold contains costs one bit."""

_FOLD_STRIDE = 2
_TEST_STRIDE = 4
_PATTERN_STRIDE = 8


def build_log_table(draw_count: int) -> NDArray[np.float64]:
    """Return the base-2 logarithm of each count that `select_points` can reach with `draw_count` draws."""
    return np.log2(np.maximum(np.arange(2 * draw_count + 2 * PSEUDO_COUNT + 1), 1))


@jitable
def draw_questions(
    batch: NDArray[np.uint32],
    probabilities: NDArray[np.float32],
    weights: NDArray[np.float32],
    targets: NDArray[np.uint8],
    groups: NDArray[np.uint8],
    fold_by_group: NDArray[np.int64],
    uniforms: NDArray[np.float64],
) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Draw a stratified sample in proportion to the weighted residuals, and convert it to binary questions.

    With more than two classes, each draw answers two questions: yes to its target, and no to another class, which is
    drawn by its predicted probability.

    Parameters
    ----------
    batch : (sample,) ndarray of uint32
        The column of the value matrix of each sample.
    probabilities : (class, sample) ndarray of float32
        The current predictions.
    weights, targets, groups : (sample,) ndarray
        The weight, the class index and the group of each sample.
    fold_by_group : (GROUP_COUNT,) ndarray of int64
        0 or 1.
    uniforms : (draw,) ndarray of float64
        Random numbers from 0 to 1.

    Returns
    -------
    sample_indices, bins : (question,) ndarray of uint32
        The column of the value matrix and the histogram bin of each question.
    """
    class_count, sample_count = probabilities.shape
    draw_count = len(uniforms)
    cumulative_residuals = np.empty(sample_count)
    total_residual = 0.0
    for i in range(sample_count):
        total_residual += weights[i] * (1.0001 - probabilities[targets[i], i])
        cumulative_residuals[i] = total_residual
    question_count = draw_count if class_count == 2 else 2 * draw_count
    sample_indices = np.empty(question_count, np.uint32)
    bins = np.empty(question_count, np.uint32)
    i = 0
    for draw in range(draw_count):
        position = (draw + uniforms[draw]) * (total_residual / draw_count)
        while cumulative_residuals[i] < position and i < sample_count - 1:
            i += 1
        target = np.int64(targets[i])
        fold_offset = _FOLD_STRIDE * fold_by_group[groups[i]]
        if class_count == 2:
            sample_indices[draw] = batch[i]
            bins[draw] = fold_offset + target
            continue
        remaining_probability = uniforms[draw_count - 1 - draw] * (1 - probabilities[target, i])
        other_class = 0
        for k in range(class_count):
            if k != target and remaining_probability >= 0:
                remaining_probability -= probabilities[k, i]
                other_class = k
        sample_indices[2 * draw] = batch[i]
        sample_indices[2 * draw + 1] = batch[i]
        bins[2 * draw] = _PATTERN_STRIDE * target + fold_offset + 1
        bins[2 * draw + 1] = _PATTERN_STRIDE * other_class + fold_offset
    return sample_indices, bins


@jitable
def select_points(
    values: NDArray[np.int8],
    sample_indices: NDArray[np.uint32],
    bins: NDArray[np.uint32],
    pattern_count: int,
    trial_candidates: NDArray[np.int64],
    uniforms: NDArray[np.float64],
    costs: FeatureCosts,
    log_table: NDArray[np.float64],
    selected_candidates: NDArray[np.int32],
    thresholds: NDArray[np.int32],
    gains: NDArray[np.float32],
) -> float:
    """Select the points of a window greedily, each as the trial that minimises the conditional entropy.

    Parameters
    ----------
    values : (candidate, sample) ndarray of int8
        The feature values.
    sample_indices, bins : (question,) ndarray of uint32
        The column of `values` and the histogram bin of each question. `bins` is overwritten.
    pattern_count : int
        The number of distinct questions.
    trial_candidates : (point, trial) ndarray of int64
        The rows of `values` to try for each point.
    uniforms : (point, trial, 2) ndarray of float64
        Random numbers from 0 to 1, which select two samples. The threshold of a trial is the mean of their values, so
        that it lies midway between classes whose strokes leave a gap.
    costs : FeatureCosts
        Are added to the entropy of each trial. The feature maps of the selected points become free.
    log_table : ndarray of float64
        The result of `build_log_table`.
    selected_candidates, thresholds, gains : (point,) ndarray
        Receive the row of `values`, the threshold, and the decrease of the entropy in bits.

    Returns
    -------
    float
        The sum of `gains`.
    """
    # No value exceeds 127, so this is the entropy without any test.
    previous_entropy = _compute_entropy(values[0], np.int8(127), sample_indices, bins, pattern_count, log_table)
    is_fine_window = False
    total_gain = 0.0
    for point in range(len(selected_candidates)):
        min_total = np.inf
        min_entropy = np.inf
        for trial in range(trial_candidates.shape[1]):
            candidate = trial_candidates[point, trial]
            row = values[candidate]
            first_value = np.int64(row[sample_indices[int(uniforms[point, trial, 0] * len(sample_indices))]])
            second_value = np.int64(row[sample_indices[int(uniforms[point, trial, 1] * len(sample_indices))]])
            value = (first_value + second_value) // 2
            # The threshold lies next to the value, towards 0, so that it always splits a binary feature map.
            threshold = np.int8(value - (value > 0))
            entropy = _compute_entropy(row, threshold, sample_indices, bins, pattern_count, log_table)
            total = entropy + costs.by_map[costs.map_indices[candidate]]
            if not is_fine_window:
                total += costs.by_resolution[candidate]
            if total < min_total:
                min_total = total
                min_entropy = entropy
                selected_candidates[point] = candidate
                thresholds[point] = threshold
        gains[point] = max(previous_entropy - min_entropy, 1e-9)
        total_gain += gains[point]
        previous_entropy = min_entropy
        selected = selected_candidates[point]
        costs.by_map[costs.map_indices[selected]] = 0
        is_fine_window |= costs.by_resolution[selected] > 0
        row = values[selected]
        for i in range(len(sample_indices)):
            pattern = 2 * (bins[i] // _PATTERN_STRIDE) + (row[sample_indices[i]] > thresholds[point])
            bins[i] = _PATTERN_STRIDE * pattern + (bins[i] & (_TEST_STRIDE - 1))
        pattern_count *= 2
    return total_gain


@jitable
def _compute_entropy(
    values: NDArray[np.int8],
    threshold: np.int8,
    sample_indices: NDArray[np.uint32],
    bins: NDArray[np.uint32],
    pattern_count: int,
    log_table: NDArray[np.float64],
) -> float:
    """Return the mean conditional entropy of the answers, in bits, with the further test ``values > threshold``.

    Each fold is scored under the counts of the other. A test that describes only one stroke thus gains nothing,
    however many pixels that stroke has.
    """
    counts = np.zeros(_PATTERN_STRIDE * pattern_count, np.uint32)
    for i in range(len(sample_indices)):
        counts[np.uint32(bins[i] + _TEST_STRIDE * (values[sample_indices[i]] > threshold))] += 1
    total_bits = 0.0
    for no_bin in range(0, len(counts), 2):
        no_count = np.int64(counts[no_bin])
        yes_count = np.int64(counts[no_bin + 1])
        other_no_bin = no_bin ^ _FOLD_STRIDE
        other_no_count = np.int64(counts[other_no_bin]) + PSEUDO_COUNT
        other_yes_count = np.int64(counts[other_no_bin + 1]) + PSEUDO_COUNT
        total_bits += (
            (no_count + yes_count) * log_table[other_no_count + other_yes_count]
            - no_count * log_table[other_no_count]
            - yes_count * log_table[other_yes_count]
        )
    return total_bits / len(sample_indices)
