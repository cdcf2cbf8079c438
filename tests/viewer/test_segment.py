import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from napari.utils import CyclicLabelColormap

from napari_woperator.compute import METHODS, SingleWindow, train
from napari_woperator.viewer import segment
from napari_woperator.visualisation.point_descriptions import get_point_keyword
from tests.viewer.scenes import assert_halves, get_layer_names, get_shapes_by_role, make_halves, make_strokes

COMPOSITE_TRANSFORM = {"scale": (2, 0.5), "translate": (30, -7), "rotate": 25, "shear": [0.2], "units": "um"}
AFFINE_TRANSFORM = {"affine": np.array([[0, 1.5, 4], [-2, 0, 9], [0, 0, 1]])}
OPAQUE_ALPHA = np.full((96, 96), 255, np.uint8)


@pytest.mark.slow
def test_viewer_package_does_not_import_qt():
    code = (
        "import sys, napari_woperator.viewer.files; assert not any('PyQt' in m or 'PySide' in m for m in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("method_name", METHODS)
def test_segmentation_layer_equals_compute_result(viewer, method_name):
    image = make_halves()
    strokes = make_strokes()
    method = METHODS[method_name]()
    operator = segment(viewer, viewer.add_image(image, name="a"), viewer.add_labels(strokes, name="b"), method=method)
    assert get_layer_names(viewer) == ["a", "a segmentation", "a window", "b"]
    assert viewer.layers.selection.active.name == "b"
    assert operator.method == method
    expected = train(image, strokes, method=method).predict(image)
    np.testing.assert_array_equal(viewer.layers["a segmentation"].data, expected)


def test_layers_are_updated_in_place_and_retain_custom_names(viewer):
    image_layer = viewer.add_image(make_halves())
    strokes_layer = viewer.add_labels(make_strokes())
    segment(viewer, image_layer, strokes_layer)
    layers = list(viewer.layers)
    layers[1].name = "custom"
    strokes_layer.data = make_strokes(ids=(2, 1))
    segment(viewer, image_layer, strokes_layer)
    assert list(viewer.layers) == layers
    assert_halves(viewer.layers["custom"].data, (2, 1))


@pytest.mark.parametrize(("ids", "dtype"), [((3, 7), np.uint8), ((1, 300), np.uint16), ((25, 70_000), np.int32)])
def test_class_ids_and_colours_are_preserved(viewer, ids, dtype):
    strokes_layer = viewer.add_labels(make_strokes(ids=ids, dtype=dtype))
    operator = segment(viewer, viewer.add_image(make_halves(), name="a"), strokes_layer)
    segmentation_layer = viewer.layers["a segmentation"]
    assert_halves(segmentation_layer.data, ids)
    assert set(operator.colours) == set(ids)
    for class_id in ids:
        np.testing.assert_array_equal(segmentation_layer.get_color(class_id), strokes_layer.get_color(class_id))


@pytest.mark.parametrize(
    ("labels", "layer_options", "message_pattern"),
    [
        (np.zeros((96, 96), int), {}, "no strokes"),
        (make_strokes(ids=(255, 255)), {}, "one class.*zero_is_class"),
        (make_strokes(64), {}, r"\(64, 64\).*\(96, 96\)"),
        (make_strokes(), {"scale": (2, 2)}, r"scale \(2, 2\).*scale \(1, 1\)"),
        (make_strokes(), {"translate": (0.5, 0)}, r"offset \(0.5, 0\).*offset \(0, 0\)"),
        (np.arange(96 * 96).reshape(96, 96) % 300, {}, "instance mask"),
    ],
)
def test_invalid_labels_raise_and_change_no_layer(viewer, labels, layer_options, message_pattern):
    image_layer = viewer.add_image(make_halves(), name="a")
    segment(viewer, image_layer, viewer.add_labels(make_strokes()))
    invalid_layer = viewer.add_labels(labels.astype(np.uint16), **layer_options)
    original_names = get_layer_names(viewer)
    original_segmentation = viewer.layers["a segmentation"].data
    with pytest.raises(ValueError, match=message_pattern):
        segment(viewer, image_layer, invalid_layer)
    assert get_layer_names(viewer) == original_names
    assert viewer.layers["a segmentation"].data is original_segmentation


def test_binary_mask_has_two_classes_with_zero_is_class(viewer):
    mask = np.zeros((96, 96), np.uint8)
    mask[:, 48:] = 255
    segment(viewer, viewer.add_image(make_halves(), name="a"), viewer.add_labels(mask), zero_is_class=True)
    assert_halves(viewer.layers["a segmentation"].data, (0, 255))


@pytest.mark.parametrize("transform", [COMPOSITE_TRANSFORM, AFFINE_TRANSFORM])
def test_all_layers_follow_the_transform_of_the_image(viewer, transform):
    image_layer = viewer.add_image(make_halves(), **transform)
    segment(viewer, image_layer, viewer.add_labels(make_strokes(), **transform))
    for _ in range(2):  # Before and after moving the image.
        for layer in viewer.layers:
            assert layer.units == image_layer.units
            for corner in [(0, 0), (95, 0), (0, 95)]:
                np.testing.assert_allclose(layer.data_to_world(corner), image_layer.data_to_world(corner), atol=1e-9)
        image_layer.translate = (100, 200)


def test_cropped_strokes_are_aligned_with_the_image(viewer):
    cropped_layer = viewer.add_labels(make_strokes()[20:60, 10:90], scale=(2, 2), translate=(40, 20))
    operator = segment(viewer, viewer.add_image(make_halves(), name="a", scale=(2, 2)), cropped_layer)
    padded_strokes = np.zeros((96, 96), np.uint8)
    padded_strokes[20:60, 10:90] = cropped_layer.data
    expected = train(make_halves(), padded_strokes, spacing=operator.spacing).predict(make_halves())
    np.testing.assert_array_equal(viewer.layers["a segmentation"].data, expected)


def make_rgb_halves():
    image = make_halves()
    return np.stack([image, image // 2, 255 - image], axis=-1)


@pytest.mark.parametrize(
    "data",
    [
        make_rgb_halves(),
        np.dstack([make_rgb_halves(), OPAQUE_ALPHA]),
        np.dstack([make_halves()] * 3 + [OPAQUE_ALPHA]),
        np.stack([make_halves(seed=seed) for seed in range(3)]),
        make_halves()[None],
        [make_halves(), make_halves()[::2, ::2]],
        da.from_array(make_halves(), chunks=40),
    ],
    ids=["RGB", "RGBA", "grey as RGBA", "channels first", "one plane", "multiscale", "dask"],
)
def test_supported_layer_data(viewer, data):
    segment(viewer, viewer.add_image(data, name="a"), viewer.add_labels(make_strokes(), name="b"))
    assert get_layer_names(viewer) == ["a", "a segmentation", "a window", "b"]
    assert viewer.layers["a segmentation"].data.shape == (96, 96)
    assert_halves(viewer.layers["a segmentation"].data)


def test_several_layers_are_channels(viewer):
    data = np.stack([np.random.default_rng(0).integers(100, 110, (96, 96), np.uint8), make_halves()])
    channel_layers = viewer.add_image(data, channel_axis=0, name=["a", "b"])
    operator = segment(viewer, channel_layers, viewer.add_labels(make_strokes()))
    assert operator.channel_count == 2
    np.testing.assert_array_equal(viewer.layers["a segmentation"].data, train(data, make_strokes()).predict(data))


def test_axes_of_three_planes_are_not_guessed(viewer):
    image_layer = viewer.add_image(np.stack([make_halves()] * 3), name="a")
    strokes_layer = viewer.add_labels(np.stack([make_strokes()] * 3))
    with pytest.raises(ValueError, match="Name the axes"):
        segment(viewer, image_layer, strokes_layer)
    assert segment(viewer, image_layer, strokes_layer, axes="CYX").channel_count == 3
    image_layer.axis_labels = ("time", "y", "x")
    assert segment(viewer, image_layer, strokes_layer).axes == "TYX"
    assert viewer.layers["a segmentation"].data.shape == (3, 96, 96)


def test_result_is_visible_on_each_index_of_an_inner_channel_axis(viewer):
    image_layer = viewer.add_image(np.broadcast_to(make_halves(), (2, 3, 96, 96)).copy(), name="a")
    strokes = np.zeros((2, 3, 96, 96), np.uint8)
    strokes[1, 2] = make_strokes()
    segment(viewer, image_layer, viewer.add_labels(strokes), axes="TCYX")
    assert viewer.dims.nsteps[:2] == (2, 3)
    for index in np.ndindex(2, 3):
        viewer.dims.point = (*index, 0, 0)
        assert [viewer.layers["a segmentation"].get_value((*index, 50, x), world=True) for x in (10, 85)] == [1, 2]


def test_window_layer_has_a_square_for_each_point(viewer):
    image = np.tile(make_halves(), (21, 21))
    strokes = np.zeros(image.shape, np.uint8)
    strokes[:96, :96] = make_strokes()
    operator = segment(viewer, viewer.add_image(image, name="a"), viewer.add_labels(strokes), method=SingleWindow())
    layer = viewer.layers["a window"]
    points = operator.windows[0].points
    (frame,) = get_shapes_by_role(layer, "frame")
    magnification = np.ptp(frame, axis=0)[0] / 7
    for square, point in zip(get_shapes_by_role(layer, "point"), points, strict=True):
        offset = (square.mean(axis=0) - frame.mean(axis=0)) / magnification
        np.testing.assert_allclose(np.ptp(square, axis=0) / magnification, 1, atol=1e-3)
        np.testing.assert_allclose(offset, point.offset[1:], atol=1e-3)
    expected = [[order, *point.offset[1:], point.gain] for order, point in enumerate(points, 1)]
    point_features = layer.features.query("role == 'point'")
    assert point_features[["order", "dy", "dx", "gain"]].to_numpy().tolist() == expected


def test_top_sub_windows_are_drawn_beside_the_image_without_overlap(viewer):
    operator = segment(viewer, viewer.add_image(make_halves(), name="a"), viewer.add_labels(make_strokes()))
    layer = viewer.layers["a window"]
    assert np.concatenate(layer.data)[:, 1].min() > make_halves().shape[1]
    frames = get_shapes_by_role(layer, "frame")
    squares_by_window = np.reshape(get_shapes_by_role(layer, "point"), (3, 4, 4, 2))
    assert (np.diff(np.sort(frames, axis=1)[:, [0, -1], 0].ravel()) > 0).all()
    for frame, squares, window in zip(frames, squares_by_window, operator.windows, strict=False):
        assert ((squares > frame.min(axis=0)) & (squares < frame.max(axis=0))).all()
        magnifications = np.ptp(squares, axis=1)[:, 0] / [point.size for point in window.points]
        np.testing.assert_allclose(magnifications, magnifications[0], rtol=1e-3)
    assert f"1 {get_point_keyword(operator.windows[0].points[0], operator.channel_names)}" in layer.text.values


def test_nan_pixels_give_a_warning_and_label_zero(viewer):
    image = make_halves().astype(np.float32)
    image[0, :5] = np.nan
    with pytest.warns(UserWarning, match="5 pixels"):
        segment(viewer, viewer.add_image(image, name="a", contrast_limits=(0, 255)), viewer.add_labels(make_strokes()))
    np.testing.assert_array_equal(viewer.layers["a segmentation"].data == 0, np.isnan(image))


def test_segmenting_another_image_preserves_the_colours_of_the_first(viewer):
    for name, colour in [("a", "red"), ("b", "blue")]:
        colormap = CyclicLabelColormap(colors=["transparent", colour, "white"])
        strokes_layer = viewer.add_labels(make_strokes(), colormap=colormap)
        segment(viewer, viewer.add_image(make_halves(), name=name), strokes_layer)
    assert viewer.layers["a segmentation"].get_color(1).tolist() == [1, 0, 0, 1]
    assert viewer.layers["b segmentation"].get_color(1).tolist() == [0, 0, 1, 1]
