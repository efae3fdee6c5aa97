"""What Spark says of its executors."""

import re
import time

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PythonException

from ptem_spark.engines.base import EngineLost, NoRelay, Unreachable
from ptem_spark.spark.private import count_slots

TASK_FAILURES = Py4JJavaError, PythonException
PYTHON_ERROR = re.compile(r"^(?:\w+\.)*([A-Z]\w+): (.*)", re.M)
ENCRYPTION_SETTINGS = (
    "spark.network.crypto.enabled",
    "spark.authenticate.enableSaslEncryption",
    "spark.ssl.rpc.enabled",
    "spark.ssl.enabled",
)


def is_on(context: SparkContext, setting: str) -> bool:
    return context.getConf().get(setting, "false").strip().lower() == "true"


def encrypts_traffic(context: SparkContext) -> bool:
    return any(is_on(context, setting) for setting in ENCRYPTION_SETTINGS)


def wait_for_slots(context: SparkContext, timeout: float) -> int:
    deadline = time.monotonic() + timeout
    while not (slots := count_slots(context)):
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"The cluster gave this job no executor in {timeout:g} s (--timeout)."
            )
        time.sleep(0.2)
    return slots


def explain_failure(error: Py4JJavaError | PythonException) -> Exception:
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
