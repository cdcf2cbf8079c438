"""The tables of the report: for one image, for the batch, and for its validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....compute.data import get_default_colour
from ....compute.validation import format_interval
from ..outputs.records import Record
from ..outputs.validation_file import BatchEstimate


class Row(NamedTuple):
    class_name: str
    colour: str
    cells: list[str]


class Table(NamedTuple):
    headings: list[str]
    rows: list[Row]


@dataclass
class ClassStatistics:
    """The measurements of one class over a batch. A movie contributes its mean over frames to the lists."""

    class_id: int
    name: str
    colour: str
    pixel_count: int = 0
    sizes_by_unit: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    object_count: int = 0
    percentages: list[float] = field(default_factory=list)
    object_counts: list[float] = field(default_factory=list)


def collect_statistics(records: Sequence[Record]) -> list[ClassStatistics]:
    """Return the statistics of each distinct pair of class id and name, in ascending order."""
    statistics: dict[tuple[int, str], ClassStatistics] = {}
    for record in records:
        summary = record.summary
        for class_id, colour in record.metadata.colours.items():
            is_measured = (summary["class"] == class_id) & np.isfinite(summary["fraction"])
            if not is_measured.any():
                continue
            rows = {name: column[is_measured] for name, column in summary.items()}
            name = str(rows["name"][0])
            entry = statistics.setdefault((class_id, name), ClassStatistics(class_id, name, colour))
            entry.pixel_count += int(rows["pixels"].sum())
            entry.sizes_by_unit[str(rows["unit"][0])] += rows[_get_size_column(record)].sum()
            entry.percentages.append(100 * rows["fraction"].mean())
            if "objects" in rows and np.isfinite(rows["objects"]).all():
                entry.object_count += int(rows["objects"].sum())
                entry.object_counts.append(rows["objects"].mean())
    return [statistics[key] for key in sorted(statistics)]


def create_image_table(record: Record, frame: int) -> Table:
    """Return the fraction, the size and any object count of each class in `frame`."""
    is_in_frame = record.summary["frame"] == frame
    summary = {name: column[is_in_frame] for name, column in record.summary.items()}
    size_column = _get_size_column(record)
    headings = ["Class", "Fraction", f"{size_column.capitalize()}, {summary['unit'][0]}"]
    if "objects" in summary:
        headings.append("Objects")
    rows = []
    for index, class_id in enumerate(summary["class"].tolist()):
        cells = [_format_number(summary["fraction"][index], ".1%"), _format_size(summary[size_column][index])]
        if "objects" in summary:
            cells.append(_format_number(summary["objects"][index], ",.0f"))
        rows.append(Row(str(summary["name"][index]), record.metadata.colours[class_id], cells))
    return Table(headings, rows)


def create_totals_table(statistics: Sequence[ClassStatistics]) -> Table:
    """Return the totals of each class, with their spread over the images. Sizes in different units are not added."""
    pixel_count = sum(entry.pixel_count for entry in statistics)
    has_objects = any(entry.object_counts for entry in statistics)
    headings = ["Class", "Total size", "Fraction of all pixels", "Per image, %: mean ± SD (range)"]
    if has_objects:
        headings += ["Objects", "Per image: mean ± SD (range)"]
    rows = []
    for entry in statistics:
        sizes = " + ".join(f"{_format_size(size)} {unit}" for unit, size in entry.sizes_by_unit.items())
        cells = [sizes, f"{entry.pixel_count / max(pixel_count, 1):.1%}", _format_spread(entry.percentages)]
        if has_objects:
            cells += [f"{entry.object_count:,}" if entry.object_counts else "", _format_spread(entry.object_counts)]
        rows.append(Row(entry.name, entry.colour, cells))
    return Table(headings, rows)


def create_set_table(records: Sequence[Record]) -> Table:
    """Return the object count of each set and kind of an analysis, with its spread over the images."""
    counts_by_name: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for summary in filter(None, (record.set_summary for record in records)):
        for set_name, kind in dict.fromkeys(zip(summary["set"].tolist(), summary["kind"].tolist(), strict=True)):
            is_selected = (summary["set"] == set_name) & (summary["kind"] == kind)
            counts_by_name[set_name, kind].append(summary["objects"][is_selected])
    rows = []
    for names, counts in counts_by_name.items():
        cells = [f"{sum(map(np.sum, counts)):,}", _format_spread([frame_counts.mean() for frame_counts in counts])]
        rows.append(Row(": ".join(filter(None, names)), "", cells))
    return Table(["Object set", "Objects", "Per image: mean ± SD (range)"], rows)


def create_validation_table(validation: BatchEstimate, statistics: Sequence[ClassStatistics]) -> Table:
    """Return the corrected fraction of each class, with its interval."""
    entries = {entry.class_id: entry for entry in statistics}
    estimate = validation.estimate
    rows = []
    for class_id, fraction, interval in zip(
        estimate.classes.tolist(), estimate.fractions, estimate.intervals, strict=True
    ):
        entry = entries.get(class_id, ClassStatistics(class_id, f"class {class_id}", get_default_colour(class_id)))
        rows.append(Row(entry.name, entry.colour, [f"{fraction:.1%}", format_interval(interval)]))
    return Table(["Class", "Corrected fraction", "95% confidence interval"], rows)


def _get_size_column(record: Record) -> str:
    return "volume" if "volume" in record.summary else "area"


def _format_spread(values: Sequence[float]) -> str:
    if len(values) < 2:
        return "".join(f"{value:,.1f}" for value in values)
    return f"{np.mean(values):,.1f} ± {np.std(values, ddof=1):,.1f} ({min(values):,.1f} to {max(values):,.1f})"


def _format_size(size: float) -> str:
    return _format_number(size, ",.0f" if size >= 1000 else ".4g")


def _format_number(value: float, format_spec: str) -> str:
    """Return "" for NaN, which is the fraction of an empty region and the object count of an uncounted class."""
    return "" if np.isnan(value) else format(value, format_spec)
