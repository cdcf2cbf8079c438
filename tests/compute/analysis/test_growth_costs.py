"""The region and the costs of seeded growth."""

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import Image
from napari_woperator.compute.analysis.growth import grow_objects
from napari_woperator.compute.analysis.growth_costs import GROWTH_MARGIN, CostMap
from napari_woperator.compute.objects.frames import FrameArray
from napari_woperator.compute.objects.scores import STEPS_PER_NAT

SHAPE = (1, 40, 100)
SPACING_2D = (np.inf, 1.0, 1.0)


def encode_log_odds(log_odds):
    return np.clip(1 + STEPS_PER_NAT * (log_odds + GROWTH_MARGIN), 0, 255).astype(np.uint8)


def compute_costs(pixels, seeds, log_odds, spacing=SPACING_2D, zoom=1):
    costs = np.empty(seeds.shape, np.uint16)
    scores = FrameArray(encode_log_odds(log_odds), "ZYX")
    cost_map = CostMap(Image(pixels, "CZYX"), FrameArray(seeds, "ZYX"), scores, spacing, zoom)
    cost_map.write_costs(0, FrameArray(costs, "ZYX"), bool)
    return costs


def create_two_seeds():
    seeds = np.zeros(SHAPE, np.uint32)
    seeds[:, :, 20:30] = 1
    seeds[:, :, 70:80] = 2
    return seeds


def find_boundary_column(*channels):
    """Return the mean column at which two seeds meet, whose midpoint is 50."""
    seeds = create_two_seeds()
    pixels = np.random.default_rng(0).normal([np.broadcast_to(channel, SHAPE) for channel in channels])
    costs = compute_costs(pixels, seeds, np.full(SHAPE, 5))
    out = np.empty_like(seeds)
    grow_objects(FrameArray(seeds, "ZYX"), FrameArray(costs, "ZYX"), SPACING_2D, FrameArray(out, "ZYX"), 0, bool)
    return (out == 1).sum(axis=2).mean()


def test_objects_meet_at_a_visible_edge_and_else_halfway():
    assert find_boundary_column(0) == pytest.approx(50, abs=2)
    assert find_boundary_column(20 * (np.arange(100) < 38)) == pytest.approx(38, abs=2)


def test_channel_that_shows_only_the_seeds_has_little_influence():
    nuclear_stain = ndimage.gaussian_filter(np.array([0.0, 5000, 200])[create_two_seeds()], 2)
    assert find_boundary_column(20 * (np.arange(100) < 60), nuclear_stain) == pytest.approx(60, abs=2)
    # Without a visible edge, the halo of the 25 times brighter seed shifts the boundary by about 5 pixels.
    assert find_boundary_column(0, nuclear_stain) == pytest.approx(50, abs=6)


@pytest.mark.parametrize(
    ("gap_width", "gap_log_odds", "is_included"), [(30, -1, True), (30, -3, False), (8, -3, True), (8, -5, False)]
)
def test_region_closes_only_narrow_uncertain_gaps(gap_width, gap_log_odds, is_included):
    log_odds = np.full(SHAPE, 5.0)
    log_odds[:, :, 35 : 35 + gap_width] = gap_log_odds
    costs = compute_costs(np.zeros((1, *SHAPE)), create_two_seeds(), log_odds)
    assert ((costs[:, :, 35 : 35 + gap_width] > 0) == is_included).all()


@pytest.mark.parametrize(
    ("shape", "spacing", "zoom"),
    [((1, 70, 90), SPACING_2D, 1), ((1, 70, 90), SPACING_2D, 2), ((12, 40, 50), (2, 1, 1), 1)],
)
def test_costs_are_independent_of_the_tiling(force_tile_shape, shape, spacing, zoom):
    rng = np.random.default_rng(0)
    pixels = rng.normal(size=(2, *shape)).astype(np.float32)
    pixels[0, 0, [5, 30], [5, 30]] = [np.nan, np.inf]
    field = ndimage.gaussian_filter(rng.normal(size=shape), 3)
    log_odds = 2 * field / field.std() - 3
    seeds = (log_odds > 0).astype(np.uint32)
    expected = compute_costs(pixels, seeds, log_odds, spacing, zoom)
    assert len(np.unique(expected)) > 50
    with force_tile_shape((5, 17, 23)):
        np.testing.assert_array_equal(compute_costs(pixels, seeds, log_odds, spacing, zoom), expected)
