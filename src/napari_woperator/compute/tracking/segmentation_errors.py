"""From events to links: the frames around a split or a merge decide whether it is a segmentation error."""

from itertools import pairwise

import numpy as np

from .events import NO_ROW, EventKind, Events
from .model import EventModel

_MAX_TRANSIENT_LENGTH = 2
"""A fragment that lasts for no more frames than this is not an object of its own."""
_MAX_ERROR_LENGTH = 10
"""For how many frames a split or a merge is followed in search of its reversal."""


def resolve_events(events: Events, model: EventModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the source and target rows of links in which only true divisions branch, and nothing merges."""
    graph = _EventGraph(events, model)
    branchings = events.select(events.partners != NO_ROW)
    branchings = branchings.select(np.argsort(branchings.sources))
    for kind, source, target in zip(*(column.tolist() for column in branchings[:3]), strict=True):
        if kind == EventKind.MERGE:
            graph.resolve_merge(target)
        else:
            graph.resolve_branching(source, kind == EventKind.DIVISION)
    return graph.list_links()


class _EventGraph:
    """Links in both directions. Each row has two slots for each direction, of which the first is filled first."""

    def __init__(self, events: Events, model: EventModel) -> None:
        self._model = model
        self._frames = model.detections.frames
        self._sizes = model.detections.diameters
        self._successors = np.full((len(self._frames), 2), NO_ROW, np.int32)
        self._predecessors = np.full((len(self._frames), 2), NO_ROW, np.int32)
        self._successors[events.sources, 0] = events.targets
        self._predecessors[events.targets, 0] = events.sources
        _, sources, targets = events.list_links()
        for source, target in zip(sources[len(events.kinds) :], targets[len(events.kinds) :], strict=True):
            self._add_link(source, target)

    def list_links(self) -> tuple[np.ndarray, np.ndarray]:
        sources, slots = np.nonzero(self._successors != NO_ROW)
        return sources, self._successors[sources, slots]

    def resolve_branching(self, source: int, is_division: bool) -> None:
        """Keep both branches of `source` only if they are daughters that persist and stay apart."""
        if self._successors[source, 1] == NO_ROW:
            return
        branches = [self._follow_chain(row) for row in self._successors[source]]
        ends = [self._successors[branch[-1]] for branch in branches]
        is_rejoined = ends[0][0] == ends[1][0] != NO_ROW
        is_transient = [
            len(branch) <= _MAX_TRANSIENT_LENGTH and (is_rejoined or self._is_vanishing(branch[-1]))
            for branch in branches
        ]
        if is_division and not is_rejoined and not any(is_transient):
            return
        minor = min((0, 1), key=lambda index: (not is_transient[index], self._sizes[branches[index][0]]))
        fragment = branches[minor]
        self._remove_link(source, fragment[0])
        if is_rejoined:
            self._remove_link(fragment[-1], ends[minor][0])
        if is_transient[minor]:
            for row, next_row in pairwise(fragment):
                self._remove_link(row, next_row)

    def resolve_merge(self, union: int) -> None:
        """Continue the larger object through `union`. If that branches again, the other object bridges the gap."""
        if self._predecessors[union, 1] == NO_ROW:
            return
        minor, major = sorted(self._predecessors[union].tolist(), key=self._sizes.__getitem__)
        self._remove_link(minor, union)
        last = self._follow_chain(union)[-1]
        if self._successors[last, 1] == NO_ROW:
            return
        targets = self._successors[last].copy()
        log_odds = self._model.score_moves(np.array([minor, major, minor, major]), targets[[0, 1, 1, 0]])
        target = targets[int(log_odds[2:].sum() > log_odds[:2].sum())]
        self._remove_link(last, target)
        self._add_link(minor, target)

    def _is_vanishing(self, row: int) -> bool:
        """Return whether the track ends at `row`, other than with the movie or at the border of the field."""
        is_last_frame = self._frames[row] == self._model.detections.frame_count - 1
        return self._successors[row, 0] == NO_ROW and not is_last_frame and self._model.rates.exit_proximities[row] < 1

    def _follow_chain(self, row: int) -> list[int]:
        """Return the rows from `row` up to the next end, branching or merge."""
        chain = [row]
        while len(chain) <= _MAX_ERROR_LENGTH:
            successor, second_successor = self._successors[chain[-1]].tolist()
            if successor == NO_ROW or second_successor != NO_ROW or self._predecessors[successor, 1] != NO_ROW:
                break
            chain.append(successor)
        return chain

    def _add_link(self, source: int, target: int) -> None:
        for slots, row in ((self._successors[source], target), (self._predecessors[target], source)):
            slots[int(slots[0] != NO_ROW)] = row

    def _remove_link(self, source: int, target: int) -> None:
        for slots, row in ((self._successors[source], target), (self._predecessors[target], source)):
            slots[:] = slots[int(slots[0] == row)], NO_ROW
