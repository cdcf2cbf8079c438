"""No stroke is lost when saving, closing or moving images, opening another project, or killing the process."""

import shutil
import subprocess
import threading
import zipfile
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel

from napari_woperator import compute, io
from napari_woperator.io.project.recovery import RecoveryDirectory, list_unsaved_projects
from napari_woperator.viewer import Session, files
from tests.io.scenes import start_python
from tests.viewer.scenes import (
    get_layer_names,
    make_halves,
    make_strokes,
    open_in_new_session,
    open_with_napari_reader,
)

MAX_IN_MEMORY_BYTES = "napari_woperator.compute.runtime.memory_limits.MAX_IN_MEMORY_BYTES"


def open_and_annotate(session, path, seed=0):
    tifffile.imwrite(path, make_halves(seed=seed))
    files.open_images(session, [path])
    session.wait()
    session.viewer.layers[f"{path.stem} strokes"].data = make_strokes(ids=(1, 2 + seed))
    session.wait()


def save_and_load_entries(session, path):
    """Save the project, and return the entries of the file by name."""
    files.save_project(session, path)
    session.wait()
    return {entry.name: entry for entry in io.load_project(path).entries}


@pytest.fixture
def project_path(session, tmp_path):
    """The path of a saved project whose images "a" and "b" are open, with autosave enabled."""
    session.autosave.is_enabled = True
    for seed, name in enumerate("ab"):
        open_and_annotate(session, tmp_path / f"{name}.tif", seed)
    save_and_load_entries(session, tmp_path / "p.wopproj")
    return tmp_path / "p.wopproj"


@pytest.mark.parametrize("closed_names", [["a"], ["a", "a strokes"], ["a strokes", "a"]])
def test_strokes_are_retained_when_their_image_is_closed(viewer, session, project_path, closed_names):
    viewer.layers["a strokes"].paint((5, 5), 1)
    expected = viewer.layers["a strokes"].data.copy()
    for name in closed_names:
        viewer.layers.remove(name)
        session.wait()
    np.testing.assert_array_equal(save_and_load_entries(session, project_path)["a"].strokes, expected)
    assert [annotation.image.layer.name for annotation in session.project.training_request.annotations] == ["b"]
    session.project_files.reopen_image(session.project.training_images[0])
    session.wait()
    np.testing.assert_array_equal(session.brush.layer.data, expected)
    assert len(session.project.training_request.annotations) == 2


def test_strokes_are_dropped_when_the_user_removes_them(viewer, session, project_path):
    viewer.layers.remove("b strokes")
    viewer.layers.remove("a")
    session.project_files.remove_strokes(session.project.training_images[0])
    entries = save_and_load_entries(session, project_path)
    assert {name: entry.strokes.any() for name, entry in entries.items()} == {"b": False}


@pytest.mark.parametrize("seed", [0, 5])
def test_strokes_are_matched_by_pixels_and_not_by_name(viewer, session, project_path, seed):
    viewer.layers.remove("a")
    session.brush.go_to([viewer.add_image(make_halves(seed=seed), name="a")])
    session.wait()
    assert session.project.active_image.has_strokes == (seed == 0)
    files.save_project(session, project_path)
    session.wait()
    entries = io.load_project(project_path).entries
    (annotated_entry,) = (entry for entry in entries if entry.name == "a" and entry.strokes.any())
    np.testing.assert_array_equal(annotated_entry.image.data, make_halves())


def test_strokes_are_retained_when_their_image_becomes_a_channel(viewer, session, project_path):
    session.brush.activate_image([viewer.layers["a"], viewer.layers["b"]])
    np.testing.assert_array_equal(save_and_load_entries(session, project_path)["b"].strokes, make_strokes(ids=(1, 3)))


@pytest.mark.parametrize("cause", ["translated", "image replaced"])
def test_misaligned_strokes_are_saved(viewer, session, project_path, cause):
    if cause == "translated":
        viewer.layers["a strokes"].translate = (0.5, 300)
    else:
        viewer.layers["a"].data = make_halves(64)
    for name in "ab":
        viewer.layers[f"{name} strokes"].paint((5, 5), 1)
    entries = save_and_load_entries(session, project_path)
    assert "“a strokes” does not lie on its image" in session.message
    np.testing.assert_array_equal(entries["a"].image.data, make_halves())
    for name in "ab":
        np.testing.assert_array_equal(entries[name].strokes, viewer.layers[f"{name} strokes"].data)


def open_directory_as_stack(session, directory):
    for seed in range(5):
        tifffile.imwrite(directory / f"{seed}.tif", make_halves(seed=seed))
    return open_with_napari_reader(session.viewer, directory)[0]


