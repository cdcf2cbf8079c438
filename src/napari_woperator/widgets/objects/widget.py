"""The Objects widget."""

from __future__ import annotations

from napari.components import ViewerModel

from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.viewer.snapshot import Snapshot

from ..common.panel import Panel
from .object_form import ObjectForm


class ObjectsWidget(Panel):
    """The dock widget for the object sets of a segmentation, or for the objects of any Labels layer."""

    task_kinds = (TaskKind.OBJECTS, TaskKind.LIVE_OBJECTS, TaskKind.EXAMPLES, TaskKind.TABLE)

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.object_form = ObjectForm(self)
        self.set_body(self.object_form)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update all controls from `snapshot`."""
        self.object_form.show_snapshot(snapshot)
