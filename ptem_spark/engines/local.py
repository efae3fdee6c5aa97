"""Shards in this process, stepped by threads over kernels that release the GIL."""

import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from ptem_spark.common.arrays import Arrays
from ptem_spark.engines.base import Program, Shared, Step, Sums


class LocalEngine:
    def __init__(
        self, program: Program, threads: int | None = None, shards: list[int] | None = None
    ) -> None:
        self._order = shards or program.groups(1)[0]
        self._shards = {index: program.open_shard(index) for index in self._order}
        self._states = {index: program.state() for index in self._order}
        self._helpers = min(threads or os.cpu_count() or 1, len(self._order)) - 1
        self._pool = ThreadPoolExecutor(max(self._helpers, 1), "ptem-shards")

    def run(self, step: Step, /, **shared: Shared) -> Arrays:
        return Sums.total(self.partial_sums(step, shared))

    def partial_sums(self, step: Step, shared: dict[str, Shared]) -> list[Sums]:
        """What each thread added up."""
        waiting = deque(self._order)

        def take_next() -> int | None:
            with suppress(IndexError):
                return waiting.popleft()
            return None

        def work() -> Sums:
            sums = Sums()
            for index in iter(take_next, None):
                sums.add(index, step(self._shards[index], self._states[index], **shared))
            return sums

        helping = [self._pool.submit(work) for _ in range(self._helpers)]
        try:
            return [work(), *(helper.result() for helper in helping)]
        finally:
            waiting.clear()
            wait(helping)

    def close(self) -> None:
        self._pool.shutdown()