def open_one_channel(session, directory):
    channels = np.stack([make_halves(), make_halves(seed=1)])
    tifffile.imwrite(directory / "a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    files.open_images(session, [directory / "a.tif"])
    session.wait()
    return session.viewer.layers["a 2"]


def open_unsupported_format(session, directory):
    np.save(directory / "a.npy", make_halves())
    return open_with_napari_reader(session.viewer, directory / "a.npy")[0]


def add_computed_image(session, _directory):
    return session.viewer.add_image(da.from_array(make_halves(), 40) / 2)


def open_and_modify_in_memory(session, directory):
    tifffile.imwrite(directory / "a.tif", np.tile(make_halves(), (12, 12)))
    (layer,) = open_with_napari_reader(session.viewer, directory / "a.tif")
    layer.data[0, -1] += 1
    return layer


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "create_layer",
    [open_directory_as_stack, open_one_channel, open_unsupported_format, add_computed_image, open_and_modify_in_memory],
)
def test_saved_project_reopens_completely(session, tmp_path, monkeypatch, create_layer, is_large):
    if is_large:
        monkeypatch.setattr(MAX_IN_MEMORY_BYTES, 2000)
    (tmp_path / "in").mkdir()
    image_layer = create_layer(session, tmp_path / "in")
    session.brush.activate_image([image_layer])
    strokes = session.brush.layer.data
    strokes[..., :96, :96] = make_strokes()
    save_and_load_entries(session, tmp_path / "p.wopproj")
    new_session = open_in_new_session(tmp_path / "p.wopproj")
    assert new_session.project.missing_entries == ()
    np.testing.assert_array_equal(new_session.project.active_image.image.image.data, image_layer.data)
    np.testing.assert_array_equal(new_session.brush.layer.data, strokes)


def test_recovery_copy_exists_only_while_the_project_differs_from_its_file(viewer, session, project_path, recovery):
    layer = viewer.layers["b strokes"]
    for action, expected_unsaved in [
        (lambda: layer.paint((5, 5), 1), True),
        (layer.undo, False),
        (lambda: session.brush.go_to([viewer.add_image(make_halves(seed=7))]), False),
        (lambda: session.brush.rename_class(1, "dark"), True),
        (lambda: files.save_project(session, project_path), False),
    ]:
        action()
        session.wait()
        assert session.project.is_unsaved == expected_unsaved
        assert any(recovery.iterdir()) == expected_unsaved
        assert list_unsaved_projects() == []  # This viewer is still running.


def test_autosave_runs_in_a_worker_and_rewrites_only_changes(viewer, session, project_path, recovery, monkeypatch):
    write = RecoveryDirectory.write
    threads = []

    def record_thread_and_write(directory, project):
        threads.append(threading.current_thread())
        return write(directory, project)

    monkeypatch.setattr(RecoveryDirectory, "write", record_thread_and_write)
    for y in range(0, 96, 12):
        viewer.layers["a strokes"].paint((y, 5), 1)
        session.wait()
    assert len(threads) == 8
    assert threading.main_thread() not in threads
    assert sorted(path.name[0] for path in recovery.glob("*/*/*.tif")) == ["a", "a", "b"]


PAINT_AND_BLOCK_SCRIPT = """
from napari.components import ViewerModel
from napari_woperator.viewer import Session
from tests.viewer.scenes import make_halves, make_strokes
viewer = ViewerModel()
session = Session.of(viewer)
session.autosave.is_enabled = True
session.brush.go_to([viewer.add_image(make_halves(), name="computed")])
viewer.layers[-1].data = make_strokes()
session.brush.rename_class(2, "bright")
session.wait()
print(flush=True)
input()
"""


@pytest.mark.slow
def test_strokes_become_recoverable_when_the_process_is_killed(viewer, session, tmp_path, recovery):
    repository = Path(__file__).parents[2]
    with start_python(PAINT_AND_BLOCK_SCRIPT, stdout=subprocess.PIPE, stdin=subprocess.PIPE, cwd=repository) as process:
        assert process.stdout.readline()
        assert list_unsaved_projects() == []
        process.kill()
    (unsaved_project,) = list_unsaved_projects()
    session.project_files.restore_project(unsaved_project)
    session.wait()
    np.testing.assert_array_equal(viewer.layers["computed strokes"].data, make_strokes())
    assert session.project.class_table.names[2] == "bright"
    assert session.project.is_unsaved
    assert list_unsaved_projects() == []
    with pytest.raises(ValueError, match="Another napari window"):
        Session.of(ViewerModel()).project_files.discard_project(unsaved_project)
    save_and_load_entries(session, tmp_path / "p.wopproj")
    assert not any(recovery.iterdir())
    np.testing.assert_array_equal(io.load_project(tmp_path / "p.wopproj").entries[0].image.data, make_halves())


def test_large_computed_image_gets_its_recovered_strokes_when_added_again(viewer, session, monkeypatch, recovery):
    monkeypatch.setattr(MAX_IN_MEMORY_BYTES, 2000)
    session.autosave.is_enabled = True
    session.brush.go_to([viewer.add_image(make_halves())])
    viewer.layers[-1].data = make_strokes()
    session.close()
    assert not list(recovery.glob("*/*/*-image.tif"))
    new_session = Session.of(ViewerModel())
    new_session.project_files.restore_project(*list_unsaved_projects())
    new_session.wait()
    assert "open it again" in new_session.project.missing_entries[0].error_message
    new_session.brush.go_to([new_session.viewer.add_image(make_halves())])
    np.testing.assert_array_equal(new_session.brush.layer.data, make_strokes())
    assert new_session.project.missing_entries == ()
    new_session.close()


