"""From logits to probabilities.

Logits and relative probabilities are those of each class minus that of the first class, as (class - 1, ...). Two
classes thus need only one array.
"""

import numpy as np
from numpy.typing import NDArray

from ...runtime.buffer_pool import allocate_array
from ...runtime.jit import approximate_exp_negative, kernel, register_signature
from .lookup import LOGIT_SCALE

Logits = NDArray[np.int16] | NDArray[np.float32]
"""In units of ``1 / LOGIT_SCALE`` nats."""

_RUN_LENGTH = 128
"""The number of pixels that are transposed at a time, so that they stay in the L1 cache."""


def compute_relative_probabilities(logits: Logits, temperature: float = 1.0) -> NDArray[np.float32]:
    """Return the softmax of ``logits / temperature``, minus that of the first class. Both are (class - 1, Z, Y, X)."""
    out = allocate_array(logits.shape, np.float32)
    if len(logits) == 1:
        _compute_binary_softmax(logits.reshape(-1), temperature, out.reshape(-1))
    else:
        _compute_relative_softmax(logits, temperature, out)
    return out


@register_signature("i2[::1], f8, f4[::1]")
@register_signature("f4[::1], f8, f4[::1]")
@kernel
def _compute_binary_softmax(logits: Logits, temperature: float, out: NDArray[np.float32]) -> None:
    """Handle two classes with one exponential: the more probable class has a weight of 1."""
    scale = np.float32(1 / (LOGIT_SCALE * temperature))
    one = np.float32(1)
    for i in range(len(logits)):
        weight = approximate_exp_negative(abs(np.float32(logits[i])) * scale)
        difference = one - weight if logits[i] > 0 else weight - one
        out[i] = difference * (one / (one + weight))


@kernel
def _compute_relative_softmax(logits: Logits, temperature: float, out: NDArray[np.float32]) -> None:
    logit_count, _, _, width = logits.shape
    rows = logits.reshape(logit_count, -1, width)
    out_rows = out.reshape(logit_count, -1, width)
    max_logits = np.empty(width, np.float32)
    first_weights = np.empty(width, np.float32)
    totals = np.empty(width, np.float32)
    scale = np.float32(1 / (LOGIT_SCALE * temperature))
    for y in range(rows.shape[1]):
        max_logits.fill(0)
        for k in range(logit_count):
            row = rows[k, y]
            for x in range(width):
                max_logits[x] = max(max_logits[x], np.float32(row[x]))
        for x in range(width):
            weight = approximate_exp_negative(max_logits[x] * scale)
            totals[x] = weight
            first_weights[x] = weight
        for k in range(logit_count):
            row = rows[k, y]
            out_row = out_rows[k, y]
            for x in range(width):
                out_row[x] = approximate_exp_negative((max_logits[x] - np.float32(row[x])) * scale)
            for x in range(width):
                totals[x] += out_row[x]
        for x in range(width):
            totals[x] = np.float32(1) / totals[x]
        for k in range(logit_count):
            out_row = out_rows[k, y]
            for x in range(width):
                out_row[x] = (out_row[x] - first_weights[x]) * totals[x]


@register_signature("f4[:, ::1], f4[:, ::1]")
@kernel
def convert_to_absolute(relative_probabilities: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Fill the (pixel, class) `out` with the probabilities for the (class - 1, pixel) `relative_probabilities`."""
    relative_count, pixel_count = relative_probabilities.shape
    first_probabilities = np.empty(_RUN_LENGTH, np.float32)
    uniform_probability = np.float32(1 / (relative_count + 1))
    zero = np.float32(0)
    one = np.float32(1)
    for start in range(0, pixel_count, _RUN_LENGTH):
        out_run = out[start : start + _RUN_LENGTH]
        for x in range(len(out_run)):
            first_probabilities[x] = uniform_probability
        for k in range(relative_count):
            differences = relative_probabilities[k, start:]
            for x in range(len(out_run)):
                first_probabilities[x] -= differences[x] * uniform_probability
        for x in range(len(out_run)):
            out_run[x, 0] = min(max(first_probabilities[x], zero), one)
        for k in range(relative_count):
            differences = relative_probabilities[k, start:]
            for x in range(len(out_run)):
                out_run[x, k + 1] = min(max(first_probabilities[x] + differences[x], zero), one)
