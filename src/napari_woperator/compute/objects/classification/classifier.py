"""A trained object classifier, and its results."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from ...data.arrays import Array
from ...data.image import ImageLike
from ...errors import InputError
from ...runtime.progress import ProgressCallback
from ...settings import MAX_CLASSES, MAX_ID
from .discriminant import Discriminant
from .features import ObjectFeatures, extract_object_features
from .settings import FeatureSettings
from .stored_model import StoredModel


class ObjectClassification(NamedTuple):
    """The classes of objects, in the row order of their features.

    Attributes
    ----------
    class_ids : (object,) ndarray of int
    probabilities : (object, class) ndarray of float
        For the classifier's `class_ids`, as if all classes were equally common.
    """

    class_ids: NDArray[np.int64]
    probabilities: NDArray[np.float64]

    def find_most_uncertain(self, exclude: ArrayLike | None = None) -> int | None:
        """Return the row whose two most probable classes are closest, or None if no row remains.

        Parameters
        ----------
        exclude : (object,) array, optional
            Rows to skip where it is not 0, such as the result of `find_object_labels`.
        """
        rows = np.arange(len(self.class_ids)) if exclude is None else np.flatnonzero(np.asarray(exclude) == 0)
        if not len(rows):
            return None
        second, first = np.sort(self.probabilities[rows], axis=1)[:, -2:].T
        return int(rows[np.argmax(second / first)])


class FeatureScaling(StoredModel):
    """The distribution of one feature over the objects of the training images, labelled or not.

    Values are clipped to the range from `minimum` to `maximum`, so that no one feature can outweigh all others.
    """

    name: str
    mean: float
    deviation: float = Field(gt=0)
    minimum: float
    maximum: float


def standardise_features(values: NDArray[np.float64], scalings: Sequence[FeatureScaling]) -> NDArray[np.float64]:
    """Return the z-scores of (object, feature) `values`, with 0 in place of NaN."""
    clipped = np.clip(values, [item.minimum for item in scalings], [item.maximum for item in scalings])
    scores = (clipped - [item.mean for item in scalings]) / [item.deviation for item in scalings]
    return np.nan_to_num(scores, copy=False)


class ObjectClassifier(StoredModel):
    """A linear discriminant on the features of objects. `train_object_classifier` creates one.

    Attributes
    ----------
    settings : FeatureSettings
    class_ids : tuple of int
        In ascending order.
    scalings : tuple of FeatureScaling
        One for each feature.
    weights : (feature, class) nested tuple of float
    biases : (class,) tuple of float
    importances : (feature,) tuple of float
        The fraction of the separation of the classes that each feature contributes.
    """

    kind: Literal["discriminant"] = "discriminant"
    settings: FeatureSettings
    class_ids: tuple[Annotated[int, Field(ge=1, le=MAX_ID)], ...] = Field(min_length=2, max_length=MAX_CLASSES)
    scalings: tuple[FeatureScaling, ...] = Field(min_length=1, repr=False)
    weights: tuple[tuple[float, ...], ...] = Field(repr=False)
    biases: tuple[float, ...] = Field(repr=False)
    importances: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(repr=False)

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        if list(self.class_ids) != sorted(set(self.class_ids)):
            raise ValueError(f"class_ids must be strictly increasing, got {self.class_ids}")
        if not len(self.weights) == len(self.importances) == len(self.scalings):
            raise ValueError(f"weights and importances need an entry for each of {len(self.scalings)} features")
        if any(len(row) != len(self.class_ids) for row in (*self.weights, self.biases)):
            raise ValueError(f"weights and biases need a value for each of {len(self.class_ids)} classes")
        return self

    def predict(
        self, image: ImageLike, objects: Array, *, threads: int | None = None, progress: ProgressCallback | None = None
    ) -> NDArray[np.int64]:
        """Return the class id of each object, in the row order of `measure_objects`: by frame, then by ascending id.

        Parameters
        ----------
        image : array or Image
            NumPy, zarr or dask, of any size. It needs the channels of the training images.
        objects : array of int
            Object ids over the label axes of `image`, and 0 for the background.
        threads : int, optional
            By default, one for each core.
        progress : callable, optional
            Receives the completed fraction, from any thread. Raise from it to cancel.

        Raises
        ------
        InputError
            If `objects` does not fit `image`, or `image` has other channels or dimensions than the training images.
        """
        features = extract_object_features(image, objects, self.settings, threads=threads, progress=progress)
        return self.classify(features).class_ids

    def predict_proba(
        self, image: ImageLike, objects: Array, *, threads: int | None = None, progress: ProgressCallback | None = None
    ) -> NDArray[np.float64]:
        """Return the (object, class) probabilities of `class_ids`. The parameters and rows are those of `predict`."""
        features = extract_object_features(image, objects, self.settings, threads=threads, progress=progress)
        return self.classify(features).probabilities

    def classify(self, features: ObjectFeatures) -> ObjectClassification:
        """Return the classes and probabilities for `features`, which were extracted with `self.settings`."""
        if features.settings != self.settings:
            raise InputError("The features were not extracted with the settings of this object classifier.")
        if features.names != tuple(scaling.name for scaling in self.scalings):
            raise InputError("The object classifier uses other features than this release computes: train it again.")
        discriminant = Discriminant(np.array(self.weights), np.array(self.biases))
        logits = discriminant.compute_logits(standardise_features(features.values, self.scalings))
        return ObjectClassification(np.array(self.class_ids)[logits.argmax(axis=1)], scipy.special.softmax(logits, 1))

    def rank_features(self) -> list[tuple[str, float]]:
        """Return the name and the importance of each feature, the most important first. Importances add up to 1."""
        names = [scaling.name for scaling in self.scalings]
        return sorted(zip(names, self.importances, strict=True), key=lambda item: -item[1])
