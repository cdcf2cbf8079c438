"""A published result is complete, and was computed from the input and the operator that its hash identifies."""

import os
import shutil
from functools import partial

import numpy as np
import pytest
import zarr

from napari_woperator.compute.inference.predictor import Predictor
from napari_woperator.io import BatchOptions, plan_batch, read_image, run_batch
from napari_woperator.io.batch.outcome import BatchContext
from napari_woperator.io.batch.worker import predict_locally, process_task
from tests.io.batch.helpers import get_statuses
from tests.io.scenes import create_scene, list_outputs, list_visible_outputs, save_tiff, train_cached_operator

IMAGE = create_scene()[0]
OTHER_IMAGE = create_scene(seed=1)[0]


@pytest.fixture
def apply_operator(tmp_path):
    """A function that runs a batch of one image into `tmp_path` / "out", and returns its outcome."""

    def run_single_image(path, operator=None, **options):
        (outcome,) = run_batch(operator or train_cached_operator(), path, tmp_path / "out", BatchOptions(**options))
        return outcome

    return run_single_image


def assert_segments_image(outcome, image):
    np.testing.assert_array_equal(read_image(outcome.outputs[0]).data, train_cached_operator().predict(image))


def call_after_first_tile(monkeypatch, callback):
    """Call `callback` once, as soon as a tile has been predicted."""
    predict_tile = Predictor.predict_tile
    pending_callbacks = [callback]

    def predict_then_call(*arguments):
        result = predict_tile(*arguments)
        if pending_callbacks:
            pending_callbacks.pop()()
        return result

    monkeypatch.setattr(Predictor, "predict_tile", predict_then_call)


def test_resume_detects_changed_pixels_in_zarr_store(tmp_path, apply_operator):
    path = tmp_path / "a.zarr"
    store = zarr.create_array(path, data=IMAGE, chunks=(32, 32))
    apply_operator(path)
    (path / ".DS_Store").touch()
    assert apply_operator(path, resume=True).status == "skipped"
    store[:] = OTHER_IMAGE
    assert_segments_image(apply_operator(path, resume=True, overwrite=True), OTHER_IMAGE)


def test_resume_compares_content_instead_of_size_and_time(tmp_path, apply_operator):
    first_path = save_tiff(tmp_path / "1" / "a.tif", IMAGE)
    second_path = save_tiff(tmp_path / "2" / "a.tif", OTHER_IMAGE)
    for path in (first_path, second_path):
        os.utime(path, (1e9, 1e9))
    apply_operator(first_path)
    assert "another input" in apply_operator(second_path, resume=True).messages[0]
    copy_path = shutil.copy(first_path, tmp_path / "a.tif")
    assert apply_operator(copy_path, resume=True).status == "skipped"


def test_renaming_or_recolouring_class_keeps_results(tmp_path, apply_operator):
    path = save_tiff(tmp_path / "a.tif", IMAGE)
    apply_operator(path)
    renamed_operator = train_cached_operator().with_legend({7: "nucleus"}, {3: "#000001"})
    assert apply_operator(path, renamed_operator, resume=True).status == "skipped"


def test_resume_writes_new_class_names_to_outlines_without_predicting(tmp_path, monkeypatch):
    path = save_tiff(tmp_path / "a.tif", IMAGE)
    options = BatchOptions(objects=7, outlines=("geojson",), resume=True)
    run_batch(train_cached_operator(), path, tmp_path / "out", options)
    monkeypatch.delattr(Predictor, "predict_tile")
    renamed_operator = train_cached_operator().with_legend({7: "organoid"}, {})
    for expected_status in ("done", "skipped"):
        assert get_statuses(run_batch(renamed_operator, path, tmp_path / "out", options)) == [expected_status]
    (outline_path,) = (tmp_path / "out").glob("*.geojson")
    assert '"organoid"' in outline_path.read_text()


@pytest.mark.parametrize("change", ["moved", "moved and restored", "rewritten"])
@pytest.mark.parametrize("format", ["tiff", "zarr"])
def test_input_changed_during_prediction_fails(
    tmp_path, monkeypatch, small_memory_limit, apply_operator, change, format
):
    if change == "moved and restored" and os.name == "nt":
        pytest.skip("Windows does not report the time of the last metadata change")
    path = tmp_path / "a.zarr"
    store = zarr.create_array(path, data=IMAGE, chunks=(32, 32))

    def change_input():
        if change == "rewritten":
            store[:32, :32] = OTHER_IMAGE[:32, :32]
            return
        moved_path = path.rename(tmp_path / "b.zarr")
        if change == "moved and restored":
            moved_path.rename(path)

    call_after_first_tile(monkeypatch, change_input)
    outcome = apply_operator(path, format=format)
    assert outcome.status == "failed"
    assert "was moved or changed" in outcome.messages[0]
    assert list_outputs(tmp_path / "out") == []


@pytest.mark.parametrize("format", ["tiff", "zarr"])
def test_identical_concurrent_runs_both_succeed(tmp_path, monkeypatch, small_memory_limit, apply_operator, format):
    path = save_tiff(tmp_path / "a.tif", IMAGE)
    outcomes = []
    call_after_first_tile(monkeypatch, lambda: outcomes.append(apply_operator(path, format=format)))
    outcomes.append(apply_operator(path, format=format))
    assert get_statuses(outcomes) == ["done", "done"]
    assert len(list_outputs(tmp_path / "out")) == 1
    assert_segments_image(outcomes[1], IMAGE)


def test_slower_run_does_not_replace_result_of_other_operator(tmp_path, monkeypatch, apply_operator):
    path = save_tiff(tmp_path / "a.tif", IMAGE)
    other_operator = train_cached_operator(1)
    call_after_first_tile(monkeypatch, lambda: apply_operator(path, other_operator))
    assert apply_operator(path).status == "failed"
    assert apply_operator(path, other_operator, resume=True).status == "skipped"


def test_run_fails_if_its_temporary_directory_is_deleted(tmp_path, monkeypatch, small_memory_limit, apply_operator):
    call_after_first_tile(monkeypatch, lambda: shutil.rmtree(next(tmp_path.glob("out/.*.partial")), ignore_errors=True))
    assert apply_operator(save_tiff(tmp_path / "a.tif", IMAGE)).status == "failed"
    assert list_visible_outputs(tmp_path / "out") == []


def test_retried_task_completes_its_outputs(tmp_path):
    options = BatchOptions(probabilities=True)
    (task,) = plan_batch([save_tiff(tmp_path / "a.tif", IMAGE)], tmp_path, options).tasks
    context = BatchContext(options, "digest", "token")
    run_task = partial(
        process_task, train_cached_operator(), context, task, partial(predict_locally, 1), streaming=False
    )
    run_task()
    _, probabilities_path = task.outputs
    probabilities_path.unlink()
    assert run_task().outcome.status == "done"
    assert probabilities_path.exists()


def test_default_axes_apply_only_to_files_without_axes(tmp_path):
    stack = np.stack([IMAGE] * 5)
    save_tiff(tmp_path / "in" / "a_unnamed.tif", stack)
    save_tiff(tmp_path / "in" / "b_named.tif", stack, "ZYX")
    save_tiff(tmp_path / "in" / "c_plane.tif", IMAGE)
    outcomes = run_batch(train_cached_operator(), tmp_path / "in", tmp_path / "out", BatchOptions(default_axes="TYX"))
    assert [read_image(outcome.outputs[0]).axes for outcome in outcomes] == ["TYX", "ZYX", "YX"]
