import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_woperator.compute import Image
from napari_woperator.compute.data.boxes import get_full_box, split_box
from napari_woperator.compute.objects.splitting.distances import (
    FIXED_POINT_SCALE,
    compute_squared_distances,
    extend_clipped_distances,
)

MAX_DISTANCE = 12


@given(st.integers(0, 10**6), st.sampled_from([(np.inf, 1, 1), (1, 1, 1), (3, 1, 1.5)]))
def test_distances_equal_scipy_up_to_the_limit(seed, spacing):
    rng = np.random.default_rng(seed)
    shape = (1 if np.isinf(spacing[0]) else 9, *rng.integers(3, 50, 2))
    mask = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 5)) > 0
    mask.flat[0] = False
    expected = ndimage.distance_transform_edt(mask, np.minimum(spacing, 99)).clip(max=MAX_DISTANCE)
    actual = compute_squared_distances(mask.astype(np.uint8), spacing, MAX_DISTANCE)
    np.testing.assert_allclose(actual / FIXED_POINT_SCALE, expected**2)


@pytest.mark.parametrize(("spacing", "shape"), [((np.inf, 1, 1), (1, 300, 170)), ((3, 1, 1), (50, 150, 141))])
def test_distances_beyond_the_limit_are_close_to_scipy_in_any_tiling(spacing, shape):
    sampling = np.minimum(spacing, 99)
    offsets = (np.indices(shape).T - np.array(shape) // 2) * sampling
    mask = (np.linalg.norm(offsets, axis=-1).T < 65).astype(np.uint8)
    clipped = compute_squared_distances(mask, spacing, MAX_DISTANCE)
    results = []
    for tile_shape in (shape, (17, 43, 59)):
        squared_distances = clipped.copy()
        for box in split_box(get_full_box(shape), tile_shape):
            tile = squared_distances[box].copy()
            extend_clipped_distances(tile, Image(mask, "ZYX"), 0, box, spacing, MAX_DISTANCE)
            squared_distances[box] = tile
        results.append(squared_distances)
    np.testing.assert_array_equal(*results)
    expected = ndimage.distance_transform_edt(mask, sampling)
    np.testing.assert_allclose(np.sqrt(results[0] / FIXED_POINT_SCALE), expected, atol=8)
