"""All use of PySpark beyond its public API. A new release of Spark can break only this file."""

import json
import os
from contextlib import suppress
from typing import IO, Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema as from_arrow_schema
from pyspark.sql.pandas.types import to_arrow_schema as to_arrow_schema

from ptem_spark.spark.settings import is_submitted

PROPERTIES = {
    # From Java 25 on, Arrow's allocator fails without it. Older releases ignore it.
    "sun.misc.unsafe.memory.access": "allow",
    # Spark reads ORC's times in the JVM's zone.
    "user.timezone": "UTC",
}
CONNECT_SECONDS = 30
OPTIONS = " ".join(f"-D{name}={value}" for name, value in PROPERTIES.items())


def _java() -> Any:
    return SparkContext._jvm


def gateway() -> Any:
    return SparkContext._gateway


def hadoop_settings(spark: SparkSession | None) -> dict[str, str]:
    """Those that are not Hadoop's defaults: a session's, or else those that one would start with."""
    java = _java()
    if spark:
        settings = spark._jsparkSession.sessionState().newHadoopConf()
    else:
        util = java.org.apache.spark.deploy.SparkHadoopUtil.get()
        settings = util.newConfiguration(java.org.apache.spark.SparkConf())
    java.org.apache.hadoop.conf.Configuration.dumpConfiguration(
        settings, text := java.java.io.StringWriter()
    )
    # The dump hides secrets, and spells out no variable.
    names = (
        entry["key"]
        for entry in json.loads(text.toString())["properties"]
        if not (entry["resource"].endswith("-default.xml") or entry["key"].startswith("spark."))
    )
    return {name: settings.get(name) or "" for name in names}


def in_yarns_master() -> bool:
    return is_submitted() and "APPLICATION_WEB_PROXY_BASE" in os.environ


def end_application(cause: str) -> None:
    """Tells YARN that it has failed for good. After a plain exit, YARN would run it all again."""
    if not (in_yarns_master() and attach()):
        return
    # If a later Spark hides its master, the worst that follows is a second attempt.
    with suppress(Py4JError):
        owner = getattr(
            getattr(_java().org.apache.spark.deploy.yarn, "ApplicationMaster$"), "MODULE$"
        )
        master = getattr(owner, "org$apache$spark$deploy$yarn$ApplicationMaster$$master")()
        failed = _java().org.apache.hadoop.yarn.api.records.FinalApplicationStatus.FAILED
        master.unregister(failed, cause)


def set_before_session(context: SparkContext, settings: dict[str, str]) -> None:
    """A session takes its extensions and catalog from its context, which may already be running."""
    for name, value in settings.items():
        context._jsc.sc().conf().set(name, value)


def answers(url: str, timeout: float) -> bool:
    """Whether a Connect server does. PySpark itself would keep trying for ten minutes."""
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    try:
        with DefaultChannelBuilder(url).toChannel() as channel:
            grpc.channel_ready_future(channel).result(min(timeout, CONNECT_SECONDS))
    except grpc.FutureTimeoutError:
        return False
    return True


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


def time_zone() -> str | None:
    """None if the JVM is a Connect server's."""
    return _java() and str(_java().java.util.TimeZone.getDefault().getID())


def has_file_systems() -> bool:
    """From Java 23 on, the Hadoop of Spark 4.1 fails at its first look at any file."""
    try:
        _java() and _java().org.apache.hadoop.security.UserGroupInformation.getCurrentUser()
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
