"""The plots of an operator, and the figure that combines them."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from napari_woperator.compute import EntropyCurve, Point, Window
from napari_woperator.visualisation.figures import create_operator_figure, draw_windows
from napari_woperator.visualisation.operator_plots import (
    compute_channel_importances,
    compute_feature_importances,
    draw_entropy_curve,
    draw_window,
    get_window_colour,
)

# The first name is invalid mathtext, so rendering fails unless names are drawn as plain text.
POINTS = (
    Point("raw $x^$", channel=0, offset=(0, -1, 2), size=1, threshold=None, gain=0.5),
    Point("mean", channel=2, offset=(1, 4, 0), size=5, threshold=0.3, gain=0.25),
    Point("score", channel=None, offset=(0, 0, 0), size=3, threshold=0.1, gain=0.25),
)


def create_operator_stub(window_count=1, entropy=(1, 0.5, 0.25, 0)):
    return SimpleNamespace(
        windows=(Window(POINTS, 1.0),) * window_count,
        reach=(1, 40, 40),
        scale=(1, 1, 1),
        curve=EntropyCurve("points", np.array(entropy)),
        channel_names=("red", "green", "blue"),
    )


def compute_contrast_ratio(lighter_luminance, darker_luminance):
    return (lighter_luminance + 0.05) / (darker_luminance + 0.05)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_draw_window_draws_points_to_scale_with_y_downwards(ax):
    draw_window(ax, create_operator_stub(window_count=2), 1)
    bounds = [patch.get_bbox().bounds for patch in ax.patches]
    assert bounds == [(1.5, -1.5, 1, 1), (-2.5, 1.5, 5, 5), (-1.5, -1.5, 3, 3)]
    assert {to_hex(patch.get_edgecolor()) for patch in ax.patches} == {get_window_colour(1)}
    assert [text.get_text() for text in ax.texts] == ["1", "2(z+1)", "3"]
    bottom, top = ax.get_ylim()
    assert bottom >= 6.5
    assert top < 0


def test_draw_window_labels_points_with_pattern(ax):
    draw_window(ax, create_operator_stub(), 0, pattern=(3, 0, 1))
    assert [text.get_text() for text in ax.texts] == ["3", "0(z+1)", "1"]


@pytest.mark.parametrize(("window_count", "expected_count"), [(14, 12), (2, 2), (0, 0)])
def test_draw_windows_draws_first_twelve_windows(window_count, expected_count):
    axes = draw_windows(Figure(), create_operator_stub(window_count))
    assert [int(ax.get_title().split()[0]) for ax in axes] == list(range(1, expected_count + 1))


def test_entropy_curve_marks_selected_window_before_last_step(ax):
    operator = create_operator_stub(entropy=(1, 0.5, 0.25, 0.1, 0.3))
    draw_entropy_curve(ax, operator)
    curve, marker_line = ax.lines
    np.testing.assert_array_equal(curve.get_ydata(), operator.curve.entropy)
    assert marker_line.get_xdata() == [3, 3]


def test_importances_are_sorted_fractions_of_gain():
    operator = create_operator_stub()
    assert list(compute_feature_importances(operator).items()) == [("raw $x^$", 0.5), ("mean", 0.25), ("score", 0.25)]
    assert compute_channel_importances(operator) == pytest.approx({"red": 2 / 3, "blue": 1 / 3})


@pytest.mark.parametrize("window_count", [0, 1, 5])
def test_dark_figure_has_no_light_backgrounds(window_count):
    operator = create_operator_stub(window_count)
    canvas = FigureCanvasAgg(
        create_operator_figure(operator, "$a^$", text_colour="#f0f1f2", background_colour="#262930")
    )
    canvas.draw()
    rgb = np.asarray(canvas.buffer_rgba())[..., :3]
    light_fraction = (rgb.min(axis=-1) > 200).mean()
    assert 0.0001 < light_fraction < 0.03


@pytest.mark.parametrize("index", range(10))
def test_window_colour_contrasts_with_dark_and_light_backgrounds(index):
    luminance = np.power(to_rgb(get_window_colour(index)), 2.2) @ [0.2126, 0.7152, 0.0722]
    assert compute_contrast_ratio(luminance, 0.02) > 2
    assert compute_contrast_ratio(1.0, luminance) > 2
