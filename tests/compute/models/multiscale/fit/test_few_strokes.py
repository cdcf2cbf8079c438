"""Images that are plain to the eye must come out right from a few strokes, too."""

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.compute import train
from napari_woperator.compute.features.feature_sets import FeatureSet
from napari_woperator.compute.models.multiscale.fit import empty_field, pipeline
from napari_woperator.compute.models.multiscale.fit.feature_selection import FeatureSelection
from tests.scenes import draw_bars, make_cracks, make_transfected_cells, render_fluorescence


@pytest.mark.parametrize(("seed", "ratio"), [(2, 30), (6, 30), (2, 10), (6, 10)])
def test_empty_area_is_background_after_training_on_crowded_cells_of_varied_brightness(seed, ratio):
    image, truth = make_transfected_cells(seed, occupancy=1, ratio=ratio)
    test_image, expected = make_transfected_cells(seed + 10, occupancy=0.15, ratio=ratio)
    operator = train(image, samples.draw_strokes(truth, 600, seed=seed))
    predicted = operator.predict(test_image, report=lambda _: None)
    assert operator.decisions.scale <= 2
    assert np.mean(predicted[ndimage.binary_erosion(expected == 2, iterations=2)] == 2) > 0.95
    is_empty = ~ndimage.binary_dilation(expected == 2, iterations=4)
    assert np.mean(predicted[is_empty] == 1) > 0.99


def test_mottled_surface_is_not_mistaken_for_rare_dark_cracks():
    false_fractions = []
    for seed in range(6):
        image, truth = make_cracks(seed)
        predicted = train(image, draw_bars(truth, seed, count=3, length=40, width=3)).predict(image)
        false_fractions.append(np.mean(predicted[~ndimage.binary_dilation(truth == 2, iterations=2)] == 2))
    assert max(false_fractions) < 0.05


def test_uniform_fibres_among_spots_are_not_mistaken_for_the_background(monkeypatch):
    """The fibres have the narrowest intensity, but are not flat."""
    y, x = np.indices((320, 320))
    is_fibre = np.abs(x % 32 - 8) <= 2
    is_spot = np.hypot(y % 20 - 10, x % 32 - 24) < 4
    image = render_fluorescence(300 * (is_fibre | is_spot))
    strokes = samples.draw_strokes(is_fibre.astype(np.uint8) + 1)
    strokes[is_spot & (y < 160)] = 1
    selection = FeatureSelection(FeatureSet.LOCAL, {})
    monkeypatch.setattr(pipeline, "select_features", lambda *_: selection)
    field_sizes = []

    def record_field(*arguments):
        pixels = empty_field.create_empty_field(*arguments)
        field_sizes.append(len(pixels))
        return pixels

    monkeypatch.setattr(pipeline, "create_empty_field", record_field)
    train(image, strokes)
    monkeypatch.setattr(empty_field, "MAX_EXCESS_CURVATURE", 128)
    train(image, strokes)
    assert field_sizes == [0, empty_field.FIELD_SIZE**2]


def test_sheet_is_foreground_after_strokes_that_overshoot_small_crowded_cells():
    def render_mottled(mask, seed):
        field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=mask.shape), 3)
        return render_fluorescence(800 * mask * np.exp(0.3 * field / field.std()), seed)

    y, x = np.indices((320, 320))
    is_cell = np.hypot(y % 24 - 12, x % 24 - 12) < 8
    is_sheet = np.abs(x - 160) > 15
    accuracies = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        strokes = np.zeros(is_cell.shape, np.uint8)
        for label, mask in ((1, ~is_cell), (2, is_cell)):
            is_painted = np.zeros_like(mask)
            for top, left in rng.integers(0, 270, (10, 2)):
                is_painted[top : top + 3, left : left + 50] = True
            strokes[is_painted & ndimage.binary_dilation(mask)] = label
        operator = train(render_mottled(is_cell, seed), strokes)
        predicted = operator.predict(render_mottled(is_sheet, seed + 9), report=lambda _: None)
        accuracies.append(np.mean((predicted == 2) == is_sheet))
    assert np.median(accuracies) > 0.9
