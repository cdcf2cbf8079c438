"""Deferring an action until the model agrees with the layers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..layers.image_registry import ImageRegistry
from ..model.project import ProjectModel
from ..scheduling.task_runner import Callback, TaskKind, TaskRunner
from ..views.annotation_layers import AnnotationLayers
from ..views.region_layer import RegionTracker

REFRESHING_KINDS = (
    TaskKind.OPEN_OPERATOR,
    TaskKind.TRAIN,
    TaskKind.PREVIEW,
    TaskKind.LIVE_OBJECTS,
    TaskKind.TABLE,
    TaskKind.TRACK,
)
"""Tasks that replace outdated results without any further request."""


class CommandQueue:
    """Runs actions that must not see stale strokes, pixels or results."""

    def __init__(
        self,
        tasks: TaskRunner,
        images: ImageRegistry,
        project: ProjectModel,
        annotation_layers: AnnotationLayers,
        region: RegionTracker,
    ) -> None:
        self._tasks = tasks
        self._images = images
        self._project = project
        self._annotation_layers = annotation_layers
        self._region = region

    def run_after_read(
        self,
        kind: TaskKind,
        title: str,
        action: Callback,
        subject: Hashable = None,
        blocking_kinds: Sequence[TaskKind] = (),
    ) -> None:
        """Call `action` once all layers have been read again and no task of `blocking_kinds` is running.

        Reading is necessary because scripts, and undo on a hidden layer, change arrays without any event.
        """
        self._images.invalidate_images()
        self._project.results.invalidate_content_keys()
        self._region.read_region()
        self._annotation_layers.mark_dirty(self._project.training_images)
        self._tasks.defer_action(kind, title, action, blocking_kinds, subject)

    def run_when_current(self, kind: TaskKind, title: str, action: Callback, subject: Hashable = None) -> None:
        """Call `action` once all layers have been read again and all pending results have arrived."""
        self.run_after_read(kind, title, action, subject, REFRESHING_KINDS)
