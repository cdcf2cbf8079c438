"""From masks, scores and images to object ids."""

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import draw

from napari_woperator.compute import Cancelled, Image, InputError, SparseLabels, load, train
from napari_woperator.compute.objects.scores import CLASS_SCORE, STEPS_PER_NAT, create_mask_scores
from napari_woperator.compute.objects.splitting import labelling
from napari_woperator.compute.objects.splitting.height_map import HeightMap
from napari_woperator.compute.objects.splitting.parameters import CONNECTED_COMPONENTS, STROKE_WATERSHED_PARAMETERS
from tests.scenes import count_matches, draw_ball_strokes, make_balls

SEEDS = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def stroke_operator():
    image, truth = make_balls()
    return train(image, draw_ball_strokes(truth), spacing=(0.5, 0.5))


@pytest.fixture(scope="module")
def instance_operator():
    """An operator for which every second ball is an example object."""
    image, truth = make_balls()
    return train(image, np.where(truth > 0, 2, draw_ball_strokes(truth)), objects=np.where(truth % 2, truth, 0))


def label_scores(scores, parameters):
    objects = np.empty(scores.shape[:-1], np.uint32)
    z_spacing = 1.0 if objects.ndim == 3 else np.inf
    height_map = HeightMap(parameters, (z_spacing, 1.0, 1.0), (1.0, 1.0, 1.0))
    labelling.label_objects(scores, "ZYX"[-objects.ndim :], height_map, objects, 2, lambda _: None)
    return objects


def label_mask(mask, parameters):
    return label_scores(create_mask_scores(mask, 1), parameters)


def make_random_mask(seed, ndim):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 14 if ndim == 3 else 60, ndim)
    return ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 3)) > 0


def test_touching_discs_are_split_and_a_long_bent_object_is_not():
    mask = np.zeros((96, 140), bool)
    for x in (20, 37):
        mask[draw.disk((20, x), 10)] = True
    for x in range(10, 130):
        mask[draw.disk((70 + 10 * np.sin(x / 12), x), 5 + 0.6 * np.sin(x / 5))] = True
    assert label_mask(mask, CONNECTED_COMPONENTS).max() == 2
    actual = label_mask(mask, STROKE_WATERSHED_PARAMETERS)
    assert actual.max() == 3
    assert actual[20, 20] != actual[20, 37]
    np.testing.assert_array_equal(actual > 0, mask)


@given(SEEDS, st.sampled_from([2, 3]))
def test_connected_components_match_scipy(seed, ndim):
    mask = make_random_mask(seed, ndim)
    actual = label_mask(mask, CONNECTED_COMPONENTS)
    expected, component_count = ndimage.label(mask)
    assert actual.max() == component_count == len(set(zip(actual[mask], expected[mask], strict=True)))
    np.testing.assert_array_equal(actual > 0, mask)


@given(SEEDS, st.sampled_from([2, 3]), st.tuples(*[st.integers(3, 20)] * 3), st.booleans())
def test_objects_do_not_depend_on_tiling(force_tile_shape, seed, ndim, tile_shape, has_random_scores):
    mask = make_random_mask(seed, ndim)
    changes = {"min_fragment_size": 4, "uses_shape": seed % 4 > 0, "min_depth": 0.03}
    if seed % 3 == 0:
        changes["merge_model"] = None
    if has_random_scores:
        scores = np.random.default_rng(seed).integers(1, 200, (*mask.shape, 2), np.uint8) * mask[..., None]
        changes["seed_weight"] = 0.3
    else:
        scores = create_mask_scores(mask, 1)
    parameters = STROKE_WATERSHED_PARAMETERS.model_copy(update=changes)
    with force_tile_shape((99, 99, 99)):
        expected = label_scores(scores, parameters)
    with force_tile_shape(tile_shape):
        actual = label_scores(scores, parameters)
    np.testing.assert_array_equal(actual, expected)


def test_class_score_is_the_log_odds_of_the_predicted_class(stroke_operator):
    image = Image(make_balls(seed=1)[0], "YX")
    class_scores = stroke_operator.predict_object_scores(image, 2, report=print)[..., CLASS_SCORE]
    probabilities = stroke_operator.predict_proba(image, report=print)
    mask = stroke_operator.predict(image, report=print) == 2
    np.testing.assert_array_equal(class_scores > 0, mask)
    expected = 1 + STEPS_PER_NAT * np.log(probabilities[..., 1] / probabilities[..., 0].clip(1e-7))[mask]
    np.testing.assert_allclose(class_scores[mask], expected.clip(1, 255), atol=1.01)


