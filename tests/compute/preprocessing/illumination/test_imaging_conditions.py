"""Labels must not depend on exposure, shading, debris or padding. An unexpected warning fails a test."""

import numpy as np
import pytest
import zarr
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.compute import SparseLabels, evaluate, train
from napari_woperator.compute.preprocessing.illumination import selection
from napari_woperator.samples import draw_strokes
from tests.scenes import compute_iou, make_blobs, make_cells

Y, X = np.ogrid[-1:1:400j, -1:1:400j]
TEST_IMAGE, TEST_TRUTH = make_cells(1)
EMPTY_IMAGE = make_cells(0, cell_count=0)[0].astype(float)
DISABLED_RAMP = (0, 1, 0)
"""A filter weight of 0 at any roughness."""
SHADINGS = {
    "vignette": lambda image: image * (1 - 0.35 * (Y * Y + X * X)),
    "gain ramp": lambda image: image * (0.6 + 0.4 * X),
    "gain ramp with a camera offset": lambda image: image * (0.7 + 0.3 * X) + 5000,
    "stray light": lambda image: image + 300 * (X + 1),
}


def train_on_cells(method=None, **scene_options):
    image, truth = make_cells(0, **scene_options)
    return train(image, draw_strokes(truth), method=method)


@pytest.fixture(scope="module")
def operator(method):
    return train_on_cells(method)


def add_debris(image, radius, value):
    """Return `image` with a blurred disc of this `value` around the pixel (30, 30)."""
    y, x = np.indices(image.shape)
    opacity = ndimage.gaussian_filter((np.hypot(y - 30, x - 30) < radius).astype(float), 1.5)
    return image + opacity * (value - image.astype(float))


