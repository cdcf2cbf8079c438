import json
import pickle

import numpy as np
import pytest
import zarr

from napari_woperator.compute.data.calibration import convert_to_standard_units
from napari_woperator.io import read_image
from tests.io import vendors
from tests.io.formats.pixel_checks import GREY, create_pixels
from tests.io.scenes import create_noise, save_ome_zarr


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_pixels_axes_and_spacing(tmp_path, version):
    data = create_noise((1, 2, 3, 20, 30), np.uint16)
    scale = {"t": 1, "c": 1, "z": 3000, "y": 250, "x": 500}
    image = read_image(save_ome_zarr(tmp_path / "a.ome.zarr", data, "TCZYX", scale, "nanometer", version))
    assert image.axes == "TCZYX"
    assert image.spacing == (3, 0.25, 0.5)
    assert image.unit == "micrometer"
    np.testing.assert_array_equal(image.data, data, strict=True)


def test_ngff_0_6(tmp_path):
    image = read_image(save_ome_zarr(tmp_path / "a.zarr", create_pixels(8, 9), "YX", {"y": 2, "x": 3}, version="0.6"))
    assert image.axes == "YX"
    assert image.spacing == (2, 3)


def test_bioformats2raw_layout_and_plain_array(tmp_path, small_memory_limit):
    data = create_noise((3, 40, 50))
    zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    save_ome_zarr(tmp_path / "a.zarr" / "0", data, "ZYX")
    zarr.create_array(tmp_path / "b.zarr", data=data, dimension_names=["z", "y", "x"], chunks=(2, 9, 11))
    for path in tmp_path.iterdir():
        image = read_image(path)
        assert image.axes == "ZYX"
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(image.data)), data)


def test_axes_follow_their_type_and_transforms_are_composed(tmp_path):
    axes = [{"name": "age", "type": "time", "unit": "minute"}, {"name": "stain", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nm"} for name in ("row", "column")]
    level_transforms = [
        {"type": "scale", "scale": [1, 1, 2, 2]},
        {"type": "translation", "translation": [0, 0, 10, 20]},
    ]
    multiscale_transforms = [{"type": "scale", "scale": [5, 1, 250, 125]}]
    data = create_pixels(3, 2, 8, 9)
    path = vendors.save_zarr_store(
        tmp_path / "a.zarr", data, axes, level_transforms, coordinateTransformations=multiscale_transforms
    )
    image = read_image(path)
    assert image.axes == "TCYX"
    assert image.spacing == (0.5, 0.25)
    assert image.time_step == 300
    calibration = convert_to_standard_units(image.axis_calibrations)
    assert [calibration[axis].start for axis in "YX"] == [2.5, 2.5]


def test_nested_chunks_without_separator_key(tmp_path):
    path = vendors.save_zarr_store(tmp_path / "a.zarr", GREY)
    (path / "0/0").mkdir()
    (path / "0/0.0").rename(path / "0/0/0")
    metadata = json.loads((path / "0/.zarray").read_text())
    del metadata["dimension_separator"]
    (path / "0/.zarray").write_text(json.dumps(metadata))
    np.testing.assert_array_equal(read_image(path).data, GREY)


def test_scale_stored_as_array(tmp_path):
    path = vendors.save_zarr_store(tmp_path / "a.zarr", GREY)
    group = zarr.open_group(path)
    group.create_array("scale", data=np.array([0.5, 0.25]))
    multiscales = group.attrs["multiscales"]
    multiscales[0]["datasets"][0]["coordinateTransformations"] = [{"type": "scale", "path": "scale"}]
    group.attrs["multiscales"] = multiscales
    assert tuple(read_image(path).spacing) == (0.5, 0.25)


def test_plate_before_ngff_0_4(tmp_path):
    path = vendors.save_plate(tmp_path / "a.zarr", {"B/2": [GREY]})
    zarr.open_group(path).attrs["plate"] = {"version": "0.3", "wells": [{"path": "B/2"}]}
    np.testing.assert_array_equal(read_image(path).data, GREY)
