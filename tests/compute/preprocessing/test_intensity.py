import numpy as np
import pytest

from napari_woperator import samples
from napari_woperator.compute import Multiscale, evaluate, train
from tests.scenes import draw_row_strokes, make_blobs

INTENSITY_TRANSFORMS = {
    "dimmer": lambda image: (image * 0.6).round().astype(np.uint8),
    "brighter": lambda image: image.astype(np.int16) + 40,
    "16-bit": lambda image: image.astype(np.uint16) * 257,
    "unit range": lambda image: image / np.float32(255),
    "huge offset": lambda image: image.astype(np.int64) + 10**12,
    "beyond float32": lambda image: image * 1e-50,
    "big-endian": lambda image: image.astype(">u2"),
}
BIT_DEPTH_CONVERSIONS = {
    "16-bit": lambda image: image * np.uint16(257),
    "12-bit": lambda image: image * np.uint16(16),
    "8-bit in uint16": lambda image: image.astype(np.uint16),
    "unit range": lambda image: image / 255,
    "8-bit in float32": np.float32,
}


@pytest.mark.parametrize("transform", INTENSITY_TRANSFORMS.values(), ids=INTENSITY_TRANSFORMS)
def test_labels_are_invariant_to_gain_and_offset(scene, operator, transform):
    assert np.mean(operator.predict(transform(scene.image)) == operator.predict(scene.image)) >= 0.98


@pytest.fixture(scope="module")
def texture_case():
    """An operator that is trained on the textures sample, the image of that sample, and its labels."""
    sample = samples.textures()
    operator = train(sample.image, sample.strokes)
    return operator, sample.image, operator.predict(sample.image)


@pytest.mark.parametrize("transform", INTENSITY_TRANSFORMS.values(), ids=INTENSITY_TRANSFORMS)
def test_texture_labels_are_invariant_to_gain_and_offset(texture_case, transform):
    operator, image, expected = texture_case
    assert np.mean(operator.predict(transform(image)) == expected) >= 0.98


@pytest.mark.parametrize("gain", [1, 257])
@pytest.mark.parametrize("slope", [0, 6])
def test_empty_field_is_background(operator, gain, slope):
    field = np.random.default_rng(0).normal(50, 6, (200, 200)) + np.linspace(0, slope, 200)
    assert (operator.predict((field.round() * gain).astype(np.uint16)) == 1).all()


def test_empty_field_is_background_if_background_is_minority_class():
    rng = np.random.default_rng(0)
    truth = 3 - make_blobs((200, 200), sigma=10)[1]
    image = np.where(truth == 2, rng.normal(170, 12, truth.shape), rng.normal(50, 3, truth.shape))
    operator = train(image, draw_row_strokes(truth))
    assert (operator.predict(rng.normal(50, 3, (100, 100))) == 1).all()


def test_single_small_object_is_detected(operator):
    field = np.random.default_rng(0).normal(50, 6, (400, 400))
    field[100:116, 200:216] += 120
    mask = operator.predict(field) == 2
    assert mask[103:113, 203:213].all()
    assert mask.sum() < 1.3 * 16**2


def test_2d_operator_normalises_slices_independently(scene, operator):
    stack = np.stack([scene.image, 50 + (scene.image - 50.0) / 8, scene.image])
    assert np.mean(operator.predict(stack, axes="ZYX") == scene.truth, axis=(1, 2)).min() > 0.95


def test_constant_image_is_background(operator):
    assert (operator.predict(np.full((40, 40), 200, np.uint8)) == 1).all()


def test_non_finite_pixels_get_label_0_and_are_reported(operator):
    image = make_blobs((500, 500), seed=2)[0].astype(np.float32)
    expected = operator.predict(image)
    image[5:8, 5] = np.nan
    image[20, 20] = np.inf
    image[21, 20] = -np.inf
    messages = []
    predicted = operator.predict(image, report=messages.append)
    np.testing.assert_array_equal(predicted == 0, ~np.isfinite(image))
    np.testing.assert_array_equal(predicted[250:], expected[250:])
    assert messages == ["5 pixels are NaN or infinite, and got label 0."]
    with pytest.warns(UserWarning, match="NaN"):
        assert not operator.predict_proba(image)[5, 5].any()


def test_hot_pixel_has_only_local_effect(operator):
    image = make_blobs((500, 500), seed=2)[0].astype(np.float32)
    expected = operator.predict(image)
    image[9, 9] = 3e38
    predicted = operator.predict(image)
    np.testing.assert_array_equal(predicted[250:], expected[250:])
    assert np.mean(predicted[:60, :60] == expected[:60, :60]) > 0.95


def test_train_ignores_labels_on_nan(scene, method):
    image, strokes, truth = scene
    image_with_nan = image.astype(float)
    image_with_nan[:20] = np.nan
    assert evaluate(train(image_with_nan, strokes, method=method).predict(image), truth).mean_iou > 0.9
    with pytest.raises(ValueError, match="Class 2 is labelled only on NaN"):
        train(np.where(truth == 2, np.nan, image), strokes, method=method)


def test_labels_depend_on_offset_without_normalisation(scene):
    operator = train(scene.image, scene.strokes, method=Multiscale(normalise=False))
    with pytest.warns(UserWarning, match="unlike the training images"):
        shifted_labels = operator.predict(scene.image + 120.0)
    assert np.mean(shifted_labels == 2) > np.mean(operator.predict(scene.image) == 2) + 0.05


@pytest.fixture(scope="module", params=[True, False], ids=["normalised", "not normalised"])
def tissue_case(request):
    """An operator that is trained on the 8-bit tissue sample, that sample, and its labels."""
    sample = samples.tissue()
    operator = train(sample.image, sample.strokes, method=Multiscale(normalise=request.param))
    return operator, sample, operator.predict(sample.image)


@pytest.mark.parametrize("convert", BIT_DEPTH_CONVERSIONS.values(), ids=BIT_DEPTH_CONVERSIONS)
def test_rgb_labels_are_invariant_to_bit_depth(tissue_case, convert):
    operator, sample, expected = tissue_case
    converted_image = convert(sample.image)
    assert np.mean(operator.predict(converted_image) == expected) > 0.99
    mixed_operator = train([sample.image, converted_image], [sample.strokes] * 2, method=operator.method)
    assert np.mean(mixed_operator.predict(converted_image) == mixed_operator.predict(sample.image)) > 0.99


@pytest.mark.parametrize("fill_value", [0, 65535])
def test_mosaic_padding_does_not_affect_normalisation(operator, fill_value):
    image = make_blobs((400, 400), seed=3)[0] + np.uint16(1000)
    predicted = operator.predict(np.pad(image, ((0, 90), (70, 0)), constant_values=fill_value))
    assert np.mean(predicted[:300, 170:] == operator.predict(image)[:300, 100:]) > 0.99


def test_zero_image_is_background_if_training_background_is_noiseless(scene):
    image, strokes, truth = scene
    operator = train(image * (truth == 2), strokes)
    assert (operator.predict(np.zeros_like(image)) == 1).all()
