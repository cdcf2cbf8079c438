"""Functions shared by the tests of batches."""

import numpy as np

from napari_woperator.io import read_image, read_labels
from tests.io.scenes import train_cached_operator


def get_statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def assert_matches_prediction(outcome):
    """Assert that the segmentation of `outcome` is what the default test operator predicts for its input."""
    expected = train_cached_operator().predict(np.asarray(read_image(outcome.source).data))
    np.testing.assert_array_equal(np.asarray(read_labels(outcome.outputs[0]).data), expected, strict=True)
