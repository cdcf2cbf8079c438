import pickle
import tracemalloc

import numpy as np
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from shapely import box

from napari_woperator.compute import ClassTable, Image, SparseLabels
from napari_woperator.compute.data.axes import rearrange_axes
from napari_woperator.io.outlines import Outline, rasterise_outlines

SIZES = {"T": 2, "Z": 3, "Y": 11, "X": 13}


@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(st.sampled_from(["YX", "XY", "ZYX", "TZYX", "XZTY"]), st.integers(0, 999))
def test_overlapping_outlines_match_naive_rasterisation(axes, random_seed):
    rng = np.random.default_rng(random_seed)
    expected = np.zeros([size if axis in axes else 1 for axis, size in SIZES.items()], np.uint8)
    outlines = []
    for class_id, length in enumerate((9, 6, 5, 3, 1), 1):  # smaller areas cover larger ones
        frame, z, top, left = (int(rng.integers(size)) for size in expected.shape)
        expected[frame, z, top : top + length, left : left + length] = class_id
        outlines.append(Outline(box(left, top, left + length, top + length), str(class_id), frame=frame, z=z))
    expected = rearrange_axes(expected, "TZYX", axes)

    labels = rasterise_outlines(outlines, Image(expected, axes), ClassTable()).labels

    region = tuple(slice(*sorted(rng.choice(size + 1, 2, replace=False))) for size in expected.shape)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(labels))[region], expected[region], strict=True)
    assert labels.pixel_counts == SparseLabels.of(expected).pixel_counts
    assert labels.digest == SparseLabels.of(expected).digest


def test_rasterisation_memory_is_independent_of_area():
    image = Image(np.broadcast_to(np.uint8(0), (3000, 3000)), "YX")
    tracemalloc.start()
    try:
        labels = rasterise_outlines([Outline(box(10, 10, 2990, 2990))], image, ClassTable()).labels
        tile = labels[0:100, 0:100]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (tile.sum(), labels.pixel_counts) == (90**2, {1: 2980**2})
    assert peak_bytes < 3000**2 / 4
