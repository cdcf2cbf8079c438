import pytest

from napari_woperator.widgets.common import controls


@pytest.mark.parametrize(
    ("text", "has_decimal_comma", "expected"),
    [
        ("1,5", False, [1, 5]),
        ("1,5", True, [1.5]),
        ("2, 0,25, 0,25", True, [2, 0.25, 0.25]),
        ("0.5, 0.25", True, [0.5, 0.25]),
        ("2,0.5,0.5", True, [2, 0.5, 0.5]),
        ("2,1,1", True, [2, 1, 1]),
    ],
)
def test_comma_between_digits_follows_the_locale(monkeypatch, text, has_decimal_comma, expected):
    monkeypatch.setattr(controls, "has_decimal_comma", lambda: has_decimal_comma)
    assert controls.parse_numbers(text) == expected


@pytest.mark.parametrize(("text", "expected"), [("0,5", 0.5), (" 30 ", 30), (" ", None)])
def test_single_number_may_have_a_decimal_comma(text, expected):
    assert controls.parse_number(text) == expected
