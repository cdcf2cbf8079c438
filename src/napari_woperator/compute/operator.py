"""The public interface of a trained operator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from .analysis.definition import Analysis, ObjectSet
from .analysis.extraction import SetExtractor
from .data.arrays import Array, WritableArray
from .data.image import Image, ImageLike
from .data.pixel_size import Zoom
from .errors import InputError
from .inference.explanation import Explanation
from .inference.object_pipeline import ObjectPipeline
from .inference.pixel_classifier import PixelClassifier, PredictionOptions
from .inference.predictor import ConfidenceCallback, WarningCallback
from .objects.filters import ObjectFilters
from .objects.size_unit import SizeUnit
from .objects.splitting.height_map import HeightMap
from .objects.splitting.parameters import WatershedParameters
from .operator_state import OperatorState
from .runtime.progress import ProgressCallback

if TYPE_CHECKING:
    import dask.array as da

OutT = TypeVar("OutT", bound=WritableArray)
_Classes = int | str | Sequence[int | str]


class _ObjectOptions(TypedDict, total=False):
    axes: str | None
    spacing: tuple[float, ...] | None
    threads: int | None
    progress: ProgressCallback | None
    report: WarningCallback | None


class _SeededOptions(_ObjectOptions, total=False):
    seeds: int | str | None


class _PixelOptions(_ObjectOptions, total=False):
    region: Sequence[slice] | None
    on_confidence: ConfidenceCallback | None


class Operator(OperatorState):
    """An immutable, trained pixel classifier, as returned by `train` and `load`.

    This is a facade: `OperatorState` reads, copies and saves the stored state, `PixelClassifier` labels pixels, and
    `ObjectPipeline` splits classes into objects.
    """

    @overload
    def predict(self, image: ImageLike, *, out: OutT, **options: Unpack[_PixelOptions]) -> OutT: ...
    @overload
    def predict(
        self, image: np.ndarray, *, out: None = None, **options: Unpack[_PixelOptions]
    ) -> NDArray[np.unsignedinteger]: ...
    @overload
    def predict(
        self, image: ImageLike, *, out: None = None, **options: Unpack[_PixelOptions]
    ) -> NDArray[np.unsignedinteger] | da.Array: ...
    def predict(
        self,
        image: ImageLike,
        *,
        axes: str | None = None,
        spacing: tuple[float, ...] | None = None,
        region: Sequence[slice] | None = None,
        out: WritableArray | None = None,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
        report: WarningCallback | None = None,
        on_confidence: ConfidenceCallback | None = None,
    ) -> Array:
        """Label every pixel with one of `classes`. NaN and infinite pixels get the label 0.

        Parameters
        ----------
        image : array or Image
            NumPy, zarr or dask.
        axes : str, optional
            The axes of `image`. By default, those of the training images.
        spacing : tuple of float, optional
            The pixel size along (Z,) Y and X, in the image's unit or, if it has none, the operator's. The image is
            resampled to the operator's pixel size.
        region : tuple of slice, optional
            Compute only this part of the result. It is identical to the same part of the complete result.
        out : array, optional
            Receives the result tile by tile, so it may be a store that is larger than memory.
        threads : int, optional
            By default, one for each core.
        progress : callable, optional
            Called with the completed fraction, from any thread. It may raise an exception to cancel.
        report : callable, optional
            Called with each warning, for example about non-finite pixels or an out-of-distribution image. By default,
            `warnings.warn`.
        on_confidence : callable, optional
            Called once with a dict of the confidence of each frame index, from 0 to 1: how much of the frame resembles
            the training images. A frame below 0.5 gets a warning. It is not available for a lazy result.

        Returns
        -------
        array of `label_dtype`
            It has the axes of `image` without C and S. It is `out` if that is given, else a lazy dask array if `image`
            holds a dask array, else a NumPy array.
        """
        image = self._classifier.prepare_image(image, axes, spacing)
        options = PredictionOptions(region, out, threads, progress, report, on_confidence)
        return self._classifier.predict_labels(image, options)

    @overload
    def predict_proba(self, image: ImageLike, *, out: OutT, **options: Unpack[_PixelOptions]) -> OutT: ...
    @overload
    def predict_proba(
        self, image: np.ndarray, *, out: None = None, **options: Unpack[_PixelOptions]
    ) -> NDArray[np.float32]: ...
    @overload
    def predict_proba(
        self, image: ImageLike, *, out: None = None, **options: Unpack[_PixelOptions]
    ) -> NDArray[np.float32] | da.Array: ...
    def predict_proba(
        self,
        image: ImageLike,
        *,
        axes: str | None = None,
        spacing: tuple[float, ...] | None = None,
        region: Sequence[slice] | None = None,
        out: WritableArray | None = None,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
        report: WarningCallback | None = None,
        on_confidence: ConfidenceCallback | None = None,
    ) -> Array:
        """Compute the probability of each class at every pixel. The parameters are those of `predict`.

        Returns
        -------
        array of float32
            It has the axes of the result of `predict`, and a last axis in the order of `classes`.
        """
        image = self._classifier.prepare_image(image, axes, spacing)
        options = PredictionOptions(region, out, threads, progress, report, on_confidence)
        return self._classifier.predict_probabilities(image, options)

    @overload
    def predict_objects(
        self, image: ImageLike, label: _Classes, *, out: OutT, **options: Unpack[_SeededOptions]
    ) -> OutT: ...
    @overload
    def predict_objects(
        self, image: ImageLike, label: _Classes, *, out: None = None, **options: Unpack[_SeededOptions]
    ) -> NDArray[np.uint32]: ...
    def predict_objects(
        self,
        image: ImageLike,
        label: _Classes,
        *,
        seeds: int | str | None = None,
        axes: str | None = None,
        spacing: tuple[float, ...] | None = None,
        out: WritableArray | None = None,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
        report: WarningCallback | None = None,
    ) -> Array:
        """Split a class, or a union of classes, into objects.

        The result is never lazy. For a large image, pass a readable and writable `out`, such as a zarr array.

        Parameters
        ----------
        label : int, str or sequence of them
            The id or name of each class. The operator's filters apply to a single class that has no `seeds`.
        seeds : int or str, optional
            Grow one object from each object of this class, which has the same id.
        image, axes, spacing, out, threads, progress, report
            As for `predict`.

        Returns
        -------
        array of uint32
            Object ids from 1, unique across frames, with the axes of `image` without C and S. 0 is background. The
            objects of a Z stack are 3D.
        """
        image = self._classifier.prepare_image(image, axes, spacing)
        class_ids = tuple({self.get_class_id(name) for name in np.array(label, object).flat})
        if seeds is None and len(class_ids) == 1:
            options = PredictionOptions(out=out, threads=threads, progress=progress, report=report)
            return self._object_pipeline.predict_objects(image, class_ids[0], options)
        object_sets = [ObjectSet(name="objects", classes=class_ids, source=None if seeds is None else "seeds")]
        if seeds is not None:
            seed_id = self.get_class_id(seeds)
            seed_filters = self.filters.get(seed_id, ObjectFilters())
            object_sets.insert(0, ObjectSet(name="seeds", classes=(seed_id,), filters=seed_filters))
        extractor = SetExtractor(self.record, Analysis(object_sets=tuple(object_sets)))
        return extractor.predict_last_set(image, out, threads, progress, report)

    def predict_analysis_scores(self, image: Image, analysis: Analysis | None = None, **options: Any) -> Any:
        """Run the prediction of `run_analysis`, which accepts the result as `scores`. It can be lazy, like `predict`.

        Parameters
        ----------
        image : Image
        analysis : Analysis, optional
            By default, the operator's. The scores stay valid while the `classes` and `source` of its sets do.
        **options
            `region`, `out`, `threads`, `progress` and `report`, as for `predict`.
        """
        return SetExtractor(self.record, self.resolve_analysis(analysis)).predict_scores(image, **options)

    def resolve_analysis(self, analysis: Analysis | None) -> Analysis:
        """Return `analysis` or, if it is None, the operator's. Raise `InputError` if there is neither."""
        analysis = analysis or self.analysis
        if analysis is None:
            raise InputError("The operator has no analysis: pass one, or store one with `with_analysis`.")
        return analysis

    def predict_object_scores(
        self,
        image: Image,
        label: int | str,
        *,
        region: Sequence[slice] | None = None,
        out: WritableArray | None = None,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
        report: WarningCallback | None = None,
        on_confidence: ConfidenceCallback | None = None,
    ) -> Any:
        """Run the first, expensive step of `predict_objects`. Like `predict`, it can be lazy and run on a cluster.

        The result is uint8, with the axes of the result of `predict` and a last axis of length 2.
        """
        image = self._classifier.prepare_image(image)
        options = PredictionOptions(region, out, threads, progress, report, on_confidence)
        spec = self._object_pipeline.get_score_spec([self.get_class_id(label)])
        return self._object_pipeline.predict_scores(image, [spec], options)

    def extract_objects(
        self,
        scores: Array,
        image: Image,
        label: int | str,
        *,
        out: WritableArray | None = None,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> Any:
        """Run the second step of `predict_objects`: split the result of `predict_object_scores`, and filter it."""
        return self._object_pipeline.extract_objects(scores, image, self.get_class_id(label), out, threads, progress)

    def create_height_map(self, image: Image, parameters: WatershedParameters) -> HeightMap:
        """Return the watershed height map for `parameters` at the pixel size of `image`."""
        return self._object_pipeline.create_height_map(image, parameters)

    def get_filter_unit(self, image: Image) -> SizeUnit:
        """Return the unit of `min_size` and `max_size` on `image`."""
        return self._object_pipeline.get_filter_unit(image)

    def explain(self, image: ImageLike, index: Sequence[int], *, axes: str | None = None) -> Explanation:
        """Return the pattern and table entry of each window at one pixel.

        Parameters
        ----------
        image : array or Image
        index : sequence of int
            The coordinates of the pixel along the axes of `image` without C and S.
        axes : str, optional
            The axes of `image`. By default, those of the training images.
        """
        return self._classifier.explain_pixel(self._classifier.prepare_image(image, axes), index)

    def where(
        self,
        image: ImageLike,
        window: int,
        point: int,
        value: int = 1,
        *,
        region: Sequence[slice] | None = None,
        out: WritableArray | None = None,
        progress: ProgressCallback | None = None,
        report: WarningCallback | None = None,
    ) -> Any:
        """Map the pixels at which `windows[window].points[point]` has `value`. The keywords are those of `predict`.

        The result is float32, 1 at those pixels and 0 elsewhere, with a last axis of length 1.
        """
        options = PredictionOptions(region, out, None, progress, report)
        return self._classifier.predict_point_mask(self._classifier.prepare_image(image), window, point, value, options)

    def zoom(self, image: Image) -> Zoom:
        """Return the size of a working pixel, the unit of `windows`, in pixels of `image` along Z, Y and X."""
        return self._classifier.compute_zoom(image)

    @property
    def _classifier(self) -> PixelClassifier:
        return PixelClassifier(self.record)

    @property
    def _object_pipeline(self) -> ObjectPipeline:
        return ObjectPipeline(self.record)
