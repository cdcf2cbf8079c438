"""Writing labelled objects as a file of outlines."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...compute import ClassTable, InputError
from ...compute.data import Box
from ...compute.objects import Columns, ObjectMeasurements
from . import trace_objects, write_geojson, write_rois
from .outline import Outline

_WRITERS = {".geojson": write_geojson, ".zip": write_rois}
_IDENTITY_COLUMNS = ("frame", "object", "class", "kind_id")
"""An outline holds these otherwise than as measurements."""


def write_outlines(
    path: Path,
    objects: Any,
    axes: str,
    measurements: ObjectMeasurements,
    class_table: ClassTable,
    label: int,
    check_cancelled: Callable[[], object] | None = None,
) -> None:
    """Trace the measured objects, and write their outlines.

    Parameters
    ----------
    path : Path
        GeoJSON for QuPath if it ends in .geojson, and ImageJ ROIs for Fiji if it ends in .zip.
    objects : array-like of int
        The object id of each pixel.
    axes : str
        The axes of `objects`.
    measurements : ObjectMeasurements
        Supplies the ids and bounding boxes of the objects to trace, and the measurements of GeoJSON.
    class_table : ClassTable
    label : int
        The id of the objects' class, whose name and colour the outlines get. An object whose `kind_id` is not 0
        gets those of that id instead.
    check_cancelled : callable, optional
        Called before each object. It may raise to cancel.
    """

    def iter_bounding_boxes() -> Iterator[tuple[int, Box]]:
        for object_id, box in measurements.get_bounding_boxes(axes):
            if check_cancelled is not None:
                check_cancelled()
            yield object_id, box

    write_file = _WRITERS.get(path.suffix.lower())
    if write_file is None:
        raise InputError(f"The name of an outline file must end in .geojson or .zip, got {path.name}.")
    outlines = trace_objects(objects, axes, iter_bounding_boxes(), class_table.names[label], class_table.colours[label])
    write_file(path, _annotate_outlines(outlines, measurements.columns, class_table))


def _annotate_outlines(outlines: Iterable[Outline], table: Columns, class_table: ClassTable) -> Iterator[Outline]:
    """Add its row's kind and finite measurements to each of `outlines`, which are in the order of the rows."""
    numeric_columns = {
        name: column for name, column in table.items() if column.dtype.kind in "biuf" and name not in _IDENTITY_COLUMNS
    }
    row = 0
    for outline in outlines:
        while (table["frame"][row], table["object"][row]) != (outline.frame or 0, outline.object_id):
            row += 1
        values = {name: float(column[row]) for name, column in numeric_columns.items()}
        annotated = replace(
            outline, measurements={name: value for name, value in values.items() if math.isfinite(value)}
        )
        kind_id = int(table["kind_id"][row]) if "kind_id" in table else 0
        if kind_id:
            annotated = replace(annotated, class_name=class_table.names[kind_id], colour=class_table.colours[kind_id])
        yield annotated
