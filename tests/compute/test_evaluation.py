import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute import InputError, evaluate


def test_metrics_of_worked_example():
    result = evaluate([np.array([3, 3, 7]), np.array([7, 0, 3])], [np.array([3, 7, 7]), np.array([7, 3, 0])])
    assert result.classes.tolist() == [0, 3, 7]
    assert result.confusion.tolist() == [[0, 0, 0], [1, 1, 0], [0, 1, 2]]
    assert result.error == pytest.approx(2 / 5)
    assert result.iou == pytest.approx({3: 1 / 3, 7: 2 / 3})
    assert result.recall == pytest.approx({3: 1 / 2, 7: 2 / 3})


@given(st.integers(0, 1000), st.booleans())
def test_metrics_match_their_definitions(seed, zero_is_class):
    predicted, truth = np.random.default_rng(seed).choice([0, 1, 5, 70_000], (2, 9, 11))
    result = evaluate(predicted, truth, zero_is_class=zero_is_class)
    is_scored = (truth > 0) | zero_is_class
    predicted = predicted[is_scored]
    truth = truth[is_scored]
    assert result.error == pytest.approx(np.mean(predicted != truth))
    ious = [
        np.sum((predicted == label) & (truth == label)) / np.sum((predicted == label) | (truth == label))
        for label in np.unique(truth)
    ]
    assert result.mean_iou == pytest.approx(np.mean(ious))


@pytest.mark.parametrize(
    ("truth", "message"),
    [(np.ones(7), r"\(400,\).*\(7,\)"), (np.zeros(400), "no labelled pixel"), (np.arange(400), "instance mask")],
)
def test_evaluate_rejects_invalid_truth(truth, message):
    with pytest.raises(ValueError, match=message):
        evaluate(np.ones(400), truth)


def test_confusions_are_sorted_by_descending_fraction():
    truth = np.repeat([1, 2, 3], 100)
    predicted = np.repeat([1, 2, 3, 2, 3, 1], [89, 10, 1, 100, 60, 40])
    evaluation = evaluate(predicted, truth)
    assert evaluation.confusions() == [(3, 1, 0.4), (1, 2, 0.1)]
    expected_text = "40% of “c” was taken for “a”. 10% of “a” was taken for “2”."
    assert evaluation.format_confusions({1: "a", 3: "c"}) == expected_text


@pytest.mark.parametrize(
    ("predicted", "truth", "message"),
    [
        ([], [], "are empty"),
        ([np.ones((2, 2))], [np.ones((2, 2))] * 2, "predicted has 1 arrays and truth has 2"),
        ([np.ones((2, 2)), np.ones((3, 2))], np.ones((2, 2)), "different shapes"),
    ],
)
def test_evaluate_rejects_mismatched_lists(predicted, truth, message):
    with pytest.raises(InputError, match=message):
        evaluate(predicted, truth)
