"""What a failed Spark job means."""

import re

from py4j.protocol import Py4JJavaError

from ptem_spark.engines.base import EngineLost

PYTHON_ERROR = re.compile(r"^(?:[\w.]+\.)?\w*(?:Error|Exception): .*", re.M)


def explain_failure(error: Py4JJavaError) -> Exception:
    """The error that a task's Python raised, which a retry would repeat, or else a lost engine."""
    report = str(error.java_exception.getMessage())
    _, raised, trace = report.partition("Traceback (most recent call last)")
    if raised and (causes := PYTHON_ERROR.findall(trace.partition("\n\tat ")[0])):
        return RuntimeError(f"A Spark task failed. {causes[-1]}")
    return EngineLost(f"Spark lost a task: {report.splitlines()[0][:300]}")
