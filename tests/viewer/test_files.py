import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from napari_woperator import compute, io
from napari_woperator.cli import app
from napari_woperator.compute import Multiscale
from napari_woperator.viewer import files, segment
from tests.viewer.scenes import (
    assert_halves,
    get_layer_names,
    make_halves,
    make_strokes,
    open_in_new_session,
    open_with_napari_reader,
)


@pytest.fixture
def project_path(session, tmp_path):
    """The path of a saved project with strokes on two files of two channels each."""
    paths = [tmp_path / "é one.tif", tmp_path / "two.tif"]
    for seed, path in enumerate(paths):
        data = np.stack([make_halves(seed=seed), 255 - make_halves(seed=9)])
        tifffile.imwrite(path, data, imagej=True, resolution=(2, 2), metadata={"axes": "CYX", "unit": "um"})
    session.set_live(True)
    files.open_images(session, paths)
    session.wait()
    for ids in [(1, 2), (0, 2)]:
        session.brush.layer.data = make_strokes(ids=ids)
        session.brush.switch_image(1)
    session.brush.rename_class(2, "=<b>bright</b>")
    session.brush.recolour_class(1, "#123456")
    session.project.update_settings(method=Multiscale(capacity=0.5))
    files.save_project(session, tmp_path / "work.wopproj")
    session.wait()
    return tmp_path / "work.wopproj"


def test_files_provide_channels_and_pixel_size(session, project_path):
    assert session.operator.channel_count == 2
    assert session.operator.spacing == (0.5, 0.5)
    assert [len(layers) for layers in session.training_set.list_images()] == [2, 2]
    assert not list(project_path.parent.glob("*/*-image.tif"))  # The files are referenced, not copied.


def test_reopened_project_is_editable_and_trains_the_same_operator(session, project_path):
    new_session = open_in_new_session(project_path)
    assert new_session.operator.digest == session.operator.digest
    assert new_session.operator.names[2] == "=<b>bright</b>"
    np.testing.assert_array_equal(new_session.viewer.layers["two strokes"].data, make_strokes(ids=(0, 2)))
    new_session.viewer.layers.selection.active.paint((5, 5), 3)
    new_session.wait()
    assert new_session.operator.ids == (1, 2, 3)


def test_missing_image_is_reported_and_its_strokes_survive_a_save(project_path, tmp_path):
    (tmp_path / "two.tif").rename(tmp_path / "renamed.tif")
    new_session = open_in_new_session(project_path)
    assert "two.tif" in new_session.project.missing_entries[0].error_message
    assert_halves(new_session.viewer.layers["é one segmentation"].data)
    files.save_project(new_session, project_path)
    new_session.wait()
    (tmp_path / "renamed.tif").rename(tmp_path / "two.tif")
    strokes_layer = open_in_new_session(project_path).viewer.layers["two strokes"]
    np.testing.assert_array_equal(strokes_layer.data, make_strokes(ids=(0, 2)))


def test_image_without_a_file_is_copied_into_the_project(live_session, tmp_path):
    files.save_project(live_session, tmp_path / "a.wopproj")
    live_session.wait()
    image_layer = open_in_new_session(tmp_path / "a.wopproj").viewer.layers["cells"]
    np.testing.assert_array_equal(image_layer.data, make_halves())


def test_exported_labels_have_colours_and_pixel_size(viewer, session, project_path, tmp_path):
    layer = viewer.layers["é one segmentation"]
    files.export_labels(session, layer, tmp_path / "out.tif")
    session.wait()
    exported = io.read_labels(tmp_path / "out.tif")
    np.testing.assert_array_equal(exported.data, layer.data)
    assert exported.colours[1] == "#123456"
    assert io.read_image(tmp_path / "out.tif").spacing == (0.5, 0.5)
    with pytest.raises(ValueError, match="image itself"):
        files.export_labels(session, layer, tmp_path / "é one.tif")


def test_opened_operator_retains_its_class_table(viewer, live_session, tmp_path):
    live_session.operator.with_legend({1: "stored name"}, {1: "#00ff00"}).save(tmp_path / "a.wop")
    files.open_operator(live_session, tmp_path / "a.wop")
    live_session.wait()
    assert live_session.operator.names[1] == "stored name"
    assert viewer.layers["cells segmentation"].get_color(1).tolist() == [0, 1, 0, 1]
    assert live_session.project.class_table.names[1] == "class 1"


def test_invalid_file_is_reported_and_changes_nothing(viewer, live_session, tmp_path):
    operator = live_session.operator
    original_names = get_layer_names(viewer)
    for file_name, open_file in [("a.wop", files.open_operator), ("a.wopproj", files.open_project)]:
        (tmp_path / file_name).write_text("no")
        open_file(live_session, tmp_path / file_name)
        live_session.wait()
        assert file_name in live_session.message
    assert live_session.operator == operator
    assert get_layer_names(viewer) == original_names


