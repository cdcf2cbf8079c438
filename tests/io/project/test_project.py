"""Saving and loading projects."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from napari_woperator.compute import Image, InputError, SingleWindow, SparseLabels
from napari_woperator.io import (
    ImageSource,
    Project,
    ProjectEntry,
    adopt_image,
    load_project,
    locate_image,
    read_image,
    save_project,
)
from napari_woperator.io.source import StackedAxis
from tests.io.scenes import SPECIAL_CHARACTERS, create_scene, save_ome_zarr, save_tiff, start_python

BACKUP_NAME = "my cells.previous.wopproj"

SAVE_LOOP_SCRIPT = """
import dataclasses, itertools, sys
from napari_woperator.io import load_project, save_project
project = load_project(sys.argv[1])
for value in itertools.cycle(range(1, 200)):
    for entry in project.entries:
        entry.strokes[:] = value
    save_project(sys.argv[1], dataclasses.replace(project, seed=value))
    print(flush=True)
"""


@pytest.fixture
def project_path(tmp_path):
    """The path of a saved project of two images."""
    entries = []
    for seed, name in enumerate(["=één [b].tif", "two.tif"]):
        image, _, strokes = create_scene(seed=seed)
        file = save_tiff(tmp_path / "work" / "raw data" / name, image)
        entries.append(ProjectEntry(name, strokes, read_image(file, spacing=(2, 2)), ImageSource((file,))))
    project = Project(
        entries, {3: SPECIAL_CHARACTERS}, {7: "#ff8800"}, SingleWindow(size=5), zero_is_class=True, seed=4
    )
    path = tmp_path / "work" / "my cells.wopproj"
    save_project(path, project)
    return path


@pytest.fixture
def second_image_path(project_path):
    return project_path.parent / "raw data" / "two.tif"


def create_entry(file, strokes):
    return ProjectEntry(file.stem, strokes, read_image(file), ImageSource((file,)))


def save_and_load(directory, entry):
    """Return `entry` after a round trip through the project a.wopproj in `directory`."""
    save_project(directory / "a.wopproj", Project([entry]))
    project = load_project(directory / "a.wopproj")
    assert project.problems == []
    return project.entries[0]


def test_moved_project_loads_with_writable_strokes(tmp_path, project_path):
    project = load_project(project_path.parent.rename(tmp_path / "moved") / project_path.name)
    assert project.problems == []
    assert (project.names, project.colours) == ({3: SPECIAL_CHARACTERS}, {7: "#ff8800"})
    assert (project.method, project.zero_is_class, project.seed) == (SingleWindow(size=5), True, 4)
    for seed, entry in enumerate(project.entries):
        image, _, strokes = create_scene(seed=seed)
        assert entry.files == (tmp_path / "moved" / "raw data" / entry.name,)
        assert (entry.image.spacing, entry.image.unit) == ((2, 2), "micrometer")
        assert entry.strokes.flags.writeable
        np.testing.assert_array_equal(entry.image.data, image)
        np.testing.assert_array_equal(entry.strokes, strokes)
        np.testing.assert_array_equal(tifffile.imread(entry.saved_record.strokes), strokes)


@pytest.mark.parametrize(
    ("pixels", "cause", "is_changed"),
    [(None, "does not exist", False), (create_scene(seed=9)[0], "has changed", True), (np.eye(9), "(9, 9)", False)],
)
def test_missing_or_changed_image_affects_only_its_entry(project_path, second_image_path, pixels, cause, is_changed):
    if pixels is None:
        second_image_path.unlink()
    else:
        save_tiff(second_image_path, pixels)
    intact_entry, affected_entry = load_project(project_path).entries
    assert intact_entry.error_message is None
    assert affected_entry.image is None
    assert affected_entry.is_changed == is_changed
    assert "two.tif" in affected_entry.error_message
    assert cause in affected_entry.error_message


def test_recompressed_image_is_unchanged(project_path, second_image_path):
    save_tiff(second_image_path, create_scene(seed=1)[0], compression="lzw")
    assert load_project(project_path).problems == []


def test_strokes_are_preserved_by_saves_while_image_is_missing(tmp_path, project_path, second_image_path):
    moved_path = second_image_path.rename(tmp_path / "moved.tif")
    for _ in range(3):
        save_project(project_path, load_project(project_path))
    moved_path.rename(second_image_path)
    project = load_project(project_path)
    assert project.problems == []
    _, _, expected_strokes = create_scene(seed=1)
    np.testing.assert_array_equal(project.entries[1].strokes, expected_strokes)


def test_missing_strokes_file_is_reported(project_path):
    next(project_path.parent.glob("*_strokes/two*")).unlink()
    intact_entry, affected_entry = load_project(project_path).entries
    assert intact_entry.error_message is None
    assert affected_entry.strokes is None
    assert "strokes.tif does not exist" in affected_entry.error_message


def test_save_deletes_only_strokes_that_no_project_references(project_path):
    copy_path = shutil.copy(project_path, project_path.with_name("copy.wopproj"))
    project = load_project(project_path)
    for value in range(1, 5):
        entry = replace(project.entries[0], strokes=np.full((64, 80), value))
        save_project(project_path, replace(project, entries=[entry]))
    assert load_project(project_path).entries[0].strokes.max() == 4
    assert load_project(project_path.with_name(BACKUP_NAME)).entries[0].strokes.max() == 3
    assert load_project(copy_path).problems == []
    assert len(list(project_path.parent.glob("*_strokes/*"))) == 4


def test_image_with_one_file_per_channel_is_referenced(tmp_path):
    planes = [create_scene(seed=seed)[0] for seed in range(2)]
    files = tuple(save_tiff(tmp_path / f"{index}.tif", plane) for index, plane in enumerate(planes))
    source = ImageSource(files, stacked=(StackedAxis("C", ("0", "1")),))
    _, _, strokes = create_scene()
    entry = save_and_load(tmp_path, ProjectEntry("both", strokes, Image(np.stack(planes), "CYX"), source))
    assert entry.files == files
    np.testing.assert_array_equal(entry.image.data, planes)


def test_file_name_that_is_not_utf_8_is_preserved(tmp_path):
    image, _, strokes = create_scene()
    try:
        file = save_tiff(tmp_path / os.fsdecode(b"5\xb5m.tif"), image)
    except (OSError, UnicodeError):
        pytest.skip("the file system requires Unicode names")
    entry = save_and_load(tmp_path, create_entry(file, strokes))
    assert (entry.name, entry.files) == (file.stem, (file,))


@pytest.mark.parametrize(("axes", "shape"), [("YX", (9, 8)), ("YXS", (9, 8, 3)), ("XCYZ", (9, 3, 8, 4))])
@pytest.mark.parametrize("has_stale_source", [False, True])
def test_image_without_matching_file_is_copied(tmp_path, axes, shape, has_stale_source):
    image = Image(np.random.default_rng(0).random(shape), axes)
    strokes = np.random.default_rng(1).choice([0, 1, 70000], image.label_shape)
    source = None
    if has_stale_source:
        source = ImageSource((save_tiff(tmp_path / "before filtering.tif", np.zeros(shape)),))
    entry = save_and_load(tmp_path, ProjectEntry("../computed", strokes, image, source))
    np.testing.assert_array_equal(entry.image.data, image.data, strict=True)
    np.testing.assert_array_equal(entry.strokes, strokes)


@pytest.mark.parametrize(("axes", "shape"), [("TYX", (5, 40, 50)), ("YXS", (70, 50, 3))])
@pytest.mark.parametrize("dtype", [">u2", "f4", "?"])
def test_large_image_is_copied_once_until_it_changes(tmp_path, small_memory_limit, monkeypatch, axes, shape, dtype):
    monkeypatch.setattr("napari_woperator.io.project.image_copy._MAX_BLOCK_PIXEL_COUNT", 700)
    image = Image(np.random.default_rng(0).integers(0, 3, shape).astype(dtype), axes)
    entry = ProjectEntry("denoised", np.ones(image.label_shape, np.uint8), image)
    first_entry = save_and_load(tmp_path, entry)
    second_entry = save_and_load(tmp_path, entry)
    np.testing.assert_array_equal(second_entry.image.data, image.data)
    assert first_entry.files == second_entry.files == tuple(tmp_path.glob("a_strokes/*-image.tif"))
    image.data[1, 20, 2] = not image.data[1, 20, 2]
    np.testing.assert_array_equal(save_and_load(tmp_path, entry).image.data, image.data)


def test_user_image_in_strokes_directory_is_never_deleted(tmp_path):
    image, _, strokes = create_scene()
    file = save_tiff(tmp_path / "a_strokes" / "raw.tif", image)
    save_project(tmp_path / "a.wopproj", Project([create_entry(file, strokes)]))
    for _ in range(3):
        save_project(tmp_path / "a.wopproj", Project([]))
    assert list(file.parent.iterdir()) == [file]


def test_saving_under_new_name_duplicates_image_copies(tmp_path):
    image, _, strokes = create_scene()
    entry = save_and_load(tmp_path, ProjectEntry("computed", strokes, Image(image, "YX")))
    save_project(tmp_path / "b.wopproj", Project([entry]))
    shutil.rmtree(tmp_path / "a_strokes")
    np.testing.assert_array_equal(load_project(tmp_path / "b.wopproj").entries[0].image.data, image)


@pytest.mark.parametrize("pixel_count", [0, 300])
@pytest.mark.parametrize("is_large", [False, True])
def test_sparse_strokes_are_preserved(tmp_path, request, pixel_count, is_large):
    shape = (2, 600, 1100)
    file = save_ome_zarr(tmp_path / "a.zarr", np.ones(shape, np.uint8), "ZYX", chunks=512)
    if is_large:
        request.getfixturevalue("small_memory_limit")
    rng = np.random.default_rng(0)
    dense = np.zeros(shape, np.int32)
    dense[1, 500:, 1000:].flat[rng.choice(10000, pixel_count)] = rng.choice([1, 300], pixel_count)
    strokes = SparseLabels(shape, np.array(dense.nonzero()), dense[dense > 0])

    loaded = save_and_load(tmp_path, create_entry(file, strokes)).strokes

    assert isinstance(loaded, SparseLabels) == is_large
    if is_large:
        expected_pixels = set(zip(*strokes.indices, strokes.ids, strict=True))
        assert set(zip(*loaded.indices, loaded.ids, strict=True)) == expected_pixels
    np.testing.assert_array_equal(tifffile.imread(next(tmp_path.glob("a_strokes/*"))), dense)


def test_large_dense_strokes_load_as_sparse_labels(tmp_path, small_memory_limit):
    image, _, strokes = create_scene()
    loaded = save_and_load(tmp_path, create_entry(save_tiff(tmp_path / "a.tif", image), strokes)).strokes
    np.testing.assert_array_equal(loaded.indices, strokes.nonzero())
    np.testing.assert_array_equal(loaded.ids, strokes[strokes > 0])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_project_with_windows_encoding_and_separators_loads(project_path, encoding):
    text = project_path.read_text("utf-8").replace("raw data/", "raw data\\\\")
    project_path.write_text(text, encoding, newline="\r\n")
    project = load_project(project_path)
    assert project.problems == []
    assert project.names == {3: SPECIAL_CHARACTERS}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 4}, "version is 4"), ({"colours": {"1": "red"}}, "colours.1"), ({"images": [{}]}, "images.0.name")],
)
def test_error_for_invalid_project_names_the_key(project_path, change, message):
    project_path.write_text(json.dumps(json.loads(project_path.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        load_project(project_path)


@pytest.mark.parametrize("delay_seconds", [0.002, 0.013, 0.031])
def test_killed_save_leaves_consistent_project(project_path, delay_seconds):
    with start_python(SAVE_LOOP_SCRIPT, project_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        time.sleep(delay_seconds)
        process.kill()
    project = load_project(project_path)
    assert project.problems == []
    assert all((entry.strokes == project.seed).all() for entry in project.entries)
    assert load_project(project_path.with_name(BACKUP_NAME)).problems == []


def test_image_moved_to_subdirectory_is_found_by_digest(project_path, second_image_path):
    save_tiff(project_path.parent / "other pixels" / "two.tif", create_scene(seed=9)[0])
    moved_path = project_path.parent / "sorted" / "day 2" / "two.tif"
    moved_path.parent.mkdir(parents=True)
    second_image_path.rename(moved_path)
    project = load_project(project_path)
    assert project.problems == []
    assert project.entries[1].files == (moved_path,)


def test_change_outside_sampled_blocks_of_large_image_is_detected(tmp_path, small_memory_limit):
    image = np.zeros((1200, 1200), np.uint8)
    file = save_tiff(tmp_path / "a.tif", image)
    save_and_load(tmp_path, create_entry(file, np.ones_like(image)))
    image[0, -1] = 1
    save_tiff(file, image)
    assert load_project(tmp_path / "a.wopproj").entries[0].is_changed


def test_store_moved_while_open_is_not_copied_as_zeros(tmp_path, small_memory_limit):
    image, _, strokes = create_scene()
    store_path = save_ome_zarr(tmp_path / "a.zarr", image, "YX")
    entry = create_entry(store_path, strokes)
    moved_path = store_path.rename(tmp_path / "b.zarr")
    (warning,) = save_project(tmp_path / "a.wopproj", Project([entry]))
    assert "a.zarr was moved" in warning
    located_entry = locate_image(load_project(tmp_path / "a.wopproj").entries[0], moved_path)
    np.testing.assert_array_equal(adopt_image(located_entry).image.data, image)
