import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.features.packed import MARGIN, PHASE_COUNT, allocate_packed
from napari_woperator.compute.features.points import COLUMN_COUNT, IS_FULL_RESOLUTION, SLOT, THRESHOLD
from napari_woperator.compute.models.multiscale.lookup import WINDOW_GROUP_SIZE, sum_tables
from napari_woperator.compute.runtime.simd import SPAN_LENGTH


@given(
    seed=st.integers(0, 2**16),
    point_count=st.sampled_from([4, 8]),
    logit_count=st.integers(1, 3),
    half_resolution=st.booleans(),
    has_constant_region=st.booleans(),
    extra_width=st.sampled_from([0, 2 * SPAN_LENGTH]),
)
def test_sum_tables_matches_numpy(seed, point_count, logit_count, half_resolution, has_constant_region, extra_width):
    rng = np.random.default_rng(seed)
    window_count = int(rng.integers(2, 3 * WINDOW_GROUP_SIZE))
    # One full-resolution map, followed by one half-resolution map.
    packed = rng.integers(-127, 128, allocate_packed(PHASE_COUNT + 1, (3, 30, 300 + extra_width)).shape, np.int8)
    if has_constant_region:
        packed[..., :60] = 5
    full_resolution_map = np.empty((3, 60, 2 * packed.shape[-1]), np.int8)
    for phase in range(PHASE_COUNT):
        full_resolution_map[:, phase // 2 :: 2, phase % 2 :: 2] = packed[phase]
    half_resolution_map = packed[PHASE_COUNT].repeat(2, axis=1).repeat(2, axis=2)
    feature_maps = np.array([half_resolution_map, full_resolution_map])[..., 2 * MARGIN :]

    points_shape = (window_count, point_count, COLUMN_COUNT)
    points = rng.integers([0, 0, -1, -9, -9, -60], [1, 2, 2, 10, 10, 60], points_shape, np.int32)
    points[0, 0, THRESHOLD] = 127
    points[1, 2, THRESHOLD] = -128
    points[..., SLOT] = np.where(points[..., IS_FULL_RESOLUTION], 0, PHASE_COUNT)
    tables = rng.integers(-127, 128, (window_count, logit_count, 2**point_count), np.int8)
    bias = rng.integers(-500, 500, logit_count, np.int16)
    tables //= int(rng.integers(1, 6))  # small entries are summed in int8 first
    origin = (1, int(rng.integers(0, 30)), int(rng.integers(9, 20)))
    shape = (1, int(rng.integers(1, 30)), extra_width + int(rng.integers(1, 280)))

    z, y, x = np.indices(shape)
    if half_resolution:
        x = 2 * x + y % 2
        y = 2 * y + y % 2
    origin_z, origin_y, origin_x = origin
    expected = np.zeros((logit_count, *shape), int) + bias[:, None, None, None]
    for window, table in zip(points, tables, strict=True):
        patterns = 0
        for _, is_full_resolution, dz, dy, dx, threshold in window:
            rows = origin_y + y + dy
            rows = 2 * (rows // 2).clip(0, 29) + rows % 2  # the cells at the border repeat
            values = feature_maps[is_full_resolution, origin_z + z + dz, rows, origin_x + x + dx]
            patterns = 2 * patterns + (values > threshold)
        expected += table[:, patterns]
    np.testing.assert_array_equal(sum_tables(packed, points, tables, bias, origin, shape, half_resolution), expected)


@pytest.mark.parametrize("point_count", [4, 8])
def test_sums_saturate(point_count):
    packed = np.zeros_like(allocate_packed(1, (1, 1, 1)))
    points = np.zeros((400, point_count, COLUMN_COUNT), np.int32)
    tables = np.full((400, 1, 2**point_count), 127, np.int8)
    assert sum_tables(packed, points, tables, np.int16([0]), (0, 0, 0), (1, 1, 1), False).item() == 2**15 - 1
