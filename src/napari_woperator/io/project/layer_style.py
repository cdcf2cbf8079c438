"""The stored display settings of an image layer."""

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat


class LayerStyle(BaseModel):
    """The contrast limits, the name of the colormap, and the gamma of one image layer."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    contrast_limits: tuple[FiniteFloat, FiniteFloat]
    colormap: str
    gamma: FiniteFloat = Field(gt=0)
