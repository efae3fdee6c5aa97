"""One barrier stage whose tasks keep their shards for the whole fit and sync over Arrow Flight."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkContext, TaskContext

from ptem_spark.common.arrays import Arrays
from ptem_spark.engines import executors, messages
from ptem_spark.engines.base import EngineLost, Program, Shared, Step, Sums
from ptem_spark.engines.channel import Address, Hub, Link
from ptem_spark.engines.local import LocalEngine

JOIN_SECONDS = 90.0
LEAVE_SECONDS = 10.0


def _serve(
    task: int, groups: Iterator[list[int]], program: Program, address: Address
) -> Iterator[None]:
    steps, commands = {step.__name__: step for step in program.steps}, messages.Commands()
    context = TaskContext.get()
    engine = LocalEngine(
        program, context.cpus() if context else 1, [shard for group in groups for shard in group]
    )
    with closing(engine), closing(Link(address, task)) as link:
        command = link.exchange()
        while command is not None:
            name, shared = commands.decode(command)
            sums = Sums.merged(engine.partial_sums(steps[name], shared))
            command = link.exchange(messages.encode_sums(sums))
    return iter(())


class ResidentEngine:
    def __init__(self, context: SparkContext, program: Program, timeout: float) -> None:
        groups = program.groups(executors.wait_for_slots(context, timeout))
        conf = context.getConf()
        host = str(conf.get("spark.driver.host"))
        self._context, self._timeout, self._commands = context, timeout, messages.Commands()
        self._group = f"ptem-resident-{secrets.token_hex(4)}"
        self.hub = Hub(
            len(groups),
            bind=conf.get("spark.driver.bindAddress", host),
            host=host,
            port=int(conf.get("spark.ptem.port", "0")),
            encrypted=executors.encrypts_traffic(context),
            timeout=timeout,
        )
        self._job = threading.Thread(target=self._run_job, args=(program, groups), daemon=True)
        self._job.start()
        try:
            self.hub.gather(min(timeout, JOIN_SECONDS))
        except BaseException:
            self.close()
            raise

    def _run_job(self, program: Program, groups: list[list[int]]) -> None:
        failure: Exception = EngineLost("The resident tasks ended early.")
        try:
            self._context.setJobGroup(self._group, "ptem: resident shards", interruptOnCancel=True)
            tasks = self._context.parallelize(groups, len(groups)).barrier()
            tasks.mapPartitionsWithIndex(
                partial(_serve, program=program, address=self.hub.address)
            ).collect()
        except Exception as error:
            failure = (
                executors.explain_failure(error) if isinstance(error, Py4JJavaError) else error
            )
        self.hub.fail(failure)

    def run(self, step: Step, /, **shared: Shared) -> Arrays:
        self.hub.send(self._commands.encode(step.__name__, shared))
        return Sums.total(map(messages.decode_sums, self.hub.gather(self._timeout)))

    def close(self) -> None:
        self.hub.dismiss()
        self._job.join(LEAVE_SECONDS)
        with suppress(Py4JError, OSError):
            self._context.cancelJobGroup(self._group)
        # Shutting down waits for every connection, and a frozen executor never closes its own.
        stopping = threading.Thread(target=self.hub.shutdown, daemon=True)
        stopping.start()
        stopping.join(LEAVE_SECONDS)
