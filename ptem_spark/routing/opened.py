"""A run as programs get it from `open_run`."""

import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pydantic

from ptem_spark.errors import InputError
from ptem_spark.results.run import Run
from ptem_spark.settings import Routing
from ptem_spark.store import store as stores


@dataclass(frozen=True, eq=False)
class OpenRun(Run):
    _held: Run | None = field(default=None, repr=False)
    """It keeps the run from being deleted."""
    _routers: list[Any] = field(default_factory=list, repr=False)
    _lock: Any = field(default_factory=threading.Lock, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenRun, (self.folder, self.record, self.names)

    def route(
        self,
        text: str,
        *,
        tags: str | Iterable[str] = (),
        top: int = 10,
        asker: str | int | None = None,
        exclude: Iterable[str | int] = (),
        only: Iterable[str | int] | None = None,
        active_within: float | None = None,
    ) -> pa.Table:
        """Who should answer a question: `rank`, `user_id`, `score`, `reason` and `display_name`.

        It has no rows if nothing on the site is like the question. Any thread may call it. The
        first call loads the index, and so does the first after `ptem update` or `ptem forget`.

        >>> open_run("out").route("How long does a stout keep?", tags=["storage"], top=3)
        """
        from ptem_spark.routing.router import People, Router, index_version

        try:
            routing = Routing(top=top, active_within=active_within)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{fault['loc'][0]}={fault['input']!r}: {fault['msg']}.") from error

        def ids(given: Iterable[str | int]) -> frozenset[str]:
            return frozenset(map(str, [given] if isinstance(given, str | int) else given))

        people = People(ids(exclude), None if only is None else ids(only))
        tags = tags if isinstance(tags, str) else " ".join(tags or ())
        # scipy tidies a matrix in place when it is first used, so calls take turns.
        with self._lock:
            if self._routers[:1] != [version := index_version(self)]:
                self._routers[:] = version, Router.open(self)
            asker = None if asker is None else str(asker)
            return self._routers[1].route_text(text, tags, asker, routing, people)


def open_run(store: str | os.PathLike[str], run_id: str | None = None) -> OpenRun:
    """A store's latest run, or the one named. Its tables are Arrow, and need no JVM.

    Where the file system has locks, `--keep` spares the run for as long as the object lives.
    """
    run = stores.open_run(store, run_id)
    return OpenRun(run.folder, run.record, run.names, run)