@pytest.mark.parametrize("is_autosave_enabled", [False, True])
def test_opening_a_project_makes_unsaved_strokes_recoverable(
    viewer, session, project_path, tmp_path, is_autosave_enabled
):
    other_session = Session.of(ViewerModel())
    open_and_annotate(other_session, tmp_path / "c.tif")
    save_and_load_entries(other_session, tmp_path / "other.wopproj")
    session.autosave.is_enabled = is_autosave_enabled
    session.brush.go_to([viewer.add_image(make_halves(seed=7), name="computed, in no project")])
    files.open_project(session, tmp_path / "other.wopproj")
    viewer.layers["a strokes"].paint((5, 5), 1)
    expected = viewer.layers["a strokes"].data.copy()
    session.wait()
    assert get_layer_names(viewer) == ["computed, in no project", "c", "c strokes"]
    assert session.project.class_table.ids == [1, 2]
    assert not session.project.is_unsaved
    session.project_files.restore_project(*session.autosave.recoverable_projects)
    session.wait()
    np.testing.assert_array_equal(viewer.layers["a strokes"].data, expected)
    assert "c" not in get_layer_names(viewer)
    assert session.autosave.recoverable_projects == []


def test_project_is_not_replaced_if_autosave_fails(viewer, session, project_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(RecoveryDirectory, "write", raise_disk_full)
    viewer.layers["a strokes"].paint((5, 5), 1)
    original_layers = list(viewer.layers)
    files.open_project(session, project_path)
    session.wait()
    assert list(viewer.layers) == original_layers
    assert "nothing was closed" in session.message


def test_locating_one_image_finds_others_in_its_directory(project_path, tmp_path_factory):
    new_directory = tmp_path_factory.mktemp("moved")
    project_path.with_name("a.tif").rename(new_directory / "renamed.tif")
    project_path.with_name("b.tif").rename(new_directory / "b.tif")
    tifffile.imwrite(new_directory / "a.tif", make_halves(seed=9))
    new_session = open_in_new_session(project_path)
    new_session.project_files.locate_image(new_session.project.missing_entries[0], new_directory / "a.tif")
    new_session.wait()
    (entry,) = new_session.project.missing_entries
    assert entry.name == "a"
    assert entry.is_changed
    assert "b" in get_layer_names(new_session.viewer)
    new_session.project_files.locate_image(entry, new_directory / "renamed.tif")
    new_session.wait()
    assert save_and_load_entries(new_session, project_path)["a"].files == (new_directory / "renamed.tif",)


def test_changed_image_is_adopted_only_on_request(project_path):
    tifffile.imwrite(project_path.with_name("a.tif"), make_halves(seed=9))
    new_session = open_in_new_session(project_path)
    assert "a" not in get_layer_names(new_session.viewer)
    assert save_and_load_entries(new_session, project_path)["a"].is_changed
    new_session.project_files.adopt_image(*new_session.project.missing_entries)
    new_session.wait()
    entry = save_and_load_entries(new_session, project_path)["a"]
    np.testing.assert_array_equal(entry.image.data, make_halves(seed=9))
    np.testing.assert_array_equal(entry.strokes, make_strokes())


def test_packed_project_is_self_contained(session, project_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("packed")
    session.train()
    files.pack_project(session, directory / "cells.zip")
    session.wait()
    shutil.rmtree(project_path.parent)
    with zipfile.ZipFile(directory / "cells.zip") as archive:
        archive.extractall(directory)
    assert {path.name for path in directory.iterdir()} == {"cells.wop", "cells.wopproj", "cells.zip", "cells_strokes"}
    assert compute.load(directory / "cells.wop").digest == session.operator.digest
    assert open_in_new_session(directory / "cells.wopproj").operator.digest == session.operator.digest


@pytest.mark.filterwarnings("ignore:Inconsistent units")
def test_project_of_release_0_1_0_opens_completely(session):
    release_directory = Path(__file__).parents[1] / "io" / "released" / "0.1.0"
    files.open_project(session, release_directory / "cells.wopproj")
    session.wait()
    project = session.project
    assert session.error is None
    assert not project.is_unsaved
    assert len(project.training_images) == 4
    assert project.class_table.names == {3: "fond é", 300: "cell"}
    with np.load(release_directory / "contents.npz") as expected:
        for index, training_image in enumerate(project.training_images):
            strokes_layer = session.annotation_layers.get_layer(training_image)
            np.testing.assert_array_equal(training_image.image.image.data, expected[f"image-{index}"])
            np.testing.assert_array_equal(strokes_layer.data, expected[f"strokes-{index}"])
