"""The result of tracking: links between objects, and the tracks and lineages that they form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from .corrections import TrackCorrection
from .events import NO_ROW


@dataclass(frozen=True, eq=False)
class Tracks:
    """Linked objects. A track follows one object until it divides, ends or leaves; each daughter has a new one.

    Track ids count from 1 in order of appearance. An object without any link has the track id 0.

    Attributes
    ----------
    frames, object_ids : ndarray of shape (object,)
        Sorted by frame and then by id, like the rows of `measure_objects`.
    positions : ndarray of shape (object, ndim)
        Centroids as (z,) y, x, in pixels.
    source_rows, target_rows : ndarray of shape (link,)
        The index of each link's earlier and later object, sorted by the former.
    confidences : ndarray of shape (link,)
        The model's probability of each link, from 0 to 1. It is 1 for a link that a correction forces.
    drift : ndarray of shape (frame, ndim)
        The displacement that all objects share, in pixels since the first frame.
    unresolved_corrections : tuple of TrackCorrection
        The corrections that were ignored, because their points do not lie on distinct objects.
    """

    frames: np.ndarray
    object_ids: np.ndarray
    positions: np.ndarray
    source_rows: np.ndarray
    target_rows: np.ndarray
    confidences: np.ndarray
    drift: np.ndarray
    unresolved_corrections: tuple[TrackCorrection, ...] = ()

    @property
    def links(self) -> np.ndarray:
        """(link, 4): frame, object id, later frame, object id. A division is two links from one object."""
        objects = np.column_stack([self.frames, self.object_ids])
        return np.hstack([objects[self.source_rows], objects[self.target_rows]])

    @cached_property
    def is_division(self) -> np.ndarray:
        """(link,): whether the link leads from a mother to a daughter."""
        return np.bincount(self.source_rows)[self.source_rows] > 1

    @cached_property
    def track_ids(self) -> np.ndarray:
        """(object,): the track of each object."""
        row_count = len(self.frames)
        edges = (self.source_rows[~self.is_division], self.target_rows[~self.is_division])
        graph = scipy.sparse.coo_array((np.ones(len(edges[0]), bool), edges), (row_count, row_count))
        components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        first_rows = np.unique(components, return_index=True)[1]
        linked_rows = np.union1d(self.source_rows, self.target_rows)
        track_ids = np.zeros(row_count, np.int64)
        track_ids[linked_rows] = 1 + np.unique_inverse(first_rows[components[linked_rows]]).inverse_indices
        return track_ids

    @property
    def track_count(self) -> int:
        return int(self.track_ids.max(initial=0))

    @cached_property
    def parent_ids(self) -> np.ndarray:
        """(track_count + 1,): the mother's track by track id, or 0."""
        parent_ids = np.zeros(self.track_count + 1, np.int64)
        mothers = self.source_rows[self.is_division]
        parent_ids[self.track_ids[self.target_rows[self.is_division]]] = self.track_ids[mothers]
        return parent_ids

    def find_rows(self, frames: np.ndarray, object_ids: np.ndarray) -> np.ndarray:
        """Return the index of each object given by `frames` and `object_ids`, or -1 if there is no such object."""
        if not len(self.frames):
            return np.full(len(frames), NO_ROW)
        ranks = np.unique_inverse(np.concatenate([self.object_ids, np.asarray(object_ids, np.int64)])).inverse_indices
        all_keys = np.concatenate([self.frames, np.asarray(frames, np.int64)]) * len(ranks) + ranks
        keys, queries = np.split(all_keys, [len(self.frames)])
        rows = np.minimum(np.searchsorted(keys, queries), len(keys) - 1)
        return np.where(keys[rows] == queries, rows, NO_ROW)

    def relabel_frame(self, frame: int, objects: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Return `objects`, which are any part of `frame`, with each id replaced by its track id or by 0.

        `values`, with one entry for each object of the movie, replaces the track ids.
        """
        rows = slice(*np.searchsorted(self.frames, [frame, frame + 1]))
        object_ids = np.append(self.object_ids[rows], 0)
        replacements = np.append((self.track_ids if values is None else values)[rows], 0).astype(np.uint32)
        result = np.zeros(objects.shape, np.uint32)
        is_foreground = objects != 0
        indices = np.searchsorted(object_ids[:-1], objects[is_foreground])
        result[is_foreground] = np.where(object_ids[indices] == objects[is_foreground], replacements[indices], 0)
        return result
