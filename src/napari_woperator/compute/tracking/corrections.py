"""The user's corrections of tracks. They are addressed by points, so they outlast the object ids."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import InputError
from .detections import Detections
from .events import NO_ROW, EventKind, Events

CorrectionKind = Literal["link", "unlink", "division"]
POINT_COUNTS: dict[str, int] = {"link": 2, "unlink": 2, "division": 3}
TrackPoint = tuple[int, ...]
"""The frame and the (z,) y and x of a pixel. It has a z if the image has more than one slice."""


@dataclass(frozen=True)
class TrackCorrection:
    """A constraint on tracking. A later correction overrides an earlier one that contradicts it.

    Parameters
    ----------
    kind : {"link", "unlink", "division"}
        "link": the first object continues as the second, and as no other. "unlink": it does not continue as the
        second. "division": it divides into the second and the third.
    points : sequence of tuple of int
        A pixel of each object, as (frame, y, x) or (frame, z, y, x). They are sorted by frame.
    """

    kind: CorrectionKind
    points: tuple[TrackPoint, ...]

    def __post_init__(self) -> None:
        if self.kind not in POINT_COUNTS:
            raise InputError(f"The kind of a correction must be one of {', '.join(POINT_COUNTS)}, got {self.kind!r}.")
        if len(self.points) != POINT_COUNTS[self.kind] or {len(point) for point in self.points} not in ({3}, {4}):
            raise InputError(
                f"A {self.kind} needs {POINT_COUNTS[self.kind]} points of (frame, y, x) or (frame, z, y, x), "
                f"got {self.points}."
            )
        if not all(math.isfinite(value) and 0 <= value < 2**31 for point in self.points for value in point):
            raise InputError(f"The points of a correction must be non-negative pixel indices, got {self.points}.")
        points = tuple(sorted(tuple(round(float(value)) for value in point) for point in self.points))
        if points[0][0] == points[1][0]:
            raise InputError(
                f"A {self.kind} needs one object in an earlier frame than the rest, got frames "
                f"{[point[0] for point in points]}."
            )
        object.__setattr__(self, "points", points)


class LinkConstraints:
    """The links that `corrections` force and forbid, between rows of `detections`.

    `read_object_id` returns the object id at a point, or 0. `unresolved` lists the corrections that were ignored,
    because a point has no object or two points have the same one.
    """

    def __init__(
        self,
        corrections: Sequence[TrackCorrection],
        detections: Detections,
        read_object_id: Callable[[TrackPoint], int],
    ) -> None:
        self._row_count = len(detections)
        self._frames = detections.frames
        self.unresolved: list[TrackCorrection] = []
        forced: set[tuple[int, int]] = set()
        forbidden: set[tuple[int, int]] = set()
        for correction in corrections:
            source, *targets = rows = [_find_row(point, detections, read_object_id) for point in correction.points]
            links = {(source, target) for target in targets}
            if NO_ROW in rows or len(set(rows)) < len(rows):
                self.unresolved.append(correction)
            elif correction.kind == "unlink":
                forced -= links
                forbidden |= links
            else:
                forced = {link for link in forced if link[0] != source and link[1] not in targets} | links
        self.forced_sources, self.forced_targets = np.array(sorted(forced), np.int64).reshape(-1, 2).T
        self._forbidden_keys = [source * self._row_count + target for source, target in forbidden]

    def allows(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return whether each link is neither forbidden nor takes the source or target of a forced link."""
        return ~(
            np.isin(sources, self.forced_sources)
            | np.isin(targets, self.forced_targets)
            | np.isin(sources.astype(np.int64) * self._row_count + targets, self._forbidden_keys)
        )

    def filter_events(self, events: Events) -> Events:
        """Return the `events` of which all links are allowed."""
        if not len(self.forced_sources) and not self._forbidden_keys:
            return events
        event_indices, sources, targets = events.list_links()
        return events.select(np.delete(np.arange(len(events.kinds)), event_indices[~self.allows(sources, targets)]))

    def create_forced_events(self) -> Events:
        sources, first_indices, counts = np.unique(self.forced_sources, return_index=True, return_counts=True)
        targets = self.forced_targets[first_indices]
        partners = np.where(counts == 2, self.forced_targets[first_indices + counts - 1], NO_ROW)
        events = Events.from_rows(EventKind.MOVE, sources, targets, partners)
        events.kinds[self._frames[targets] > self._frames[sources] + 1] = EventKind.GAP
        events.kinds[counts == 2] = EventKind.DIVISION
        return events


def _find_row(point: TrackPoint, detections: Detections, read_object_id: Callable[[TrackPoint], int]) -> int:
    """Return the row of the object at `point`, else of the nearest one within its diameter, else `NO_ROW`."""
    if len(point) != 1 + detections.ndim:
        raise InputError(f"The points of a correction need a frame and {detections.ndim} coordinates, got {point}.")
    rows = detections.get_frame_rows(point[0])
    position = point[1:] * detections.spacing
    if rows.start == rows.stop or np.any(position > detections.field_size):
        return NO_ROW
    matches = np.flatnonzero(detections.object_ids[rows] == read_object_id(point))
    if len(matches):
        return int(rows.start + matches[0])
    distances = np.linalg.norm(detections.positions[rows] - position, axis=1) / detections.diameters[rows]
    return int(rows.start + distances.argmin()) if distances.min() <= 1 else NO_ROW
