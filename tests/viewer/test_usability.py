"""Starting a new project, and the warning about a class that is absent from the result."""

import numpy as np
import tifffile

from napari_woperator.compute import SingleWindow
from napari_woperator.viewer import files
from tests.viewer.scenes import make_halves, make_strokes, open_in_new_session, start_live_training


def test_new_project_has_no_live_object_sets(live_session):
    live_session.project.set_live_object_set("objects", 2)
    files.new_project(live_session)
    live_session.wait()
    assert not live_session.project.live_object_sets


def test_new_project_closes_detached_images(viewer, session, tmp_path):
    paths = [tmp_path / f"{index}.tif" for index in range(4)]
    for index, path in enumerate(paths):
        tifffile.imwrite(path, make_halves(seed=index))
    session.navigation.detaches_images = True
    files.open_images(session, paths)
    session.wait()
    viewer.layers.clear()
    session.wait()
    assert len(session.training_set.list_images()) == 3
    files.new_project(session)
    session.wait()
    assert session.training_set.list_images() == []


def test_class_removed_by_mode_filters_is_reported(viewer, session):
    image = np.where(make_halves() > 120, 120, 20).astype(np.uint8)
    strokes = make_strokes()
    image[20:70, 60] = 250
    strokes[20:70, 60] = 3
    viewer.add_image(image, name="cells")
    viewer.add_labels(strokes, name="strokes")
    session.project.update_settings(method=SingleWindow(mode_filters=(15, 7)))
    start_live_training(session)
    assert 3 not in viewer.layers["cells segmentation"].data
    assert "“class 3”, although it is painted" in session.message
    assert "Mode filters" in session.message

    session.project.update_settings(method=SingleWindow(mode_filters=()))
    session.wait()
    assert 3 in viewer.layers["cells segmentation"].data
    assert "class 3" not in session.message


def test_reopened_project_restores_layer_style(viewer, live_session, tmp_path):
    viewer.layers["cells"].contrast_limits = (30, 140)
    viewer.layers["cells"].colormap = "green"
    files.save_project(live_session, tmp_path / "work.wopproj")
    live_session.wait()
    layer = open_in_new_session(tmp_path / "work.wopproj").viewer.layers["cells"]
    assert list(layer.contrast_limits) == [30, 140]
    assert layer.colormap.name == "green"
