"""The illuminations of all channels: one for each, except that those of RGB share one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...errors import InputError
from ..intensity_statistics import IntensityStatistics, is_grey
from .empty_field import estimate_from_range
from .parameters import Normalisation
from .selection import estimate_illumination
from .surfaces import Diagnosis, Illumination

Illuminations = tuple[Illumination, ...]
"""One for each channel, or one for all three of RGB."""

MAX_TINT_DISTANCE = 0.6
"""A tint is another stain beyond this distance from every training tint, as a fraction of the stronger of the two."""


def estimate_frame_illuminations(
    normalisation: Normalisation, get_statistics: Callable[[], IntensityStatistics], sample: Sequence[np.ndarray]
) -> Illuminations:
    """Return the illuminations of an entire frame, from a `sample` of (channel, 1, Y, X) pieces.

    `get_statistics` returns those of the entire stack, and is called only if they are needed.
    """
    channels = (
        normalisation.channels[:1] if normalisation.is_rgb and normalisation.is_blockwise else normalisation.channels
    )
    trained = tuple(Illumination.from_constants(channel.centre, channel.spread) for channel in channels)
    if not normalisation.adaptive:
        if normalisation.depth is None:
            return trained
        trained_dtype, trained_white = normalisation.depth
        dtype, white = get_statistics().bit_depth
        gain = 1 if dtype == trained_dtype else white / trained_white
        return tuple(Illumination(illumination.surfaces * gain) for illumination in trained)
    if not sample:
        return trained
    pieces = select_channels(normalisation, np.concatenate(sample, axis=1))
    if normalisation.is_blockwise:
        return estimate_illuminations(normalisation, pieces, trained, allow_shading=False)
    return tuple(map(estimate_from_range, pieces, get_statistics().channels, channels, trained))


def estimate_illuminations(
    normalisation: Normalisation, pieces: np.ndarray, expected: Illuminations, allow_shading: bool
) -> Illuminations:
    """Return the illuminations of (channel, piece, Y, X) pixels."""
    intensities = compute_intensities(pieces, normalisation.is_rgb)
    illuminations = tuple(
        estimate_illumination(intensity, channel, illumination, allow_shading, normalisation.is_rgb)
        for intensity, channel, illumination in zip(intensities, normalisation.channels, expected, strict=False)
    )
    if not normalisation.is_rgb:
        return illuminations
    (illumination,) = illuminations
    tint = measure_tint(pieces)
    has_known_tint = any(_is_similar_tint(tint, trained) for trained in normalisation.tints)
    if not has_known_tint and illumination.diagnosis is not Diagnosis.OUT_OF_DISTRIBUTION:
        illumination = replace(illumination, diagnosis=Diagnosis.UNKNOWN_TINT)
    return (illumination,)


def compute_intensities(pixels: np.ndarray, rgb: bool) -> np.ndarray:
    """Return what illuminations are estimated on: each channel of `pixels`, or the brightness of RGB."""
    if not rgb:
        return pixels
    red, green, blue = pixels
    dtype = np.result_type(pixels.dtype, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        total = np.add(red, blue, dtype=np.uint16 if pixels.dtype == np.uint8 else dtype)  # half the memory traffic
        total += green
        total += green
    return np.multiply(total, 0.25, dtype=dtype)[None]


def measure_tint(pixels: np.ndarray) -> tuple[float, float]:
    """Return the chroma of RGB `pixels` over their brightness: red against green, and blue against yellow.

    Each pixel is weighted by its squared chroma, so that bare glass does not dilute a stain.
    """
    sample = pixels[..., ::8, ::8].astype(float).reshape(3, -1)
    red, green, blue = np.where(np.isfinite(sample), sample, 0)
    chroma = np.array([red - green, blue - (red + green) / 2])
    weights = (chroma * chroma).sum(axis=0)
    brightness = (weights * np.abs(red + 2 * green + blue)).sum() / 4
    red_green, blue_yellow = ((chroma * weights).sum(axis=1) / (brightness or 1)).clip(-10, 10).tolist()
    return red_green, blue_yellow


def _is_similar_tint(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return math.dist(first, second) < MAX_TINT_DISTANCE * max(math.hypot(*first), math.hypot(*second), 0.1)


def select_channels(normalisation: Normalisation, pixels: np.ndarray) -> np.ndarray:
    """Return the channels of `pixels` that the operator takes: of grey saved as RGB, only the first."""
    trained_count = len(normalisation.channels)
    if len(pixels) != trained_count and (trained_count != 1 or not is_grey(pixels)):
        raise make_channel_count_error(trained_count, len(pixels))
    return pixels[:trained_count]


def make_channel_count_error(trained_count: int, image_count: int) -> InputError:
    noun = "channel" if trained_count == 1 else "channels"
    return InputError(f"The operator was trained on {trained_count} {noun}; the image has {image_count}.")
