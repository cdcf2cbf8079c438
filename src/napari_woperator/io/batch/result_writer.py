"""Computing and writing the label images, probabilities and outlines of one image of a batch."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...compute import Analysis, AnalysisResult, Array, ClassTable, Image, Operator, run_analysis
from ...compute.analysis import SetExtractor
from ...compute.data import Box, get_full_box
from ...compute.inference import WarningCallback
from ...compute.objects import FrameArray, ObjectMeasurements, create_scratch_array
from ...compute.runtime import ProgressCallback, create_subrange_callback
from ..formats.lazy_array import LazyArray
from ..formats.raw_image import create_placeholder_array
from ..source import ImageSource, align_to_axes
from ..writing import FillFunction, ResultFile
from .image_outputs import ImageOutputs
from .outcome import PredictFunction
from .outputs.files import track_outline_file
from .outputs.layout import PROBABILITIES, SEGMENTATION

OBJECT_DTYPE = np.dtype(np.uint32)
PROBABILITY_DTYPE = np.dtype(np.float32)

_LABEL_CACHE_BYTES = 2**25
"""Written labels are read back with little or no halo, so few blocks are read twice."""
_ANALYSIS_FRACTION = 0.8
"""Of the duration of `write_objects`, for progress reporting. The rest is spent writing files."""


class _SplitOutput:
    """An `out` argument whose last axis is that of `scores`, followed by that of `probabilities`."""

    dtype = PROBABILITY_DTYPE

    def __init__(self, scores: Any, probabilities: Any) -> None:
        self._scores = scores
        self._probabilities = probabilities
        self.shape = (*scores.shape[:-1], scores.shape[-1] + probabilities.shape[-1])

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        """Store `values`, which must cover all of the last axis."""
        label_box = box[: len(self.shape) - 1]
        score_count = self._scores.shape[-1]
        self._scores[label_box] = values[..., :score_count].astype(self._scores.dtype)
        self._probabilities[label_box] = values[..., score_count:]


class ResultWriter:
    """Writes the files of `outputs`. After `predict_scores`, all of them share that one prediction.

    Parameters
    ----------
    operator : Operator
    image : Image
    outputs : ImageOutputs
    predict : PredictFunction
    streaming : bool
        Whether to keep results in stores on disk, instead of in memory.
    threads : int or None
    exit_stack : ExitStack
        Owns the temporary arrays, which include those of the result of `write_objects`.
    """

    def __init__(
        self,
        operator: Operator,
        image: Image,
        outputs: ImageOutputs,
        predict: PredictFunction,
        streaming: bool,
        threads: int | None,
        exit_stack: ExitStack,
    ) -> None:
        self._operator = operator
        self._image = image
        self._outputs = outputs
        self._predict_function = predict
        self.confidences: dict[int, float] = {}  # by frame; empty until something is predicted
        self._streaming = streaming
        self._threads = threads
        self._exit_stack = exit_stack
        # The workers of a cluster can write to the output directory.
        self._scratch_directory = outputs.paths.output_directory if streaming else None
        self._scores: Array | None = None
        self._predicted_labels: Array | None = None
        self._label_cache: dict[Path, np.ndarray] = {}

    def predict_scores(
        self, analysis: Analysis, report: WarningCallback, progress: ProgressCallback, *, writes_probabilities: bool
    ) -> None:
        """Run the prediction for `write_segmentation` and `write_objects`. It can also write the probabilities."""
        extractor = SetExtractor(self._operator.record, analysis)
        scores = self._exit_stack.enter_context(extractor.create_score_array(self._image, self._scratch_directory))
        method = partial(extractor.predict_scores, includes_probabilities=writes_probabilities)
        predict = partial(self._predict, method, self._image, report)
        if writes_probabilities:
            self._write_probabilities(
                lambda out, fill_progress: predict(_SplitOutput(scores, out), fill_progress), progress
            )
        else:
            predict(scores, progress)
        self._scores = scores
        self._predicted_labels = extractor.get_labels(scores)

    def write_segmentation(self, report: WarningCallback, progress: ProgressCallback) -> None:
        """Write the class ids and, unless streaming, cache them for `read_labels`."""
        path = self._outputs.paths.get_raster_path(SEGMENTATION)
        fill: FillFunction = partial(self._predict, self._operator.predict, self._image, report)
        if self._predicted_labels is not None:
            fill = partial(self._copy_labels, self._predicted_labels)

        def fill_and_cache(out: Any, fill_progress: ProgressCallback) -> None:
            self._label_cache[path] = np.empty(out.shape, out.dtype)
            fill(self._label_cache[path], fill_progress)
            out[get_full_box(out.shape)] = self._label_cache[path]

        layout = self._image.labelled(create_placeholder_array(self._image.label_shape, self._operator.label_dtype))
        class_table = self._operator.class_table
        self._write_raster(path, layout, class_table, fill if self._streaming else fill_and_cache, progress)

    def write_probabilities(self, report: WarningCallback, progress: ProgressCallback) -> None:
        """Predict and write the probability of each class."""
        self._write_probabilities(partial(self._predict, self._operator.predict_proba, self._image, report), progress)

    def write_objects(
        self,
        analysis: Analysis,
        paths: Mapping[str, Path],
        channel_groups: list[Image],
        within: Array | None,
        progress: ProgressCallback,
    ) -> AnalysisResult:
        """Run `analysis`, and write each set to `paths[name]`. Without `predict_scores`, measure the existing files."""
        image = self._image
        run = partial(
            run_analysis,
            self._operator,
            image,
            analysis,
            within=within,
            channel_groups=channel_groups,
            threads=self._threads,
        )
        if self._scores is None:
            return run(objects={name: self.read_labels(path) for name, path in paths.items()}, progress=progress)
        arrays = {
            name: self._exit_stack.enter_context(
                create_scratch_array(image.label_shape, image.label_axes, OBJECT_DTYPE, self._scratch_directory)
            )
            for name in paths
        }
        result = run(
            scores=self._scores, out=arrays, progress=create_subrange_callback(progress, 0, _ANALYSIS_FRACTION)
        )
        progress = create_subrange_callback(progress, _ANALYSIS_FRACTION, 1)
        layout = image.labelled(create_placeholder_array(image.label_shape, OBJECT_DTYPE))
        for index, (name, path) in enumerate(paths.items()):
            fill = partial(self._copy_labels, arrays[name])
            self._write_raster(
                path,
                layout,
                ClassTable(),
                fill,
                create_subrange_callback(progress, index / len(paths), (index + 1) / len(paths)),
            )
        return result

    def write_outlines(
        self,
        path: Path,
        objects: Array,
        measurements: ObjectMeasurements,
        class_table: ClassTable,
        label: int,
        check_cancelled: Callable[[], object],
    ) -> None:
        """Write and track a file of outlines. `outlines.writing.write_outlines` describes the parameters."""
        from ..outlines.writing import write_outlines  # shapely is slow to import

        self._outputs.prepare_publication(path)
        with track_outline_file(path, self._outputs.expected_hashes[path], self._outputs.messages.extend):
            write_outlines(path, objects, self._image.label_axes, measurements, class_table, label, check_cancelled)

    def read_labels(self, path: Path) -> Array:
        """Return the label image at `path`, over the label axes of the image."""
        if path in self._label_cache:
            return self._label_cache[path]
        raw_image = ImageSource((path,)).load(slices_only=True)
        if isinstance(raw_image.data, LazyArray):
            labels = raw_image.data.copy_with_cache(_LABEL_CACHE_BYTES)
            if (raw_image.axes, labels.shape) == (self._image.label_axes, self._image.label_shape):
                return labels
            raw_image = replace(raw_image, data=labels.to_dask())  # aligning needs more than slicing
        return align_to_axes(raw_image, path, self._image.label_axes, self._image.label_shape)

    def _predict(self, *arguments: Any) -> None:
        """Call the `PredictFunction`, and store its confidences."""
        self.confidences = self._predict_function(*arguments)

    def _write_probabilities(self, fill: FillFunction, progress: ProgressCallback) -> None:
        image = self._image
        placeholder = create_placeholder_array((*image.label_shape, len(self._operator.ids)), PROBABILITY_DTYPE)
        layout = Image(placeholder, image.label_axes + "C", image.spacing, image.unit, calibration=image.calibration)
        path = self._outputs.paths.get_raster_path(PROBABILITIES)
        self._write_raster(path, layout, self._operator.class_table, fill, progress)

    def _copy_labels(self, labels: Array, out: Any, progress: ProgressCallback) -> None:
        source = FrameArray(labels, self._image.label_axes)
        target = FrameArray(out, self._image.label_axes)
        tiles = source.list_tiles()
        for index, (frame, box) in enumerate(tiles):
            progress(index / len(tiles))
            target.write(frame, box, source.read(frame, box))

    def _write_raster(
        self, path: Path, layout: Image, class_table: ClassTable, fill: FillFunction, progress: ProgressCallback
    ) -> None:
        output = ResultFile(path, layout, class_table, self._outputs.expected_hashes[path])
        output.write(
            fill, progress, on_disk=self._streaming, before_publish=partial(self._outputs.prepare_publication, path)
        )
