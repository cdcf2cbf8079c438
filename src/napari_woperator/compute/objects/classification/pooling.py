"""Sums of intensities and filter responses over the pixels of each object in one tile. Those of tiles add up."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, get_box_start, get_relative_box

FILTER_SCALES = (1, 2, 4)
"""The sigmas of the Gaussian filters, in the finest pixels of the training image."""
_TRUNCATION = 3
"""The radius of a Gaussian kernel, in sigmas."""
_MAX_SIGMA = 64
"""In pixels. Bounds the halo in an image whose pixels are far smaller than those of training."""
_MAX_CHANNEL_OFFSET = 3
"""Channels further apart are not correlated, so that the number of features grows linearly with their number."""

SumKey = tuple[str, *tuple[int, ...]]
"""The name of a sum, then its channel if it has one, then its scale or second channel."""


class FilterBank(NamedTuple):
    """Gaussian filters at `FILTER_SCALES`, for pixels of this `spacing` along (Z,) Y and X, in the scales' unit."""

    spacing: NDArray[np.float64]

    def get_sigmas(self, scale: int) -> NDArray[np.float64]:
        return np.minimum(scale / self.spacing, _MAX_SIGMA)

    def get_radii(self, scale: int) -> list[int]:
        return np.rint(_TRUNCATION * self.get_sigmas(scale)).astype(int).tolist()

    @property
    def halo(self) -> Shape:
        """Along Z, Y and X: the largest kernel, and one pixel for the gradient."""
        return (0, *(radius + 1 for radius in self.get_radii(max(FILTER_SCALES))))[-3:]


class ObjectCentres(NamedTuple):
    """The objects of one frame, in ascending order of id, with the values about which their moments are taken."""

    object_ids: NDArray[np.int64]
    centroids: NDArray[np.float64]  # (object, ndim), in the units of `FilterBank.spacing`
    mean_intensities: NDArray[np.float64]  # (object, channel)


def list_channel_pairs(channel_count: int) -> list[tuple[int, int]]:
    """Return the pairs of channels whose correlation is a feature."""
    return [
        (first, second)
        for second in range(channel_count)
        for first in range(max(second - _MAX_CHANNEL_OFFSET, 0), second)
    ]


def pool_tile(
    labels: np.ndarray, pixels: np.ndarray, outer: Box, box: Box, centres: ObjectCentres, bank: FilterBank
) -> tuple[NDArray[np.intp], dict[SumKey, NDArray[np.float64]]]:
    """Sum over the pixels of each object in one tile.

    Parameters
    ----------
    labels : (Z, Y, X) ndarray of int
        The object ids in `outer`.
    pixels : (channel, Z, Y, X) ndarray
        The intensities in `outer`.
    outer : Box
        `box`, expanded by `bank.halo` within the frame.
    box : Box
        The tile.
    centres : ObjectCentres
    bank : FilterBank

    Returns
    -------
    rows : (object,) ndarray of int
        The indices in `centres` of the objects that have a pixel in `box`.
    sums : dict of SumKey to (object,) ndarray
    """
    ndim = len(bank.spacing)
    axes = tuple(range(3 - ndim, 3))
    interior = get_relative_box(box, outer)
    mask = labels[interior] != 0
    frame_rows = np.searchsorted(centres.object_ids, labels[interior][mask].astype(np.int64))
    is_present = np.bincount(frame_rows) > 0
    tile_rows = (np.cumsum(is_present) - 1)[frame_rows]
    sums: dict[SumKey, NDArray[np.float64]] = {}

    def select_pixels(values: np.ndarray) -> NDArray[np.float64]:
        return values[interior][mask].astype(np.float64)

    def add_sum(key: SumKey, values: NDArray[np.float64]) -> None:
        sums[key] = np.bincount(tile_rows, values).astype(np.float64, copy=False)

    boundary = select_pixels(_compute_exposed_areas(labels, bank.spacing))
    squared_radius = np.zeros(len(frame_rows))
    for index, coordinates in enumerate(np.nonzero(mask)[-ndim:]):
        position = (coordinates + get_box_start(box)[axes[index]]) * bank.spacing[index]
        squared_radius += (position - centres.centroids[frame_rows, index]) ** 2
    add_sum(("boundary",), boundary)
    add_sum(("squared_radius",), squared_radius)

    deviations: dict[int, NDArray[np.float64]] = {}
    for channel, channel_pixels in enumerate(pixels):
        deviation = select_pixels(channel_pixels) - centres.mean_intensities[frame_rows, channel]
        square = deviation * deviation
        add_sum(("moment", channel, 2), square)
        add_sum(("moment", channel, 3), square * deviation)
        add_sum(("moment", channel, 4), square * square)
        add_sum(("radial", channel), deviation * squared_radius)
        add_sum(("boundary_deviation", channel), deviation * boundary)
        for other_channel, other_deviation in deviations.items():
            add_sum(("product", other_channel, channel), other_deviation * deviation)
        deviations[channel] = deviation
        deviations.pop(channel - _MAX_CHANNEL_OFFSET, None)

        source = np.nan_to_num(channel_pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
        finer_values = select_pixels(source)
        for scale in FILTER_SCALES:
            smoothed = scipy.ndimage.gaussian_filter(
                source, bank.get_sigmas(scale), mode="nearest", radius=bank.get_radii(scale), axes=axes
            )
            values = select_pixels(smoothed)
            band = finer_values - values  # a difference of Gaussians
            finer_values = values
            squared_gradient = np.zeros(len(frame_rows))
            for axis, step in zip(axes, bank.spacing, strict=True):
                difference = scipy.ndimage.correlate1d(smoothed, [-0.5, 0, 0.5], axis, mode="nearest")
                squared_gradient += (select_pixels(difference) / step) ** 2
            add_sum(("squared_band", channel, scale), band * band)
            add_sum(("cubed_band", channel, scale), band * band * band)
            add_sum(("gradient", channel, scale), np.sqrt(squared_gradient))
            add_sum(("squared_gradient", channel, scale), squared_gradient)
    return np.flatnonzero(is_present), sums


def _compute_exposed_areas(labels: np.ndarray, spacing: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return, for each pixel of (Z, Y, X) `labels`, the total size of its faces that adjoin no pixel of the same id."""
    areas = np.zeros(labels.shape, np.float32)
    for axis, step in enumerate(spacing, 3 - len(spacing)):
        face_area = np.float32(math.prod(spacing) / step)
        axis_labels = np.moveaxis(labels, axis, 0)
        axis_areas = np.moveaxis(areas, axis, 0)
        exposed = (axis_labels[1:] != axis_labels[:-1]) * face_area
        axis_areas[1:] += exposed
        axis_areas[:-1] += exposed
        axis_areas[0] += face_area
        axis_areas[-1] += face_area
    return areas
