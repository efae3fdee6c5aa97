"""A copy of a fit's finished stages in the store, from which a killed job resumes.

A running job never reads the copy, and a new one checks all of it first. So other jobs on the
store may change or delete it at any moment, and the worst that follows is a fresh start.
"""

import json
import zlib

from ptem_spark.files import Location
from ptem_spark.progress import log

INDEX = "index.json"


class Checkpoint:
    def __init__(self, root: Location, key: str, stages: Location) -> None:
        """`key` stands for all that decides the result, so a stale checkpoint is never found."""
        self._root, self._copy, self._stages = root, root / key, stages
        self._checksums: dict[str, int] = {}

    def restore(self) -> bool:
        if not (self._copy / INDEX).exists():
            return False
        try:
            checksums = json.loads((self._copy / INDEX).read())
            for name, checksum in checksums.items():
                content = (self._copy / name).read()
                if ".." in name or zlib.crc32(content) != checksum:
                    raise ValueError(f"{name} is damaged")
                (self._stages / name).write(content)
        except (OSError, ValueError) as error:
            log.warning("Starting afresh, since the checkpoint cannot be read: %s", error)
            self._stages.delete()
            return False
        self._checksums = checksums
        log.info("Resuming from a checkpoint.")
        return True

    def update(self) -> None:
        current, copied = self._stages.files(), set(self._copy.files())
        for name in current:
            if name not in self._checksums or name not in copied:
                content = (self._stages / name).read()
                self._write(name, content)
                self._checksums[name] = zlib.crc32(content)
        self._write(INDEX, json.dumps({name: self._checksums[name] for name in current}).encode())
        for name in self._checksums.keys() - set(current):
            (self._copy / name).delete()
            (self._copy / name).parent.delete_if_empty()
            del self._checksums[name]

    def _write(self, name: str, content: bytes) -> None:
        try:
            (self._copy / name).write(content)
        except FileNotFoundError:
            log.debug("Another job removed the checkpoint while it was being written.")

    def discard(self) -> None:
        self._copy.delete()
        self._root.delete_if_empty()
