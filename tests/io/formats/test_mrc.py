import struct

import numpy as np
import pytest

from napari_woperator.compute import InputError
from napari_woperator.compute.data.calibration import convert_to_standard_units
from napari_woperator.io import read_image
from tests.io import vendors
from tests.io.formats.pixel_checks import GREY, assert_pixels_equal, create_pixels

# Byte offsets of header fields.
DENSITY_RANGE_OFFSET = 76
VERSION_OFFSET = 108
IMOD_SIGNATURE_OFFSET = 152
MAP_ID_OFFSET = 208


def patch_file(path, bytes_by_offset):
    content = bytearray(path.read_bytes())
    for offset, value in bytes_by_offset.items():
        content[offset : offset + len(value)] = value
    path.write_bytes(content)
    return path


def test_pixels_spacing_and_origin(tmp_path, is_streamed):
    data = create_pixels(3, 40, 50).astype(np.float32)
    image = read_image(vendors.save_mrc(tmp_path / "a.mrc", data))
    assert_pixels_equal(image, data, "ZYX")
    assert image.spacing == pytest.approx((2, 0.5, 0.25))
    calibration = convert_to_standard_units(image.axis_calibrations)
    assert [calibration[axis].start for axis in "ZYX"] == pytest.approx([0, 2, 1])


@pytest.mark.parametrize(
    ("patches", "expected_dtype"),
    [
        ({}, np.int8),
        ({IMOD_SIGNATURE_OFFSET: b"IMOD\0\0\0\0"}, np.uint8),
        ({IMOD_SIGNATURE_OFFSET: b"IMOD\1\0\0\0"}, np.int8),
        ({DENSITY_RANGE_OFFSET: struct.pack("<2f", 0, 255)}, np.uint8),
        ({DENSITY_RANGE_OFFSET: struct.pack("<2f", 0, 0), VERSION_OFFSET: bytes(4)}, np.uint8),
    ],
    ids=["MRC2014", "IMOD unsigned", "IMOD signed", "unsigned range", "before MRC2014"],
)
def test_byte_sign(tmp_path, patches, expected_dtype):
    path = patch_file(vendors.save_mrc(tmp_path / "a.mrc", GREY.view(np.int8)), patches)
    np.testing.assert_array_equal(read_image(path).data, GREY.view(expected_dtype), strict=True)


@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
def test_header_without_map_id_and_machine_stamp(tmp_path, dtype):
    path = patch_file(vendors.save_mrc(tmp_path / "a.mrc", GREY.astype(dtype)), {MAP_ID_OFFSET: bytes(8)})
    np.testing.assert_array_equal(read_image(path).data, GREY)
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match="more data than the file contains"):
        read_image(path)


def test_placeholder_voxel_size_is_ignored(tmp_path):
    with pytest.importorskip("mrcfile").new(tmp_path / "a.mrc", GREY.astype(np.int16)) as file:
        file.voxel_size = 1
    assert read_image(tmp_path / "a.mrc").spacing is None
