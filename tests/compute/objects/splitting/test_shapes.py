"""Region statistics and shape descriptors, against direct computations on the pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_woperator.compute.objects.scores import create_mask_scores
from napari_woperator.compute.objects.splitting.height_map import HeightMap
from napari_woperator.compute.objects.splitting.labelling import label_objects
from napari_woperator.compute.objects.splitting.parameters import CONNECTED_COMPONENTS
from napari_woperator.compute.objects.splitting.shapes import measure_ellipsoid_excess


def label_components(mask):
    """Return the ids of the connected components of `mask`, and their region statistics."""
    objects = np.empty(mask.shape, np.uint32)
    height_map = HeightMap(CONNECTED_COMPONENTS, (1.0 if mask.ndim == 3 else np.inf, 1.0, 1.0), (1.0, 1.0, 1.0))
    return objects, label_objects(
        create_mask_scores(mask, 1), "ZYX"[-mask.ndim :], height_map, objects, 1, lambda _: None
    )


def compute_expected_excess(mask):
    covariance = np.cov(np.nonzero(mask), bias=True) + np.eye(mask.ndim) / 12
    semi_axes = np.sqrt((mask.ndim + 2) * np.linalg.eigvalsh(covariance))
    ellipsoid_size = semi_axes.prod() * (np.pi if mask.ndim == 2 else 4 / 3 * np.pi)
    return max(np.log(ellipsoid_size / mask.sum()), 0)


@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_ellipsoid_excess_matches_the_covariance_of_the_pixels(force_tile_shape, seed, ndim):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(9, 20, 23)[-ndim:]), 1) > 0.1
    with force_tile_shape((4, 7, 9)):
        objects, regions = label_components(mask)
    for index, region in enumerate(regions):
        expected = compute_expected_excess(objects == index + 1)
        assert measure_ellipsoid_excess(region, region, 0.0, ndim) == pytest.approx(expected, abs=1e-9)
        if index:
            expected = compute_expected_excess(np.isin(objects, [1, index + 1]))
            assert measure_ellipsoid_excess(regions[0], region, 1.0, ndim) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("ndim", [2, 3])
def test_ellipsoid_excess_is_0_for_a_rotated_ellipsoid_and_positive_for_a_shell(ndim):
    *_, y, x = coordinates = np.indices((60,) * ndim) - 29.5
    squared_radius = ((coordinates / 20) ** 2).sum(axis=0) + ((x + y) / 18) ** 2
    _, (ellipsoid,) = label_components(squared_radius < 1)
    _, (shell,) = label_components((squared_radius < 1) & (squared_radius > 0.4))
    assert measure_ellipsoid_excess(ellipsoid, ellipsoid, 0.0, ndim) < 0.01
    assert measure_ellipsoid_excess(shell, shell, 0.0, ndim) > 0.3
