"""A Shapes or Labels layer of the user as the editor of the measurement region."""

from __future__ import annotations

from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes

from ..geometry.regions import RegionLayer
from ..layers.events import LayerChange, ViewerEvents, has_edit_history
from ..model.project import ProjectModel
from ..scheduling.task_runner import TaskRunner

_EDITS = (LayerChange.DATA, LayerChange.PAINT, LayerChange.REMOVED, LayerChange.TRANSFORM)


class RegionTracker:
    """Keeps `project.region` equal to the contents of a layer."""

    def __init__(self, viewer: ViewerModel, events: ViewerEvents, tasks: TaskRunner, project: ProjectModel) -> None:
        self._viewer = viewer
        self._tasks = tasks
        self._project = project
        self._edit_count = 0
        events.layer_changed.connect(self._on_layer_changed)

    def select_layer(self, layer: Shapes | Labels | None, label: int = 0) -> None:
        """Measure only inside the shapes of `layer`, or where it has `label` (any label if 0), or everywhere."""
        self._project.set_region(None if layer is None else RegionLayer.from_layer(layer, label, self._edit_count))

    def read_region(self) -> None:
        """Read the layer again, or clear the region if the layer has been deleted."""
        region = self._project.region
        if region is not None:
            self.select_layer(region.layer if region.layer in self._viewer.layers else None, region.label)

    def _on_layer_changed(self, layer: Layer, change: LayerChange) -> None:
        region = self._project.region
        may_be_undo = change is LayerChange.REFRESH and (self._edit_count > 0 or has_edit_history(layer))
        if region is not None and layer is region.layer and (change in _EDITS or may_be_undo):
            self._edit_count += 1
            self._tasks.schedule_call(self.read_region)
