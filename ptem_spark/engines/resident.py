"""One barrier stage whose tasks keep their shards for the whole fit and sync over Arrow Flight."""

import secrets
import threading
from contextlib import closing, suppress
from functools import partial

from py4j.protocol import Py4JError
from pyspark import BarrierTaskContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from ptem_spark.engines import executors, relay
from ptem_spark.engines.base import EngineLost, Program
from ptem_spark.engines.channel import LEAVE_SECONDS, Address, Hub
from ptem_spark.engines.local import LocalEngine
from ptem_spark.spark.cluster import is_remote, setting, wait_for_slots
from ptem_spark.spark.settings import LOOPBACK
from ptem_spark.spark.tasks import run_tasks

FAN_OUT = 4


def _serve(
    task: int, groups: list[list[int]], program: Program, tree: relay.Tree, address: Address
) -> None:
    context = BarrierTaskContext.get()
    host = context.getTaskInfos()[task].address.rpartition(":")[0]
    with closing(LocalEngine(program, context.cpus(), groups[task])) as engine:
        relay.serve(task, tree, engine, program, address, host)


def _own_address(spark: SparkSession) -> tuple[str, str]:
    """Where the driver listens, and where tasks find it. Spark knows only its own driver's."""
    if host := setting(spark, "spark.ptem.host", LOOPBACK if is_remote(spark) else ""):
        return host, host
    host = setting(spark, "spark.driver.host")
    return setting(spark, "spark.driver.bindAddress", host), host


class ResidentEngine(relay.Root):
    def __init__(
        self, spark: SparkSession, program: Program, timeout: float, relays: bool = True
    ) -> None:
        """Without `relays`, every task syncs with the driver."""
        groups, (bind, host) = program.groups(wait_for_slots(spark, timeout)), _own_address(spark)
        fan_out = max(int(setting(spark, "spark.ptem.fanOut", str(FAN_OUT))), 1)
        tree = relay.Tree(len(groups), fan_out if relays else len(groups))
        self._spark, self._tag = spark, f"ptem-resident-{secrets.token_hex(4)}"
        hub = Hub(
            len(groups),
            bind=bind,
            host=host,
            port=int(setting(spark, "spark.ptem.port", "0")),
            encrypted=executors.encrypts_traffic(spark),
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
            self._spark.addTag(self._tag)
            serve = partial(
                _serve, groups=groups, program=program, tree=self.tree, address=self.hub.address
            )
            run_tasks(self._spark, serve, range(len(groups)), barrier=True)
        except executors.TASK_FAILURES as error:
            failure = executors.explain_failure(error)
        except Exception as error:
            failure = error
        self.hub.fail(failure)

    def close(self) -> None:
        self.hub.dismiss()
        self._job.join(LEAVE_SECONDS)
        with suppress(Py4JError, PySparkException, OSError):
            self._spark.interruptTag(self._tag)
        super().close()
