"""`apply --dry-run` plans and validates the same batch as a real run."""

import json

import pytest

from napari_woperator.compute import Analysis, ObjectSet, TrackingSettings
from tests.io.scenes import train_cached_operator


@pytest.mark.parametrize(
    "fields",
    [
        {"analysis": Analysis(object_sets=[ObjectSet(name="cells", classes=[7])])},
        {"tracking": TrackingSettings(objects=7)},
    ],
    ids=["analysis", "tracking"],
)
def test_lists_the_outputs_of_stored_settings(run_command, fields):
    train_cached_operator().replace_fields(**fields).save("a.wop")
    command_line = "apply a.wop image.tif -o out --json"
    (planned,) = json.loads(run_command(command_line, "--dry-run").stdout)["files"]
    (written,) = json.loads(run_command(command_line).stdout)["files"]
    assert planned["outputs"] == written["outputs"]


@pytest.mark.parametrize("option", ["--objects unknown", "--outlines geojson", "--track", "--plate-map missing.csv"])
def test_rejects_invalid_options(run_command, option):
    train_cached_operator().save("a.wop")
    run_command(f"apply a.wop image.tif -o out --dry-run {option}", exit_code=2)
