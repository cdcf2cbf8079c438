import pytest

from napari_woperator.compute.runtime.progress import create_subrange_callback


def test_nested_subranges_compose_linearly():
    fractions = []
    outer_callback = create_subrange_callback(fractions.append, 0.5, 1)
    inner_callback = create_subrange_callback(outer_callback, 0.2, 0.6)
    for fraction in (0, 0.5, 1):
        inner_callback(fraction)
    assert fractions == pytest.approx([0.6, 0.7, 0.8])


def test_subrange_of_missing_callback_is_callable():
    assert create_subrange_callback(None, 0, 1)(0.5) is None
