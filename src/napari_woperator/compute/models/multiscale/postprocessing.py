"""Smoothing the logits, and converting the result to classes or probabilities.

A score is that of a class minus that of the first class. Up to a `smoothing_index` of `LIGHT_SMOOTHING`, scores are
logits at full resolution. Above it they are probabilities, which a few very confident pixels cannot dominate, and are
computed from logits at half resolution.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Shape
from ...features.pyramid import (
    ZBlur,
    blur_yx,
    get_z_radius,
    iter_gaussian_pyramid,
    plan_z_blurs,
    upsample_yx,
)
from ...runtime.buffer_pool import allocate_array
from ...runtime.jit import kernel, register_signature
from .softmax import compute_relative_probabilities, convert_to_absolute
from .upsampled_argmax import classify_upsampled

SIGMAS = (0, 1, 2, 4, 8, 16)
"""The available smoothing, in pixels. `smoothing_index` is an index into this tuple."""
HALOS = (0, 1, 8, 18, 38, 78)
"""The radius along Y and X for each of `SIGMAS`, in pixels."""
NO_SMOOTHING = 0
LIGHT_SMOOTHING = 1
MAX_Z_RADIUS = 2
STRIP_SIZE = 2**18
"""The number of probabilities that are computed at a time, so that they stay in the processor's caches."""


def get_smoothing_halo(smoothing_index: int, z_spacing: float) -> tuple[int, int, int]:
    """Return the radius of the smoothing along Z, Y and X, in pixels."""
    z_radius = get_z_radius(_plan_smoothing_z_blurs(smoothing_index, z_spacing))
    return z_radius, HALOS[smoothing_index], HALOS[smoothing_index]


def smooth_logits(
    logits: NDArray[np.int16], smoothing_index: int, z_spacing: float, shape: Shape
) -> list[NDArray[np.float32]]:
    """Return the smoothed score of each class after the first.

    Parameters
    ----------
    logits : (class - 1, Z, Y, X) ndarray of int16
        At half resolution if `smoothing_index` exceeds `LIGHT_SMOOTHING`, and otherwise at full resolution.
    smoothing_index : int
        An index into `SIGMAS`.
    z_spacing : float
        The slice spacing in pixels; infinite in 2D.
    shape : tuple of int
        The (Z, Y, X) shape of each score.
    """
    if smoothing_index <= LIGHT_SMOOTHING:
        return [blur_yx(class_logits, 0.25 * smoothing_index, 0.0) for class_logits in logits]
    pyramids = iter_score_pyramids(logits, smoothing_index, z_spacing)
    return [upsample_yx(pyramid[-1], shape, len(pyramid)) for pyramid in pyramids]


def classify_logits(
    logits: NDArray[np.int16], smoothing_index: int, z_spacing: float, shape: Shape
) -> NDArray[np.uint8]:
    """Return the class with the highest score of `smooth_logits`, without computing those. The lowest wins a tie."""
    if smoothing_index <= LIGHT_SMOOTHING:
        classes = allocate_array(shape, np.uint8)
        _classify_lightly_smoothed(logits, smoothing_index, classes)
        return classes
    scores = np.stack([pyramid[-1] for pyramid in iter_score_pyramids(logits, smoothing_index, z_spacing)])
    return classify_upsampled(scores, shape, smoothing_index - LIGHT_SMOOTHING)


def iter_score_pyramids(
    logits: NDArray[np.int16], smoothing_index: int, z_spacing: float
) -> Iterator[list[NDArray[np.float32]]]:
    """Yield, for each class after the first, its (Z, Y, X) score at each sigma from 2 to that of `smoothing_index`.

    The first of these has the half resolution of `logits`, and each further one has half that of the previous.
    """
    for score in compute_relative_probabilities(logits):
        yield list(iter_gaussian_pyramid(score, _plan_smoothing_z_blurs(smoothing_index, z_spacing)))


def compute_probabilities(scores: Sequence[NDArray[np.float32]], smoothing_index: int) -> NDArray[np.float32]:
    """Return the (Z, Y, X, class) probabilities for the `scores` that `smooth_logits` gave with `smoothing_index`."""
    class_count = len(scores) + 1
    depth, height, width = scores[0].shape
    out = allocate_array((depth, height, width, class_count), np.float32)
    out_pixels = out.reshape(-1, class_count)
    score_rows = [score.reshape(-1, width) for score in scores]
    strip_height = max(STRIP_SIZE // class_count // width, 1)
    for start in range(0, depth * height, strip_height):
        stop = start + strip_height
        strip = np.stack([rows[start:stop] for rows in score_rows])[:, None]
        if smoothing_index <= LIGHT_SMOOTHING:
            strip = compute_relative_probabilities(strip)
        convert_to_absolute(strip.reshape(len(scores), -1), out_pixels[start * width : stop * width])
    return out


def _plan_smoothing_z_blurs(smoothing_index: int, z_spacing: float) -> list[ZBlur]:
    return plan_z_blurs(z_spacing, range(1, smoothing_index), MAX_Z_RADIUS)


@register_signature("i2[:, :, :, ::1], i8, u1[:, :, ::1]")
@kernel
def _classify_lightly_smoothed(logits: NDArray[np.int16], radius: int, out: NDArray[np.uint8]) -> None:
    """Filter `logits` with (1, 2, 1) if `radius` is 1, or not at all if it is 0, and store their argmax in `out`.

    Integer rows give exactly the result of `blur_yx`, whose float arrays would cost more than the filter. The lowest
    byte of a key holds 255 minus the class index, so one maximum finds both the score and its class.
    """
    logit_count, depth, height, width = logits.shape
    padded = np.empty(width + 2, np.int32)
    left = padded[1 - radius :]
    right = padded[1 + radius :]
    max_keys = np.empty(width, np.int32)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                max_keys[x] = 255
            for k in range(logit_count):
                above = logits[k, z, max(y - radius, 0)]
                centre = logits[k, z, y]
                below = logits[k, z, min(y + radius, height - 1)]
                for x in range(width):
                    padded[x + 1] = above[x] + below[x] + 2 * centre[x]
                padded[0] = padded[1]
                padded[width + 1] = padded[width]
                for x in range(width):
                    key = np.int32((left[x] + right[x] + 2 * padded[x + 1]) * 256 + (254 - k))
                    max_keys[x] = max(max_keys[x], key)
            out_row = out[z, y]
            for x in range(width):
                out_row[x] = 255 - max_keys[x]
