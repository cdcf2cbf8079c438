"""Object and summary tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import regionprops_table

from napari_woperator.compute import Image, InputError, measure_objects, summarise
from napari_woperator.compute.objects.measurement import measurements

# The name that scikit-image has for each column.
COMMON_PROPERTIES = {
    "object": "label",
    "pixels": "num_pixels",
    "diameter": "equivalent_diameter_area",
    "length": "axis_major_length",
    "mean_intensity": "intensity_mean",
}
PROPERTIES_BY_NDIM = {
    2: {"area": "area", "width": "axis_minor_length", "eccentricity": "eccentricity", "perimeter": "perimeter"},
    3: {"volume": "area"},
}


def make_rectangles(second_id=2):
    """Return object 1, of 16 pixels and on the border, and object `second_id`, of 40 pixels."""
    objects = np.zeros((20, 30), np.uint32)
    objects[:4, :4] = 1
    objects[10:14, 10:20] = second_id
    return objects


@given(
    st.integers(0, 10**6), st.sampled_from([(1, 1), (0.3, 0.3), (2, 0.5, 0.4)]), st.tuples(*[st.integers(3, 50)] * 3)
)
def test_measurements_match_regionprops_in_any_tiling(force_tile_shape, seed, spacing, tile_shape):
    rng = np.random.default_rng(seed)
    ndim = len(spacing)
    shape = (6, 30, 41)[-ndim:]
    fields = ndimage.gaussian_filter(rng.normal(size=(5, *shape)), (0, *[rng.uniform(0.5, 3)] * ndim))
    objects = fields.argmax(axis=0) * 3
    pixels = rng.integers(0, 2**16, shape, np.uint16)
    with force_tile_shape(tile_shape):
        actual = measure_objects(objects, Image(pixels, "ZYX"[-ndim:], spacing, "um"))

    properties = COMMON_PROPERTIES | PROPERTIES_BY_NDIM[ndim]
    expected = regionprops_table(objects, pixels, [*properties.values(), "centroid"], spacing=spacing)
    centroid_properties = {axis: f"centroid-{index}" for index, axis in enumerate("zyx"[-ndim:])}
    for column, property_name in (properties | centroid_properties).items():
        np.testing.assert_allclose(actual[column], expected[property_name], rtol=1e-6, atol=1e-6, err_msg=column)
    assert actual["total_intensity"].tolist() == ndimage.sum_labels(pixels, objects, actual["object"]).tolist()


@pytest.mark.parametrize(
    ("axes", "shape", "expected"),
    [
        (
            "YX",
            (4, 5),
            "frame object pixels area unit x y diameter length width eccentricity perimeter circularity on_border "
            "mean_intensity total_intensity",
        ),
        (
            "CZYX",
            (2, 3, 4, 5),
            "frame object pixels volume unit x y z diameter length width on_border "
            "mean_intensity_1 total_intensity_1 mean_intensity_2 total_intensity_2",
        ),
    ],
)
@pytest.mark.parametrize("object_id", [0, 1])
def test_table_has_the_same_columns_with_and_without_objects(axes, shape, expected, object_id):
    image = Image(np.ones(shape), axes)
    assert list(measure_objects(np.full(image.label_shape, object_id), image)) == expected.split()


@pytest.mark.parametrize(
    ("spacing", "unit", "expected_area", "expected_unit"),
    [(None, None, 40, "px"), ((2, 2), None, 40, "px"), ((2, 2), "um", 160, "µm²"), ((500, 500), "nm", 10, "µm²")],
)
def test_area_is_in_micrometers_if_the_pixel_size_is_known(spacing, unit, expected_area, expected_unit):
    table = measure_objects(make_rectangles(second_id=2**31), Image(make_rectangles(), "YX", spacing, unit))
    assert table["area"][1] == expected_area
    assert table["unit"][1] == expected_unit
    assert table["on_border"].tolist() == [True, False]
    assert table["object"].tolist() == [1, 2**31]


def test_each_frame_and_named_channel_is_measured(monkeypatch):
    monkeypatch.setattr(measurements, "_FRAMES_PER_BATCH", 1)
    pixels = np.arange(1, 5).reshape(2, 2, 1, 1) * np.ones((20, 30))
    image = Image(pixels, "TCYX", channel_names=("DAPI", "GFP"))
    table = measure_objects(np.stack([make_rectangles()] * 2), image)
    assert table["frame"].tolist() == [0, 0, 1, 1]
    assert table["mean_intensity_DAPI"].tolist() == [1, 1, 3, 3]
    assert table["total_intensity_GFP"].tolist() == [32, 80, 64, 160]


def test_region_selects_pixels_for_the_summary_and_objects_by_majority():
    image = Image(np.zeros((2, 20, 30)), "TYX")
    region = np.zeros((20, 30), bool)
    region[:, 2:16] = True
    labels = np.stack([make_rectangles(), np.zeros((20, 30), np.uint32)])
    assert measure_objects(labels, image, within=region)["pixels"].tolist() == [40]
    summary = summarise(labels, image, {1: "a", 2: "b"}, within=region)
    assert summary["pixels"].tolist() == [8, 24, 0, 0]
    assert summary["fraction"].tolist() == [8 / 280, 24 / 280, 0, 0]
    with pytest.raises(InputError, match="The region has shape"):
        summarise(labels, image, {1: "a"}, within=region[1:])


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (np.ones((4, 6), int), r"label shape \(4, 5\), got \(4, 6\)"),
        (np.ones((4, 5)), "integer or boolean dtype, got float64"),
        (np.full((4, 5), -3), "negative, got -3"),
    ],
)
def test_invalid_objects_raise_input_error(objects, message):
    with pytest.raises(InputError, match=message):
        measure_objects(objects, Image(np.ones((4, 5)), "YX"))
