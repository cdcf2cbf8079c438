"""The argmax of upsampled scores. Interpolation cannot change the class between pixels that agree, so it is skipped."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Shape
from ...features.pyramid import get_level_shape, upsample_yx
from ...runtime.buffer_pool import allocate_array
from ...runtime.jit import jitable, kernel, register_signature

_TAP_COUNT = 3
"""Along one axis, an upsampled pixel depends on the coarse pixel that contains it, and on both neighbours of that."""


def classify_upsampled(scores: NDArray[np.float32], shape: Shape, level_count: int) -> NDArray[np.uint8]:
    """Return the class with the highest score after ``upsample_yx(score, shape, level_count)``.

    Parameters
    ----------
    scores : (class - 1, Z, Y, X) ndarray of float32
        Relative to the first class, whose score is 0. The lowest index wins a tie.
    shape : tuple of int
        The (Z, Y, X) shape of the result.
    level_count : int
        The number of times that Y and X are doubled.
    """
    _, height, width = shape
    out = allocate_array(shape, np.uint8)
    _classify_rows(scores, _compute_taps(height, level_count), _compute_taps(width, level_count), level_count, out)
    return out


@lru_cache(16)
def _compute_taps(length: int, level_count: int) -> NDArray[np.float32]:
    """Return the (tap, pixel) weights of `upsample_yx` along an axis that has `length` pixels after upsampling."""
    shape = (_TAP_COUNT, 1, length)
    _, _, coarse_length = get_level_shape(shape, level_count)
    taps = np.arange(_TAP_COUNT)[:, None]
    # Each impulse train has one non-zero pixel among any three, so its response is the weight of that pixel.
    impulse_trains = (np.arange(coarse_length) % _TAP_COUNT == taps).astype(np.float32)
    responses = upsample_yx(impulse_trains[:, None].copy(), shape, level_count)[:, 0]
    coarse_indices = (np.arange(length) >> level_count) + taps - 1
    return np.take_along_axis(responses, coarse_indices % _TAP_COUNT, axis=0)


@register_signature("f4[:, :, :, ::1], f4[:, ::1], f4[:, ::1], i8, u1[:, :, ::1]")
@kernel
def _classify_rows(
    scores: NDArray[np.float32],
    y_taps: NDArray[np.float32],
    x_taps: NDArray[np.float32],
    level_count: int,
    out: NDArray[np.uint8],
) -> None:
    """Interpolate all coarse columns along Y, and then along X only between columns of different classes."""
    score_count, depth, coarse_height, coarse_width = scores.shape
    _, height, width = out.shape
    columns = np.zeros((score_count, coarse_width + 2), np.float32)  # the padding has a weight of 0
    classes = np.empty(coarse_width + 2, np.uint8)
    max_scores = np.empty(width, np.float32)
    for z in range(depth):
        for y in range(height):
            coarse_y = y >> level_count
            above_tap = y_taps[0, y]
            centre_tap = y_taps[1, y]
            below_tap = y_taps[2, y]
            for x in range(coarse_width):
                max_scores[x] = 0
                classes[x + 1] = 0
            for k in range(score_count):
                above = scores[k, z, max(coarse_y - 1, 0)]
                centre = scores[k, z, coarse_y]
                below = scores[k, z, min(coarse_y + 1, coarse_height - 1)]
                row = columns[k, 1:]
                for x in range(coarse_width):
                    row[x] = above_tap * above[x] + centre_tap * centre[x] + below_tap * below[x]
                for x in range(coarse_width):
                    classes[x + 1] = max(classes[x + 1], np.uint8(np.uint8(k + 1) * (row[x] > max_scores[x])))
                    max_scores[x] = max(max_scores[x], row[x])
            classes[0] = classes[1]
            classes[coarse_width + 1] = classes[coarse_width]

            out_row = out[z, y]
            run_start = 0  # of the pixels whose coarse pixel has the same class as both neighbours
            for coarse_x in range(coarse_width):
                if (classes[coarse_x] ^ classes[coarse_x + 1]) | (classes[coarse_x + 1] ^ classes[coarse_x + 2]):
                    _fill_run(out_row, run_start, coarse_x << level_count, classes[coarse_x])
                    run_start = min((coarse_x + 1) << level_count, width)
                    pixel_range = (coarse_x << level_count, run_start)
                    _classify_run(columns, coarse_x, classes[coarse_x + 1], x_taps, pixel_range, max_scores, out_row)
            _fill_run(out_row, run_start, width, classes[-1])


@jitable
def _fill_run(row: NDArray[np.uint8], start: int, stop: int, value: np.uint8) -> None:
    for x in range(start, stop):
        row[np.uintp(x)] = value


@jitable
def _classify_run(
    columns: NDArray[np.float32],
    left: int,
    centre_class: int,
    taps: NDArray[np.float32],
    pixel_range: tuple[int, int],
    max_scores: NDArray[np.float32],
    out: NDArray[np.uint8],
) -> None:
    """Classify the pixels in `pixel_range`, which depend on three `columns` from `left`. `max_scores` is scratch."""
    start, stop = pixel_range
    for x in range(np.uintp(start), np.uintp(stop)):
        max_scores[x] = 0
        out[x] = 0
    # No class can win with a score below the lowest that `centre_class` has in these columns.
    min_winning_score = np.float32(0)
    if centre_class:
        k = centre_class - 1
        min_winning_score = min(min(columns[k, left], columns[k, left + 1]), columns[k, left + 2])
    for k in range(len(columns)):
        left_score = columns[k, left]
        centre_score = columns[k, left + 1]
        right_score = columns[k, left + 2]
        if max(max(left_score, centre_score), right_score) < min_winning_score:
            continue
        for x in range(np.uintp(start), np.uintp(stop)):
            score = taps[0, x] * left_score + taps[1, x] * centre_score + taps[2, x] * right_score
            out[x] = max(out[x], np.uint8(np.uint8(k + 1) * (score > max_scores[x])))
            max_scores[x] = max(max_scores[x], score)
