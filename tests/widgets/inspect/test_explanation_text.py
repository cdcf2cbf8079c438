"""The account of one pixel's label, and the legend of the window layer."""

import numpy as np

from napari_woperator import compute
from napari_woperator.viewer.geometry.window_marks import iter_card_marks
from napari_woperator.widgets.inspect.explanation_text import compute_unsmoothed_probabilities, format_summary
from tests.viewer.scenes import make_halves, make_strokes


def test_prior_and_second_stage_give_unsmoothed_probabilities():
    image = np.random.default_rng(0).normal(0, 1, (96, 96)) + (np.arange(96) >= 48)
    strokes = make_strokes()
    strokes[10:86, 5:15] = 1
    operator = compute.train(image, strokes, method=compute.Multiscale(smoothing=0))
    for pixel in [(30, column) for column in range(4, 96, 11)]:
        explanation = operator.explain(image, pixel)
        probabilities = compute_unsmoothed_probabilities(operator, explanation)
        np.testing.assert_allclose(probabilities, explanation.probabilities, atol=0.01)
    summary = format_summary(operator, explanation, pixel, 0)
    assert "1. Class prior: " in summary
    assert "Smoothing" not in summary
    assert summary.splitlines()[-1].startswith("Next: ")
    assert "red: pixel to label" in [mark.text for mark in iter_card_marks(operator, (1, 1, 1), image.shape, [0, 1])]


def test_single_window_summary_names_mode_filters():
    operator = compute.train(make_halves(), make_strokes(), method=compute.SingleWindow(mode_filters=(5, 3)))
    summary = format_summary(operator, operator.explain(make_halves(), (30, 85)), (30, 85), 0)
    assert "2. Mode filters (5, 3 px)" in summary


def test_two_level_summary_names_second_level():
    operator = compute.train(make_halves(), make_strokes(), method=compute.TwoLevel(size=3, count=1))
    summary = format_summary(operator, operator.explain(make_halves(), (30, 85)), (30, 85), 0)
    assert "1. The second level combines" in summary
