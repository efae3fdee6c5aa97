"""Advisory locks, which the system frees when their holder dies. Object stores have none."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ptem_spark.files import Location


@contextmanager
def holding(lock: Location, *, wait: bool = True) -> Iterator[bool | None]:
    """Yields True with the lock, False if another holds it, and None where locks do not exist."""
    if not lock.is_local:
        yield None
        return
    Path(lock.parent.uri).mkdir(parents=True, exist_ok=True)
    with open(lock.uri, "ab") as file:
        held: bool | None = True
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        except OSError:
            held = None
        yield held
