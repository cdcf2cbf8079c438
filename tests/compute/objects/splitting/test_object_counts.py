"""Object counts in unambiguous scenes, at the default parameters."""

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import Image, load, train
from napari_woperator.compute.objects.scores import STEPS_PER_NAT, create_mask_scores
from napari_woperator.compute.objects.splitting.height_map import HeightMap
from napari_woperator.compute.objects.splitting.labelling import label_objects
from napari_woperator.compute.objects.splitting.parameters import (
    DEFAULT_WATERSHED_PARAMETERS,
    STROKE_WATERSHED_PARAMETERS,
)
from napari_woperator.samples import draw_strokes
from tests.scenes import count_matches, draw_ball_strokes, make_balls


def draw_balls(shape, centres, radii):
    grid = np.ogrid[tuple(map(slice, shape))]
    squared_distances = (
        sum((axis - value) ** 2 for axis, value in zip(grid, centre, strict=True)) for centre in centres
    )
    return np.any([values < radius**2 for values, radius in zip(squared_distances, radii, strict=True)], axis=0)


def label_scores(scores, z_spacing=np.inf, parameters=STROKE_WATERSHED_PARAMETERS):
    objects = np.empty(scores.shape[:-1], np.uint32)
    height_map = HeightMap(parameters, (z_spacing, 1.0, 1.0), (1.0, 1.0, 1.0))
    label_objects(scores, "ZYX"[-objects.ndim :], height_map, objects, 1, lambda _: None)
    return objects


def count_objects(mask, z_spacing=np.inf):
    return label_scores(create_mask_scores(mask, 1), z_spacing).max()


def encode_log_odds(log_odds):
    class_scores = np.where(log_odds > 0, 1 + STEPS_PER_NAT * log_odds, 0).astype(np.uint8)
    return np.stack([class_scores, np.zeros_like(class_scores)], axis=-1)


def simulate_spots(seed, amplitude=400):
    """Return an image of 49 diffraction-limited spots, and strokes on it."""
    rng = np.random.default_rng(seed)
    centres = 12 + 20 * np.indices((7, 7)).reshape(2, -1).T + rng.uniform(-3, 3, (49, 2))
    rows, columns = np.ogrid[:144, :144]
    spots = sum(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * 1.2**2)) for y, x in centres)
    return rng.poisson(100 + amplitude * spots).astype(np.uint16), draw_strokes((spots > 0.5).astype(np.uint8) + 1, 500)


@pytest.mark.parametrize("angle", [0, 0.4, 0.8])
@pytest.mark.parametrize(("first", "second"), [(4, 4), (6, 4), (12, 12), (30, 7), (60, 40), (150, 150), (300, 220)])
def test_touching_discs_of_any_size_are_two_objects(first, second, angle):
    centre = np.full(2, first + 3.3)
    second_centre = centre + (first + 0.84 * second) * np.array([np.sin(angle), np.cos(angle)])
    shape = np.maximum(second_centre + second, centre + first).astype(int) + 4
    assert count_objects(draw_balls(shape, [centre, second_centre], [first, second])) == 2
    assert count_objects(draw_balls(shape, [centre], [first])) == 1


@pytest.mark.parametrize(("radius", "z_spacing"), [(6, 1), (10, 3), (12, 6), (70, 5)])
@pytest.mark.parametrize("direction", [(1, 0, 0), (0.6, 0, 0.8)])
def test_touching_spheres_are_two_objects_at_any_anisotropy(radius, z_spacing, direction):
    centre = np.full(3, radius + 6.3)
    second_centre = centre + 1.85 * radius * np.array(direction)
    mask = draw_balls(second_centre.astype(int) + radius + 7, [centre, second_centre], [radius, radius])
    assert count_objects(mask[::z_spacing], z_spacing) == 2


@pytest.mark.parametrize("radius", [2, 3.5, 8, 25])
@pytest.mark.parametrize("seed", range(3))
def test_bent_rod_is_one_object(radius, seed):
    positions = np.linspace(2, 18, 300)
    centres = radius * np.column_stack([5 + 2 * np.sin(positions / 3 + seed), positions])
    assert count_objects(draw_balls((int(10 * radius), int(20 * radius)), centres, [radius] * len(centres))) == 1


def test_pinholes_do_not_split_a_disc():
    mask = draw_balls((130, 130), [(65, 65)], [60])
    mask[[40, 65, 90], [62, 66, 63]] = False
    assert count_objects(mask) == 1


