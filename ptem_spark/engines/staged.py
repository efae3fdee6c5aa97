"""One ordinary Spark job a step, for clusters whose executors come and go.

Each shard's state is a file in scratch, a new one for every step that changes it. So a job has no
lineage and no shuffle, a retried task finds its input untouched, and a lost executor loses nothing.
Shared counts and large results are files too, which spares the driver's JVM and its limits.
"""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import pyarrow as pa
from pyspark.sql import SparkSession

from ptem_spark.common.arrays import Arrays
from ptem_spark.engines import messages
from ptem_spark.engines.base import Program, Results, Shared, Step, Sums, by_job, do_job
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.engines.executors import TASK_FAILURES, explain_failure
from ptem_spark.files.ipc import read_arrays, write_arrays
from ptem_spark.files.location import Location
from ptem_spark.spark.cluster import count_cores
from ptem_spark.spark.tasks import run_tasks

VERSIONS_KEPT = 2
LONGEST_LOG = 16
"""A worker that is new reads a whole log, so one is begun afresh after this many entries."""
LARGEST_COLLECTED = 2**16
SUMS_AT_ONCE = 8


class _Replay:
    def __init__(self) -> None:
        self.reader, self.entries, self.counts = messages.CommandReader(), 0, dict[str, Shared]()


@lru_cache(maxsize=1)
def _replay_of(folder: Location) -> _Replay:
    return _Replay()


@dataclass(frozen=True)
class _Log:
    """The shared counts, and then their changes. A worker reads only the entries that are new to it."""

    folder: Location
    entries: int = 0

    def counts(self) -> dict[str, Shared]:
        replay = _replay_of(self.folder)
        try:
            for entry in range(replay.entries, self.entries):
                replay.counts = replay.reader.decode((self.folder / str(entry)).map()).shared
                replay.entries += 1
        except BaseException:
            _replay_of.cache_clear()
            raise
        return replay.counts


def _step_shard(
    program: Program, step: Step, folder: Location, version: int, index: int, /, **shared: Shared
) -> Results:
    state = program.state(read_arrays(folder / f"{version}-{index}") if version else None)
    result = step(program.open_shard(index), state, **shared)
    write_arrays(folder / f"{version + 1}-{index}", vars(state))
    (folder / f"{version + 1 - VERSIONS_KEPT}-{index}").delete()
    return result


def _parcel(message: pa.Buffer, folder: Location) -> bytes | Location:
    if message.size <= LARGEST_COLLECTED:
        return bytes(message.to_pybytes())
    (file := folder / secrets.token_hex(8)).write(message)
    return file


def _opened(parcel: bytes | Location) -> pa.Buffer:
    return parcel.map() if isinstance(parcel, Location) else pa.py_buffer(parcel)


def _work(
    group: list[int],
    work: Callable[..., Results],
    command: bytes | Location,
    log: _Log | None,
    parcels: Location,
) -> bytes | Location:
    sums, values = Sums(), messages.CommandReader().decode(_opened(command)).shared
    for number in group:
        sums.add(number, work(number, **values, **(log.counts() if log else {})))
    return _parcel(messages.encode_sums(sums), parcels)


def _sum_of(parts: list[bytes | Location]) -> Sums:
    return Sums.merged(messages.decode_sums(_opened(part)) for part in parts)


class StagedEngine:
    def __init__(self, spark: SparkSession, program: Program, scratch: Location) -> None:
        self._spark, self._program = spark, program
        self._folder, self._version = scratch / f"staged-{secrets.token_hex(4)}", 0
        self._log, self._writer = _Log(self._folder / "counts"), messages.CommandWriter()

    def _logged(self, counts: dict[str, Shared]) -> _Log:
        if self._log.entries == LONGEST_LOG:
            self._log.folder.delete()
            self._log = _Log(self._folder / f"counts-{secrets.token_hex(4)}")
            self._writer = messages.CommandWriter()
        entry = self._writer.encode(messages.Command("", counts))
        (self._log.folder / str(self._log.entries)).write(entry)
        self._log = _Log(self._log.folder, self._log.entries + 1)
        return self._log

    def _in_tasks(
        self, each: Callable[..., Results], groups: list[list[int]], shared: dict[str, Shared]
    ) -> Results:
        counts = {name: own for name, own in shared.items() if isinstance(own, SharedCounts)}
        others = messages.Command("", {n: own for n, own in shared.items() if n not in counts})
        log, parcels = self._logged(dict(counts)) if counts else None, self._folder / "parcels"
        command = _parcel(messages.CommandWriter().encode(others), parcels)
        work = partial(_work, work=each, command=command, log=log, parcels=parcels)
        try:
            parts = run_tasks(self._spark, work, groups)
        except TASK_FAILURES as error:
            raise explain_failure(error) from error
        with ThreadPoolExecutor(SUMS_AT_ONCE) as pool:
            shares = (parts[start::SUMS_AT_ONCE] for start in range(SUMS_AT_ONCE))
            total = Sums.total(pool.map(_sum_of, shares))
        if any(isinstance(part, Location) for part in (command, *parts)):
            parcels.delete()
        return total

    def run(self, step: Step, /, **shared: Shared) -> Results:
        # The other steps would only make the job's closure larger.
        each = partial(
            _step_shard, replace(self._program, steps=()), step, self._folder, self._version
        )
        total = self._in_tasks(each, self._program.groups(count_cores(self._spark)), shared)
        self._version += 1
        return total

    def share_out(self, job: Step, count: int, /, **shared: Shared) -> list[Arrays]:
        groups = [[number] for number in range(count)]
        return by_job(self._in_tasks(partial(do_job, job), groups, shared), count)

    def close(self) -> None:
        self._folder.delete()
