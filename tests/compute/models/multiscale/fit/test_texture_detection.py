"""Textures are told from objects by the error of the finest features."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.compute import evaluate, train
from napari_woperator.compute.models.multiscale.fit.feature_cache import SITE_SIZE
from napari_woperator.compute.models.multiscale.fit.feature_selection import estimate_fine_error
from napari_woperator.compute.models.multiscale.fit.pixel_samples import PixelSamples
from tests.scenes import draw_bars


def measure_sites(targets, levels, pixel_counts=300):
    """Return the fine error of sites with these class indices and mean values of a single feature."""
    sites = np.repeat(np.arange(len(targets)), pixel_counts)
    values = np.random.default_rng(0).normal(np.take(levels, sites), 20).clip(-127, 127).astype(np.int8)
    zeros = np.zeros(len(sites), np.uint8)
    positions = np.array([zeros, zeros, SITE_SIZE * sites], np.int32)
    pixels = PixelSamples(zeros, positions, zeros, np.uint8(targets)[sites], zeros, zeros == 0)
    cache = SimpleNamespace(samples=SimpleNamespace(class_count=2), read_values=lambda *_: values[None])
    return estimate_fine_error(cache, SimpleNamespace(map_indices=np.zeros(1, np.int32)), pixels)


@pytest.mark.parametrize("correction_count", [0, 2])
def test_corrections_that_resemble_the_other_class_do_not_make_objects_textures(correction_count):
    assert measure_sites([1, 0, 0] + [0] * correction_count, [-20, 50, 50] + [-40] * correction_count) < 0.05


def test_classes_with_equal_fine_features_are_textures():
    assert measure_sites([0, 0, 1, 1], [0, 0, 0, 0]) > 0.4


@pytest.mark.parametrize("site_pixel_count", [8, 100])
def test_error_is_that_of_normal_distributions_even_if_sites_are_too_small_to_count_errors(site_pixel_count):
    """The classes are two standard deviations apart, which gives an error of 16%. Their easiest tenth has less."""
    assert 0.05 < measure_sites([0, 1] * 5, [-20, 20] * 5, site_pixel_count) < 0.2


def test_textures_are_recognised_from_two_strokes_per_class():
    sample = samples.textures()
    operators = [train(sample.image, draw_bars(sample.truth, seed, count=2)) for seed in range(6)]
    assert min(evaluate(operator.predict(sample.image), sample.truth).mean_iou for operator in operators) > 0.8


def test_textures_are_recognised_although_fine_features_classify_a_short_piece_of_each_stroke():
    """Taken for objects, these textures come out speckled, with an IoU under 0.6."""
    sample = samples.textures()
    strokes = np.zeros_like(sample.truth)
    steps = np.linspace(-0.5, 0.5, 100)
    path = 70 * np.column_stack([0.15 * np.sin(5 * steps) + 0.3 * steps, steps])
    for centre in [(153, 316), (190, 471), (193, 174), (360, 337), (434, 404)]:
        is_off_path = np.ones(strokes.shape, bool)
        is_off_path[*(centre + path).astype(int).T] = False
        strokes[ndimage.distance_transform_edt(is_off_path) <= 3] = sample.truth[centre]
    operators = [train(sample.image, strokes, seed=seed) for seed in range(3)]
    assert min(evaluate(operator.predict(sample.image), sample.truth).mean_iou for operator in operators) > 0.7
