"""Comparison of pixel sizes, and the zoom that resamples an image to an operator's pixel size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .calibration import get_micrometers_per_unit
from .image import Image

Zoom = tuple[float, float, float]
"""The size of a working pixel in image pixels, along Z, Y and X."""

SPACING_TOLERANCE = 0.05
"""Sizes with a smaller relative difference count as equal: resampling would lose more accuracy than it gains."""
MAX_UPSAMPLING_FACTOR = 16
MAX_DOWNSAMPLING_FACTOR = 64


class PixelSize(NamedTuple):
    """A pixel size with its unit.

    Attributes
    ----------
    spacing : tuple of float or None
        The size along (Z,) Y and X; None if unknown.
    unit : str or None
    """

    spacing: tuple[float, ...] | None
    unit: str | None

    def convert_spacing(self, image: Image) -> NDArray[np.float64] | None:
        """Return the spacing of `image` in `unit`, along the axes that both have; None if they are not comparable."""
        if self.spacing is None or image.spacing is None:
            return None
        target_factor = get_micrometers_per_unit(self.unit)
        image_factor = get_micrometers_per_unit(image.unit)
        if not (target_factor and image_factor) and self.unit != image.unit:
            return None
        return np.array(image.spacing[-len(self.spacing) :]) * (image_factor / target_factor if target_factor else 1)

    def compute_zoom(self, image: Image, scale: Zoom, across_z: bool) -> Zoom:
        """Return the size of a working pixel in pixels of `image`, along Z, Y and X.

        Parameters
        ----------
        image : Image
        scale : tuple of float
            The size of a working pixel in multiples of `spacing`, along Z, Y and X.
        across_z : bool
            Whether windows extend across slices. If not, Z is never resampled.
        """
        ratios = np.ones(3)
        image_spacing = self.convert_spacing(image)
        if self.spacing is not None and image_spacing is not None:
            ratios[-len(image_spacing) :] = self.spacing[-len(image_spacing) :] / image_spacing
        resamples_z = across_z and image.size("Z") > 1
        if not resamples_z:
            ratios[0] = 1
        if ratios.min() < 1 / MAX_UPSAMPLING_FACTOR or ratios.max() > MAX_DOWNSAMPLING_FACTOR:
            raise InputError(
                f"The pixel size is {PixelSize(image.spacing, image.unit)}, and the operator's is {self}. An image may "
                f"be up to {MAX_UPSAMPLING_FACTOR} times as coarse or {MAX_DOWNSAMPLING_FACTOR} times as fine: check "
                "its calibration."
            )
        z, y, x = (
            1.0 if abs(ratio * factor - 1) <= SPACING_TOLERANCE else round(ratio * factor, 9)
            for ratio, factor in zip(ratios.tolist(), scale, strict=True)
        )
        return (z if resamples_z else 1.0), y, x

    def get_unit_warning(self, image: Image) -> str | None:
        """Return a warning if `image` has a different spacing, but cannot be resampled because a unit is missing."""
        if self.spacing is None or image.spacing is None or self.convert_spacing(image) is not None:
            return None
        if np.allclose(self.spacing[-2:], image.spacing[-2:], rtol=SPACING_TOLERANCE, atol=0):
            return None
        return (
            f"The operator was trained at a pixel size of {self}, and this image has "
            f"{PixelSize(image.spacing, image.unit)}. Without a unit of length for both, it was not resampled."
        )

    def get_relative_spacing(self, across_z: bool) -> Zoom:
        """Return the size along Z, Y and X, divided by the smaller of the sizes along Y and X.

        Z is infinite unless `across_z`. An unknown slice thickness is assumed to equal the smaller in-plane size.
        """
        y, x = self.spacing[-2:] if self.spacing else (1.0, 1.0)
        min_size = min(y, x)
        z = self.spacing[0] if self.spacing and len(self.spacing) == 3 else min_size
        return (z / min_size if across_z else math.inf), y / min_size, x / min_size

    def __str__(self) -> str:
        sizes = " × ".join(f"{size:g}" for size in self.spacing or ())
        return f"{sizes} {self.unit or ''}".strip()


def find_coarsest_pixel_size(images: Sequence[Image]) -> PixelSize:
    """Return the largest pixel size of `images` along each axis, so that training never upsamples an image."""
    reference = max(images, key=lambda image: (image.spacing is not None, get_micrometers_per_unit(image.unit) > 0))
    reference_size = PixelSize(reference.spacing, reference.unit)
    if reference.spacing is None:
        return reference_size
    max_spacing = np.array(reference.spacing)
    for spacing in map(reference_size.convert_spacing, images):
        if spacing is not None:
            current = max_spacing[-len(spacing) :]
            current[:] = np.where(spacing > current * (1 + SPACING_TOLERANCE), spacing, current)
    return PixelSize(tuple(max_spacing.tolist()), reference.unit)
