import numpy as np
import pytest

from napari_woperator.compute.features.extraction import BlockFeatures
from napari_woperator.compute.features.filters import OUTPUT_COUNT
from napari_woperator.compute.features.layout import Layout
from napari_woperator.compute.features.registry import FEATURE_MAPS, FEATURE_SPECS, IS_STAGE_OUTPUT, get_family_specs
from napari_woperator.compute.features.spec import Family
from tests.compute.features.reference import make_volume, unpack_feature_map


def test_kinds_are_unique():
    assert len({spec.kind for spec in FEATURE_SPECS}) == len(FEATURE_SPECS)


@pytest.mark.parametrize("spec", FEATURE_SPECS, ids=lambda spec: spec.kind)
def test_spec_is_complete(spec):
    assert {feature_map.level for feature_map in FEATURE_MAPS if feature_map.spec is spec} == set(spec.feature_sets)
    assert (spec.compute_texture is not None) == (spec.family is Family.TEXTURE)
    assert (spec.filter_output is not None) == (spec.family is Family.LOCAL)


def test_each_filter_output_has_one_feature():
    assert sorted(spec.filter_output for spec in get_family_specs(Family.LOCAL)) == list(range(OUTPUT_COUNT))


def test_repr_has_no_memory_address():
    """The cache key of a kernel contains the repr of the constants that its module imports."""
    assert "0x" not in repr(FEATURE_MAPS)


def test_feature_maps_do_not_depend_on_pixels_beyond_their_halo():
    width = 320
    layout = Layout(np.array([(0, index) for index in np.flatnonzero(~IS_STAGE_OUTPUT)]))
    block = make_volume(0, (1, 1, 32, width))
    original = BlockFeatures(block, layout, False, np.inf)
    for boundary in range(160, 176):  # every position in a cell of the coarsest level
        changed_block = block.copy()
        changed_block[..., boundary:] += 1 + make_volume(1, block.shape)[..., boundary:]
        changed = BlockFeatures(changed_block, layout, False, np.inf)
        for feature_map, slot in layout.image_slots[0].items():
            step = 1 if feature_map.is_full_resolution else 2
            shape = (1, 32 // step, width // step)
            expected = unpack_feature_map(original.packed, slot, feature_map.is_full_resolution, shape)
            actual = unpack_feature_map(changed.packed, slot, feature_map.is_full_resolution, shape)
            is_changed = (actual != expected).any(axis=(0, 1)).repeat(step)
            assert is_changed.any(), feature_map.name
            assert not is_changed[: boundary - feature_map.spec.halo].any(), feature_map.name
