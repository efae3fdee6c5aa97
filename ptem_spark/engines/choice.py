"""Which engine a job gets."""

from pyspark import SparkContext

from ptem_spark.common.progress import log
from ptem_spark.engines.base import Engine, NoRelay, Program, Unreachable
from ptem_spark.engines.executors import is_on
from ptem_spark.engines.local import LocalEngine
from ptem_spark.engines.staged import StagedEngine
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Execution
from ptem_spark.spark.settings import is_local

DYNAMIC_ALLOCATION = "dynamic allocation is on, and Spark then refuses barrier stages"


class EngineChoice:
    def __init__(self, context: SparkContext, execution: Execution, scratch: Location) -> None:
        self.context, self._execution, self._scratch = context, execution, scratch
        self.name: str = execution.engine
        self._relays = True
        is_dynamic = is_on(context, "spark.dynamicAllocation.enabled") and not is_local(
            context.master
        )
        if self.name == "resident" and is_dynamic:
            raise InputError(f"--engine resident cannot run: {DYNAMIC_ALLOCATION}. Use auto.")
        if self.name == "auto":
            self.name = "local" if is_local(context.master) else "resident"
            if is_dynamic:
                self._fall_back(DYNAMIC_ALLOCATION)

    def _fall_back(self, reason: str) -> None:
        self.name = "staged"
        log.warning("Using the staged engine, which is slower, because %s.", reason)

    def open(self, program: Program) -> Engine:
        if self.name == "local":
            threads = self.context.defaultParallelism if is_local(self.context.master) else None
            return LocalEngine(program, threads)
        if self.name == "resident":
            # Flight and its certificates take a while to import, and only clusters need them.
            from ptem_spark.engines.resident import ResidentEngine

            may_fall_back = self._execution.engine == "auto"
            try:
                return ResidentEngine(self.context, program, self._execution.timeout, self._relays)
            except NoRelay as error:
                log.warning("%s Every task will sync with the driver, which is slower.", error)
                self._relays = False
                return self.open(program)
            except Unreachable as error:
                if not may_fall_back:
                    raise
                self._fall_back(f"executors cannot reach the driver's port ({error})")
        return StagedEngine(self.context, program, self._scratch)
