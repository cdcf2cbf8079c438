"""Instance annotations: the complete objects that the user has marked as examples on one image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_woperator.compute import SparseLabels

_MIN_RETAINED_FRACTION = 0.8
"""An example is withdrawn once less than this fraction of its original strokes remains."""
_MIN_REPLACING_OVERLAP = 0.5
"""An example is replaced by new ones that cover at least this fraction of it."""


@dataclass(frozen=True, eq=False)
class ExampleObjects:
    """Example objects. The class of each is painted under it, so erasing or undoing those strokes withdraws it.

    Attributes
    ----------
    objects : SparseLabels
        One id per object.
    had_strokes : ndarray of bool, shape (pixel_count,)
        Whether each pixel of `objects` was covered by a stroke when its object was added.
    """

    objects: SparseLabels
    had_strokes: NDArray[np.bool_]

    @classmethod
    def from_labels(cls, objects: SparseLabels | None, strokes: SparseLabels) -> ExampleObjects:
        """Return the examples `objects`, or none, under the current `strokes`."""
        if objects is None:
            objects = SparseLabels.create_empty(strokes.shape)
        return cls(objects, objects.is_labelled_in(strokes))

    def with_objects(self, new_objects: SparseLabels) -> ExampleObjects:
        """Return a copy that includes `new_objects`, which must be fully covered by strokes."""
        old_objects = self.objects
        is_covered = old_objects.is_labelled_in(new_objects)
        is_retained = (_compute_object_fractions(old_objects.ids, is_covered) < _MIN_REPLACING_OVERLAP) & ~is_covered
        new_ids = np.unique_inverse(new_objects.ids).inverse_indices + int(old_objects.ids.max(initial=0)) + 1
        ids = np.concatenate([old_objects.ids[is_retained], new_ids]).astype(np.uint32)
        indices = np.hstack([old_objects.indices[:, is_retained], new_objects.indices])
        had_strokes = np.concatenate([self.had_strokes[is_retained], np.ones(len(new_objects.ids), bool)])
        return ExampleObjects(SparseLabels(old_objects.shape, indices, ids), had_strokes)

    def select_annotated(self, strokes: SparseLabels) -> SparseLabels | None:
        """Return the objects that are still covered by `strokes`, or None if there are none."""
        objects = self.objects
        if not len(objects.ids) or objects.shape != strokes.shape:
            return None
        coverage = _compute_object_fractions(objects.ids, objects.is_labelled_in(strokes))
        original_coverage = _compute_object_fractions(objects.ids, self.had_strokes)
        is_retained = (coverage > 0) & (coverage >= _MIN_RETAINED_FRACTION * original_coverage)
        return SparseLabels.of(objects.select_pixels(is_retained)) if is_retained.any() else None


def _compute_object_fractions(ids: np.ndarray, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return, for each pixel, the fraction of the pixels of its object for which `mask` is true."""
    object_indices = np.unique_inverse(ids).inverse_indices
    return (np.bincount(object_indices, mask) / np.bincount(object_indices))[object_indices]
