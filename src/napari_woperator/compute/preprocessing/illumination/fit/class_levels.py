"""The normalised level of each labelled class, and the channels in which a change of gain would confuse classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..parameters import CLASS_LEVEL_STEP

MAX_PLATEAU_WIDTH = 0.75
"""The interquartile range of a narrow class, relative to the range of all medians. Strokes across edges widen it."""


@dataclass(frozen=True, eq=False)
class ClassLevels:
    """The distribution of the local mean of each class in one channel. Each field is (class,)."""

    lower_quartile: NDArray[np.float64]
    median: NDArray[np.float64]
    upper_quartile: NDArray[np.float64]
    mode_start: NDArray[np.float64]  # of the modal interval: the shortest that contains half of the class
    mode_stop: NDArray[np.float64]

    @classmethod
    def from_samples(cls, levels: NDArray[np.float64], targets: NDArray[np.uint8]) -> Self:
        """Summarise the normalised `levels` of labelled pixels, whose class indices are `targets`."""
        levels = levels.clip(-1e5, 1e5)
        return cls(*np.transpose([_summarise_levels(levels[targets == target]) for target in np.unique(targets)]))

    @property
    def distinct_levels(self) -> tuple[float, ...]:
        """The medians, rounded to `CLASS_LEVEL_STEP`, in ascending order and without duplicates."""
        return tuple(np.unique(np.rint(self.median / CLASS_LEVEL_STEP) * CLASS_LEVEL_STEP + 0.0).tolist())

    @property
    def has_plateaus(self) -> bool:
        """Whether the classes are narrow bands of level, of which the darkest and the brightest do not overlap."""
        are_narrow = (self.upper_quartile - self.lower_quartile).max() < MAX_PLATEAU_WIDTH * np.ptp(self.median)
        return bool(are_narrow and self.lower_quartile.max() > self.upper_quartile.min() + CLASS_LEVEL_STEP)

    @property
    def is_separated(self) -> NDArray[np.bool_]:
        """(class, class): whether the gap between two modal intervals is wider than the narrower of them.

        Unlike an interquartile range, such an interval ignores the part of a stroke that overshoots an edge.
        """
        ranges = self.mode_stop - self.mode_start
        gaps = self.mode_start - self.mode_stop[:, None]
        is_brighter = gaps > np.minimum(ranges, ranges[:, None])
        is_brighter &= self.median - self.median[:, None] > CLASS_LEVEL_STEP
        return is_brighter | is_brighter.T


def _summarise_levels(levels: NDArray[np.float64]) -> tuple[float, ...]:
    """Return the fields of `ClassLevels` for the `levels` of one class."""
    levels = np.sort(levels)
    half = len(levels) // 2
    start = np.argmin(levels[half:] - levels[: len(levels) - half])
    return *np.quantile(levels, [0.25, 0.5, 0.75]), levels[start], levels[start + half]


def find_absolute_channels(channels: Sequence[ClassLevels], backgrounds: Sequence[float]) -> list[bool]:
    """Return for each channel whether a change of its gain would turn one foreground class into another.

    That is so if it separates three classes from each other, or if it alone separates two foreground classes.
    `backgrounds` has the level of an empty field in each channel.
    """
    # Among textures, some differ in level by chance. A marker is a further channel, and its positive class may be wide.
    if len(channels) == 1 and not channels[0].has_plateaus:
        return [False]
    distances = sum(
        np.abs(levels.median - background) for levels, background in zip(channels, backgrounds, strict=True)
    )
    is_foreground = np.arange(len(channels[0].median)) != np.argmin(distances)
    separations = np.array([levels.is_separated for levels in channels], int)
    has_one_separation = (separations.sum(axis=0) == 1) & np.outer(is_foreground, is_foreground)
    return [
        bool((separated @ separated * separated).any() or (separated * has_one_separation).any())
        for separated in separations
    ]
