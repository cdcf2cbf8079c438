import numpy as np
from hypothesis import given
from scipy import ndimage

from napari_woperator.compute.features import pyramid
from tests.compute.features.reference import SEEDS, SHAPES, make_volume, upsample_values


def correlate_yx(values, weights, origin=0):
    for axis in (1, 2):
        values = ndimage.correlate1d(values, np.divide(weights, sum(weights)), axis, mode="nearest", origin=origin)
    return values


@given(SEEDS, SHAPES)
def test_blurs_match_scipy(seed, shape):
    values = make_volume(seed, shape)
    np.testing.assert_allclose(pyramid.blur_yx(values, 0.25, 0.0625), correlate_yx(values, [1, 4, 6, 4, 1]), atol=1e-6)
    expected = ndimage.correlate1d(values, [0.2, 0, 0.6, 0, 0.2], 0, mode="nearest")
    np.testing.assert_allclose(pyramid.blur_z(values, 2, 0.2), expected, atol=1e-6)


@given(SEEDS, SHAPES)
def test_resampling_matches_scipy(seed, shape):
    values = make_volume(seed, shape)
    downsampled = pyramid.downsample_yx(values)
    np.testing.assert_allclose(downsampled, correlate_yx(values, [1, 3, 3, 1], origin=-1)[:, ::2, ::2], atol=1e-6)
    upsampled = pyramid.upsample_yx(downsampled, shape, 1)
    np.testing.assert_allclose(upsampled, upsample_values(downsampled, shape), atol=1e-6)
