"""Writing unsaved strokes to a recovery directory."""

from __future__ import annotations

import time
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

from napari_woperator.compute.runtime import ProgressCallback
from napari_woperator.io.project.recovery import RecoveryDirectory, UnsavedProject, list_unsaved_projects

from ..model.project import ProjectModel
from ..model.requests import SaveRequest
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner

_MAX_DELAY_SECONDS = 1.0
"""The maximum time that autosave waits for running TRAIN and PREVIEW tasks."""
_POLL_INTERVAL_SECONDS = 0.03


@dataclass(frozen=True)
class _AutosaveKey:
    """If `request` is empty, the recovery copy in `directory` is to be deleted."""

    directory: RecoveryDirectory
    request: SaveRequest


class Autosave(DerivedResult[_AutosaveKey, None]):
    """Keeps a recovery copy of the project while it has unsaved changes, and deletes the copy once it has none.

    Attributes
    ----------
    is_enabled : bool
        Whether to create a recovery copy. One that exists is kept current in any case.
    is_forced : bool
        Whether a copy is required regardless of `is_enabled`, because the project is about to be closed.
    recoverable_projects : list of UnsavedProject
        The copies that no running viewer owns.
    """

    def __init__(self, tasks: TaskRunner, project: ProjectModel) -> None:
        super().__init__(tasks, TaskKind.AUTOSAVE)
        self._project = project
        self.is_enabled = False
        self.is_forced = False
        self.recoverable_projects: list[UnsavedProject] = []
        self._directory = RecoveryDirectory.create()
        self._stored_key: _AutosaveKey | None = None
        self._deadline: float | None = None

    def adopt_directory(self, directory: RecoveryDirectory) -> None:
        """Continue writing to `directory`, from which the current project has just been restored."""
        self._directory = directory

    def release_directory(self) -> None:
        """Write any outstanding changes, make the copy available for recovery, and begin a new directory."""
        key = self._create_key()
        needs_write = self.is_enabled and not self.is_stored(key)

        def write_and_release(_progress: ProgressCallback) -> None:
            try:
                if needs_write:
                    _write_copy(key)
            finally:
                key.directory.release()

        self._tasks.start(TaskKind.AUTOSAVE, "", write_and_release, subject=key.directory)
        self._directory = RecoveryDirectory.create()
        self.refresh_recoverable_projects()

    def refresh_recoverable_projects(self) -> None:
        """Update `recoverable_projects` in the background, after any running autosave."""

        def store_projects(projects: list[UnsavedProject]) -> None:
            self.recoverable_projects = projects

        def start_listing() -> None:
            self._tasks.start(TaskKind.LIST_UNSAVED, "", lambda _progress: list_unsaved_projects(), store_projects)

        self._tasks.defer_action(TaskKind.LIST_UNSAVED, "", start_listing, blocking_kinds=[TaskKind.AUTOSAVE])

    def close(self) -> None:
        """Release the directory and stop autosaving."""
        self.release_directory()
        self.is_enabled = False

    def get_keys(self) -> list[_AutosaveKey]:
        if self.is_enabled or self.is_forced or self._directory.path.exists():
            return [self._create_key()]
        return []

    def get_subject(self, key: _AutosaveKey) -> Hashable:
        return key.directory

    def is_stored(self, key: _AutosaveKey) -> bool:
        return key == self._stored_key

    def should_start(self, key: _AutosaveKey) -> bool:
        return True  # After `allow_retry` even a stored copy is written again, in case it has been deleted.

    def create_computation(self, key: _AutosaveKey) -> Computation[None]:
        self._stored_key = None  # Even a task that is cancelled may overwrite the copy.
        if self._deadline is None:
            self._deadline = time.monotonic() + _MAX_DELAY_SECONDS
        return partial(self._write_after_delay, key, self._deadline)

    def store_value(self, key: _AutosaveKey, value: None) -> None:
        self._stored_key = key

    def _create_key(self) -> _AutosaveKey:
        project = self._project
        request = project.save_request.drop_unannotated_images() if project.is_unsaved else SaveRequest()
        return _AutosaveKey(self._directory, request)

    def _write_after_delay(self, key: _AutosaveKey, deadline: float, progress: ProgressCallback) -> None:
        """Let the result of a stroke appear first. The deadline survives cancellation, so painting cannot extend it."""
        while self._tasks.is_running(TaskKind.TRAIN, TaskKind.PREVIEW) and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)
            progress(0)
        self._deadline = None
        _write_copy(key)


def _write_copy(key: _AutosaveKey) -> None:
    try:
        if key.request.is_empty:
            key.directory.discard()
        else:
            key.directory.write(key.request.create_project())
    except OSError as error:
        raise OSError(f"The strokes could not be saved automatically: {error}") from error
