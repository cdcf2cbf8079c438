"""A batch repeats the analysis that its operator stores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from typer.testing import CliRunner

from napari_woperator.cli import app
from napari_woperator.compute import (
    Analysis,
    InputError,
    Multiscale,
    ObjectFilters,
    ObjectSet,
    ThresholdClassifier,
    load,
    run_analysis,
    train,
)
from napari_woperator.compute.inference.predictor import Predictor
from napari_woperator.io import BatchOptions, read_image, read_labels, run_batch
from tests.io.batch.helpers import get_statuses
from tests.io.scenes import requires_cluster, save_tiff
from tests.scenes import draw_row_strokes, make_nucleated_cells

NUCLEI = ObjectSet(name="Nuclei", classes=(3, 4), classifier=ThresholdClassifier(column="foci_count", threshold=0))
CELLS = ObjectSet(name="cells", classes=(2, 3, 4), source="Nuclei")
FOCI = ObjectSet(name="foci", classes=(4,), parent="Nuclei")
ANALYSIS = Analysis(object_sets=(NUCLEI, CELLS, FOCI))
IMAGE, TRUTH = make_nucleated_cells()


@pytest.fixture(scope="module")
def operator():
    return train(IMAGE, draw_row_strokes(TRUTH, 2), method=Multiscale(capacity=0.2)).with_analysis(ANALYSIS)


@pytest.fixture
def apply_analysis(operator, tmp_path, monkeypatch):
    """A function that runs a batch on in/a.tif, with the results in out."""
    monkeypatch.chdir(tmp_path)
    save_tiff(tmp_path / "in" / "a.tif", IMAGE)

    def run(analysis=ANALYSIS, output_directory="out", **options):
        return run_batch(operator.with_analysis(analysis), "in", output_directory, BatchOptions(threads=1, **options))

    return run


@pytest.fixture
def predicted_boxes(monkeypatch):
    boxes = []
    predict_tile = Predictor.predict_tile
    monkeypatch.setattr(Predictor, "predict_tile", lambda *args: boxes.append(args[2]) or predict_tile(*args))
    return boxes


def list_outputs():
    return {path.name for path in Path("out").glob("[!.]*")} - {"report.html", "summary.csv"}


def read_set_counts():
    summary = pd.read_csv("out/summary.csv", keep_default_na=False).query("set != ''")
    return list(zip(summary["set"], summary["kind"], summary["objects"].astype(int), strict=True))


def test_batch_equals_run_analysis(apply_analysis, operator, is_streamed):
    assert get_statuses(apply_analysis()) == ["done"]
    expected = run_analysis(operator, IMAGE)
    np.testing.assert_array_equal(read_labels("out/a_segmentation.tif").data[:], operator.predict(IMAGE))
    for name in ANALYSIS.names:
        np.testing.assert_array_equal(read_labels(f"out/a_objects.{name.lower()}.tif").data[:], expected.objects[name])
        actual_table = pd.read_csv(f"out/objects.{name.lower()}.csv")
        expected_table = pd.DataFrame(expected.tables[name]).drop(columns="on_border")
        pd.testing.assert_frame_equal(actual_table[expected_table.columns], expected_table, check_dtype=False)
    kinds = [("Nuclei", "negative", 1), ("Nuclei", "positive", 3)]
    assert read_set_counts() == [("Nuclei", "", 4), *kinds, ("cells", "", 4), ("foci", "", 6)]
    assert "Nuclei positive 3; cells 4" in Path("out/report.html").read_text("utf-8")
    assert load(next(Path("out/.woperator").glob("*.wop"))).analysis == ANALYSIS


@pytest.mark.parametrize("options", [{}, {"objects": 4}])
def test_each_image_is_predicted_once(apply_analysis, predicted_boxes, options):
    assert get_statuses(apply_analysis(**options)) == ["done"]
    assert len(predicted_boxes) == 1
    assert get_statuses(apply_analysis(resume=True, **options)) == ["skipped"]
    assert len(predicted_boxes) == 1


@pytest.mark.parametrize("output_format", ["tiff", "zarr"])
def test_probabilities_share_the_prediction_of_the_objects(operator, apply_analysis, predicted_boxes, output_format):
    (outcome,) = apply_analysis(probabilities=True, format=output_format)
    assert len(predicted_boxes) == 1
    probabilities = read_image(next(Path("out").glob("a_probabilities.*")))
    np.testing.assert_array_equal(np.moveaxis(probabilities.data, 0, -1), operator.predict_proba(IMAGE))
    np.testing.assert_array_equal(read_labels(outcome.outputs[0]).data, operator.predict(IMAGE))
    cells = read_labels(next(Path("out").glob("a_objects.cells.*"))).data
    np.testing.assert_array_equal(cells, run_analysis(operator, IMAGE).objects["cells"])


def test_geojson_carries_kinds_and_measurements(apply_analysis):
    apply_analysis(outlines=("geojson",))
    features = json.loads(Path("out/a_objects.nuclei.geojson").read_text())["features"]
    properties = [feature["properties"] for feature in features]
    actual = sorted((item["measurements"]["foci_count"], item["classification"]["name"]) for item in properties)
    assert actual == [(0, "negative"), (1, "positive"), (2, "positive"), (3, "positive")]
    assert '"name": "foci"' in Path("out/a_objects.foci.geojson").read_text()


def test_new_threshold_is_applied_without_predicting(apply_analysis, predicted_boxes):
    apply_analysis(outlines=("geojson",))
    rule = ThresholdClassifier(column="foci_count", threshold=2)
    assert get_statuses(apply_analysis(ANALYSIS.with_set(NUCLEI.replace_fields(classifier=rule)), resume=True)) == [
        "done"
    ]
    assert len(predicted_boxes) == 1
    assert ("Nuclei", "positive", 1) in read_set_counts()
    assert Path("out/a_objects.nuclei.geojson").read_text().count('"positive"') == 1


def test_other_objects_need_overwrite_and_leave_no_stale_files(apply_analysis):
    apply_analysis(outlines=("geojson",))
    changed = Analysis(object_sets=(FOCI.replace_fields(parent=None, filters=ObjectFilters(min_size=1000)),))
    for analysis in (changed, None):
        assert get_statuses(apply_analysis(analysis, resume=True)) == ["failed"]
    assert get_statuses(apply_analysis(changed, overwrite=True)) == ["done"]
    assert list_outputs() == {"a_segmentation.tif", "a_objects.foci.tif", "objects.foci.csv"}
    assert read_set_counts() == [("foci", "", 0)]
    apply_analysis(objects=4, overwrite=True)
    assert list_outputs() == {"a_segmentation.tif", "a_objects.tif", "objects.csv"}


def test_resume_adds_an_analysis_and_restores_a_deleted_set(apply_analysis):
    apply_analysis(None)
    assert get_statuses(apply_analysis(resume=True)) == ["done"]
    expected_outputs = list_outputs()
    Path("out/a_objects.cells.tif").unlink()
    assert get_statuses(apply_analysis(resume=True)) == ["done"]
    assert list_outputs() == expected_outputs


def test_renamed_input_is_counted_once(apply_analysis):
    apply_analysis(outlines=("imagej",))
    Path("in/a.tif").rename("in/b.tif")
    apply_analysis(resume=True)
    assert not list(Path("out").glob("a_*"))
    assert len(pd.read_csv("out/objects.foci.csv")) == 6


def test_set_files_are_not_inputs(apply_analysis):
    apply_analysis(output_directory="in", outlines=("geojson",))
    outcomes = apply_analysis(output_directory="in", resume=True)
    assert get_statuses(outcomes) == ["skipped"]
    assert not outcomes.remark


def test_outlines_need_objects(apply_analysis):
    with pytest.raises(InputError, match="outlines requires objects"):
        apply_analysis(None, outlines=("geojson",))


@requires_cluster
def test_cluster_writes_the_same_results(apply_analysis, monkeypatch):
    apply_analysis(probabilities=True)
    addresses = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **addresses) as cluster:
        apply_analysis(output_directory="in_memory", scheduler=cluster.scheduler_address, probabilities=True)
        monkeypatch.setattr("napari_woperator.io.batch.worker.is_large", lambda *_: True)
        apply_analysis(output_directory="streamed", scheduler=cluster.scheduler_address, probabilities=True)
    for directory in ("in_memory", "streamed"):
        assert Path(directory, "objects.nuclei.csv").read_bytes() == Path("out/objects.nuclei.csv").read_bytes()
        probabilities = read_image(Path(directory, "a_probabilities.tif"))
        np.testing.assert_array_equal(probabilities.data, read_image("out/a_probabilities.tif").data)


def test_commands_apply_and_list_the_analysis(apply_analysis, operator):
    operator.save("cells.wop")
    assert CliRunner().invoke(app, ["apply", "cells.wop", "in", "-o", "out"]).exit_code == 0
    assert ("foci", "", 6) in read_set_counts()
    output = CliRunner().invoke(app, ["inspect", "cells.wop"], env={"COLUMNS": "200"}).output
    assert "Nuclei grown in class 2 + class 3 + class 4" in output
    assert "positive if foci_count > 0" in output
