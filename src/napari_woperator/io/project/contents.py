"""The in-memory representation of a project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...compute import (
    Analysis,
    ClassTable,
    Image,
    Method,
    Multiscale,
    ObjectFilters,
    SparseLabels,
    TrackCorrection,
    TrackingSettings,
)
from ..source import ImageSource
from ..validation.validation_set import ValidationSet
from .layer_style import LayerStyle
from .manifest import ImageRecord
from .object_kinds import ObjectKinds
from .object_settings import ObjectSettings

PROJECT_SUFFIX = ".wopproj"


@dataclass(frozen=True, eq=False)
class ProjectEntry:
    """A training image with its annotations.

    Attributes
    ----------
    name : str
        The display name.
    strokes : array or SparseLabels or None
        Class ids of shape `image.label_shape`, with 0 for unlabelled pixels. None if their file could not be read.
    image : Image or None
        None if the image of a loaded project is missing or has changed.
    source : ImageSource, optional
        The files that `image` was read from.
    objects : SparseLabels, optional
        Completely annotated example objects, each with a distinct id.
    error_message : str, optional
        Why `image` or `strokes` is None.
    is_changed : bool
        Whether the files have the saved shape but different pixels, which `adopt_image` accepts.
    saved_record : ImageRecord, optional
        The record in the project file, with absolute paths. It is saved again while the image is missing.
    track_corrections : tuple of TrackCorrection
        The constraints on tracking the objects of this movie.
    styles : tuple of LayerStyle
        The display settings of each layer of the image, if they are known.
    """

    name: str
    strokes: Any
    image: Image | None
    source: ImageSource | None = None
    objects: SparseLabels | None = None
    error_message: str | None = None
    is_changed: bool = False
    saved_record: ImageRecord | None = field(default=None, repr=False)
    track_corrections: tuple[TrackCorrection, ...] = ()
    styles: tuple[LayerStyle, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """The files of `source`, if there is one."""
        return self.source.files if self.source else ()


@dataclass(frozen=True, eq=False)
class Project:
    """Annotated images, with the classes and the settings to train on them.

    Attributes
    ----------
    entries : sequence of ProjectEntry
    names, colours : mapping of int to str
        The name and the "#rrggbb" colour of each class id.
    method, zero_is_class, seed
        As for `train`.
    filters : mapping of int to ObjectFilters
        The object filters of each class id.
    analysis : Analysis, optional
        The named object sets, without their classifiers.
    object_kinds : mapping of str to ObjectKinds
        The clicks and the classifier of each object set, by its name.
    validation_set : ValidationSet or None
        The validation points and their answers. They are never trained on.
    tracking : TrackingSettings, optional
    batch_validation_sets : sequence of ValidationSet
        The points and answers of each validated batch. The names and digests of its inputs identify the batch.
    """

    entries: Sequence[ProjectEntry]
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, str] = field(default_factory=dict)
    method: Method = field(default_factory=Multiscale)
    zero_is_class: bool = False
    seed: int = 0
    filters: Mapping[int, ObjectFilters] = field(default_factory=dict)
    analysis: Analysis | None = None
    object_kinds: Mapping[str, ObjectKinds] = field(default_factory=dict)
    validation_set: ValidationSet | None = None
    tracking: TrackingSettings | None = None
    batch_validation_sets: Sequence[ValidationSet] = ()

    @property
    def class_table(self) -> ClassTable:
        """The classes that have a name or a colour."""
        return ClassTable.from_ids([*self.names, *self.colours], self.names, self.colours)

    @property
    def object_settings(self) -> ObjectSettings:
        """`filters`, `analysis`, `object_kinds` and `tracking`."""
        return ObjectSettings(self.filters, self.analysis, self.object_kinds, self.tracking)

    @property
    def problems(self) -> list[str]:
        """The error messages of the entries that could not be loaded completely."""
        return [entry.error_message for entry in self.entries if entry.error_message]
