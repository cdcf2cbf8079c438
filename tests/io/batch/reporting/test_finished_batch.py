"""Reopening the inputs of a finished batch for validation."""

import numpy as np

from napari_woperator.io import run_batch
from napari_woperator.io.batch.reporting.finished_batch import FinishedBatch
from tests.io import vendors
from tests.io.batch_results import FIELDS
from tests.io.scenes import save_tiff, train_cached_operator


def test_opens_each_field_of_a_zarr_plate(tmp_path):
    plate_path = vendors.save_plate(tmp_path / "plate.zarr", {"A/2": FIELDS[:1], "B/1": FIELDS[1:3]})
    run_batch(train_cached_operator(), plate_path, tmp_path / "out")
    batch = FinishedBatch(tmp_path / "out")
    for validated_image, expected in zip(batch.describe_images(), FIELDS[:3], strict=True):
        image, _ = batch.open_image(validated_image)
        np.testing.assert_array_equal(np.squeeze(image.data), np.squeeze(expected))


def test_opens_a_file_sequence_that_was_given_as_a_pattern_path(tmp_path):
    for frame, field in enumerate(FIELDS[:3]):
        save_tiff(tmp_path / "in" / f"movie_t{frame}.tif", field)
    run_batch(train_cached_operator(), tmp_path / "in" / "movie_t{T}.tif", tmp_path / "out")
    batch = FinishedBatch(tmp_path / "out")
    image, _ = batch.open_image(*batch.describe_images())
    assert image.axes == "TYX"
    np.testing.assert_array_equal(image.data, FIELDS[:3])
