"""Gaussian pyramids of (Z, Y, X) float32 arrays. Edge values are repeated beyond the boundary.

A pixel of level n covers 2**n pixels along Y and X, is centred on them, and is blurred to a sigma of about 2**n.
Z is never downsampled.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.buffer_pool import allocate_array
from ..runtime.jit import kernel, register_signature

RAW_LEVEL = -1
"""The level of the unblurred image."""


class ZBlur(NamedTuple):
    """A three-tap filter along Z."""

    distance: int  # from the centre to each outer tap, in slices; 0 for no blur
    weight: float  # of each outer tap


NO_Z_BLUR = ZBlur(0, 0.0)


def plan_z_blurs(z_spacing: float, levels: range, max_radius: int) -> list[ZBlur]:
    """Return, for each of `levels`, the blur along Z that matches the blur along Y and X.

    Parameters
    ----------
    z_spacing : float
        The slice spacing in pixels; infinite in 2D.
    levels : range
        Consecutive pyramid levels. Their blurs are applied one after another.
    max_radius : int
        The limit of the summed distances, in slices. Z is not downsampled, so without a limit the coarse levels would
        make tiles mostly halo.
    """
    blurs = []
    variance = 0.0
    remaining_radius = max_radius
    for level in levels:
        missing_variance = (2**level / z_spacing) ** 2 - variance
        distance = 0
        if missing_variance > 0.1:
            distance = min(math.ceil(math.sqrt(missing_variance / 2)), remaining_radius)
        weight = min(missing_variance / 2 / distance**2, 0.25) if distance else 0.0
        blurs.append(ZBlur(distance, weight))
        remaining_radius -= distance
        variance += 2 * weight * distance**2
    return blurs


def get_z_radius(z_blurs: Sequence[ZBlur]) -> int:
    """Return the radius of all `z_blurs` together, in slices."""
    return sum(z_blur.distance for z_blur in z_blurs)


def get_level_shape(shape: tuple[int, ...], level: int) -> tuple[int, int, int]:
    """Return the (Z, Y, X) `shape` after `level` halvings of Y and X, rounded up."""
    depth, height, width = shape
    return depth, -(-height >> level), -(-width >> level)


def iter_gaussian_pyramid(values: NDArray[np.float32], z_blurs: Sequence[ZBlur]) -> Iterator[NDArray[np.float32]]:
    """Yield one level for each of `z_blurs`: `values` blurred, and then repeatedly downsampled and blurred."""
    for index, z_blur in enumerate(z_blurs):
        values = blur_yx(values, 0.25, 0.0625) if index == 0 else blur_yx(downsample_yx(values), 0.25, 0.0)
        if z_blur.distance:
            values = blur_z(values, z_blur.distance, z_blur.weight)
        yield values


def blur_yx(
    values: NDArray[np.float32] | NDArray[np.int16], near_weight: float, far_weight: float
) -> NDArray[np.float32]:
    """Filter along Y and X with five taps that sum to 1: `near_weight` at distance 1, `far_weight` at distance 2."""
    out = allocate_array(values.shape, np.float32)
    _blur_yx(values, near_weight, far_weight, out)
    return out


def blur_z(values: NDArray[np.float32], distance: int, weight: float) -> NDArray[np.float32]:
    """Filter along Z with three taps that sum to 1. The outer ones have `weight`, and are `distance` slices away."""
    out = allocate_array(values.shape, np.float32)
    _blur_z(values, distance, weight, out)
    return out


def downsample_yx(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Filter along Y and X with (1, 3, 3, 1) / 8, and return every second pixel."""
    out = allocate_array(get_level_shape(values.shape, 1), np.float32)
    _downsample_yx(values, out)
    return out


def upsample_yx(values: NDArray[np.float32], shape: tuple[int, ...], level_count: int) -> NDArray[np.float32]:
    """Double Y and X `level_count` times by linear interpolation, so that the result has `shape`."""
    for level in reversed(range(level_count)):
        upsampled = allocate_array(get_level_shape(shape, level), np.float32)
        _upsample_yx(values, upsampled)
        values = upsampled
    return values


