"""The prior log odds of each object's track ending, starting or dividing, and of segmentation errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .distributions import fit_logistic_regression, subsample_rows
from .events import EventKind, Events
from .motion import CONTEXT_LENGTH, MotionModel, TrackContext

# Prior weights of the logistic regressions, after the intercept. Further predictors have a prior weight of 0.
_CONTINUATION_PRIOR = (4.5, -4.0, -1.0)  # border proximity, transience
_DIVISION_PRIOR = (-4.0, -4.0, -1.0, -1.0)  # newborn, transience, border proximity
_INITIAL_ERROR_LOG_ODDS = -6.0


class EventRates(NamedTuple):
    """Arrays have one entry for each row of the detections."""

    end_log_odds: np.ndarray
    start_log_odds: np.ndarray
    division_log_odds: np.ndarray
    error_log_odds: float  # of a split, and of a merge
    gap_log_odds: float  # of a missed detection, against the end of a track
    exit_proximities: np.ndarray  # 1 for an object that would reach the border in the next frame, 0 far from it
    entry_proximities: np.ndarray  # likewise in the previous frame


def fit_rates(motion: MotionModel, drift: np.ndarray, events: Events, is_initial: bool) -> EventRates:
    """Regress `events` on the objects' appearance, position and context. With `is_initial`, return the priors."""
    detections = motion.detections
    frames = detections.frames
    last_frame = detections.frame_count - 1

    def fit_log_odds(
        predictors: Sequence[np.ndarray], prior: Sequence[float], positive_rows: np.ndarray, excluded_frame: int
    ) -> np.ndarray:
        matrix = np.column_stack([np.ones(len(frames), np.float32), *predictors])
        weights = np.pad(prior, (0, matrix.shape[1] - len(prior)))
        if not is_initial:
            sample = subsample_rows(np.flatnonzero(frames != excluded_frame))
            weights = fit_logistic_regression(matrix[sample], np.isin(sample, positive_rows), weights)
        return matrix @ weights.astype(np.float32)

    def compute_transience(context: TrackContext, is_explained: np.ndarray) -> np.ndarray:
        """Return 1 for a row with no link on that side, falling to 0. It is 0 where the track's end `is_explained`."""
        return np.where(is_explained, 0, 1 - context.link_counts / CONTEXT_LENGTH).astype(np.float32)

    divisions = events.select_kinds(EventKind.DIVISION)
    is_newborn = np.isin(motion.past.terminals, [divisions.targets, divisions.partners])
    is_dividing = np.isin(motion.future.terminals, divisions.sources)
    past_transience = compute_transience(motion.past, is_newborn | (frames[motion.past.terminals] == 0))
    future_transience = compute_transience(motion.future, is_dividing | (frames[motion.future.terminals] == last_frame))
    shifts = np.diff(drift, axis=0, prepend=drift[:1], append=drift[-1:])
    exits = _compute_border_proximity(motion, detections.positions + shifts[frames + 1])
    entries = _compute_border_proximity(motion, detections.positions - shifts[frames])
    scores = np.clip((motion.features - motion.population.mean) / motion.population.scales, -3, 3).astype(np.float32)
    _, sources, targets = events.select(events.kinds != EventKind.GAP).list_links()
    division_predictors = [is_newborn, past_transience, exits, scores, scores - scores[motion.past.terminals]]
    counts = np.bincount(events.kinds, minlength=len(EventKind))
    error_rate = ((counts[EventKind.SPLIT] + counts[EventKind.MERGE]) / 2 + 1) / (len(frames) + 100)
    end_count = np.count_nonzero(frames < last_frame) - len(np.unique(sources))
    return EventRates(
        -fit_log_odds([exits, past_transience, scores[:, 0]], _CONTINUATION_PRIOR, sources, last_frame),
        -fit_log_odds([entries, future_transience, scores[:, 0]], _CONTINUATION_PRIOR, targets, 0),
        fit_log_odds(division_predictors, _DIVISION_PRIOR, divisions.sources, last_frame),
        _INITIAL_ERROR_LOG_ODDS if is_initial else float(np.log(error_rate)),
        0.0 if is_initial else float(np.log((counts[EventKind.GAP] + 1) / (end_count + 2))),
        exits,
        entries,
    )


def _compute_border_proximity(motion: MotionModel, positions: np.ndarray) -> np.ndarray:
    detections = motion.detections
    margins = np.minimum(positions, detections.field_size - positions).min(axis=1) - detections.diameters / 2
    return (1 / (1 + np.square(np.maximum(margins, 0) / (2 * motion.speed)))).astype(np.float32)
