"""Running an analysis on one image. Scripts, batches and the viewer all call `run_analysis`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..data.arrays import Array, WritableArray
from ..data.axes import infer_prediction_axes
from ..data.boxes import iter_blocks
from ..data.image import Image, ImageLike, as_array, as_image
from ..errors import InputError
from ..inference.predictor import WarningCallback
from ..objects.measurement import Columns, ObjectMeasurements
from ..operator import Operator
from ..runtime.progress import ProgressCallback, create_subrange_callback
from .definition import Analysis
from .extraction import SetExtractor
from .kinds import classify_set
from .tables import measure_sets, summarise_sets

_PREDICTION_WEIGHT = 3
"""The duration of the prediction for progress reporting, relative to labelling or measuring one set."""


@dataclass(frozen=True, eq=False)
class AnalysisResult:
    """The object sets of one image, and their tables.

    Attributes
    ----------
    objects : dict of str to array
        The object ids of each set, over the label axes of the image. 0 is background.
    measurements : dict of str to ObjectMeasurements
        The table of each set, with the bounding box of each row.
    summary : dict of str to ndarray
        For each frame, a row for each set and one for each of its kinds. The columns are `frame`, `time_s` if frame
        times are known, `set`, `kind` ("" for the whole set), `objects`, `object_fraction` (a kind's fraction of the
        set's objects), `pixels`, `area` or `volume`, and `unit`.
    """

    objects: dict[str, Array]
    measurements: dict[str, ObjectMeasurements]
    summary: Columns

    @property
    def tables(self) -> dict[str, Columns]:
        """The columns of each set's table, which has a row for each object, ordered by frame and then by id."""
        return {name: measurements.columns for name, measurements in self.measurements.items()}


def run_analysis(
    operator: Operator,
    image: ImageLike,
    analysis: Analysis | None = None,
    *,
    axes: str | None = None,
    spacing: tuple[float, ...] | None = None,
    within: Array | None = None,
    channel_groups: Sequence[Image] | None = None,
    scores: Array | None = None,
    objects: Mapping[str, Array] | None = None,
    out: Mapping[str, WritableArray] | None = None,
    labels_out: WritableArray | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    report: WarningCallback | None = None,
) -> AnalysisResult:
    """Find all object sets of an analysis with one prediction, and measure and classify them.

    Parameters
    ----------
    operator : Operator
    image : array or Image
        All of its channels are measured, including those that `operator` does not read.
    analysis : Analysis, optional
        By default, `operator.analysis`.
    axes, spacing, threads, progress, report
        As for `Operator.predict`.
    within : array, optional
        A region of interest, as for `measure_objects`. It selects rows of the tables, and changes no label array.
    channel_groups : sequence of Image, optional
        Measure the channels of these images, instead of those of `image`.
    scores : array, optional
        The result of `Operator.predict_analysis_scores`, which replaces the prediction.
    objects : mapping of str to array, optional
        A label array for every set, such as an earlier `AnalysisResult.objects`. They are only measured.
    out : mapping of str to array, optional
        Readable and writable uint32 arrays, such as zarr arrays, for some or all sets. Others are NumPy arrays.
    labels_out : array, optional
        Receives the result of `Operator.predict`, from the same prediction.

    Returns
    -------
    AnalysisResult

    Raises
    ------
    InputError
        If there is no analysis, or it does not fit `operator`, `image` or the arrays.
    """
    analysis = operator.resolve_analysis(analysis)
    if axes is None and not isinstance(image, Image):
        axes = infer_prediction_axes(tuple(as_array(image).shape), operator.axes)
    image = as_image(image, axes, spacing)
    if spacing is not None and image.unit is None:
        image = replace(image, unit=operator.unit)
    measurement_start = 0.0
    if objects is None:
        extractor = SetExtractor(operator.record, analysis)
        extractor.validate_image(image)
        if labels_out is not None:
            _validate_labels_out(labels_out, image, operator.label_dtype)
        set_count = len(analysis.names)
        prediction_weight = _PREDICTION_WEIGHT if scores is None else 0
        extraction_start = prediction_weight / (prediction_weight + 2 * set_count)
        measurement_start = (1 + extraction_start) / 2
        arrays = _allocate_sets(analysis, image, out or {})
        with ExitStack() as exit_stack:
            if scores is None:
                scores = exit_stack.enter_context(extractor.create_score_array(image))
                subrange = create_subrange_callback(progress, 0, extraction_start)
                extractor.predict_scores(image, out=scores, threads=threads, progress=subrange, report=report)
            subrange = create_subrange_callback(progress, extraction_start, measurement_start)
            extractor.extract_sets(scores, image, arrays, threads, subrange)
            if labels_out is not None:
                labels = extractor.get_labels(scores)
                for box in iter_blocks(labels.shape):
                    labels_out[box] = labels[box]
        objects = arrays
    elif not (scores is None and out is None and labels_out is None):
        raise InputError("objects cannot be combined with scores, out or labels_out, because nothing is predicted.")
    channel_groups = channel_groups or [image]
    classified_sets = [object_set for object_set in analysis.object_sets if object_set.classifier]
    boundaries = np.linspace(measurement_start, 1, len(classified_sets) + 2).tolist()
    measurement_progress, *kind_callbacks = (create_subrange_callback(progress, *pair) for pair in pairwise(boundaries))
    measurements = measure_sets(analysis, objects, channel_groups, within, threads, measurement_progress)
    tables = {name: table.columns for name, table in measurements.items()}
    for object_set, kind_progress in zip(classified_sets, kind_callbacks, strict=True):
        table = tables[object_set.name]
        images = [*channel_groups, image]
        table |= classify_set(object_set, table, objects[object_set.name], images, threads, kind_progress)
    return AnalysisResult(dict(objects), measurements, summarise_sets(analysis, tables, image))


def _allocate_sets(analysis: Analysis, image: Image, out: Mapping[str, WritableArray]) -> dict[str, WritableArray]:
    for name in out:
        analysis.get_set(name)  # raises for an unknown name
    return {name: out[name] if name in out else np.empty(image.label_shape, np.uint32) for name in analysis.names}


def _validate_labels_out(out: WritableArray, image: Image, dtype: np.dtype) -> None:
    if tuple(out.shape) != image.label_shape or not np.can_cast(dtype, out.dtype):
        raise InputError(
            f"labels_out is {out.dtype} of shape {out.shape}; the labels are {dtype} of shape {image.label_shape}."
        )
