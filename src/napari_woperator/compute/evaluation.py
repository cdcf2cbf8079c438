"""Comparison of a segmentation with ground truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .data.arrays import Array
from .dataset.sampling import validate_label_ids
from .errors import InputError
from .settings import MAX_CLASSES

_MAX_LISTED_CONFUSIONS = 3


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A confusion matrix and the metrics derived from it. The sum of two evaluations pools their pixels.

    Attributes
    ----------
    classes : (k,) ndarray of int
        The ids that occur in the prediction or the ground truth, ascending.
    confusion : (k, k) ndarray of int
        Pixel counts, with a row for each true class and a column for each predicted class.
    """

    classes: NDArray[np.int64]
    confusion: NDArray[np.int64]

    @property
    def error(self) -> float:
        """The fraction of misclassified pixels."""
        return float(1 - self.confusion.trace() / self.confusion.sum())

    @property
    def iou(self) -> dict[int, float]:
        """The intersection over union of each class that occurs in the ground truth."""
        union_sizes = self.confusion.sum(axis=0) + self.confusion.sum(axis=1) - self.confusion.diagonal()
        return self._divide_true_positives(union_sizes)

    @property
    def recall(self) -> dict[int, float]:
        """The fraction of the pixels of each true class that were predicted correctly."""
        return self._divide_true_positives(self.confusion.sum(axis=1))

    @property
    def mean_iou(self) -> float:
        """The unweighted mean of `iou`."""
        return float(np.mean(list(self.iou.values())))

    def confusions(self, min_fraction: float = 0.05) -> list[tuple[int, int, float]]:
        """List the pairs of classes that are confused.

        Parameters
        ----------
        min_fraction : float
            The minimum fraction of a true class that must be predicted as the other class.

        Returns
        -------
        list of tuple
            (true id, predicted id, fraction), in descending order of fraction.
        """
        fractions = self.confusion / np.maximum(self.confusion.sum(axis=1, keepdims=True), 1)
        cells = [(row, column) for row, column in np.argwhere(fractions >= min_fraction) if row != column]
        cells.sort(key=lambda cell: -fractions[cell])
        return [
            (int(self.classes[row]), int(self.classes[column]), float(fractions[row, column])) for row, column in cells
        ]

    def format_confusions(self, names: Mapping[int, str]) -> str:
        """Describe the three largest `confusions` in one sentence each, using class `names` where available."""
        return " ".join(
            f"{fraction:.0%} of “{names.get(true_id, true_id)}” was taken for "
            f"“{names.get(predicted_id, predicted_id)}”."
            for true_id, predicted_id, fraction in self.confusions()[:_MAX_LISTED_CONFUSIONS]
        )

    def _divide_true_positives(self, denominators: np.ndarray) -> dict[int, float]:
        """Return the diagonal divided by `denominators`, for each class that occurs in the ground truth."""
        indices = np.flatnonzero(self.confusion.sum(axis=1))
        return {int(self.classes[i]): float(self.confusion[i, i] / denominators[i]) for i in indices}

    def __add__(self, other: "Evaluation") -> "Evaluation":
        classes = np.union1d(self.classes, other.classes)
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        for evaluation in (self, other):
            indices = np.searchsorted(classes, evaluation.classes)
            confusion[np.ix_(indices, indices)] += evaluation.confusion
        return Evaluation(classes, confusion)


def evaluate(
    predicted: Array | Sequence[Array], truth: Array | Sequence[Array], *, zero_is_class: bool = False
) -> Evaluation:
    """Compare predicted labels with ground truth.

    Parameters
    ----------
    predicted, truth : array of int, or list of them
        Two arrays of the same shape, or two lists of such arrays, whose pixels are pooled.
    zero_is_class : bool
        If false, pixels where `truth` is 0 are ignored.

    Returns
    -------
    Evaluation
    """
    if isinstance(predicted, Sequence) and isinstance(truth, Sequence):
        if len(predicted) != len(truth):
            raise InputError(
                f"predicted has {len(predicted)} arrays and truth has {len(truth)}: the counts must match."
            )
        if not predicted:
            raise InputError("predicted and truth are empty: give at least one pair of arrays.")
        pairs = list(zip(predicted, truth, strict=True))
    else:
        pairs = [(_convert_to_array(predicted, "predicted"), _convert_to_array(truth, "truth"))]
    first, *others = (_evaluate_pair(*pair, zero_is_class) for pair in pairs)
    evaluation = sum(others, first)
    if not evaluation.confusion.any():
        raise InputError("The truth has no labelled pixel.")
    return evaluation


def _convert_to_array(labels: Array | Sequence[Array], parameter_name: str) -> np.ndarray:
    if isinstance(labels, Sequence) and len({np.shape(item) for item in labels}) > 1:
        raise InputError(f"{parameter_name} is a list of arrays of different shapes: give two lists, or two arrays.")
    return np.asarray(labels)


def _evaluate_pair(predicted: Array, truth: Array, zero_is_class: bool) -> Evaluation:
    predicted = np.asarray(predicted)
    truth = np.asarray(truth)
    if predicted.shape != truth.shape:
        raise InputError(f"The segmentation has shape {predicted.shape} and the truth {truth.shape}: they must match.")
    selection = slice(None) if zero_is_class else truth != 0
    predicted_ids = validate_label_ids(predicted[selection].ravel())
    true_ids = validate_label_ids(truth[selection].ravel())
    classes = np.union1d(np.unique_values(predicted_ids), np.unique_values(true_ids))
    class_count = len(classes)
    if class_count > 2 * MAX_CLASSES + 1:
        raise InputError(f"There are {class_count} different ids, which looks like an instance mask, not classes.")
    flat_indices = np.searchsorted(classes, true_ids) * class_count + np.searchsorted(classes, predicted_ids)
    return Evaluation(classes, np.bincount(flat_indices, minlength=class_count**2).reshape(class_count, class_count))
