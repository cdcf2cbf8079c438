"""The behaviour of the commands, from arguments to files, messages and exit codes."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

from napari_woperator.cli.settings import create_method
from napari_woperator.compute import METHODS, Analysis, ObjectSet, SingleWindow, TrackingSettings, evaluate, load, train
from napari_woperator.io import Project, load_project, read_labels, save_project
from napari_woperator.samples import draw_strokes
from tests.io import vendors
from tests.io.scenes import (
    FAST_METHOD,
    SPECIAL_CHARACTERS,
    create_scene,
    list_outputs,
    list_visible_outputs,
    save_tiff,
    start_python,
    train_cached_operator,
    wait_until,
)
from tests.scenes import count_matches, draw_ball_strokes, make_balls, make_phases

TRAIN_COMMAND = "train -o a.wop --capacity 0.1"
MAIN_SCRIPT = "from napari_woperator.cli import app; app()"


def parse_json(result):
    return json.loads(result.stdout)


def test_help_imports_no_slow_packages():
    print_packages_at_exit = (
        "import atexit, sys; "
        "atexit.register(lambda: print(*{name.split('.')[0] for name in sys.modules}, file=sys.stderr))"
    )
    command = [sys.executable, "-c", f"{print_packages_at_exit}; {MAIN_SCRIPT}", "--help"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert {"demo", "train", "apply", "evaluate", "inspect"} <= set(result.stdout.split())
    imported_packages = set(result.stderr.split())
    assert "typer" in imported_packages
    assert not {"numpy", "numba", "matplotlib", "napari", "dask", "rich"} & imported_packages


def test_commands_match_python_api(run_command):
    image, _, strokes = create_scene()
    other_image, other_truth, _ = create_scene(seed=1)
    expected = train(image, strokes // 3, method=FAST_METHOD, seed=5).predict(other_image)

    run_command(f"{TRAIN_COMMAND} image.tif strokes.tif --seed 5")
    for thread_count in (1, 8):
        run_command(f"apply a.wop other.tif -o out --overwrite --threads {thread_count}")
        np.testing.assert_array_equal(tifffile.imread("out/other_segmentation.tif"), expected)
    scores = parse_json(run_command("evaluate a.wop other.tif other-truth.tif image.tif strokes.tif --json"))
    assert scores["files"][0]["mean_iou"] == evaluate(expected, other_truth // 3).mean_iou > 0.8
    assert np.sum(scores["confusion"]) == image.size + np.count_nonzero(strokes)


@pytest.mark.parametrize("method_name", METHODS)
def test_train_has_option_for_every_setting(run_command, method_name):
    expected_flags = {"--" + name.replace("_", "-") for name in METHODS[method_name].model_fields if name != "name"}
    assert expected_flags <= set(run_command("train --help").stdout.split())


def test_auto_replaces_the_mode_filters_of_a_project():
    method = create_method(None, {"mode_filters": "auto"}, SingleWindow(mode_filters=(5, 3)))
    assert method == SingleWindow()


def test_train_passes_settings_to_method(run_command):
    cross = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.uint8)
    iio.imwrite("cross.png", cross * 255)
    options = "--method single-window --footprint cross.png --alpha 0.5 --mode-filters 5,3 --per-slice --search exact"
    run_command(f"train image.tif strokes.tif -o a.wop {options}")
    expected = SingleWindow(footprint=cross, alpha=0.5, mode_filters=(5, 3), per_slice=True, search="exact")
    assert load("a.wop").method == expected


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("image.tif", "image.tif is left over"),
        ("image.tif gone.tif", "gone.tif does not exist"),
        ("image.tif stack-strokes.tif", "(4, 40, 50), expected (64, 80)"),
        ("image.tif mask.png", "--zero-is-class"),
        ("image.tif other.tif", "instance mask"),
        ("image.tif strokes.tif --levels 3", "--method single-window"),
        ("image.tif strokes.tif --smoothing much", "--smoothing much"),
        ("image.tif strokes.tif --spacing 1x1", "--spacing takes numbers"),
        ("image.tif strokes.tif --name cell", "1=nucleus"),
        ("image.tif strokes.tif --name 9=cell", "no class 9"),
        ("image.tif strokes.tif -o strokes.tif", "is not replaced"),
        ("cells.wopproj --axes YX", "its own axes"),
    ],
)
def test_train_reports_invalid_input(run_command, arguments, expected_message):
    assert expected_message in run_command(f"{TRAIN_COMMAND} {arguments}", exit_code=2).stderr
    assert not Path("a.wop").exists()


@pytest.mark.parametrize(
    "command_line", ["inspect image.tif", "apply image.tif images -o out", "evaluate image.tif a b"]
)
def test_commands_report_invalid_operator_file(run_command, command_line):
    assert "image.tif is not a usable operator file" in run_command(command_line, exit_code=2).stderr


def test_zero_is_class_trains_on_binary_mask(run_command):
    run_command(f"{TRAIN_COMMAND} image.tif mask.png --zero-is-class")
    run_command("apply a.wop image.tif -o out")
    assert np.unique(tifffile.imread("out/image_segmentation.tif")).tolist() == [0, 255]
    assert list(parse_json(run_command("evaluate a.wop image.tif mask.png --json"))["iou"]) == ["0", "255"]


@pytest.mark.parametrize("class_ids", [(3, 7), (1, 300), (2, 70000)])
def test_segmentation_preserves_class_ids_and_colours(run_command, working_directory, class_ids):
    save_tiff(working_directory / "ids.tif", np.array([0, *class_ids], np.float32)[tifffile.imread("strokes.tif")])
    _, coloured_id = class_ids
    run_command(f"{TRAIN_COMMAND} image.tif ids.tif --colour {coloured_id}=#12ab34")
    run_command("apply a.wop image.tif -o out --format zarr")
    labels = read_labels("out/image_segmentation.ome.zarr")
    assert tuple(np.unique(labels.data)) == class_ids
    assert labels.colours[coloured_id] == "#12ab34"


def test_evaluate_matches_rgb_labels_by_colour(run_command):
    _, truth, strokes = create_scene()
    palette = np.zeros((8, 3), np.uint8)
    palette[3] = (255, 0, 0)
    palette[7] = (0, 0, 255)
    iio.imwrite("rgb-strokes.png", palette[strokes])
    iio.imwrite("only red.png", palette[np.where(truth == 3, truth, 0)])
    iio.imwrite("green.png", np.roll(palette, 1, axis=1)[truth])
    run_command(f"{TRAIN_COMMAND} image.tif rgb-strokes.png")
    assert parse_json(run_command("evaluate a.wop --json image.tif", "only red.png"))["error"] < 0.1
    assert "#00ff00" in run_command("evaluate a.wop image.tif green.png", exit_code=2).stderr


def test_train_skips_missing_image_of_project(run_command):
    entries = load_project("cells.wopproj").entries
    save_project("cells.wopproj", Project(entries, {2: "cell"}, method=FAST_METHOD, seed=3))
    Path("other.tif").unlink()
    result = run_command("train cells.wopproj -o a.wop --no-normalise --estimate --json", exit_code=1)
    assert "other.tif does not exist" in result.stderr
    assert parse_json(result)["estimate"]["mean_iou"] > 0.7
    operator = load("a.wop")
    assert operator.names == {2: "cell"}
    assert operator.seed == 3
    assert operator.method.capacity == 0.1
    assert operator.method.normalise is False


def test_apply_reports_failed_files_and_continues(run_command, working_directory):
    train_cached_operator().save("a.wop")
    Path("images/1.tif").write_bytes(b"")
    result = run_command("apply a.wop images stack.tif -o out --json", exit_code=1)
    assert [file["status"] for file in parse_json(result)["files"]] == ["done", "failed", "done", "failed"]
    assert "1.tif cannot be read" in result.stderr
    assert "stack.tif has shape (4, 40, 50) and does not say what its axes are" in result.stderr
    assert list_visible_outputs(working_directory / "out") == ["0_segmentation.tif", "2_segmentation.tif"]
    assert "1 done" in run_command("apply a.wop stack.tif -o out --axes ZYX").stdout


def test_names_and_paths_are_not_interpreted_as_markup(run_command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    stem = "=[bold]é $a^$"
    if sys.platform != "win32":  # Windows does not allow colons in file names
        stem += " :smile:"
    image_name = f"{stem}.tif"
    operator_name = f"{stem}.wop"
    Path("image.tif").rename(image_name)

    name_option = f"--name=1={SPECIAL_CHARACTERS}"
    train_result = run_command("train --capacity 0.1", image_name, "strokes.tif", "-o", operator_name, name_option)
    assert operator_name in train_result.stdout

    assert SPECIAL_CHARACTERS in run_command("inspect --picture a.svg", operator_name).stdout
    assert operator_name in Path("a.svg").read_text("utf-8")
    assert parse_json(run_command("inspect --json", operator_name))["names"] == {"1": SPECIAL_CHARACTERS}

    evaluate_result = run_command("evaluate", operator_name, image_name, "truth.tif", "other.tif", "other-truth.tif")
    assert SPECIAL_CHARACTERS in evaluate_result.stdout
    assert image_name in evaluate_result.stdout

    missing_name = f"{stem}.png"
    assert missing_name in run_command("apply", operator_name, image_name, missing_name, "-o", stem, exit_code=1).stderr
    assert list_visible_outputs(Path(stem)) == [f"{stem}_tif_segmentation.tif"]


def test_demo_saves_figure_without_display(run_command):
    assert "no display" in run_command("demo noisy-pair").stderr
    assert iio.imread("woperator-demo.png").std() > 20
    assert "textures" in run_command("demo nothing", exit_code=2).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl+C can be sent only to an entire console")
def test_apply_shows_progress_on_terminal_and_sigint_leaves_no_partial_file(working_directory):
    train_cached_operator().save("a.wop")
    for index in range(300):
        os.link("image.tif", f"images/more {index}.tif")
    # A process that is started in the background inherits a handler that ignores SIGINT.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {MAIN_SCRIPT}"
    options = {"stderr": subprocess.PIPE, "env": os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}}
    with start_python(script, "apply", "a.wop", "images", "-o", "out", **options) as process:
        wait_until(lambda: any(working_directory.glob("out/*.tif")), process)
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate()
    assert process.returncode == 130
    assert b"Segmenting" in stderr
    assert b"Traceback" not in stderr
    output_paths = [Path("out", name) for name in list_outputs(Path("out"))]
    assert 0 < len(output_paths) < 303
    assert all(tifffile.imread(path).all() for path in output_paths)


def test_commands_select_scenes_and_channels_and_group_files(run_command, working_directory):
    image, _, _ = create_scene()
    unrelated_image, _, _ = create_scene(seed=5)
    channels = np.stack([unrelated_image, image])[None, None]
    vendors.save_czi(working_directory / "a.czi", channels[:, :, ::-1], channels)
    message = run_command("train a.czi strokes.tif -o a.wop", exit_code=2).stderr
    assert "(scene 1, scene 2)" in message
    assert "The option is --scene." in message
    run_command(f"{TRAIN_COMMAND} a.czi strokes.tif --scene 2 --channels gfp")
    assert "GFP 100%" in run_command("inspect a.wop").stdout
    assert parse_json(run_command("evaluate a.wop a.czi truth.tif --scene 2 --json"))["mean_iou"] > 0.9
    run_command("apply a.wop a.czi -o second --scene 2")
    assert list_outputs(working_directory / "second") == ["a_scene-2_segmentation.tif"]

    for z in range(2):
        save_tiff(working_directory / "slices" / f"a_z{z}.tif", image)
    Path("slices/notes.txt").touch()
    assert "2 files (2 Z)" in run_command("apply a.wop slices -o out --group _z{Z} --dry-run").stdout
    plan = json.loads(run_command("apply a.wop slices -o out --group _z{Z} --dry-run --json").stdout)
    assert [Path(file["outputs"][0]).name for file in plan["files"]] == ["a_segmentation.tif"]
    assert "missing.wop" in run_command("apply missing.wop slices -o out --dry-run", exit_code=2).stderr
    assert not Path("out").exists()
    assert "Ignored 1 other file (1 .txt)." in run_command("apply a.wop slices -o out --group _z{Z}").stdout
    assert tifffile.imread("out/a_segmentation.tif").shape == (2, *image.shape)


def test_example_objects_round_trip_through_outlines(run_command):
    image, truth = make_balls()
    object_count = truth.max()
    tifffile.imwrite("a.tif", image)
    tifffile.imwrite("a-strokes.tif", draw_ball_strokes(truth))
    tifffile.imwrite("mask.tif", truth.astype(np.uint16))
    run_command("train a.tif a-strokes.tif --objects mask.tif --objects-class 2 --name 2=cell -o a.wop")
    run_command("apply a.wop a.tif -o out --objects cell --outlines geojson,imagej --min-size 50 --tables tsv")
    assert len(Path("out/objects.tsv").read_text("utf-8").splitlines()) == 1 + object_count
    for outline_name in ("a_objects.geojson", "a_objects.zip"):
        run_command(f"train a.tif out/{outline_name} --zero-is-class -o b.wop")
        operator = load("b.wop")
        assert count_matches(operator.predict_objects(image, "cell"), truth) == object_count
        assert [label for label, each in operator.watershed_parameters.items() if each.seed_weight] == [1]
    assert "add --objects" in run_command("apply a.wop a.tif -o out --min-size 5", exit_code=2).output


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--objects 1 --objects 2", "--objects takes one value"),
        ("--within a.tif --within b.tif", "--within takes one value"),
        ("--objects 2 --min-size 50 --max-size 10", "must not exceed"),
        ("--objects 2 --min-size nan", "Invalid filter min_size"),
        ("--frame-interval -1", "-1"),
    ],
)
def test_apply_rejects_conflicting_or_invalid_options(run_command, options, expected_message):
    run_command(f"{TRAIN_COMMAND} image.tif strokes.tif")
    assert expected_message in run_command(f"apply a.wop image.tif -o out {options}", exit_code=2).output


def test_apply_accepts_frame_interval_and_repeated_outlines(run_command):
    run_command(f"{TRAIN_COMMAND} image.tif strokes.tif")
    run_command(
        "apply a.wop stack.tif -o out --axes TYX --frame-interval 90 --objects 2 --outlines geojson --outlines imagej"
    )
    assert Path("out/summary.csv").read_text("utf-8").splitlines()[-1].startswith("../stack.tif,,3,270,")
    assert {path.suffix for path in Path("out").glob("stack_objects.*")} == {".tif", ".geojson", ".zip"}


def test_inspect_reports_training_decisions(run_command):
    image, truth = make_phases(0, (0.3, 0.4, 0.3))
    train(image, draw_strokes(truth)).save("phases.wop")
    decisions = parse_json(run_command("inspect phases.wop --json"))["decisions"]
    assert decisions["features"] == "level"
    assert decisions["absolute_channels"] == ["channel 1"]
    lines = {" ".join(line.split()) for line in run_command("inspect phases.wop").stdout.splitlines()}
    assert {"Features level (the intensity at each pixel)", "Absolute channels channel 1"} <= lines


def test_drop_border_yx_retains_objects_in_the_first_slice(run_command):
    volume = np.random.default_rng(0).normal(50, 3, (3, 40, 50)).astype(np.float32)
    volume[:, 15:25, 20:30] += 100
    volume[:, :8, :8] += 100
    save_tiff(Path("columns.tif"), volume, "ZYX")
    train(volume, np.uint8(volume > 100) + 1, axes="ZYX", method=FAST_METHOD).save("a.wop")
    for flag, expected_count in [("--keep-border", 2), ("--drop-border-yx", 1), ("--drop-border", 0)]:
        run_command(f"apply a.wop columns.tif -o out --overwrite --objects 2 --min-size 30 {flag}")
        assert read_labels("out/columns_objects.tif").data.max() == expected_count
    run_command("apply a.wop columns.tif -o out --objects 2 --drop-border-yx --keep-border", exit_code=2)


def test_unknown_figure_suffix_is_an_input_error(run_command):
    run_command("train image.tif strokes.tif -o a.wop")
    assert "cannot be saved as .doc" in run_command("inspect a.wop --picture a.doc", exit_code=2).stderr


def test_train_stores_the_object_settings_of_a_project(run_command):
    analysis = Analysis(object_sets=[ObjectSet(name="cells", classes=[2])])
    tracking = TrackingSettings(objects="cells", max_gap=3)
    save_project("cells.wopproj", replace(load_project("cells.wopproj"), analysis=analysis, tracking=tracking))
    run_command("train cells.wopproj -o a.wop")
    assert load("a.wop").analysis == analysis
    assert load("a.wop").tracking == tracking


def test_objects_class_requires_objects(run_command):
    result = run_command("train image.tif strokes.tif -o a.wop --objects-class 2", exit_code=2)
    assert "--objects-class requires --objects" in result.stderr
