"""Applying illumination fields to pixels: offset and gain, filling of padding, and smoothing or sharpening."""

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box
from ...runtime.buffer_pool import allocate_array
from ...runtime.jit import jitable, kernel, register_signature
from .block_grid import NODE_SPACING
from .fields import FILTER_FIELD, GAIN_FIELD, OFFSET_FIELD, PADDING_FIELD
from .parameters import MAX_NORMALISED_VALUE, Normalisation

F = np.float32
MIN_PADDING_SIZE = 8
"""Padding is a union of squares of zeros with sides of this many pixels."""
PADDING_DILATION = 2
"""This many pixels around padding are filled with it, since interpolation may have darkened them."""
HALO = (0, MIN_PADDING_SIZE + PADDING_DILATION, MIN_PADDING_SIZE + PADDING_DILATION)
"""How far along Z, Y and X a pixel's normalised value depends on other pixels, for given fields."""


def normalise_pixels(
    normalisation: Normalisation, pixels: np.ndarray, fields: NDArray[np.float64], box: Box
) -> tuple[NDArray[np.float32], NDArray[np.bool_] | None]:
    """Map pixel values to the normalised units of the training images.

    Parameters
    ----------
    normalisation : Normalisation
    pixels : (channel, Z, Y, X) ndarray
        The pixels of `box`, of any real dtype.
    fields : (illumination, field, Z, node row, node column) ndarray
        The fields for `box`: one illumination for each channel, or one for all.
    box : Box
        Along Z, Y and X, in the image.

    Returns
    -------
    values : (channel, Z, Y, X) ndarray of float32
        Padding and non-finite values have the background level of their channel.
    is_invalid : (Z, Y, X) ndarray of bool, or None
        The pixels that are not finite in some channel. None if there are none.
    """
    y_offset = box[1].start % NODE_SPACING
    x_offset = box[2].start % NODE_SPACING
    # Wide dtypes keep their precision and range until they are normalised.
    dtype = F if np.can_cast(pixels.dtype, F) else np.float64
    out = allocate_array(pixels.shape, F)
    for index, (channel, normalised) in enumerate(zip(normalisation.channels, out, strict=True)):
        channel_fields = fields[min(index, len(fields) - 1)]
        offset = channel_fields[OFFSET_FIELD].astype(dtype)
        values = normalised if dtype is F else np.empty(normalised.shape, dtype)
        values[:] = pixels[index]
        with np.errstate(over="ignore"):
            inverse_gain = (1 / channel_fields[GAIN_FIELD]).astype(dtype)
            remove_offset_and_gain(values, offset, inverse_gain, y_offset, x_offset, dtype(channel.background))
        if values is not normalised:
            normalised[:] = values
        if channel_fields[PADDING_FIELD].any():
            is_zero = (pixels == 0).all(axis=0) if normalisation.is_rgb else pixels[index] == 0
            may_be_padding = _expand_nodes(channel_fields[PADDING_FIELD] > 0, box)
            np.copyto(normalised, channel.background, where=find_padding(is_zero) & may_be_padding)
        if channel_fields[FILTER_FIELD].any():
            apply_three_tap_filter(normalised, channel_fields[FILTER_FIELD].astype(F), y_offset, x_offset)
    if normalisation.binary:
        np.greater(out, 0.5, out=out)
    return out, _find_invalid_pixels(pixels)


def needs_halo(fields: NDArray[np.float64]) -> bool:
    """Whether, under `fields`, a normalised value depends on any pixel within `HALO` other than its own."""
    return bool(fields[:, FILTER_FIELD].any() or fields[:, PADDING_FIELD].any())


