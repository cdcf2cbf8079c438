import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import Point, train
from napari_woperator.compute.features.registry import FEATURE_MAPS, OPPONENT_NAMES
from napari_woperator.visualisation.point_descriptions import describe_point_value, get_point_keyword
from tests.scenes import METHODS, draw_row_strokes, make_blobs


def create_point(plane, channel=0, offset=(0, 0, 0), size=1, threshold=0.1):
    return Point(plane, channel, offset, size, threshold, gain=0)


def parse_brightness(description):
    """Return the brightness that `description` states: 0 for dark, 1 for bright, or the grey level."""
    words = description.replace(",", "").split()
    if words[:2] == ["grey", "level"]:
        return int(words[2])
    return ["dark", "bright"].index(words[0])


@pytest.mark.parametrize(
    ("threshold", "value", "expected"),
    [(-0.1, 0, "darker"), (-0.1, 1, "not clearly darker"), (0.1, 1, "brighter"), (0.1, 0, "not clearly brighter")],
)
def test_description_depends_on_sign_of_threshold(threshold, value, expected):
    point = create_point("contrast", channel=1, offset=(0, -2, 3), size=9, threshold=threshold)
    description = describe_point_value(point, value, ["DAPI", "GFP"])
    assert description == f"{expected} than its surroundings at 9 px, in GFP, 2 px up, 3 px right"


def test_every_feature_map_has_distinct_descriptions_for_both_values():
    for feature_map in FEATURE_MAPS:
        point = create_point(feature_map.name)
        assert describe_point_value(point, 0, ["a"]) != describe_point_value(point, 1, ["a"])


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_descriptions_of_trained_operator_agree_with_image(method):
    """Every point has a description, and brightness tests describe a bright object as brighter than the background."""
    image, truth = make_blobs((160, 200))
    operator = train(image, draw_row_strokes(truth), method=method)
    points = [point for window in operator.windows for point in window.points]

    def describe_class_centre(label):
        distances = ndimage.distance_transform_edt(np.pad(truth == label, 1))[1:-1, 1:-1]
        explanation = operator.explain(image, np.unravel_index(distances.argmax(), truth.shape))
        values = [value for contribution in explanation.votes for value in contribution.pattern]
        descriptions = [
            describe_point_value(point, value, operator.channel_names)
            for point, value in zip(points, values, strict=True)
        ]
        assert all(descriptions)
        return descriptions

    differences = [
        parse_brightness(on_object) - parse_brightness(on_background)
        for point, on_background, on_object in zip(
            points, describe_class_centre(1), describe_class_centre(2), strict=True
        )
        if get_point_keyword(point, operator.channel_names) == "brightness" and max(map(abs, point.offset)) <= 4
    ]
    assert min(differences) >= 0
    assert max(differences) > 0


def test_opponent_channels_are_described_with_colour_words():
    descriptions = [describe_point_value(create_point("contrast", channel), 1, OPPONENT_NAMES) for channel in range(3)]
    assert descriptions == [f"{word} than its surroundings" for word in ("brighter", "redder", "bluer")]
