"""One result of an operator on an image: its data, the request that produced it, and the edits of the user."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from napari.layers import Image, Shapes

from napari_woperator.compute import Array, ClassTable, InputError, Operator
from napari_woperator.compute.data import Box, get_box_shape
from napari_woperator.compute.objects import Columns, ObjectMeasurements

from ..layers.image_adapter import compute_checksum
from .requests import ObjectSet, ResultRequest, TableRequest


class ResultKind(StrEnum):
    """What a result contains. The value is the default suffix of its layer's name."""

    SEGMENTATION = "segmentation"
    PREVIEW = "preview"
    """The segmentation of the visible part of a large image."""
    PROBABILITY = "probability"
    UNCERTAINTY = "uncertainty"
    TEST = "test"
    """The pixels at which a `PointTest` is true."""
    WINDOW = "window"
    OBJECTS = "objects"
    OBJECTS_IN_VIEW = "objects in view"


CLASS_KINDS = (ResultKind.SEGMENTATION, ResultKind.PREVIEW)
"""Results whose labels are class ids."""
OBJECT_KINDS = (ResultKind.OBJECTS, ResultKind.OBJECTS_IN_VIEW)
"""Results whose labels are object ids."""


@dataclass(frozen=True)
class ResultKey:
    """Identifies a result. A new result with the same key replaces the old one."""

    image_layer: Image
    kind: ResultKind
    name: str | None = None
    """The name of the object set, for `OBJECT_KINDS`."""


@dataclass(frozen=True)
class MapStyle:
    """How values from 0 to 1 are displayed: from transparent to `colour`, which is "#rrggbb"."""

    colour: str
    opacity: float = 0.8


@dataclass(frozen=True)
class SourceSegmentation:
    """The segmentation in which objects were found, and its `content_key` at that time."""

    result: Result
    content_key: Hashable


@dataclass(frozen=True, eq=False)
class ResultData:
    """The output of one computation.

    Attributes
    ----------
    kind : ResultKind
    request : ResultRequest
    box : Box
        The pixels of the image that the arrays cover.
    levels : sequence of array
        The labels or values over the label axes of `box`, followed by any coarser pyramid levels. Empty for a window.
    computed_box : Box, optional
        The part of `box` that has been computed. By default, all of it.
    title : str, optional
        The suffix of the layer's name. By default, the value of `kind`.
    operator : Operator, optional
        For `CLASS_KINDS`, the operator that predicted the labels.
    source : SourceSegmentation, optional
        For the objects of a full image.
    map_style : MapStyle, optional
        For maps of values from 0 to 1.
    shapes : Shapes, optional
        For a window, the drawing. It is a layer because napari triangulates shapes on construction, in the worker.
    """

    kind: ResultKind
    request: ResultRequest
    box: Box
    levels: Sequence[Array] = ()
    computed_box: Box | None = None
    title: str | None = None
    operator: Operator | None = None
    source: SourceSegmentation | None = None
    map_style: MapStyle | None = None
    shapes: Shapes | None = None

    @property
    def object_set(self) -> ObjectSet | None:
        """The parameters of the objects, for `OBJECT_KINDS`."""
        parameters = self.request.parameters
        return parameters if isinstance(parameters, ObjectSet) else None

    @property
    def key(self) -> ResultKey:
        """The key under which this is stored."""
        return ResultKey(self.request.image.layer, self.kind, self.object_set.name if self.object_set else None)


@dataclass(frozen=True, eq=False)
class ObjectTable:
    """The measurements of an object set, with one row per object.

    Attributes
    ----------
    request : TableRequest
    measurements : ObjectMeasurements
        The measured columns and the bounding boxes.
    columns : dict of str to ndarray
        The measured columns, and any columns of kinds.
    kind_table : ClassTable
        The name and colour of each id in the column `kind_id`.
    without_kinds : ObjectTable or None
        The table to which the kinds were added.
    """

    request: TableRequest
    measurements: ObjectMeasurements
    columns: Columns
    kind_table: ClassTable = field(default_factory=ClassTable)
    without_kinds: ObjectTable | None = None

    @property
    def row_count(self) -> int:
        """The number of objects."""
        return len(self.columns["object"])


