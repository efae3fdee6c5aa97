"""A copy of a fit's finished stages in the store, from which a killed job resumes.

A running job never reads the copy, and a new one checks all of it first. So other jobs on the
store may change or delete it at any moment, and the worst that follows is a fresh start.
"""

import json
import re
import zlib

from ptem_spark.common.progress import log
from ptem_spark.files.location import Location, undrafted

INDEX, UNFINISHED = "index.json", "unfinished.record"
KEY_LENGTH = 24
OWN_FILE = re.compile(r"[\w-]+(\.record|/state-\d+\.arrow)|index\.json")


def _discard(copy: Location) -> None:
    """Only the files that a checkpoint has, with their unfinished drafts. The index goes last."""
    own = [name for name in copy.files(hidden=True) if OWN_FILE.fullmatch(undrafted(name))]
    copy.delete_files(sorted(own, key=lambda name: name == INDEX))
    copy.delete_if_empty()
    copy.parent.delete_if_empty()


def _is_checkpoint(folder: Location) -> bool:
    if not re.fullmatch(f"[0-9a-f]{{{KEY_LENGTH}}}", folder.name):
        return False
    checksums = (folder / INDEX).json_if_sound()
    return bool(checksums) and all(map(OWN_FILE.fullmatch, checksums))


class Checkpoint:
    def __init__(self, root: Location, key: str, stages: Location) -> None:
        """`key` stands for all that decides the result, so a stale checkpoint is never found."""
        self._root, self._copy, self._stages = root, root / key, stages
        self._checksums: dict[str, int] = {}

    def restore(self) -> bool:
        if not (self._copy / INDEX).exists():
            return False
        try:
            checksums = (self._copy / INDEX).read_json()
            for name, checksum in checksums.items():
                content = (self._copy / name).read()
                if not OWN_FILE.fullmatch(name) or zlib.crc32(content) != checksum:
                    raise ValueError(f"{name} is damaged")
                (self._stages / name).write(content)
        except (OSError, ValueError, TypeError) as error:
            log.warning("Starting afresh, since the checkpoint cannot be read: %s", error)
            self._stages.delete()
            return False
        self._checksums = checksums
        log.info("Resuming from a checkpoint.")
        return True

    def begin(self) -> Location:
        if not (self._copy / INDEX).exists():
            # The index is what proves the folder to be a checkpoint, so it comes first as well.
            self._write(INDEX, json.dumps({UNFINISHED: None}).encode())
        return self._copy

    def update(self, copied: dict[str, int]) -> None:
        current, present = self._stages.files(), set(self.begin().files())
        self._checksums |= copied
        for name in current:
            if name not in self._checksums or name not in present:
                content = (self._stages / name).read()
                self._write(name, content)
                self._checksums[name] = zlib.crc32(content)
        self._write(INDEX, json.dumps({name: self._checksums[name] for name in current}).encode())
        self._copy.delete_files(self._checksums.keys() - set(current))
        self._checksums = {name: self._checksums[name] for name in current}

    def _write(self, name: str, content: bytes) -> None:
        try:
            (self._copy / name).write(content)
        except FileNotFoundError:
            log.debug("Another job removed the checkpoint while it was being written.")

    def discard(self) -> None:
        _discard(self._copy)

    def discard_others(self) -> None:
        for folder in self._root.children():
            if folder != self._copy and _is_checkpoint(folder):
                _discard(folder)
