"""The facade over the model, views, controllers and commands of one viewer."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import unwrap
from typing import ClassVar
from weakref import WeakValueDictionary

from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.events import Event
from psygnal import Signal

from napari_woperator import compute
from napari_woperator.compute.runtime import ProgressCallback

from .components import Components
from .controllers.command_queue import REFRESHING_KINDS
from .scheduling.task_runner import Task, TaskKind
from .snapshot import Snapshot, create_snapshot
from .views.window_layer import precompile_shapes


class Session(Components):
    """Trainable segmentation in one viewer. `Session.of(viewer)` returns the instance that its widgets share.

    Methods that take time return immediately. With a widget open, the event loop delivers their results; a script
    calls `wait`.

    Attributes
    ----------
    viewer : ViewerModel
    project : ProjectModel
        The annotations, classes, settings, filters and results.
    brush : Brush
        Selects the image and class to paint, and edits the classes.
    """

    changed = Signal(Snapshot)
    """Emitted after each update, with the state to display."""
    _sessions: ClassVar[WeakValueDictionary[int, Session]] = WeakValueDictionary()

    @classmethod
    def of(cls, viewer: ViewerModel) -> Session:
        """Return the session of `viewer`, creating it on the first call."""
        viewer = unwrap(viewer)
        session = cls._sessions.get(id(viewer))
        if session is None:
            session = cls(viewer)
            cls._sessions[id(viewer)] = session
        return session

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self._update_loop.finished.connect(self._emit_changed)
        viewer.mouse_drag_callbacks.append(self._on_mouse_press)  # This reference also keeps the session alive.

    @property
    def operator(self) -> compute.Operator | None:
        """The latest operator, with the names and colours of its classes. See `is_outdated`."""
        return self.project.operator

    @property
    def is_outdated(self) -> bool:
        """Whether the strokes, images or settings differ from those that `operator` was trained on."""
        return self.project.is_outdated

    @property
    def message(self) -> str:
        """The latest status message."""
        return self.status.message

    @property
    def error(self) -> Exception | None:
        """The error that `message` describes, if any."""
        return self.status.error

    def start_painting(self) -> None:
        """Activate images as they are added, train live, and from now on autosave."""
        self.auto_selection.is_enabled = True
        self.navigation.detaches_images = True
        self.autosave.is_enabled = True
        self.autosave.refresh_recoverable_projects()
        self.tasks.start(TaskKind.PRECOMPILE, "Preparing (the first time takes a while)", _precompile_all)
        self.set_live(True)
        self.tasks.schedule_call(self.auto_selection.select_image)

    def stop_painting(self) -> None:
        """Revert `start_painting`, except that autosave continues."""
        self.auto_selection.is_enabled = False
        self.navigation.detaches_images = False
        self.trainer.is_live = False

    def set_live(self, live: bool) -> None:
        """Set whether every change to the strokes, images or settings starts training."""
        self.trainer.is_live = live
        self._allow_retry()

    def train(self) -> None:
        """Train on the strokes of all open images, and display the result on the active one."""
        self.restore_deleted_results()
        self._queue.run_after_read(TaskKind.TRAIN, self.trainer.title, self.trainer.start_training)

    def estimate_accuracy(self) -> None:
        """Estimate the accuracy on held-out strokes, which is then in `accuracy.evaluation`."""
        self._queue.run_after_read(TaskKind.ACCURACY, self.accuracy.title, self.accuracy.start_estimate)

    def apply(self, layers: Image | Sequence[Image], axes: str | None = None) -> None:
        """Segment all of an image, however large, into its segmentation layer.

        Parameters
        ----------
        layers : Image or sequence of Image
            One layer, or the channels of one image.
        axes : str, optional
            The axes of the layers, such as "TYX".
        """
        self.segmenter.segment_image(layers, axes)

    def show_map(self, kind: str, visible: bool = True) -> None:
        """Add or remove the "uncertainty" layer, or the "probability" layer of the class being painted."""
        self.preview.show_map(kind, visible)

    def restore_deleted_results(self) -> None:
        """Compute results again whose layers the user has deleted, or whose tasks failed or were cancelled."""
        self.project.results.discard_dismissed()
        self._allow_retry()

    def schedule_update(self) -> None:
        """Emit `changed` after the current event."""
        self._update_loop.schedule_update()

    def cancel(self, *tasks: Task) -> None:
        """Cancel `tasks`, or by default all that the user can see, which excludes saving."""
        self.tasks.cancel(*(tasks or self.tasks.list_visible_tasks()))

    def wait(self, timeout: float | None = None) -> None:
        """Block until all tasks have finished and their results are displayed.

        Parameters
        ----------
        timeout : float, optional
            The maximum time to wait, in seconds. By default there is no limit.

        Raises
        ------
        TimeoutError
            If `timeout` expires. The tasks continue, and `wait` can be called again.
        """
        self.tasks.wait(timeout)

    def close(self) -> None:
        """Finish saving, and leave unsaved strokes for recovery. Call this when the viewer is closed."""
        if self._update_loop.is_closing:
            return
        self._update_loop.is_closing = True
        self.stop_painting()
        self.cancel()
        self.tasks.cancel_kinds(TaskKind.WINDOW)
        self._queue.run_after_read(TaskKind.AUTOSAVE, "", self.autosave.close, blocking_kinds=[TaskKind.SAVE])
        self.wait()

    def _allow_retry(self) -> None:
        self._derived_results.allow_retry(*REFRESHING_KINDS, TaskKind.WINDOW)
        self.schedule_update()

    def _on_mouse_press(self, _viewer: ViewerModel, event: Event) -> None:
        self.navigation.move_patch_to_cursor(event.position)

    def _emit_changed(self) -> None:
        if len(self.changed):
            self.changed.emit(create_snapshot(self))


def _precompile_all(_progress: ProgressCallback) -> None:
    """Compile the kernels and napari's triangulation while the user is still looking at the image."""
    compute.warm_up_kernels()
    precompile_shapes()
