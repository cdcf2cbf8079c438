"""Format detection and error messages."""

import gzip
import json
import zipfile

import pytest
import shapely
from roifile import ROI_TYPE, ImagejRoi

from napari_woperator.compute import InputError
from napari_woperator.io.outlines import read_outlines
from napari_woperator.io.outlines.suffixes import is_outline_file


def test_outline_files_are_recognised_by_suffix():
    assert all(map(is_outline_file, ["a.GeoJSON", "a.json", "a.roi", "a.zip"]))
    assert not is_outline_file("a.tif")


def test_compressed_geojson_is_read(tmp_path):
    feature = {
        "type": "Feature",
        "geometry": shapely.geometry.mapping(shapely.box(1, 2, 5, 5)),
        "properties": {"classification": {"name": "Tumor", "color": [200, 0, 0]}},
    }
    content = json.dumps([feature]).encode()
    (tmp_path / "a.geojson").write_bytes(content)
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.geojson.zip", "w") as archive:
        archive.writestr("a.geojson", content)
    expected = read_outlines(tmp_path / "a.geojson")
    assert read_outlines(tmp_path / "a.geojson.gz") == expected
    assert read_outlines(tmp_path / "a.geojson.zip") == expected
    (tmp_path / "a.geojson.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.geojson\.gz cannot be read"):
        read_outlines(tmp_path / "a.geojson.gz")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b'{"a": 1}', "not GeoJSON"),
        ("a.geojson", b'{"type": "Feat', "damaged"),
        ("a.geojson", b'{"type": "Point", "coordinates": [NaN, 1]}', "not finite"),
        ("a.roi", b"x" * 99, "not an ImageJ ROI"),
        ("a.roi", ImagejRoi(roitype=ROI_TYPE.RECT).tobytes()[:80], "truncated: it has 80 bytes"),
        ("a.zip", b"nothing", "not a zip"),
    ],
)
def test_error_names_invalid_file_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} cannot be read.*{cause}"):
        read_outlines(tmp_path / name)


@pytest.mark.parametrize(("entry_name", "cause"), [("notes.txt", "no ImageJ ROIs"), ("b.roi", "entry b.roi")])
def test_archive_without_valid_outlines_is_rejected(tmp_path, entry_name, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(entry_name, "text")
    with pytest.raises(InputError, match=f"a.zip.*{cause}"):
        read_outlines(tmp_path / "a.zip")
