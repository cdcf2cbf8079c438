"""Test data and assertions that the tests of several formats share."""

import pickle

import numpy as np

RGB = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
GREY = RGB[..., 0].copy()


def create_pixels(*shape, seed=0):
    """Return reproducible random 12-bit values as uint16."""
    return np.random.default_rng(seed).integers(0, 4000, shape, np.uint16)


def assert_pixels_equal(image, expected, expected_axes):
    """Assert that `image`, transposed to `expected_axes`, equals `expected`, also after pickling as for a worker."""
    assert sorted(image.axes) == sorted(expected_axes)
    axis_order = [image.axes.index(letter) for letter in expected_axes]
    for data in (image.data, pickle.loads(pickle.dumps(image.data))):
        np.testing.assert_array_equal(np.transpose(np.asarray(data), axis_order), expected, strict=True)
