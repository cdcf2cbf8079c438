from pathlib import Path

import pytest

from napari_woperator.compute import InputError
from napari_woperator.io import BatchOptions


@pytest.mark.parametrize("options", [{"threads": 0}, {"within_class": 2}, {"frame_interval": 0}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(InputError):
        BatchOptions(**options)


@pytest.mark.parametrize(("name", "value"), [("outlines", "geojson"), ("channels", "GFP"), ("scenes", "B2")])
def test_string_is_rejected_where_tuple_is_expected(name, value):
    with pytest.raises(InputError, match=f"{name} must be a tuple.*{value}"):
        BatchOptions(objects=1, **{name: value})


def test_user_input_is_parsed_and_blank_text_selects_the_default():
    options = BatchOptions.from_user_input(
        objects="2",
        outlines="GeoJSON, imagej",
        channels="GFP,1",
        within="~/a.zip",
        group=" z{Z}",
        plate_map=" ",
        threads=3,
    )
    assert options == BatchOptions(
        objects=2, outlines=("geojson", "imagej"), channels=("GFP", 1), within=options.within, group=" z{Z}", threads=3
    )
    assert Path(options.within) == Path.home() / "a.zip"
