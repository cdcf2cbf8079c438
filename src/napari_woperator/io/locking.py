"""Advisory file locks that are optional where the file system has none."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

_UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def hold_lock(path: Path) -> Iterator[None]:
    """Hold the lock file `path`, or run unlocked on a file system that cannot lock, such as NFS without lockd.

    There is no fallback to a soft lock (the existence of a file), which a killed process would never release.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path))
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRNOS:
                raise
        yield
