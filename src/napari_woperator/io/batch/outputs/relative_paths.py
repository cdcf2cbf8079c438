"""Paths relative to the output directory, so that tables and records contain no machine-specific path."""

import os
import re
from collections.abc import Iterable
from pathlib import Path


def make_relative(path: Path, output_directory: Path) -> str:
    """Return `path` relative to `output_directory`, with forward slashes. Both must be absolute."""
    if path.drive.casefold() != output_directory.drive.casefold():  # no relative path leads to another Windows drive
        return path.as_posix()
    relative_path = Path(os.path.relpath(path, output_directory))
    if (output_directory / relative_path).resolve() != path.resolve():  # ".." leaves the target of a symbolic link
        return make_relative(path.resolve(), output_directory.resolve())
    return relative_path.as_posix()


def make_message_relative(message: str, paths: Iterable[Path], output_directory: Path) -> str:
    """Return `message` with each absolute path under an ancestor of `paths` made relative to `output_directory`."""
    directories = {
        directory
        for path in (*paths, output_directory / "_")  # any child, so that the parents include the output directory
        for directory in (*path.parents, *path.resolve().parents)
        if directory != directory.parent
    }
    directories_by_prefix = {}
    for directory in directories:
        prefix = f"{directory}{os.sep}"
        directories_by_prefix[prefix] = directory
        directories_by_prefix[repr(prefix)[1:-1]] = directory  # OSError prints the repr of its file name
    if not directories_by_prefix:
        return message

    def replace_prefix(match: re.Match[str]) -> str:
        relative_path = make_relative(directories_by_prefix[match[0]], output_directory)
        return "" if relative_path == "." else f"{relative_path}/"

    alternatives = "|".join(map(re.escape, sorted(directories_by_prefix, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?:{alternatives})", replace_prefix, message)
