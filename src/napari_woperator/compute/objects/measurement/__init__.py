"""Tables of objects and of classes, for images of any size.

`accumulators` reduces the pixels of each object, tile by tile. `properties` derives physical quantities from those
reductions, in the `units` of the image, and `table` is the registry of the columns that report them. `measurements`
runs these steps, and `summary` counts the pixels of each class.

A new measurement is a `Column` in `table.COLUMN_GROUPS`. If no accumulator determines it yet, it also needs a field of
`accumulators.Accumulators`.
"""

from .measurements import ObjectMeasurements, compute_measurements, measure_objects
from .summary import add_object_counts, summarise
from .table import Columns
from .units import MeasurementUnits

__all__ = [
    "Columns",
    "MeasurementUnits",
    "ObjectMeasurements",
    "add_object_counts",
    "compute_measurements",
    "measure_objects",
    "summarise",
]
