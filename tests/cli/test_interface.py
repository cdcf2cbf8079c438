"""A snapshot of the flags and the --json keys, on which users' scripts depend.

Many of them are generated from attribute names, so a rename in the library could change them unnoticed. Entries may be
added here, but released ones must not be renamed or removed.
"""

import json
import re

import pytest
from typer.testing import CliRunner

from napari_woperator.cli import app

FLAGS_BY_COMMAND = {
    "demo": "--picture",
    "train": """
        --output -o --method --axes --spacing --channels --scene --zero-is-class --zero-is-unlabelled --objects
        --objects-class --seed --name --colour --estimate --json
        --per-slice --no-per-slice --scale --smoothing --capacity --class-shares --normalise --no-normalise
        --size --footprint --share --levels --quantisation --alpha --search --mode-filters --windows --count --points
    """,
    "apply": """
        --output -o --format --probabilities --objects --outlines --min-size --max-size --drop-border --keep-border
        --fill-holes --keep-holes --split --no-split --within --within-class --tables --decimal-comma --resume
        --overwrite --recursive -r --axes --default-axes --spacing --frame-interval --channels --scene --group
        --dry-run --threads --scheduler --json --well-pattern --plate-map --track --no-track --export-tracks
        --drop-border-yx
    """,
    "evaluate": "--axes --spacing --channels --scene --zero-is-class --zero-is-unlabelled --json",
    "inspect": "--picture --dark --json",
}

EVALUATION_KEYS = {"mean_iou", "error", "iou", "recall", "classes", "confusion"}
COMMON_SETTINGS = {"name", "per_slice", "scale"}
CLASSIC_SETTINGS = COMMON_SETTINGS | {"size", "footprint", "share", "levels", "quantisation"}
SETTINGS_BY_METHOD = {
    "multiscale": COMMON_SETTINGS | {"smoothing", "capacity", "class_shares", "normalise"},
    "single-window": CLASSIC_SETTINGS | {"alpha", "search", "mode_filters"},
    "two-level": CLASSIC_SETTINGS | {"windows", "count", "points"},
}
INSPECT_KEYS = """
    classes names colours axes input_names input_picked spacing unit method seed zero_is_class scale filters channels
    decisions planes entropy windows
"""
TRAIN_COMMAND = "train image.tif strokes.tif -o a.wop"


def read_help_section(title, *command):
    """Return the first column of the entries in one section of the help text."""
    help_text = CliRunner().invoke(app, [*command, "--help"]).stdout
    section = help_text.partition(f"\n{title}:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\S.*?)(?:  |$)", section, re.MULTILINE)


def test_commands_match_snapshot():
    assert read_help_section("Commands") == list(FLAGS_BY_COMMAND)


@pytest.mark.parametrize("command", FLAGS_BY_COMMAND)
def test_flags_match_snapshot(command):
    words = " ".join(read_help_section("Options", command)).replace(",", " ").split()
    flags = {word for word in words if word.startswith("-")}
    assert flags == {*FLAGS_BY_COMMAND[command].split(), "-h", "--help"}


def test_train_json_keys_match_snapshot(run_command):
    output = json.loads(run_command(f"{TRAIN_COMMAND} --capacity 0.1 --estimate --json").stdout)
    assert set(output) == {"operator", "classes", "left_out", "estimate"}
    assert set(output["estimate"]) == EVALUATION_KEYS


def test_apply_json_keys_match_snapshot(run_command):
    run_command(f"{TRAIN_COMMAND} --capacity 0.1")
    output = json.loads(run_command("apply a.wop image.tif -o out --json").stdout)
    assert set(output) == {"files", "passed_over", "notes"}
    assert set(output["files"][0]) == {"source", "status", "outputs", "messages", "scene"}


def test_evaluate_json_keys_match_snapshot(run_command):
    run_command(f"{TRAIN_COMMAND} --capacity 0.1")
    output = json.loads(run_command("evaluate a.wop image.tif truth.tif --json").stdout)
    assert set(output) == EVALUATION_KEYS | {"files"}
    assert set(output["files"][0]) == EVALUATION_KEYS | {"image"}


@pytest.mark.parametrize(
    ("method", "options"), [("multiscale", "--capacity 0.1"), ("single-window", "--size 3"), ("two-level", "--size 3")]
)
def test_inspect_json_keys_match_snapshot(run_command, method, options):
    run_command(f"{TRAIN_COMMAND} --method {method} {options}")
    output = json.loads(run_command("inspect a.wop --json").stdout)
    assert set(output) == set(INSPECT_KEYS.split())
    assert set(output["method"]) == SETTINGS_BY_METHOD[method]
    assert set(output["decisions"]) == {"features", "held_out_errors", "scale", "smoothing", "absolute_channels"}
    assert set(output["entropy"]) == {"over", "bits"}
    window = output["windows"][0]
    assert set(window) == {"points", "gain", "level"}
    assert set(window["points"][0]) == {"plane", "channel", "offset", "size", "threshold", "gain"}
