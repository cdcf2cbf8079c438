"""The validation points of a batch, which are stored in its output directory."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....compute import Array, FractionEstimate, InputError
from ....compute.data import rearrange_axes
from ....compute.serialisation import decode_record, encode_record, write_atomically
from ....compute.validation import estimate_from_predictions, read_predictions
from ...source import ImageSource
from ...validation.validation_set import VALIDATION_SET, ValidatedImage, ValidationSet
from .layout import RECORD_DIRECTORY
from .records import Metadata

POINT_AXES = "TZYX"
"""The axes of the coordinates of every point, whatever the axes and the format of its segmentation."""
_FILE_NAME = "validation.json"


class SegmentationFiles(Sequence[Array]):
    """The segmentations of `records`, over POINT_AXES. Each is opened on access, and only the latest is retained."""

    def __init__(self, output_directory: Path, records: Sequence[Metadata]) -> None:
        self._paths = [output_directory / record.segmentation_name for record in records]
        self._cache: dict[int, Array] = {}

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        if index not in self._cache:
            image = ImageSource((self._paths[index],)).load()
            self._cache = {index: rearrange_axes(image.data, image.axes, POINT_AXES)}
        return self._cache[index]


@dataclass(frozen=True)
class BatchEstimate:
    """The `estimate` for the results whose segmentations are named `segmentation_names`."""

    estimate: FractionEstimate
    segmentation_names: frozenset[str]
    skipped_count: int


def get_validation_path(output_directory: Path) -> Path:
    """Return the path of the file that holds the validation points of `output_directory`."""
    return output_directory / RECORD_DIRECTORY / _FILE_NAME


def load_validation_set(output_directory: Path) -> ValidationSet:
    """Return the validation points of `output_directory`, or an empty set if it has none."""
    path = get_validation_path(output_directory)
    if not path.exists():
        return ValidationSet()
    try:
        return ValidationSet.model_validate(decode_record(json.loads(path.read_bytes()), VALIDATION_SET))
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"{RECORD_DIRECTORY}/{_FILE_NAME} is damaged: restore or delete it.") from error


def save_validation_set(output_directory: Path, validation_set: ValidationSet) -> None:
    """Replace the validation points of `output_directory` atomically."""
    content = encode_record(validation_set.model_dump(mode="json"), VALIDATION_SET)
    with write_atomically(get_validation_path(output_directory)) as temporary_path:
        temporary_path.write_text(json.dumps(content), encoding="utf-8")


def describe_images(output_directory: Path, records: Sequence[Metadata]) -> tuple[ValidatedImage, ...]:
    """Return the identity of the input of each of `records`."""
    segmentations = SegmentationFiles(output_directory, records)
    return tuple(
        ValidatedImage(name=record.stem, digest=record.content_hash, shape=segmentation.shape)
        for record, segmentation in zip(records, segmentations, strict=True)
    )


def match_records(images: Sequence[ValidatedImage], records: Sequence[Metadata]) -> list[Metadata]:
    """Return the record of each of `images`. Raise `InputError` if one is missing or has changed."""
    records_by_stem = {record.stem: record for record in records}
    matches = []
    for image in images:
        record = records_by_stem.get(image.name)
        if record is None:
            raise InputError(f"“{image.name}” has validation points, but no longer a result.")
        if image.digest and record.content_hash and image.digest != record.content_hash:  # 0.2.0 stored no hash
            raise InputError(f"“{image.name}” has changed since its validation points were sampled.")
        matches.append(record)
    return matches


def estimate_batch(output_directory: Path, records: Sequence[Metadata]) -> BatchEstimate | None:
    """Return the estimate for the current segmentations of `records`, or None if too few points are labelled."""
    validation_set = load_validation_set(output_directory)
    sample = validation_set.sample
    if not sample.labelled_count:
        return None
    matches = match_records(validation_set.images, records)
    predictions = read_predictions(sample, SegmentationFiles(output_directory, matches))
    class_ids = {class_id for record in matches for class_id in record.colours}
    estimate = estimate_from_predictions(sample, predictions, class_ids)
    if estimate is None:
        return None
    names = frozenset(record.segmentation_name for record in matches)
    return BatchEstimate(estimate, names, sum(point.is_skipped for point in sample.points))
