import sys

import numpy as np
import pytest
import tifffile
import zarr

from napari_woperator.io import ImageSource, list_images, read_image
from napari_woperator.io.formats.registry import LEGACY_SCENE, find_enclosing_store, find_format
from tests.io import vendors
from tests.io.formats.pixel_checks import GREY, create_pixels
from tests.io.scenes import save_palette_png, save_tiff


def test_missing_reader_error_gives_install_command(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "napari_woperator.io.formats.vendors.nd2", raising=False)
    monkeypatch.setitem(sys.modules, "nd2", None)
    (tmp_path / "a.nd2").touch()
    with pytest.raises(ValueError, match="pip install nd2"):
        read_image(tmp_path / "a.nd2")


@pytest.mark.parametrize(
    "name", ["a.czi", "a.nd2", "a.lif", "a.oib", "a.oif", "a.mrc", "a.h5", "a.bmp", "a.companion.ome"]
)
def test_content_that_does_not_match_suffix_is_reported_as_damaged(tmp_path, name):
    package = find_format(tmp_path / name).package
    if package:
        pytest.importorskip(package)
    (tmp_path / name).write_bytes(b"no image" * 200)
    with pytest.raises(ValueError, match=rf"{name} cannot be read: it is damaged"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_directory_with_stray_zarr_group_is_listed(tmp_path, zarr_format):
    tifffile.imwrite(tmp_path / "a.tif", GREY)
    store = vendors.save_zarr_store(tmp_path / "b.zarr", GREY)
    zarr.create_group(tmp_path, zarr_format=zarr_format)
    assert [(source.name, source.problem) for source in list_images([tmp_path]).sources] == [("a", None), ("b", None)]
    assert find_enclosing_store(tmp_path / "a.tif") == tmp_path / "a.tif"
    assert find_enclosing_store(store / "0/.zarray") == store


def test_legacy_scene_is_first_array_as_stored(tmp_path, is_streamed):
    positions = create_pixels(2, 40, 50)
    expected_by_path = {
        save_tiff(tmp_path / "positions.tif", positions, "PYX"): positions,
        save_tiff(tmp_path / "inverted.tif", GREY, photometric="miniswhite"): GREY,
        save_palette_png(tmp_path / "palette.png", GREY, [[index, 0, 0] for index in range(256)]): GREY,
        vendors.save_plate(tmp_path / "plate.zarr", {"A/1": list(positions)}): positions[0],
    }
    for path, expected in expected_by_path.items():
        actual = ImageSource((path,), scene=LEGACY_SCENE).load().convert_for_display().data
        np.testing.assert_array_equal(actual, expected, path.name)
