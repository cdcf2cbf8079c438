"""Immutable descriptions of the inputs of a computation.

Each result stores the request that produced it, and is outdated when the current request differs.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from napari.layers import Image

from napari_woperator import compute, io
from napari_woperator.compute.runtime import ProgressCallback
from napari_woperator.io.project.object_settings import ObjectSettings
from napari_woperator.io.validation.validation_set import ValidationSet

from ..geometry.regions import RegionLayer
from ..layers.image_adapter import LayerImage
from ..layers.styles import read_styles
from .annotations import Annotation

DEFAULT_OBJECT_SET = "objects"
"""The name of the object set of one class that `find_objects` uses, unless the analysis has a set of this name."""


@dataclass(frozen=True)
class TrainingSettings:
    """The arguments of `compute.train` that do not come from layers."""

    method: compute.Method = field(default_factory=compute.Multiscale)
    zero_is_class: bool = False
    seed: int = 0


@dataclass(frozen=True)
class TrainingRequest:
    """All inputs of training. Equal requests give equal operators."""

    annotations: tuple[Annotation, ...]
    settings: TrainingSettings
    error_message: str | None = None
    """Why training is impossible, such as strokes that are no longer aligned with their image."""

    def train(self, progress: ProgressCallback | None = None) -> compute.Operator:
        """Return the trained operator."""
        return compute.train(**self._get_arguments(), progress=progress)

    def estimate_accuracy(self, progress: ProgressCallback | None = None) -> compute.Evaluation:
        """Return the accuracy on held-out strokes."""
        return compute.estimate_accuracy(**self._get_arguments(), progress=progress)

    def _get_arguments(self) -> dict[str, Any]:
        if self.error_message:
            raise compute.InputError(self.error_message)
        if not self.annotations:
            raise compute.TooFewClassesError("There are no strokes yet: paint at least two classes.")
        return {
            "image": [annotation.image.cached_image for annotation in self.annotations],
            "labels": [annotation.strokes for annotation in self.annotations],
            "objects": [annotation.examples for annotation in self.annotations],
            **vars(self.settings),
        }


@dataclass(frozen=True, eq=False)
class OperatorFile:
    """The origin of an operator that was loaded from a file."""

    request_at_load: TrainingRequest
    """Live training does not replace the operator until the training request differs from this one."""
    file_name: str = ""


OperatorOrigin = TrainingRequest | OperatorFile


@dataclass(frozen=True)
class ResultRequest:
    """An operator, identified by its origin, applied to an image."""

    origin: OperatorOrigin
    image: LayerImage
    parameters: Hashable = None
    """Any further input, such as the class of a probability map."""


@dataclass(frozen=True)
class ObjectSet:
    """The parameters of a named set of objects.

    Attributes
    ----------
    name : str
    class_id : int or None
        None unless the objects are split from a single class.
    filters : ObjectFilters
    definitions : tuple of compute.ObjectSet
        For a set of the analysis, its sources and then itself, with only the fields that determine the labels.
    """

    name: str
    class_id: int | None
    filters: compute.ObjectFilters
    definitions: tuple[compute.ObjectSet, ...] = field(default=(), hash=False)


def list_set_parameters(analysis: compute.Analysis | None) -> tuple[ObjectSet, ...]:
    """Return the parameters that determine the labels of each set of `analysis`."""
    sets_by_name: dict[str, ObjectSet] = {}
    for definition in analysis.strip_measurements().object_sets if analysis else ():
        sources = () if definition.source is None else sets_by_name[definition.source].definitions
        class_id = definition.classes[0] if len(definition.classes) == 1 and not sources else None
        sets_by_name[definition.name] = ObjectSet(definition.name, class_id, definition.filters, (*sources, definition))
    return tuple(sets_by_name.values())


@dataclass(frozen=True)
class PointTest:
    """The test whether one point of a sub-window has `value`. `window` and `point` are indices."""

    window: int
    point: int
    value: int
    description: str


@dataclass(frozen=True)
class TableRequest:
    """All inputs of measuring a label image."""

    content_key: Hashable
    """Identifies the labels."""
    image: LayerImage
    region: RegionLayer | None
    all_channels: LayerImage | None
    """`image` with the channel layers that were not segmented, if there are any."""
    related_inputs: object = field(default=None, hash=False)
    """For a set of the analysis, the definitions and the content keys of all sets that are measured with it."""

    def get_intensity_image(self) -> compute.Image:
        """Return every channel, with the axes and calibration of the segmented layers."""
        if self.all_channels is None:
            return self.image.image
        channels = self.all_channels.image
        return replace(
            self.image.image,
            data=channels.data,
            axes="C" + self.image.axes,
            channel_names=channels.channel_names,
            channel_selection=channels.channel_selection,
        )

    def create_region_mask(self) -> compute.Array | None:
        """Return the mask that limits the measurements, or None for the full image."""
        return self.region.create_mask(self.image) if self.region else None


@dataclass(frozen=True)
class SaveRequest:
    """All contents of a project file."""

    annotations: tuple[tuple[str, Annotation], ...] = ()
    """Pairs of image name and annotation."""
    missing_entries: tuple[io.ProjectEntry, ...] = ()
    class_table: compute.ClassTable = field(default_factory=compute.ClassTable)
    settings: TrainingSettings = field(default_factory=TrainingSettings)
    object_settings: ObjectSettings = field(default_factory=ObjectSettings)
    validation_set: ValidationSet = field(default_factory=ValidationSet)
    batch_validation_sets: tuple[ValidationSet, ...] = ()
    track_corrections: tuple[tuple[Image, tuple[compute.TrackCorrection, ...]], ...] = ()
    """Pairs of the first layer of an image and its corrections, for the images that have any."""

    @property
    def is_empty(self) -> bool:
        """Whether there is neither an image nor a validated batch to save."""
        return not (self.annotations or self.missing_entries or self.batch_validation_sets)

    def drop_unannotated_images(self) -> SaveRequest:
        """Return a copy without the images that have no strokes, validation points, track corrections or clicks.

        Merely viewing an image is not an unsaved change.
        """
        clicked_digests = {
            click.image_digest for kinds in self.object_settings.kinds.values() for click in kinds.clicks
        }
        corrected_layers = dict(self.track_corrections)
        validated_names = {image.name for image in self.validation_set.images}
        annotations = tuple(
            (name, annotation)
            for name, annotation in self.annotations
            if annotation.has_strokes
            or name in validated_names
            or (clicked_digests and annotation.image.channel_first_digest in clicked_digests)
            or annotation.image.layer in corrected_layers
        )
        return replace(self, annotations=annotations)

    def create_project(self) -> io.Project:
        """Return the project that `io.save_project` writes."""
        entries = []
        for name, annotation in self.annotations:
            image = annotation.image
            entry = io.ProjectEntry(name, annotation.strokes, image.image, image.source, annotation.examples)
            entry = replace(entry, styles=read_styles(image.layers))
            entries.append(replace(entry, track_corrections=dict(self.track_corrections).get(image.layer, ())))
        return io.Project(
            [*entries, *self.missing_entries],
            self.class_table.names,
            self.class_table.colours,
            **vars(self.settings),
            filters=dict(self.object_settings.filters),
            analysis=self.object_settings.analysis,
            object_kinds=self.object_settings.kinds,
            tracking=self.object_settings.tracking,
            validation_set=self.validation_set if self.validation_set.images else None,
            batch_validation_sets=self.batch_validation_sets,
        )
