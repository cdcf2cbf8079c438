"""An illumination: offset and gain as two quadratic surfaces over a block.

Surfaces are a (2, 6) array: the rows `OFFSET` and `GAIN`, with coefficients of 1, y, x, y², x² and yx.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Self

import numpy as np
from numpy.typing import NDArray

OFFSET = 0
GAIN = 1
TERM_COUNT = 6
MIN_HALF_SIZE = 192
"""Coordinates run from -1 to 1 over at least twice this many pixels, so that a small crop gets no steep shading."""
MIN_RELATIVE_GAIN = 0.1
"""The gain surface is clipped to this fraction of its value at the centre of the block."""


class Diagnosis(Enum):
    """How well a block agrees with the training images."""

    EXPLAINED = "explained"
    AMBIGUOUS = "ambiguous"  # its levels could be another exposure or another class
    UNKNOWN_TINT = "unknown tint"  # out of distribution only for a model without a feature density
    OUT_OF_DISTRIBUTION = "out of distribution"


@dataclass(frozen=True, eq=False)
class Illumination:
    """Pixel values are offset + gain × normalised values."""

    surfaces: NDArray[np.float64]
    filter_weight: float = 0  # of each neighbour in a filter of three pixels; negative to sharpen
    structure_count: float = 0  # about how many areas of 16 × 16 pixels had structure
    diagnosis: Diagnosis = Diagnosis.EXPLAINED
    has_padding: bool = False  # there are zeros, and 0 is darker than the training images
    is_suppressed: bool = False  # the block had structure, but was mapped to the background
    is_noisy: bool = False  # noise, stronger than in training, is a large part of the variance of its structure

    @classmethod
    def from_constants(cls, offset: float, gain: float) -> Self:
        """Return the illumination that has this `offset` and `gain` everywhere."""
        return cls(make_uniform_surfaces(offset, gain))

    @property
    def offset(self) -> float:
        return float(self.surfaces[OFFSET, 0])

    @property
    def gain(self) -> float:
        return float(self.surfaces[GAIN, 0])


def make_uniform_surfaces(offset: float, gain: float) -> NDArray[np.float64]:
    """Return the (2, 6) surfaces of a constant `offset` and `gain`."""
    surfaces = np.zeros((2, TERM_COUNT))
    surfaces[:, 0] = offset, gain
    return surfaces


def compute_basis(positions: np.ndarray, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return the (6, n) terms of a surface at (2, n) pixel `positions` in a block of this (Y, X) `shape`."""
    y, x = (
        (position - size / 2) / max(size / 2, MIN_HALF_SIZE) for position, size in zip(positions, shape, strict=True)
    )
    return np.array([np.ones_like(y), y, x, y * y, x * x, y * x])


def evaluate_surfaces(surfaces: NDArray[np.float64], basis: NDArray[np.floating]) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset and the gain at each column of `basis`."""
    offset, gain = surfaces @ basis
    return offset, np.maximum(gain, MIN_RELATIVE_GAIN * surfaces[GAIN, 0])


def normalise_levels(
    levels: NDArray[np.floating], surfaces: NDArray[np.float64], basis: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Return (`levels` - offset) / gain, for `levels` at the columns of `basis`."""
    offset, gain = evaluate_surfaces(surfaces, basis)
    return (levels - offset) / gain
