import re
import runpy
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_woperator.compute import Cancelled
from napari_woperator.compute.inference.predictor import Predictor
from napari_woperator.io import BatchOptions, batch_script, read_labels, run_batch
from tests.io.batch.helpers import assert_matches_prediction, get_statuses
from tests.io.scenes import (
    SPECIAL_CHARACTERS,
    create_scene,
    list_outputs,
    list_visible_outputs,
    save_tiff,
    start_python,
    train_cached_operator,
    wait_until,
)

BATCH_SCRIPT = """
import sys
from napari_woperator.compute import load
from napari_woperator.io import BatchOptions, run_batch
run_batch(load(sys.argv[1]), sys.argv[2], sys.argv[3], BatchOptions(sys.argv[4], overwrite=True))
"""


def test_every_image_in_directory_is_segmented(tmp_path, input_directory):
    (input_directory / "notes.txt").write_text("not an image")
    (input_directory / "._a.tif").write_text("macOS metadata")
    save_tiff(input_directory / "nested" / "d.tif", create_scene()[0])
    operator = train_cached_operator()
    fractions = []
    reported_outcomes = []

    outcomes = run_batch(
        operator, input_directory, tmp_path / "out", progress=fractions.append, finished=reported_outcomes.append
    )

    assert list_visible_outputs(tmp_path / "out") == [f"{name}_segmentation.tif" for name in "abc"]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert set(reported_outcomes) == set(outcomes)
    for outcome in outcomes:
        assert_matches_prediction(outcome)
        assert read_labels(outcome.outputs[0]).colours == operator.colours
    assert len(run_batch(operator, input_directory, tmp_path / "all", BatchOptions(recursive=True))) == 4


def test_invalid_inputs_fail_without_stopping_the_others(tmp_path, input_directory):
    truncated_path = input_directory / "b.tif"
    truncated_path.write_bytes(truncated_path.read_bytes()[:900])
    save_tiff(input_directory / "channels.tif", create_scene((2, 40, 50))[0], "CYX")

    outcomes = run_batch(train_cached_operator(), [input_directory, tmp_path / "missing.tif"], tmp_path / "out")

    assert get_statuses(outcomes) == ["done", "failed", "done", "failed", "failed"]
    _, truncated, _, multichannel, missing = outcomes
    assert "b.tif cannot be read" in truncated.messages[0]
    assert {"1", "2"} <= set(multichannel.messages[0])
    assert "missing.tif does not exist" in missing.messages[0]
    assert list_outputs(tmp_path / "out") == ["a_segmentation.tif", "c_segmentation.tif"]


def test_non_finite_pixels_and_incomparable_pixel_size_are_reported(tmp_path):
    image = create_scene()[0].astype(np.float32)
    image[5, :3] = np.nan
    path = save_tiff(tmp_path / "a.tif", image)
    (outcome,) = run_batch(train_cached_operator(), path, tmp_path, BatchOptions(spacing=(2, 2), probabilities=True))
    size_warning, invalid_pixel_warning = outcome.messages
    assert "pixel size" in size_warning
    assert invalid_pixel_warning.startswith("3 pixels")
    np.testing.assert_array_equal(tifffile.imread(outcome.outputs[0]) == 0, np.isnan(image))


@pytest.mark.parametrize("format", ["tiff", "zarr"])
def test_existing_outputs_are_replaced_only_with_overwrite(tmp_path, input_directory, format):
    output_directory = tmp_path / "out"
    old_operator = train_cached_operator(1)
    new_operator = train_cached_operator()

    def apply_operator(operator, **options):
        return run_batch(operator, input_directory, output_directory, BatchOptions(format, **options))

    def get_modification_times():
        outputs = [output_directory / name for name in list_outputs(output_directory)]
        return {path: path.stat().st_mtime_ns for output in outputs for path in (output, *output.rglob("*"))}

    assert get_statuses(apply_operator(old_operator)) == ["done"] * 3
    initial_times = get_modification_times()
    assert get_statuses(apply_operator(old_operator)) == ["failed"] * 3
    assert get_statuses(apply_operator(old_operator, resume=True)) == ["skipped"] * 3
    assert all("another operator" in outcome.messages[0] for outcome in apply_operator(new_operator, resume=True))
    assert get_modification_times() == initial_times

    assert get_statuses(apply_operator(new_operator, overwrite=True)) == ["done"] * 3
    save_tiff(input_directory / "b.tif", create_scene((30, 40))[0])
    assert get_statuses(apply_operator(new_operator, resume=True)) == ["skipped", "failed", "skipped"]
    outcomes = apply_operator(new_operator, resume=True, overwrite=True)
    assert get_statuses(outcomes) == ["skipped", "done", "skipped"]
    for outcome in outcomes:
        assert_matches_prediction(outcome)
    assert get_statuses(apply_operator(new_operator, resume=True, probabilities=True)) == ["done"] * 3
    assert initial_times.keys() < get_modification_times().keys()


