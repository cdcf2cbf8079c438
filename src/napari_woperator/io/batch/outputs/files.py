"""Identifying and deleting the files that a batch wrote, while preserving those that the user edited."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ....compute.serialisation import write_atomically
from ...outlines.suffixes import is_outline_file
from ...temporary_directory import create_temporary_directory
from ...writing import read_provenance_hash
from .layout import CHECKSUM_SUFFIX, PROVENANCE_SUFFIX, find_backup_path, get_sidecar_path


def read_output_hash(path: Path) -> str:
    """Return the provenance hash of a raster or outline file, or "" if it is missing or no batch wrote it."""
    if not path.exists():
        return ""
    if is_outline_file(path):  # outline formats have no field for the hash
        return _read_sidecar(path, PROVENANCE_SUFFIX)
    return read_provenance_hash(path)


@contextmanager
def track_outline_file(path: Path, provenance_hash: str, report: Callable[[list[str]], object]) -> Iterator[None]:
    """Maintain the sidecar files of the outlines that the `with` block writes to `path`.

    Parameters
    ----------
    path : Path
    provenance_hash : str
        Stored before the block runs, so that a killed run leaves no outlines that appear to be the user's.
    report : callable
        Called with the messages about an edited file at `path`, which is renamed instead of being replaced.
    """
    if read_output_hash(path) != provenance_hash:
        report(delete_output(path))
    elif has_checksum(path):
        report(rename_if_edited(path))
    sidecar_path = get_sidecar_path(path, PROVENANCE_SUFFIX)
    sidecar_path.parent.mkdir(exist_ok=True)
    with write_atomically(sidecar_path) as temporary_path:
        temporary_path.write_text(provenance_hash)
    yield
    save_checksum(path)


def save_checksum(path: Path) -> None:
    """Store the checksum with which `rename_if_edited` compares the table, report or outlines at `path`."""
    checksum_path = get_sidecar_path(path, CHECKSUM_SUFFIX)
    checksum_path.parent.mkdir(exist_ok=True)
    checksum_path.write_text(_compute_checksum(path))


def has_checksum(path: Path) -> bool:
    """Return whether `save_checksum` has been called for `path`."""
    return get_sidecar_path(path, CHECKSUM_SUFFIX).exists()


def rename_if_edited(path: Path) -> list[str]:
    """Rename `path` to a backup name unless it matches its stored checksum. Return a message if it was renamed."""
    if not path.exists():
        return []
    if has_checksum(path) and _read_sidecar(path, CHECKSUM_SUFFIX) == _compute_checksum(path):
        return []
    backup_path = path.rename(find_backup_path(path))
    return [f"{path.name} had been edited or replaced, and was renamed to {backup_path.name}."]


def delete_output(path: Path) -> list[str]:
    """Delete an output and its sidecar files. An edited output is renamed instead, and a message is returned."""
    messages = rename_if_edited(path) if has_checksum(path) else []
    if path.is_dir():
        # The store is moved first, since a partly deleted one would be read as zeros.
        with create_temporary_directory(path) as temporary_directory:
            shutil.move(path, temporary_directory.path / "old")
    else:
        path.unlink(missing_ok=True)
    for suffix in (PROVENANCE_SUFFIX, CHECKSUM_SUFFIX):
        get_sidecar_path(path, suffix).unlink(missing_ok=True)
    return messages


def _read_sidecar(path: Path, suffix: str) -> str:
    """Return the hash in a sidecar file of `path`, or "" if it is missing. Corrupt content matches no hash."""
    try:
        return get_sidecar_path(path, suffix).read_text("ascii", errors="replace")
    except FileNotFoundError:
        return ""


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
