"""Example objects that are isolated, or of an unusual size, must not worsen the splitting of the others."""

import numpy as np
import pytest

from napari_woperator.compute import Image, train
from napari_woperator.compute.objects.fit.instance_annotations import extract_instance_annotations
from napari_woperator.compute.objects.fit.population import estimate_object_sizes, split_population
from napari_woperator.compute.objects.fit.pseudo_annotations import (
    SUFFICIENT_COUNT,
    SUFFICIENT_TOUCHING_COUNT,
    find_isolated_objects,
    find_touching_objects,
)
from napari_woperator.compute.objects.scores import create_mask_scores
from napari_woperator.compute.objects.splitting.height_map import HeightMap
from napari_woperator.compute.objects.splitting.parameters import STROKE_WATERSHED_PARAMETERS
from tests.benchmarks.object_accuracy import compute_f1
from tests.benchmarks.object_tasks import SceneSpec, simulate_scene
from tests.scenes import count_matches, draw_ball_strokes, render_fluorescence

PAIR_COUNT = 15


def draw_ellipse_pairs(isolated_count, semi_axes, offset, seed=0):
    """Return ids for `isolated_count` (a multiple of 5) ellipses, followed by `PAIR_COUNT` pairs side by side.

    The centres of a pair are `2 * offset` pixels apart along the short axis.
    """
    cell_count = isolated_count + PAIR_COUNT
    y, x = np.indices((10 * cell_count, 250))
    cells = y // 50 * 5 + x // 50
    angles = np.random.default_rng(seed).uniform(0, np.pi, cell_count)[cells]
    along = (x % 50 - 25) * np.cos(angles) + (y % 50 - 25) * np.sin(angles)
    across = (y % 50 - 25) * np.cos(angles) - (x % 50 - 25) * np.sin(angles)
    mask = np.hypot(along / semi_axes[0], (np.abs(across) - offset) / semi_axes[1]) < 1
    is_partner = across >= 0
    return np.where(mask & ~(is_partner & (cells < isolated_count)), 1 + cells + PAIR_COUNT * is_partner, 0)


def split_mask(mask, examples):
    annotations = extract_instance_annotations([Image(mask, "YX")], [mask], [examples])
    scores = np.asarray(create_mask_scores(mask[None], 1))
    height_map = HeightMap(STROKE_WATERSHED_PARAMETERS, (np.inf, 1.0, 1.0), (1.0, 1.0, 1.0))
    return split_population(annotations, lambda _index, _frame, box: scores[box], [height_map], [(1, *mask.shape)])


def find_in_mask(mask, examples):
    _, sizes = np.unique_counts(examples[examples > 0])
    return find_touching_objects(split_mask(mask, examples), sizes)


@pytest.mark.parametrize(
    ("example_count", "semi_axes", "offset"),
    [(5, (14, 9), 7.2), (30, (14, 9), 7.2), (5, (12, 4), 4)],
    ids=["few examples", "many examples", "thin objects"],
)
def test_pairs_are_split_after_training_on_isolated_examples(example_count, semi_axes, offset):
    truth = draw_ellipse_pairs(example_count, semi_axes, offset, seed=1)
    examples = np.where(truth <= example_count, truth, 0)
    labels = np.where(examples > 0, 2, draw_ball_strokes(truth))
    operator = train(render_fluorescence(600 * (truth > 0)), labels, objects=examples)
    expected = draw_ellipse_pairs(0, semi_axes, offset, seed=10)
    actual = operator.predict_objects(render_fluorescence(600 * (expected > 0), seed=1), 2)
    assert count_matches(actual, expected) == 2 * PAIR_COUNT


def test_pseudo_annotations_are_touching_objects_in_image_coordinates():
    truth = np.pad(draw_ellipse_pairs(10, (10, 10), 9), ((900, 0), (800, 0)))
    found = find_in_mask(truth > 0, np.where(truth <= 3, truth, 0))
    assert len(found) == SUFFICIENT_TOUCHING_COUNT
    for annotation in found:
        ids, counts = np.unique_counts(truth[tuple(annotation.coordinates[1:])])
        assert ids[counts.argmax()] > 10
        assert counts.max() > 0.9 * counts.sum()


def test_lobes_of_objects_like_the_examples_are_not_pseudo_annotations():
    truth = draw_ellipse_pairs(0, (10, 10), 9)
    assert not find_in_mask(truth > 0, np.isin(truth, [1, 1 + PAIR_COUNT]).astype(np.uint8))


def test_touching_examples_reduce_the_number_of_pseudo_annotations():
    truth = draw_ellipse_pairs(0, (10, 10), 9)
    found = find_in_mask(truth > 0, np.where(truth <= 5, truth, 0))
    assert len(found) == SUFFICIENT_TOUCHING_COUNT - 5
    assert all(np.median(truth[tuple(annotation.coordinates[1:])]) > 5 for annotation in found)


@pytest.mark.parametrize("example_ids", [[1], [1, 1 + PAIR_COUNT]], ids=["one lobe", "both lobes"])
def test_population_has_the_size_of_what_the_examples_count_as_one_object(example_ids):
    truth = draw_ellipse_pairs(0, (10, 10), 9)
    example = np.isin(truth, example_ids)
    sizes = estimate_object_sizes(split_mask(truth > 0, example.astype(np.uint8)))
    assert len(sizes) == 2 * PAIR_COUNT
    assert np.median(sizes) == pytest.approx(example.sum(), rel=0.1)


def test_isolated_pseudo_annotations_span_the_sizes_and_avoid_examples_and_contacts():
    small, large = (draw_ellipse_pairs(10, (radius, radius), 0.9 * radius) for radius in (6, 11))
    truth = np.hstack([small, np.where(large > 0, large + 100, 0)])
    found = find_isolated_objects(split_mask(truth > 0, (truth == 1).astype(np.uint8)), annotation_count=1)
    found_ids = {int(truth[tuple(annotation.coordinates[1:])].max()) for annotation in found}
    assert len(found_ids) <= SUFFICIENT_COUNT - 1
    assert found_ids <= {*range(2, 11), *range(101, 111)}
    assert min(found_ids) < 100 < max(found_ids)


@pytest.mark.parametrize("seed", [1, 3])
def test_the_three_smallest_objects_as_examples_do_not_split_the_large_ones(seed):
    spec = SceneSpec(450, radius=8, log_radius_deviation=0.6, aspect_ratio=2, max_bend=1, texture_contrast=0.15)
    rng = np.random.default_rng(seed)
    image, truth = simulate_scene(spec, rng)
    test_image, expected = simulate_scene(spec, rng)
    ids, sizes = np.unique_counts(truth[truth > 0])
    examples = truth * np.isin(truth, ids[np.argsort(sizes)[:3]])
    labels = np.where(examples > 0, 2, draw_ball_strokes(truth))
    # One training seed changes the F1 of these few objects by up to 0.1.
    operators = [train(image, labels, objects=examples, seed=training_seed) for training_seed in range(3)]
    assert compute_f1([operator.predict_objects(test_image, 2) for operator in operators], [expected] * 3) > 0.85
