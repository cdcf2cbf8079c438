"""The channels and the size unit of the viewer's tables."""

import numpy as np
import pytest
import tifffile

from napari_woperator.viewer import files, segment
from napari_woperator.viewer.objects import find_objects
from napari_woperator.viewer.snapshot import create_snapshot
from tests.viewer.scenes import make_halves, make_strokes


def segment_and_measure(session, layer, **filters):
    session.apply(layer)
    session.wait()
    find_objects(session, session.viewer.layers[f"{layer.name} segmentation"], 2, **filters)
    session.wait()
    return session.viewer.layers[f"{layer.name} objects"].features


@pytest.mark.parametrize("is_from_file", [False, True])
def test_table_includes_channels_that_were_not_segmented(viewer, live_session, tmp_path, is_from_file):
    channels = np.stack([np.full((96, 96), 11, np.uint8), make_halves(), np.full((96, 96), 33, np.uint8)])
    if is_from_file:
        tifffile.imwrite(tmp_path / "b.tif", channels, imagej=True, metadata={"axes": "CYX"})
        files.open_images(live_session, [tmp_path / "b.tif"])
        live_session.wait()
    else:
        viewer.add_image(channels, channel_axis=0, name=["b", "b 2", "b 3"])
    table = segment_and_measure(live_session, viewer.layers["b 2"])
    means = [table[f"mean_intensity_{channel}"].item() for channel in (1, 2, 3)]
    assert means == pytest.approx([11, 180, 33], rel=0.05)


def test_min_size_has_the_unit_of_the_table(viewer, session):
    calibration = {"scale": (0.5, 0.5), "units": "um"}
    layer = viewer.add_image(make_halves(), name="a", **calibration)
    segment(viewer, layer, viewer.add_labels(make_strokes(), **calibration))
    area = segment_and_measure(session, layer)["area"].item()
    assert create_snapshot(session).objects.size_unit == "µm²"
    assert len(segment_and_measure(session, layer, min_size=area)) == 1
    assert len(segment_and_measure(session, layer, min_size=area + 0.1)) == 0

    volume = viewer.add_image(np.stack([make_halves()] * 3), scale=(2, 0.5, 0.5), units="um", axis_labels=tuple("zyx"))
    segment_and_measure(session, volume)
    assert create_snapshot(session).objects.size_unit == "µm² or µm³"


def test_min_size_in_pixels_on_a_calibrated_image_gives_a_warning(viewer, live_session):
    segment_and_measure(
        live_session, viewer.add_image(make_halves(), name="b", scale=(0.5, 0.5), units="um"), min_size=10
    )
    assert "(min_size=10 px) count pixels" in live_session.message
