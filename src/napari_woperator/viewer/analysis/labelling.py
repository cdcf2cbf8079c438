"""Defining the kinds of an object set: by clicking objects of each kind, or by a threshold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Points
from napari.utils.events import Event

from napari_woperator.compute import ClassTable, InputError, ThresholdClassifier
from napari_woperator.compute.data import Index
from napari_woperator.io.project.object_kinds import ObjectClick, ObjectKinds

from ..commands.object_finding import ObjectFinder
from ..layers.events import wait_for_click
from ..model.project import ProjectModel
from ..model.results import ObjectTable, Result, ResultKind
from ..scheduling.task_runner import TaskRunner
from ..views.annotation_layers import AnnotationLayers
from ..views.result_layers import ResultLayers
from .classification import list_clicks_on_image

_POINT_SIZE = 7
"""In pixels of the image."""


class KindLabeller:
    """The commands that change `project.object_settings.kinds`. Available as `Session.kind_labeller`.

    Attributes
    ----------
    kind_id : int or None
        The kind that a click on the canvas assigns.
    layer : Points or None
        While a kind is selected, the layer that displays the clicks on the image and receives new ones.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        tasks: TaskRunner,
        project: ProjectModel,
        annotation_layers: AnnotationLayers,
        result_layers: ResultLayers,
        object_finder: ObjectFinder,
    ) -> None:
        self._viewer = viewer
        self._tasks = tasks
        self._project = project
        self._annotation_layers = annotation_layers
        self._result_layers = result_layers
        self._object_finder = object_finder
        self.kind_id: int | None = None
        self.layer: Points | None = None
        self._objects: Result | None = None
        self._hidden_strokes_layer: Labels | None = None
        self._displayed_clicks: tuple[ObjectClick, ...] | None = None

    def get_kinds(self, name: str) -> ObjectKinds:
        """Return the kinds of the set `name`, which by default are two without clicks."""
        return self._project.object_settings.kinds.get(name) or ObjectKinds()

    def add_kind(self, name: str) -> None:
        """Add a kind to the set `name`."""
        names = self.get_kinds(name).names
        kind_id = max(names, default=0) + 1
        self._update_kinds(name, names=names | {kind_id: f"kind {kind_id}"})

    def rename_kind(self, name: str, kind_id: int, kind_name: str) -> None:
        """Give the kind `kind_id` of the set `name` the name `kind_name`."""
        names = self.get_kinds(name).names | {kind_id: kind_name.strip()}
        if not names[kind_id] or list(names.values()).count(names[kind_id]) > 1:
            raise InputError(f"The name of a kind must be unique and not empty, got {kind_name!r}.")
        self._update_kinds(name, names=names)

    def remove_kind(self, name: str, kind_id: int) -> None:
        """Remove the kind `kind_id` and its clicks from the set `name`."""
        kinds = self.get_kinds(name)
        names = {other_id: kind_name for other_id, kind_name in kinds.names.items() if other_id != kind_id}
        clicks = tuple(click for click in kinds.clicks if click.kind_id != kind_id)
        self._update_kinds(name, names=names, clicks=clicks, classifier=kinds.threshold)

    def set_threshold(self, layer: Labels, column: str | None, threshold: float | None = None) -> None:
        """Classify the set of the objects `layer` by `column`, or by its clicks again if that is None.

        By default, Otsu's method chooses the `threshold` from the table of `layer`.
        """
        objects, table = self._require_table(layer)
        classifier = None if column is None else ThresholdClassifier.from_table(table.columns, column, threshold)
        self.clear_selection()
        self._update_kinds(_get_set_name(objects), classifier=classifier)

    def select_kind(self, layer: Labels, kind_id: int) -> None:
        """Let clicks on the canvas assign `kind_id` to the objects of `layer`."""
        objects = self._result_layers.require_current(layer, ResultKind.OBJECTS)
        if objects is not self._objects:
            self.clear_selection()
            self._add_points_layer(objects)
            self._hide_strokes(objects)
        self.kind_id = kind_id
        for other in self._project.results.list_results(ResultKind.OBJECTS, image_layer=objects.key.image_layer):
            self._result_layers.get_layer(other).visible = other is objects
        self._update_kinds(_get_set_name(objects))  # This starts computing the features before the first click.

    def clear_selection(self) -> None:
        """Stop receiving clicks."""
        layer = self.layer
        self.layer = None
        self.kind_id = None
        self._objects = None
        self._displayed_clicks = None
        if self._hidden_strokes_layer is not None:
            self._hidden_strokes_layer.visible = True
            self._hidden_strokes_layer = None
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)
        self._project.notify_changed()

    def label_object(self, objects: Result, index: Index, kind_id: int) -> None:
        """Assign `kind_id` to the object at the pixel `index`, or remove its click if it already has that kind."""
        labels: Any = objects.get_full_labels()
        object_id = int(labels[index])
        if not object_id:
            raise InputError("There is no object there.")
        name = _get_set_name(objects)
        image = self._project.results.get_current_image(objects)
        all_clicks = self.get_kinds(name).clicks
        replaced_clicks = [
            click for click in list_clicks_on_image(all_clicks, image) if int(labels[click.index]) == object_id
        ]
        clicks = [click for click in all_clicks if click not in replaced_clicks]
        if {click.kind_id for click in replaced_clicks} != {kind_id}:
            clicks.append(ObjectClick(image_digest=image.channel_first_digest, index=index, kind_id=kind_id))
        self._update_kinds(name, clicks=tuple(clicks), classifier=None)

    def show_most_uncertain(self, layer: Labels) -> None:
        """Centre the view on the object of `layer` that has no click and the lowest `kind_probability`."""
        objects, table = self._require_table(layer)
        if "kind_probability" not in table.columns:
            raise InputError("Click objects of at least two kinds first.")
        labels: Any = objects.get_full_labels()
        clicks = list_clicks_on_image(self.get_kinds(_get_set_name(objects)).clicks, table.request.image)
        clicked_ids = [int(labels[click.index]) for click in clicks]
        rows = np.flatnonzero(~np.isin(table.columns["object"], clicked_ids))
        if not len(rows):
            raise InputError("Every object of this image has been clicked.")
        self._object_finder.show_object(layer, rows[table.columns["kind_probability"][rows].argmin()])

    def update(self) -> None:
        """Clear the selection if another layer is active or the kind is gone. Otherwise display the current clicks."""
        objects = self._objects
        layer = self.layer
        if objects is None or layer is None:
            return
        kinds = self.get_kinds(_get_set_name(objects))
        is_open = objects in self._project.results.list_results(ResultKind.OBJECTS)
        if self._viewer.layers.selection.active is not layer or not is_open or self.kind_id not in kinds.names:
            self.clear_selection()
        elif kinds.clicks != self._displayed_clicks:
            self._displayed_clicks = kinds.clicks
            image = self._project.results.get_current_image(objects)
            clicks = list_clicks_on_image(kinds.clicks, image)
            indices = np.reshape([click.index for click in clicks], (-1, len(image.grid.shape)))
            colours = ClassTable.from_ids([click.kind_id for click in clicks], colours=kinds.colours).colours
            layer.data = image.grid.insert_channel_entry(indices, 0)
            layer.selected_data = set()
            if clicks:
                layer.face_color = [colours[click.kind_id] for click in clicks]

    def _hide_strokes(self, objects: Result) -> None:
        """Hide the strokes on the image of `objects`, because their colours could be mistaken for kinds."""
        training_image = self._project.find_open_image(objects.key.image_layer)
        strokes_layer = self._annotation_layers.get_layer(training_image) if training_image else None
        if strokes_layer is not None and strokes_layer.visible:
            strokes_layer.visible = False
            self._hidden_strokes_layer = strokes_layer

    def _add_points_layer(self, objects: Result) -> None:
        grid = objects.request.image.grid
        transform = grid.get_layer_transform([0] * len(grid.shape))
        name = f"{objects.name} clicks"
        layer = Points(ndim=len(transform["scale"]), name=name, size=_POINT_SIZE, border_color="white", **transform)
        layer.mouse_drag_callbacks.append(self._on_mouse_press)
        self._viewer.add_layer(layer)
        layer.editable = False
        self.layer = layer
        self._objects = objects

    def _on_mouse_press(self, _layer: Points, event: Event) -> Iterator[None]:
        position: Sequence[float] = event.position
        is_click = yield from wait_for_click(event)
        if not is_click or self._objects is None or self.kind_id is None:
            return
        with self._tasks.report_errors():
            if self._viewer.dims.ndisplay != 2:
                raise InputError("Objects are clicked in the 2D view, where a click has a slice.")
            index = self._objects.request.image.grid.find_pixel_index(position)
            if index is not None:
                self.label_object(self._objects, index, self.kind_id)

    def _update_kinds(self, name: str, **fields: Any) -> None:
        self._project.set_object_settings(self._project.object_settings.with_kinds(name, **fields))

    def _require_table(self, layer: Labels) -> tuple[Result, ObjectTable]:
        objects = self._result_layers.require_current(layer, ResultKind.OBJECTS)
        if objects.table is None:
            raise InputError(f"“{layer.name}” has not been measured yet.")
        return objects, objects.table


def _get_set_name(objects: Result) -> str:
    assert objects.key.name is not None
    return objects.key.name
