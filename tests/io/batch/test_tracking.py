"""Tracking in batches and from the command line."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from typer.testing import CliRunner

from napari_woperator.cli import app
from napari_woperator.compute import Analysis, InputError, ObjectSet, TrackingSettings, load, train
from napari_woperator.io import BatchOptions, run_batch
from napari_woperator.io.batch.outputs.tracks import resolve_tracking
from napari_woperator.samples import draw_strokes
from tests.compute.tracking.simulation import draw_lineage

PARENT_TRACKS = [0, 0, 2, 2, 4, 4]


@pytest.fixture(scope="module")
def movie():
    objects, _ = draw_lineage()
    return np.random.default_rng(0).normal(np.where(objects > 0, 200, 40), 5).astype(np.uint8), objects


@pytest.fixture(scope="module")
def operator(movie):
    pixels, objects = movie
    return train(pixels[-1], draw_strokes((objects[-1] > 0).astype(np.uint8) + 1)).with_legend({2: "cell"}, {})


@pytest.fixture
def input_path(movie, tmp_path):
    metadata = {"axes": "TYX", "finterval": 60, "unit": "micron"}
    tifffile.imwrite(tmp_path / "movie.tif", movie[0], imagej=True, resolution=(2, 2), metadata=metadata)
    return tmp_path / "movie.tif"


def test_batch_writes_track_tables_and_exports(operator, input_path, tmp_path):
    output_directory = tmp_path / "results"
    run_batch(
        operator,
        input_path,
        output_directory,
        BatchOptions(track=TrackingSettings(objects="cell"), export_tracks=("ctc", "geff")),
    )
    tracks = pd.read_csv(output_directory / "tracks.csv")
    assert tracks["parent_track"].tolist() == PARENT_TRACKS
    assert tracks["cycle_time"].dropna().tolist() == [360]
    assert set(tracks["file"]) == {"../movie.tif"}
    objects = pd.read_csv(output_directory / "objects.csv")
    assert objects.groupby("track")["speed"].mean()[1] == pytest.approx(1 / 60, rel=0.02)
    loaders = pytest.importorskip("traccuracy.loaders")
    assert len(loaders.load_ctc_data(str(output_directory / "movie_tracks.ctc")).get_divisions()) == 2
    geff = pytest.importorskip("geff")
    assert len(geff.read(output_directory / "movie_tracks.geff", backend="networkx")[0]) == len(objects)


def test_tracking_is_saved_with_the_operator_and_runs_by_default(operator, input_path, tmp_path):
    operator.with_tracking(TrackingSettings(objects="cell", max_gap=1)).save(tmp_path / "cells.wop")
    loaded = load(tmp_path / "cells.wop")
    assert loaded.tracking == TrackingSettings(objects=2, max_gap=1)
    run_batch(loaded, input_path, tmp_path / "results")
    assert pd.read_csv(tmp_path / "results/tracks.csv")["parent_track"].tolist() == PARENT_TRACKS
    (outcome,) = run_batch(operator, input_path, tmp_path / "results", BatchOptions(resume=True))
    assert outcome.status == "skipped"


def test_resume_adds_retains_updates_and_removes_tracks(operator, input_path, tmp_path):
    output_directory = tmp_path / "results"

    def resume_batch(operator, **options):
        (outcome,) = run_batch(operator, input_path, output_directory, BatchOptions(objects=2, resume=True, **options))
        return outcome.status

    def count_exported_tracks():
        return np.count_nonzero(np.loadtxt(output_directory / "movie_tracks.ctc/res_track.txt")[:, 3])

    resume_batch(operator)
    modification_time = (output_directory / "movie_objects.tif").stat().st_mtime_ns
    assert resume_batch(operator, track=True) == "done"
    assert resume_batch(operator, track=True, export_tracks=("ctc",)) == "done"
    assert resume_batch(operator, track=True, export_tracks=("ctc",)) == "skipped"
    assert resume_batch(operator) == "skipped"
    assert pd.read_csv(output_directory / "tracks.csv")["parent_track"].tolist() == PARENT_TRACKS
    assert count_exported_tracks() == 4
    assert resume_batch(operator, track=TrackingSettings(divisions=False)) == "done"
    assert count_exported_tracks() == 0
    assert resume_batch(operator, track=False) == "done"
    assert not list(output_directory.glob("*tracks*"))
    assert "track" not in pd.read_csv(output_directory / "objects.csv")
    assert (output_directory / "movie_objects.tif").stat().st_mtime_ns == modification_time


def test_named_object_set_is_tracked(operator, input_path, tmp_path):
    object_sets = (ObjectSet(name="nuclei", classes=(2,)), ObjectSet(name="cells", source="nuclei", distance=1))
    operator = operator.with_analysis(Analysis(object_sets=object_sets))
    run_batch(operator, input_path, tmp_path / "results", BatchOptions(track=TrackingSettings(objects="cells")))
    assert pd.read_csv(tmp_path / "results/objects.cells.csv")["track"].max() == len(PARENT_TRACKS)
    assert "track" not in pd.read_csv(tmp_path / "results/objects.nuclei.csv")


def test_command_line_tracks_movies_and_reports_still_images(operator, movie, input_path, tmp_path):
    operator.save(tmp_path / "cells.wop")
    tifffile.imwrite(tmp_path / "still.tif", movie[0][0])
    paths = [tmp_path / "cells.wop", input_path, tmp_path / "still.tif", "-o", tmp_path / "results"]
    options = ["--objects", "cell", "--track", "--export-tracks", "geff", "--json"]
    result = CliRunner().invoke(app, ["apply", *map(str, paths), *options])
    assert "not tracked" in json.loads(result.stdout)["files"][1]["messages"][-1]
    assert pd.read_csv(tmp_path / "results/tracks.csv")["parent_track"].tolist() == PARENT_TRACKS
    assert [path.name for path in (tmp_path / "results").glob("*.geff")] == ["movie_tracks.geff"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track": True}, "requires objects"),
        ({"objects": 2, "export_tracks": ("ctc",)}, "requires track"),
        ({"objects": 2, "track": True, "export_tracks": ("xml",)}, "ctc or geff"),
    ],
)
def test_invalid_options_are_rejected(operator, input_path, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_batch(operator, input_path, tmp_path / "results", BatchOptions(**options))


@pytest.mark.parametrize("output_name", [".", "results"])
def test_exported_tracks_are_not_inputs_of_the_next_run(operator, input_path, tmp_path, output_name):
    options = BatchOptions(objects=2, track=True, export_tracks=("ctc", "geff"), recursive=True, resume=True)
    run_batch(operator, tmp_path, tmp_path / output_name, options)
    outcomes = run_batch(operator, tmp_path, tmp_path / output_name, options)
    assert [(outcome.source, outcome.status) for outcome in outcomes] == [(input_path, "skipped")]


def test_export_directory_with_other_files_is_not_deleted(operator, input_path, tmp_path):
    output_directory = tmp_path / "results"
    run_batch(operator, input_path, output_directory, BatchOptions(objects=2, track=True, export_tracks=("ctc",)))
    notes_path = output_directory / "movie_tracks.ctc" / "notes.txt"
    notes_path.touch()
    (outcome,) = run_batch(operator, input_path, output_directory, BatchOptions(track=False, resume=True))
    assert notes_path.exists()
    assert "movie_tracks.ctc is obsolete, but was not deleted because it contains other files." in outcome.messages


def test_objects_to_track_must_belong_to_the_analysis(operator):
    sets = [ObjectSet(name="gaps", classes=[1]), ObjectSet(name="cells", classes=[2])]

    def resolve_set_name(objects, object_sets):
        options = BatchOptions(track=TrackingSettings(objects=objects))
        return resolve_tracking(
            operator.replace_fields(analysis=Analysis(object_sets=object_sets)), options
        ).track.objects

    assert [resolve_set_name(objects, sets) for objects in (None, 2, "cell", "cells")] == ["gaps", *["cells"] * 3]
    for objects in (2, "cels"):
        with pytest.raises(InputError, match="objects to track"):
            resolve_set_name(objects, sets[:1])
