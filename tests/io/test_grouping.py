import tracemalloc

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

from napari_woperator.compute import InputError
from napari_woperator.io import BatchOptions, list_images, read_image, run_batch
from tests.io import vendors
from tests.io.batch_results import FIELDS, assert_segmentations_match
from tests.io.scenes import list_visible_outputs, save_tiff, train_cached_operator

PLANE = np.full((8, 8), 7, np.uint8)


def save_planes(directory, name_template, planes, name_values):
    """Write each of `planes` to a file named by `name_template` and the corresponding one of `name_values`."""
    directory.mkdir(exist_ok=True)
    for value, plane in zip(name_values, planes, strict=True):
        iio.imwrite(directory / name_template.format(value), plane)


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_files_are_grouped_by_pattern_in_numerical_order(tmp_path, suffix, is_streamed):
    stack = np.stack(FIELDS[:3])
    save_planes(tmp_path / "in", "well A_Z{}_raw" + suffix, stack, [8, 9, 10])
    save_planes(tmp_path / "in", "well B_z{:03}" + suffix, stack[::-1], [0, 5, 10])
    save_tiff(tmp_path / "in" / "single.tif", FIELDS[3])
    run_batch(train_cached_operator(), tmp_path / "in", tmp_path / "out", BatchOptions(group="_z{Z}"))
    assert_segmentations_match(tmp_path / "out", {"well A_raw": stack, "well B": stack[::-1], "single": FIELDS[3]})


def test_pattern_in_path_stacks_frames_and_named_channels(tmp_path):
    data = np.reshape(FIELDS, (2, 2, *FIELDS[0].shape))
    for frame, channel in np.ndindex(2, 2):
        path = tmp_path / f"a_{vendors.CHANNEL_NAMES[channel]}_t{frame}.tif"
        save_tiff(path, data[frame, channel], imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    image = read_image(tmp_path / "a_{C}_t{T}.tif")
    assert image.axes == "TCYX"
    assert image.channel_names == vendors.CHANNEL_NAMES
    assert image.spacing == (0.5, 0.5)
    np.testing.assert_array_equal(image.data, data)


@pytest.mark.parametrize(
    ("counters", "expected_message"),
    [
        (["z1_c1", "z1_c2", "z2_c1"], "no file for Z 2, C 2"),
        (["z1_c1", "z2_c1", "z4_c1"], "no file for Z 3"),
        (["z1_c1", "z01_c1", "z2_c1"], "same numbers"),
        (["z1_c1", "z2_c1", "z3_c1"], r"z3_c1.tif cannot be read: it is uint8 of shape (64, 79)"),
    ],
)
def test_invalid_group_fails_with_cause(tmp_path, counters, expected_message):
    save_planes(tmp_path / "in", "a_{}.tif", [*FIELDS[:2], FIELDS[2][:, 1:]], counters)
    (outcome,) = run_batch(train_cached_operator(), tmp_path / "in", tmp_path / "out", BatchOptions(group="z{Z}_c{C}"))
    assert outcome.status == "failed"
    assert list_visible_outputs(tmp_path / "out") == []
    assert expected_message in outcome.messages[0]


@pytest.mark.parametrize(
    ("frame_numbers", "missing_number"), [((0, 1, 2, 4, 5), 3), ((10, 20, 40), 30), ((1, 3, 4), 2)]
)
def test_gap_in_file_sequence_is_reported(tmp_path, frame_numbers, missing_number):
    for number in frame_numbers:
        tifffile.imwrite(tmp_path / f"a_t{number:03}.tif", PLANE)
    with pytest.raises(InputError, match=f"there is no file for T {missing_number}\\."):
        read_image(tmp_path / "a_t{T}.tif")


def test_file_sequence_with_constant_stride_has_no_gap(tmp_path):
    for number in (5, 10, 15):
        tifffile.imwrite(tmp_path / f"a_t{number}.tif", PLANE * number)
    assert read_image(tmp_path / "a_t{T}.tif").data.min(axis=(1, 2)).tolist() == [35, 70, 105]


def test_sparse_file_grid_is_not_enumerated(tmp_path):
    for number in range(100):
        (tmp_path / f"a_t{number}_z{number}_c{number}.tif").touch()
    tracemalloc.start()
    try:
        (source,) = list_images([tmp_path], pattern="_t{T}_z{Z}_c{C}").sources
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "no file for T 0, Z 0, C 1, nor for 999899 more" in source.problem
    assert peak_bytes < 5e6
