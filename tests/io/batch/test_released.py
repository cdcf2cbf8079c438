"""A batch that release 0.2.0 finished. Never regenerate it.

Release 0.2.0 stored absolute input paths. Those in the fixture start with /experiment, as if it had been moved since.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from napari_woperator.compute import load
from napari_woperator.io import BatchOptions, run_batch
from tests.io.batch.helpers import get_statuses

RELEASED = Path(__file__).parents[1] / "released" / "0.2.0" / "batch"
OPTIONS = BatchOptions(
    group="_t{T}", objects=2, outlines=("geojson", "imagej"), within="region.geojson", probabilities=True, resume=True
)


@pytest.fixture(autouse=True)
def copy_batch(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def resume_batch(**options):
    outcomes = run_batch(load("cells.wop"), "images", "results", replace(OPTIONS, **options))
    return get_statuses(outcomes)


def get_modification_times():
    return {path.name: path.stat().st_mtime_ns for path in Path("results").glob("*_*")}


def test_resume_skips_finished_images_and_keeps_their_rows():
    modification_times = get_modification_times()
    assert resume_batch() == ["skipped"] * 3
    assert get_modification_times() == modification_times
    assert sorted(path.name for path in Path("results").glob("*.csv")) == ["objects.csv", "summary.csv"]
    for name in ("summary.csv", "objects.csv"):
        expected = pd.read_csv(RELEASED / "results" / name).drop(columns="file")
        pd.testing.assert_frame_equal(pd.read_csv(Path("results", name))[expected.columns], expected)


def test_resume_adds_provenance_and_relative_paths():
    resume_batch()
    summary = pd.read_csv("results/summary.csv")
    assert set(summary["file"]) == {f"../images/{name}.tif" for name in ("movie", "plain", "series_t0")}
    assert set(summary["filters"]) == {"min_size=10 µm², max_size=4000 µm², fill_holes=True"}
    assert summary["region"].str.startswith("../region.geojson").all()
    assert set(summary["version"]) == {"0.2.0"}


def test_renamed_input_is_counted_once():
    Path("images/plain.tif").rename("images/renamed.tif")
    assert resume_batch() == ["skipped", "skipped", "done"]
    assert not list(Path("results").glob("plain*"))
    assert pd.read_csv("results/summary.csv")["file"].nunique() == 3


def test_removing_the_region_keeps_the_stored_objects():
    assert resume_batch(within=None, objects=None, outlines=()) == ["done"] * 3
    assert len(pd.read_csv("results/objects.csv")) > len(pd.read_csv(RELEASED / "results" / "objects.csv"))
    assert Path("results/plain_objects.tif").read_bytes() == (RELEASED / "results" / "plain_objects.tif").read_bytes()
