"""Projects saved by earlier releases. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import tifffile

from napari_woperator.compute import Multiscale, ObjectFilters, SparseLabels, TwoLevel, load
from napari_woperator.io import load_project, read_image, save_project

RELEASED = Path(__file__).parents[1] / "released"
PROJECT_0_1_0 = RELEASED / "0.1.0"
PROJECT_0_2_0 = RELEASED / "0.2.0" / "project"


def test_release_0_1_0_project_loads_completely():
    project = load_project(PROJECT_0_1_0 / "cells.wopproj")
    assert (project.problems, project.names, project.colours) == ([], {3: "fond é", 300: "cell"}, {300: "#ff8800"})
    assert (project.method, project.seed) == (Multiscale(smoothing=2, normalise=False), 4)
    assert [(entry.name, entry.image.axes, entry.image.spacing) for entry in project.entries] == [
        ("grey", "YX", None),
        ("stack", "ZYX", (2, 0.5, 0.5)),
        ("two channels", "CYX", None),
        ("RGB, from no file", "YXS", None),
    ]
    with np.load(PROJECT_0_1_0 / "contents.npz") as contents:
        for index, entry in enumerate(project.entries):
            np.testing.assert_array_equal(entry.image.data, contents[f"image-{index}"])
            np.testing.assert_array_equal(entry.strokes, contents[f"strokes-{index}"])


def test_version_1_project_uses_stored_pixel_values(tmp_path):
    """Release 0.1.0 did not invert white-is-zero images."""
    shutil.copytree(PROJECT_0_1_0, tmp_path, dirs_exist_ok=True)
    entry = load_project(tmp_path / "cells.wopproj").entries[0]
    tifffile.imwrite(entry.files[0], entry.image.data, photometric="miniswhite")
    for _ in range(2):
        project = load_project(tmp_path / "cells.wopproj")
        assert (project.problems, project.entries[0].files) == ([], entry.files)
        np.testing.assert_array_equal(project.entries[0].image.data, entry.image.data)
        save_project(tmp_path / "cells.wopproj", project)


def test_format_2_project_and_format_3_operator_keep_scenes_and_channels():
    directory = RELEASED / "format-2"
    project = load_project(directory / "cells.wopproj")
    assert (project.problems, project.names) == ([], {3: "fond é", 7: "cell"})
    assert [len(entry.files) for entry in project.entries] == [1, 2]
    with np.load(directory / "contents.npz") as contents:
        for entry in project.entries:
            np.testing.assert_array_equal(entry.image.data, [contents["image"]])
            np.testing.assert_array_equal(entry.strokes, contents["strokes"])
        labels = load(directory / "gfp.wop").predict(read_image(directory / "scenes.ome.tif", scene=2))
        np.testing.assert_array_equal(labels, contents["labels"])


def test_release_0_2_0_project_loads_objects_filters_and_calibration():
    project = load_project(PROJECT_0_2_0 / "cells.wopproj")
    assert project.problems == []
    assert (project.names, project.colours) == ({1: "background", 2: "cell é"}, {1: "#102030", 2: "#ff8800"})
    assert project.method == TwoLevel(
        per_slice=True, scale=2, size=5, share=0.5, levels=3, quantisation="window", windows="parity", count=4, points=9
    )
    assert (project.seed, project.zero_is_class) == (7, False)
    assert project.filters == {
        2: ObjectFilters(min_size=1.5, max_size=40, drop_border=True, fill_holes=True, split=False)
    }
    movie, sequence = project.entries
    assert (movie.image.spacing, movie.image.unit, movie.image.time_step) == ((0.5, 0.25), "micrometer", 30)
    assert (movie.image.channel_names, movie.image.channel_selection, movie.image.axis_calibrations["X"].start) == (
        ("GFP",),
        ((1,), 2),
        10,
    )
    assert (len(sequence.files), sequence.objects) == (2, None)
    with np.load(PROJECT_0_2_0 / "contents.npz") as expected:
        np.testing.assert_array_equal(movie.image.data, expected["movie"][:, 1:])
        np.testing.assert_array_equal(sequence.image.data, expected["movie"][:, 0])
        assert movie.objects.digest == SparseLabels.of(expected["objects"]).digest
        for entry in project.entries:
            np.testing.assert_array_equal(entry.strokes, expected["strokes"])


def test_saving_release_0_2_0_project_keeps_every_stored_key_and_value(tmp_path):
    def assert_contains(actual, expected, key):
        if isinstance(expected, dict):  # later releases may add keys
            for name in expected.keys() - {"strokes", "objects"}:  # each save gives these files new names
                assert_contains(actual[name], expected[name], name)
            assert actual.keys() >= expected.keys()
        elif key == "images":
            for actual_image, expected_image in zip(actual, expected, strict=True):
                assert_contains(actual_image, expected_image, "image")
        else:
            assert actual == expected, key

    shutil.copytree(PROJECT_0_2_0, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "cells.wopproj"
    released_content = json.loads(path.read_bytes())
    save_project(path, load_project(path))
    assert_contains(json.loads(path.read_bytes()), released_content, "")
