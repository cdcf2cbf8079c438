"""The quantities that follow from accumulators, as `skimage.measure.regionprops` defines them."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...data.image import Image
from .accumulators import Accumulators
from .units import MeasurementUnits

_STEP_LENGTHS = np.array([1, math.sqrt(2), (1 + math.sqrt(2)) / 2])
"""In pixels, for each column of `Accumulators.perimeter_steps`."""


class ObjectProperties:
    """The properties of several objects, each computed on first use.

    The first axis of each array is the object. Lengths, areas and volumes are in `units`.

    Parameters
    ----------
    accumulators : Accumulators
        Merged over all tiles.
    image : Image
        The image that the objects lie in.
    """

    def __init__(self, accumulators: Accumulators, image: Image) -> None:
        self.accumulators = accumulators
        self.image = image
        self.units = MeasurementUnits.from_image(image)
        self.ndim = self.units.ndim
        self.object_count = len(accumulators.object_id)
        self._spacing = np.array(self.units.spacing)

    @cached_property
    def size(self) -> NDArray[np.float64]:
        """The area or the volume."""
        return self.accumulators.pixel_count * self._spacing.prod()

    @cached_property
    def centroid(self) -> NDArray[np.float64]:
        """(object, ndim): the mean position, with X last."""
        return self._pixel_centroid[:, -self.ndim :] * self._spacing

    @cached_property
    def equivalent_diameter(self) -> NDArray[np.float64]:
        """The diameter of the disc or ball of the same size."""
        return (2 * self.ndim * self.size / np.pi) ** (1 / self.ndim)

    @cached_property
    def principal_variances(self) -> NDArray[np.float64]:
        """(object, ndim): the eigenvalues of the covariance matrix of the positions, in ascending order."""
        centroid = self._pixel_centroid
        mean_products = self.accumulators.product_sums / self.accumulators.pixel_count[:, None, None]
        covariance = (mean_products - centroid[:, :, None] * centroid[:, None])[:, -self.ndim :, -self.ndim :]
        return np.maximum(np.linalg.eigvalsh(covariance * np.outer(self._spacing, self._spacing)), 0)

    @cached_property
    def axis_lengths(self) -> NDArray[np.float64]:
        """(object, ndim): the axes of the ellipse or ellipsoid with the same covariance, in ascending order."""
        squared_length_per_variance = 16 if self.ndim == 2 else 20
        return np.sqrt(squared_length_per_variance * self.principal_variances)

    @cached_property
    def eccentricity(self) -> NDArray[np.float64]:
        """Of the ellipse with the same covariance; 0 for a single pixel. Only in 2D."""
        minor_variance, major_variance = self.principal_variances.T
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.nan_to_num(np.sqrt(1 - minor_variance / major_variance))

    @cached_property
    def perimeter(self) -> NDArray[np.float64]:
        """NaN unless pixels are square, since the length of a step then depends on its direction. Only in 2D."""
        y_spacing, x_spacing = self._spacing
        if not np.isclose(y_spacing, x_spacing, rtol=1e-3):
            return np.full(self.object_count, np.nan)
        return self.accumulators.perimeter_steps @ _STEP_LENGTHS * y_spacing

    @cached_property
    def circularity(self) -> NDArray[np.float64]:
        """4π area / perimeter²; NaN where the perimeter is 0 or NaN. Only in 2D."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.perimeter > 0, 4 * np.pi * self.size / self.perimeter**2, np.nan)

    @cached_property
    def touches_border(self) -> NDArray[np.bool_]:
        """Whether the bounding box reaches the border of the frame along one of the object's axes."""
        is_at_border = (self.accumulators.box_start == 0) | (self.accumulators.box_stop == self.image.spatial_shape)
        return np.any(is_at_border[:, -self.ndim :], axis=1)

    @cached_property
    def mean_intensity(self) -> NDArray[np.float64]:
        """(object, channel): of the raw pixel values."""
        return self.accumulators.intensity_sums / self.accumulators.pixel_count[:, None]

    @cached_property
    def _pixel_centroid(self) -> NDArray[np.float64]:
        return self.accumulators.coordinate_sums / self.accumulators.pixel_count[:, None]
