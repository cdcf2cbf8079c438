"""The project model owns filters, object sets and tables. Layers only display them."""

import numpy as np
import pandas as pd
import pytest

from napari_woperator.compute import ObjectFilters
from napari_woperator.viewer import files
from napari_woperator.viewer.model.results import ResultKey, ResultKind
from napari_woperator.viewer.objects import find_objects
from tests.viewer.scenes import get_layer_names, make_strokes


def test_filters_are_copied_and_read_only(live_session):
    project = live_session.project
    filters = {2: ObjectFilters(min_size=5)}
    project.update_object_settings(filters=filters)
    filters.clear()
    assert project.operator.filters == {2: ObjectFilters(min_size=5)}
    assert project.object_settings.get_filters(2).min_size == 5
    with pytest.raises(TypeError):
        project.object_settings.filters[1] = ObjectFilters()


def test_editing_layer_features_does_not_change_the_saved_table(viewer, live_session, tmp_path):
    find_objects(live_session, viewer.layers["cells segmentation"], 2)
    live_session.wait()
    layer = viewer.layers["cells objects"]
    layer.features.loc[0, "pixels"] = 1
    files.save_table(live_session, layer, tmp_path / "a.csv")
    live_session.wait()
    assert pd.read_csv(tmp_path / "a.csv")["pixels"].tolist() == [np.count_nonzero(layer.data)]


def test_named_object_sets_have_independent_layers_and_tables(viewer, live_session):
    def get_centroid_x(name):
        objects = live_session.project.results.find_result(ResultKey(viewer.layers["cells"], ResultKind.OBJECTS, name))
        columns = objects.table.columns
        return np.average(columns["x"], weights=columns["pixels"])

    for name, class_id in [("first", 1), ("second", 2)]:
        live_session.object_finder.find_objects(viewer.layers["cells segmentation"], class_id, name)
    live_session.wait()
    assert get_centroid_x("first") < 48 < get_centroid_x("second")

    viewer.layers["strokes"].data = make_strokes(ids=(2, 1))
    live_session.wait()
    assert get_centroid_x("second") < 48 < get_centroid_x("first")
    assert viewer.layers["cells first"].features["x"].min() > 48

    live_session.project.set_live_object_set("first", None)
    viewer.layers["strokes"].data = make_strokes()
    live_session.wait()
    assert {"cells first (outdated)", "cells second"} <= set(get_layer_names(viewer))


def test_deleted_result_layer_is_recreated_by_train_and_not_by_panning(viewer, live_session):
    viewer.layers.remove("cells segmentation")
    viewer.scene.camera.center = (10, 10)
    live_session.wait()
    assert "cells segmentation" not in get_layer_names(viewer)
    live_session.train()
    live_session.wait()
    assert "cells segmentation" in get_layer_names(viewer)


def test_new_class_does_not_inherit_the_filters_of_a_removed_one(live_session):
    class_id = live_session.brush.add_class()
    live_session.project.update_filters(class_id, min_size=50)
    live_session.brush.remove_class(class_id)
    assert live_session.brush.add_class() == class_id
    assert not live_session.project.object_settings.filters
