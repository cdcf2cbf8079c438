"""The parameters of instance splitting that an operator stores for a class."""

from pydantic import BaseModel, ConfigDict, Field

UNREACHABLE_THRESHOLD = 1000.0
"""A threshold that no saddle depth, constriction or log-odds reaches."""


class MergeModel(BaseModel):
    """A linear classifier of pairs of adjacent regions: they are one object if its score is positive.

    The score is `bias` plus a weighted sum of `merge_criteria.PairFeatures`. Each weight has the name of its feature.

    Attributes
    ----------
    median_size : float
        The median size of the example objects, in working pixels.
    log_size_deviation : float
        The standard deviation of the logarithm of their sizes.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    bias: float
    separation: float
    irregularity: float
    elongation: float
    contact_width: float
    faintness: float
    part_excess: float
    union_excess: float
    part_width: float
    size_ratio: float
    contrast: float
    union_size: float = 0.0
    median_size: float = Field(1.0, gt=0)
    log_size_deviation: float = Field(1.0, gt=0)


class WatershedParameters(BaseModel):
    """How the pixels of a class are split into objects. By default, each connected component is one object.

    A pixel's height is a weighted sum of logarithms, so a saddle's depth is a ratio, whatever an object's size.
    Lengths and sizes are in working pixels.

    Attributes
    ----------
    distance_weight, log_odds_weight, seed_weight : float
        The weights, in the height, of the distance from the class's boundary, of the class's log-odds, and of the seed
        score.
    saturation : float
        The class's log-odds are clipped at this value in the height. Above it they vary with texture, and not with the
        boundaries between objects.
    sigma : float
        The standard deviation of the Gaussian that smooths the heights.
    min_depth, min_constriction : float
        Two regions stay separate if `depth / min_depth + constriction / min_constriction` reaches 1. The depth is that
        of their saddle below the lower peak; the constriction is the log-ratio of the smaller region's cross-section
        to the saddle's.
    uses_shape : bool
        Scale that threshold of 1 by the regions' shapes: down for two balls with a narrow contact, and up for elongated
        regions, a wide contact, or log-odds below `saturation`.
    merge_model : MergeModel or None
        If present, it replaces that threshold, and `uses_shape` has no effect.
    min_fragment_size, min_size_ratio : float
        A region merges with a neighbour if it is smaller than `min_fragment_size`, or than `min_size_ratio` times the
        neighbour's size.
    min_size : float
        A smaller object is removed.
    min_total_log_odds, min_peak_log_odds : float
        A region is a speck if both the sum and the maximum of its log-odds are lower. It merges with a neighbour if it
        has one, and else is removed.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    distance_weight: float = Field(0.0, ge=0, le=1)
    log_odds_weight: float = Field(0.0, ge=0, le=1)
    seed_weight: float = Field(0.0, ge=0, le=1)
    saturation: float = Field(UNREACHABLE_THRESHOLD, ge=0.1, le=UNREACHABLE_THRESHOLD)
    sigma: float = Field(0.0, ge=0, le=8)
    min_depth: float = Field(UNREACHABLE_THRESHOLD, gt=0)
    min_constriction: float = Field(UNREACHABLE_THRESHOLD, gt=0)
    uses_shape: bool = False
    merge_model: MergeModel | None = None
    min_fragment_size: float = Field(0.0, ge=0)
    min_size_ratio: float = Field(0.0, ge=0, le=1)
    min_size: float = Field(0.0, ge=0)
    min_total_log_odds: float = Field(0.0, ge=0)
    min_peak_log_odds: float = Field(0.0, ge=0)

    @property
    def uses_distances(self) -> bool:
        """Whether the result depends on the distance transform."""
        uses_shape = self.uses_shape or self.merge_model is not None
        return self.distance_weight > 0 or self.min_constriction < UNREACHABLE_THRESHOLD or uses_shape


CONNECTED_COMPONENTS = WatershedParameters()
"""Each connected component is one object."""

DEFAULT_WATERSHED_PARAMETERS = WatershedParameters(
    distance_weight=0.15,
    log_odds_weight=0.85,
    saturation=3.5,
    sigma=1,
    min_depth=0.12,
    min_constriction=0.62,
    uses_shape=True,
    min_total_log_odds=80,
    min_peak_log_odds=4,
)
"""For a class that has no stored parameters. Changing these would change the objects of stored operators."""

STROKE_MERGE_MODEL = MergeModel(
    bias=11.9,
    separation=-3.2,
    irregularity=2.6,
    elongation=1.6,
    contact_width=0.35,
    faintness=0.5,
    part_excess=3.8,
    union_excess=-0.85,
    part_width=-1.1,
    size_ratio=0.05,
    contrast=7.85,
)
"""For a height map without seed scores. `docs/objects.md` describes how the weights were fitted."""

STROKE_WATERSHED_PARAMETERS = DEFAULT_WATERSHED_PARAMETERS.model_copy(
    update={"uses_shape": False, "merge_model": STROKE_MERGE_MODEL}
)
"""What training stores for a class, before it adapts them to the strokes and the example objects."""