def find_padding(is_zero: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the (Z, Y, X) mask of padding: an opening of `is_zero` in each slice, followed by a dilation."""
    # Padding may continue beyond the image, so a strip of any width along its border counts.
    mask = _pad_slices(is_zero, MIN_PADDING_SIZE - 1, True)
    mask = _pad_slices(mask, PADDING_DILATION, False)
    mask = _reduce_squares(mask, np.logical_and, MIN_PADDING_SIZE)
    return _reduce_squares(mask, np.logical_or, MIN_PADDING_SIZE + 2 * PADDING_DILATION)


def _pad_slices(mask: NDArray[np.bool_], width: int, value: bool) -> NDArray[np.bool_]:
    return np.pad(mask, [(0, 0), (width, width), (width, width)], constant_values=value)


def _reduce_squares(mask: NDArray[np.bool_], operation: np.ufunc, size: int) -> NDArray[np.bool_]:
    """Reduce each `size` × `size` window in about 2 log2(`size`) passes. Y and X shrink by `size` - 1."""
    for _ in "YX":
        window_size = 1
        while window_size < size:
            shift = min(window_size, size - window_size)
            mask = operation(mask[:, shift:], mask[:, :-shift])
            window_size += shift
        mask = mask.swapaxes(1, 2)
    return mask


def _expand_nodes(node_mask: NDArray[np.bool_], box: Box) -> NDArray[np.bool_]:
    """Return, for each pixel of `box`, the value of `node_mask` at the preceding node along Y and X."""
    rows, columns = (np.arange(part.start, part.stop) // NODE_SPACING - part.start // NODE_SPACING for part in box[1:])
    return node_mask[np.ix_(range(len(node_mask)), rows, columns)]


def _find_invalid_pixels(pixels: np.ndarray) -> NDArray[np.bool_] | None:
    if pixels.dtype.kind != "f":
        return None
    is_finite = np.isfinite(pixels).all(axis=0)
    return None if is_finite.all() else ~is_finite


@jitable
def _interpolate_row(nodes: NDArray[np.floating], out: NDArray[np.floating]) -> None:
    """Fill `out` with the linear interpolation of one row of `nodes`, starting at the first node."""
    for node in range(len(nodes) - 1):
        start = nodes[node]
        slope = (nodes[node + 1] - nodes[node]) / F(NODE_SPACING)
        for x in range(NODE_SPACING):
            out[np.uintp(NODE_SPACING * node + x)] = start + slope * F(x)


@register_signature("f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1], i8, i8, f4")
@kernel
def remove_offset_and_gain(
    values: NDArray[np.floating],
    offset: NDArray[np.floating],
    inverse_gain: NDArray[np.floating],
    y_offset: int,
    x_offset: int,
    fill_value: np.floating,
) -> None:
    """Replace `values` by (`values` - `offset`) × `inverse_gain`, clipped to ±`MAX_NORMALISED_VALUE`.

    Parameters
    ----------
    values : (Z, Y, X) ndarray
    offset, inverse_gain : (Z, node row, node column) ndarray
        Fields of the dtype of `values`, which are interpolated bilinearly.
    y_offset, x_offset : int
        Pixels from the first node to the first of `values`.
    fill_value : float
        Replaces any result that is not finite.
    """
    offset_rows = np.empty((2, NODE_SPACING * offset.shape[2]), values.dtype)
    factor_rows = np.empty((2, NODE_SPACING * offset.shape[2]), values.dtype)
    upper_offset = offset_rows[0, x_offset:]
    lower_offset = offset_rows[1, x_offset:]
    upper_factor = factor_rows[0, x_offset:]
    lower_factor = factor_rows[1, x_offset:]
    limit = F(MAX_NORMALISED_VALUE)
    for z in range(values.shape[0]):
        for y in range(values.shape[1]):
            node = (y + y_offset) // NODE_SPACING
            fraction = F((y + y_offset) % NODE_SPACING / NODE_SPACING)
            if y == 0 or fraction == 0:
                for i in range(2):
                    _interpolate_row(offset[z, node + i], offset_rows[i])
                    _interpolate_row(inverse_gain[z, node + i], factor_rows[i])
            row = values[z, y]
            for x in range(len(row)):
                pixel_offset = upper_offset[x] + fraction * (lower_offset[x] - upper_offset[x])
                pixel_factor = upper_factor[x] + fraction * (lower_factor[x] - upper_factor[x])
                value = (row[x] - pixel_offset) * pixel_factor
                row[x] = min(max(value, -limit), limit) if abs(value) < np.inf else fill_value


@kernel
def apply_three_tap_filter(
    values: NDArray[np.float32], weight: NDArray[np.float32], y_offset: int, x_offset: int
) -> None:
    """Filter `values` in place with the taps (w, 1 - 2w, w), along Y and then along X. Border pixels are repeated.

    Parameters
    ----------
    values : (Z, Y, X) ndarray
    weight : (Z, node row, node column) ndarray
        The field of w, which is interpolated bilinearly. Positive values smooth, and negative ones sharpen.
    y_offset, x_offset : int
        Pixels from the first node to the first of `values`.
    """
    depth, height, width = values.shape
    weight_rows = np.empty((2, NODE_SPACING * weight.shape[2]), F)
    upper_weight = weight_rows[0, x_offset:]
    lower_weight = weight_rows[1, x_offset:]
    row_weight = np.empty(width, F)
    previous_row = np.empty(width, F)  # as it was before filtering
    filtered = np.empty(width + 2, F)  # along Y only, with one pixel of padding at each end
    for z in range(depth):
        for y in range(height):
            node = (y + y_offset) // NODE_SPACING
            fraction = F((y + y_offset) % NODE_SPACING / NODE_SPACING)
            if y == 0 or fraction == 0:
                for i in range(2):
                    _interpolate_row(weight[z, node + i], weight_rows[i])
            row = values[z, y]
            next_row = values[z, min(y + 1, height - 1)]
            if y == 0:
                for x in range(width):
                    previous_row[x] = row[x]
            for x in range(width):
                row_weight[x] = upper_weight[x] + fraction * (lower_weight[x] - upper_weight[x])
            for x in range(width):
                filtered[x + 1] = row[x] + row_weight[x] * ((previous_row[x] + next_row[x]) - F(2) * row[x])
            for x in range(width):
                previous_row[x] = row[x]
            filtered[0] = filtered[1]
            filtered[width + 1] = filtered[width]
            for x in range(width):
                row[x] = filtered[x + 1] + row_weight[x] * ((filtered[x] + filtered[x + 2]) - F(2) * filtered[x + 1])
