"""Applying an operator to one image of a batch, and measuring the results."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ...compute import Analysis, AnalysisResult, Image, InputError, ObjectFilters, Operator
from ...compute.analysis import SetExtractor
from ...compute.inference import WarningCallback
from ...compute.objects import get_size_unit_name
from ...compute.runtime import ProgressCallback, is_large, split_progress
from ..fingerprint import Fingerprint
from ..outlines.classes import select_outline_classes
from ..outlines.suffixes import is_outline_file
from ..reading import read_image_for_operator
from .channel_groups import read_channel_groups
from .image_outputs import ImageOutputs
from .image_summary import ImageSummary
from .object_sets import create_class_analysis
from .outcome import BatchContext, Outcome, PredictFunction, Status, TaskResult
from .outputs.layout import PROBABILITIES
from .outputs.records import Metadata, Record
from .outputs.relative_paths import make_relative
from .outputs.tracks import ImageTracking
from .planner import Task
from .regions import RegionFile
from .reporting.provenance_columns import get_analysis_id
from .reporting.thumbnail import is_cropped
from .result_writer import OBJECT_DTYPE, PROBABILITY_DTYPE, ResultWriter

_VERSION = version("napari-woperator")

# Approximate durations relative to one prediction, for progress reporting.
_COPY_WEIGHT = 0.1
_SET_WEIGHT = 0.5
_SUMMARY_WEIGHT = 0.1


def predict_locally(
    threads: int | None,
    method: Callable[..., Any],
    image: Image,
    report: WarningCallback,
    out: Any,
    progress: ProgressCallback,
) -> dict[int, float]:
    """Run the prediction `method` in this process. With `threads` bound, this is a `PredictFunction`."""
    confidences: dict[int, float] = {}
    method(image, out=out, threads=threads, progress=progress, report=report, on_confidence=confidences.update)
    return confidences


def process_task(
    operator: Operator,
    context: BatchContext,
    task: Task,
    predict: PredictFunction,
    streaming: bool,
    progress: ProgressCallback = lambda _: None,
) -> TaskResult | None:
    """Update the outputs and the record of one image.

    Parameters
    ----------
    operator : Operator
    context : BatchContext
    task : Task
    predict : PredictFunction
    streaming : bool
        Whether to write the results tile by tile through stores on disk, instead of holding them in memory.
    progress : callable, optional
        Called with the completed fraction. It may raise to cancel.

    Returns
    -------
    TaskResult or None
        None if the image is too large for memory and `streaming` is false. Nothing has been written then.
    """
    progress(0)
    source = task.source
    if source.problem:
        raise InputError(source.problem)
    fingerprint = Fingerprint.from_paths(source.component_files or source.files, lambda: progress(0), context.run_token)
    return _ImageJob(operator, context, task, fingerprint, predict, streaming).execute(progress)


class _ImageJob:
    """Writes the pending outputs of one image, then measures them and saves the record."""

    def __init__(
        self,
        operator: Operator,
        context: BatchContext,
        task: Task,
        fingerprint: Fingerprint,
        predict: PredictFunction,
        streaming: bool,
    ) -> None:
        options = context.options
        self._operator = operator
        self._context = context
        self._task = task
        self._fingerprint = fingerprint
        self._predict = predict
        self._streaming = streaming
        self._threads = options.threads if streaming else 1  # in-memory tasks run concurrently
        self._output_directory = task.segmentation_path.parent
        self._object_class_id = None if options.objects is None else operator.get_class_id(options.objects)
        self._region = RegionFile.from_options(options.within, options.within_class, task.source)
        self._region_identity = self._region.compute_identity(context.run_token) if self._region else ""
        self._outputs = ImageOutputs(operator, context, task, fingerprint, self._region_identity)
        self._previous_record = self._outputs.previous_record
        self._tracking = ImageTracking(
            options,
            self._outputs.paths,
            self._previous_record.metadata if self._previous_record else None,
            (self._outputs.objects_hash, self._outputs.analysis_hash, self._region_identity),
        )
        self._prediction_warnings: list[str] = []
        if self._previous_record:
            self._prediction_warnings += self._previous_record.metadata.prediction_warnings

    def execute(self, progress: ProgressCallback) -> TaskResult | None:
        """Return the result of the task, or None if it must be streamed."""
        options = self._context.options
        pending_paths = self._outputs.list_pending_paths()
        # The outlines of a class contain its name, which their provenance hash omits.
        has_renamed_classes = self._has_renamed_classes()
        if self._outputs.analysis is None and has_renamed_classes:
            outline_paths = filter(is_outline_file, self._outputs.expected_hashes)
            pending_paths += [path for path in outline_paths if path not in pending_paths]
        obsolete_paths = self._outputs.list_obsolete_paths()
        superseded_records = self._outputs.find_superseded_records()
        status: Status = "done"
        record = self._previous_record
        if record and self._is_current(record.metadata) and not (pending_paths or obsolete_paths):
            metadata = self._refresh_record(record, has_renamed_classes)
            if self._task.existing_outputs == self._task.outputs:
                status = "skipped"
        else:
            image = read_image_for_operator(
                self._operator, self._task.source, options.default_axes, slices_only=not options.scheduler
            )
            if not self._streaming and not self._fits_in_memory(image):
                return None
            with ExitStack() as exit_stack:
                writer = ResultWriter(
                    self._operator, image, self._outputs, self._predict, self._streaming, self._threads, exit_stack
                )
                metadata = self._update_outputs(image, writer, pending_paths, progress)
        self._outputs.delete_other_records()
        outcome = Outcome.from_task(self._task, status, metadata.warnings + self._outputs.messages)
        return TaskResult(outcome, superseded_records)

    def _is_current(self, metadata: Metadata) -> bool:
        """Return whether `metadata` has the format, the region and the objects of this run."""
        return (
            metadata.segmentation_name == self._task.segmentation_path.name
            and metadata.region_identity == self._region_identity
            and metadata.objects_hash == self._outputs.objects_hash
            and self._tracking.is_current(metadata)
            and metadata.analysis_hash == self._outputs.analysis_hash
        )

    def _has_renamed_classes(self) -> bool:
        """Return whether the previous record has other class names than the operator."""
        record = self._previous_record
        if record is None:
            return False
        return not np.array_equal(
            record.rename_classes(self._operator.class_table).summary["name"], record.summary["name"]
        )

    def _fits_in_memory(self, image: Image) -> bool:
        bytes_per_pixel = self._operator.label_dtype.itemsize
        bytes_per_pixel = max(bytes_per_pixel, OBJECT_DTYPE.itemsize * len(self._outputs.objects_paths))
        if self._context.options.probabilities:
            bytes_per_pixel = max(bytes_per_pixel, PROBABILITY_DTYPE.itemsize * len(self._operator.ids))
        is_result_large = is_large((*image.label_shape, bytes_per_pixel), np.uint8)
        return not (is_result_large or is_large(image.data.shape, image.data.dtype))

    def _update_outputs(
        self, image: Image, writer: ResultWriter, pending_paths: list[Path], progress: ProgressCallback
    ) -> Metadata:
        """Write `pending_paths`, measure the results, and save the record."""
        # Invalid filters and regions fail here, before any file is replaced.
        filter_description = self._validate_filters(image)
        needs_channels = self._outputs.objects_paths or self._region
        channel_groups = read_channel_groups(self._task.source, image) if needs_channels else [image]
        region_warnings: list[str] = []
        mask = None
        if self._region:
            mask = self._region.load_mask(channel_groups[0], self._context.options.default_axes, region_warnings.append)

        # Without a record, an existing segmentation is predicted again to recover its warnings.
        writes_segmentation = self._task.segmentation_path in pending_paths or self._previous_record is None
        writes_objects = any(path in pending_paths for path in self._outputs.objects_paths.values())
        writes_probabilities = self._outputs.paths.get_raster_path(PROBABILITIES) in pending_paths
        predicts_probabilities = writes_probabilities and not writes_objects  # else they come with the scores
        release = _VERSION
        if self._previous_record and not (writes_segmentation or writes_objects):
            release = self._previous_record.metadata.version
        weights = [
            writes_objects,
            writes_segmentation * (_COPY_WEIGHT if writes_objects else 1),
            _SET_WEIGHT * len(self._outputs.objects_paths),
            predicts_probabilities,
            _SUMMARY_WEIGHT,
        ]
        score_progress, label_progress, set_progress, probability_progress, summary_progress = split_progress(
            progress, weights
        )

        analysis = self._get_analysis()
        report = self._prediction_warnings.append
        if writes_segmentation:
            self._prediction_warnings.clear()
        if analysis and writes_objects:
            writer.predict_scores(analysis, report, score_progress, writes_probabilities=writes_probabilities)
        if writes_segmentation:
            writer.write_segmentation(report, label_progress)
        result = None
        if analysis:
            paths = dict(zip(analysis.names, self._outputs.objects_paths.values(), strict=True))
            result = writer.write_objects(analysis, paths, channel_groups, mask, set_progress)
            self._write_outlines(writer, analysis, result, pending_paths, partial(set_progress, 1))
        tracks = self._tracking.track_objects(result, image, self._outputs.messages.append, partial(set_progress, 1))
        if predicts_probabilities:
            writer.write_probabilities(report, probability_progress)

        class_table = self._operator.class_table
        labels = writer.read_labels(self._task.segmentation_path)
        objects = (analysis, result) if analysis and result else None
        tables = ImageSummary.from_results(image, labels, class_table, objects, mask, self._threads, summary_progress)
        if objects and not self._outputs.analysis:
            tables.convert_set_to_class(self._get_object_class_id())
        if mask is not None and np.isnan(tables.summary["fraction"]).all():
            region_warnings.append("The region covers no pixel of the image, so nothing is measured.")
        tables.add_confidences(writer.confidences, self._previous_record)
        metadata = Metadata(
            **self._describe_input(),
            segmentation_name=self._task.segmentation_path.name,
            segmentation_hash=self._outputs.segmentation_hash,
            operator_digest=self._context.operator_digest,
            objects_hash=self._outputs.objects_hash,
            filter_description=filter_description,
            region_identity=self._region_identity,
            version=release,
            prediction_warnings=list(dict.fromkeys(self._prediction_warnings)),
            region_warnings=region_warnings,
            colours=dict(class_table.colours),  # those of the thumbnail, so a resumed run does not change them
            is_thumbnail_cropped=is_cropped(image),
            object_columns=list(tables.objects),
            tracking=self._tracking.settings,
            track_columns=list(tracks),
            analysis_hash=self._outputs.analysis_hash,
            set_columns={name: list(table) for name, table in tables.set_tables.items()},
        )
        self._outputs.prepare_publication()
        tables.create_record(metadata, tracks).save(self._output_directory)
        return metadata

    def _get_object_class_id(self) -> int:
        """Return the class of `BatchOptions.objects` or, without that option, of the objects of an earlier run."""
        if self._object_class_id is not None:
            return self._object_class_id
        assert self._previous_record is not None
        return self._previous_record.object_class_id

    def _get_analysis(self) -> Analysis | None:
        """Return the analysis whose sets correspond to `ImageOutputs.objects_paths`, or None without objects."""
        if self._outputs.analysis or not self._outputs.objects_paths:
            return self._outputs.analysis
        return create_class_analysis(self._operator, self._get_object_class_id())

    def _validate_filters(self, image: Image) -> str:
        """Validate the object filters for `image`, and return their description, which is "" without objects."""
        analysis = self._get_analysis()
        if analysis is None:
            return ""
        if self._previous_record and self._outputs.analysis is None and self._object_class_id is None:
            return self._previous_record.metadata.filter_description
        SetExtractor(self._operator.record, analysis).validate_image(image)
        size_unit = self._operator.get_filter_unit(image)
        set_filters = [object_set.filters for object_set in analysis.object_sets]
        self._outputs.messages += filter(None, map(size_unit.get_warning, set_filters))
        if self._outputs.analysis:
            return get_analysis_id(self._outputs.analysis_hash)
        return set_filters[0].format_settings(size_unit.name)

    def _refresh_record(self, record: Record, has_renamed_classes: bool) -> Metadata:
        """Store the current paths and class names in a record whose measurements are still valid."""
        changes = self._describe_input()
        if self._object_class_id is not None and not record.metadata.filter_description:  # release 0.2.0 stored none
            unit_name = get_size_unit_name(self._operator.has_pixel_size, is_volume="volume" in record.summary)
            filters = self._operator.filters.get(self._object_class_id, ObjectFilters())
            changes["filter_description"] = filters.format_settings(unit_name)
        metadata = record.metadata.model_copy(update=changes)
        if metadata != record.metadata or has_renamed_classes:
            replace(record.rename_classes(self._operator.class_table), metadata=metadata).save(self._output_directory)
        return metadata

    def _describe_input(self) -> dict[str, Any]:
        """Return the fields of `Metadata` that can change while the measurements do not."""
        directory = self._output_directory
        return {
            "input_path": make_relative(self._task.source.path, directory),
            "component_paths": [make_relative(path, directory) for path in self._fingerprint.paths],
            "stacked_axes": list(self._task.source.stacked),
            "scene_name": self._task.source.scene_name,
            "well": self._task.source.well.name if self._task.source.well else "",
            "content_hash": self._fingerprint.content_hash,
            "region_description": self._region.describe(directory) if self._region else "",
            "region_option": self._region.describe(directory, expand_name=False) if self._region else "",
        }

    def _write_outlines(
        self,
        writer: ResultWriter,
        analysis: Analysis,
        result: AnalysisResult,
        pending_paths: list[Path],
        check_cancelled: Callable[[], object],
    ) -> None:
        """Write the outline files that are in `pending_paths`."""
        analysis_names = analysis.names if self._outputs.analysis else ()
        class_id = None if self._outputs.analysis else self._get_object_class_id()
        for set_name, object_set in zip(self._outputs.objects_paths, analysis.object_sets, strict=True):
            class_table, default_id = select_outline_classes(
                set_name, analysis_names, object_set.kind_table, self._operator.class_table, class_id
            )
            objects = result.objects[object_set.name]
            measurements = result.measurements[object_set.name]
            for path in self._outputs.paths.list_outline_paths(set_name):
                if path in pending_paths:
                    writer.write_outlines(path, objects, measurements, class_table, default_id, check_cancelled)
