import numpy as np
import zarr
from scipy import ndimage

from tests.io.outlines.helpers import trace_all_objects


def test_contour_keeps_holes_and_has_no_redundant_vertex():
    objects = np.array([[1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 1, 1]])
    (outline,) = trace_all_objects(objects, "YX")
    ring, bar = outline.geometry.geoms
    assert (ring.area, len(ring.interiors), len(ring.exterior.coords)) == (7, 1, 7)
    assert len(bar.exterior.coords) == 5
    assert (outline.object_id, outline.z, outline.frame, outline.name) == (1, None, None, "cell 1")


def test_lazy_array_gives_same_outlines_as_numpy_array():
    objects, _ = ndimage.label(np.random.default_rng(0).random((3, 6, 1100)) < 0.1)
    assert trace_all_objects(zarr.array(objects, chunks=(1, 4, 600)), "ZYX") == trace_all_objects(objects, "ZYX")
