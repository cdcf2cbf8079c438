"""The registry of features, and the feature maps that they have at the levels of the pyramid.

To add a texture feature, write its function in `textures` and list a `FeatureSpec` in `FEATURE_SPECS`. A local feature
needs an output of the kernel in `filters` instead of a function.

Operator files identify a feature map by its kind, level and source level. So features may be added or reordered, but
changing what an existing one computes takes a new format version.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from . import filters, textures
from .feature_sets import FeatureSet
from .pyramid import RAW_LEVEL
from .quantisation import INTENSITY_SCALE
from .spec import Description, Family, FeatureMap, FeatureSpec

TOP_LEVEL = 4
"""The coarsest pyramid level. It only serves as the neighbourhood that contrast is measured against."""
LOCAL_LEVELS = range(TOP_LEVEL)
TEXTURE_LEVELS = range(2, 4)
TEXTURE_SOURCE_LEVELS = range(RAW_LEVEL, 3)
STAGE_OUTPUT_LEVELS = range(1, 4)

OPPONENT_MATRIX = np.array([[0.25, 0.5, 0.25], [1, -1, 0], [-0.5, -0.5, 1]], np.float32)
"""Each row mixes red, green and blue into one source of the feature maps of an RGB image."""
OPPONENT_NAMES = ("brightness", "red - green", "blue - yellow")

_LOCAL_SETS = {0: FeatureSet.LOCAL, 1: FeatureSet.LOCAL, 2: FeatureSet.CONTEXT, 3: FeatureSet.CONTEXT}
_CONTRAST_SETS = dict.fromkeys(LOCAL_LEVELS, FeatureSet.CONTEXT)
_CONTRAST_DESCRIPTION = Description(
    "contrast", "darker than its surroundings", "brighter than its surroundings", is_signed=True
)
_INTENSITY_DESCRIPTION = Description("brightness", "dark", "bright")
_INTENSITY_NOISE_FACTOR = 1.2
"""Intensities drift between images."""

PIXEL = FeatureSpec(
    kind="pixel",
    family=Family.PIXEL,
    description=_INTENSITY_DESCRIPTION,
    feature_sets={RAW_LEVEL: FeatureSet.LEVEL},
    halo=1,
    quantisation=INTENSITY_SCALE,
    sampling_weight=0.5,
    noise_factor=_INTENSITY_NOISE_FACTOR,
)
RELATIVE_CONTRAST = FeatureSpec(
    kind="relative contrast",
    family=Family.LOCAL,
    description=_CONTRAST_DESCRIPTION,
    feature_sets=_CONTRAST_SETS,
    halo=80,
    quantisation=INTENSITY_SCALE,
    filter_output=filters.RELATIVE_CONTRAST_OUTPUT,
)
STAGE_OUTPUT = FeatureSpec(
    kind="vote",
    family=Family.STAGE_OUTPUT,
    description=Description("class score", "a low class score from stage 1", "a high class score from stage 1"),
    feature_sets=dict.fromkeys(STAGE_OUTPUT_LEVELS, FeatureSet.LOCAL),
    halo=36,
    quantisation=INTENSITY_SCALE,
    noise_factor=1.5,  # the first stage is overconfident on its training pixels
)


def _define_texture(
    kind: str,
    compute_texture: Callable[[textures.TextureMeasures], NDArray[np.float32]],
    description: Description,
    *,
    is_oriented: bool = False,
    supports_raw_source: bool = True,
) -> FeatureSpec:
    feature_sets = {2: FeatureSet.LOCAL, 3: FeatureSet.CONTEXT}
    if is_oriented:
        feature_sets = dict.fromkeys(TEXTURE_LEVELS, FeatureSet.ORIENTED)
    return FeatureSpec(
        kind=kind,
        family=Family.TEXTURE,
        description=description,
        feature_sets=feature_sets,
        sampling_weight=0.5,
        supports_raw_source=supports_raw_source,
        compute_texture=compute_texture,
    )


FEATURE_SPECS = (
    PIXEL,
    FeatureSpec(
        kind="mean",
        family=Family.LOCAL,
        description=_INTENSITY_DESCRIPTION,
        feature_sets=_LOCAL_SETS | {0: FeatureSet.LEVEL, 1: FeatureSet.LEVEL},
        quantisation=INTENSITY_SCALE,
        sampling_weight=0.5,
        noise_factor=_INTENSITY_NOISE_FACTOR,
        supports_colour_differences=True,
        filter_output=filters.MEAN_OUTPUT,
    ),
    FeatureSpec(
        kind="contrast",
        family=Family.LOCAL,
        description=_CONTRAST_DESCRIPTION,
        feature_sets=_CONTRAST_SETS,
        halo=76,
        supports_colour_differences=True,
        filter_output=filters.CONTRAST_OUTPUT,
    ),
    RELATIVE_CONTRAST,
    FeatureSpec(
        kind="Laplacian",
        family=Family.LOCAL,
        description=Description("spot", "a bright spot", "a dark spot", is_signed=True),
        feature_sets=_LOCAL_SETS | {0: FeatureSet.LEVEL},
        filter_output=filters.LAPLACIAN_OUTPUT,
    ),
    FeatureSpec(
        kind="gradient",
        family=Family.LOCAL,
        description=Description("edge", "no steep edge", "a steep edge"),
        feature_sets=_LOCAL_SETS,
        filter_output=filters.GRADIENT_OUTPUT,
    ),
    FeatureSpec(
        kind="dark line",
        family=Family.LOCAL,
        description=Description("dark line", "no dark line", "a dark line"),
        feature_sets=_LOCAL_SETS,
        filter_output=filters.DARK_LINE_OUTPUT,
    ),
    FeatureSpec(
        kind="bright line",
        family=Family.LOCAL,
        description=Description("bright line", "no bright line", "a bright line"),
        feature_sets=_LOCAL_SETS,
        filter_output=filters.BRIGHT_LINE_OUTPUT,
    ),
    _define_texture(
        "edge strength",
        textures.get_edge_strength,
        Description("roughness", "smooth", "rough"),
        supports_raw_source=False,
    ),
    _define_texture(
        "coherence",
        textures.compute_coherence,
        Description("direction", "little direction", "a clear direction"),
    ),
    _define_texture(
        "upright edges",
        textures.compute_axis_anisotropy,
        Description("direction", "edges mostly level", "edges mostly upright", is_signed=True),
        is_oriented=True,
    ),
    _define_texture(
        "slanted edges",
        textures.compute_diagonal_anisotropy,
        Description("direction", "edges more like \\", "edges more like /"),
        is_oriented=True,
    ),
    _define_texture(
        "skew",
        textures.compute_skew,
        Description("specks", "bright specks", "dark specks", is_signed=True),
    ),
    _define_texture(
        "fineness",
        textures.compute_fineness,
        Description("fineness", "coarse texture", "fine texture"),
        supports_raw_source=False,
    ),
    _define_texture(
        "roundness",
        textures.compute_roundness,
        Description("roundness", "streaky texture", "spotty texture"),
        supports_raw_source=False,
    ),
    STAGE_OUTPUT,
)


def get_family_specs(family: Family) -> list[FeatureSpec]:
    """Return the features of `family`, in the order of `FEATURE_SPECS`."""
    return [spec for spec in FEATURE_SPECS if spec.family is family]


def _iter_feature_maps() -> Iterator[FeatureMap]:
    """Yield all feature maps. Their order affects the random draws of training, but not stored operators."""
    yield FeatureMap(PIXEL, RAW_LEVEL)
    for level in LOCAL_LEVELS:
        for spec in get_family_specs(Family.LOCAL):
            yield FeatureMap(spec, level)
    for source_level in TEXTURE_SOURCE_LEVELS:
        for level in TEXTURE_LEVELS:
            if level > source_level:
                for spec in get_family_specs(Family.TEXTURE):
                    yield FeatureMap(spec, level, source_level)
    for level in STAGE_OUTPUT_LEVELS:
        yield FeatureMap(STAGE_OUTPUT, level)


FEATURE_MAPS = tuple(_iter_feature_maps())
SPEC_BY_MAP_NAME = {feature_map.name: feature_map.spec for feature_map in FEATURE_MAPS}
"""The feature for each value of `Point.plane`."""

# Properties of `FEATURE_MAPS` as arrays, to be indexed by the `FEATURE_MAP` column of window points.
LEVELS = np.array([feature_map.level for feature_map in FEATURE_MAPS])
HALOS = np.array([feature_map.spec.halo for feature_map in FEATURE_MAPS])
FEATURE_SETS = np.array([feature_map.feature_set for feature_map in FEATURE_MAPS])
IS_FULL_RESOLUTION_MAP = np.array([feature_map.is_full_resolution for feature_map in FEATURE_MAPS])
IS_PIXEL = np.array([feature_map.spec.family is Family.PIXEL for feature_map in FEATURE_MAPS])
IS_INTENSITY = np.array([spec is PIXEL or spec.filter_output == filters.MEAN_OUTPUT for spec, _, _ in FEATURE_MAPS])
IS_DERIVATIVE = np.array([spec.filter_output in filters.DERIVATIVE_OUTPUTS for spec, _, _ in FEATURE_MAPS])
IS_TEXTURE = np.array([feature_map.spec.family is Family.TEXTURE for feature_map in FEATURE_MAPS])
IS_STAGE_OUTPUT = np.array([feature_map.spec.family is Family.STAGE_OUTPUT for feature_map in FEATURE_MAPS])
