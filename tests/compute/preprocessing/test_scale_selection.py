import numpy as np
import pytest
from scipy import ndimage
from skimage.transform import rescale

from napari_woperator import samples
from napari_woperator.compute import Multiscale, SingleWindow, evaluate, train
from napari_woperator.samples import draw_strokes
from tests.scenes import make_cells, make_textures, render_fluorescence


def upsample_with_noise(image, factor):
    return np.random.default_rng(0).normal(rescale(image, factor, order=3, preserve_range=True), 3)


def make_large_blurred_cells(seed, size=1000):
    return make_cells(seed, cell_count=20, size=size, radius=44, blur_sigma=5)


def test_oversampled_textures_are_downsampled():
    train_sample = samples.textures(0)
    test_sample = samples.textures(1)
    baseline = train(train_sample.image, train_sample.strokes)
    operator = train(upsample_with_noise(train_sample.image, 4), train_sample.strokes.repeat(4, 0).repeat(4, 1))
    assert baseline.scale == (1, 1, 1)
    assert 2 <= operator.scale[1] == operator.scale[2] <= 4
    predicted = operator.predict(upsample_with_noise(test_sample.image, 4))[2::4, 2::4]
    baseline_error = evaluate(baseline.predict(test_sample.image), test_sample.truth).error
    assert evaluate(predicted, test_sample.truth).error < baseline_error + 0.02


def test_large_blurred_cells_are_downsampled_with_accurate_boundaries(method):
    train_image, train_truth = make_large_blurred_cells(0)
    image, truth = make_large_blurred_cells(1)
    operator = train(train_image, draw_strokes(train_truth, 6000), method=method)
    assert operator.scale[1] >= 3
    boundary_distances = ndimage.distance_transform_edt(truth == 1) + ndimage.distance_transform_edt(truth == 2)
    assert boundary_distances[operator.predict(image) != truth].max() <= 3 * operator.scale[1]


def test_explicit_scale_or_footprint_disables_automatic_scale():
    image, truth = make_large_blurred_cells(0)
    methods = [Multiscale(scale=1), Multiscale(scale=2.5), SingleWindow(footprint=np.ones((3, 3)))]
    assert [train(image, draw_strokes(truth), method=method).scale[2] for method in methods] == [1, 2.5, 1]


def test_adjacent_thin_labels_prevent_downsampling():
    image, _ = make_large_blurred_cells(0, size=600)
    rings = (ndimage.gaussian_filter(image * 1.0, 2) // 60 % 2 + 1).astype(np.uint8)
    is_near_boundary = ndimage.binary_dilation(rings != np.roll(rings, 1, 0))
    assert train(image, rings * is_near_boundary).scale == (1, 1, 1)


def test_strokes_on_boundaries_do_not_change_scale():
    image, truth = make_cells(0, blur_sigma=2.2)
    is_cell = truth == 2
    is_boundary = ndimage.binary_dilation(is_cell, iterations=2) & ~ndimage.binary_erosion(is_cell, iterations=2)
    assert train(image, draw_strokes(truth)).scale == (1, 1, 1)
    assert train(image, draw_strokes(truth * is_boundary)).scale == (1, 1, 1)


@pytest.mark.parametrize("sigma", [4, 16])
@pytest.mark.parametrize("noise", [40, 80])
def test_sharp_edges_in_heavy_noise_are_not_downsampled(sigma, noise):
    rng = np.random.default_rng(0)
    truth = (ndimage.gaussian_filter(rng.normal(size=(512, 512)), sigma) > 0).astype(np.uint8) + 1
    assert train(rng.normal(60.0 * truth, noise), draw_strokes(truth)).scale == (1, 1, 1)


@pytest.mark.parametrize(("blur_sigma", "noise", "is_oversampled"), [(1.5, 20, False), (3, 40, True), (5, 20, True)])
def test_blurred_edges_in_noise_are_downsampled_without_losing_accuracy(blur_sigma, noise, is_oversampled):
    rng = np.random.default_rng(0)
    train_truth, truth = (ndimage.gaussian_filter(rng.normal(size=(2, 512, 512)), (0, 8, 8)) > 0).astype(np.uint8) + 1
    train_image = rng.normal(ndimage.gaussian_filter(60.0 * train_truth, blur_sigma), noise)
    image = rng.normal(ndimage.gaussian_filter(60.0 * truth, blur_sigma), noise)
    operator = train(train_image, draw_strokes(train_truth))
    baseline = train(train_image, draw_strokes(train_truth), method=Multiscale(scale=1))
    assert (operator.scale[1] > 1) == is_oversampled
    assert evaluate(operator.predict(image), truth).error < evaluate(baseline.predict(image), truth).error + 0.005


@pytest.mark.parametrize("seed", range(3))
def test_classes_of_uniform_roughness_keep_the_resolution_for_small_regions(seed):
    y, x = np.indices((320, 320))
    image, truth = make_textures(seed, is_rough=x < 215, smooth_deviation=5)
    operator = train(image, draw_strokes(truth))
    distances = np.hypot(y % 80 - 40, x % 80 - 40)
    predicted = operator.predict(make_textures(9, distances < 13, smooth_deviation=5)[0], report=lambda _: None)
    assert operator.scale == (1, 1, 1)
    assert np.mean(predicted[distances < 10] == 2) > 0.75


def test_strokes_that_overshoot_crowded_cells_do_not_change_the_scale():
    y, x = np.indices((320, 320))
    is_cell = np.hypot(y % 20 - 10, x % 20 - 10) < 7
    image = render_fluorescence(800 * is_cell)
    strokes = np.zeros(image.shape, np.uint8)
    strokes[ndimage.binary_dilation(is_cell, iterations=2) & (np.abs((y - x) % 93 - 8) < 3) & (y < 160)] = 2
    strokes[ndimage.binary_dilation(~is_cell) & (np.abs((y + x) % 93 - 8) < 3) & (y > 160)] = 1
    assert train(image, strokes).scale == (1, 1, 1)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_pixel_beside_a_stroke_does_not_change_the_scale(value):
    image, truth = make_textures(0, is_rough=np.indices((320, 320))[1] < 215, smooth_deviation=5)
    strokes = draw_strokes(truth)
    image[:40][ndimage.binary_dilation(strokes > 0, iterations=4)[:40] & (strokes[:40] == 0)] = value
    assert not np.isfinite(image).all()
    assert train(image, strokes).scale == (1, 1, 1)
