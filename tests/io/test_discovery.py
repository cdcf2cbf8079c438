"""Listing the scenes of files and directories, as a batch does."""

from unittest import mock

import numpy as np
import pytest
import tifffile
import zarr

from napari_woperator.io import BatchOptions, fingerprint, read_image, run_batch
from tests.io import vendors
from tests.io.batch_results import FIELDS, assert_segmentations_match
from tests.io.scenes import save_tiff, train_cached_operator


def test_each_scene_is_processed_once_and_its_file_hashed_once(tmp_path, monkeypatch):
    operator = train_cached_operator()
    (tmp_path / "in").mkdir()
    with tifffile.TiffWriter(tmp_path / "in" / "a.ome.tif") as file:
        for field, name in zip(FIELDS, ["left: <1>/2", "twin", "twin", None], strict=True):
            file.write(field, metadata={"Name": name} if name else {})
    hash_contents = mock.Mock(wraps=fingerprint._hash_contents)
    monkeypatch.setattr(fingerprint, "_hash_contents", hash_contents)
    inputs = [tmp_path / "in", tmp_path / "in" / "a.ome.tif"]

    outcomes = run_batch(operator, inputs, tmp_path / "out")
    assert [outcome.scene for outcome in outcomes] == ["left: <1>/2", "scene 2 twin", "scene 3 twin", "scene 4"]
    assert hash_contents.call_count == 1
    expected_names = ["a_left-1-2", "a_scene-2-twin", "a_scene-3-twin", "a_scene-4"]
    assert_segmentations_match(tmp_path / "out", dict(zip(expected_names, FIELDS, strict=True)))

    outcomes = run_batch(operator, inputs, tmp_path / "out", BatchOptions(resume=True))
    assert {outcome.status for outcome in outcomes} == {"skipped"}


def test_each_field_of_plate_is_processed_and_resumed_separately(tmp_path):
    operator = train_cached_operator()
    plate = vendors.save_plate(tmp_path / "plate.zarr", {"A/2": FIELDS[:1], "B/1": FIELDS[1:3]})
    run_batch(operator, plate, tmp_path / "out")
    expected_names = ["plate_A2", "plate_B1-field-1", "plate_B1-field-2"]
    assert_segmentations_match(tmp_path / "out", dict(zip(expected_names, FIELDS[:3], strict=True)))

    zarr.open_array(plate / "B/1/0/0")[:] = FIELDS[3]
    outcomes = run_batch(operator, plate, tmp_path / "out", BatchOptions(resume=True, overwrite=True))
    assert [outcome.status for outcome in outcomes] == ["skipped", "done", "skipped"]
    np.testing.assert_array_equal(read_image(plate, scene="A2").data, FIELDS[0])


@pytest.mark.parametrize(
    ("xml_location", "expected_name"), [("each", "stack-0"), ("master", "stack-2"), ("companion", "stack")]
)
def test_multi_file_ome_tiff_is_one_image_that_depends_on_all_files(tmp_path, xml_location, expected_name):
    original_stack = np.stack(FIELDS[:3])
    changed_stack = np.stack([FIELDS[0], FIELDS[3], FIELDS[2]])
    options = BatchOptions(resume=True, overwrite=True)
    for stack, expected_status in [(original_stack, "done"), (original_stack, "skipped"), (changed_stack, "done")]:
        input_directory = vendors.save_ome_files(tmp_path / "in", stack, xml_location)
        (outcome,) = run_batch(train_cached_operator(), input_directory, tmp_path / "out", options)
        assert outcome.status == expected_status
        assert_segmentations_match(tmp_path / "out", {expected_name: stack})


def test_skipped_files_and_directories_are_counted(tmp_path):
    operator = train_cached_operator()
    save_tiff(tmp_path / "a.tif", FIELDS[0])
    for name in ("a.vsi", "b.VSI", "notes.txt", ".hidden"):
        (tmp_path / name).touch()
    (tmp_path / "day 2").mkdir()
    for _ in range(2):  # the second run must not count the output directory
        outcomes = run_batch(operator, tmp_path, tmp_path / "out", BatchOptions(resume=True))
        assert outcomes.remark == "Ignored 3 other files (2 .vsi, 1 .txt) and 1 directory."
    (tmp_path / "a.tif").unlink()
    with pytest.raises(ValueError, match=r"holds no .* image\. Ignored 3"):
        run_batch(operator, tmp_path, tmp_path / "out")
