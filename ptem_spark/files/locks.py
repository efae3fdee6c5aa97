"""Advisory locks, which the system frees when their holder dies.

Object stores have none, and on NFS with `nolock` they hold within one host only.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ptem_spark.files.location import Location


@contextmanager
def _locked(path: Location, open_flags: int, lock_flags: int) -> Iterator[bool | None]:
    """Yields True with the lock, False if another holds it, and None if it cannot be locked."""
    held: bool | None = None
    with ExitStack() as opened:
        try:
            if path.is_local:
                opened.callback(os.close, descriptor := os.open(path.uri, open_flags, 0o666))
                fcntl.flock(descriptor, lock_flags)
                held = True
        except BlockingIOError:
            held = False
        except OSError:
            pass
        yield held


@contextmanager
def holding(lock: Location) -> Iterator[None]:
    """Waits to be the only holder of a file, which is made if it is absent, or of a folder."""
    if lock.is_local:
        Path(lock.parent.uri).mkdir(parents=True, exist_ok=True)
    flags = os.O_RDONLY if lock.is_local and lock.is_folder() else os.O_WRONLY | os.O_CREAT
    with _locked(lock, flags, fcntl.LOCK_EX):
        yield


@contextmanager
def sharing(file: Location) -> Iterator[None]:
    """Marks a file as in use, which needs no right to write it."""
    with _locked(file, os.O_RDONLY, fcntl.LOCK_SH):
        yield


@contextmanager
def unless_in_use(file: Location) -> Iterator[bool]:
    """Yields whether nobody is seen to hold the file. If so, nobody can until the block ends."""
    with _locked(file, os.O_WRONLY, fcntl.LOCK_EX | fcntl.LOCK_NB) as held:
        yield held is not False
