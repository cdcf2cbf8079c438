"""What an operator stores about the intensities of its training images, in normalised units."""

import math
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ...settings import MAX_CLASSES

MAX_COMPONENT_COUNT = 64
MAX_NORMALISED_VALUE = 64.0
"""Normalised values are clipped to this magnitude, so that a hot pixel cannot overflow a feature map."""
FINE_CELL_SIZE = 4
COARSE_CELL_SIZE = 16
CLASS_LEVEL_STEP = 1 / 16
"""Class levels are rounded to this, so that most strokes leave the normalisation and cached features unchanged."""
CLASS_LEVEL_TOLERANCE = 0.12
"""A normalised level this close to that of a class is attributed to that class."""
NOISE_UNCERTAINTY = 0.5
"""Of the log amplitude of noise, which is estimated as if it were white. Quiet cells then hardly constrain the gain."""

# The last digits of a fit depend on the processor. Rounding makes every machine train the same operator.
_Rounded = AfterValidator(lambda value: float(f"{value:.5g}"))
Level = Annotated[float, Field(ge=-1e6, le=1e6), _Rounded]
NonNegative = Annotated[float, Field(ge=0, le=1e12), _Rounded]
Positive = Annotated[float, Field(ge=1e-12, le=1e12), _Rounded]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Component(_Stored):
    """One Gaussian of a mixture over the mean level and the log standard deviation of cells."""

    weight: Positive
    level: Level
    level_deviation: NonNegative  # without noise, which is estimated for each image
    variance: NonNegative  # within a cell, also without noise
    amplitude_deviation: Positive  # of the log standard deviation
    roughness: Positive  # mean squared second difference, with the noise of the training images


class IntensityModel(_Stored):
    """The distribution of cells in one channel of the training images."""

    cell_size: Annotated[int, Field(ge=FINE_CELL_SIZE, le=COARSE_CELL_SIZE)]
    components: Annotated[tuple[Component, ...], Field(min_length=1, max_length=MAX_COMPONENT_COUNT)]
    class_levels: Annotated[tuple[Level, ...], Field(max_length=MAX_CLASSES)]  # distinct and ascending
    is_absolute: bool  # a change of gain would turn one class into another
    median_level: Level
    amplitude: Positive  # standard deviation within a typical cell that has structure
    noise_variance: Positive
    has_background: bool  # structure stood out from quiet areas, so a field may be empty
    min_level: Level  # apart from zeros
    flat_is_data: bool  # areas of one value were labelled, so they are not padding

    @property
    def table(self) -> NDArray[np.float64]:
        """(component, field) float64: the fields of `Component`, in their order."""
        return np.array(self._rows)

    @cached_property
    def _rows(self) -> tuple[tuple[float, ...], ...]:
        """Not an array, because pydantic also compares cached values when it compares two models."""
        noise_within = self.noise_variance * FINE_CELL_SIZE / self.cell_size
        rows = []
        for component in self.components:
            noise_fraction = noise_within / (component.variance + noise_within)
            deviation = math.hypot(component.amplitude_deviation, noise_fraction * NOISE_UNCERTAINTY)
            rows.append(tuple((dict(component) | {"amplitude_deviation": deviation}).values()))
        return tuple(rows)


class Prototype(_Stored):
    """A mixture component of format versions 2 and 3, for cells of `COARSE_CELL_SIZE`. Fields are the stored keys."""

    share: Positive  # `Component.weight`
    level: Level
    variance: NonNegative
    curvature: NonNegative
    skew: Level
    grain: Positive  # `Component.roughness`
    deviations: tuple[Positive, Positive, Positive, Positive]  # of level, log amplitude, log sharpness and skew

    def to_component(self) -> Component:
        return Component(
            weight=self.share,
            level=self.level,
            level_deviation=self.deviations[0],
            variance=self.variance,
            amplitude_deviation=self.deviations[1],
            roughness=self.grain,
        )


class Appearance(_Stored):
    """The intensity model of format versions 2 and 3. It is stored unchanged, so that operators keep their digest."""

    prototypes: Annotated[tuple[Prototype, ...], Field(min_length=1, max_length=MAX_COMPONENT_COUNT)]
    scores: tuple[Level, Level]
    median: Level
    structure_level: Level
    amplitude: Positive
    sharpness: NonNegative
    variety: tuple[Positive, Positive]
    has_background: bool
    background_share: NonNegative
    darkest: Level
    flat_is_data: bool

    def to_intensity_model(self, max_background_deviation: float) -> IntensityModel:
        """These versions store no class levels, so the levels of the flat prototypes are used instead."""
        max_variance = max_background_deviation**2
        flat_levels = {prototype.level for prototype in self.prototypes if prototype.variance < max_variance}
        return IntensityModel(
            cell_size=COARSE_CELL_SIZE,
            components=tuple(prototype.to_component() for prototype in self.prototypes),
            class_levels=tuple(sorted(flat_levels)),
            is_absolute=False,
            median_level=self.median,
            amplitude=self.amplitude,
            noise_variance=max(min(prototype.grain for prototype in self.prototypes) / 6, 1e-12),
            has_background=self.has_background,
            min_level=self.darkest,
            flat_is_data=self.flat_is_data,
        )


class Channel(_Stored):
    """One channel of the training images, or the brightness of RGB."""

    centre: float  # the training mapping is (value - centre) / spread
    spread: Annotated[float, Field(ge=1e-150, le=1e150)]
    background: Level  # the level of an empty field
    max_background_deviation: NonNegative  # 0 if the training images had no structure
    appearance: Appearance | None = None
    intensity_model: IntensityModel | None = None

    @cached_property
    def model(self) -> IntensityModel | None:
        """None for binary images and format version 1, which are mapped by their range."""
        if self.appearance is not None:
            return self.appearance.to_intensity_model(self.max_background_deviation)
        return self.intensity_model

    @property
    def is_absolute(self) -> bool:
        """Whether a change of gain would turn one class into another."""
        return self.model is not None and self.model.is_absolute


class Normalisation(_Stored):
    """How the values of any image are mapped to those that the tables were trained on, about -0.5 to 0.5."""

    channels: Annotated[tuple[Channel, ...], Field(min_length=1)]
    adaptive: bool  # if not, every image gets the training mapping
    binary: bool  # values become 0 or 1
    depth: tuple[str, Positive] | None  # for RGB: the dtype in training, and the value of white in it
    tints: tuple[tuple[Level, Level], ...] = ()  # for RGB: the mean colour of each training block

    @property
    def is_rgb(self) -> bool:
        """Whether the channels share one illumination, which preserves their colours."""
        return self.depth is not None

    @property
    def is_blockwise(self) -> bool:
        """Whether each block gets a separate illumination."""
        return self.adaptive and any(channel.model for channel in self.channels)
