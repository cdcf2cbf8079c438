"""Labelling all object sets of an analysis from one array of scores."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array, WritableArray
from ..data.boxes import iter_blocks
from ..data.image import Image
from ..data.lazy_view import LazyView
from ..errors import InputError
from ..inference.object_pipeline import ObjectPipeline, validate_object_array
from ..inference.pixel_classifier import PixelClassifier, PredictionOptions
from ..inference.predictor import WarningCallback
from ..objects.frames import FrameArray, create_scratch_array
from ..objects.postprocessing import count_pixels, fill_holes, relabel_objects, select_objects
from ..objects.scores import CLASS_SCORE, SCORE_COUNT, ScoreSpec, apply_label_edits
from ..objects.splitting.parameters import CONNECTED_COMPONENTS
from ..runtime.parallel import map_in_threads
from ..runtime.progress import ProgressCallback, create_subrange_callback
from ..serialisation.record import OperatorRecord
from .definition import Analysis, ObjectSet
from .expansion import expand_objects
from .growth import grow_objects
from .growth_costs import GROWTH_MARGIN, CostMap

_SCORES_PROGRESS = 0.5
"""The progress fraction of `predict_sets` at which the scores are complete."""


@dataclass(frozen=True)
class SetExtractor:
    """Finds the object sets of `analysis` with the operator `record`."""

    record: OperatorRecord
    analysis: Analysis

    def __post_init__(self) -> None:
        self.analysis.validate_classes(self.record.ids)

    @property
    def score_specs(self) -> tuple[ScoreSpec, ...]:
        """What the scores describe. Analyses for which this is equal can share their scores."""
        specs = (self._get_score_spec(object_set) for object_set in self.analysis.object_sets if object_set.classes)
        return tuple(dict.fromkeys(specs))

    @property
    def score_count(self) -> int:
        """The length of the last axis of the scores: a pair for each of `score_specs`, and the predicted class."""
        return SCORE_COUNT * len(self.score_specs) + 1

    def create_score_array(self, image: Image, directory: Path | None = None) -> AbstractContextManager[Any]:
        """Provide a temporary array for the scores of `image`, as `create_scratch_array` does."""
        shape = (*image.label_shape, self.score_count)
        return create_scratch_array(shape, image.label_axes + "C", np.uint8, directory)

    def predict_scores(self, image: Image, *, includes_probabilities: bool = False, **options: Any) -> Array:
        """Return uint8 scores of shape (*label_shape, score_count). `options` are those of `Operator.predict`.

        With `includes_probabilities`, the result is float32, and the class probabilities follow on its last axis.
        """
        return ObjectPipeline(self.record).predict_scores(
            PixelClassifier(self.record).prepare_image(image),
            self.score_specs,
            PredictionOptions(**options),
            includes_classes=True,
            includes_probabilities=includes_probabilities,
        )

    def get_labels(self, scores: Array) -> Array:
        """Return a lazy array of the class ids in `scores`, which equals the result of `Operator.predict`."""
        class_numbers = _select_scores(scores, self.score_count - 1)
        class_ids = np.insert(self.record.class_ids, 0, 0)
        return LazyView(class_numbers.shape, class_ids.dtype, lambda box: class_ids[class_numbers[box]])

    def extract_sets(
        self,
        scores: Array,
        image: Image,
        out: Mapping[str, WritableArray],
        threads: int | None,
        progress: ProgressCallback | None,
    ) -> None:
        """Write the object ids of each set to `out[name]`, a readable and writable uint32 array.

        A source object that is too small is no seed. One that `max_size` or `drop_border` rejects still competes for
        pixels, so that its neighbours do not take its place, and is then removed with all objects derived from it.
        """
        expected_shape = (*image.label_shape, self.score_count)
        if tuple(scores.shape) != expected_shape:
            raise InputError(f"scores must have the shape {expected_shape}, got {tuple(scores.shape)}.")
        self.validate_image(image)
        object_sets = self.analysis.object_sets
        size_unit = ObjectPipeline(self.record).get_filter_unit(image)
        source_names = {object_set.source for object_set in object_sets}
        frames = {}
        is_retained: dict[str, NDArray[np.bool_]] = {}  # by set name, and then by id - 1
        for index, object_set in enumerate(object_sets):
            name = object_set.name
            validate_object_array(out[name], image)
            frames[name] = FrameArray(out[name], image.label_axes)
            set_progress = create_subrange_callback(progress, index / len(object_sets), (index + 1) / len(object_sets))
            check_cancelled = partial(set_progress, 1)
            if object_set.source is None:
                pixel_counts = self._split_classes(object_set, scores, image, out[name], threads, set_progress)
                is_retained[name] = np.ones(len(pixel_counts), bool)
                if object_set.filters.fill_holes:
                    pixel_counts += fill_holes(out[name], image.label_axes, len(pixel_counts), threads, check_cancelled)
            else:
                is_retained[name] = is_retained[object_set.source].copy()
                object_count = len(is_retained[name])
                source = frames[object_set.source]
                self._derive_objects(object_set, scores, image, source, frames[name], threads, set_progress)
                if object_set.filters.fill_holes:
                    fill_holes(out[name], image.label_axes, object_count, threads, check_cancelled)
                if object_set.exclude_source:
                    for frame, box in source.list_tiles():
                        check_cancelled()
                        frames[name].write(frame, box, frames[name].read(frame, box) * (source.read(frame, box) == 0))
                pixel_counts = np.ones(object_count, np.int64)
                if object_set.filters.has_size_limit:
                    pixel_counts = count_pixels(frames[name], object_count, check_cancelled)
            selection = select_objects(frames[name], pixel_counts, object_set.filters, size_unit)
            is_retained[name] &= selection.is_retained
            if name in source_names:
                ids = np.arange(1, len(pixel_counts) + 1)
                relabel_objects(frames[name], np.where(selection.is_large_enough, ids, 0), threads, check_cancelled)
        for name in self.analysis.names:
            new_ids = np.where(is_retained[name], np.cumsum(is_retained[self.analysis.get_root_name(name)]), 0)
            relabel_objects(frames[name], new_ids, threads, check_cancelled)
        check_cancelled()

    def predict_last_set(
        self,
        image: Image,
        out: WritableArray | None,
        threads: int | None,
        progress: ProgressCallback | None,
        report: WarningCallback | None,
    ) -> Array:
        """Return the object ids of the last set, in `out` or a new array. The other sets are temporary."""
        *other_names, last_name = self.analysis.names
        arrays = {last_name: np.empty(image.label_shape, np.uint32) if out is None else out}
        validate_object_array(arrays[last_name], image)
        with ExitStack() as exit_stack:
            for name in other_names:
                scratch = create_scratch_array(image.label_shape, image.label_axes, np.uint32)
                arrays[name] = exit_stack.enter_context(scratch)
            self.predict_sets(image, arrays, threads, progress, report)
        return arrays[last_name]

    def predict_sets(
        self,
        image: Image,
        out: Mapping[str, WritableArray],
        threads: int | None,
        progress: ProgressCallback | None,
        report: WarningCallback | None,
        edited_labels: Array | None = None,
    ) -> None:
        """Run `predict_scores` into a temporary array, and then `extract_sets`.

        Wherever the class ids `edited_labels` differ from the prediction, they replace it.
        """
        self.validate_image(image)
        with self.create_score_array(image) as scores:
            subrange = create_subrange_callback(progress, 0, _SCORES_PROGRESS)
            self.predict_scores(image, out=scores, threads=threads, progress=subrange, report=report)
            if edited_labels is not None:
                self._apply_edits(scores, edited_labels)
            self.extract_sets(scores, image, out, threads, create_subrange_callback(progress, _SCORES_PROGRESS, 1))

    def validate_image(self, image: Image) -> None:
        """Raise `InputError` if a size limit or a distance needs a pixel size that is not known."""
        size_unit = ObjectPipeline(self.record).get_filter_unit(image)
        for object_set in self.analysis.object_sets:
            size_unit.validate_filters(object_set.filters)
            if object_set.distance is not None and math.isnan(size_unit.voxel_size):
                raise InputError(
                    f"The distance of {object_set.name!r} needs the image's pixel size along Z, which is not known. "
                    "Give its spacing along Z, Y and X."
                )

    def _apply_edits(self, scores: WritableArray, edited_labels: Array) -> None:
        """Change `scores` in place at the pixels where the class ids `edited_labels` differ from the prediction."""
        predicted_labels = self.get_labels(scores)
        for box in iter_blocks(tuple(edited_labels.shape)):
            labels = np.asarray(edited_labels[box])
            is_edited = labels != predicted_labels[box]
            block = np.array(scores[box])
            for index, spec in enumerate(self.score_specs):
                channels = slice(SCORE_COUNT * index, SCORE_COUNT * (index + 1))
                edited_scores = block[..., channels].copy()
                apply_label_edits(edited_scores, np.isin(labels, np.take(self.record.ids, spec.class_indices)), 1)
                block[is_edited, channels] = edited_scores[is_edited]
            scores[box] = block

    def _get_score_spec(self, object_set: ObjectSet) -> ScoreSpec:
        if object_set.source is None:
            return ObjectPipeline(self.record).get_score_spec(object_set.classes)
        return ScoreSpec(tuple(map(self.record.ids.index, object_set.classes)), margin=GROWTH_MARGIN)

    def _get_first_channel(self, object_set: ObjectSet) -> int:
        return SCORE_COUNT * self.score_specs.index(self._get_score_spec(object_set))

    def _split_classes(
        self,
        object_set: ObjectSet,
        scores: Array,
        image: Image,
        out: WritableArray,
        threads: int | None,
        progress: ProgressCallback,
    ) -> NDArray[np.int64]:
        """Label a set that has no source, and return the pixel count of each object."""
        channel = self._get_first_channel(object_set)
        set_scores = _select_scores(scores, slice(channel, channel + SCORE_COUNT))
        return ObjectPipeline(self.record).split_scores(
            set_scores, image, object_set.classes, object_set.filters.split, out, threads, progress
        )

    def _derive_objects(
        self,
        object_set: ObjectSet,
        scores: Array,
        image: Image,
        source: FrameArray,
        out: FrameArray,
        threads: int | None,
        progress: ProgressCallback,
    ) -> None:
        """Grow or expand the objects of `source` into `out`."""
        pipeline = ObjectPipeline(self.record)
        check_cancelled = partial(progress, 0)
        if object_set.distance is not None:
            radii = [object_set.distance / step for step in pipeline.get_filter_unit(image).spacing]
            expand_objects(source, [0.0, *radii][-3:], out, threads, check_cancelled)
            return
        class_scores = _select_scores(scores, self._get_first_channel(object_set) + CLASS_SCORE)
        score_frames = FrameArray(class_scores, image.label_axes)
        geometry = pipeline.create_height_map(image, CONNECTED_COMPONENTS)
        input_channels = PixelClassifier(self.record).prepare_image(image)
        cost_map = CostMap(input_channels, source, score_frames, geometry.spacing, min(geometry.zoom[1:]))

        def grow_frame(frame: int) -> None:
            with create_scratch_array(image.spatial_shape, "ZYX", np.uint16) as scratch:
                costs = FrameArray(scratch, "ZYX")
                cost_map.write_costs(frame, costs, check_cancelled)
                grow_objects(source, costs, geometry.spacing, out, frame, check_cancelled)

        map_in_threads(grow_frame, range(source.frame_count), threads if len(source.split_frame()) == 1 else 1)


def _select_scores(scores: Array, channels: int | slice) -> LazyView:
    """Return a lazy view of `scores[..., channels]`, which is read with all of `channels`."""
    *label_shape, score_count = scores.shape
    shape = (*label_shape, *np.empty(score_count)[channels].shape)
    return LazyView(shape, scores.dtype, lambda box: scores[*box[: len(label_shape)], channels])
