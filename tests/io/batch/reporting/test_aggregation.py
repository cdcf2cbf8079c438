"""The tables, outlines and HTML report of a batch."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import LocalCluster
from shapely import box

from napari_woperator.compute import ClassTable, Image, measure_objects, train
from napari_woperator.io import BatchOptions, read_examples, read_image, run_batch, write_table
from napari_woperator.io.outlines import Outline, rasterise_outlines, read_outlines, write_geojson
from tests.io.batch.helpers import get_statuses
from tests.io.outlines.helpers import to_dense
from tests.io.scenes import requires_cluster, save_ome_zarr
from tests.scenes import draw_ball_strokes, make_balls

SHAPE = (120, 160)
HTML_CLASS_NAME = "<b>cell</b>"


def save_calibrated_tiff(path, data, axes="YX"):
    """Save `data` with pixels of 0.5 µm and a frame interval of 30 s."""
    metadata = {"axes": axes, "unit": "um", "finterval": 30}
    tifffile.imwrite(path, data, imagej=True, resolution=(2, 2), metadata=metadata)


def read_table(name, output_directory="out"):
    return pd.read_csv(f"{output_directory}/{name}.csv")


def read_report():
    return Path("out/report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def operator():
    image, truth = make_balls()
    trained_operator = train(Image(image, "YX", (0.5, 0.5), "um"), draw_ball_strokes(truth))
    return trained_operator.with_legend({1: "=void", 2: HTML_CLASS_NAME}, {})


@pytest.fixture
def apply_operator(operator, tmp_path, monkeypatch):
    """A function that runs a batch on an image and a movie of two frames, and returns the statuses."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    save_calibrated_tiff("in/a.tif", make_balls(seed=1)[0])
    save_calibrated_tiff("in/movie.tif", np.stack([make_balls(SHAPE, seed)[0] for seed in (2, 3)]), "TYX")

    def run_on_inputs(operator=operator, output_directory="out", **options):
        return get_statuses(run_batch(operator, "in", output_directory, BatchOptions(**options)))

    return run_on_inputs


def test_summary_is_always_written(apply_operator):
    apply_operator()
    summary = read_table("summary")
    assert summary["name"].tolist() == ["'=void", HTML_CLASS_NAME] * 3
    last_row = summary.iloc[-1]
    assert (last_row["frame"], last_row["time_s"], last_row["unit"]) == (1, 30, "µm²")
    is_cell = tifffile.imread("out/movie_segmentation.tif")[1] == 2
    assert last_row["area"] == pytest.approx(is_cell.sum() / 4)
    assert last_row["fraction"] == pytest.approx(is_cell.mean())
    assert not Path("out/objects.csv").exists()


def test_objects_tables_and_outlines_match_python_api(apply_operator, operator, monkeypatch):
    monkeypatch.setattr("napari_woperator.io.tables._CHUNK_ROW_COUNT", 7)
    assert apply_operator(objects=HTML_CLASS_NAME, outlines=("geojson", "imagej")) == ["done"] * 2
    image = read_image("in/movie.tif")
    expected = operator.predict_objects(image, 2)
    np.testing.assert_array_equal(tifffile.imread("out/movie_objects.tif"), expected)

    rows = read_table("objects").query("file.str.endswith('movie.tif')")
    for name, column in measure_objects(expected, image).items():
        assert rows[name].to_numpy(column.dtype).tolist() == pytest.approx(column.tolist()), name
    summary_rows = read_table("summary").query("file.str.endswith('movie.tif') and `class` == 2")
    assert summary_rows["objects"].tolist() == rows.groupby("frame").size().tolist()

    for suffix in ("geojson", "zip"):
        result = rasterise_outlines(read_outlines(f"out/movie_objects.{suffix}"), image, ClassTable())
        np.testing.assert_array_equal(to_dense(result.objects), expected)
        assert result.class_table.names == {1: HTML_CLASS_NAME}
    (entry,) = read_examples([("in/movie.tif", "out/movie_objects.zip")]).entries
    assert len(entry.objects.pixel_counts) == expected.max()


def test_tables_are_complete_after_failure_and_resume(apply_operator, operator):
    apply_operator(output_directory="expected", objects=2)
    movie_path = Path("in/movie.tif")
    movie_bytes = movie_path.read_bytes()
    movie_path.write_bytes(b"corrupt")
    assert apply_operator(objects=2) == ["done", "failed"]
    assert read_table("summary")["note"].iloc[-1].startswith("Failed: ")
    assert read_table("objects")["file"].nunique() == 1

    movie_path.write_bytes(movie_bytes)
    assert apply_operator(objects=2, resume=True) == ["skipped", "done"]
    for name in ("summary", "objects"):
        pd.testing.assert_frame_equal(read_table(name), read_table(name, "expected"))
    assert apply_operator(operator.with_legend({2: "nucleus"}, {}), objects=2, resume=True) == ["skipped"] * 2
    assert set(read_table("objects")["name"]) == {"nucleus"}


def test_resume_adds_objects_and_recomputes_them_for_new_filters(apply_operator, operator):
    apply_operator()
    assert apply_operator(objects=2, resume=True) == ["done"] * 2
    assert read_table("objects")["area"].min() < 63
    filtered_operator = operator.with_filters(2, min_size=63)
    assert apply_operator(filtered_operator, objects=2, resume=True, overwrite=True) == ["done"] * 2
    assert read_table("objects")["area"].min() >= 63


