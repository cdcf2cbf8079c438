"""The project model: the single owner of annotations, classes, settings, operator and results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from napari.layers import Image
from psygnal import Signal

from napari_woperator import io
from napari_woperator.compute import (
    ClassTable,
    InputError,
    Operator,
    TrackCorrection,
)
from napari_woperator.io.project.object_settings import ObjectSettings
from napari_woperator.io.validation.validation_set import ValidationSet

from ..geometry.regions import RegionLayer
from ..layers.image_adapter import ImageLayers
from ..layers.image_registry import ImageRegistry
from .annotations import TrainingImage
from .requests import (
    ObjectSet,
    OperatorFile,
    OperatorOrigin,
    ResultRequest,
    SaveRequest,
    TrainingRequest,
    TrainingSettings,
    list_set_parameters,
)
from .result_store import ResultStore


class ProjectModel:
    """The state of the project in one viewer. Attributes are changed only through methods, which emit `changed`.

    Attributes
    ----------
    training_images : tuple of TrainingImage
        The open images that have been activated, and the closed ones that have strokes or track corrections.
    missing_entries : tuple of ProjectEntry
        Strokes from a project file whose images could not be opened. They are included in the next save.
    active_layers : tuple of Image
        The layers of the image being worked on. It becomes a training image once its axes are known.
    class_table : ClassTable
    settings : TrainingSettings
    object_settings : ObjectSettings
        Like class names, they change the operator without training.
    live_object_sets : mapping of str to int
        The class id of each named object set that is recomputed for every new operator.
    named_sets : tuple of ObjectSet
        The parameters of each set of `object_settings.analysis`.
    is_analysis_live : bool
        Whether those sets are recomputed for every new operator and every change to the analysis.
    region : RegionLayer or None
        Limits all measurements.
    validation_set : ValidationSet
        The validation points of the open images, with their answers. They are never trained on.
    batch_validation_sets : tuple of ValidationSet
        Those of the validated batches, from the least recently changed.
    operator : Operator or None
        The latest operator, with `object_settings` and, if it was trained here, `class_table`. It may be outdated.
    operator_origin : TrainingRequest, OperatorFile or None
    results : ResultStore
    path : Path or None
        The project file that was last opened or saved.
    saved_request : SaveRequest or None
        The contents of that file.
    """

    changed = Signal()
    class_table_changed = Signal()

    def __init__(self, images: ImageRegistry) -> None:
        self._images = images
        self.training_images: tuple[TrainingImage, ...] = ()
        self.missing_entries: tuple[io.ProjectEntry, ...] = ()
        self.active_layers: ImageLayers = ()
        self.class_table = ClassTable()
        self.settings = TrainingSettings()
        self.object_settings = ObjectSettings()
        self.live_object_sets: Mapping[str, int] = MappingProxyType({})
        self.named_sets: tuple[ObjectSet, ...] = ()
        self.is_analysis_live = False
        self.region: RegionLayer | None = None
        self.validation_set = ValidationSet()
        self.batch_validation_sets: tuple[ValidationSet, ...] = ()
        self.operator: Operator | None = None
        self.operator_origin: OperatorOrigin | None = None
        self.results = ResultStore(images, self._is_current_set)
        self.path: Path | None = None
        self.saved_request: SaveRequest | None = None

    def notify_changed(self) -> None:
        """Emit `changed`, after a change to a training image, to a result, or to what is displayed."""
        self.changed.emit()

    # Images and annotations

    @property
    def open_images(self) -> list[TrainingImage]:
        """The training images that are not closed."""
        return [training_image for training_image in self.training_images if not training_image.is_closed]

    @property
    def active_image(self) -> TrainingImage | None:
        """The training image of `active_layers`."""
        return self.find_open_image(self.active_layers[0]) if self.active_layers else None

    def find_open_image(self, layer: Image) -> TrainingImage | None:
        """Return the open training image whose first layer is `layer`."""
        return next((candidate for candidate in self.open_images if candidate.image.layer is layer), None)

    def count_annotated_pixels(self) -> Counter[int]:
        """Return the number of labelled pixels by class id, over all open images."""
        pixel_counts: Counter[int] = Counter()
        for training_image in self.open_images:
            pixel_counts.update(training_image.annotation.strokes.pixel_counts)
        return pixel_counts

    def set_active_layers(self, layers: ImageLayers) -> None:
        """Make `layers` the image being worked on."""
        self.active_layers = layers
        self.changed.emit()

    def add_image(self, training_image: TrainingImage) -> None:
        """Append `training_image` to `training_images`."""
        self.training_images += (training_image,)
        self.changed.emit()

    def remove_image(self, training_image: TrainingImage) -> None:
        """Remove `training_image` with its annotation."""
        self.training_images = tuple(other for other in self.training_images if other is not training_image)
        self.changed.emit()

    def add_missing_entry(self, entry: io.ProjectEntry) -> None:
        """Append `entry` to `missing_entries`."""
        self.missing_entries += (entry,)
        self.changed.emit()

    def remove_missing_entry(self, entry: io.ProjectEntry) -> None:
        """Remove `entry` from `missing_entries`."""
        self.missing_entries = tuple(other for other in self.missing_entries if other is not entry)
        self.changed.emit()

    # Classes, settings and object sets

    def set_class_table(self, class_table: ClassTable) -> None:
        """Set the classes, and their names and colours in an operator that was trained here."""
        if class_table != self.class_table:
            self.class_table = class_table
            self._apply_class_table()
        self.class_table_changed.emit()
        self.changed.emit()

    def update_settings(self, **settings: Any) -> None:
        """Set any of `method`, `zero_is_class` and `seed`."""
        self.settings = replace(self.settings, **settings)
        self.changed.emit()

    def set_object_settings(self, object_settings: ObjectSettings) -> None:
        """Replace the object settings, here and in the operator."""
        self.object_settings = object_settings
        self.named_sets = list_set_parameters(object_settings.analysis)
        self.is_analysis_live &= object_settings.analysis is not None
        for object_set in self.named_sets:
            self.set_live_object_set(object_set.name, None)
        if self.operator is not None:
            self.operator = object_settings.apply_to_operator(self.operator)
        self.changed.emit()

    def update_object_settings(self, **fields: Any) -> None:
        """Set any of `filters`, `analysis`, `kinds` and `tracking`."""
        self.set_object_settings(replace(self.object_settings, **fields))

    def update_filters(self, class_id: int, **settings: Any) -> None:
        """Set any of `min_size`, `max_size`, `drop_border`, `fill_holes` and `split`, as `Operator.with_filters`."""
        filters = self.object_settings.get_filters(class_id).merge_settings(**settings)
        self.set_object_settings(self.object_settings.with_filters(class_id, filters))

    def create_object_set(self, name: str, class_id: int) -> ObjectSet:
        """Return the parameters of the objects of `class_id`, with its current filters."""
        return ObjectSet(name, class_id, self.object_settings.get_filters(class_id))

    def set_live_object_set(self, name: str, class_id: int | None) -> None:
        """Recompute the object set `name` from `class_id` for every new operator, or stop if that is None."""
        object_sets = dict(self.live_object_sets)
        if class_id is None:
            object_sets.pop(name, None)
        else:
            object_sets[name] = class_id
        self.live_object_sets = MappingProxyType(object_sets)
        self.changed.emit()

    def set_analysis_live(self, is_live: bool) -> None:
        """Set whether `named_sets` are recomputed automatically."""
        self.is_analysis_live = is_live and self.object_settings.analysis is not None
        self.changed.emit()

    def set_track_corrections(self, training_image: TrainingImage, corrections: tuple[TrackCorrection, ...]) -> None:
        """Replace the constraints on tracking the objects of `training_image`."""
        training_image.track_corrections = corrections
        self.changed.emit()

    def set_region(self, region: RegionLayer | None) -> None:
        """Limit all measurements to `region`."""
        self.region = region
        self.changed.emit()

    def set_validation_set(self, validation_set: ValidationSet) -> None:
        """Replace the validation points and their answers."""
        self.validation_set = validation_set
        self.changed.emit()

    def set_batch_validation_sets(self, validation_sets: Iterable[ValidationSet]) -> None:
        """Replace `batch_validation_sets`."""
        self.batch_validation_sets = tuple(validation_sets)
        self.changed.emit()

    # The operator

    @property
    def training_request(self) -> TrainingRequest:
        """The current inputs of training. Images without strokes are excluded, even if 0 is a class."""
        annotations = tuple(image.annotation for image in self.open_images if image.has_strokes)
        return TrainingRequest(annotations, self.settings, self._find_training_error())

    @property
    def expected_origin(self) -> OperatorOrigin:
        """The origin of current results. An operator stays current if it is from a file or its images are closed."""
        origin = self.operator_origin
        if isinstance(origin, OperatorFile):
            return origin
        request = self.training_request
        if origin is None or request.annotations:
            return request
        has_open_image = any(self.find_open_image(annotation.image.layer) for annotation in origin.annotations)
        return request if has_open_image else origin

    @property
    def is_outdated(self) -> bool:
        """Whether the strokes, images or settings differ from those that the operator was trained on."""
        return self.operator_origin is not None and self.operator_origin != self.expected_origin

    @property
    def active_request(self) -> ResultRequest | None:
        """The latest operator applied to the active image, or None if either is missing."""
        active_image = self.active_image
        if active_image is None or self.operator_origin is None:
            return None
        image = self._images.find_image(active_image.image.layers)
        return ResultRequest(self.operator_origin, image) if image else None

    def require_operator(self) -> Operator:
        """Return the operator. Raise `InputError` if there is none or it is outdated."""
        if self.operator is None:
            raise InputError("There is no operator yet: train one, or open a .wop file.")
        if self.is_outdated:
            raise InputError("The operator is outdated, as the strokes, images or settings have changed: train first.")
        return self.operator

    def require_operator_with_analysis(self) -> Operator:
        """Return `require_operator()`. Raise `InputError` if it lacks a class that the analysis uses."""
        operator = self.require_operator()
        self.object_settings.validate_classes(operator)
        return operator

    def set_operator(self, operator: Operator | None, origin: OperatorOrigin | None) -> None:
        """Replace the operator. One from a file brings its own object settings, class names and colours."""
        self.operator = operator
        self.operator_origin = origin
        self._apply_class_table()
        object_settings = self.object_settings
        if operator is not None and isinstance(origin, OperatorFile):
            # Clicks are annotations, which an operator replaces no more than it does strokes.
            object_settings = ObjectSettings.from_operator(operator).with_clicks(object_settings)
        self.set_object_settings(object_settings)

    # Saving

    @property
    def save_request(self) -> SaveRequest:
        """The current contents of the project file."""
        annotations = tuple(
            (image.name, image.annotation)
            for image in self.training_images
            if image.has_annotations or not image.is_closed
        )
        track_corrections = tuple(
            (image.annotation.image.layer, image.track_corrections)
            for image in self.training_images
            if image.track_corrections
        )
        return SaveRequest(
            annotations,
            self.missing_entries,
            self.class_table,
            self.settings,
            self.object_settings,
            validation_set=self.validation_set,
            batch_validation_sets=self.batch_validation_sets,
            track_corrections=track_corrections,
        )

    @property
    def is_unsaved(self) -> bool:
        """Whether the project differs from its file or, if it has none, contains any work of the user."""
        if self.saved_request is not None:
            return self.save_request.drop_unannotated_images() != self.saved_request.drop_unannotated_images()
        has_clicks = any(kinds.clicks for kinds in self.object_settings.kinds.values())
        if has_clicks or self.validation_set.sample.labelled_count:
            return True
        return bool(self.missing_entries) or any(
            image.has_user_strokes or image.track_corrections for image in self.training_images
        )

    def mark_saved(self, path: Path, request: SaveRequest) -> None:
        """Record that the file `path` contains `request`."""
        self.path = path
        self.saved_request = request
        self.changed.emit()

    def clear(self) -> None:
        """Begin an empty project. The settings, the results and an operator from a file are retained."""
        self.results.archive_current(self.expected_origin)
        self.training_images = ()
        self.missing_entries = ()
        self.validation_set = ValidationSet()
        self.batch_validation_sets = ()
        self.active_layers = ()
        self.path = None
        self.saved_request = None
        if not isinstance(self.operator_origin, OperatorFile):
            self.set_operator(None, None)
        self.set_object_settings(ObjectSettings.from_operator(self.operator) if self.operator else ObjectSettings())
        self.set_class_table(ClassTable())

    def _apply_class_table(self) -> None:
        if self.operator is not None and isinstance(self.operator_origin, TrainingRequest):
            self.operator = self.operator.with_legend(self.class_table.names, self.class_table.colours)

    def _is_current_set(self, object_set: ObjectSet) -> bool:
        if object_set.definitions or any(named_set.name == object_set.name for named_set in self.named_sets):
            return object_set in self.named_sets
        return object_set.class_id is None or object_set.filters == self.object_settings.get_filters(
            object_set.class_id
        )

    def _find_training_error(self) -> str | None:
        """Return why the open images cannot be trained on, or None if they can."""
        active_image = self.active_image
        for training_image in self.open_images:
            if training_image.has_layer and (training_image.has_strokes or training_image is active_image):
                try:
                    self._images.get_image(training_image.image.layers)
                except InputError as error:
                    return str(error)
                if training_image.alignment_error:
                    return training_image.alignment_error
        return None
