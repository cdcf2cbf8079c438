import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_woperator.compute.features.filters import OUTPUT_COUNT, compute_local_features
from napari_woperator.compute.features.packed import PHASE_COUNT, allocate_packed
from napari_woperator.compute.features.pyramid import get_level_shape
from napari_woperator.compute.features.registry import get_family_specs
from napari_woperator.compute.features.spec import Family
from napari_woperator.compute.features.textures import TextureMeasures, measure_texture
from tests.compute.features.reference import (
    SEEDS,
    SHAPES,
    compute_derivatives,
    make_volume,
    quantise_values,
    unpack_feature_map,
)


@given(SEEDS, SHAPES, st.booleans())
def test_local_features_match_numpy(seed, shape, is_full_resolution):
    values = make_volume(seed, shape)
    packed_shape = get_level_shape(shape, int(is_full_resolution))
    surround = make_volume(seed + 1, packed_shape)
    gain = np.abs(make_volume(seed + 2, packed_shape)) * 5
    specs = sorted(get_family_specs(Family.LOCAL), key=lambda spec: spec.filter_output)
    bits = np.int64([spec.quantisation.bits for spec in specs])
    knees = np.float32([spec.quantisation.knee for spec in specs])
    packed = allocate_packed(PHASE_COUNT * OUTPUT_COUNT, packed_shape)
    slots = PHASE_COUNT * np.arange(OUTPUT_COUNT)
    compute_local_features(values, surround, gain, 0.5, bits, knees, packed, slots, is_full_resolution)

    def repeat_to_shape(array):
        factor = 2 if is_full_resolution else 1
        return array.repeat(factor, axis=1).repeat(factor, axis=2)[:, : shape[1], : shape[2]]

    dy, dx, low, high = compute_derivatives(values)
    dz = ndimage.correlate1d(values, [-0.5, 0, 0.5], 0, mode="nearest")
    dzz = ndimage.correlate1d(values, [0.25, -0.5, 0.25], 0, mode="nearest")
    contrast = values - repeat_to_shape(surround)
    expected = {
        "mean": values,
        "contrast": contrast,
        "relative contrast": contrast * repeat_to_shape(gain),
        "Laplacian": low + high + dzz,
        "gradient": np.sqrt(dy**2 + dx**2 + dz**2),
        "dark line": 2 * high,
        "bright line": -2 * low,
    }
    for spec, slot in zip(specs, slots, strict=True):
        actual = unpack_feature_map(packed, slot, is_full_resolution, shape)
        np.testing.assert_allclose(actual, quantise_values(expected[spec.kind], spec.quantisation), atol=1)


@given(SEEDS, SHAPES, st.sampled_from([1, 2, 4]))
def test_texture_measures_match_numpy(seed, shape, cell_size):
    depth, height, width = shape
    values = make_volume(seed, shape)
    dy, dx, low, high = compute_derivatives(values)
    along_x, along_y, diagonal, antidiagonal = np.abs([dx, dy, (dx + dy) / np.sqrt(2), (dx - dy) / np.sqrt(2)])
    measures = TextureMeasures(
        edge_strength=0.4 * (along_x + along_y + diagonal + antidiagonal),
        axis_difference=along_x - along_y,
        diagonal_difference=diagonal - antidiagonal,
        laplacian_magnitude=abs(low + high),
        eigenvalue_gap=high - low,
        eigenvalue_asymmetry=abs(high) - abs(low),
    )
    padded = np.pad(measures, ((0, 0), (0, 0), (0, -height % cell_size), (0, -width % cell_size)), "edge")
    cells = padded.reshape(len(measures), depth, -1, cell_size, padded.shape[-1] // cell_size, cell_size)
    if cell_size == 4:
        cells = cells[:, :, :, 1::2]
    np.testing.assert_allclose(measure_texture(values, cell_size), cells.mean(axis=(3, 5)), atol=1e-4)
