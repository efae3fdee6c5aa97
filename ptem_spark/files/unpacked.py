"""Folders of unpacked archives. A finished one can serve a later job, and several jobs at once."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from ptem_spark.files.location import Location

DONE = ".done"


def _finished(root: Location) -> list[Location]:
    marks = (child.name for child in root.children() if child.name.endswith(DONE))
    return [root / name.removesuffix(DONE) for name in marks]


def finished(root: Location, key: str, size: int) -> Location | None:
    found = (own for own in _finished(root) if own.name.startswith(key) and own.size() == size)
    return next(found, None)


@contextmanager
def filling(root: Location, key: str) -> Iterator[Location]:
    yield (folder := root / f"{key}-{uuid.uuid4().hex[:8]}")
    (root / f"{folder.name}{DONE}").write(b"", durable=True)


def keep_finished(root: Location, from_size: int = 0) -> None:
    """Deletes the rest. No job may be at work in `root`."""
    kept = {folder.name for folder in _finished(root) if folder.size() >= from_size}
    for child in root.children():
        if child.name.removesuffix(DONE) not in kept:
            child.delete()
    root.delete_if_empty()
