import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.transform import rescale, resize

from napari_woperator import samples
from napari_woperator.compute import Image, Multiscale, evaluate, train
from napari_woperator.compute.data.boxes import get_full_box
from napari_woperator.compute.inference import predictor
from napari_woperator.compute.preprocessing import resampling as resampling_module
from napari_woperator.compute.preprocessing.resampling import Resampling
from tests.scenes import cache_scenes, draw_row_strokes, make_blobs

ZOOMS = st.tuples(*[st.sampled_from([1.0, 0.4, 0.8, 1.5, 3.0])] * 3)


def evaluate_catmull_rom(t):
    t = np.abs(t)
    return np.select([t < 1, t < 2], [1.5 * t**3 - 2.5 * t**2 + 1, -0.5 * t**3 + 2.5 * t**2 - 4 * t + 2])


def simulate_pixel_size(image, micrometers, unit="micrometer", units_per_micrometer=1):
    """Resample an `image` with 0.5 µm pixels to a pixel size of `micrometers`, and calibrate it in `unit`."""
    size = micrometers * units_per_micrometer
    return Image(rescale(image, 0.5 / micrometers, order=3, preserve_range=True), "YX", (size, size), unit)


@given(ZOOMS)
def test_read_matches_antialiased_cubic_reference(zoom):
    pixels = np.random.default_rng(0).random((2, 5, 14, 17), np.float32)
    resampling = Resampling(pixels.shape[1:], zoom)
    expected = pixels
    for axis, (size, factor) in enumerate(zip(resampling.working_shape, zoom, strict=True), start=1):
        source_indices = np.arange(-20, pixels.shape[axis] + 20)
        distances = source_indices + 0.5 - (np.arange(size)[:, None] + 0.5) * factor
        weights = evaluate_catmull_rom(distances / max(factor, 1))
        weights /= weights.sum(axis=1, keepdims=True)
        padded = expected.take(source_indices, axis, mode="clip")
        expected = np.moveaxis(np.tensordot(weights, padded, (1, axis)), 0, axis)
    actual = resampling.read(lambda box: pixels[:, *box], get_full_box(resampling.working_shape))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@given(ZOOMS)
def test_interpolate_probabilities_matches_linear_reference(zoom):
    resampling = Resampling((4, 11, 13), zoom)
    box = get_full_box(resampling.source_shape)
    probabilities = np.random.default_rng(0).random((*resampling.working_shape, 3), np.float32)
    source_indices = np.indices(resampling.source_shape)
    coordinates = [(indices + 0.5) / factor - 0.5 for indices, factor in zip(source_indices, zoom, strict=True)]
    expected = [ndimage.map_coordinates(probabilities[..., k], coordinates, order=1, mode="nearest") for k in range(3)]
    working_probabilities = probabilities[resampling.get_working_box(box)]
    actual = resampling.interpolate_probabilities(working_probabilities, box, as_classes=False)
    np.testing.assert_allclose(actual, np.stack(expected, axis=-1), atol=1e-5)
    actual_classes = resampling.interpolate_probabilities(working_probabilities, box, as_classes=True)
    np.testing.assert_array_equal(actual_classes, actual.argmax(-1))


@pytest.fixture(scope="module")
def texture_case(method):
    """An operator that is trained on textures with 0.5 µm pixels, and its error on the test sample."""
    train_sample = samples.textures(0)
    test_sample = samples.textures(1)
    operator = train(simulate_pixel_size(train_sample.image, 0.5), train_sample.strokes, method=method)
    return operator, evaluate(operator.predict(test_sample.image), test_sample.truth).error


@cache_scenes
def resample_test_textures(micrometers, unit, units_per_micrometer):
    """Return the image and the truth of the test sample at a pixel size of `micrometers`."""
    sample = samples.textures(1)
    image = simulate_pixel_size(sample.image, micrometers, unit, units_per_micrometer)
    return image, resize(sample.truth, image.data.shape, order=0, anti_aliasing=False)


@pytest.mark.parametrize(
    ("micrometers", "unit", "units_per_micrometer"),
    [(0.125, "nm", 1000), (0.25, "µm", 1), (0.625, "millimetres", 1e-3)],
)
def test_accuracy_is_preserved_at_other_pixel_sizes_and_units(texture_case, micrometers, unit, units_per_micrometer):
    operator, baseline_error = texture_case
    image, truth = resample_test_textures(micrometers, unit, units_per_micrometer)
    assert evaluate(operator.predict(image), truth).error < baseline_error + 0.03