@requires_cluster
def test_cluster_writes_same_tables_as_local_run(apply_operator, monkeypatch):
    save_ome_zarr("in/store.ome.zarr", make_balls(seed=4)[0], "YX")
    apply_operator(output_directory="local", objects=2)
    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        options = {"objects": 2, "scheduler": cluster.scheduler_address}
        apply_operator(output_directory="in_memory", **options)
        monkeypatch.setattr("napari_woperator.io.batch.worker.is_large", lambda *_: True)
        assert apply_operator(output_directory="streamed", **options) == ["done"] * 3
    expected_names = {path.name for path in Path("local").iterdir()}
    for directory in ("in_memory", "streamed"):
        pd.testing.assert_frame_equal(read_table("objects", directory), read_table("objects", "local"))
        assert {path.name for path in Path(directory).iterdir()} == expected_names


@pytest.mark.parametrize("within", ["region.geojson", "mask.tif", "{name}.tif"])
def test_region_limits_measurements(apply_operator, within):
    write_geojson("region.geojson", [Outline(box(0, 0, 80, 120))])
    left_half = np.broadcast_to(np.arange(160) < 80, SHAPE).astype(np.uint8)
    for name in ("mask", "a", "movie"):
        tifffile.imwrite(f"{name}.tif", left_half)
    apply_operator(objects=2)
    all_objects = read_table("objects")
    apply_operator(objects=2, resume=True, within=within)
    assert read_table("summary").groupby(["file", "frame"])["pixels"].sum().tolist() == [80 * 120] * 3
    assert read_table("objects")["object"].tolist() == all_objects.query("x < 40")["object"].tolist()


def test_class_of_other_operator_can_be_region(apply_operator, operator):
    operator.save("tissue.wop")
    apply_operator(within="tissue.wop", within_class=2)
    assert read_table("summary")["fraction"].tolist() == [0, 1] * 3


def test_empty_region_is_reported(apply_operator):
    tifffile.imwrite("mask.tif", np.ones(SHAPE, np.uint8))
    assert apply_operator(within="mask.tif", within_class=99) == ["done"] * 2
    assert set(read_table("summary")["note"]) == {"The region covers no pixel of the image, so nothing is measured."}


def test_report_is_self_contained_escaped_and_lists_warnings_first(apply_operator):
    save_calibrated_tiff("in/z invalid.tif", np.where(np.eye(*SHAPE), np.nan, make_balls()[0]).astype(np.float32))
    apply_operator(objects=2)
    report = read_report()
    assert report.index(">z invalid<") < report.index(">a<")
    assert report.count("src=") == report.count('src="data:image/jpeg') == 3
    assert "<b>" not in report
    assert "&lt;b&gt;cell" in report
    assert read_table("summary")["note"].notna().tolist() == [False] * 6 + [True] * 2


def test_report_leaves_frames_outside_region_blank(apply_operator):
    save_calibrated_tiff("in/movie.tif", np.stack([make_balls()[0]] * 3), "TYX")
    write_geojson("region.geojson", [Outline(box(0, 0, 80, 120), frame=frame) for frame in (0, 2)])
    apply_operator(within="region.geojson")
    report = read_report()
    assert "nan%" not in report
    curves = re.findall(r'<path d="([^"]*)"', report)
    assert [curve.count("M") for curve in curves] == [2, 2]  # each class has one segment on either side of frame 1


def test_file_names_that_are_not_utf_8_are_escaped(apply_operator):
    try:
        Path("in/a.tif").rename(os.fsdecode(b"in/5\xb5m.tif"))
    except (OSError, UnicodeError):
        pytest.skip("the file system requires Unicode names")
    Path(os.fsdecode(b"in/6\xb5m.tif")).write_bytes(b"corrupt")
    assert apply_operator(objects=2) == ["done", "failed", "done"]
    assert set(read_table("summary")["file"]) == {r"../in/5\udcb5m.tif", r"../in/6\udcb5m.tif", "../in/movie.tif"}
    assert r">5\udcb5m<" in read_report()


@pytest.mark.parametrize(
    ("name", "decimal_comma", "expected_row"),
    [("a.csv", False, "0.5,'=1+1,-2"), ("a.csv", True, "0,5;'=1+1;-2"), ("a.tsv", False, "0.5\t'=1+1\t-2")],
)
def test_table_format_suits_spreadsheets(tmp_path, name, decimal_comma, expected_row):
    write_table(tmp_path / name, {"µ": [0.5], "name": ["=1+1"], "n": [-2]}, decimal_comma=decimal_comma)
    header, row = (tmp_path / name).read_text("utf-8").splitlines()
    assert header.startswith("\ufeffµ")
    assert row == expected_row


def test_edited_table_is_kept_and_obsolete_table_is_deleted(apply_operator):
    apply_operator(objects=2)
    Path("out/summary.csv").write_text("edited")
    image, truth = make_balls()
    apply_operator(train(image, draw_ball_strokes(truth), seed=1), overwrite=True)
    assert sorted(path.name for path in Path("out").glob("*.csv")) == ["summary (kept 1).csv", "summary.csv"]
    assert Path("out/summary (kept 1).csv").read_text() == "edited"
