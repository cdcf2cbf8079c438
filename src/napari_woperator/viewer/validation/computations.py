"""The steps of validation that run in a worker thread."""

from __future__ import annotations

import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from napari_woperator.compute import FractionEstimate, ValidationSample, extend_validation_sample
from napari_woperator.compute.data import Index
from napari_woperator.compute.runtime import ProgressCallback
from napari_woperator.compute.validation import estimate_from_predictions, read_labels
from napari_woperator.io.batch.reporting.aggregation import refresh_summaries
from napari_woperator.io.batch.reporting.finished_batch import FinishedBatch
from napari_woperator.io.validation.validation_set import ValidatedImage, ValidationSet

from .open_images import OpenImages
from .point_preview import PointPreview, render_point_preview

Target = OpenImages | FinishedBatch
"""The images and segmentations that are validated."""

_REPORT_DELAY_SECONDS = 1.5
"""A report is written only after this long without an answer."""
_POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class ValidationResult:
    """An estimate, and the number of further answers that would reach the requested margin."""

    estimate: FractionEstimate
    additional_point_count: int


def extend_set(
    target: Target, validation_set: ValidationSet, point_count: int, progress: ProgressCallback
) -> ValidationSet:
    """Return `validation_set` with `point_count` more points. An empty set gets all images of `target`."""
    images = validation_set.images or target.describe_images()
    sample = extend_validation_sample(
        validation_set.sample,
        target.open_segmentations(images),
        point_count,
        seed=secrets.randbits(32),  # After clearing the points, the user must not get the same ones again.
        zero_is_class=0 in target.class_table.ids,
        progress=progress,
    )
    return ValidationSet(images=images, sample=sample)


def predict_points(
    target: Target, images: tuple[ValidatedImage, ...], pixels: list[tuple[int, Index]], progress: ProgressCallback
) -> list[int]:
    """Return the predicted class at each of `pixels`, which are pairs of an index into `images` and coordinates."""
    return read_labels(target.open_segmentations(images), pixels, progress).tolist()


def compute_result(
    sample: ValidationSample, predictions: list[int], class_ids: list[int], margin: float, _progress: ProgressCallback
) -> ValidationResult | None:
    """Return None if too few points are labelled."""
    estimate = estimate_from_predictions(sample, predictions, class_ids)
    return None if estimate is None else ValidationResult(estimate, estimate.count_additional_points(margin))


def load_preview(
    target: Target, image: ValidatedImage, coordinates: Index, slice_offset: int, _progress: ProgressCallback
) -> PointPreview:
    """Read and render the neighbourhood of `coordinates` in `image`."""
    pixels, axes = target.open_image(image)
    return render_point_preview(pixels, dict(zip(axes, coordinates, strict=True)), slice_offset)


def write_report(output_directory: Path, progress: ProgressCallback) -> list[str]:
    """Write the summary and the report of a batch, unless a newer task supersedes this one during the delay."""
    deadline = time.monotonic() + _REPORT_DELAY_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
        progress(0)
    return refresh_summaries(output_directory)
