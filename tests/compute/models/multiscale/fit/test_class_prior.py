import numpy as np
import pytest

from napari_woperator.compute.models.multiscale.fit import class_prior
from napari_woperator.compute.models.multiscale.fit.calibration_sample import CalibrationSample, PatchLogits
from napari_woperator.compute.models.multiscale.lookup import LOGIT_SCALE


def make_calibration_sample(labelled_log_odds):
    """Return the logits of two unit normal classes, 3 apart, of which the second covers a tenth of the image.

    Each class has 100 labelled pixels, with `labelled_log_odds` in its favour.
    """
    rng = np.random.default_rng(0)
    log_odds = 3 * rng.normal(np.where(rng.random(20_000) < 0.1, 1.5, -1.5))
    log_odds[:200] = np.concatenate([-labelled_log_odds, labelled_log_odds])
    positions = np.array([np.zeros(200), np.zeros(200), np.arange(200)], np.int32)
    logits = (log_odds * LOGIT_SCALE).astype(np.int16).reshape(1, 1, 1, -1)
    return CalibrationSample([PatchLogits(logits, positions, np.repeat([0, 1], 100))])


def test_bias_matches_true_class_fractions():
    (bias,) = class_prior.estimate_class_prior(make_calibration_sample(np.full(100, 5.0)), 1) / LOGIT_SCALE
    assert bias == pytest.approx(np.log(1 / 9), abs=0.15)


def test_bias_preserves_most_labels_on_hard_pixels():
    log_odds = np.linspace(0.1, 4, 100)
    (bias,) = class_prior.estimate_class_prior(make_calibration_sample(log_odds), 1) / LOGIT_SCALE
    assert 0.75 <= np.mean(log_odds + bias > 0) < 1


def test_zero_weight_retains_bias_only_for_very_rare_class():
    bias = np.array([1.0, -3.0]) * LOGIT_SCALE  # the second class is the commonest, and the third 4 nats below it
    assert (class_prior.shrink_bias(bias, 0) / LOGIT_SCALE).tolist() == [0, class_prior.RESOLUTION - 4]
    assert class_prior.shrink_bias(bias, 1).tolist() == bias.tolist()
