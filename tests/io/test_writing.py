import errno
import os

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute import Image, InputError
from napari_woperator.compute.data.boxes import iter_blocks
from napari_woperator.compute.data.calibration import AxisCalibration, convert_to_standard_units
from napari_woperator.io import read_image, read_labels, run_batch, write_labels
from tests.io import vendors
from tests.io.batch_results import FIELDS
from tests.io.scenes import SPECIAL_CHARACTERS, train_cached_operator


@given(
    axes=st.sampled_from(["YX", "ZYX", "TYX", "TZYX"]).flatmap(st.permutations).map("".join),
    name=st.sampled_from(["a.tif", "a.ome.zarr"]),
    max_id=st.sampled_from([7, 300, 70000]),
    unit=st.sampled_from([None, "micrometer"]),
    data=st.data(),
)
def test_labels_round_trip(tmp_path_factory, axes, name, max_id, unit, data):
    shape = [data.draw(st.integers(2, 5)) for _ in axes]
    ids = np.random.default_rng(0).choice([0, 1, max_id], shape)
    ids.flat[0] = max_id
    spacing = (2.0, 0.5, 0.25) if "Z" in axes else (0.5, 0.25)
    labels = Image(ids, axes, spacing, unit)
    path = tmp_path_factory.mktemp("labels") / name
    write_labels(path, labels, colours={max_id: "#ff8800"})

    actual = read_labels(path, labels)
    np.testing.assert_array_equal(actual.data, ids.astype(np.min_scalar_type(max_id)), strict=True)
    assert actual.colours[max_id] == "#ff8800"
    image = read_image(path)
    assert sorted(image.axes) == sorted(axes)
    assert image.spacing == labels.spacing
    assert image.unit == labels.unit


def test_pillow_reads_distinct_colours_and_pixel_size(tmp_path):
    write_labels(tmp_path / "a.tif", Image(np.array([[0, 1, 2, 3]]), "YX", (0.5, 0.25), "micrometer"))
    with PIL.Image.open(tmp_path / "a.tif") as bitmap:
        colours = np.asarray(bitmap.convert("RGB"))[0]
        assert bitmap.info["resolution"] == (4, 2)
    assert len(np.unique(colours, axis=0)) == 4
    assert (colours[1:].max(axis=1) > 100).all()
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.imagej_metadata["unit"] == "micron"


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_nanometres_are_read_back_as_micrometres(tmp_path, name):
    write_labels(tmp_path / name, Image(np.ones((4, 5), int), "YX", (500, 250), "nanometer"))
    image = read_image(tmp_path / name)
    assert image.spacing == (0.5, 0.25)
    assert image.unit == "micrometer"


@pytest.mark.parametrize("name", ["a.tif", "a.ome.zarr"])
@pytest.mark.parametrize("has_z_calibration", [False, True])
def test_calibration_round_trip(tmp_path, name, has_z_calibration, is_streamed):
    calibration = {
        "T": AxisCalibration(1.5, "minute"),
        "Y": AxisCalibration(0.5, "micrometer", 52),
        "X": AxisCalibration(0.25, "micrometer", -61),
    }
    spacing = (0.5, 0.25)
    if has_z_calibration:
        calibration["Z"] = AxisCalibration(2000, "nanometer", -6000)
        spacing = (2, *spacing)
    labels = Image(np.ones((2, 3, 20, 30), int), "TZYX", spacing, "micrometer", calibration=calibration)
    write_labels(tmp_path / name, labels)

    image = read_image(tmp_path / name)
    assert image.spacing == labels.spacing
    assert image.time_step == 90
    actual = {axis: step for axis, step in convert_to_standard_units(image.axis_calibrations).items() if step.unit}
    assert actual == convert_to_standard_units(calibration)


def test_zarr_result_has_axes_and_transforms_of_input(tmp_path):
    axes = [{"name": "t", "type": "time", "unit": "minute"}]
    axes += [{**axis, "unit": "nanometer"} for axis in vendors.NGFF_YX_AXES]
    transforms = [{"type": "scale", "scale": [3, 500, 500]}, {"type": "translation", "translation": [9, 52, 61]}]
    store = vendors.save_zarr_store(tmp_path / "a.zarr", np.stack(FIELDS[:2]), axes, transforms)
    (outcome,) = run_batch(train_cached_operator(), store, tmp_path / "out")
    (multiscale,) = zarr.open_group(outcome.outputs[0]).attrs["multiscales"]
    assert multiscale["axes"] == axes
    assert multiscale["datasets"][0]["coordinateTransformations"] == transforms


