"""Registration of consecutive frames from their objects: stage drift, and the first links."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from .detections import Detections

MIN_OBJECT_COUNT = 6
"""With fewer objects in a frame, their common displacement cannot be told from their own motion."""
_SAMPLE_COUNT = 32
_ANCHOR_COUNT = 8
_SHIFTS_PER_ANCHOR = 16


def register_frames(
    detections: Detections, check_cancelled: Callable[[], object]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cumulative drift (frame, ndim), and the source and target rows of mutual nearest neighbours."""
    shifts = np.zeros((detections.frame_count, detections.ndim))
    pairs = [np.empty((2, 0), np.intp)]
    for frame in range(1, detections.frame_count):
        check_cancelled()
        source_rows = detections.get_frame_rows(frame - 1)
        target_rows = detections.get_frame_rows(frame)
        source_positions = detections.positions[source_rows]
        target_positions = detections.positions[target_rows]
        if not len(source_positions) or not len(target_positions):
            continue
        source_tree = KDTree(source_positions)
        target_tree = KDTree(target_positions)
        shift = shifts[frame]
        if min(source_tree.n, target_tree.n) >= MIN_OBJECT_COUNT:
            shift = _search_shift(
                source_positions, target_tree, detections.features[source_rows], detections.features[target_rows]
            )
        targets = target_tree.query(source_positions + shift)[1]
        sources = np.flatnonzero(source_tree.query(target_positions - shift)[1][targets] == np.arange(len(targets)))
        targets = targets[sources]
        if len(sources) >= MIN_OBJECT_COUNT:
            shift = np.median(target_positions[targets] - source_positions[sources], axis=0)
        shifts[frame] = shift
        pairs.append(np.stack([sources + source_rows.start, targets + target_rows.start]))
    sources, targets = np.hstack(pairs)
    return shifts.cumsum(axis=0), sources, targets


def _search_shift(
    source_positions: np.ndarray, target_tree: KDTree, source_features: np.ndarray, target_features: np.ndarray
) -> np.ndarray:
    """Return the translation of any length that aligns the frames, or zero unless it halves their mismatch."""
    sample = source_positions[:: -(-len(source_positions) // _SAMPLE_COUNT)]
    distances = np.median(target_tree.query(sample, 2)[0], axis=0)
    zero_shift = np.zeros(sample.shape[1])
    if distances[0] <= distances[1] / 4:  # between unrelated frames, the ratio is about two thirds
        return zero_shift
    # Each candidate moves an anchor object onto one of the targets that are nearest in appearance or in position.
    anchors = np.unique(np.linspace(0, len(source_positions) - 1, _ANCHOR_COUNT).astype(int))
    ranks = range(1, min(_SHIFTS_PER_ANCHOR, target_tree.n) + 1)
    similar = KDTree(target_features).query(source_features[anchors], ranks)[1]
    matches = np.hstack([similar, target_tree.query(source_positions[anchors], ranks)[1]])
    shifts = (target_tree.data[matches] - source_positions[anchors, None]).reshape(-1, len(zero_shift))
    mismatches = np.median(target_tree.query(sample + shifts[:, None])[0], axis=1)
    if mismatches.min() >= distances[0] / 2:
        return zero_shift
    # A regular grid of objects aligns under many shifts, of which the shortest is the likeliest.
    shifts = shifts[mismatches <= min(1.5 * mismatches.min(), distances[0] / 2)]
    return shifts[np.linalg.norm(shifts, axis=1).argmin()]
