"""What a job asks of its Spark, in ways that a classic session and a Connect one both answer."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from weakref import WeakKeyDictionary

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession

from ptem_spark.spark import private
from ptem_spark.spark.settings import is_local, is_true

_remote_cores = WeakKeyDictionary[SparkSession, int]()


def is_remote(spark: SparkSession) -> bool:
    return not isinstance(spark, SparkSession)


def analysed(frame: DataFrame) -> DataFrame:
    """A Connect session finds a fault only once the schema is asked for."""
    _ = frame.schema
    return frame


def with_columns(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
    """For when there may be none, which a Connect session refuses."""
    return frame.withColumns(columns) if columns else frame


def union_of(frames: Iterable[DataFrame]) -> DataFrame:
    """By the columns' names."""
    return reduce(lambda first, second: first.unionByName(second), frames)


def setting(spark: SparkSession, name: str, default: str = "") -> str:
    # A managed server may refuse to show a setting.
    with suppress(PySparkException):
        return spark.conf.get(name, None) or default
    return default


def is_on(spark: SparkSession, name: str) -> bool:
    return is_true(setting(spark, name))


def shares_this_machine(spark: SparkSession) -> bool:
    """Whether its tasks have the very cores that this process has."""
    return not is_remote(spark) and is_local(setting(spark, "spark.master"))


def count_cores(spark: SparkSession) -> int:
    if not is_remote(spark):
        return spark.sparkContext.defaultParallelism
    if spark not in _remote_cores:
        parts = (
            spark.range(10**5).selectExpr("spark_partition_id() as part").selectExpr("max(part)")
        )
        _remote_cores[spark] = parts.collect()[0][0] + 1
    return _remote_cores[spark]


def wait_for_slots(spark: SparkSession, timeout: float) -> int:
    """How many tasks can run at once."""
    if is_remote(spark):
        return max(count_cores(spark) // int(setting(spark, "spark.task.cpus", "1")), 1)
    deadline = time.monotonic() + timeout
    while not (slots := private.count_slots(spark.sparkContext)):
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"The cluster gave this job no executor in {timeout:g} s (--timeout)."
            )
        time.sleep(0.2)
    return slots
