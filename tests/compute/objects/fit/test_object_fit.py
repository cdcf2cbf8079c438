"""What training derives from strokes and example objects for instance splitting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure

from napari_woperator.compute import Image, train
from napari_woperator.compute.objects.fit.connected_components import label_strokes, measure_components
from napari_woperator.compute.objects.fit.instance_annotations import extract_instance_annotations
from napari_woperator.compute.objects.fit.marked_objects import get_sufficient_value, limit_threshold
from napari_woperator.compute.objects.fit.seed_labels import create_seed_labels
from tests.scenes import draw_ball_strokes, render_fluorescence


def draw_disc_grid(radii):
    """Return object ids for discs with these (row, column) `radii`, on a grid with a pitch of 40 pixels."""
    y, x = np.indices(np.multiply(radii.shape, 40))
    mask = np.hypot(y % 40 - 20, x % 40 - 20) < radii[y // 40, x // 40]
    return mask * (y // 40 * radii.shape[1] + x // 40 + 1)


@given(st.integers(0, 10**6))
def test_stroke_ids_match_connected_components_in_each_slice(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, (2, *rng.integers(1, 12, 2)), p=[0.5, 0.3, 0.2]).astype(np.uint8)
    labels[0, 0, 0] = 1
    coordinates = rng.permutation(np.argwhere(labels)).T
    positions = np.pad(coordinates, ((2, 0), (0, 0)))
    actual = label_strokes(positions, labels[tuple(coordinates)] - 1)
    expected = np.stack([measure.label(plane) + 1000 * z for z, plane in enumerate(labels)])[tuple(coordinates)]
    assert len(set(actual)) == len(set(expected)) == len(set(zip(actual, expected, strict=True)))


@given(st.integers(0, 10**6), st.sampled_from([2.0, np.inf]))
def test_component_measurements_match_scikit_image_below_the_limit(seed, max_log_odds):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet([1, 1, 2], rng.integers(1, [4, 12, 12])).astype(np.float32)
    classes = probabilities.argmax(axis=-1)
    _, second_best, best = np.sort(probabilities.reshape(-1, 3)).T
    targets = np.where(rng.random(classes.size) < 0.8, classes.ravel(), 0).astype(np.uint8)
    ids = measure.label(classes + 1, connectivity=1).ravel()
    expected_counts = np.bincount(ids)[ids] * (targets == classes.ravel())
    expected_totals = np.bincount(ids, np.log(best / second_best))[ids] * (targets == classes.ravel())

    pixel_counts, totals = measure_components(
        probabilities, np.indices(classes.shape).reshape(3, -1), targets, max_log_odds
    )

    is_complete = expected_totals < max_log_odds
    np.testing.assert_array_equal(pixel_counts[is_complete], expected_counts[is_complete])
    np.testing.assert_allclose(totals.clip(max=max_log_odds), expected_totals.clip(max=max_log_odds), atol=1e-4)
    assert (pixel_counts <= expected_counts).all()


@given(st.lists(st.floats(0, 2000), min_size=1, max_size=4))
def test_clipping_at_the_sufficient_value_preserves_the_threshold(values):
    clipped = np.minimum(values, get_sufficient_value(80))
    assert limit_threshold(80, clipped) == limit_threshold(80, np.array(values))


@pytest.mark.parametrize(
    ("example_count", "has_stroke_on_debris", "expected_count"), [(24, False, 24), (24, True, 30), (2, False, 30)]
)
def test_many_examples_remove_much_smaller_objects_unless_a_stroke_marks_one(
    example_count, has_stroke_on_debris, expected_count
):
    truth = draw_disc_grid(np.repeat([[15], [15], [15], [15], [5]], 6, axis=1))
    examples = np.where(truth <= example_count, truth, 0)
    labels = np.where(examples > 0, 2, draw_ball_strokes(truth) * (truth <= 24))
    if has_stroke_on_debris:
        labels[179:182, 19:22] = 2
    operator = train(render_fluorescence(600 * (truth > 0)), labels, objects=examples)
    assert operator.predict_objects(render_fluorescence(600 * (truth > 0), seed=1), 2).max() == expected_count


def test_seed_of_an_unusually_wide_object_has_the_margin_of_the_others():
    objects = draw_disc_grid(np.array([[6, 6, 18]]))
    image = Image(objects, "YX")
    annotations = extract_instance_annotations([image], [objects > 0], [objects])
    labels = create_seed_labels(annotations, image, (np.inf, 1, 1))
    y, x = labels.indices[:, labels.ids == 2]
    depths = ndimage.distance_transform_edt(objects)[y, x]
    assert depths[x > 80].min() == pytest.approx(depths[x < 40].min(), abs=0.5)
