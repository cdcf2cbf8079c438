"""The text of the report that states what was run and when, and the paragraph for a methods section."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ....compute import InputError, ObjectFilters, Operator, load
from ....compute.validation import format_interval
from ..outputs.layout import RECORD_DIRECTORY
from ..outputs.records import Record
from ..outputs.validation_file import BatchEstimate
from .provenance_columns import get_provenance

_METHOD_DESCRIPTIONS = {
    "multiscale": "a multiscale W-operator (two stages of look-up tables on windows selected by conditional entropy)",
    "single-window": "a single-window W-operator (one look-up table on a window selected by conditional entropy)",
    "two-level": "a two-level W-operator (look-up tables on several windows, combined by a second table)",
}


class RunDescription(NamedTuple):
    """The `settings` by title, and the `methods` paragraph, of the results that share all their settings."""

    settings: dict[str, str]
    methods: str


def describe_runs(
    output_directory: Path, records: Sequence[Record], operator_names: Mapping[str, str]
) -> list[RunDescription]:
    """Return a description for each combination of operator, filters, region and release among `records`."""
    groups: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        metadata = record.metadata
        filters = get_provenance(metadata)["filters"]
        groups[metadata.operator_digest, filters, metadata.region_option, metadata.version].append(record)
    return [_describe_run(output_directory, group, operator_names.get(key[0], "")) for key, group in groups.items()]


def describe_validation(validation: BatchEstimate) -> str:
    """Return the sentences of a methods section about `validation`."""
    estimate = validation.estimate
    skipped = f" (a further {validation.skipped_count:,} could not be assigned)" if validation.skipped_count else ""
    return (
        f"The segmentation of {_format_count(len(validation.segmentation_names), 'image')} was validated on "
        f"{_format_count(estimate.point_count, 'pixel')}{skipped}, sampled at random with stratification by predicted "
        f"class and labelled with the prediction hidden. Pixel accuracy was {estimate.accuracy:.1%} (95% confidence "
        f"interval {format_interval(estimate.accuracy_interval)}). Accuracy and class fractions were estimated with "
        "the stratified estimator of Olofsson et al. (2013), Remote Sensing of Environment 129, 122-131."
    )


def _describe_run(output_directory: Path, records: Sequence[Record], operator_name: str) -> RunDescription:
    metadata = records[0].metadata
    provenance = get_provenance(metadata)
    operator = _load_operator(output_directory, provenance["operator"])
    set_descriptions = []
    if metadata.set_columns:
        set_descriptions = _describe_sets(
            _load_operator(output_directory, f"{provenance['operator']}-{provenance['filters']}")
        )
    images = _format_count(len(records), "image")
    frame_count = sum(int(record.summary["frame"].max()) + 1 for record in records)
    if frame_count > len(records):
        images += f" ({frame_count:,} frames)"
    region = metadata.region_option or provenance["region"]
    settings = {
        "Input": images,
        "Segmented": _format_period(output_directory / record.metadata.segmentation_name for record in records),
        "Operator": f"{operator_name} ({provenance['operator']})" if operator_name else provenance["operator"],
        "Method": operator.method.name if operator else "",
        "Features": operator.decisions.describe().get("Features", "") if operator else "",
        "Object sets": "; ".join(set_descriptions),
        "Analysis" if metadata.set_columns else "Object filters": provenance["filters"],
        "Region": region,
        "Software": f"napari-woperator {metadata.version}",
    }

    summary = records[0].summary
    names = dict(zip(summary["class"].tolist(), summary["name"].tolist(), strict=True))
    method = _METHOD_DESCRIPTIONS[operator.method.name] if operator else "a W-operator"
    sentences = [
        f"The pixels of {images} were assigned to {len(names)} classes ({', '.join(names.values())}) with "
        f"napari-woperator {metadata.version}, using {method} trained on labelled pixels."
    ]
    if operator and operator.normalisation.adaptive:
        sentences.append("Intensities were normalised to those of the training images.")
    if metadata.set_columns:
        sets = "; ".join(set_descriptions or metadata.set_columns)
        sentences.append(f"These sets of objects were labelled and measured: {sets}.")
    elif metadata.objects_hash:
        sentences.append(f"Objects were labelled and measured (filters: {provenance['filters']}).")
    if region:
        sentences.append(f"Measurements were limited to the region {region}.")
    return RunDescription({title: text for title, text in settings.items() if text}, " ".join(sentences))


def _describe_sets(operator: Operator | None) -> list[str]:
    """Return the name of each object set of `operator`, followed by its definition in parentheses."""
    if operator is None or operator.analysis is None:
        return []
    distance_unit, size_unit = ("µm", "µm² or µm³") if operator.has_pixel_size else ("px", "px")
    descriptions = []
    for object_set in operator.analysis.object_sets:
        parts = [f"from {object_set.describe_objects(operator.class_table.names, distance_unit)}"]
        if object_set.filters != ObjectFilters():
            parts.append(object_set.filters.format_settings(size_unit))
        if object_set.parent:
            parts.append(f"assigned to {object_set.parent}")
        if object_set.classifier:
            parts.append(f"classified as {object_set.describe_kinds()}")
        descriptions.append(f"{object_set.name} ({', '.join(parts)})")
    return descriptions


def _load_operator(output_directory: Path, prefix: str) -> Operator | None:
    """Return an archived operator whose file name starts with `prefix`, if one can be read. 0.2.0 archived none."""
    for path in (output_directory / RECORD_DIRECTORY).glob(f"{prefix}*.wop"):
        with suppress(InputError, OSError):
            return load(path)
    return None


def _format_period(paths: Iterable[Path]) -> str:
    """Return the earliest and the latest modification time of `paths`, in the local time zone."""
    timestamps = [path.stat().st_mtime for path in paths]
    times = [datetime.fromtimestamp(timestamp).astimezone() for timestamp in (min(timestamps), max(timestamps))]
    return " to ".join(dict.fromkeys(f"{time:%Y-%m-%d %H:%M %Z}" for time in times))


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
