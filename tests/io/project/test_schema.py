import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from napari_woperator.compute import Image, InputError, SparseLabels
from napari_woperator.io import ImageSource, Project, ProjectEntry, load_project, save_project
from napari_woperator.io.project import schema
from napari_woperator.io.project.manifest import ImageRecord, Manifest
from tests.io import vendors

RELEASED = Path(__file__).parents[1] / "released" / "0.2.0" / "project"
INVALID_VALUES = [None, -1, 2**63, 1e400, "", "\0", "\ud800", "TT", [], [[]], [0], [2**63, 1, 1, 1], {}, {"a": 1}]


def list_json_paths(node, prefix=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*prefix, key)
        yield from list_json_paths(child, (*prefix, key))


def test_stored_keys_are_pinned():
    assert " ".join(schema.PROJECT) == (
        "format version names colours method zero_is_class seed filters analysis object_kinds validation "
        "batch_validation tracking images"
    )
    assert " ".join(schema.IMAGE) == (
        "name files strokes axes shape spacing unit digest objects file_digests scene stacked channels "
        "channel_names picked calibration track_corrections styles"
    )
    for record, model in ((schema.PROJECT, Manifest), (schema.IMAGE, ImageRecord)):
        assert {key.attribute for key in record.values()} == set(model.model_fields)


def test_frame_times_are_stored_after_the_time_calibration(tmp_path):
    image = Image(np.zeros((3, 8, 8), np.uint8), "TYX").with_frame_times([5, 6, 65])
    save_project(tmp_path / "a.wopproj", Project([ProjectEntry("a", image.data, image)]))
    (stored,) = json.loads((tmp_path / "a.wopproj").read_bytes())["images"]
    assert stored["calibration"] == {"T": [0, "second", 0, [0, 1, 60]]}
    assert load_project(tmp_path / "a.wopproj").entries[0].image.frame_times == (0, 1, 60)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[" * 100_000, "nested too deeply|Expecting"), ("[]", "must be a JSON object"), ('{"a": 1}', "unknown keys")],
    ids=["nested", "list", "unknown key"],
)
def test_malformed_json_raises_input_error(tmp_path, text, cause):
    (tmp_path / "a.wopproj").write_text(text)
    with pytest.raises(InputError, match=f"a.wopproj is not a usable project: .*({cause})"):
        load_project(tmp_path / "a.wopproj")


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    return shutil.copytree(RELEASED, tmp_path_factory.mktemp("project"), dirs_exist_ok=True)


@seed(0)
@settings(max_examples=150, deadline=None, database=None)
@given(data=st.data(), value=st.sampled_from(INVALID_VALUES))
def test_invalid_value_gives_input_error_or_usable_project(project_directory, data, value):
    content = json.loads((RELEASED / "cells.wopproj").read_bytes())
    *parents, key = data.draw(st.sampled_from(list(list_json_paths(content))))
    node = content
    for parent in parents:
        node = node[parent]
    node[key] = value
    (project_directory / "edited.wopproj").write_text(json.dumps(content))
    try:
        project = load_project(project_directory / "edited.wopproj")
    except InputError:
        return
    for entry in project.entries:
        assert entry.error_message or entry.image.label_shape == entry.strokes.shape


def test_impossible_shape_is_named(project_directory):
    content = json.loads((RELEASED / "cells.wopproj").read_bytes())
    content["images"][0]["shape"][0] = 2**63
    (project_directory / "shape.wopproj").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"images\.0: .*shape .* has too many elements"):
        load_project(project_directory / "shape.wopproj")


def load_with_misread_digest(path, misread_image, scene="0"):
    """Load a project that refers to `path`, but has the digest of the pixels that release 0.2.0 read from it."""
    labels = np.ones(misread_image.label_shape, np.uint8)
    entry = ProjectEntry("a", labels, misread_image, ImageSource((path,), scene), SparseLabels.of(labels))
    project_path = path.with_name("a.wopproj")
    save_project(project_path, Project([entry]))
    content = json.loads(project_path.read_bytes())
    content["images"][0] |= {"files": [path.name], "scene": scene}
    project_path.write_text(json.dumps(content))
    return load_project(project_path).entries[0]


def test_project_on_bgr_nd2_is_migrated(tmp_path):
    stored = np.random.default_rng(0).integers(0, 255, (1, 8, 8, 3), np.uint8)
    entry = load_with_misread_digest(vendors.save_nd2(tmp_path / "a.nd2", stored, [0]), Image(stored[0], "YXS"))
    np.testing.assert_array_equal(entry.image.data, stored[0, ..., ::-1])


def test_project_on_zero_padded_scene_is_migrated(tmp_path):
    plane = np.full((8, 8), 9, np.uint8)
    path = vendors.save_czi_planes(tmp_path / "a.czi", [(0, 0, 0), (0, 1, 0), (0, 2, 0), (1, 0, 0), (1, 1, 0)], plane)
    entry = load_with_misread_digest(path, Image(np.stack([plane, plane, 0 * plane]), "TYX"), scene="1")
    assert entry.image.data.shape == entry.strokes.shape == entry.objects.shape == (2, 8, 8)
    other_pixels = Image(np.stack([plane, 0 * plane, 0 * plane]), "TYX")
    assert load_with_misread_digest(path, other_pixels, scene="1").image is None


def test_project_on_indexed_colour_tiff_is_migrated(tmp_path):
    indices = np.eye(8, dtype=np.uint8)
    colormap = np.zeros((3, 256), np.uint16)
    colormap[0, 1] = 0xFFFF
    description = "ImageJ=1.54f\n8bitcolor=true\n"
    tifffile.imwrite(tmp_path / "a.tif", indices, colormap=colormap, description=description, metadata=None)
    entry = load_with_misread_digest(tmp_path / "a.tif", Image(indices, "YX"))
    assert (entry.image.axes, entry.image.data[0, 0].tolist()) == ("YXS", [255, 0, 0])
