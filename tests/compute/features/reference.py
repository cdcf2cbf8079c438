"""Hypothesis strategies, and NumPy and SciPy implementations that the feature kernels are compared with."""

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage

from napari_woperator.compute.features.gathering import gather_values
from napari_woperator.compute.features.points import COLUMN_COUNT, IS_FULL_RESOLUTION, SLOT

SEEDS = st.integers(0, 2**16)
SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 80) | st.sampled_from([512, 515]))


def make_volume(seed, shape):
    return np.random.default_rng(seed).normal(0, 0.3, shape).astype(np.float32)


def upsample_values(values, shape):
    """Double Y and X by linear interpolation, and crop to `shape`."""
    _, height, width = shape
    upsampled = ndimage.zoom(values.astype(float), (1, 2, 2), order=1, mode="nearest", grid_mode=True)
    return upsampled[:, :height, :width]


def quantise_values(values, quantisation):
    bits, knee = quantisation
    mantissas, exponents = np.frexp((np.abs(values) + np.float32(knee)) / knee)
    return np.sign(values) * np.minimum(np.floor((exponents - 2 + 2 * mantissas) * 2**bits), 127)


def unpack_feature_map(packed, slot, is_full_resolution, shape):
    """Return the map in `slot` as an array of `shape`, at the resolution at which it is stored."""
    step = 1 if is_full_resolution else 2
    positions = np.indices(shape, np.int32).reshape(3, -1) * np.int32([[1], [step], [step]])
    points = np.zeros((1, COLUMN_COUNT), np.int32)
    points[:, SLOT] = slot
    points[:, IS_FULL_RESOLUTION] = is_full_resolution
    symmetries = np.zeros(positions.shape[1], np.uint8)
    return gather_values(packed, points, np.zeros(1, np.uint8), positions, symmetries).reshape(shape)


def compute_derivatives(values):
    """Return the central differences along Y and X, and the lower and the higher eigenvalue of the Hessian."""
    _, height, width = values.shape
    padded = np.pad(values, ((0, 0), (1, 1), (1, 1)), "edge")

    def shift_values(dy, dx):
        return padded[:, 1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]

    dyy = shift_values(1, 0) + shift_values(-1, 0) - 2 * values
    dxx = shift_values(0, 1) + shift_values(0, -1) - 2 * values
    dxy = (shift_values(1, 1) + shift_values(-1, -1) - shift_values(1, -1) - shift_values(-1, 1)) / 4
    hessians = np.moveaxis([[dyy, dxy], [dxy, dxx]], (0, 1), (-2, -1))
    low, high = np.moveaxis(np.linalg.eigvalsh(hessians), -1, 0)
    return shift_values(1, 0) - shift_values(-1, 0), shift_values(0, 1) - shift_values(0, -1), low, high
