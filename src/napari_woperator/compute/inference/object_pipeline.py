"""Instance segmentation with a trained operator: object scores, then watershed splitting, then filters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array, WritableArray
from ..data.image import Image
from ..data.pixel_size import PixelSize, Zoom
from ..errors import InputError
from ..objects.filters import ObjectFilters
from ..objects.frames import create_scratch_array
from ..objects.postprocessing import filter_objects
from ..objects.scores import SCORE_COUNT, ObjectScorePredictor, ScoreSpec, apply_label_edits
from ..objects.size_unit import SizeUnit
from ..objects.splitting.height_map import HeightMap
from ..objects.splitting.labelling import label_objects
from ..objects.splitting.parameters import (
    CONNECTED_COMPONENTS,
    DEFAULT_WATERSHED_PARAMETERS,
    STROKE_WATERSHED_PARAMETERS,
    WatershedParameters,
)
from ..runtime.progress import ProgressCallback, create_subrange_callback, ignore_progress
from ..serialisation.record import OperatorRecord
from .pixel_classifier import PixelClassifier, PredictionOptions

_SCORES_PROGRESS = 0.7
"""The progress fraction of `predict_objects` at which the scores are complete."""


@dataclass(frozen=True)
class ObjectPipeline:
    """Splits a class of `record` into objects. Images to predict on come from `PixelClassifier.prepare_image`."""

    record: OperatorRecord

    def predict_objects(
        self, image: Image, class_id: int, options: PredictionOptions, edited_labels: Array | None = None
    ) -> Array:
        """Run `predict_scores` into a temporary array, and then `extract_objects`.

        Parameters
        ----------
        image : Image
        class_id : int
        options : PredictionOptions
            `region` requires `out`. Objects are cut at its edge, which the filters treat as the border of the image.
        edited_labels : array, optional
            Class ids in the shape of the result. The objects then cover exactly its pixels of `class_id`.
        """
        region_image = image
        if options.region is not None:
            assert options.out is not None
            region_image = Image(options.out, image.label_axes, image.spacing, image.unit)
        scores_progress = create_subrange_callback(options.progress, 0, _SCORES_PROGRESS)
        extraction_progress = create_subrange_callback(options.progress, _SCORES_PROGRESS, 1)
        shape = (*region_image.label_shape, SCORE_COUNT)
        with create_scratch_array(shape, image.label_axes + "C", np.uint8) as scores:
            score_options = options._replace(out=scores, progress=scores_progress)
            self.predict_scores(image, [self.get_score_spec([class_id])], score_options)
            if edited_labels is not None:
                apply_label_edits(scores, edited_labels, class_id)
            return self.extract_objects(
                scores, region_image, class_id, options.out, options.threads, extraction_progress
            )

    def get_score_spec(self, class_ids: Sequence[int]) -> ScoreSpec:
        """Return the definition of the scores from which the union of `class_ids` is split into objects."""
        uses_seeds = self._get_watershed_parameters(class_ids).seed_weight != 0
        return ScoreSpec(tuple(map(self.record.ids.index, class_ids)), uses_seeds)

    def predict_scores(
        self,
        image: Image,
        specs: Sequence[ScoreSpec],
        options: PredictionOptions,
        *,
        includes_classes: bool = False,
        includes_probabilities: bool = False,
    ) -> Array:
        """Return scores over `image.label_axes` and a last axis, which `ObjectScorePredictor` describes."""
        classifier = PixelClassifier(self.record)
        predictor = ObjectScorePredictor(
            **vars(classifier.create_predictor(image, returns_probabilities=True)),
            specs=tuple(specs),
            seed_model=self.record.seed_model if any(spec.uses_seeds for spec in specs) else None,
            includes_classes=includes_classes,
            includes_probabilities=includes_probabilities,
        )
        return classifier.run_predictor(predictor, image, options)

    def extract_objects(
        self,
        scores: Array,
        image: Image,
        class_id: int,
        out: WritableArray | None,
        threads: int | None,
        progress: ProgressCallback | None,
    ) -> Array:
        """Split `scores` into objects, filter them, and return their uint32 ids in `out` or a new array."""
        if out is None:
            out = np.empty(image.label_shape, np.uint32)
        validate_object_array(out, image)
        progress = progress or ignore_progress
        filters = self.record.filters.get(class_id, ObjectFilters())
        pixel_counts = self.split_scores(scores, image, [class_id], filters.split, out, threads, progress)
        filter_objects(out, image.label_axes, pixel_counts, filters, self.get_filter_unit(image), threads, progress)
        return out

    def split_scores(
        self,
        scores: Array,
        image: Image,
        class_ids: Sequence[int],
        splits_components: bool,
        out: WritableArray,
        threads: int | None,
        progress: ProgressCallback,
    ) -> NDArray[np.int64]:
        """Write the unfiltered objects of the union of `class_ids` to `out`. Return their pixel counts, by id - 1."""
        parameters = self._get_watershed_parameters(class_ids) if splits_components else CONNECTED_COMPONENTS
        height_map = self.create_height_map(image, parameters)
        return label_objects(scores, image.label_axes, height_map, out, threads, progress)["pixel_count"].copy()

    def create_height_map(self, image: Image, parameters: WatershedParameters) -> HeightMap:
        """Return the height map for `parameters` on `image`."""
        return HeightMap(parameters, self.get_relative_spacing(image), PixelClassifier(self.record).compute_zoom(image))

    def get_relative_spacing(self, image: Image) -> Zoom:
        """Return the relative pixel size of `image` or, if it has no pixel size, of the operator."""
        pixel_size = PixelSize(image.spacing, image.unit) if image.spacing else self.record.pixel_size
        return pixel_size.get_relative_spacing(across_z=image.size("Z") > 1)

    def get_filter_unit(self, image: Image) -> SizeUnit:
        """Return the unit of `min_size` and `max_size` on `image`."""
        return SizeUnit.from_image(image, self.record.pixel_size)

    def _get_watershed_parameters(self, class_ids: Sequence[int]) -> WatershedParameters:
        parameters = self.record.watershed_parameters.get(class_ids[0], DEFAULT_WATERSHED_PARAMETERS)
        if len(class_ids) == 1:
            return parameters
        # Stored parameters are fitted to the objects of one class. A union has the unfitted ones of the same kind.
        return DEFAULT_WATERSHED_PARAMETERS if parameters.merge_model is None else STROKE_WATERSHED_PARAMETERS


def validate_object_array(out: Array, image: Image) -> None:
    """Raise `InputError` unless `out` can hold the object ids of `image`."""
    if tuple(out.shape) != image.label_shape or not np.can_cast(np.uint32, out.dtype):
        raise InputError(f"out is {out.dtype} of shape {out.shape}; the result is uint32 of shape {image.label_shape}.")
