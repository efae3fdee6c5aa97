"""What Spark says of its executors."""

import re

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from ptem_spark.engines.base import EngineLost, NoRelay, Unreachable
from ptem_spark.spark.cluster import is_on, is_remote

TASK_FAILURES = Py4JJavaError, PySparkException
PYTHON_ERROR = re.compile(r"^(?:\w+\.)*([A-Z]\w+): (.*)", re.M)
ENCRYPTION_SETTINGS = (
    "spark.network.crypto.enabled",
    "spark.authenticate.enableSaslEncryption",
    "spark.ssl.rpc.enabled",
    "spark.ssl.enabled",
)


def encrypts_traffic(spark: SparkSession) -> bool:
    """A Connect client is outside the cluster's network, so its channel is always encrypted."""
    return is_remote(spark) or any(is_on(spark, name) for name in ENCRYPTION_SETTINGS)


def explain_failure(error: Py4JJavaError | PySparkException) -> Exception:
    """The error that a task's Python raised, which a retry would repeat, or else a lost engine."""
    report = str(error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error)
    _, _, trace = report.partition("Traceback (most recent call last)")
    if not (causes := PYTHON_ERROR.findall(trace.partition("\n\tat ")[0])):
        return EngineLost(f"Spark lost a task: {report.splitlines()[0][:300]}")
    name, message = causes[-1]
    for kind in (EngineLost, NoRelay, Unreachable):
        if name == kind.__name__:
            return kind(message)
    return RuntimeError(f"A Spark task failed with {name}: {message}")
