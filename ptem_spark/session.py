"""The Spark session of a command: embedded on loopback, unless spark-submit started the job."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from ptem_spark.errors import InputError
from ptem_spark.settings import Execution
from ptem_spark.spark_settings import QUIET_LOGGING, is_local, is_on_this_machine, is_secret
from ptem_spark.units import GIB, MIB

LOOPBACK = "127.0.0.1"
SMALL_INPUT_BYTES = 200 * MIB

JOB_DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    # The cache is mostly text, on which trying each column encoding costs time and saves nothing.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    # Java never compiles a longer method, so Spark does better to split one.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # pandas writes times in nanoseconds, which Spark otherwise refuses to read.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}


def available_memory() -> int:
    """Bytes of memory that this machine, or its container, allows."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if path.exists() and (text := path.read_text().strip()).isdecimal():
            limits.append(int(text))
    return int(min(limits))


def _embedded_defaults(master: str | None, input_bytes: int | None) -> dict[str, str]:
    java_options = f"{QUIET_LOGGING} -XX:+UseParallelGC"
    if input_bytes is not None and input_bytes < SMALL_INPUT_BYTES:
        # A short job ends before the optimising compiler repays the core that it takes.
        java_options += " -XX:TieredStopAtLevel=1 -Xmn192m"
    # The fit's arrays live outside the JVM, so the heap gets the smaller part.
    heap = min(max(available_memory() // 6, GIB), 16 * GIB)
    defaults = {
        "spark.ui.enabled": "false",
        "spark.driver.memory": f"{heap // MIB}m",
        "spark.driver.extraJavaOptions": java_options,
    }
    if is_on_this_machine(master):
        defaults["spark.sql.shuffle.partitions"] = str(8 * (os.cpu_count() or 1))
    if is_local(master) and os.environ["PYSPARK_PYTHON"] == sys.executable:
        defaults["spark.python.daemon.module"] = "ptem_spark.worker_daemon"
    return defaults


def _launch(conf: SparkConf) -> None:
    """Start the JVM with its start-up chatter held back, unless it fails."""
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 17 or newer, and there is no java on the PATH.")
    with tempfile.TemporaryFile() as chatter:
        try:
            gateway = launch_gateway(conf, {"stdout": chatter, "stderr": chatter})
        except PySparkRuntimeError as error:
            chatter.seek(0)
            cause = chatter.read().decode(errors="replace").strip()
            raise InputError(f"Spark did not start: {cause[:1000]}") from error
    SparkContext._ensure_initialized(gateway=gateway)


@contextmanager
def spark_session(
    execution: Execution,
    input_bytes: int | None = None,
    unless_set: dict[str, str] | None = None,
) -> Iterator[SparkSession]:
    if (active := SparkSession.getActiveSession()) is not None:
        yield active
        return
    given = execution.spark_settings
    if "PYSPARK_GATEWAY_PORT" in os.environ or SparkContext._gateway:
        SparkContext._ensure_initialized()
    else:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if given.get("spark.master", "").startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", LOOPBACK)
        defaults = _embedded_defaults(given.get("spark.master"), input_bytes)
        public = [(key, value) for key, value in (defaults | given).items() if not is_secret(key)]
        _launch(SparkConf().setAll(public))
    conf = SparkConf().setAll(list(given.items()))
    for key, value in (JOB_DEFAULTS | (unless_set or {})).items():
        conf.setIfMissing(key, value)
    conf.setIfMissing("spark.master", "local[*]")
    if is_on_this_machine(conf.get("spark.master")):
        conf.setIfMissing("spark.driver.bindAddress", LOOPBACK)
        conf.setIfMissing("spark.driver.host", LOOPBACK)
        conf.setExecutorEnv("SPARK_LOCAL_IP", LOOPBACK)
    # PySpark prints a query's whole stack trace as JSON before it raises the same error.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
        logging.getLogger(name).disabled = True
    spark = SparkSession.builder.appName("ptem-spark").config(conf=conf).getOrCreate()
    try:
        yield spark
    finally:
        # A JVM that died after its last task must not turn a published run into a failure.
        with suppress(Py4JError, OSError):
            spark.stop()