@pytest.mark.parametrize("order", [1, -1])
def test_train_uses_coarsest_pixel_size(order):
    coarse_sample, fine_sample, test_sample = map(samples.textures, range(3))
    fine_image = simulate_pixel_size(fine_sample.image, 0.25, "nm", 1000)
    images = [simulate_pixel_size(coarse_sample.image, 0.5), fine_image]
    labels = [coarse_sample.strokes, fine_sample.strokes.repeat(2, 0).repeat(2, 1)]
    operator = train(images[::order], labels[::order])
    assert operator.zoom(fine_image) == (1, 2, 2)
    assert evaluate(operator.predict(simulate_pixel_size(test_sample.image, 0.5)), test_sample.truth).error < 0.03


def test_z_is_resampled_only_for_3d_operator():
    image, truth = make_blobs((24, 64, 64), sigma=(2, 5, 5))
    strokes = draw_row_strokes(truth)
    fine_image = Image(ndimage.zoom(image, (2, 1, 1), order=1, grid_mode=True, mode="nearest"), "ZYX", (1, 1, 1))
    operator_3d = train(image, strokes, spacing=(2, 1, 1))
    operator_2d = train(image, strokes, spacing=(2, 1, 1), method=Multiscale(per_slice=True))
    assert operator_3d.zoom(fine_image) == (2, 1, 1)
    assert operator_2d.zoom(fine_image) == (1, 1, 1)
    assert evaluate(operator_3d.predict(fine_image), truth.repeat(2, 0)).error < 0.06


def test_binary_image_at_double_resolution_gives_same_labels(method):
    train_sample = samples.noisy_pair(0)
    image = samples.noisy_pair(1).image
    operator = train(train_sample.image, train_sample.strokes, spacing=(1, 1), method=method)
    predicted = operator.predict(image.repeat(2, 0).repeat(2, 1), spacing=(0.5, 0.5))
    assert np.mean(predicted[::2, ::2] == operator.predict(image)) > 0.97


def test_spacing_without_unit_warns_and_extreme_spacing_raises(scene):
    image = scene.image
    operator = train(Image(image, "YX", (0.5, 0.5), "micrometer"), scene.strokes)
    expected = operator.predict(image)
    np.testing.assert_array_equal(operator.predict(Image(image, "YX", (510, 510), "nanometer")), expected)
    with pytest.warns(UserWarning, match="0.5 × 0.5 micrometer, and this image has 2 × 2. Without a unit"):
        np.testing.assert_array_equal(operator.predict(Image(image, "YX", (2, 2))), expected)
    with pytest.raises(ValueError, match=r"352 × 352 micrometer.*check its calibration"):
        operator.predict(image, spacing=(352, 352))


@pytest.mark.parametrize("spacing", [(0.4, 0.4), (1.3, 0.7)])
@pytest.mark.slow
def test_resampled_result_is_independent_of_tiles_regions_and_chunks(operator, spacing, monkeypatch):
    """The image spans several illumination blocks, and has padding, shading, uneven noise and a NaN."""
    operator = operator.replace_fields(spacing=(1, 1))
    rng = np.random.default_rng(0)
    height = round(850 / spacing[0])
    width = round(900 / spacing[1])
    image = resize(make_blobs((850, 900))[0] + 300.0, (height, width)) * np.linspace(0.5, 1, width)
    image[: height // 2] += rng.normal(0, 50, (height // 2, width))
    image[:, :70] = 0
    image[300, 400] = np.nan
    options = {"spacing": spacing, "report": lambda message: None}
    expected = operator.predict_proba(image, threads=1, **options)
    np.testing.assert_array_equal(expected.any(axis=-1), np.isfinite(image))

    monkeypatch.setattr(predictor, "MAX_TILE_PIXELS", 400_000)
    monkeypatch.setattr(resampling_module, "MAX_STRIP_PIXELS", 300_000)
    np.testing.assert_array_equal(operator.predict_proba(image, threads=4, **options), expected)
    np.testing.assert_array_equal(operator.predict_proba(da.from_array(image, 333), **options).compute(), expected)
    corners = rng.integers(0, (height, width), (6, 2))
    corners[1::2, 1] //= 20  # move every second region to the padding on the left
    for y, x in corners:
        region = np.s_[y : y + 50, x : x + 90]
        np.testing.assert_array_equal(operator.predict_proba(image, region=region, **options), expected[region])
    explanation = operator.explain(Image(image, "YX", spacing), (99, 199))
    assert explanation.probabilities.tolist() == expected[99, 199].tolist()