def test_line_of_low_log_odds_splits_a_convex_region():
    log_odds = 6.0 * draw_balls((70, 70), [(35, 35)], [30])
    assert label_scores(encode_log_odds(log_odds)).max() == 1
    log_odds[:, 33:37] /= 12
    assert label_scores(encode_log_odds(log_odds)).max() == 2


def test_only_a_region_both_small_and_faint_is_a_speck():
    log_odds = np.zeros((40, 60))
    log_odds[5:7, 5:7] = 6
    log_odds[5:25, 20:40] = 1
    log_odds[30:34, 50:54] = 1
    objects = label_scores(encode_log_odds(log_odds))
    assert objects[[5, 5, 30], [5, 20, 50]].tolist() == [1, 2, 0]


@pytest.mark.parametrize("amplitude", [90, 400])
def test_spots_are_counted_from_strokes(amplitude):
    operator = train(*simulate_spots(0, amplitude))
    assert operator.predict_objects(simulate_spots(1, amplitude)[0], 2).max() == pytest.approx(49, abs=2)


def test_faint_marked_objects_are_retained_after_loading(tmp_path):
    image, strokes = simulate_spots(0, amplitude=50)
    operator = train(image, strokes)
    operator.save(tmp_path / "spots.wop")
    stroke_ids, stroke_count = ndimage.label(strokes == 2, np.ones((3, 3)))
    indices = np.arange(1, stroke_count + 1)
    marked = indices[ndimage.mean(operator.predict(image) == 2, stroke_ids, indices) > 0.5]
    assert len(marked) > 20
    assert ndimage.maximum(load(tmp_path / "spots.wop").predict_objects(image, 2), stroke_ids, marked).all()
    assert operator.watershed_parameters[2].min_total_log_odds < STROKE_WATERSHED_PARAMETERS.min_total_log_odds / 4


@pytest.mark.parametrize("spacing", [(1e30, 1, 1), (1, 1e30, 1), (1, 1, 1e30), (1, 1e30, 1e30), (1e-30, 1, 1)])
def test_extreme_stored_spacing_gives_objects(spacing, tmp_path):
    train(*simulate_spots(0)).replace_fields(spacing=spacing).save(tmp_path / "extreme.wop")
    mask = draw_balls((12, 20, 40), [(6, 10, 10), (6, 10, 30)], [4, 4])
    objects = load(tmp_path / "extreme.wop").extract_objects(create_mask_scores(mask, 1), Image(mask, "ZYX"), 2)
    np.testing.assert_array_equal(objects > 0, mask)
    assert not set(objects[..., :20][mask[..., :20]]) & set(objects[..., 20:].ravel())


@pytest.mark.parametrize("example_count", [1, 5, 100])
def test_example_objects_preserve_a_correct_count(example_count):
    image, truth = make_balls((200, 240), 0)
    test_image, test_truth = make_balls((200, 240), 1)
    examples = np.where(truth <= example_count, truth, 0)
    operator = train(image, np.where(examples > 0, 2, draw_ball_strokes(truth)), objects=examples)
    objects = operator.predict_objects(test_image, 2)
    assert count_matches(objects, test_truth) == objects.max() == test_truth.max()


def test_large_branched_region_does_not_absorb_its_neighbour():
    mask = np.zeros((420, 460), bool)
    mask[np.arange(420) % 20 >= 10, 10:400] = True
    mask[10:, 10:20] = True
    mask[212:218, 400:403] = True
    mask[210:220, 403:450] = True
    log_odds = 6.0 * mask
    log_odds[:, 400:403] /= 6
    objects = label_scores(encode_log_odds(log_odds))
    assert objects[215, 380] != objects[215, 420]


@pytest.mark.parametrize("angle", [0.2, 0.8])
def test_ellipses_that_touch_side_by_side_are_split_only_by_the_merge_model(angle):
    y, x = np.indices((90, 90)) - 45
    along = x * np.cos(angle) + y * np.sin(angle)
    across = y * np.cos(angle) - x * np.sin(angle)
    mask = np.any([np.hypot((along - 1.2 * shift) / 18, (across - shift) / 10) < 1 for shift in (-7, 7)], axis=0)
    assert count_objects(mask) == 2
    assert label_scores(create_mask_scores(mask, 1), parameters=DEFAULT_WATERSHED_PARAMETERS).max() == 1
