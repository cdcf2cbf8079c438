"""Content hashes of input files, and detection of changes while they are read."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Self

_READ_BYTES = 2**22


@dataclass(frozen=True)
class Fingerprint:
    """The content and the file-system state of an input's files at one time."""

    paths: tuple[Path, ...]
    """Files, or directories such as zarr stores."""
    content_hash: str
    """Covers every byte. Sizes and times would not do: cameras write files of equal size, and copies keep times."""
    _stat_hash: str

    @classmethod
    def from_paths(
        cls, paths: Sequence[Path], check_cancelled: Callable[[], object] | None = None, run_token: str | None = None
    ) -> Self:
        """Hash the files `paths`.

        Parameters
        ----------
        paths : sequence of Path
        check_cancelled : callable, optional
            Called between reads. It may raise to cancel.
        run_token : str, optional
            Calls with the same token reuse the hash of unchanged files, so a file is hashed once for all its scenes.
        """
        paths = tuple(paths)
        for path in paths:
            if not path.exists():
                raise FileNotFoundError(f"{path} does not exist")
        stat_hash = _hash_file_stats(paths)
        entry = _get_cache_entry(run_token, paths, stat_hash) if run_token else _CacheEntry()
        with entry.lock:
            if not entry.content_hash:
                entry.content_hash = _hash_contents(paths, check_cancelled)
        return cls(paths, entry.content_hash, stat_hash)

    def require_unchanged(self) -> None:
        """Raise `OSError` if the files have changed. Reading a moved or rewritten store gives wrong pixels silently."""
        if not all(map(Path.exists, self.paths)) or _hash_file_stats(self.paths) != self._stat_hash:
            raise OSError(f"{self.paths[0]} was moved or changed while it was being read, so it has no result.")


@dataclass
class _CacheEntry:
    content_hash: str = ""
    lock: Lock = field(default_factory=Lock)


@lru_cache(1024)
def _get_cache_entry(run_token: str, paths: tuple[Path, ...], stat_hash: str) -> _CacheEntry:
    """Return the entry that all calls with these arguments share."""
    return _CacheEntry()


def _hash_contents(paths: Sequence[Path], check_cancelled: Callable[[], object] | None) -> str:
    """Hash the relative name, size and bytes of each file. Projects and batches store this, so it must not change."""
    digest = hashlib.sha256()
    for root in paths:
        for path in _iter_files(root):
            digest.update(ascii((path.relative_to(root).as_posix(), path.stat().st_size)).encode())
            with path.open("rb") as file:
                while block := file.read(_READ_BYTES):
                    if check_cancelled is not None:
                        check_cancelled()
                    digest.update(block)
    return digest.hexdigest()


def _hash_file_stats(paths: Sequence[Path]) -> str:
    """Hash the inode, size and times of each file. Any write changes this, as does moving a path away and back."""
    digest = hashlib.sha256()
    for root in paths:
        for path in (root, *_iter_files(root)):
            stat = path.stat()
            digest.update(ascii((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return digest.hexdigest()


def _iter_files(root: Path) -> Iterator[Path]:
    """Yield `root` if it is a file, and otherwise the files below it in a fixed order."""
    if not root.is_dir():
        yield root
    for directory, subdirectory_names, file_names in os.walk(root, followlinks=True):
        subdirectory_names.sort()
        for name in sorted(file_names):
            # File managers create hidden files, which are ignored. zarr's metadata files start with ".z".
            if not name.startswith(".") or name.startswith(".z"):
                yield Path(directory, name)
