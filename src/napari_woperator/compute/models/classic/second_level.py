"""The second level of a two-level operator, which classifies the outputs of the first level.

It is a look-up table of the most frequent output patterns. Rare and unobserved patterns use equation 1 of Santos and
Hirata instead, a naive Bayes model: it assumes that the outputs are conditionally independent given the class.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from .table import LookupTable

LOG_SCALE = 256
"""Fixed-point scale of the log-probabilities. Integer sums are exact, so rounding errors do not decide ties."""


@dataclass(frozen=True, eq=False)
class SecondLevel:
    """A classifier of the class indices that the first-level operators predict.

    Attributes
    ----------
    table : LookupTable
        The frequent output patterns. Only its leaves are used.
    log_factors : ndarray of shape (operator_count, class_count, class_count)
        ``LOG_SCALE * log P(output | class)``, indexed by operator, output and class. The factors of the first operator
        include ``log P(class)``.
    """

    table: LookupTable
    log_factors: NDArray[np.int16]

    def predict_classes(self, outputs: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return the (pixel_count,) class indices for the (operator_count, pixel_count) `outputs`."""
        nodes, unobserved_indices, scores = self._find_nodes_and_scores(outputs)
        labels = self.table.labels.take(nodes)
        labels[unobserved_indices] = scores.argmax(axis=1)
        return labels

    def predict_probabilities(self, outputs: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the (pixel_count, class_count) probabilities for the (operator_count, pixel_count) `outputs`."""
        nodes, unobserved_indices, scores = self._find_nodes_and_scores(outputs)
        probabilities = self.table.probabilities.take(nodes, axis=0)
        probabilities[unobserved_indices] = convert_scores_to_probabilities(scores)
        return probabilities

    def _find_nodes_and_scores(
        self, outputs: NDArray[np.uint8]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
        """Return each pixel's node, the indices of the pixels not in `table`, and the naive Bayes scores of those."""
        nodes = self.table.find_nodes(outputs)
        unobserved_indices = np.flatnonzero(~self.table.is_leaf.take(nodes))
        scores = compute_naive_bayes_scores(self.log_factors, outputs.take(unobserved_indices, axis=1))
        return nodes, unobserved_indices, scores


def compute_naive_bayes_scores(log_factors: NDArray[np.int16], outputs: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Compute the logarithm of equation 1.

    Parameters
    ----------
    log_factors : ndarray of shape (operator_count, class_count, class_count)
        See `SecondLevel`.
    outputs : ndarray of shape (operator_count, sample_count)
        The class index that each first-level operator predicts.

    Returns
    -------
    ndarray of shape (sample_count, class_count)
        ``LOG_SCALE * log P(outputs, class)``.
    """
    scores = np.zeros((outputs.shape[1], log_factors.shape[2]), np.int32)
    for operator_factors, operator_outputs in zip(log_factors.astype(np.int32), outputs, strict=True):
        scores += operator_factors.take(operator_outputs, axis=0)
    return scores


def convert_scores_to_probabilities(scores: NDArray[np.int32]) -> NDArray[np.float32]:
    """Normalise the (sample_count, class_count) result of `compute_naive_bayes_scores` to posterior probabilities."""
    return scipy.special.softmax(scores.astype(np.float32) / LOG_SCALE, axis=1)
