"""The classes may be labelled in different images, and those may have very different class fractions."""

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import train
from napari_woperator.samples import draw_strokes
from tests.scenes import compute_iou, draw_bars, make_blobs, make_cells, make_phases, render_fluorescence


def make_sheet_with_gap(seed):
    """Return a mottled fluorescent sheet with a vertical gap, and its class ids: 2 in the sheet."""
    is_sheet = np.broadcast_to(np.abs(np.arange(320) - 160) > 75, (320, 320))
    mottling = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=is_sheet.shape), 2)
    return render_fluorescence(600 * is_sheet * np.exp(0.35 * mottling / mottling.std()), seed), is_sheet + np.uint8(1)


def make_speckle(seed, fractions):
    """Return three phases whose noise is proportional to their level, and the class ids."""
    _, truth = make_phases(seed, fractions)
    return np.array([0, 30, 100, 250])[truth] * np.random.default_rng(seed).gamma(3.5, 1 / 3.5, truth.shape), truth


@pytest.mark.parametrize("seed", range(3))
def test_gap_in_an_image_with_strokes_of_one_class_is_not_removed_as_shading(seed):
    cells, cell_truth = make_cells(seed, 8, 320)
    sheet, sheet_truth = make_sheet_with_gap(seed)
    background_strokes = draw_bars(cell_truth, seed, 5, length=12) * (cell_truth == 1)
    foreground_strokes = draw_bars(sheet_truth, seed, 5, length=30) * (sheet_truth == 2)
    operator = train([cells, sheet], [background_strokes, foreground_strokes])
    image, truth = make_cells(seed + 10, 60, 320)
    assert compute_iou(operator.predict(image), truth) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_thin_membranes_are_not_downsampled_if_each_class_is_labelled_in_another_image(seed):
    is_region = make_blobs((320, 320), seed, sigma=9)[1] == 2
    is_membrane = is_region & ~ndimage.binary_erosion(is_region, iterations=3, border_value=1)
    image = render_fluorescence(ndimage.gaussian_filter(200.0 * is_membrane, 1.5), seed)
    strokes = draw_strokes(is_membrane + np.uint8(1))
    assert train([image, image], [strokes * (strokes == 1), strokes * (strokes == 2)]).scale == (1, 1, 1)


@pytest.mark.parametrize("seed", range(3))
def test_labels_overrule_the_exposure_of_an_image_of_classes_that_the_first_hardly_has(seed):
    fractions = (0.4, 0.58, 0.02)
    images, truths = zip(make_speckle(seed, (0.01, 0.01, 0.98)), make_speckle(seed + 10, fractions), strict=True)
    operator = train(images, [draw_strokes(truth, 300) for truth in truths])
    image, truth = make_speckle(seed + 20, fractions)
    assert np.mean(operator.predict(image, report=lambda _: None) == truth) > 0.96
