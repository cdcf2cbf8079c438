"""The kind of each object, from clicks or from a threshold.

Features take long and depend only on the objects and the image, so they are cached. A click repeats only the fit.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from napari_woperator import compute
from napari_woperator.compute import Array, ObjectClassifier, SparseLabels, ThresholdClassifier, TooFewClassesError
from napari_woperator.compute.analysis import classify_set
from napari_woperator.compute.objects import (
    FeatureSettings,
    ObjectFeatures,
    extract_object_features,
    find_object_labels,
    fit_object_classifier,
)
from napari_woperator.compute.runtime import ProgressCallback
from napari_woperator.io.project.object_kinds import ObjectClick, ObjectKinds

from ..controllers.measurements import Measurements
from ..layers.image_adapter import LayerImage
from ..model.project import ProjectModel
from ..model.requests import DEFAULT_OBJECT_SET, TableRequest
from ..model.results import ObjectTable, Result, ResultKind
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner

_UNCLASSIFIED_SET = compute.ObjectSet(name=DEFAULT_OBJECT_SET, classes=[1])
"""`classify_set` reads only the classifier and the kinds of a set, and an imported set has no other definition."""


def list_clicks_on_image(clicks: Sequence[ObjectClick], image: LayerImage) -> list[ObjectClick]:
    """Return those of `clicks` that lie on `image`."""
    shape = image.grid.shape
    return [
        click
        for click in clicks
        if click.image_digest == image.channel_first_digest
        and len(click.index) == len(shape)
        and all(np.less(click.index, shape))
    ]


def list_current_objects(project: ProjectModel, name: str) -> list[Result]:
    """Return the current results of the object set `name`, at most one for each image."""
    results = project.results
    expected_origin = project.expected_origin
    return [
        result
        for result in results.list_results(ResultKind.OBJECTS)
        if result.key.name == name and not (result.is_user_owned or results.is_outdated(result, expected_origin))
    ]


@dataclass(frozen=True)
class _FeaturesKey:
    objects: Result
    request: TableRequest
    settings: FeatureSettings


class FeatureCache(DerivedResult[_FeaturesKey, ObjectFeatures]):
    """Derives the features of the object sets that are classified by clicks."""

    def __init__(self, tasks: TaskRunner, project: ProjectModel, measurements: Measurements) -> None:
        super().__init__(tasks, TaskKind.TABLE, "Computing object features")
        self._project = project
        self._measurements = measurements
        self._features: WeakKeyDictionary[Result, tuple[TableRequest, ObjectFeatures]] = WeakKeyDictionary()

    def get_features(self, objects: Result) -> ObjectFeatures | None:
        """Return the features of `objects`, or None unless they were current at the last update."""
        is_current = any(key.objects is objects and self.is_stored(key) for key in self.keys)
        return self._features[objects][1] if is_current else None

    def get_keys(self) -> Iterator[_FeaturesKey]:
        for name, kinds in self._project.object_settings.kinds.items():
            if kinds.threshold is not None:
                continue
            settings = kinds.classifier.settings if isinstance(kinds.classifier, ObjectClassifier) else None
            for objects in list_current_objects(self._project, name):
                request = replace(self._measurements.create_request(objects), region=None)
                settings = settings or FeatureSettings.from_image(request.get_intensity_image())
                yield _FeaturesKey(objects, request, settings)

    def get_subject(self, key: _FeaturesKey) -> Hashable:
        return "features", key.objects

    def is_stored(self, key: _FeaturesKey) -> bool:
        if key.objects not in self._features:
            return False
        request, features = self._features[key.objects]
        return request == key.request and features.settings == key.settings

    def create_computation(self, key: _FeaturesKey) -> Computation[ObjectFeatures]:
        labels = key.objects.copy_full_labels()
        image = key.request.get_intensity_image()
        return lambda progress: extract_object_features(image, labels, key.settings, progress=progress)

    def store_value(self, key: _FeaturesKey, value: ObjectFeatures) -> None:
        self._features[key.objects] = (key.request, value)


@dataclass(frozen=True)
class _Member:
    """The objects of a set in one image. `table` has no kinds, and `features` are None for a threshold."""

    objects: Result
    table: ObjectTable
    features: ObjectFeatures | None


@dataclass(frozen=True)
class _KindsKey:
    """If `kinds.classifier` is None, one is fitted to `kinds.clicks`."""

    name: str
    kinds: ObjectKinds
    members: tuple[_Member, ...]


@dataclass(frozen=True)
class _Classification:
    classifier: ObjectClassifier | ThresholdClassifier | None
    tables: list[ObjectTable]


class ObjectKindTables(DerivedResult[_KindsKey, _Classification]):
    """Fits the classifier of each set that has kinds, and adds the columns of kinds to its tables.

    A classifier that came from a project or an operator file is not fitted again until the clicks change, because some
    of the clicked images may not have been measured yet.
    """

    def __init__(
        self, tasks: TaskRunner, project: ProjectModel, measurements: Measurements, features: FeatureCache
    ) -> None:
        super().__init__(tasks, TaskKind.TABLE, "Classifying objects", dependencies=[measurements, features])
        self._project = project
        self._measurements = measurements
        self._features = features
        self._stored_keys: dict[str, _KindsKey] = {}
        self._fitted_classifiers: dict[str, object] = {}

    def is_ready(self) -> bool:
        return True  # `get_keys` checks the inputs of each set, so that a failure in one does not block the others.

    def get_keys(self) -> Iterator[_KindsKey]:
        for name, kinds in self._project.object_settings.kinds.items():
            current_objects = list_current_objects(self._project, name)
            members = []
            for objects in current_objects:
                table = self._measurements.get_current_table(objects)
                features = self._features.get_features(objects)
                if table is not None and (features is not None or kinds.threshold is not None):
                    members.append(_Member(objects, table.without_kinds or table, features))
            if kinds.classifier is self._fitted_classifiers.get(name):
                kinds = kinds.model_copy(update={"classifier": None})
            if members and len(members) == len(current_objects):
                yield _KindsKey(name, kinds, tuple(members))

    def get_subject(self, key: _KindsKey) -> Hashable:
        return "kinds", key.name

    def is_stored(self, key: _KindsKey) -> bool:
        return self._stored_keys.get(key.name) == key

    def create_computation(self, key: _KindsKey) -> Computation[_Classification]:
        return partial(_classify_objects, key, [member.objects.get_full_labels() for member in key.members])

    def store_value(self, key: _KindsKey, value: _Classification) -> None:
        if key not in self.get_keys():  # An input has changed since the last update.
            return
        self._stored_keys[key.name] = key
        if key.kinds.classifier is None:
            self._fitted_classifiers[key.name] = value.classifier
            object_settings = self._project.object_settings.with_kinds(key.name, classifier=value.classifier)
            self._project.set_object_settings(object_settings)
        for member, table in zip(key.members, value.tables, strict=True):
            self._project.results.store_table(member.objects, table)


def _classify_objects(key: _KindsKey, label_arrays: Sequence[Array], progress: ProgressCallback) -> _Classification:
    kinds = key.kinds
    if kinds.classifier is None:
        features = [member.features for member in key.members if member.features is not None]
        clicked_kinds = list(map(partial(_find_clicked_kinds, kinds.clicks), key.members, label_arrays))
        try:
            kinds = kinds.model_copy(update={"classifier": fit_object_classifier(features, clicked_kinds)})
        except TooFewClassesError:
            return _Classification(None, [member.table for member in key.members])
    object_set = kinds.apply_to_set(_UNCLASSIFIED_SET)
    tables = []
    for member, labels in zip(key.members, label_arrays, strict=True):
        table = member.table
        columns = table.columns | classify_set(object_set, table.columns, labels, [], None, progress, member.features)
        tables.append(replace(table, columns=columns, kind_table=object_set.kind_table, without_kinds=table))
    return _Classification(kinds.classifier, tables)


def _find_clicked_kinds(clicks: Sequence[ObjectClick], member: _Member, labels: Array) -> NDArray[np.int64]:
    """Return the kind id that `clicks` give each row of `member.features`, or 0."""
    assert member.features is not None
    clicks = list_clicks_on_image(clicks, member.table.request.image)
    if not clicks:
        return np.zeros(len(member.features.object_ids), np.int64)
    indices = np.array([click.index for click in clicks]).T
    pixels = SparseLabels(tuple(labels.shape), indices, np.array([click.kind_id for click in clicks]))
    return find_object_labels(member.features, labels, pixels)
