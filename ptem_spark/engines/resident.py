"""One barrier stage whose tasks keep their shards for the whole fit and sync over Arrow Flight."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

from py4j.protocol import Py4JError
from pyspark import BarrierTaskContext, SparkContext

from ptem_spark.engines import executors, relay
from ptem_spark.engines.base import EngineLost, Program
from ptem_spark.engines.channel import LEAVE_SECONDS, Address, Hub
from ptem_spark.engines.local import LocalEngine

FAN_OUT = 4


def _serve(
    task: int, groups: Iterator[list[int]], program: Program, tree: relay.Tree, address: Address
) -> Iterator[None]:
    context, shards = BarrierTaskContext.get(), [shard for group in groups for shard in group]
    host = context.getTaskInfos()[task].address.rpartition(":")[0]
    with closing(LocalEngine(program, context.cpus(), shards)) as engine:
        relay.serve(task, tree, engine, program, address, host)
    return iter(())


class ResidentEngine(relay.Root):
    def __init__(
        self, context: SparkContext, program: Program, timeout: float, relays: bool = True
    ) -> None:
        """Without `relays`, every task syncs with the driver."""
        groups = program.groups(executors.wait_for_slots(context, timeout))
        conf = context.getConf()
        host = str(conf.get("spark.driver.host"))
        fan_out = max(int(conf.get("spark.ptem.fanOut", str(FAN_OUT))), 1)
        tree = relay.Tree(len(groups), fan_out if relays else len(groups))
        self._context, self._group = context, f"ptem-resident-{secrets.token_hex(4)}"
        hub = Hub(
            len(groups),
            bind=conf.get("spark.driver.bindAddress", host),
            host=host,
            port=int(conf.get("spark.ptem.port", "0")),
            encrypted=executors.encrypts_traffic(context),
            timeout=timeout,
        )
        super().__init__(hub, tree)
        self._job = threading.Thread(target=self._run_job, args=(program, groups), daemon=True)
        self._job.start()
        try:
            self.introduce()
        except BaseException:
            self.close()
            raise

    def _run_job(self, program: Program, groups: list[list[int]]) -> None:
        failure: Exception = EngineLost("The resident tasks ended early.")
        try:
            self._context.setJobGroup(self._group, "ptem: resident shards", interruptOnCancel=True)
            tasks = self._context.parallelize(groups, len(groups)).barrier()
            tasks.mapPartitionsWithIndex(
                partial(_serve, program=program, tree=self.tree, address=self.hub.address)
            ).collect()
        except executors.TASK_FAILURES as error:
            failure = executors.explain_failure(error)
        except Exception as error:
            failure = error
        self.hub.fail(failure)

    def close(self) -> None:
        self.hub.dismiss()
        self._job.join(LEAVE_SECONDS)
        with suppress(Py4JError, OSError):
            self._context.cancelJobGroup(self._group)
        super().close()
