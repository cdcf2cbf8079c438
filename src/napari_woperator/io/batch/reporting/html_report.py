"""The self-contained HTML report: what was run, totals over the batch, validation, and a section for each image.

This package prepares the values, and `templates/report.html.jinja` holds the markup.
"""

import base64
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....compute.serialisation import write_atomically
from ....compute.validation import format_interval
from ..outputs.records import Record
from ..outputs.run_state import Failure
from ..outputs.validation_file import BatchEstimate
from .plots import Plot, Series, create_histogram, create_line_plot
from .provenance_columns import describe_mixed_settings, get_provenance
from .run_description import describe_runs, describe_validation
from .tables import (
    ClassStatistics,
    Table,
    collect_statistics,
    create_image_table,
    create_set_table,
    create_totals_table,
    create_validation_table,
)

if TYPE_CHECKING:
    from jinja2 import Template

_MAX_THUMBNAIL_COUNT = 1000
_CAPTION_COLUMNS = ("operator", "filters", "region")
_SECONDS_BY_UNIT = {"h": 3600, "min": 60, "s": 1}
_MIN_TIME_SPAN = 3
"""A time axis has the largest unit of which it spans at least this many."""


class _Card(NamedTuple):
    """The section of the report for one image."""

    title: str
    warnings: list[str]
    thumbnail_base64: str
    captions: list[str]
    table: Table
    plot: Plot | None


class _Validation(NamedTuple):
    """The section of the report for the validation points."""

    result: BatchEstimate
    table: Table
    methods: str
    has_region: bool


def write_report(
    path: Path,
    records: Sequence[Record],
    failures: Sequence[Failure],
    warnings: Sequence[str],
    operator_names: dict[str, str],
    validation: BatchEstimate | None,
) -> None:
    """Write the report. Failed images come first, followed by those with warnings.

    Parameters
    ----------
    path : Path
        Replaced atomically. The name of its directory is the title.
    records : sequence of Record
    failures : sequence of Failure
        The failed images that have no record.
    warnings : sequence of str
        Warnings about the batch, shown at the top.
    operator_names : dict of str to str
        By operator digest.
    validation : BatchEstimate or None
    """
    records = sorted(records, key=lambda record: (not record.metadata.warnings, _get_confidence(record)))
    is_mixed = bool(describe_mixed_settings([record.metadata for record in records]))
    statistics = collect_statistics(records)
    html = _load_template().render(
        title=path.parent.name,
        warnings=warnings,
        runs=describe_runs(path.parent, records, operator_names),
        totals=create_totals_table(statistics),
        set_totals=create_set_table(records),
        has_movies=any(record.summary["frame"].any() for record in records),
        histograms=_create_histograms(statistics),
        validation=validation and _create_validation(validation, statistics, records),
        failures=failures,
        cards=[_create_card(record, index < _MAX_THUMBNAIL_COUNT, is_mixed) for index, record in enumerate(records)],
    )
    with write_atomically(path) as temporary_path:
        # A file name that is not valid UTF-8 contains lone surrogates.
        temporary_path.write_text(html, encoding="utf-8", errors="backslashreplace")


@cache
def _load_template() -> "Template":
    import jinja2  # only a batch needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["interval"] = format_interval
    return environment.get_template("report.html.jinja")


def _create_validation(
    result: BatchEstimate, statistics: Sequence[ClassStatistics], records: Sequence[Record]
) -> _Validation:
    has_region = any(record.metadata.region_identity for record in records)
    return _Validation(result, create_validation_table(result, statistics), describe_validation(result), has_region)


def _create_histograms(statistics: Sequence[ClassStatistics]) -> list[Plot]:
    """Return the distributions over images of each class's fraction and object count."""
    return [
        create_histogram(np.array(values), entry.colour, f"{entry.name}: {quantity}")
        for entry in statistics
        for quantity, values in (("fraction, %", entry.percentages), ("objects", entry.object_counts))
        if len(values) > 1
    ]


def _get_confidence(record: Record) -> float:
    """Return the lowest confidence of any frame, or 1 for a record of release 0.2.0, which has none."""
    return float(np.min(record.summary.get("confidence", 1)))


def _create_card(record: Record, has_thumbnail: bool, has_provenance: bool) -> _Card:
    metadata = record.metadata
    frame_count = int(record.summary["frame"].max()) + 1
    central_frame = frame_count // 2
    captions = []
    if frame_count > 1:
        captions.append(f"Frame {central_frame} of {frame_count}.")
    if metadata.is_thumbnail_cropped:
        captions.append("Cropped to the centre of the image.")
    if "confidence" in record.summary:
        captions.append(f"{'Lowest confidence' if frame_count > 1 else 'Confidence'} {_get_confidence(record):.0%}.")
    if record.set_summary:
        captions.append(_describe_sets(record, central_frame))
    if has_provenance:
        provenance = get_provenance(metadata)
        captions += [f"{name.capitalize()}: {provenance[name]}." for name in _CAPTION_COLUMNS if provenance[name]]
    return _Card(
        title=metadata.stem,
        warnings=metadata.warnings,
        thumbnail_base64=base64.b64encode(record.thumbnail).decode() if has_thumbnail else "",
        captions=captions,
        table=create_image_table(record, central_frame),
        plot=_create_time_plot(record) if frame_count > 1 else None,
    )


def _describe_sets(record: Record, frame: int) -> str:
    """Return the object count of each set and kind in `frame`."""
    summary = record.set_summary
    counts = [
        f"{summary['set'][row]} {summary['kind'][row]}".strip() + f" {summary['objects'][row]:,}"
        for row in np.flatnonzero(summary["frame"] == frame)
    ]
    return f"Objects: {'; '.join(counts)}."


def _create_time_plot(record: Record) -> Plot:
    """Plot the object count per frame or, without objects, the fraction of each class."""
    summary = record.summary
    x_title = "Frame"
    x_values = summary["frame"]
    if "time_s" in summary:
        span = np.ptp(summary["time_s"])
        unit = next((unit for unit, seconds in _SECONDS_BY_UNIT.items() if span >= _MIN_TIME_SPAN * seconds), "s")
        x_title = f"Time, {unit}"
        x_values = summary["time_s"] / _SECONDS_BY_UNIT[unit]
    y_title = "Objects" if "objects" in summary else "Fraction, %"
    y_values = summary["objects"] if "objects" in summary else 100 * summary["fraction"]
    series = []
    for class_id, colour in record.metadata.colours.items():
        is_class = summary["class"] == class_id
        series.append(Series(str(summary["name"][is_class][0]), colour, x_values[is_class], y_values[is_class]))
    return create_line_plot(series, x_title, y_title)
