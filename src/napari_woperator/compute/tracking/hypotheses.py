"""The candidate events of a movie, with their log odds."""

from collections.abc import Callable

import numpy as np

from .detections import find_neighbours
from .events import EventKind, Events
from .model import EventModel

_NEIGHBOUR_COUNT = 8
_PRUNING_MARGIN = 12.0
"""A link is discarded if both of its objects have another whose log odds are higher by this much."""
_MIN_LOG_ODDS = -3.0


def generate_hypotheses(
    model: EventModel, previous: Events, max_gap: int, divisions: bool, check_cancelled: Callable[[], object]
) -> Events:
    """Return all plausible events. Gaps are tried only between objects that have no move in `previous`."""
    parts = []
    for source_rows, target_rows in model.detections.iterate_chunks():
        check_cancelled()
        parts.append(_generate_adjacent_events(model, source_rows, target_rows, divisions))
    moves = previous.select_kinds(EventKind.MOVE)
    rows = np.arange(len(model.detections))
    ends = np.delete(rows, moves.sources)
    starts = np.delete(rows, moves.targets)
    for frame_step in range(2, min(max_gap + 2, model.detections.frame_count)):
        sources, targets = _find_candidate_pairs(model, ends, starts, frame_step, _NEIGHBOUR_COUNT // 2)
        gaps = Events.from_rows(EventKind.GAP, sources, targets, log_odds=model.score_gaps(sources, targets))
        parts.append(gaps.select(gaps.log_odds > _MIN_LOG_ODDS))
    return Events.concatenate(parts)


def _generate_adjacent_events(
    model: EventModel, source_rows: np.ndarray, target_rows: np.ndarray, divisions: bool
) -> Events:
    sources, targets = _find_candidate_pairs(model, source_rows, target_rows, 1, _NEIGHBOUR_COUNT)
    log_odds = model.score_moves(sources, targets)
    suits_source = _is_near_maximum(sources - source_rows[0], log_odds)
    suits_target = _is_near_maximum(targets - source_rows[0], log_odds)
    parts = [Events.from_rows(EventKind.MOVE, sources, targets, log_odds=log_odds).select(suits_source | suits_target)]
    triple = _list_pairs_in_groups(sources[suits_target], targets[suits_target])
    if divisions:
        parts.append(Events.from_rows(EventKind.DIVISION, *triple, model.score_divisions(*triple)))
    parts.append(Events.from_rows(EventKind.SPLIT, *triple, model.score_splits(*triple)))
    unions, firsts, seconds = _list_pairs_in_groups(targets[suits_source], sources[suits_source])
    parts.append(
        Events.from_rows(EventKind.MERGE, firsts, unions, seconds, model.score_merges(firsts, unions, seconds))
    )
    events = Events.concatenate(parts)
    return events.select(events.log_odds > _MIN_LOG_ODDS)


def _find_candidate_pairs(
    model: EventModel, sources: np.ndarray, targets: np.ndarray, frame_step: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    frames = model.detections.frames
    motion = model.motion
    source_indices, target_indices = find_neighbours(
        frames[sources] + frame_step,
        motion.predict_positions(sources),
        frames[targets],
        motion.positions[targets],
        count,
    )
    return sources[source_indices], targets[target_indices]


def _is_near_maximum(groups: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    maxima = np.full(groups.max(initial=0) + 1, -np.inf)
    np.maximum.at(maxima, groups, log_odds)
    return log_odds > maxima[groups] - _PRUNING_MARGIN


def _list_pairs_in_groups(groups: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the group and both members of every unordered pair of `members` that have the same value in `groups`."""
    order = np.argsort(groups, kind="stable")
    groups = groups[order]
    members = members[order]
    offsets = range(1, _NEIGHBOUR_COUNT)
    indices = [np.flatnonzero(groups[offset:] == groups[:-offset]) for offset in offsets]
    firsts = np.concatenate(indices)
    seconds = firsts + np.repeat(offsets, [len(part) for part in indices])
    return groups[firsts], members[firsts], members[seconds]
