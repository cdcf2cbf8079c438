"""The conversion of pixels to patterns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from napari_woperator.compute import SingleWindow, train
from napari_woperator.compute.data.boxes import get_box_shape, get_full_box
from napari_woperator.compute.models.classic import quantisation
from napari_woperator.compute.models.classic.quantisation import Quantiser


def normalise_intensities(image):
    return ((image - 101) / 173).astype(np.float32)


def compute_reference_values(image, quantiser, point):
    """Return the value of `point` at each pixel of the integer `image`, in exact integer arithmetic."""
    channel, *offset, test = point
    radius = np.array(quantiser.radius)
    windows = sliding_window_view(np.pad(image[channel], radius[:, None], "symmetric"), quantiser.footprint.shape)
    values = windows[..., *(radius + offset)]
    if quantiser.per_window:
        minima = windows[..., quantiser.footprint].min(axis=-1)
        maxima = windows[..., quantiser.footprint].max(axis=-1)
        levels = (values - minima) * quantiser.level_count // np.maximum(maxima - minima, 1)
        levels = np.minimum(levels, quantiser.level_count - 1)
    else:
        levels = np.searchsorted(quantiser.thresholds[channel], normalise_intensities(values))
    return levels >= test if test else levels


@given(
    seed=st.integers(0, 2**32),
    level_count=st.integers(2, 16),
    intensity_count=st.sampled_from([1, 3, 256]),
    per_window=st.booleans(),
    footprint_density=st.sampled_from([0.4, 1]),
    binary_tests=st.booleans(),
)
def test_patterns_equal_integer_reference(
    seed, level_count, intensity_count, per_window, footprint_density, binary_tests
):
    rng = np.random.default_rng(seed)
    image = rng.integers(intensity_count, size=rng.integers(1, [3, 4, 16, 40]))
    channel_count, *shape = image.shape
    footprint = rng.random(2 * rng.integers([2, 3, 3]) + 1) < footprint_density
    footprint.flat[rng.integers(footprint.size)] = True
    thresholds = np.sort(rng.normal(size=(channel_count, level_count - 1))).astype(np.float32)
    quantiser = Quantiser(footprint, thresholds, per_window)
    points = rng.permutation(quantiser.list_candidates(binary_tests))[:20]

    actual = np.full((len(points), *shape), 99)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(quantisation, "BAND_PIXEL_COUNT", 100)
        monkeypatch.setattr(quantisation, "STRIP_PIXEL_COUNT", 50)
        for strip, patterns in quantiser.iter_strips(normalise_intensities(image), get_full_box(shape), points):
            actual[:, *strip] = patterns.reshape(-1, *get_box_shape(strip))

    np.testing.assert_array_equal(actual, [compute_reference_values(image, quantiser, point) for point in points])


@pytest.mark.parametrize("mode", ["window", "fixed"])
@pytest.mark.parametrize("shape", [(1, 30, 20), (4, 30, 20)])
def test_training_and_prediction_read_identical_patterns(monkeypatch, mode, shape):
    """With an alpha of 0 the table memorises random labels, and only identical patterns reproduce them."""
    monkeypatch.setattr(quantisation, "BAND_PIXEL_COUNT", 100)
    rng = np.random.default_rng(0)
    image = rng.random(shape)
    labels = rng.integers(4, size=shape)
    operator = train(image, labels, method=SingleWindow(size=5, quantisation=mode, alpha=0, mode_filters=()))
    np.testing.assert_array_equal(operator.predict(image)[labels > 0], labels[labels > 0])


def test_only_fixed_quantisation_separates_rare_class_by_intensity():
    labels = np.ones((100, 100), int)
    labels[40:55, 40:55] = 2
    image = 10 * labels + np.random.default_rng(0).random(labels.shape)

    def predict_labels(mode):
        method = SingleWindow(size=1, levels=2, quantisation=mode, mode_filters=())
        return train(image, labels, method=method).predict(image)

    np.testing.assert_array_equal(predict_labels("fixed"), labels)
    assert (predict_labels("window") == 1).all()