def test_tiff_from_napari_reader_has_its_axes_and_pixel_size(viewer, session, tmp_path):
    data = np.stack([make_halves()] * 3)
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(4, 4), metadata={"axes": "TYX", "unit": "um"})
    open_with_napari_reader(viewer, tmp_path / "a.tif")
    session.auto_selection.select_image()
    image = session.project.active_image.image.image
    assert (image.axes, image.spacing, image.unit) == ("TYX", (0.25, 0.25), "micrometer")


def test_axes_are_read_from_a_tiff_without_decoding_its_pixels(viewer, session, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([make_halves()] * 3), imagej=True, metadata={"axes": "TYX"})
    (layer,) = open_with_napari_reader(viewer, tmp_path / "a.tif")
    monkeypatch.delattr(tifffile.TiffFile, "asarray")
    assert session.images.find_image((layer,)).axes == "TYX"


@pytest.mark.parametrize("reader", ["napari", "plugin"])
@pytest.mark.parametrize(
    "tiff_options",
    [
        {"imagej": True, "resolution": (1 / 0.325, 1 / 0.325), "metadata": {"axes": "ZYX", "unit": "um", "spacing": 2}},
        {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 2, "PhysicalSizeY": 0.325, "PhysicalSizeX": 0.325}},
    ],
    ids=["ImageJ", "OME"],
)
def test_viewer_batch_and_command_line_agree_on_a_calibrated_file(viewer, session, tmp_path, tiff_options, reader):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.stack([make_halves(seed=z) for z in range(5)]), **tiff_options)
    strokes = np.zeros((5, 96, 96), np.uint8)
    strokes[2] = make_strokes()
    if reader == "napari":
        open_with_napari_reader(viewer, path)
        session.auto_selection.select_image()
    else:
        files.open_images(session, [path])
    session.wait()
    viewer.layers["a strokes"].data = strokes
    session.project.update_settings(seed=3)
    session.train()
    session.wait()
    assert session.operator.spacing == pytest.approx((2, 0.325, 0.325))

    (outcome,) = io.run_batch(session.operator, tmp_path, tmp_path / "out")
    assert outcome.status == "done"
    assert not outcome.messages
    labels = tifffile.imread(tmp_path / "out" / "a_segmentation.tif")
    np.testing.assert_array_equal(labels, viewer.layers["a segmentation"].data)

    tifffile.imwrite(tmp_path / "strokes.tif", strokes)
    arguments = ["train", path, tmp_path / "strokes.tif", "-o", tmp_path / "a.wop", "--seed", 3]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    np.testing.assert_array_equal(compute.load(tmp_path / "a.wop").predict(io.read_image(path)), labels)


def test_wide_file_opens_as_a_pyramid_and_reopens_with_its_strokes(viewer, session, tmp_path):
    tifffile.imwrite(tmp_path / "wide.tif", np.tile(make_halves(), (20, 100)))
    files.open_images(session, [tmp_path / "wide.tif"])
    session.wait()
    assert viewer.layers["wide"].multiscale
    layer = viewer.layers["wide strokes"]
    layer.paint(layer.world_to_data((1000, 4800)), 2)
    files.save_project(session, tmp_path / "a.wopproj")
    session.wait()
    new_session = open_in_new_session(tmp_path / "a.wopproj")
    assert new_session.viewer.layers["wide strokes"].get_value((1000, 4800), world=True) == 2
    assert new_session.project.active_image.annotation.digest == session.project.active_image.annotation.digest


def test_save_error_is_not_cleared_by_the_next_stroke(viewer, live_session, tmp_path):
    files.save_project(live_session, tmp_path / "missing directory" / "a.wopproj")
    live_session.wait()
    viewer.layers["strokes"].paint((5, 5), 1)
    live_session.wait()
    assert live_session.message.startswith("a.wopproj was not saved")


def test_white_is_zero_tiff_from_napari_reader_is_trained_on_as_a_batch_reads_it(viewer, session, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", make_halves(), photometric="miniswhite")
    operator = segment(viewer, open_with_napari_reader(viewer, tmp_path / "a.tif"), viewer.add_labels(make_strokes()))
    assert_halves(operator.predict(io.read_image(tmp_path / "a.tif")))


def test_single_channel_of_a_file_is_saved_by_reference(viewer, session, project_path, tmp_path):
    operator = segment(viewer, viewer.layers["two 2"], viewer.add_labels(make_strokes(), scale=(0.5, 0.5), units="um"))
    files.save_project(session, tmp_path / "one.wopproj")
    session.wait()
    assert not list(tmp_path.glob("*/*-image.tif"))
    retrained = open_in_new_session(tmp_path / "one.wopproj").operator
    assert retrained.with_legend({}, {}).digest == operator.with_legend({}, {}).digest
    assert_halves(retrained.predict(io.read_image(tmp_path / "two.tif")))
