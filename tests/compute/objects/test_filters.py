"""Setting object filters, and the unit of their sizes."""

import math

import numpy as np
import pytest

from napari_woperator.compute import Image, InputError, Multiscale, ObjectFilters, measure_objects, train
from napari_woperator.compute.objects.scores import create_mask_scores
from tests.scenes import draw_ball_strokes, make_balls


@pytest.fixture(scope="module")
def operator():
    image, truth = make_balls()
    trained = train(Image(image, "YX", (0.5, 0.5), "um"), draw_ball_strokes(truth), method=Multiscale(capacity=0.1))
    return trained.with_filters(2, split=False)


def create_mask(axes):
    mask = np.zeros((7, 30, 30), np.uint8)
    mask[1:6, 5:16, 5:18] = 1
    return mask if "Z" in axes else mask[3]


def find_objects(operator, image, **filters):
    return operator.with_filters(2, **filters).extract_objects(create_mask_scores(image.data, 1), image, 2)


@pytest.mark.parametrize(
    ("axes", "spacing", "unit"),
    [("YX", (0.3, 0.7), "um"), ("YX", (31.7, 31.7), "nm"), ("ZYX", (2, 0.5, 0.5), "um"), ("ZYX", (9, 33, 33), "nm")],
)
def test_size_limits_agree_with_the_table(operator, axes, spacing, unit):
    image = Image(create_mask(axes), axes, spacing, unit)
    table = measure_objects(image.data, image)
    size = float(f"{table['volume' if 'Z' in axes else 'area'][0]:.12g}")
    assert operator.get_filter_unit(image).name == table["unit"][0]
    assert find_objects(operator, image, min_size=size, max_size=size).any()
    assert not find_objects(operator, image, min_size=size * (1 + 1e-7)).any()
    assert not find_objects(operator, image, max_size=size * (1 - 1e-7)).any()


def test_image_without_a_pixel_size_uses_that_of_the_operator(operator):
    image = Image(create_mask("YX"), "YX")
    area = image.data.sum() * 0.25
    assert find_objects(operator, image, min_size=area, max_size=area).any()
    assert "0.25 µm² per pixel" in operator.get_filter_unit(image).get_warning(ObjectFilters(min_size=1))


@pytest.mark.parametrize("spacing", [None, (0.5, 0.5)])
def test_volume_limit_needs_a_slice_thickness(operator, spacing):
    image = Image(create_mask("ZYX"), "ZYX", spacing, "um")
    assert find_objects(operator, image, drop_border=True).any()
    with pytest.raises(InputError, match="pixel size along"):
        find_objects(operator, image, min_size=1)


def test_with_filters_changes_only_the_specified_settings(operator):
    changed = operator.with_filters(2, min_size=5, max_size=9).with_filters(2, drop_border=True, max_size=math.inf)
    assert changed.filters == {2: ObjectFilters(min_size=5, drop_border=True, split=False)}
    assert changed.with_filters(2, ObjectFilters(), fill_holes=True).filters == {2: ObjectFilters(fill_holes=True)}


@pytest.mark.parametrize(
    "settings", [{"min_size": 5, "max_size": 4}, {"min_size": -1}, {"max_size": math.nan}, {"minsize": 1}]
)
def test_invalid_filters_raise_input_error(operator, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        operator.with_filters(2, **settings)


def test_progress_never_decreases_while_filling_holes(operator):
    fractions = []
    operator.with_filters(2, fill_holes=True).predict_objects(make_balls()[0], 2, threads=1, progress=fractions.append)
    assert fractions == sorted(fractions)


def test_get_class_id_prefers_ids_and_then_exact_names(operator):
    with_numeric_names = operator.with_legend({1: "7", 2: "1"}, {})
    assert [with_numeric_names.get_class_id(name) for name in (1, 2, "1", 7)] == [1, 2, 2, 1]
    with_similar_names = operator.with_legend({1: "cell", 2: "Cell"}, {})
    assert [with_similar_names.get_class_id(name) for name in ("cell", "Cell")] == [1, 2]
    with pytest.raises(InputError, match="names 2 classes"):
        with_similar_names.get_class_id("CELL")
