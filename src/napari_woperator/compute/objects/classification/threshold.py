"""Positive and negative objects, by a threshold on one column of their table."""

from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from ...errors import InputError
from ..measurement import Columns
from .stored_model import StoredModel


class ThresholdClassifier(StoredModel):
    """Objects whose `column` exceeds `threshold` are positive, and the others negative.

    Attributes
    ----------
    column : str
        The name of any numeric column of an object table.
    threshold : float
        In the units of that column.
    """

    UNCLASSIFIED: ClassVar[int] = 0
    NEGATIVE: ClassVar[int] = 1
    POSITIVE: ClassVar[int] = 2

    kind: Literal["threshold"] = "threshold"
    column: str = Field(min_length=1)
    threshold: float

    @classmethod
    def from_table(cls, table: Columns, column: str, threshold: float | None = None) -> Self:
        """Return a classifier for `column` of `table`. By default, Otsu's method chooses the `threshold`.

        Raises
        ------
        InputError
            If the column is missing or not numeric, or the threshold is not finite or cannot be chosen.
        """
        values = _get_numeric_column(table, column)
        if threshold is None:
            threshold = _compute_otsu_threshold(values[np.isfinite(values)], column)
        try:
            return cls(column=column, threshold=threshold)
        except ValidationError as error:
            raise cls._create_input_error(error) from error

    def classify(self, table: Columns) -> NDArray[np.int64]:
        """Return `POSITIVE` or `NEGATIVE` for each row of `table`, or `UNCLASSIFIED` where the value is NaN."""
        values = _get_numeric_column(table, self.column)
        class_ids = np.where(values > self.threshold, self.POSITIVE, self.NEGATIVE)
        return np.where(np.isnan(values), self.UNCLASSIFIED, class_ids)


def _get_numeric_column(table: Columns, column: str) -> NDArray[np.float64]:
    numeric_names = [name for name in table if np.asarray(table[name]).dtype.kind in "buif"]
    if column not in numeric_names:
        raise InputError(f"The table has no numeric column {column!r}; it has {', '.join(numeric_names)}.")
    return np.asarray(table[column], np.float64)


def _compute_otsu_threshold(values: NDArray[np.float64], column: str) -> float:
    """Return the middle of the gap at which Otsu's method splits the finite `values`."""
    from skimage.filters import threshold_otsu  # slow to import

    distinct_values, counts = np.unique_counts(values)
    if len(distinct_values) < 2:
        raise InputError(
            f"A threshold cannot be chosen for {column!r}, which has {len(distinct_values)} distinct values."
        )
    index = np.searchsorted(distinct_values, threshold_otsu(hist=(counts, distinct_values)))
    return float(distinct_values[index : index + 2].mean())
