"""Atomic replacement of files."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and rename that file to `path` when the context exits.

    If the context raises an exception, the temporary file is deleted and `path` is unchanged.
    """
    final_path = Path(path)
    temporary_path = final_path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(final_path)
    finally:
        temporary_path.unlink(missing_ok=True)
