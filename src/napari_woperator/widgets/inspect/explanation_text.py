"""Formatting the explanation of one pixel as a summary and as a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from napari_woperator.compute import Explanation, Operator
from napari_woperator.compute.data import Index
from napari_woperator.visualisation.point_descriptions import describe_point_value

_MAX_CLASS_COUNT = 4
_MAX_POINT_COUNT = 4
_MIN_DECISIVE_MARGIN = 0.2
"""The difference between the two highest probabilities below which a pixel is described as uncertain."""


def format_summary(operator: Operator, explanation: Explanation, pixel: Index | None, window_index: int) -> str:
    """Return the label of `pixel`, the steps that led to it, the pattern of sub-window `window_index`, and advice."""
    if not explanation.probabilities.any():
        return f"Pixel {pixel} is not finite, so it has no label."
    lines = [f"Pixel {pixel} is {operator.class_table.names[explanation.label]}."]
    steps = _describe_steps(operator, explanation)
    lines.extend(f"{number}. {step}." for number, step in enumerate(steps, 1))
    observations = _describe_pattern(operator, explanation, window_index)
    if observations:
        lines.append("The sub-window that counted most saw:")
        lines.extend(f"• {observation}" for observation in observations)
    lines.append(_suggest_stroke(operator, explanation))
    return "\n".join(lines)


def compute_unsmoothed_probabilities(operator: Operator, explanation: Explanation) -> NDArray[np.float64]:
    """Return the (class_count,) probabilities of a multiscale `operator` from its prior and second stage alone."""
    assert explanation.prior_log_odds is not None
    pairs = zip(operator.windows, explanation.votes, strict=True)
    return softmax(explanation.prior_log_odds + sum(vote.scores for window, vote in pairs if window.level == 2))


def format_vote_columns(
    operator: Operator, explanation: Explanation, window_indices: Sequence[int]
) -> dict[str, list[str]]:
    """Return a table with a row for each of `window_indices`: its pattern, its margin and its score for each class."""
    votes = [explanation.votes[window_index] for window_index in window_indices]
    columns = {
        "window": [str(window_index + 1) for window_index in window_indices],
        "pattern": [_format_pattern(vote.pattern, is_observed=vote.is_observed) for vote in votes],
        "support": [f"{vote.margin:+.2f}" for vote in votes],
    }
    class_names = operator.class_table.names
    for class_index in _rank_classes(explanation):
        class_id = operator.ids[class_index]
        columns[f"{class_id}: {class_names[class_id]}"] = [f"{vote.scores[class_index]:.2f}" for vote in votes]
    if explanation.prior_log_odds is not None:
        columns["stage"] = [str(operator.windows[index].level) for index in window_indices]
    columns["saw"] = ["; ".join(_describe_pattern(operator, explanation, index)) for index in window_indices]
    return columns


def _describe_steps(operator: Operator, explanation: Explanation) -> list[str]:
    """Return each step of the decision with the class probabilities after it."""
    result = _format_probabilities(operator, explanation.probabilities)
    if explanation.prior_log_odds is not None:
        window_count = sum(window.level == 2 for window in operator.windows)
        prior = _format_probabilities(operator, softmax(explanation.prior_log_odds))
        unsmoothed = _format_probabilities(operator, compute_unsmoothed_probabilities(operator, explanation))
        steps = [f"Class prior: {prior}", f"Adding the {window_count} sub-windows of stage 2: {unsmoothed}"]
        if operator.decisions.smoothing:
            steps.append(f"Smoothing with its neighbours (sigma {operator.decisions.smoothing:g}): {result}")
        return steps
    if operator.model.has_second_level:
        return [f"The second level combines the outputs of {len(explanation.votes)} sub-windows: {result}"]
    (vote,) = explanation.votes
    source = "The table's entry for this pattern" if vote.is_observed else "Unseen pattern; its longest seen prefix"
    steps = [f"{source}: {_format_probabilities(operator, vote.scores)}"]
    filter_sizes = operator.model.mode_filter_sizes
    if filter_sizes:
        steps.append(f"Mode filters ({', '.join(map(str, filter_sizes))} px) take the neighbours' majority: {result}")
    return steps


def _format_probabilities(operator: Operator, probabilities: NDArray[np.floating]) -> str:
    class_names = operator.class_table.names
    class_indices = np.argsort(-probabilities, kind="stable")[:_MAX_CLASS_COUNT]
    return ", ".join(f"{probabilities[index]:.0%} {class_names[operator.ids[index]]}" for index in class_indices)


def _suggest_stroke(operator: Operator, explanation: Explanation) -> str:
    """Return what to paint next, from the pixel's unseen patterns and its two most probable classes."""
    first, second = _rank_classes(explanation)[:2]
    first_name, second_name = (operator.class_table.names[operator.ids[index]] for index in (first, second))
    if 2 * sum(vote.is_observed for vote in explanation.votes) < len(explanation.votes):
        return "Next: no stroke covers a pattern like this one. Paint its class here."
    if explanation.probabilities[first] - explanation.probabilities[second] < _MIN_DECISIVE_MARGIN:
        return f"Next: {first_name} and {second_name} are close. Paint the correct one here."
    return f"Next: if this is wrong, paint the correct class here, and check the {first_name} strokes on similar areas."


def _rank_classes(explanation: Explanation) -> NDArray[np.intp]:
    """Return the class indices in order of decreasing probability."""
    return np.argsort(-explanation.probabilities, kind="stable")


def _format_pattern(pattern: Sequence[int], *, is_observed: bool) -> str:
    text = " ".join(map(str, pattern))
    return text if is_observed else f"{text} (unseen)"


def _describe_pattern(operator: Operator, explanation: Explanation, window_index: int) -> list[str]:
    """Describe the values of the first `_MAX_POINT_COUNT` points of a sub-window."""
    points = operator.windows[window_index].points[:_MAX_POINT_COUNT]
    values = explanation.votes[window_index].pattern[:_MAX_POINT_COUNT]
    return [
        describe_point_value(point, value, operator.channel_names) for point, value in zip(points, values, strict=True)
    ]
