import numpy as np
import pandas as pd
import pytest

from napari_woperator.viewer import files
from napari_woperator.viewer.objects import find_objects, go_to_object


def measure_mask(viewer, live_session, mask, axes, **transform):
    """Return the objects layer of `mask`, which is assigned to a segmentation layer as if the user had edited it."""
    live_session.apply(viewer.add_image(mask * np.uint8(200), name="a", **transform), axes)
    live_session.wait()
    viewer.layers["a segmentation"].data = mask + np.uint8(1)
    find_objects(live_session, viewer.layers["a segmentation"], 2)
    live_session.wait()
    return viewer.layers["a objects"]


@pytest.mark.filterwarnings("ignore:Inconsistent units")
def test_measurements_are_in_physical_units(viewer, live_session, tmp_path):
    mask = np.zeros((96, 96), bool)
    mask[10:20, 30:50] = True
    layer = measure_mask(viewer, live_session, mask, "YX", scale=(500, 250), units="nm")
    files.save_table(live_session, layer, tmp_path / "a.csv")
    live_session.wait()
    (row,) = pd.read_csv(tmp_path / "a.csv").to_dict("records")
    expected = {"object": 1, "area": 25, "y": 7.25, "x": 9.875, "mean_intensity": 200}
    assert {name: row[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("axes", "size_column", "object_count"), [("ZYX", "volume", 1), ("TYX", "area", 2)])
def test_objects_connect_across_slices_but_not_across_frames(viewer, live_session, axes, size_column, object_count):
    mask = np.zeros((5, 96, 96), bool)
    mask[3:, 10:21, 30:41] = True
    layer = measure_mask(viewer, live_session, mask, axes)
    assert layer.features[size_column].tolist() == [242 / object_count] * object_count
    assert layer.data.max() == object_count
    go_to_object(live_session, layer, object_count - 1)
    assert viewer.dims.point == (4, 15, 35)


def test_empty_mask_gives_an_empty_table(viewer, live_session):
    assert len(measure_mask(viewer, live_session, np.zeros((96, 96), bool), "YX").features) == 0
    assert live_session.message == "0 objects."
