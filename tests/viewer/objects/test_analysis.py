"""Named object sets and kinds in a session: what is retained, what becomes outdated, and what is saved."""

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator import compute
from napari_woperator.cell_samples import create_marker_sample
from napari_woperator.viewer import files
from napari_woperator.viewer.analysis import classification
from tests.viewer.scenes import start_live_training

SAMPLE = create_marker_sample()
CENTRES = np.rint(ndimage.center_of_mass(SAMPLE.nuclei > 0, SAMPLE.nuclei, range(1, 31))).astype(int)
EXPECTED_KIND_IDS = SAMPLE.true_values + 1


def add_channels(viewer):
    return viewer.add_image(SAMPLE.image.data, channel_axis=0, name=["a", "a marker"])


@pytest.fixture
def nuclei_layer(viewer, session):
    add_channels(viewer)
    viewer.add_labels(SAMPLE.strokes.copy(), name="a strokes")
    start_live_training(session)
    session.analysis_editor.add_set(2, "nuclei")
    session.object_finder.find_named_sets(viewer.layers["a segmentation"])
    session.wait()
    return viewer.layers["a nuclei"]


def click_nucleus(session, layer, row, kind_id):
    session.kind_labeller.label_object(session.result_layers.find_result(layer), tuple(CENTRES[row].tolist()), kind_id)
    session.wait()


def click_examples(session, layer):
    for kind_id in (1, 2):
        for row in np.flatnonzero(kind_id == EXPECTED_KIND_IDS)[:3]:
            click_nucleus(session, layer, row, kind_id)


def get_kind_ids(layer):
    """Return the kind of the object at each true nucleus."""
    return layer.features.set_index("index")["kind_id"][layer.data[tuple(CENTRES.T)]].to_numpy()


def test_clicks_survive_new_object_ids_and_reopening(viewer, session, nuclei_layer, tmp_path):
    click_examples(session, nuclei_layer)
    previous_objects = nuclei_layer.data
    viewer.layers["a strokes"].data_setitem(np.nonzero(np.ones((3, 3))), 1)
    session.wait()
    assert nuclei_layer.data is not previous_objects
    np.testing.assert_array_equal(get_kind_ids(nuclei_layer), EXPECTED_KIND_IDS)

    session.analysis_editor.rename_set("nuclei", "cells")
    files.save_project(session, tmp_path / "a.wopproj")
    session.wait()
    session.project_files.close_project()
    session.wait()
    assert session.project.object_settings.analysis is None
    assert not session.project.object_settings.kinds
    files.open_project(session, tmp_path / "a.wopproj")
    session.wait()
    session.object_finder.find_named_sets(viewer.layers["a segmentation"])
    session.wait()
    layer = viewer.layers["a cells"]
    np.testing.assert_array_equal(get_kind_ids(layer), EXPECTED_KIND_IDS)
    assert not session.project.is_unsaved

    # One more click fits a classifier again, which needs the stored clicks of the other kind.
    click_nucleus(session, layer, 29, int(EXPECTED_KIND_IDS[29]))
    np.testing.assert_array_equal(get_kind_ids(layer), EXPECTED_KIND_IDS)
    assert session.project.is_unsaved


def test_operator_file_restores_sets_and_kinds(viewer, session, nuclei_layer, tmp_path):
    click_examples(session, nuclei_layer)
    files.save_operator(session, tmp_path / "a.wop")
    session.wait()
    session.analysis_editor.remove_set("nuclei")
    assert session.operator.analysis is None
    files.open_operator(session, tmp_path / "a.wop")
    session.wait()
    assert session.operator.analysis.get_set("nuclei").classifier is not None
    session.object_finder.find_named_sets(viewer.layers["a segmentation"])
    session.wait()
    np.testing.assert_array_equal(get_kind_ids(viewer.layers["a nuclei"]), EXPECTED_KIND_IDS)


def test_imported_layer_is_classified_with_one_feature_extraction(viewer, session, monkeypatch):
    calls = []
    extract = classification.extract_object_features
    monkeypatch.setattr(
        classification, "extract_object_features", lambda *args, **kwargs: calls.append(1) or extract(*args, **kwargs)
    )
    add_channels(viewer)
    session.object_importer.import_objects(viewer.add_labels(SAMPLE.nuclei * 7, name="mask"))
    session.wait()
    layer = viewer.layers["a objects (mask)"]
    assert not session.project.active_image.has_strokes
    np.testing.assert_array_equal(layer.data, SAMPLE.nuclei * 7)
    click_examples(session, layer)
    np.testing.assert_array_equal(get_kind_ids(layer), EXPECTED_KIND_IDS)
    assert len(calls) == 1

    for row in np.flatnonzero(EXPECTED_KIND_IDS == 2)[:3]:  # A second click removes the first.
        click_nucleus(session, layer, row, 2)
    assert "kind" not in layer.features
    with pytest.raises(compute.InputError, match="no object there"):
        session.kind_labeller.label_object(session.result_layers.find_result(layer), (0, 0), 1)


def test_imported_movie_gets_distinct_ids_in_each_frame(viewer, session):
    viewer.add_image(SAMPLE.image.data, name="a", axis_labels=("t", "y", "x"))
    session.object_importer.import_objects(viewer.add_labels(np.stack([SAMPLE.nuclei] * 2), name="mask"))
    session.wait()
    assert viewer.layers["a objects (mask)"].features["index"].tolist() == list(range(1, 61))


def test_sets_include_edits_of_the_segmentation(viewer, session, nuclei_layer):
    segmentation = viewer.layers["a segmentation"]
    segmentation.data_setitem(np.nonzero(ndimage.binary_dilation(SAMPLE.nuclei == 1, iterations=4)), 1)
    session.wait()
    assert nuclei_layer.name == "a nuclei (outdated)"
    session.object_finder.find_named_sets(segmentation)
    session.wait()
    assert len(nuclei_layer.features) == 29


def test_invalid_analyses_are_refused(session, nuclei_layer, tmp_path):
    editor = session.analysis_editor
    editor.update_set(editor.add_set(2, "cells"), source="nuclei")
    with pytest.raises(compute.InputError, match="is the source of “cells”"):
        editor.remove_set("nuclei")
    with pytest.raises(compute.InputError, match="must differ"):
        editor.rename_set("cells", "Nuclei")
    editor.update_set("cells", classes=[9])
    files.save_operator(session, tmp_path / "a.wop")
    session.wait()
    assert "uses the classes [9]" in session.message
    assert not (tmp_path / "a.wop").exists()


def test_clicks_on_a_channel_last_image_survive_reopening(viewer, session, tmp_path):
    viewer.add_image(np.moveaxis(SAMPLE.image.data, 0, -1), name="a", rgb=False, axis_labels=("y", "x", "c"))
    session.brush.activate_image([viewer.layers["a"]])
    session.brush.layer.data = SAMPLE.strokes[..., np.newaxis].copy()
    start_live_training(session)
    session.analysis_editor.add_set(2, "nuclei")
    session.object_finder.find_named_sets(viewer.layers["a segmentation"])
    session.wait()
    click_nucleus(session, viewer.layers["a nuclei"], 0, 1)
    files.save_project(session, tmp_path / "a.wopproj")
    session.wait()
    files.open_project(session, tmp_path / "a.wopproj")
    session.wait()
    clicks = session.project.object_settings.kinds["nuclei"].clicks
    assert len(classification.list_clicks_on_image(clicks, session.project.active_image.image)) == 1
