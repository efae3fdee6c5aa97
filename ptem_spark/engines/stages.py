"""A fit as a sequence of named stages, each of which can be run again from the one before it.

A stage starts from the shards' saved state and ends with a small record for the driver. The
driver's code is a pure function of those records, so to resume it is simply run again from the
top: finished stages return their records at once.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import Any, Protocol

import numpy as np

from ptem_spark.common.arrays import Arrays
from ptem_spark.common.progress import log
from ptem_spark.engines.base import Engine, EngineLost, ShardState
from ptem_spark.files.ipc import arrays_as_file, read_arrays, write_arrays
from ptem_spark.files.location import Location

MAX_ATTEMPTS = 4


def state_file(folder: Location, shard: int) -> Location:
    return folder / f"state-{shard:05d}.arrow"


def save_state(shard: Any, state: ShardState, *, folder: str, copy: str) -> Arrays:
    """Also into the folder `copy`, if there is one. Returns the file's checksum under its name."""
    file, content = state_file(Location(folder), shard.index), arrays_as_file(vars(state))
    file.write(content)
    if copy:
        # Another job may be removing it, and the mirror then copies what is missing.
        with suppress(FileNotFoundError):
            (Location(copy) / file.name).write(content)
    return {file.name: np.array(zlib.crc32(content))}


def load_state(shard: Any, state: ShardState, *, folder: str) -> Arrays:
    state.keep_only()
    vars(state).update(read_arrays(state_file(Location(folder), shard.index)))
    return {}


STEPS = (save_state, load_state)


def arrays_of(record: Any) -> Arrays:
    return {field.name: np.asarray(getattr(record, field.name)) for field in fields(record)}


def record_of[Record](arrays: Arrays, kind: type[Record]) -> Record:
    return kind(**{name: array if array.ndim else array.item() for name, array in arrays.items()})


class Mirror(Protocol):
    def begin(self) -> Location:
        """The folder of the copy, ready for the shards to write their own state into."""

    def update(self, copied: dict[str, int]) -> None:
        """The working folder holds a complete checkpoint. The shards `copied` these, with checksums."""


class Stages:
    def __init__(
        self, open_engine: Callable[[], Engine], folder: Location, mirror: Mirror | None = None
    ) -> None:
        self._open_engine, self._folder, self._mirror = open_engine, folder, mirror
        self._engine: Engine | None = None
        self._loaded: str | None = None

    def state_folder(self, name: str) -> Location:
        return self._folder / name

    def apply[Record](self, work: Callable[[Engine], Record], after: str | None) -> Record:
        """Runs `work` on the state that the stage `after` saved, again if the engine is lost."""
        attempt = 1
        while True:
            try:
                self._engine = self._engine or self._open_engine()
                if after is not None and after != self._loaded:
                    self._engine.run(load_state, folder=self.state_folder(after).uri)
                self._loaded = None
                return work(self._engine)
            except EngineLost as error:
                self.close()
                if attempt == MAX_ATTEMPTS:
                    raise
                attempt += 1
                log.warning("%s Going back to the last checkpoint.", error)

    def run[Record](
        self,
        name: str,
        kind: type[Record],
        work: Callable[[Engine], Record],
        *,
        after: str | None = None,
        changes_state: bool = True,
    ) -> Record:
        """`kind` is a dataclass of arrays and numbers."""
        if not self._record_file(name).exists():

            def work_and_save(engine: Engine) -> tuple[Record, Arrays]:
                record, folder = work(engine), self.state_folder(name).uri
                if not changes_state:
                    return record, {}
                copy = (self._mirror.begin() / name).uri if self._mirror else ""
                return record, engine.run(save_state, folder=folder, copy=copy)

            made, checksums = self.apply(work_and_save, after)
            self._loaded = name if changes_state else after
            self._keep(
                {name: arrays_of(made)}, {f"{name}/{f}": int(c) for f, c in checksums.items()}
            )
        return self._record(name, kind)

    def run_side_by_side[Record](
        self,
        names: list[str],
        kind: type[Record],
        work: Callable[[Engine, list[int]], list[Arrays]],
    ) -> list[Record]:
        """Stages that need no shard's state. `work` gets the places of those that are still to do."""
        if places := [at for at, name in enumerate(names) if not self._record_file(name).exists()]:
            made = self.apply(lambda engine: work(engine, places), None)
            self._keep({names[at]: record for at, record in zip(places, made, strict=True)}, {})
        return [self._record(name, kind) for name in names]

    def _record_file(self, name: str) -> Location:
        return self._folder / f"{name}.record"

    def _keep(self, records: dict[str, Arrays], copied: dict[str, int]) -> None:
        for name, record in records.items():
            write_arrays(self._record_file(name), record)
        if self._mirror:
            self._mirror.update(copied)

    def _record[Record](self, name: str, kind: type[Record]) -> Record:
        return record_of(read_arrays(self._record_file(name)), kind)

    def release(self, name: str) -> None:
        """Frees the state of a stage that no later one starts from."""
        self.state_folder(name).delete()

    def close(self) -> None:
        engine, self._engine, self._loaded = self._engine, None, None
        if engine is not None:
            engine.close()
