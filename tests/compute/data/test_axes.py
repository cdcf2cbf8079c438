import numpy as np
import pytest

from napari_woperator.compute import evaluate, infer_axes, train
from tests.scenes import draw_row_strokes, make_blobs


@pytest.mark.parametrize(
    ("image_shape", "labels_shape", "expected"),
    [
        ((9, 8), (9, 8), "YX"),
        ((3, 9, 8), (3, 9, 8), "ZYX"),
        ((3, 9, 8), (9, 8), "CYX"),
        ((9, 8, 4), (9, 8), "YXS"),
        ((9, 8, 5), (9, 8), "YXC"),
        ((6, 2, 9, 8), (6, 9, 8), "ZCYX"),
    ],
)
def test_infer_axes_from_shapes(image_shape, labels_shape, expected):
    assert infer_axes(image_shape, labels_shape) == expected


@pytest.mark.parametrize(("image_shape", "labels_shape"), [((2, 2, 9, 8), (2, 9, 8)), ((4, 5, 9, 8), (4, 5, 9, 8))])
def test_infer_axes_rejects_ambiguous_shapes(image_shape, labels_shape):
    with pytest.raises(ValueError, match="Name the axes"):
        infer_axes(image_shape, labels_shape)


def test_2d_operator_requires_axes_for_stack(scene, operator):
    stack = np.stack([scene.image] * 3)
    with pytest.raises(ValueError, match="Name its axes"):
        operator.predict(stack)
    with pytest.raises(ValueError, match="1 channel; the image has 3"):
        operator.predict(stack, axes="CYX")
    assert operator.predict(stack, axes="ZYX").shape == stack.shape


def test_greyscale_stored_as_rgb_or_single_channel_gives_same_labels(scene, method, operator):
    image = scene.image
    expected = operator.predict(image)
    rgba = np.dstack([image, image, image, np.full_like(image, 255)])
    for variant in (rgba, rgba[..., :3], image[None]):
        np.testing.assert_array_equal(operator.predict(variant), expected)
        np.testing.assert_array_equal(train(variant, scene.strokes, method=method).predict(image), expected)
    with pytest.raises(ValueError, match="1 channel; the image has 3"):
        operator.predict(np.dstack([image, image, ~image]))


def test_rgb_operator_uses_colour_and_ignores_alpha(scene, method):
    image, strokes, truth = scene
    rgb = np.dstack([image, np.full_like(image, 90), ~image])
    operator = train(rgb, strokes, method=method)
    assert evaluate(operator.predict(rgb), truth).mean_iou > 0.9
    np.testing.assert_array_equal(operator.predict(np.dstack([rgb, image])), operator.predict(rgb))
    with pytest.raises(ValueError, match="3 channels; the image has 1"):
        operator.predict(image)


def test_train_selects_informative_channel(scene, method):
    image, strokes, truth = scene
    channels = np.random.default_rng(0).integers(0, 255, (8, *image.shape), np.uint8)
    channels[5] = image
    operator = train(channels, strokes, method=method)
    assert evaluate(operator.predict(channels), truth).mean_iou > 0.9
    first_window = next(window for window in operator.windows if window.level == 1)
    assert max(first_window.points, key=lambda point: point.gain).channel == 5


def test_result_is_independent_of_axis_order(method):
    image, truth = make_blobs((2, 5, 60, 70), sigma=(0, 2, 5, 5))
    data = np.stack([image, ~image], axis=1)
    strokes = draw_row_strokes(truth)
    expected = train(data, strokes, axes="TCZYX", method=method).predict_proba(data)
    transposed = data.transpose(4, 2, 0, 3, 1)
    operator = train(transposed, strokes.transpose(3, 1, 0, 2), axes="XZTYC", method=method)
    np.testing.assert_array_equal(operator.predict_proba(transposed), expected.transpose(3, 1, 0, 2, 4))


def make_stack_labelled_by_next_slice(seed):
    image, truth = make_blobs((8, 64, 64), seed, sigma=(0, 4, 4))
    return image[:-1], np.concatenate([truth[1:-1], np.zeros_like(truth[:1])])


def test_windows_span_slices_unless_per_slice(method):
    if method.name == "single-window":
        method = method.model_copy(update={"mode_filters": ()})  # they would mix the independent slices
    train_image, train_labels = make_stack_labelled_by_next_slice(0)
    image, truth = make_stack_labelled_by_next_slice(1)
    operator_3d = train(train_image, train_labels, method=method)
    operator_2d = train(train_image, train_labels, method=method.model_copy(update={"per_slice": True}))
    # The image is slightly blurred along Z, so even the 2D operator is better than random.
    assert evaluate(operator_3d.predict(image), truth).error < 0.08
    assert evaluate(operator_2d.predict(image), truth).error > 0.15
    assert operator_2d.reach[0] == 0
    with pytest.raises(ValueError, match="looks across Z"):
        operator_3d.predict(image[0], axes="YX")


def test_windows_adapt_to_z_spacing_with_one_labelled_slice(method):
    image, truth = make_blobs((9, 96, 96), sigma=(2, 5, 5))
    strokes = np.zeros_like(truth)
    strokes[4] = draw_row_strokes(truth[4], 8)
    isotropic = train(image, strokes, method=method, spacing=(1, 1, 1))
    anisotropic = train(image, strokes, method=method, spacing=(100, 1, 1))
    assert isotropic.model.halo[0] > 0
    assert anisotropic.model.halo[0] == anisotropic.reach[0] == 0
    assert evaluate(isotropic.predict(image), truth).error < 0.06


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (33, 1), (2, 3)])
def test_predict_accepts_tiny_images(operator, shape):
    predicted = operator.predict(np.random.default_rng(0).integers(0, 255, shape, np.uint8))
    assert predicted.shape == shape
    assert np.isin(predicted, operator.classes).all()