@pytest.mark.parametrize("fixture_name", ["stroke_operator", "instance_operator"])
def test_touching_balls_are_split_before_and_after_saving(fixture_name, request, tmp_path):
    operator = request.getfixturevalue(fixture_name).with_filters(2, min_size=5)
    pixels, truth = make_balls(seed=1)
    image = Image(pixels, "YX", operator.spacing, operator.unit)
    objects = operator.predict_objects(image, 2)
    _, component_count = ndimage.label(truth)
    assert count_matches(objects, truth) == truth.max() == objects.max() > component_count

    operator.save(tmp_path / "a.wop")
    loaded = load(tmp_path / "a.wop")
    assert loaded.digest == operator.digest
    assert loaded.filters == operator.filters
    np.testing.assert_array_equal(loaded.predict_objects(image, 2), objects)


def test_example_objects_that_are_pairs_prevent_splitting():
    train_image, train_truth = make_balls((200, 240))
    test_image, test_truth = make_balls((200, 240), seed=1)
    pairs, _ = ndimage.label(train_truth)
    expected, expected_count = ndimage.label(test_truth)
    labels = np.where(train_truth > 0, 2, draw_ball_strokes(train_truth))
    operator = train(train_image, labels, objects=SparseLabels.of(pairs))
    assert count_matches(operator.predict_objects(test_image, 2), expected) == expected_count


def test_example_object_without_a_label_raises_input_error():
    image, truth = make_balls()
    with pytest.raises(InputError, match="no label under it"):
        train(image, np.where(truth == 1, 0, draw_ball_strokes(truth)), objects=truth)


@pytest.mark.parametrize("has_example_objects", [False, True])
def test_touching_balls_are_split_in_3d(has_example_objects):
    train_image, train_truth = make_balls((24, 56, 80), 0, radius=6)
    test_image, test_truth = make_balls((24, 56, 80), 1, radius=6)
    if has_example_objects:
        operator = train(train_image, (train_truth > 0) + 1, axes="ZYX", objects=train_truth)
    else:
        operator = train(train_image, draw_ball_strokes(train_truth), axes="ZYX")
    actual = operator.predict_objects(test_image, 2)
    assert count_matches(actual, test_truth) == test_truth.max() == actual.max()


def test_rough_bent_tube_is_one_object_in_3d():
    z, y, x = np.indices((30, 50, 120))
    roughness = 5 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=z.shape), 2)
    tube = np.hypot(z - 15 - 4 * np.cos(x / 17), y - 25 - 10 * np.sin(x / 14)) < 5 + roughness
    assert label_mask(tube, STROKE_WATERSHED_PARAMETERS).max() == 1


def test_ids_continue_across_frames_in_memory_and_on_disk(instance_operator, force_tile_shape, monkeypatch):
    movie = np.stack([make_balls(seed=seed)[0] for seed in range(3)])
    expected = []
    id_offset = 0
    for frame in movie:
        objects = instance_operator.predict_objects(frame, 2)
        expected.append(np.where(objects, objects + id_offset, 0))
        id_offset += objects.max()
    np.testing.assert_array_equal(instance_operator.predict_objects(movie, 2, axes="TYX"), expected)

    monkeypatch.setattr("napari_woperator.compute.runtime.memory_limits.MAX_UNCOMPRESSED_PIXEL_COUNT", 100)
    out = zarr.create_array({}, shape=movie.shape, chunks=(2, 64, 64), dtype=np.uint32)
    with force_tile_shape((1, 50, 70)):
        instance_operator.predict_objects(da.from_array(movie, chunks=40), 2, axes="TYX", out=out)
    np.testing.assert_array_equal(out[:], expected)


@pytest.mark.parametrize("cancel_fraction", [0, 0.75])
def test_progress_callback_cancels_predict_objects(instance_operator, cancel_fraction):
    def check_cancelled(fraction):
        if fraction >= cancel_fraction:
            raise Cancelled

    with pytest.raises(Cancelled):
        instance_operator.predict_objects(make_balls()[0], 2, progress=check_cancelled)


@pytest.mark.parametrize("tile_shape", [(1, 99, 99), (1, 7, 9)])
@pytest.mark.parametrize(
    ("filters", "expected_pixel_counts"),
    [
        ({}, [20, 84, 40]),
        ({"min_size": 10}, [84, 40]),
        ({"min_size": 10.1}, [84]),
        ({"max_size": 10}, [20, 40]),
        ({"drop_border": True}, [84, 40]),
        ({"fill_holes": True}, [20, 100, 40]),
        ({"fill_holes": True, "min_size": 25}, [100]),
    ],
)
def test_filters_use_physical_units(stroke_operator, force_tile_shape, filters, expected_pixel_counts, tile_shape):
    mask = np.zeros((40, 40), np.uint8)
    mask[:4, :5] = 1
    mask[10:20, 10:20] = 1
    mask[13:17, 13:17] = 0
    mask[30:35, 5:13] = 1
    operator = stroke_operator.replace_fields(unit="micrometer").with_filters(2, split=False, **filters)
    with force_tile_shape(tile_shape):
        objects = operator.extract_objects(create_mask_scores(mask, 1), Image(mask, "YX", (500, 500), "nm"), 2)
    assert np.bincount(objects.ravel())[1:].tolist() == expected_pixel_counts
