"""The columns of the summary that hold the estimates from validation points."""

import numpy as np

from ...compute import FractionEstimate
from ...compute.objects import Columns


def add_validation_columns(summary: Columns, estimate: FractionEstimate) -> Columns:
    """Return `summary` with the estimates for the class of each row. They describe all validated images together."""
    is_class = summary["class"][:, np.newaxis] == estimate.classes
    class_values = np.column_stack([estimate.fractions, estimate.intervals])[is_class.argmax(axis=1)]
    class_values[~is_class.any(axis=1)] = np.nan
    accuracy_values = np.tile([estimate.accuracy, *estimate.accuracy_interval], (len(is_class), 1))
    columns: Columns = {}
    for name, values in (("validated_fraction", class_values), ("validated_accuracy", accuracy_values)):
        columns |= dict(zip((name, f"{name}_low", f"{name}_high"), values.T, strict=True))
    return summary | columns | {"validation_points": np.full(len(is_class), estimate.point_count)}
