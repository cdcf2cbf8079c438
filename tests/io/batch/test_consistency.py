"""An output directory describes one analysis: each input once, with its provenance, and no stale file."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_woperator.compute import Cancelled, InputError, load
from napari_woperator.io import BatchOptions, batch_script, read_image, run_batch
from napari_woperator.io.batch import worker
from tests.io.batch.helpers import get_statuses
from tests.io.scenes import create_scene, list_outputs, save_tiff, train_cached_operator

CLASS_ID = 7


@pytest.fixture(autouse=True)
def create_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiff(Path("in/day1/a.tif"), create_scene()[0])
    save_tiff(Path("left.tif"), (np.indices((64, 80))[1] < 40).astype(np.uint8))


def apply_operator(operator=None, inputs="in", **options):
    return run_batch(operator or train_cached_operator(), inputs, "out", BatchOptions(recursive=True, **options))


def read_rows(name="summary"):
    table = pd.read_csv(f"out/{name}.csv", keep_default_na=False, dtype={"class": str})
    return table[table["class"] == str(CLASS_ID)]


def count_outlines():
    return len(json.loads(Path("out/a_objects.geojson").read_text("utf-8"))["features"])


def test_input_keeps_its_stem_when_another_with_the_same_name_is_added():
    apply_operator()
    save_tiff(Path("in/day2/a.tif"), create_scene(seed=1)[0])
    assert get_statuses(apply_operator(resume=True)) == ["skipped", "done"]
    assert get_statuses(apply_operator(inputs="in/day2", resume=True)) == ["skipped"]
    assert list_outputs(Path("out")) == ["a_segmentation.tif", "day2_a_segmentation.tif"]
    assert read_rows()["file"].tolist() == ["../in/day1/a.tif", "../in/day2/a.tif"]


def test_renamed_input_replaces_its_earlier_results():
    apply_operator(objects=CLASS_ID)
    Path("in/day1/a.tif").rename("in/b.tif")
    for options in ({"objects": CLASS_ID}, {"resume": True}):  # without permission, and without the objects
        (outcome,) = apply_operator(**options)
        assert "earlier result of the same image" in outcome.messages[0]
    outcomes = apply_operator(objects=CLASS_ID, resume=True)
    assert "Deleted a_segmentation.tif" in outcomes.remark
    assert list_outputs(Path("out")) == ["b_objects.tif", "b_segmentation.tif", "objects.csv"]
    assert read_rows()["file"].tolist() == ["../in/b.tif"]


def test_identical_copies_and_archived_inputs_keep_their_rows():
    apply_operator()
    shutil.copy("in/day1/a.tif", "in/b.tif")
    apply_operator(resume=True)
    Path("in/day1/a.tif").unlink()
    apply_operator(resume=True)
    assert read_rows()["file"].tolist() == ["../in/day1/a.tif", "../in/b.tif"]


def test_grouping_files_supersedes_their_separate_results():
    for frame in range(2):
        save_tiff(Path(f"series/s_t{frame}.tif"), create_scene(seed=frame)[0])
    apply_operator(inputs="series")
    assert get_statuses(apply_operator(inputs="series", group="_t{T}", resume=True)) == ["failed"]
    apply_operator(inputs="series", group="_t{T}", overwrite=True)
    assert list_outputs(Path("out")) == ["s_segmentation.tif"]
    assert read_rows()["frame"].tolist() == [0, 1]


def test_changing_the_format_replaces_the_results():
    apply_operator(objects=CLASS_ID)
    assert get_statuses(apply_operator(objects=CLASS_ID, format="zarr")) == ["failed"]
    apply_operator(objects=CLASS_ID, format="zarr", resume=True)
    assert list_outputs(Path("out")) == ["a_objects.ome.zarr", "a_segmentation.ome.zarr", "objects.csv"]
    assert read_rows()["result"].tolist() == ["a_segmentation.ome.zarr"]


def test_overwriting_deletes_and_reports_stale_outputs():
    apply_operator(objects=CLASS_ID, outlines=("geojson", "imagej"), probabilities=True)
    outcomes = apply_operator(train_cached_operator(1), overwrite=True)
    assert list_outputs(Path("out")) == ["a_segmentation.tif"]
    for name in ("a_objects.tif", "a_objects.geojson", "a_objects.zip", "a_probabilities.tif"):
        assert name in " ".join(outcomes[0].messages)
    assert "Deleted objects.csv" in outcomes.remark


def test_cancelled_overwrite_leaves_no_stale_outputs(monkeypatch):
    apply_operator(objects=CLASS_ID, outlines=("geojson",), probabilities=True)

    def raise_cancelled(*_):
        raise Cancelled

    monkeypatch.setattr(worker.ResultWriter, "write_objects", raise_cancelled)
    outcomes = apply_operator(train_cached_operator(1), objects=CLASS_ID, overwrite=True)
    assert list_outputs(Path("out")) == ["a_segmentation.tif", "objects.csv"]
    assert read_rows("objects").empty
    assert "omit 1 unfinished" in outcomes.remark


def test_edited_outlines_and_files_without_provenance_are_never_deleted():
    apply_operator(objects=CLASS_ID, outlines=("geojson",))
    Path("out/a_objects.geojson").write_text("corrected")
    save_tiff(Path("out/a_probabilities.tif"), create_scene()[0])
    apply_operator(train_cached_operator(1), overwrite=True)
    assert list_outputs(Path("out")) == ["a_objects (kept 1).geojson", "a_probabilities.tif", "a_segmentation.tif"]


def test_region_among_the_outputs_is_not_deleted():
    apply_operator(objects=CLASS_ID, outlines=("geojson",))
    with pytest.raises(InputError, match="would replace the input"):
        apply_operator(train_cached_operator(1), within="out/{name}_objects.geojson", overwrite=True)


@pytest.mark.parametrize("format", ["tiff", "zarr"])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_adding_a_region_measures_existing_objects_without_predicting(request, monkeypatch, format, is_streamed):
    if is_streamed:
        request.getfixturevalue("small_memory_limit")
    operator = train_cached_operator().with_filters(CLASS_ID, min_size=20)
    apply_operator(operator, format=format, objects=CLASS_ID, outlines=("geojson",))
    total_count = count_outlines()
    run_batch(operator, "in/day1", "expected", BatchOptions(format, objects=CLASS_ID, within="left.tif"))
    monkeypatch.setattr("napari_woperator.compute.inference.predictor.Predictor.predict_tile", None)
    assert get_statuses(apply_operator(format=format, within="left.tif", resume=True)) == ["done"]
    assert 0 < count_outlines() == len(read_rows("objects")) < total_count
    for name in ("summary.csv", "objects.csv"):
        assert Path("out", name).read_bytes() == Path("expected", name).read_bytes()


def test_rows_state_their_provenance_and_mixed_settings_are_reported():
    operator = train_cached_operator().with_filters(CLASS_ID, min_size=20, split=False)
    assert apply_operator(operator, objects=CLASS_ID, within="left.tif", within_class=1).remark == ""
    save_tiff(Path("b.tif"), create_scene(seed=1)[0])
    outcomes = apply_operator(train_cached_operator(1), "b.tif")
    assert "operator, filters, region" in outcomes.remark
    assert "operator, filters, region" in Path("out/report.html").read_text("utf-8")
    rows = read_rows()
    assert rows["filters"].tolist() == ["min_size=20 px, split=False", ""]
    assert [text.partition(" (")[0] for text in rows["region"]] == ["../left.tif, class 1", ""]
    digests = [load(f"out/.woperator/{name}.wop").digest for name in rows["operator"]]
    assert digests == [train_cached_operator().digest, train_cached_operator(1).digest]
    assert set(read_rows("objects")["operator"]) == {rows["operator"].iloc[0]}


def test_failure_of_a_recorded_input_adds_no_row():
    apply_operator()
    apply_operator(train_cached_operator(1), resume=True)
    summary = pd.read_csv("out/summary.csv")
    assert len(summary) == 2
    assert summary["note"].str.contains("earlier run. The last run failed: a_segmentation.tif was made").all()


def test_no_output_contains_an_absolute_path(tmp_path):
    Path("in/damaged.tif").write_bytes(b"xx")
    save_tiff(Path("in/b.tif"), create_scene(seed=1)[0])
    shutil.copy("left.tif", "a.tif")
    outcomes = apply_operator(inputs=[tmp_path / "in", tmp_path / "absent.tif"], objects=CLASS_ID, within="{name}.tif")
    assert sorted(get_statuses(outcomes)) == ["done", "failed", "failed", "failed"]
    for name in ("summary.csv", "objects.csv", "report.html"):
        assert tmp_path.name not in Path("out", name).read_text("utf-8")
    assert "../b.tif does not exist" in Path("out/summary.csv").read_text("utf-8")


def test_relative_region_does_not_depend_on_the_working_directory_of_workers(tmp_path, monkeypatch):
    assert repr(str(tmp_path / "left.tif")) in batch_script("a.wop", "in", "out", BatchOptions(within="left.tif"))

    def process_in_other_directory(*arguments):
        monkeypatch.chdir(tmp_path / "in")
        return worker.process_task(*arguments)

    monkeypatch.setattr("napari_woperator.io.batch.executor.process_task", process_in_other_directory)
    assert get_statuses(apply_operator(within="left.tif")) == ["done"]


@pytest.mark.parametrize("format", ["tiff", "zarr"])
def test_batch_finishes_where_the_file_system_cannot_lock(monkeypatch, format):
    def reject_lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", reject_lock)
    assert get_statuses(apply_operator(format=format)) == ["done"]
    assert len(read_rows()) == 1


@pytest.mark.parametrize("channel_count", [3, 70])
def test_every_channel_is_measured(channel_count):
    channels = np.stack([np.full((64, 80), index, np.uint8) for index in range(channel_count)])
    channels[1] = create_scene()[0]
    save_tiff(Path("b.tif"), channels, "CYX")
    apply_operator(inputs="b.tif", channels=(2,), objects=CLASS_ID)
    rows = read_rows("objects")
    np.testing.assert_array_equal(
        tifffile.imread("out/b_segmentation.tif"), train_cached_operator().predict(channels[1])
    )
    assert (rows["mean_intensity_2"] > 100).all()
    for number in (1, *range(3, channel_count + 1)):
        assert set(rows[f"mean_intensity_{number}"]) == {number - 1}


def test_frame_interval_sets_the_times_and_is_part_of_the_provenance_hash():
    save_tiff(Path("b.tif"), create_scene((3, 40, 50))[0], "TYX")
    apply_operator(inputs="b.tif", frame_interval=2.5)
    assert read_rows()["time_s"].tolist() == [0, 2.5, 5]
    assert read_image("out/b_segmentation.tif").time_step == 2.5
    assert get_statuses(apply_operator(inputs="b.tif", frame_interval=5, resume=True)) == ["failed"]


def test_size_filter_in_another_unit_than_the_table_gets_a_message():
    calibrated = train_cached_operator().replace_fields(unit="micrometer").with_filters(CLASS_ID, min_size=5)
    save_tiff(Path("b.tif"), create_scene((3, 40, 50))[0], "ZYX")
    outcomes = apply_operator(calibrated, ["in", "b.tif"], objects=CLASS_ID)
    assert get_statuses(outcomes) == ["done", "failed"]
    assert "(min_size=5 µm²) assume the operator's 0.25 µm²" in outcomes[0].messages[0]
    assert "(min_size=5 µm³) need the image's pixel size along Z" in outcomes[1].messages[0]
    assert not list(Path("out").glob("b_*"))
    uncalibrated = train_cached_operator().with_filters(CLASS_ID, min_size=5)
    (outcome,) = apply_operator(uncalibrated, objects=CLASS_ID, spacing=(0.5, 0.5), overwrite=True)
    assert "(min_size=5 px) count pixels" in outcome.messages[-1]


def test_input_named_like_a_segmentation_is_not_reported_as_omitted():
    save_tiff(Path("b_segmentation.v2.tif"), create_scene()[0])
    assert apply_operator(inputs="b_segmentation.v2.tif", objects=CLASS_ID).remark == ""


@pytest.mark.parametrize("field_offset", [6, 8, 10], ids=["version", "encryption flag", "compression method"])
def test_record_with_corrupt_zip_header_is_recomputed(field_offset):
    apply_operator()
    record_path = Path("out/.woperator/a_segmentation.tif.npz")
    content = bytearray(record_path.read_bytes())
    content[content.rindex(b"PK\x01\x02") + field_offset] |= 0x41  # in the last entry of the central directory
    record_path.write_bytes(content)
    assert get_statuses(apply_operator(resume=True)) == ["done"]
    assert len(read_rows()) == 1


def test_corrupt_hash_files_do_not_stop_the_batch():
    apply_operator(objects=CLASS_ID, outlines=("geojson",))
    for name in ("summary.csv.hash", "a_objects.geojson.stamp"):
        Path("out/.woperator", name).write_bytes(b"\xff\xfe")
    assert get_statuses(apply_operator(objects=CLASS_ID, outlines=("geojson",), resume=True)) == ["done"]
    assert count_outlines() == len(read_rows("objects"))
    assert len(read_rows()) == 1