@kernel
def _blur_z(values: NDArray[np.float32], distance: int, weight: float, out: NDArray[np.float32]) -> None:
    depth = len(values)
    for z in range(depth):
        before = values[max(z - distance, 0)].ravel()
        centre = values[z].ravel()
        after = values[min(z + distance, depth - 1)].ravel()
        out_slice = out[z].ravel()
        for i in range(len(out_slice)):
            out_slice[i] = np.float32(weight) * (before[i] + after[i]) + np.float32(1 - 2 * weight) * centre[i]


@register_signature("f4[:, :, ::1], f4[:, :, ::1]")
@kernel
def _downsample_yx(values: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    depth, height, width = values.shape
    padded = np.empty(width + 4, np.float32)
    for z in range(depth):
        for y in range(out.shape[1]):
            above = values[z, max(2 * y - 1, 0)]
            upper = values[z, 2 * y]
            lower = values[z, min(2 * y + 1, height - 1)]
            below = values[z, min(2 * y + 2, height - 1)]
            for x in range(width):
                padded[x + 1] = (above[x] + below[x]) + np.float32(3) * (upper[x] + lower[x])
            padded[0] = padded[1]
            padded[width + 1] = padded[width]
            padded[width + 2] = padded[width]
            out_row = out[z, y]
            for x in range(len(out_row)):
                outer_taps = padded[2 * x] + padded[2 * x + 3]
                inner_taps = padded[2 * x + 1] + padded[2 * x + 2]
                out_row[x] = (outer_taps + np.float32(3) * inner_taps) * np.float32(1 / 64)


@register_signature("f4[:, :, ::1], f8, f8, f4[:, :, ::1]")
@kernel
def _blur_yx(
    values: NDArray[np.float32] | NDArray[np.int16], near_weight: float, far_weight: float, out: NDArray[np.float32]
) -> None:
    depth, height, width = values.shape
    padded = np.empty(width + 4, np.float32)
    middle = np.float32(1 - 2 * near_weight - 2 * far_weight)
    near = np.float32(near_weight)
    far = np.float32(far_weight)
    for z in range(depth):
        for y in range(height):
            far_above = values[z, max(y - 2, 0)]
            above = values[z, max(y - 1, 0)]
            centre = values[z, y]
            below = values[z, min(y + 1, height - 1)]
            far_below = values[z, min(y + 2, height - 1)]
            for x in range(width):
                padded[x + 2] = far * (far_above[x] + far_below[x]) + near * (above[x] + below[x]) + middle * centre[x]
            padded[0] = padded[2]
            padded[1] = padded[2]
            padded[width + 2] = padded[width + 1]
            padded[width + 3] = padded[width + 1]
            out_row = out[z, y]
            for x in range(width):
                far_taps = padded[x] + padded[x + 4]
                near_taps = padded[x + 1] + padded[x + 3]
                out_row[x] = far * far_taps + near * near_taps + middle * padded[x + 2]


@register_signature("f4[:, :, ::1], f4[:, :, ::1]")
@kernel
def _upsample_yx(values: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    depth, height, width = values.shape
    out_width = out.shape[2]
    padded = np.empty(width + 2, np.float32)
    for z in range(depth):
        for y in range(out.shape[1]):
            near_row = values[z, y // 2]
            far_row = values[z, min(max(y // 2 + 2 * (y % 2) - 1, 0), height - 1)]
            for x in range(width):
                padded[x + 1] = np.float32(3) * near_row[x] + far_row[x]
            padded[0] = padded[1]
            padded[width + 1] = padded[width]
            out_row = out[z, y]
            for x in range(out_width // 2):
                out_row[2 * x] = (np.float32(3) * padded[x + 1] + padded[x]) * np.float32(1 / 16)
                out_row[2 * x + 1] = (np.float32(3) * padded[x + 1] + padded[x + 2]) * np.float32(1 / 16)
            if out_width % 2:
                out_row[out_width - 1] = (np.float32(3) * padded[width] + padded[width - 1]) * np.float32(1 / 16)
