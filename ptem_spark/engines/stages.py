"""A fit as a sequence of named stages, each of which can be run again from the one before it.

A stage starts from the shards' saved state and ends with a small record for the driver. The
driver's code is a pure function of those records, so to resume it is simply run again from the
top: finished stages return their records at once.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Protocol, TypeVar

import numpy as np

from ptem_spark.common.arrays import Arrays
from ptem_spark.common.progress import log
from ptem_spark.engines.base import Engine, EngineLost, ShardState
from ptem_spark.files.ipc import read_arrays, write_arrays
from ptem_spark.files.location import Location

Record = TypeVar("Record")
MAX_ATTEMPTS = 4


def state_file(folder: Location, shard: int) -> Location:
    return folder / f"state-{shard:05d}.arrow"


def save_state(shard: Any, state: ShardState, *, folder: str) -> Arrays:
    write_arrays(state_file(Location(folder), shard.index), vars(state))
    return {}


def load_state(shard: Any, state: ShardState, *, folder: str) -> Arrays:
    state.keep_only()
    vars(state).update(read_arrays(state_file(Location(folder), shard.index)))
    return {}


STEPS = (save_state, load_state)


class Mirror(Protocol):
    def update(self) -> None:
        """Called whenever the working folder holds a complete checkpoint."""


class Stages:
    def __init__(
        self, open_engine: Callable[[], Engine], folder: Location, mirror: Mirror | None = None
    ) -> None:
        self._open_engine, self._folder, self._mirror = open_engine, folder, mirror
        self._engine: Engine | None = None
        self._loaded: str | None = None

    def state_folder(self, name: str) -> Location:
        return self._folder / name

    def apply(self, work: Callable[[Engine], Record], after: str | None) -> Record:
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

    def run(
        self,
        name: str,
        kind: type[Record],
        work: Callable[[Engine], Record],
        *,
        after: str | None = None,
        changes_state: bool = True,
    ) -> Record:
        """`kind` is a dataclass of arrays and numbers."""
        record_file = self._folder / f"{name}.record"
        if not record_file.exists():

            def work_and_save(engine: Engine) -> Any:
                record = work(engine)
                if changes_state:
                    engine.run(save_state, folder=self.state_folder(name).uri)
                return record

            made = self.apply(work_and_save, after)
            self._loaded = name if changes_state else after
            write_arrays(
                record_file, {f.name: np.asarray(getattr(made, f.name)) for f in fields(made)}
            )
            if self._mirror:
                self._mirror.update()
        saved = read_arrays(record_file)
        return kind(**{key: array if array.ndim else array.item() for key, array in saved.items()})

    def release(self, name: str) -> None:
        """Frees the state of a stage that no later one starts from."""
        self.state_folder(name).delete()

    def close(self) -> None:
        engine, self._engine, self._loaded = self._engine, None, None
        if engine is not None:
            engine.close()
