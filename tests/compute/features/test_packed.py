import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.features.gathering import ALL_SYMMETRIES, FLIP_X, FLIP_Y, FLIP_Z, TRANSPOSE, gather_values
from napari_woperator.compute.features.packed import PHASE_COUNT, allocate_packed, store_feature_map, upsample_slot
from napari_woperator.compute.features.points import COLUMN_COUNT, IS_FULL_RESOLUTION, OFFSETS
from napari_woperator.compute.features.pyramid import get_level_shape
from napari_woperator.compute.features.quantisation import DIFFERENCE_SCALE, INTENSITY_SCALE
from tests.compute.features.reference import (
    SEEDS,
    SHAPES,
    make_volume,
    quantise_values,
    unpack_feature_map,
    upsample_values,
)


def pack_full_resolution(values, quantisation):
    packed = allocate_packed(PHASE_COUNT, get_level_shape(values.shape, 1))
    store_feature_map(values, quantisation.bits, quantisation.knee, packed, 0, True)
    return packed


@given(SEEDS, SHAPES, st.sampled_from([DIFFERENCE_SCALE, INTENSITY_SCALE]))
def test_feature_map_is_quantised_and_upsampled(seed, shape, quantisation):
    values = make_volume(seed, shape) * 8
    packed = pack_full_resolution(values, quantisation)
    quantised = unpack_feature_map(packed, 0, True, shape)
    np.testing.assert_array_equal(quantised, quantise_values(values, quantisation))
    for threshold in (-40, -1, 0, 70):
        np.testing.assert_array_equal(quantised > threshold, values > quantisation.dequantise_threshold(threshold))

    upsampled = allocate_packed(1, shape)
    upsample_slot(packed, 0, upsampled, 0, shape[-1])
    expected = upsample_values(quantised[:, ::2, ::2], shape)
    np.testing.assert_allclose(unpack_feature_map(upsampled, 0, False, shape), expected, atol=0.501)


@given(SEEDS, st.integers(0, ALL_SYMMETRIES))
def test_symmetries_flip_and_transpose_offsets(seed, allowed_symmetries):
    rng = np.random.default_rng(seed)
    values = make_volume(seed, (5, 70, 70))
    offset = rng.integers([-1, -9, -9], [2, 10, 10])
    symmetries = rng.integers(ALL_SYMMETRIES + 1, size=50, dtype=np.uint8)
    positions = rng.integers([[1], [9], [9]], [[4], [61], [61]], (3, 50), np.int32)
    points = np.zeros((1, COLUMN_COUNT), np.int32)
    points[:, IS_FULL_RESOLUTION] = True
    points[:, OFFSETS] = offset
    packed = pack_full_resolution(values, DIFFERENCE_SCALE)
    (actual,) = gather_values(packed, points, np.uint8([allowed_symmetries]), positions, symmetries)
    for value, position, symmetry in zip(actual, positions.T, symmetries & allowed_symmetries, strict=True):
        transposed = offset[[0, 2, 1]] if symmetry & TRANSPOSE else offset
        signs = np.where(symmetry & np.array([FLIP_Z, FLIP_Y, FLIP_X]), -1, 1)
        assert value == quantise_values(values[tuple(position + transposed * signs)], DIFFERENCE_SCALE)
