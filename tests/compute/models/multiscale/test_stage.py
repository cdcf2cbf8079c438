import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.data.boxes import create_box
from napari_woperator.compute.features.extraction import BlockFeatures
from napari_woperator.compute.features.layout import Layout
from napari_woperator.compute.features.points import COLUMN_COUNT, DX, DY, FEATURE_MAP
from napari_woperator.compute.features.registry import IS_FULL_RESOLUTION_MAP, IS_STAGE_OUTPUT
from napari_woperator.compute.models.multiscale.lookup import sum_tables
from napari_woperator.compute.models.multiscale.stage import Stage


@given(seed=st.integers(0, 2**16), point_count=st.sampled_from([4, 8]), coarse_fraction=st.sampled_from([0.5, 1]))
def test_evaluating_coarse_windows_once_for_each_cell_does_not_change_logits(seed, point_count, coarse_fraction):
    rng = np.random.default_rng(seed)
    points = rng.integers([0, 0, 0, -8, -8, -20], [1, 1, 1, 9, 9, 20], (40, point_count, COLUMN_COUNT), np.int32)
    points[..., FEATURE_MAP] = rng.choice(np.flatnonzero(~IS_STAGE_OUTPUT), points.shape[:2])
    is_coarse = rng.random(len(points)) < coarse_fraction
    coarse_maps = np.flatnonzero(~IS_STAGE_OUTPUT & ~IS_FULL_RESOLUTION_MAP)
    points[is_coarse, :, FEATURE_MAP] = rng.choice(coarse_maps, points[is_coarse].shape[:2])
    points[is_coarse, :, DY : DX + 1] *= 2
    tables = rng.integers(-127, 128, (len(points), 2, 2**point_count), np.int8)
    bias = np.int16([30, -200])
    features = BlockFeatures(rng.normal(0, 0.3, (1, 2, 61, 151)).astype(np.float32), Layout(points), False, np.inf)
    origin = (0, *(2 * rng.integers(0, 8, 2) + (rng.random(2) < 0.2)).tolist())
    shape = (2, int(rng.integers(1, 45)), int(rng.integers(1, 135)))

    actual = Stage(points, tables).compute_logits(features, create_box(origin, np.add(origin, shape)), False, bias)
    expected = sum_tables(features.packed, features.layout.locate_points(points), tables, bias, origin, shape, False)
    np.testing.assert_array_equal(actual, expected)
