"""Validation points in a project file."""

import json

import pytest

from napari_woperator.compute import Image, InputError, ValidationSample, extend_validation_sample
from napari_woperator.io import Project, ProjectEntry, load_project, save_project
from napari_woperator.io.validation.validation_set import ValidatedImage, ValidationSet
from tests.io.scenes import create_scene


def test_points_and_answers_round_trip_and_are_validated(tmp_path):
    image, truth, strokes = create_scene()
    sample = extend_validation_sample(ValidationSample(), truth, 5)
    sample = sample.with_answer(0, 7).with_answer(1, None, is_skipped=True)
    expected = ValidationSet(images=[ValidatedImage(name="a", digest="0", shape=truth.shape)], sample=sample)
    path = tmp_path / "a.wopproj"
    save_project(path, Project([ProjectEntry("a", strokes, Image(image, "YX"))], validation_set=expected))
    assert load_project(path).validation_set == expected

    content = json.loads(path.read_text("utf-8"))
    assert content["version"] == 3
    point = content["validation"]["sample"]["points"][0]
    assert list(point) == ["image", "coordinates", "design", "stratum", "answer", "skipped"]
    point["coordinates"] = [0, truth.shape[1]]
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="outside its image"):
        load_project(path)
