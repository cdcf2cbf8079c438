"""The pixel operations of normalisation, against SciPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_woperator.compute.preprocessing.illumination.block_grid import NODE_SPACING
from napari_woperator.compute.preprocessing.illumination.correction import (
    apply_three_tap_filter,
    find_padding,
    remove_offset_and_gain,
)

SEEDS = st.integers(0, 2**16)
NODE_OFFSETS = st.integers(0, NODE_SPACING - 1)
SHAPE = (2, 21, 30)
NODE_SHAPE = (2, 4, 4)


def interpolate_field(nodes, y_offset, x_offset):
    coordinates = np.indices(SHAPE, float)
    coordinates[1] = (coordinates[1] + y_offset) / NODE_SPACING
    coordinates[2] = (coordinates[2] + x_offset) / NODE_SPACING
    return ndimage.map_coordinates(nodes, coordinates, order=1)


@given(SEEDS, NODE_OFFSETS, NODE_OFFSETS)
def test_remove_offset_and_gain_interpolates_fields_and_fills_nan(seed, y_offset, x_offset):
    rng = np.random.default_rng(seed)
    values = rng.random(SHAPE, np.float32)
    offset = rng.random(NODE_SHAPE, np.float32)
    inverse_gain = rng.random(NODE_SHAPE, np.float32)
    expected = values - interpolate_field(offset, y_offset, x_offset)
    expected *= interpolate_field(inverse_gain, y_offset, x_offset)
    values[1, 5, 5] = np.nan
    expected[1, 5, 5] = 0.5
    remove_offset_and_gain(values, offset, inverse_gain, y_offset, x_offset, np.float32(0.5))
    np.testing.assert_allclose(values, expected, atol=1e-5)


@given(SEEDS, NODE_OFFSETS, NODE_OFFSETS)
def test_three_tap_filter_adds_weighted_second_differences(seed, y_offset, x_offset):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-1, 1, SHAPE).astype(np.float32)
    weight = rng.random(NODE_SHAPE, np.float32)
    expected = values.copy()
    for axis in (1, 2):
        second_differences = ndimage.correlate1d(expected, [1, -2, 1], axis, mode="nearest")
        expected += interpolate_field(weight, y_offset, x_offset) * second_differences
    apply_three_tap_filter(values, weight, y_offset, x_offset)
    np.testing.assert_allclose(values, expected, atol=1e-4)


@given(SEEDS)
def test_find_padding_is_an_opening_and_a_dilation(seed):
    is_zero = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(1, 60, 70)), 4) > 0
    extended = np.pad(is_zero, [(0, 0), (7, 7), (7, 7)], constant_values=True)
    opened = ndimage.binary_opening(extended, np.ones((1, 8, 8)))
    expected = ndimage.binary_dilation(opened, np.ones((1, 5, 5)))[:, 7:-7, 7:-7]
    np.testing.assert_array_equal(find_padding(is_zero), expected)
