"""Per-pixel prediction with a trained operator: input validation, resampling, and the choice of threads or dask."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array, WritableArray, is_dask_array
from ..data.axes import infer_prediction_axes
from ..data.boxes import Box, get_box_shape, get_box_start
from ..data.image import Image, ImageLike, as_array, as_image
from ..data.lazy_view import LazyView
from ..data.pixel_size import Zoom
from ..errors import InputError
from ..preprocessing.illumination.channels import make_channel_count_error
from ..preprocessing.resampling import Resampling
from ..registry import METHOD_SPECS
from ..runtime.precompilation import precompile_kernels
from ..runtime.progress import ProgressCallback, ignore_progress
from ..serialisation.record import OperatorRecord
from .explanation import Explanation, WindowContribution
from .predictor import ConfidenceCallback, PointPredictor, Predictor, Region, WarningCallback, predict_region


class PredictionOptions(NamedTuple):
    """The arguments of `Operator.predict` that control how a result is computed and where it is written."""

    region: Sequence[slice] | None = None
    out: WritableArray | None = None
    threads: int | None = None
    progress: ProgressCallback | None = None
    report: WarningCallback | None = None
    on_confidence: ConfidenceCallback | None = None


@dataclass(frozen=True)
class PixelClassifier:
    """Applies the model of `record` to images. The prediction methods take the result of `prepare_image`."""

    record: OperatorRecord

    @property
    def is_3d(self) -> bool:
        """Whether the model's windows extend across Z."""
        return self.record.model.halo[0] > 0

    def prepare_image(
        self, image: ImageLike, axes: str | None = None, spacing: tuple[float, ...] | None = None
    ) -> Image:
        """Return the model's input channels of `image`, or raise `InputError` if it is incompatible with the model."""
        record = self.record
        if axes is None and not isinstance(image, Image):
            axes = infer_prediction_axes(tuple(as_array(image).shape), record.axes)
        image = as_image(image, axes, spacing)
        image = image.select_matching_channels(record.input_channel_names, record.input_channel_selection)
        if spacing is not None and image.unit is None:
            image = replace(image, unit=record.unit)
        # Greyscale may be stored as RGB. That is only visible in the pixels, so it is checked when they are read.
        may_be_greyscale = record.channel_count == 1 and image.size("C") == 1
        if image.channel_count != record.channel_count and not may_be_greyscale:
            raise make_channel_count_error(record.channel_count, image.channel_count)
        if self.is_3d and "Z" not in image.axes:
            raise InputError(f"The operator looks across Z, and the image has axes {image.axes}. Train slice by slice.")
        return image

    def compute_zoom(self, image: Image) -> Zoom:
        """Return the size of a working pixel in pixels of `image`, along Z, Y and X."""
        return self.record.pixel_size.compute_zoom(image, self.record.scale, across_z=self.is_3d)

    def predict_labels(self, image: Image, options: PredictionOptions) -> Array:
        """Return the class id of each pixel."""
        return self.run_predictor(self.create_predictor(image, returns_probabilities=False), image, options)

    def create_label_view(self, image: Image, threads: int | None) -> LazyView:
        """Return a lazy array of class ids, which predicts only the boxes that are indexed and reports no warnings."""

        def predict_box(box: Box) -> np.ndarray:
            out = np.empty(get_box_shape(box), self.record.class_ids.dtype)
            self.predict_labels(image, PredictionOptions(box, out, threads, report=lambda _warning: None))
            return out

        return LazyView(image.label_shape, self.record.class_ids.dtype, predict_box)

    def predict_probabilities(self, image: Image, options: PredictionOptions) -> Array:
        """Return the probability of each class at each pixel, with the classes on the last axis."""
        return self.run_predictor(self.create_predictor(image, returns_probabilities=True), image, options)

    def predict_point_mask(
        self, image: Image, window_index: int, point_index: int, value: int, options: PredictionOptions
    ) -> Array:
        """Return 1 where one point of one window has `value`, and 0 elsewhere, with a last axis of length 1."""
        windows = self.record.model.windows
        if not (0 <= window_index < len(windows) and 0 <= point_index < len(windows[window_index].points)):
            raise InputError(f"The operator has no point {point_index} in window {window_index}; both count from 0.")
        base_predictor = self.create_predictor(image, returns_probabilities=True)
        predictor = PointPredictor(
            **vars(base_predictor), window_index=window_index, point_index=point_index, value=value
        )
        return self.run_predictor(predictor, image, options)

    def explain_pixel(self, image: Image, index: Sequence[int]) -> Explanation:
        """Return the prediction and each window's contribution at `index` along `image.label_axes`."""
        shape = image.label_shape
        if len(index) != len(shape) or not all(0 <= i < size for i, size in zip(index, shape, strict=True)):
            raise InputError(f"The pixel {tuple(index)} is outside the image, of shape {shape}.")
        region = Region.from_slices(image, [slice(i, i + 1) for i in index])
        frame = region.frames[0]
        predictor = self.create_predictor(image, returns_probabilities=True)
        normalised_image = predictor.normalise_image(image)
        result, _ = predictor.predict_tile(frame, region.box, normalised_image, partial(image.read, frame, region.box))
        probabilities = result.ravel()
        class_index = int(probabilities.argmax())

        tile = predictor.get_working_tile(frame, region.box)
        block, _ = normalised_image.read(frame, tile.outer)
        working_position = predictor.resampling.to_working_positions(np.array(get_box_start(region.box)))
        block_position = tuple((working_position.astype(int) - get_box_start(tile.outer)).tolist())
        contributions = []
        for pattern, scores, is_observed in self.record.model.get_table_entries(block, block_position):
            margin = float(scores[class_index] - np.delete(scores, class_index).max())
            contributions.append(WindowContribution(pattern, scores, is_observed, margin))
        label = self.record.ids[class_index] if probabilities.any() else 0
        return Explanation(label, probabilities, tuple(contributions), self.record.model.prior_log_odds)

    def create_predictor(self, image: Image, *, returns_probabilities: bool) -> Predictor:
        """Return a predictor for the shape and pixel size of `image`."""
        return Predictor(
            model=self.record.model,
            normalisation=self.record.normalisation,
            blended_slice_count=self.record.blended_slice_count,
            resampling=Resampling(image.spatial_shape, self.compute_zoom(image)),
            class_ids=self.record.class_ids,
            label_axes=image.label_axes,
            returns_probabilities=returns_probabilities,
        )

    def run_predictor(self, predictor: Predictor, image: Image, options: PredictionOptions) -> Array:
        """Return a lazy result if `image` holds a dask array and `options.out` is None; else compute it on threads."""
        report = options.report or warnings.warn
        unit_warning = self.record.pixel_size.get_unit_warning(image)
        if unit_warning:
            report(unit_warning)
        region = Region.from_slices(image, options.region)
        if options.out is None and is_dask_array(image.data):
            if options.on_confidence:
                raise InputError("on_confidence is not available for a lazy result: pass out, to compute it now.")
            # dask is slow to import, but a caller with a dask array has already imported it.
            from .dask_graph import build_prediction_graph

            return build_prediction_graph(predictor, image, region, report)
        progress = options.progress or ignore_progress
        if METHOD_SPECS[self.record.method.name].precompiles_kernels:
            precompile_kernels(options.threads, partial(progress, 0))
        return predict_region(
            predictor, image, region, options.out, options.threads, progress, report, options.on_confidence
        )
