"""The preprocessing of an image for a model: resampling to the working grid, then normalisation."""

import math
from functools import partial

import numpy as np

from ..data.boxes import Box
from ..data.image import Image
from .illumination import block_grid
from .illumination.channels import Illuminations, estimate_frame_illuminations
from .illumination.normalised_image import NormalisedImage
from .illumination.parameters import Normalisation
from .resampling import Resampling

Z_BLEND_DISTANCE = 8
"""If windows extend across slices, illumination is averaged over this distance along Z, in in-plane working pixels."""
MAX_BLENDED_SLICE_COUNT = 6


def read_working_pixels(image: Image, resampling: Resampling, frame: int, box: Box) -> np.ndarray:
    """Return a `box` of working pixels before normalisation, with shape (C, Z, Y, X)."""
    return resampling.read(partial(image.read, frame), box)


def create_normalised_image(
    image: Image, resampling: Resampling, normalisation: Normalisation, blended_slice_count: int
) -> NormalisedImage:
    """Return a lazy, resampled and normalised view of `image`. The view is stored in `image.cache`."""
    read_box = partial(read_working_pixels, image, resampling)

    def estimate_illuminations(frame: int) -> Illuminations:
        samples = [read_box(frame, box) for box in get_illumination_sample_boxes(resampling, normalisation)]
        return estimate_frame_illuminations(normalisation, lambda: image.statistics, samples)

    def create_view() -> NormalisedImage:
        return NormalisedImage(
            normalisation, read_box, resampling.working_shape, blended_slice_count, estimate_illuminations, image.cache
        )

    return image.cache.get_or_compute((resampling, normalisation, blended_slice_count), create_view)


def get_illumination_sample_boxes(resampling: Resampling, normalisation: Normalisation) -> list[Box]:
    """Return the working boxes from which a frame's illumination is estimated. A single-block frame needs none."""
    if not normalisation.adaptive:
        return []
    if normalisation.is_blockwise and block_grid.is_single_block(resampling.working_shape):
        return []
    return block_grid.get_sample_boxes(resampling.working_shape)


def choose_blended_slice_count(normalisation: Normalisation, relative_z_spacing: float) -> int:
    """Return the number of slices on each side over which illumination is averaged.

    Objects on a background cast out-of-focus light into the neighbouring slices, which must not be amplified to the
    contrast of the objects. An image without background has no such slices, so each slice is normalised separately, as
    serial sections require.
    """
    if not any(channel.model and channel.model.has_background for channel in normalisation.channels):
        return 0
    return min(math.ceil(Z_BLEND_DISTANCE / relative_z_spacing), MAX_BLENDED_SLICE_COUNT)
