"""Reading packed feature maps at scattered pixels, with flipped and transposed offsets for augmentation."""

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import jitable, kernel, register_signature
from .packed import MARGIN, PHASE_COUNT, get_flat_index
from .points import DX, DY, DZ, IS_FULL_RESOLUTION, MAX_OFFSET, MAX_Z_OFFSET, SLOT

# A symmetry is a combination of these bits.
FLIP_X = 1
FLIP_Y = 2
TRANSPOSE = 4
FLIP_Z = 8
ALL_SYMMETRIES = FLIP_X | FLIP_Y | TRANSPOSE | FLIP_Z
SYMMETRY_COUNT = ALL_SYMMETRIES + 1

_CASE_COUNT = SYMMETRY_COUNT * PHASE_COUNT
_BORDER_CASE = _CASE_COUNT


@register_signature("i1[:, :, :, ::1], i4[:, ::1], u1[::1], i4[:, ::1], u1[::1]")
@kernel
def gather_values(
    packed: NDArray[np.int8],
    points: NDArray[np.int32],
    allowed_symmetries: NDArray[np.uint8],
    positions: NDArray[np.int32],
    symmetries: NDArray[np.uint8],
) -> NDArray[np.int8]:
    """Return the quantised value of each window point at each pixel.

    Parameters
    ----------
    packed : (slot, Z, Y, X) ndarray of int8
        The feature maps.
    points : (point, COLUMN_COUNT) ndarray of int32
        The result of `Layout.locate_points`.
    allowed_symmetries : (point,) ndarray of uint8
        The symmetry bits that may act on the offset of each point.
    positions : (3, pixel) ndarray of int32
        The Z, Y and X coordinates, at full resolution.
    symmetries : (pixel,) ndarray of uint8
        The symmetry of each pixel.

    Returns
    -------
    (point, pixel) ndarray of int8
    """
    _, depth, height, row_length = packed.shape
    pixel_count = len(symmetries)
    flat = packed.reshape(-1)
    out = np.empty((len(points), pixel_count), np.int8)

    # Away from the borders, the index of a point relative to a pixel's cell depends only on the symmetry and the phase.
    cell_indices = np.empty(pixel_count, np.int64)
    cases = np.empty(pixel_count, np.uint8)
    border_pixels = np.empty(pixel_count, np.int64)
    border_count = 0
    for pixel in range(pixel_count):
        z = positions[0, pixel]
        y = positions[1, pixel]
        x = positions[2, pixel]
        if MAX_OFFSET <= y < 2 * height - MAX_OFFSET and (depth == 1 or MAX_Z_OFFSET <= z < depth - MAX_Z_OFFSET):
            cell_indices[pixel] = get_flat_index(packed.shape, 0, 0, z, y, x)
            cases[pixel] = PHASE_COUNT * symmetries[pixel] + 2 * (y & 1) + (x & 1)
        else:
            cell_indices[pixel] = 0
            cases[pixel] = _BORDER_CASE
            border_pixels[border_count] = pixel
            border_count += 1

    relative_indices = np.zeros(_CASE_COUNT + 1, np.int64)  # border pixels first get element 0, to avoid a branch
    for point in range(len(points)):
        slot = points[point, SLOT]
        is_full_resolution = points[point, IS_FULL_RESOLUTION]
        for case in range(_CASE_COUNT):
            dz, dy, dx = _transform_offset(points, point, (case >> 2) & allowed_symmetries[point])
            y = (case >> 1 & 1) + dy
            x = (case & 1) + dx
            row_offset = (y >> 1) + (dz * height if depth > 1 else 0)
            first_row_index = get_flat_index(packed.shape, slot, is_full_resolution, 0, y & 1, x)
            relative_indices[case] = first_row_index - MARGIN + row_offset * row_length
        row = out[point]
        for pixel in range(pixel_count):
            row[pixel] = flat[np.uintp(cell_indices[pixel] + relative_indices[cases[pixel]])]
        for pixel in border_pixels[:border_count]:
            dz, dy, dx = _transform_offset(points, point, np.int64(symmetries[pixel] & allowed_symmetries[point]))
            z = positions[0, pixel] + dz
            y = positions[1, pixel] + dy
            x = positions[2, pixel] + dx
            row[pixel] = flat[np.uintp(get_flat_index(packed.shape, slot, is_full_resolution, z, y, x))]
    return out


@jitable
def _transform_offset(points: NDArray[np.int32], point: int, symmetry: int | np.int64) -> tuple[int, int, int]:
    """Return the offset of `points[point]` along Z, Y and X under `symmetry`: transposed first, and then flipped."""
    dz = points[point, DZ]
    dy = points[point, DX if symmetry & TRANSPOSE else DY]
    dx = points[point, DY if symmetry & TRANSPOSE else DX]
    return -dz if symmetry & FLIP_Z else dz, -dy if symmetry & FLIP_Y else dy, -dx if symmetry & FLIP_X else dx