class Result:
    """The current contents of one `ResultKey`. A label image shares its memory with the layer that displays it.

    Attributes
    ----------
    key : ResultKey
    data : ResultData
        The output of the latest computation.
    revision : int
        The number of times that `data` has been set.
    name : str
        The name under which the user sees the result, for messages.
    class_table : ClassTable
        The names and colours of the classes.
    table : ObjectTable or None
        The latest measurements of an object set. They are outdated if their request is.
    is_dismissed : bool
        The user has deleted the layer. The result stays in the model, so that panning does not compute it again.
    is_user_owned : bool
        The user has edited the result and it has been superseded. It is never overwritten and never outdated.
    is_archived : bool
        The result was current when another project began, so only a change to its image outdates it.
    """

    def __init__(self, data: ResultData) -> None:
        self.key = data.key
        self.revision = 0
        self.name = ""
        self.is_dismissed = False
        self.is_user_owned = False
        self.set_data(data)

    @property
    def kind(self) -> ResultKind:
        """What the result contains."""
        return self.key.kind

    @property
    def request(self) -> ResultRequest:
        """The request that produced `data`."""
        return self.data.request

    @property
    def computed_box(self) -> Box:
        """The pixels of the image that have been computed."""
        return self.data.computed_box or self.data.box

    @property
    def has_labels(self) -> bool:
        """Whether the result is a label image, which the user can edit."""
        return self.kind in CLASS_KINDS or self.kind in OBJECT_KINDS

    @cached_property
    def content_key(self) -> Hashable:
        """A value that changes with the labels. For an array in memory, undoing an edit restores it."""
        if not self.has_labels:
            return None
        shape = tuple(size for size in self._labels.shape if size != 1)  # A layer may add a channel axis of size 1.
        return shape, compute_checksum(self._labels) or (self.revision, self.edit_count)

    @property
    def is_edited(self) -> bool:
        """Whether the labels differ from the computed ones."""
        return self.content_key != self._computed_content_key

    def set_data(self, data: ResultData) -> None:
        """Replace the contents with the output of a new computation."""
        self.data = data
        self.revision += 1
        self.edit_count = 0
        self.is_archived = False
        self.table: ObjectTable | None = None
        self.class_table: ClassTable = ClassTable()
        if data.operator is not None:
            self.class_table = data.operator.class_table
        elif data.source is not None:
            self.class_table = data.source.result.class_table
        self._labels: Any = data.levels[0] if self.has_labels else None
        self.invalidate_content_key()
        self._computed_content_key = self.content_key

    def record_edit(self, labels: Array | None = None) -> None:
        """Record that the user has edited the labels in place, or has replaced them with `labels`."""
        if labels is not None:
            self._labels = labels
        self.edit_count += 1
        self.invalidate_content_key()

    def invalidate_content_key(self) -> None:
        """Discard the cached `content_key`. A script can write to the array without any event."""
        vars(self).pop("content_key", None)

    def get_labels(self) -> Array:
        """Return the labels, including edits, over the label axes of `data.box`."""
        shape = get_box_shape(self.data.box)
        if self._labels.size != prod(shape):
            raise InputError(f"“{self.name}” has shape {self._labels.shape}, and its image {shape}.")
        return self._labels if self._labels.shape == shape else self._labels.reshape(shape)

    def get_full_labels(self) -> Array:
        """Return the labels of the full image. Raise `InputError` if only part of it has been computed."""
        if self.computed_box != self.request.image.grid.full_box:
            raise InputError(f"“{self.name}” is not complete: apply the operator to the whole image first.")
        return self.get_labels()

    def copy_full_labels(self) -> Array:
        """Return `get_full_labels()` for a worker: a copy if it is a NumPy array, which the user may go on editing."""
        labels = self.get_full_labels()
        return labels.copy() if isinstance(labels, np.ndarray) else labels
