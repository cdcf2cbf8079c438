"""Symmetric padding, which defines the values under a window that extends past the image boundary."""

import numpy as np

from ...data.boxes import Box, Shape, expand_box


def extract_padded_box(array: np.ndarray, box: Box, margin: Shape) -> np.ndarray:
    """Copy `box` and a margin around it, mirroring `array` where the margin exceeds its bounds.

    Parameters
    ----------
    array : ndarray of shape (..., Z, Y, X)
        The source. Leading axes are copied in full.
    box : Box
        A region of the last three axes.
    margin : tuple of int
        The number of pixels to add on both sides of Z, Y and X.

    Returns
    -------
    ndarray
        A C-contiguous copy, whose last three axes have the shape of `box` plus ``2 * margin``.
    """
    available_box = expand_box(box, margin, array.shape[-3:])
    leading_axis_count = array.ndim - 3
    pad_widths = [(0, 0)] * leading_axis_count
    for requested, available, width in zip(box, available_box, margin, strict=True):
        before = width - (requested.start - available.start)
        after = width - (available.stop - requested.stop)
        pad_widths.append((before, after))
    available_pixels = array[(slice(None),) * leading_axis_count + available_box]
    return np.ascontiguousarray(np.pad(available_pixels, pad_widths, "symmetric"))
