import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from napari_woperator.compute.features.pyramid import get_level_shape
from napari_woperator.compute.models.multiscale.lookup import LOGIT_SCALE
from napari_woperator.compute.models.multiscale.postprocessing import (
    LIGHT_SMOOTHING,
    NO_SMOOTHING,
    SIGMAS,
    classify_logits,
    compute_probabilities,
    smooth_logits,
)


@given(st.integers(0, 2**16), st.integers(1, 5))
def test_unsmoothed_scores_give_softmax_and_argmax(seed, logit_count):
    logits = np.random.default_rng(seed).integers(-1500, 1500, (logit_count, 2, 3, 37), np.int16)
    all_logits = np.concatenate([np.zeros_like(logits[:1]), logits])
    scores = smooth_logits(logits, NO_SMOOTHING, np.inf, logits.shape[1:])
    expected = np.moveaxis(special.softmax(all_logits / LOGIT_SCALE, axis=0), 0, -1)
    np.testing.assert_allclose(compute_probabilities(scores, NO_SMOOTHING), expected, atol=1e-3)
    np.testing.assert_array_equal(
        classify_logits(logits, NO_SMOOTHING, np.inf, logits.shape[1:]), all_logits.argmax(axis=0)
    )


@pytest.mark.parametrize("smoothing_index", range(len(SIGMAS)))
def test_classify_logits_is_argmax_of_smoothed_scores(smoothing_index):
    shape = (2, 37, 45)
    logits_shape = get_level_shape(shape, 1 if smoothing_index > LIGHT_SMOOTHING else 0)
    logits = np.random.default_rng(smoothing_index).integers(-4, 4, (3, *logits_shape), np.int16) * np.int16(8000)
    expected = np.argmax([np.zeros(shape), *smooth_logits(logits, smoothing_index, 2.0, shape)], axis=0)
    np.testing.assert_array_equal(classify_logits(logits, smoothing_index, 2.0, shape), expected)


@given(st.integers(0, 2**16), st.integers(1, 4), st.integers(1, 90), st.integers(1, 90), st.sampled_from(SIGMAS[2:]))
def test_classes_are_interpolated_at_every_boundary(seed, logit_count, height, width, sigma):
    shape = (1, height, width)
    smoothing_index = SIGMAS.index(sigma)
    logits = np.random.default_rng(seed).integers(-500, 500, (logit_count, *get_level_shape(shape, 1)), np.int16)
    expected = np.argmax([np.zeros(shape), *smooth_logits(logits, smoothing_index, np.inf, shape)], axis=0)
    np.testing.assert_array_equal(classify_logits(logits, smoothing_index, np.inf, shape), expected)
