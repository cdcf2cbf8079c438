"""Input images, and an assertion on their segmentations, for the tests that read their sources through a batch."""

import numpy as np

from napari_woperator.io import read_image
from tests.io.scenes import create_scene, list_visible_outputs, train_cached_operator

FIELDS = [create_scene(seed=seed)[0] for seed in range(4)]
"""Four different YX images of one shape."""


def assert_segmentations_match(output_directory, images_by_name):
    """Assert that the only outputs are the segmentations of `images_by_name` (YX or ZYX) by `train_cached_operator`."""
    actual = {
        file_name.split("_segmentation")[0]: np.asarray(read_image(output_directory / file_name).data)
        for file_name in list_visible_outputs(output_directory)
    }
    assert list(actual) == sorted(images_by_name)
    for name, image in images_by_name.items():
        expected = train_cached_operator().predict(image, axes="ZYX"[-image.ndim :])
        np.testing.assert_array_equal(actual[name], expected, name)
