"""The types that describe a feature. `registry` lists their instances."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .feature_sets import FeatureSet
from .pyramid import RAW_LEVEL
from .quantisation import DIFFERENCE_SCALE, Quantisation
from .textures import TextureMeasures


class Family(Enum):
    """The features that are computed together."""

    PIXEL = auto()  # the unfiltered image
    LOCAL = auto()  # from a pixel and its neighbours at one pyramid level
    TEXTURE = auto()  # from measures at a source level, averaged at a coarser level
    STAGE_OUTPUT = auto()  # from the class probabilities of the first stage


class Description(NamedTuple):
    """The text that explains a test on a feature to the user."""

    noun: str
    low: str
    high: str
    is_signed: bool = False  # `low` and `high` are relative to 0, and not to the threshold of the test


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureSpec:
    """Everything that extraction, training and explanation need to know about one feature.

    Attributes
    ----------
    kind : str
        The name in operator files and in `Point.plane`. It never changes.
    family : Family
        How the feature is computed.
    description : Description
        The text for the user.
    feature_sets : mapping of int to FeatureSet
        For each pyramid level of the feature, the simplest set that contains it.
    halo : int
        The radius along Y and X, in pixels, within which a value depends on the image or, for a stage output, on the
        logits. Level n reaches ``3 * 2**n - 1`` pixels beyond its cell, and upsampling adds ``2 ** (n + 1) - 3``.
    quantisation : Quantisation
        The scale on which values are stored.
    sampling_weight : float
        The relative frequency with which training draws the feature as a candidate.
    noise_factor : float
        The standard deviation of the noise that training adds, relative to that within the classes.
    supports_colour_differences : bool
        Whether training uses the feature on the colour differences of an RGB image.
    supports_raw_source : bool
        Whether training uses a texture feature on the unblurred image. False for those that would measure noise.
    filter_output : int, optional
        For a local feature, its index among the outputs of `filters.compute_local_features`.
    compute_texture : callable, optional
        For a texture feature, the function that derives it from the averaged measures.
    """

    kind: str
    family: Family
    description: Description
    feature_sets: Mapping[int, FeatureSet]
    halo: int = 48
    quantisation: Quantisation = DIFFERENCE_SCALE
    sampling_weight: float = 1.0
    noise_factor: float = 0.5
    supports_colour_differences: bool = False
    supports_raw_source: bool = True
    filter_output: int | None = None
    # The kernel cache is keyed by the repr of module constants, and that of a function contains its address.
    compute_texture: Callable[[TextureMeasures], NDArray[np.float32]] | None = field(default=None, repr=False)


class FeatureMap(NamedTuple):
    """One feature at one scale.

    Attributes
    ----------
    spec : FeatureSpec
        The feature.
    level : int
        The pyramid level. A value averages about ``2 ** (level + 1)`` pixels along Y and X.
    source_level : int, optional
        For a texture feature, the pyramid level whose structure it measures.
    """

    spec: FeatureSpec
    level: int
    source_level: int | None = None

    @property
    def name(self) -> str:
        """The value of `Point.plane`."""
        if self.source_level is None:
            return self.spec.kind
        return f"{self.spec.kind} at {2 ** (self.source_level + 1)} px"

    @property
    def size(self) -> int:
        """The side length of the averaged region, in pixels."""
        return 1 if self.level == RAW_LEVEL else 2 ** (self.level + 1) + 1

    @property
    def is_full_resolution(self) -> bool:
        """Whether the map is stored at full resolution. All others are stored at half resolution."""
        return self.level <= 0

    @property
    def feature_set(self) -> FeatureSet:
        """The simplest set that contains the map at zero offset."""
        feature_set = self.spec.feature_sets[self.level]
        if self.source_level is not None and self.source_level > 0:
            return max(feature_set, FeatureSet.CONTEXT)
        return feature_set

    def is_trainable(self, is_colour_difference: bool) -> bool:
        """Return whether training uses this map, for a source that is or is not a colour difference."""
        if is_colour_difference:  # as in human vision, detail comes from brightness
            return self.level >= 1 and self.spec.supports_colour_differences
        return self.source_level != RAW_LEVEL or self.spec.supports_raw_source
