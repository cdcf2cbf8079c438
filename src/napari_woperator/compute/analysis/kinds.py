"""The columns that hold the kind of each object, as the `classifier` of its set assigns it."""

from collections.abc import Sequence

import numpy as np

from ..data.arrays import Array
from ..data.image import Image
from ..errors import InputError
from ..objects.classification import ObjectClassifier, ObjectFeatures, extract_object_features
from ..objects.classification.settings import FeatureSettings
from ..objects.measurement import Columns
from ..runtime.progress import ProgressCallback
from .definition import ObjectSet
from .relations import look_up_column


def classify_set(
    object_set: ObjectSet,
    table: Columns,
    objects: Array,
    images: Sequence[Image],
    threads: int | None,
    progress: ProgressCallback,
    features: ObjectFeatures | None = None,
) -> Columns:
    """Return the columns `kind`, `kind_id` and, for an `ObjectClassifier`, `kind_probability`.

    Parameters
    ----------
    object_set : ObjectSet
        If it has no classifier, there are no columns.
    table : dict of str to ndarray
        The table of the set, which may omit some of `objects`.
    objects : array of int
    images : sequence of Image
        Selections of the channels of one image. The first that can supply those of the classifier is used.
    threads : int or None
    progress : callable
    features : ObjectFeatures, optional
        The features of `objects`, if they have been extracted already. `images` is then not read.
    """
    classifier = object_set.classifier
    if classifier is None:
        return {}
    if isinstance(classifier, ObjectClassifier):
        if features is None:
            image = _select_image(classifier, images)
            features = extract_object_features(image, objects, classifier.settings, threads=threads, progress=progress)
        classification = classifier.classify(features)
        all_objects = {
            "frame": features.frames,
            "object": features.object_ids,
            "kind_id": classification.class_ids,
            "kind_probability": classification.probabilities.max(axis=1),
        }
        columns = {
            name: look_up_column(all_objects, name, table["frame"], table["object"], 0)
            for name in ("kind_id", "kind_probability")
        }
    else:
        columns = {"kind_id": classifier.classify(table)}
    names = {0: "", **object_set.kind_table.names}
    return {"kind": np.array(list(names.values()))[np.searchsorted(list(names), columns["kind_id"])]} | columns


def _select_image(classifier: ObjectClassifier, images: Sequence[Image]) -> Image:
    """Return the first of `images` that has the channels of `classifier`, or else the first of all."""
    return next((image for image in images if _has_channels(image, classifier.settings)), images[0])


def _has_channels(image: Image, settings: FeatureSettings) -> bool:
    try:
        selected = image.select_matching_channels(settings.channel_names, settings.channel_selection)
    except InputError:
        return False
    expected = settings.channel_selection
    actual = selected.channel_selection
    is_matched_by_name = settings.channel_names and image.channel_names
    if not is_matched_by_name and expected and actual and expected.total_count == actual.total_count:
        return actual.indices == expected.indices
    return selected.channel_count == len(settings.channel_suffixes)
