"""Plain-language descriptions of the points of a window, for display to users."""

import re
from collections.abc import Sequence

from ..compute import Point
from ..compute.features import OPPONENT_NAMES, SPEC_BY_MAP_NAME, Description

_CLASSIC_DESCRIPTIONS = {
    "intensity": Description("brightness", "dark", "bright"),
    "share of the window's range": Description("brightness", "dark for its window", "bright for its window"),
}
"""For the values of `Point.plane` that the classic methods use."""
_, _RED_GREEN, _BLUE_YELLOW = OPPONENT_NAMES
_COLOUR_WORDS = {
    _RED_GREEN: {"dark": "less red", "bright": "more red", "darker": "greener", "brighter": "redder"},
    _BLUE_YELLOW: {"dark": "less blue", "bright": "more blue", "darker": "yellower", "brighter": "bluer"},
}
"""The replacements for brightness words in each colour-opponent channel."""
_OFFSET_PHRASES = (("slice before", "slice on"), ("px up", "px down"), ("px left", "px right"))
"""The phrases for a negative and a positive offset along Z, Y and X."""


def get_point_keyword(point: Point, channel_names: Sequence[str]) -> str:
    """Return a short name for the feature that `point` tests, such as "dark line"."""
    if tuple(channel_names) == OPPONENT_NAMES and point.channel:
        return "colour"
    return _get_description(point).noun


def get_affirmative_value(point: Point) -> int:
    """Return the value of `point` that `describe_point_value` describes without a negation."""
    if point.threshold is None:
        return 0
    if _get_description(point).is_signed:
        return int(point.threshold > 0)
    return 1


def describe_point_value(point: Point, value: int, channel_names: Sequence[str]) -> str:
    """Describe the outcome of the test at one point.

    Parameters
    ----------
    point : Point
    value : int
        The element of `WindowContribution.pattern` for `point`.
    channel_names : sequence of str
        `Operator.channel_names`.

    Returns
    -------
    str
        For example, "darker than its surroundings at 9 px, in GFP, 2 px up".
    """
    phrase = _get_value_phrase(point, value)
    qualifiers = []
    if point.channel is not None and len(channel_names) > 1:
        channel_name = channel_names[point.channel]
        if tuple(channel_names) == OPPONENT_NAMES:
            for brightness_word, colour_word in _COLOUR_WORDS.get(channel_name, {}).items():
                phrase = re.sub(rf"\b{brightness_word}\b", colour_word, phrase)
        elif channel_name:
            qualifiers.append(f"in {channel_name}")
    if point.size > 1:
        phrase += f" at {point.size} px"
    for offset, (negative_phrase, positive_phrase) in zip(point.offset, _OFFSET_PHRASES, strict=True):
        if offset:
            qualifiers.append(f"{abs(offset)} {positive_phrase if offset > 0 else negative_phrase}")
    return ", ".join([phrase, *qualifiers])


def _get_value_phrase(point: Point, value: int) -> str:
    if point.threshold is None:
        return f"grey level {value}"
    description = _get_description(point)
    if not description.is_signed:
        return description.high if value else description.low
    # A value above a negative threshold is not necessarily positive: it is only not strongly negative.
    is_threshold_positive = point.threshold > 0
    phrase = description.high if is_threshold_positive else description.low
    return phrase if bool(value) == is_threshold_positive else f"not clearly {phrase}"


def _get_description(point: Point) -> Description:
    if point.plane in _CLASSIC_DESCRIPTIONS:
        return _CLASSIC_DESCRIPTIONS[point.plane]
    return SPEC_BY_MAP_NAME[point.plane].description
