import json

import numpy as np
import pytest

from napari_woperator.compute import Analysis, Image, InputError, ObjectSet
from napari_woperator.compute.objects.classification import ThresholdClassifier
from napari_woperator.io import Project, ProjectEntry, load_project, save_project
from napari_woperator.io.project.object_kinds import ObjectClick, ObjectKinds

ANALYSIS = Analysis(
    object_sets=[ObjectSet(name="nuclei", classes=[2]), ObjectSet(name="ring", source="nuclei", distance=2)]
)
KINDS = ObjectKinds(
    names={1: "interphase", 3: "mitotic"},
    clicks=[ObjectClick(image_digest="0123", index=(4, 5), kind_id=3)],
    classifier=ThresholdClassifier(column="area", threshold=20),
)


@pytest.fixture
def project_path(tmp_path):
    image = Image(np.eye(8, dtype=np.uint8), "YX")
    project = Project([ProjectEntry("a", image.data, image)], analysis=ANALYSIS, object_kinds={"nuclei": KINDS})
    save_project(tmp_path / "a.wopproj", project)
    return tmp_path / "a.wopproj"


def test_analysis_and_kinds_round_trip(project_path):
    project = load_project(project_path)
    assert json.loads(project_path.read_bytes())["version"] == 3
    assert project.analysis == ANALYSIS
    assert project.object_kinds == {"nuclei": KINDS}


def test_negative_click_index_raises_input_error(project_path):
    content = json.loads(project_path.read_bytes())
    content["object_kinds"]["nuclei"]["clicks"][0]["index"] = [-1, 0]
    project_path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"object_kinds\.nuclei\.clicks\.0\.index"):
        load_project(project_path)
