"""The assignment of feature maps to the slots of a packed array."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .packed import PHASE_COUNT
from .points import FEATURE_MAP, IS_FULL_RESOLUTION, SLOT, SOURCE
from .registry import FEATURE_MAPS, IS_FULL_RESOLUTION_MAP
from .spec import Family, FeatureMap

Slots = dict[FeatureMap, int]
"""The first slot of each feature map of one source."""


class Layout:
    """The feature maps that some window points need, and their slots.

    Parameters
    ----------
    points : (..., column) ndarray of int
        Only the `SOURCE` and `FEATURE_MAP` columns are read.

    Attributes
    ----------
    image_slots, stage_output_slots : dict of int to Slots
        By source, the feature maps of the image and those of the first stage's output.
    slot_count : int
        The length of the packed array.
    """

    def __init__(self, points: NDArray[np.integer]) -> None:
        self.image_slots: dict[int, Slots] = {}
        self.stage_output_slots: dict[int, Slots] = {}
        self.slot_count = 0
        self._keys = np.unique(encode_map_keys(points))
        first_slots = []
        for key in self._keys.tolist():
            source, map_index = divmod(key, len(FEATURE_MAPS))
            feature_map = FEATURE_MAPS[map_index]
            is_stage_output = feature_map.spec.family is Family.STAGE_OUTPUT
            slots_by_source = self.stage_output_slots if is_stage_output else self.image_slots
            slots_by_source.setdefault(source, {})[feature_map] = self.slot_count
            first_slots.append(self.slot_count)
            self.slot_count += PHASE_COUNT if feature_map.is_full_resolution else 1
        self._first_slots = np.array(first_slots)

    def is_superset(self, other: "Layout") -> bool:
        """Return whether this layout has all feature maps of `other`."""
        return bool(np.isin(other._keys, self._keys).all())

    def locate_points(self, points: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return a copy of `points` with `SLOT` and `IS_FULL_RESOLUTION` in place of `SOURCE` and `FEATURE_MAP`."""
        located = np.array(points, np.int32, order="C")
        located[..., SLOT] = self._first_slots[self._keys.searchsorted(encode_map_keys(points))]
        located[..., IS_FULL_RESOLUTION] = IS_FULL_RESOLUTION_MAP[points[..., FEATURE_MAP]]
        return located


@lru_cache(8)
def get_training_layout(channel_count: int, is_rgb: bool, class_count: int) -> Layout:
    """Return the layout of all feature maps that training may use."""
    keys = []
    for map_index, feature_map in enumerate(FEATURE_MAPS):
        if feature_map.spec.family is Family.STAGE_OUTPUT:
            sources = list(range(class_count - 1))
        else:
            sources = [source for source in range(channel_count) if feature_map.is_trainable(is_rgb and source > 0)]
        keys += [(source, map_index) for source in sources]
    return Layout(np.array(keys))


def encode_map_keys(points: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return one integer for the source and the feature map of each point."""
    return points[..., SOURCE] * len(FEATURE_MAPS) + points[..., FEATURE_MAP]
