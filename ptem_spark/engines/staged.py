"""One ordinary Spark job a step, for clusters whose executors come and go.

Each shard's state is a file in scratch, a new one for every step that changes it. So a job has no
lineage and no shuffle, a retried task finds its input untouched, and a lost executor loses nothing.
"""

import secrets
from collections.abc import Iterator
from functools import partial

from py4j.protocol import Py4JJavaError
from pyspark import Broadcast, SparkContext

from ptem_spark.common.arrays import Arrays
from ptem_spark.engines.base import Program, Shared, Step, Sums
from ptem_spark.engines.executors import explain_failure
from ptem_spark.files.ipc import read_arrays, write_arrays
from ptem_spark.files.location import Location
from ptem_spark.spark.workers import lighten_worker

VERSIONS_KEPT = 2


def _step_shards(
    groups: Iterator[list[int]],
    program: Program,
    step: Step,
    shared: "Broadcast[dict[str, Shared]]",
    folder: Location,
    version: int,
) -> Iterator[Sums]:
    lighten_worker()
    sums = Sums()
    for index in (index for group in groups for index in group):
        state = program.state(read_arrays(folder / f"{version}-{index}") if version else None)
        sums.add(index, step(program.open_shard(index), state, **shared.value))
        write_arrays(folder / f"{version + 1}-{index}", vars(state))
        (folder / f"{version + 1 - VERSIONS_KEPT}-{index}").delete()
    yield sums


class StagedEngine:
    def __init__(self, context: SparkContext, program: Program, scratch: Location) -> None:
        self._context, self._program = context, program
        self._folder, self._version = scratch / f"staged-{secrets.token_hex(4)}", 0

    def run(self, step: Step, /, **shared: Shared) -> Arrays:
        groups = self._program.groups(self._context.defaultParallelism)
        values = self._context.broadcast(shared)
        work = partial(
            _step_shards,
            program=self._program,
            step=step,
            shared=values,
            folder=self._folder,
            version=self._version,
        )
        try:
            parts = self._context.parallelize(groups, len(groups)).mapPartitions(work).collect()
        except Py4JJavaError as error:
            raise explain_failure(error) from error
        finally:
            values.destroy()
        self._version += 1
        return Sums.total(parts)

    def close(self) -> None:
        self._folder.delete()
