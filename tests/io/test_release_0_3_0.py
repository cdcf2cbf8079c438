"""An operator, a project and a finished batch of release 0.3.0, all for one simulated movie. Never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_woperator.compute import load, run_analysis
from napari_woperator.io import BatchOptions, load_project, run_batch
from tests.io.batch.helpers import get_statuses

RELEASED = Path(__file__).parent / "released" / "0.3.0"


@pytest.fixture
def project():
    return load_project(RELEASED / "cells.wopproj")


def test_operator_reproduces_labels_objects_and_kinds(project):
    operator = load(RELEASED / "cells.wop")
    image = project.entries[0].image
    assert np.mean(operator.predict(image) == tifffile.imread(RELEASED / "results/movie_segmentation.tif")) >= 0.99
    assert run_analysis(operator, image).tables["cells"]["kind"].tolist() == (
        pd.read_csv(RELEASED / "results/objects.cells.csv")["kind"].tolist()
    )
    assert (operator.analysis.names, operator.tracking.max_gap) == (("cells", "ring"), 1)


def test_project_loads_completely(project):
    (entry,) = project.entries
    assert (project.problems, project.names) == ([], {1: "background", 2: "cell"})
    assert (project.analysis.names, project.tracking.objects) == (("cells", "ring"), "cells")
    assert (np.unique(entry.strokes).tolist(), np.unique(entry.objects.ids).tolist()) == ([0, 1, 2], [1, 2, 3])
    assert [correction.kind for correction in entry.track_corrections] == ["unlink"]
    assert entry.styles[0].gamma == 0.8
    kinds = project.object_kinds["cells"]
    assert [kinds.names[click.kind_id] for click in kinds.clicks] == ["small", "small", "large", "large"]
    assert kinds.classifier is not None
    assert [point.true_label for point in project.validation_set.sample.points] == [1, 2]


def test_resume_skips_the_finished_image_and_keeps_its_rows(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    options = BatchOptions(resume=True)
    outcomes = run_batch(load(tmp_path / "cells.wop"), tmp_path / "images", tmp_path / "results", options)
    assert get_statuses(outcomes) == ["skipped"]
    for name in ("summary.csv", "objects.cells.csv", "objects.ring.csv", "tracks.csv"):
        expected = pd.read_csv(RELEASED / "results" / name)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results" / name)[expected.columns], expected)
