"""Crash recovery: unsaved projects, stored in the user's data directory until they are saved or discarded."""

import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import platformdirs
from filelock import FileLock, Timeout

from ...compute import InputError
from .contents import PROJECT_SUFFIX, Project
from .manifest import read_manifest
from .saving import ProjectWriter

_PROJECT_NAME = "unsaved" + PROJECT_SUFFIX
_LOCK_NAME = "lock"


@dataclass(frozen=True)
class UnsavedProject:
    """A recoverable project of a viewer that is no longer running.

    Attributes
    ----------
    directory : Path
        Its recovery directory.
    modification_time : datetime
        The local time of its last write.
    image_names : tuple of str
    """

    directory: Path
    modification_time: datetime
    image_names: tuple[str, ...]


class RecoveryDirectory:
    """The recovery directory of one viewer.

    While its lock is held, `list_unsaved_projects` omits it. The operating system releases the lock when the process
    ends, also after a crash.

    Attributes
    ----------
    path : Path
        The project file in the directory.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / _PROJECT_NAME
        self._lock = FileLock(directory / _LOCK_NAME, timeout=0, thread_local=False)
        self._writer = ProjectWriter(self.path, "recovery")

    @classmethod
    def create(cls) -> Self:
        """Return a directory with a new random name. It is created on disk by the first `write`."""
        return cls(get_recovery_root() / secrets.token_hex(8))

    @classmethod
    def acquire(cls, project: UnsavedProject) -> Self:
        """Lock and return the directory of `project`. Raise InputError if it is locked or has been deleted."""
        recovery = cls(project.directory)
        if recovery.path.exists():
            with suppress(Timeout):
                recovery._lock.acquire()
                return recovery
        raise InputError("Another napari window has restored or discarded these strokes.")

    def write(self, project: Project) -> None:
        """Lock the directory if necessary, and save `project` in it."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._lock.is_locked:
            self._lock.acquire()
        self._writer.write(project)

    def release(self) -> None:
        """Unlock the directory, so that `list_unsaved_projects` includes it."""
        self._lock.release()

    def discard(self) -> None:
        """Delete the directory."""
        self.path.unlink(missing_ok=True)
        self._lock.release()  # Windows cannot delete an open file
        shutil.rmtree(self.path.parent, ignore_errors=True)


def get_recovery_root() -> Path:
    """Return the parent of all recovery directories. The environment variable WOPERATOR_RECOVERY overrides it."""
    override = os.environ.get("WOPERATOR_RECOVERY")
    if override:
        return Path(override)
    return platformdirs.user_data_path("napari-woperator", appauthor=False) / "recovery"


def list_unsaved_projects() -> list[UnsavedProject]:
    """Return the recoverable projects that no running viewer has locked, newest first."""
    projects = []
    for path in get_recovery_root().glob(f"*/{_PROJECT_NAME}"):
        # Another viewer may be using or deleting the project, or a later release may have written it.
        with suppress(InputError, OSError), FileLock(path.with_name(_LOCK_NAME), timeout=0):
            image_names = tuple(record.name for record in read_manifest(path).images)
            projects.append(UnsavedProject(path.parent, datetime.fromtimestamp(path.stat().st_mtime), image_names))
    return sorted(projects, key=lambda project: project.modification_time, reverse=True)
