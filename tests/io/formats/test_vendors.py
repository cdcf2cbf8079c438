"""The microscope vendors' formats. `test_acquisition` covers their incomplete acquisitions."""

import re
import struct

import dask.array as da
import numpy as np
import pytest

from napari_woperator.compute.data.calibration import convert_to_standard_units
from napari_woperator.io import list_images, read_image, read_images
from tests.io import vendors
from tests.io.formats.pixel_checks import RGB, assert_pixels_equal, create_pixels

LIF_XML_LENGTH_OFFSET = 9
LIF_XML_OFFSET = 13


def edit_lif_xml(path, pattern, replacement):
    """Replace the first match of `pattern` in the XML of the LIF file `path`, and return `path`."""
    content = path.read_bytes()
    (character_count,) = struct.unpack_from("<I", content, LIF_XML_LENGTH_OFFSET)
    xml_end = LIF_XML_OFFSET + 2 * character_count
    xml = re.sub(pattern, replacement, content[LIF_XML_OFFSET:xml_end].decode("utf-16-le"), count=1)
    path.write_bytes(vendors.pack_lif_header(xml) + content[xml_end:])
    return path


@pytest.mark.parametrize(
    ("name", "save_file", "scene_count", "expected_time_step"),
    [
        ("a.czi", vendors.save_czi, 2, None),
        ("a.lif", vendors.save_lif, 2, 30),
        ("a.oif", vendors.save_oif, 1, 30),
        ("a.ome.tif", vendors.save_ome_tiff, 2, 30),
    ],
    ids=["CZI", "LIF", "OIF", "OME-TIFF"],
)
def test_pixels_calibration_and_channels_of_each_scene(
    tmp_path, name, save_file, scene_count, expected_time_step, is_streamed
):
    scenes = [create_pixels(2, 3, 2, 40, 70), create_pixels(2, 3, 2, 50, 36, seed=1)][:scene_count]
    images = read_images(save_file(tmp_path / name, *scenes))
    for image, expected in zip(images, scenes, strict=True):
        assert_pixels_equal(image, expected, "TZCYX")
        assert isinstance(image.data, da.Array) == is_streamed
        assert image.spacing == pytest.approx((2, 0.5, 0.25))
        assert image.unit == "micrometer"
        assert image.channel_names == vendors.CHANNEL_NAMES
        assert image.time_step == expected_time_step


def test_scenes_are_lazy_if_their_total_size_is_large(tmp_path, monkeypatch):
    scenes = [create_pixels(1, 1, 2, 20, 30, seed=seed) for seed in range(3)]
    monkeypatch.setattr("napari_woperator.compute.runtime.memory_limits.MAX_IN_MEMORY_BYTES", 2 * scenes[0].nbytes)
    images = read_images(vendors.save_czi(tmp_path / "a.czi", *scenes))
    assert all(isinstance(image.data, da.Array) for image in images)
    x_positions = [convert_to_standard_units(image.axis_calibrations)["X"].start for image in images]
    assert x_positions == pytest.approx([-10, 240, 490])
    assert_pixels_equal(read_image(tmp_path / "a.czi", scene=3), scenes[2][0, 0], "CYX")


def test_colour_czi_is_converted_from_bgr(tmp_path, is_streamed):
    rgb = create_pixels(40, 50, 3)
    with pytest.importorskip("pylibCZIrw.czi").create_czi(str(tmp_path / "é.czi")) as file:
        file.write(np.ascontiguousarray(rgb[..., ::-1]))
    assert_pixels_equal(read_image(tmp_path / "é.czi"), rgb, "YXS")


def test_colour_nd2_is_converted_from_bgr(tmp_path):
    path = vendors.save_nd2(tmp_path / "a.nd2", RGB[np.newaxis, ..., ::-1], [0])
    np.testing.assert_array_equal(read_image(path).data, RGB)


def test_lif_dimension_unit(tmp_path):
    path = vendors.save_lif(tmp_path / "a.lif", np.ones((2, 2, 2, 8, 8)))
    assert read_image(edit_lif_xml(path, r'(DimID="4"[^>]*Unit=")', r"\1ms")).time_step == 0.03


def test_lif_frame_times_come_from_timestamps(tmp_path):
    path = vendors.save_lif(tmp_path / "a.lif", np.ones((3, 1, 2, 8, 8)))
    timestamps = " ".join(f"{(13_300_000_000 + seconds) * 10**7:x}" for seconds in (0, 1, 5, 6, 60, 61))
    edit_lif_xml(path, "</Image>", f"<TimeStampList>{timestamps}</TimeStampList></Image>")
    assert read_image(path).frame_times == (0, 5, 60)


def test_unsupported_lif_series_leaves_others_readable(tmp_path):
    path = vendors.save_lif(tmp_path / "a.lif", *np.ones((2, 1, 1, 2, 8, 8)))
    unsupported, supported = list_images([edit_lif_xml(path, 'Resolution="16"', 'Resolution="8"')]).sources
    assert "heterogeneous channel data types" in unsupported.problem
    assert supported.read().data.shape == (2, 8, 8)
