"""A hidden, locked directory in which one run builds one result, isolated from other runs that build the same."""

import glob
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from .locking import hold_lock

_LOCK_FILE_NAME = "lock"
_MARKER_FILE_NAME = "owner"
"""Exists until another run starts to delete the directory."""


@dataclass(frozen=True)
class LockedDirectory:
    """A temporary directory whose lock this process holds."""

    path: Path

    def require_intact(self) -> None:
        """Raise `OSError` if another run has deleted any of the directory.

        On some file systems locks do not extend to other machines, and zarr would read deleted chunks as zeros.
        """
        if not (self.path / _MARKER_FILE_NAME).exists():
            raise OSError(f"Another run deleted {self.path.name} while this one was writing to it.")


@contextmanager
def create_temporary_directory(path: Path) -> Iterator[LockedDirectory]:
    """Create and lock a directory beside the output `path`, and delete it on exit.

    Directories that killed runs left behind for the same `path` are deleted first.
    """
    _delete_stale_directories(path)
    directory = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    directory.mkdir()
    try:
        with hold_lock(directory / _LOCK_FILE_NAME):
            (directory / _MARKER_FILE_NAME).touch()
            yield LockedDirectory(directory)
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _delete_stale_directories(path: Path) -> None:
    for directory in path.parent.glob(f".{glob.escape(path.name)}.????????.partial"):
        with suppress(OSError):  # it is locked, locks are unavailable, or a third run deleted it first
            with FileLock(directory / _LOCK_FILE_NAME, timeout=0):
                (directory / _MARKER_FILE_NAME).unlink(missing_ok=True)
            shutil.rmtree(directory)
