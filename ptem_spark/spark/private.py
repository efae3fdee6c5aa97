"""All use of PySpark beyond its public API. A new release of Spark can break only this file."""

import os
from typing import IO, Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema as from_arrow_schema
from pyspark.sql.pandas.types import to_arrow_schema as to_arrow_schema

PROPERTIES = {
    # From Java 25 on, Arrow's allocator fails without it. Older releases ignore it.
    "sun.misc.unsafe.memory.access": "allow",
    # Spark reads ORC's times in the JVM's zone.
    "user.timezone": "UTC",
}
OPTIONS = " ".join(f"-D{name}={value}" for name, value in PROPERTIES.items())


def _java() -> Any:
    return SparkContext._jvm


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def attach() -> bool:
    """Connects to the JVM that spark-submit or an earlier session started, if there is one."""
    if exists := bool(is_submitted() or SparkContext._gateway):
        SparkContext._ensure_initialized()
    return exists


def launch(conf: SparkConf, output: IO[bytes]) -> None:
    SparkContext._ensure_initialized(
        gateway=launch_gateway(conf, {"stdout": output, "stderr": output})
    )


def count_slots(context: SparkContext) -> int:
    """How many tasks can run at once just now."""
    scala = context._jsc.sc()
    return int(scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile()))


def set_properties() -> None:
    """Call it before the SparkContext is made. Executors get `OPTIONS`."""
    for name, value in PROPERTIES.items():
        _java().java.lang.System.setProperty(name, value)
    zones = _java().java.util.TimeZone
    zones.setDefault(zones.getTimeZone(PROPERTIES["user.timezone"]))


def has_class(name: str) -> bool:
    return bool(_java().org.apache.spark.util.Utils.classIsLoadable(name))


def time_zone() -> str:
    return str(_java().java.util.TimeZone.getDefault().getID())


def has_file_systems() -> bool:
    """From Java 23 on, the Hadoop of Spark 4.1 fails at its first look at any file."""
    try:
        _java().org.apache.hadoop.security.UserGroupInformation.getCurrentUser()
    except Py4JJavaError, PySparkException:
        return False
    return True


def any_file_matches(spark: SparkSession, pattern: str) -> bool:
    """On any file system that Spark has. A folder that may not be listed has no match."""
    path = _java().org.apache.hadoop.fs.Path(pattern)
    filesystem = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
    try:
        return bool(filesystem.globStatus(path))
    except Py4JJavaError as error:
        if any(sign in str(error) for sign in ("AccessDenied", "AccessControl", "NotDirectory")):
            return False
        raise