def test_ome_zarr_is_valid_and_has_pyramid(tmp_path):
    ids = np.random.default_rng(0).integers(0, 3, (2, 37, 8301), np.uint8)
    path = tmp_path / "a.ome.zarr"
    write_labels(path, Image(ids, "ZYX", (3, 0.5, 0.5), "micrometer"), names={1: SPECIAL_CHARACTERS})
    levels = pytest.importorskip("ngff_zarr").from_ome_zarr(path, validate=True).images
    assert [level.scale for level in levels] == [{"z": 3, "y": size, "x": size} for size in (0.5, 2, 8)]
    for level, stride in zip(levels, (1, 4, 16), strict=True):
        np.testing.assert_array_equal(level.data, ids[:, ::stride, ::stride])
    assert {"label-value": 1, "name": SPECIAL_CHARACTERS} in zarr.open(path).attrs["image-label"]["properties"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_large_tiff_is_written_in_tiles(tmp_path, small_memory_limit, dtype):
    ids = np.random.default_rng(0).choice([1, np.iinfo(dtype).max], (2, 515, 600))
    write_labels(tmp_path / "a.tif", Image(ids, "TYX"))
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.pages.first.is_tiled
        np.testing.assert_array_equal(file.asarray(), ids.astype(dtype), strict=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


@pytest.mark.parametrize("max_id", [300, 70_000])
def test_ids_above_255_are_written_in_strips_with_imagej_colour_table(tmp_path, max_id):
    write_labels(tmp_path / "a.tif", Image(np.array([[[0, 1, max_id]]] * 2), "TYX"), colours={max_id: "#ff8800"})
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        page = file.pages.first
        assert not page.is_tiled
        assert not file.is_bigtiff
        assert file.imagej_metadata["frames"] == 2
        assert file.imagej_metadata["max"] == max_id
        assert (page.colormap[:, 255] >> 8).tolist() == [255, 136, 0]


@pytest.mark.parametrize(
    ("name", "target", "attribute"), [("a.tif", os, "fsync"), ("a.zarr", zarr.Array, "__setitem__")]
)
def test_full_disk_leaves_previous_file_intact(tmp_path, monkeypatch, name, target, attribute):
    def raise_no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_labels(tmp_path / name, Image(np.full((4, 5), 1), "YX"))
    monkeypatch.setattr(target, attribute, raise_no_space)
    with pytest.raises(OSError, match="No space"):
        write_labels(tmp_path / name, Image(np.full((4, 5), 2), "YX"))
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (read_labels(tmp_path / name).data == 1).all()


@pytest.mark.parametrize(
    ("name", "value", "expected_message"), [("a.png", 1, "tif or"), ("a.tif", 0.5, "whole"), ("a.tif", -1, "from 0")]
)
def test_unsupported_suffix_or_label_value_is_rejected(tmp_path, name, value, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        write_labels(tmp_path / name, Image(np.full((4, 5), value), "YX"))


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.integers(1, 200))
def test_blocks_cover_array_exactly_once(shape, max_pixel_count):
    coverage = np.zeros(shape, int)
    for region in iter_blocks(tuple(shape), max_pixel_count):
        assert coverage[region].size <= max_pixel_count
        coverage[region] += 1
    assert (coverage == 1).all()


def test_64_bit_ids_are_written_as_zarr_and_rejected_as_tiff(tmp_path):
    labels = Image(np.array([[0, 1], [2**32, 3]]), "YX")
    write_labels(tmp_path / "a.zarr", labels)
    np.testing.assert_array_equal(read_labels(tmp_path / "a.zarr").data, labels.data)
    with pytest.raises(InputError, match=r"a\.tif: TIFF holds label ids up to 4294967295"):
        write_labels(tmp_path / "a.tif", labels)
    assert not (tmp_path / "a.tif").exists()
