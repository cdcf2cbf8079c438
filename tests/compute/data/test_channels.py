import pytest

from napari_woperator.compute.data.channels import clean_channel_names


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a", "a", "a"], ("a", "a (2)", "a (3)")),
        (["a", "a (2)", "a"], ("a", "a (2)", "a (3)")),
        (["a", "a", "a (2)"], ("a", "a (2)", "a (2) (2)")),
        (["channel 2", "", "b"], ("channel 2", "channel 2 (2)", "b")),
    ],
)
def test_channel_names_are_distinct(names, expected):
    assert clean_channel_names(names, len(names)) == expected


@pytest.mark.parametrize(
    "names", [["Channel:0:0", "Channel:0:1"], ["channel_1", "Channel 2"], ["0", "1"], ["0:0", "0:1"], ["Default", ""]]
)
def test_placeholders_are_not_names(names):
    assert clean_channel_names(names, 2) is None


def test_wavelengths_are_names():
    assert clean_channel_names([488, 561], 2) == ("488", "561")
