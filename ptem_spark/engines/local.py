"""Shards in this process, stepped by threads over kernels that release the GIL."""

import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from ptem_spark.common.arrays import Arrays
from ptem_spark.engines.base import Program, Results, Shared, Step, Sums, by_job, do_job


class LocalEngine:
    def __init__(
        self, program: Program, threads: int | None = None, shards: list[int] | None = None
    ) -> None:
        self._order = shards or program.groups(1)[0]
        self._shards = {index: program.open_shard(index) for index in self._order}
        self._states = {index: program.state() for index in self._order}
        self._threads = threads or os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._threads, "ptem-shards")

    def run(self, step: Step, /, **shared: Shared) -> Results:
        return Sums.total(self.partial_sums(step, shared))

    def share_out(self, job: Step, count: int, /, **shared: Shared) -> list[Arrays]:
        return by_job(Sums.total(self.partial_sums(job, shared, range(count))), count)

    def partial_sums(
        self, step: Step, shared: dict[str, Shared], jobs: range | None = None
    ) -> list[Sums]:
        """What each thread added up, over the shards or else over some jobs."""
        waiting = deque(self._order if jobs is None else jobs)

        def take_next() -> int | None:
            with suppress(IndexError):
                return waiting.popleft()
            return None

        def work() -> Sums:
            sums = Sums()
            for index in iter(take_next, None):
                if jobs is None:
                    sums.add(index, step(self._shards[index], self._states[index], **shared))
                else:
                    sums.add(index, do_job(step, index, **shared))
            return sums

        helping = [self._pool.submit(work) for _ in range(min(self._threads, len(waiting)) - 1)]
        try:
            return [work(), *(helper.result() for helper in helping)]
        finally:
            waiting.clear()
            wait(helping)

    def close(self) -> None:
        self._pool.shutdown()
