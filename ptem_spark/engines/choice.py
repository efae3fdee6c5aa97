"""Which engine a job gets."""

from pyspark.sql import SparkSession

from ptem_spark.common.progress import log
from ptem_spark.engines.base import Engine, NoRelay, Program, Unreachable
from ptem_spark.engines.local import LocalEngine
from ptem_spark.engines.staged import StagedEngine
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Execution
from ptem_spark.spark.cluster import count_cores, is_on, is_remote, shares_this_machine

DYNAMIC_ALLOCATION = "dynamic allocation is on, and Spark then refuses barrier stages"
TOKENS_FOR_CLIENT = 100_000_000
"""Up to here, a Connect client's own cores end a sweep about as soon as a Spark job would."""


class EngineChoice:
    def __init__(self, spark: SparkSession, execution: Execution, scratch: Location) -> None:
        self._spark, self._execution, self._scratch = spark, execution, scratch
        self.name: str = execution.engine
        self._relays, self._is_local = True, shares_this_machine(spark)
        is_dynamic = is_on(spark, "spark.dynamicAllocation.enabled") and not self._is_local
        if self.name == "resident" and is_dynamic:
            raise InputError(f"--engine resident cannot run: {DYNAMIC_ALLOCATION}. Use auto.")
        if self.name == "auto":
            self.name = "local" if self._is_local or is_remote(spark) else "resident"
            if is_dynamic and self.name == "resident":
                self._fall_back(DYNAMIC_ALLOCATION)

    @property
    def threads(self) -> int | None:
        """Of the local engine. None for all of this machine's cores."""
        return count_cores(self._spark) if self._is_local else None

    def suit(self, tokens: int) -> None:
        if is_remote(self._spark) and self._execution.engine == "auto":
            self.name = "local" if tokens <= TOKENS_FOR_CLIENT else "staged"

    def _fall_back(self, reason: str) -> None:
        self.name = "staged"
        log.warning("Using the staged engine, which is slower, because %s.", reason)

    def open(self, program: Program) -> Engine:
        if self.name == "local":
            return LocalEngine(program, self.threads)
        if self.name == "resident":
            # Flight and its certificates take a while to import, and only clusters need them.
            from ptem_spark.engines.resident import ResidentEngine

            may_fall_back = self._execution.engine == "auto"
            try:
                return ResidentEngine(self._spark, program, self._execution.timeout, self._relays)
            except NoRelay as error:
                log.warning("%s Every task will sync with the driver, which is slower.", error)
                self._relays = False
                return self.open(program)
            except Unreachable as error:
                if not may_fall_back:
                    raise
                self._fall_back(f"executors cannot reach the driver's port ({error})")
        return StagedEngine(self._spark, program, self._scratch)
