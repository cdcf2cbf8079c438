"""The events that relate objects in different frames."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

NO_ROW = -1


class EventKind(IntEnum):
    MOVE = 0
    GAP = 1  # a move across frames in which the object is not detected
    DIVISION = 2
    SPLIT = 3  # a segmentation error: one object becomes two that cover the same region
    MERGE = 4  # the reverse of a split


class Events(NamedTuple):
    """Each relates a source row to a target row, and to a partner: the second target, or a merge's second source."""

    kinds: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    partners: np.ndarray  # NO_ROW in a move or a gap
    log_odds: np.ndarray  # against the sources' tracks ending and the targets' tracks starting

    @classmethod
    def from_rows(
        cls,
        kind: EventKind,
        sources: np.ndarray,
        targets: np.ndarray,
        partners: np.ndarray | int = NO_ROW,
        log_odds: np.ndarray | float = 0.0,
    ) -> "Events":
        return cls(
            np.full(len(sources), kind, np.int8),
            sources.astype(np.int32),
            targets.astype(np.int32),
            np.full(len(sources), partners, np.int32),
            np.full(len(sources), log_odds, float),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Events"]) -> "Events":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, index: np.ndarray) -> "Events":
        return Events(*(column[index] for column in self))

    def select_kinds(self, *kinds: EventKind) -> "Events":
        return self.select(np.isin(self.kinds, kinds))

    def list_links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the event index, source row and target row of every link: two for an event with a partner."""
        paired = np.flatnonzero(self.partners != NO_ROW)
        is_merge = self.kinds[paired] == EventKind.MERGE
        return (
            np.concatenate([np.arange(len(self.kinds)), paired]),
            np.concatenate([self.sources, np.where(is_merge, self.partners[paired], self.sources[paired])]),
            np.concatenate([self.targets, np.where(is_merge, self.targets[paired], self.partners[paired])]),
        )