def make_haze(deviation, sigma):
    """Return a noisy field without objects, whose level varies by `deviation` over about `sigma` pixels."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=(400, 400)), sigma)
    return rng.normal(300 + deviation * field / field.std(), 14)


@pytest.mark.parametrize("signal", [100, 250, 3000, 30_000])
@pytest.mark.parametrize("cell_count", [2, 40, 400])
def test_predict_is_robust_to_exposure_and_cell_density(operator, signal, cell_count):
    image, truth = make_cells(2, cell_count, signal=signal)
    assert compute_iou(operator.predict(image), truth) > 0.9


@pytest.mark.parametrize(("radius", "value"), [(4, 60_000), (11, 3000), (25, 8000), (60, 0)])
@pytest.mark.parametrize("cell_count", [4, 40])
def test_debris_does_not_change_distant_labels(operator, radius, value, cell_count):
    image, _ = make_cells(5, cell_count)
    actual = operator.predict(add_debris(image, radius, value))
    assert compute_iou(actual[130:], operator.predict(image)[130:]) > 0.98


def test_train_is_robust_to_bright_debris(method):
    image, truth = make_cells(0)
    strokes = draw_strokes(truth * (Y > -0.5))
    baseline = train(image, strokes, method=method).predict(TEST_IMAGE)
    actual = train(add_debris(image, 30, 30_000), strokes, method=method).predict(TEST_IMAGE)
    assert compute_iou(actual, TEST_TRUTH) > compute_iou(baseline, TEST_TRUTH) - 0.02


def add_scale_bar(image):
    """Return `image` with a bar in its last 30 rows that is 12 times as bright as any pixel."""
    result = image.astype(float)
    result[-24:-18, -130:-10] = 12.0 * image.max()
    return result


@pytest.mark.parametrize("exposure", [1, 0.5])
def test_predict_is_robust_to_a_saturated_scale_bar(exposure):
    image, truth = make_blobs((256, 256), 0)
    test_image, expected = make_blobs((256, 256), 1)
    actual = train(image, draw_strokes(truth)).predict(add_scale_bar(exposure * test_image), report=lambda _: None)
    assert compute_iou(actual[:-40], expected[:-40]) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_scale_bar_with_the_contrast_of_training_does_not_hide_a_lower_exposure(seed):
    image, truth = make_blobs((96, 96), seed, noise=6)
    test_image, expected = make_blobs((96, 96), seed + 50, noise=6)
    dim_image = test_image / 12
    dim_image[-8:-6, 48:-10] = test_image.max()
    actual = train(image, draw_strokes(truth)).predict(dim_image, report=lambda _: None)
    assert compute_iou(actual[:-20], expected[:-20]) > 0.9


def test_block_with_another_exposure_than_its_frame_is_corrected():
    image, truth = make_cells(0)
    test_image, expected = make_cells(3, 300, 1536)
    test_image = test_image.astype(float)
    test_image[:768, :768] /= 3
    actual = train(image, draw_strokes(truth)).predict(test_image, report=lambda _: None)
    assert compute_iou(actual[:700, :700], expected[:700, :700]) > 0.9


def test_train_is_robust_to_a_saturated_scale_bar():
    image, truth = make_blobs((256, 256), 0)
    strokes = draw_strokes(truth)
    strokes[-40:] = 0
    operator = train(add_scale_bar(image), strokes)
    test_image, expected = make_blobs((256, 256), 1)
    assert compute_iou(operator.predict(test_image / 2), expected) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_exposure_of_a_small_noisy_image_is_inferred_from_its_noise(seed):
    image, truth = make_blobs((96, 96), seed, noise=40)
    test_image, expected = make_blobs((96, 96), seed + 50, noise=40)
    assert compute_iou(train(image, draw_strokes(truth)).predict(test_image / 2), expected) > 0.8


@pytest.mark.parametrize("shading", SHADINGS)
def test_predict_is_robust_to_shading(operator, shading):
    assert compute_iou(operator.predict(SHADINGS[shading](TEST_IMAGE)), TEST_TRUTH) > 0.93


@pytest.mark.parametrize("shading", ["vignette", "gain ramp", "stray light"])
def test_train_is_robust_to_shading(method, shading):
    image, truth = make_cells(0)
    operator = train(SHADINGS[shading](image), draw_strokes(truth), method=method)
    assert compute_iou(operator.predict(TEST_IMAGE), TEST_TRUTH) > 0.93


def test_shading_is_removed_in_training_although_short_strokes_cannot_show_it():
    _, truth = make_cells(0)
    image = np.random.default_rng(0).normal(100 * X, np.where(truth == 2, 200, 5))
    y, x = np.argwhere(ndimage.binary_erosion(truth == 2, iterations=8))[0]
    labels = np.zeros_like(truth)
    labels[y - 5 : y + 5, x - 5 : x + 5] = 2
    labels[ndimage.binary_erosion(truth == 1, iterations=6) & (np.abs(np.arange(400) - x) < 3)] = 1
    (channel,) = train(image, labels).normalisation.channels
    quiet_components = [each for each in channel.model.components if each.variance**0.5 * channel.spread < 10]
    assert np.ptp([each.level for each in quiet_components]) * channel.spread < 20


def test_normalisations_can_be_compared_after_prediction():
    """They are keys of the cache in live updates."""
    first = train_on_cells()
    second = train_on_cells()
    first.predict(TEST_IMAGE)
    second.predict(TEST_IMAGE)
    assert first.normalisation == second.normalisation


def test_vignette_over_several_blocks_is_corrected(operator):
    image, truth = make_cells(3, 500, 1700)
    y, x = np.ogrid[-1:1:1700j, -1:1:1700j]
    assert compute_iou(operator.predict(image * np.exp(-y * y - x * x)), truth) > 0.93


def test_each_frame_is_normalised_independently(operator):
    signals = (600, 200, 0, 900, 0, 120)
    frames, truths = zip(*(make_cells(seed, signal=signal) for seed, signal in enumerate(signals)), strict=True)
    predicted = operator.predict(np.stack(frames), axes="TYX")
    for labels, truth, signal in zip(predicted, truths, signals, strict=True):
        if signal:
            assert compute_iou(labels, truth) > 0.9
        else:
            assert (labels == 1).all()


def test_attenuation_along_z_is_corrected(method):
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=(24, 160, 160)), (2, 5, 5))
    truth = (field > np.percentile(field, 80)).astype(np.uint8) + 1
    attenuation = np.geomspace(1, 0.25, 24)[:, None, None]
    stack = rng.poisson(100 + (20 + 400 * ndimage.gaussian_filter(truth - 1.0, 1)) * attenuation)
    strokes = np.zeros_like(truth)
    strokes[2] = draw_strokes(truth[2], 600)
    actual = train(stack, strokes, spacing=(2.5, 1, 1), method=method).predict(stack)
    assert compute_iou(actual[21], truth[21]) > compute_iou(actual[3], truth[3]) - 0.06 > 0.7


def test_out_of_focus_light_is_not_amplified_into_objects():
    z, y, x = np.indices((40, 96, 96))
    centres = [(25, 30), (70, 40), (50, 75)]
    mask = np.any([(z - 20) ** 2 + (y - row) ** 2 + (x - column) ** 2 < 81 for row, column in centres], axis=0)
    stack = np.random.default_rng(0).poisson(200 + 600 * ndimage.gaussian_filter(mask.astype(float), (2.5, 1, 1)))
    strokes = np.zeros(stack.shape, np.uint8)
    strokes[20] = draw_strokes(mask[20].astype(np.uint8) + 1, 500)
    adaptive = train(stack, strokes)
    fixed = adaptive.replace_fields(normalisation=adaptive.normalisation.model_copy(update={"adaptive": False}))
    assert compute_iou(adaptive.predict(stack), fixed.predict(stack)) > 0.9


EMPTY_FIELDS = {
    "original": EMPTY_IMAGE,
    "16-bit": EMPTY_IMAGE * 257,
    "dark": np.random.default_rng(0).poisson(0.3, (400, 400)),
    "vignetted": SHADINGS["vignette"](EMPTY_IMAGE),
    "denoised": ndimage.gaussian_filter(EMPTY_IMAGE, 1),
    **{f"haze {deviation} {sigma}": make_haze(deviation, sigma) for deviation in (12, 50) for sigma in (3, 8, 40)},
}


@pytest.mark.parametrize("field", EMPTY_FIELDS)
def test_empty_field_is_background(operator, field):
    assert np.mean(operator.predict(EMPTY_FIELDS[field]) == 1) > 0.999


@pytest.mark.parametrize("fill_value", [0, 100, 5000])
@pytest.mark.parametrize("width", [60, 700])
def test_padding_with_an_interpolated_edge_does_not_change_labels(operator, fill_value, width):
    coverage = ndimage.uniform_filter(np.pad(np.ones(TEST_IMAGE.shape), width), 3)
    padded = np.rint(fill_value + coverage * (np.pad(TEST_IMAGE, width, "edge") - float(fill_value)))
    actual = operator.predict(padded, report=lambda _: None)
    interior = slice(width + 6, -width - 6)
    assert compute_iou(actual[interior, interior], operator.predict(TEST_IMAGE)[6:-6, 6:-6]) > 0.98
    if fill_value <= 200:
        assert (actual[: width - 3] == 1).all()


def test_blurred_padding_edge_with_more_contrast_than_the_specimen_is_ignored(method):
    train_image, train_truth = make_cells(0)
    operator = train(train_image + 30_000, draw_strokes(train_truth), method=method)
    image, truth = make_cells(1, 12, signal=250)
    coverage = ndimage.gaussian_filter(np.pad(np.ones(image.shape), 100), 4)
    actual = operator.predict(np.rint(np.pad(image + 30_000, 100, "symmetric") * coverage))
    assert compute_iou(actual[125:-125, 125:-125], truth[25:-25, 25:-25]) > 0.9


def test_zero_padding_is_not_classified_as_a_dark_object(method):
    image, truth = make_cells(0)
    operator = train(3000 - image, draw_strokes(truth), method=method)
    actual = operator.predict(np.pad(3000 - TEST_IMAGE, 50))
    assert compute_iou(actual, np.pad(operator.predict(3000 - TEST_IMAGE), 50)) > 0.97
    assert (operator.predict(np.pad(3000 - EMPTY_IMAGE, 50)) == 1).all()


@pytest.mark.parametrize("square_size", [16, 32, 48])
def test_exposure_is_estimated_when_all_edges_lie_at_multiples_of_the_cell_size(square_size):
    truth = (np.indices((384, 384)) // square_size).sum(axis=0).astype(np.uint8) % 2 + 1
    image = np.random.default_rng(0).normal(60.0 * truth, 6)
    assert np.mean(train(image, draw_strokes(truth)).predict(image[::-1] * 0.3) == truth[::-1]) > 0.97


def test_small_specimen_in_a_large_empty_store_is_normalised(method):
    image, truth = make_cells(0)
    test_region = np.s_[12_000:12_400, 700:1100]
    store = zarr.create_array({}, shape=(16_384, 16_384), chunks=(1024, 1024), dtype="u2")
    store[5000:5400, 9100:9500] = image
    store[test_region] = TEST_IMAGE // 3
    strokes = draw_strokes(truth)
    indices = np.array(np.nonzero(strokes))
    labels = SparseLabels(store.shape, indices + np.array([[5000], [9100]]), strokes[tuple(indices)])
    actual = train(store, labels, method=method).predict(store, region=test_region)
    assert compute_iou(actual, TEST_TRUTH) > 0.93


def test_cropping_a_texture_image_preserves_its_labels():
    train_sample = samples.textures(0)
    test_image = samples.textures(1).image
    operator = train(train_sample.image, train_sample.strokes)
    expected = operator.predict(test_image)
    for row, column in np.ndindex(4, 4):
        box = np.s_[128 * row : 128 * (row + 1), 128 * column : 128 * (column + 1)]
        assert np.mean(operator.predict(test_image[box]) == expected[box]) > 0.85


@pytest.mark.parametrize("gain", [1, 0.42, 2.4])
def test_dim_and_bright_classes_are_separated_at_any_exposure(gain):
    image, truth = make_cells(1, signal=(250, 600))
    assert evaluate(train_on_cells(signal=(250, 600)).predict(image * gain), truth).mean_iou > 0.9


@pytest.mark.parametrize("in_one_image", [True, False])
def test_field_with_only_dim_or_only_bright_cells_keeps_their_class(in_one_image):
    if in_one_image:
        operator = train_on_cells(signal=(250, 600))
    else:
        dim_image, dim_truth = make_cells(2, signal=250)
        bright_image, bright_truth = make_cells(3)
        operator = train([dim_image, bright_image], [draw_strokes(dim_truth), draw_strokes(2 * bright_truth - 1)])
    for signal, expected in ((250, 2), (600, 3)):
        image, _ = make_cells(1, signal=signal)
        assert np.mean(operator.predict(image)[TEST_TRUTH == 2] == expected) > 0.95


def make_grey_regions(seed, size, sigma, noise):
    """Return an image of smooth regions at the levels 60, 120 and 180, and its truth."""
    rng = np.random.default_rng(seed)
    field = ndimage.zoom(ndimage.gaussian_filter(rng.normal(size=(size // 8, size // 8)), sigma / 8), 8, order=1)
    truth = np.digitize(field, np.quantile(field, [1 / 3, 2 / 3])).astype(np.uint8) + 1
    return rng.normal(60.0 * truth, noise), truth


@pytest.mark.parametrize("noise", [0, 8])
def test_uniform_regions_wider_than_a_block_keep_their_class(noise):
    train_image, train_truth = make_grey_regions(0, 512, 40, noise)
    image, truth = make_grey_regions(1, 2048, 300, noise)
    operator = train(train_image, draw_strokes(train_truth))
    for variant in (image, 0.6 * image, image + 40):
        assert np.mean(operator.predict(variant) == truth) > 0.99
    for label in (1, 2, 3):
        assert (operator.predict(np.random.default_rng(0).normal(60 * label, noise, (99, 99))) == label).all()


@pytest.fixture(scope="module")
def tissue_case():
    """An operator that is trained on the tissue sample in 12 bits, the 8-bit image, and the labels in 12 bits."""
    sample = samples.tissue()
    operator = train(sample.image * np.uint16(16), sample.strokes)
    return operator, sample.image, operator.predict(sample.image * 16.0)


@pytest.mark.parametrize("gain", [0.5, 4, 16, 64, 257])
def test_rgb_labels_do_not_depend_on_exposure_or_bit_depth(tissue_case, gain):
    operator, image, expected = tissue_case
    actual = operator.predict(np.rint(image * float(gain)).astype(np.uint16))
    assert np.mean(actual == expected) > 0.98


@pytest.mark.parametrize("test_value", [0, 7])
def test_constant_channel_is_ignored(method, test_value):
    image, truth = make_cells(0)
    operator = train(np.stack([np.zeros_like(image), image]), draw_strokes(truth), method=method)
    actual = operator.predict(np.stack([np.full_like(TEST_IMAGE, test_value), TEST_IMAGE // 2]))
    assert compute_iou(actual, TEST_TRUTH) > 0.93


def make_two_channel_cells(seed, signals):
    """Return an image with the cells of class 2 in its first channel and of class 3 in its second, and its truth."""
    first_channel, first_truth = make_cells(seed, 20, signal=signals[0])
    second_channel, second_truth = make_cells(seed + 9, 20, signal=signals[1])
    return np.stack([first_channel, second_channel]), np.where(second_truth == 2, 3, first_truth).astype(np.uint8)


def test_each_channel_is_normalised_independently(method):
    train_image, train_truth = make_two_channel_cells(0, (600, 600))
    operator = train(train_image, draw_strokes(train_truth), method=method)
    baseline_image, truth = make_two_channel_cells(1, (600, 600))
    image, _ = make_two_channel_cells(1, (300, 4000))
    baseline_iou = evaluate(operator.predict(baseline_image), truth).mean_iou
    assert evaluate(operator.predict(image), truth).mean_iou > baseline_iou - 0.03 > 0.75


def add_outliers(image, count):
    """Return a copy of a binary `image` in which `count` pixels have distinct intermediate values."""
    result = image.copy()
    result[0, :count] = 130 + np.arange(count)
    return result


@pytest.mark.parametrize("outlier_count", [1, 50])
def test_binary_image_is_robust_to_a_few_other_values(method, outlier_count):
    train_sample = samples.noisy_pair(0)
    test_image = samples.noisy_pair(1).image
    expected = train(train_sample.image, train_sample.strokes, method=method).predict(test_image)
    operator = train(add_outliers(train_sample.image, outlier_count), train_sample.strokes, method=method)
    assert np.mean(operator.predict(add_outliers(test_image, outlier_count)) == expected) > 0.98


def test_sharpening_compensates_for_blur(monkeypatch):
    train_sample = samples.textures(0)
    test_sample = samples.textures(1)
    operators = [train(train_sample.image, train_sample.strokes, seed=seed) for seed in range(3)]

    def measure_error(image):
        return np.mean([evaluate(operator.predict(image), test_sample.truth).error for operator in operators])

    blurred = ndimage.gaussian_filter(test_sample.image.astype(float), 0.7)
    baseline_error = measure_error(test_sample.image)
    filtered_error = measure_error(blurred)
    assert filtered_error < baseline_error + 0.02

    monkeypatch.setattr(selection, "SHARPENING_RAMP", DISABLED_RAMP)
    unfiltered_error = measure_error(blurred)
    assert filtered_error < 0.93 * unfiltered_error


def test_smoothing_compensates_for_noise(operator, monkeypatch):
    noisy = np.random.default_rng(0).normal(TEST_IMAGE, 150)
    filtered_iou = compute_iou(operator.predict(noisy), TEST_TRUTH)
    assert filtered_iou > 0.88

    monkeypatch.setattr(selection, "SMOOTHING_RAMP", DISABLED_RAMP)
    unfiltered_iou = compute_iou(operator.predict(noisy), TEST_TRUTH)
    assert 1 - filtered_iou < 0.93 * (1 - unfiltered_iou)


@pytest.mark.parametrize("cell_count", [6, 40])
def test_objects_survive_noise_that_hides_their_edges(cell_count):
    image, truth = make_cells(1, cell_count)
    operator = train_on_cells()
    rng = np.random.default_rng(0)
    assert compute_iou(operator.predict(rng.normal(image, 300)), truth) > 0.8
    assert (operator.predict(rng.normal(EMPTY_IMAGE, 300)) == 1).all()


def test_image_with_three_levels_is_not_binary_although_each_block_has_two():
    truth = np.repeat(np.array([1, 2, 2, 3], np.uint8), 384)[None].repeat(100, 0)
    assert np.mean(train(60 * truth, draw_strokes(truth)).predict(60 * truth) == truth) > 0.99