def test_cancellation_does_not_wait_for_slow_tile_and_leaves_no_files(tmp_path, monkeypatch, small_memory_limit):
    path = save_tiff(tmp_path / "a.tif", create_scene((200, 40, 50))[0], "TYX")
    operator = train_cached_operator()
    predict_tile = Predictor.predict_tile
    blocked_threads = []
    release_event = threading.Event()

    def predict_after_release(*arguments):
        blocked_threads.append(threading.current_thread())
        release_event.wait(60)
        return predict_tile(*arguments)

    def cancel_once_blocked(_):
        if blocked_threads:
            raise Cancelled

    monkeypatch.setattr(Predictor, "predict_tile", predict_after_release)
    initial_threads = set(threading.enumerate())
    with pytest.raises(Cancelled):
        run_batch(operator, path, tmp_path / "out", BatchOptions(threads=2), progress=cancel_once_blocked)
    assert blocked_threads[0].is_alive()
    release_event.set()
    for thread in set(threading.enumerate()) - initial_threads:
        if thread.name.startswith("woperator"):
            thread.join()
    assert len(blocked_threads) < 20
    assert list_outputs(tmp_path / "out") == []


@pytest.mark.slow
@pytest.mark.parametrize("format", ["tiff", "zarr"])
def test_killed_batch_leaves_only_complete_files_and_can_be_resumed(tmp_path, format):
    input_directory = tmp_path / "in"
    output_directory = tmp_path / "out"
    for seed in range(12):
        save_tiff(input_directory / f"{seed}.tif", create_scene((200, 300), seed)[0])
    old_operator = train_cached_operator()
    new_operator = train_cached_operator(1)
    old_outcomes = run_batch(old_operator, input_directory, output_directory, BatchOptions(format))
    new_operator.save(tmp_path / "a.wop")

    with start_python(BATCH_SCRIPT, tmp_path / "a.wop", input_directory, output_directory, format) as process:
        wait_until(lambda: any(output_directory.glob(".*.partial")), process)
        process.kill()

    assert len(list_visible_outputs(output_directory)) == 12
    for outcome in old_outcomes:
        image = tifffile.imread(outcome.source)
        labels = read_labels(outcome.outputs[0]).data
        assert any(np.array_equal(labels, operator.predict(image)) for operator in (old_operator, new_operator))
    options = BatchOptions(format, resume=True, overwrite=True)
    for outcome in run_batch(new_operator, input_directory, output_directory, options):
        expected = new_operator.predict(tifffile.imread(outcome.source))
        np.testing.assert_array_equal(read_labels(outcome.outputs[0]).data, expected)
    hidden_names = [name for name in list_outputs(output_directory) if name.startswith(".")]
    assert not any((output_directory / name).is_dir() for name in hidden_names)


@pytest.mark.parametrize("spacing", [(1, 0.5, 0.5), tuple(np.array([1, 0.5, 0.5]))], ids=["built-in", "numpy"])
def test_script_runs_same_batch_in_any_working_directory(tmp_path, monkeypatch, spacing):
    forbidden_pattern = r'[\\:"<>\n]' if sys.platform == "win32" else r"\\"
    directory_name = re.sub(forbidden_pattern, "", SPECIAL_CHARACTERS + "{0}\n")
    path = save_tiff(tmp_path / directory_name / "a.tif", create_scene((3, 40, 50))[0])
    operator = train_cached_operator()
    operator.save(path.with_suffix(".wop"))
    monkeypatch.chdir(tmp_path)
    options = BatchOptions(axes="ZYX", spacing=spacing)
    script = batch_script(Path(directory_name, "a.wop"), [directory_name], directory_name, options)
    (tmp_path / "run.py").write_text(script, "utf-8")

    monkeypatch.chdir(tmp_path.parent)
    (outcome,) = runpy.run_path(tmp_path / "run.py")["outcomes"]

    expected = operator.predict(tifffile.imread(path), axes="ZYX")
    np.testing.assert_array_equal(tifffile.imread(outcome.outputs[0]), expected)
