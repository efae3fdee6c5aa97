"""The Spark session of a command: embedded on loopback, unless spark-submit started the job."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pyspark
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.sql import SparkSession

from ptem_spark.common import interrupts
from ptem_spark.common.private_folder import private_folder
from ptem_spark.common.units import GIB, MIB
from ptem_spark.errors import InputError
from ptem_spark.settings import Execution
from ptem_spark.spark import private
from ptem_spark.spark.file_systems import follow
from ptem_spark.spark.secrets import is_secret, private_properties
from ptem_spark.spark.settings import (
    DELTA,
    LOOPBACK,
    QUIET_LOGGING,
    is_local,
    is_on_this_machine,
    is_true,
)

SUBMIT_ARGUMENTS, EXECUTOR_OPTIONS = "PYSPARK_SUBMIT_ARGS", "spark.executor.extraJavaOptions"
EXTENSIONS = "spark.sql.extensions"
UNIX_SOCKETS = "spark.python.unix.domain.socket"
LONGEST_SOCKET_PARENT = 40
"""In bytes. With the names that go below it, a socket's path must stay within 104."""
SMALL_INPUT_BYTES = 200 * MIB
# The first flag alone cuts the code cache to 48 MB, which Spark's generated classes can fill.
QUICK_COMPILER = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
# Checking the bytecode of Spark's own 15,000 classes takes a good part of a short job.
QUICK_LOADING = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions "
    "-XX:-BytecodeVerificationRemote"
)

JOB_DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    # Otherwise every column expression makes several calls to the JVM, to note its line of Python.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # The cache is mostly text, on which trying each column encoding costs time and saves nothing.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    # Java never compiles a longer method, so Spark does better to split one.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # A job makes more classes than the usual 100, and would compile some of them several times.
    "spark.sql.codegen.cache.maxEntries": "2000",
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
    if is_small := input_bytes is not None and input_bytes < SMALL_INPUT_BYTES:
        # A short job ends before the optimising compiler repays the core that it takes.
        java_options += f" {QUICK_COMPILER} {QUICK_LOADING} -Xmn192m"
    # The fit's arrays live outside the JVM, so the heap gets the smaller part.
    heap = min(max(available_memory() // 6, GIB), 16 * GIB)
    defaults = {
        "spark.ui.enabled": "false",
        "spark.driver.memory": f"{heap // MIB}m",
        "spark.driver.extraJavaOptions": java_options,
    }
    if is_on_this_machine(master):
        defaults["spark.sql.shuffle.partitions"] = str(
            (2 if is_small else 8) * (os.cpu_count() or 1)
        )
    if is_local(master):
        defaults["spark.python.daemon.module"] = "ptem_spark.spark.worker_daemon"
    return defaults


def _choose_installation(master: str | None) -> None:
    """PySpark works only with jars of its own version, and tasks need this Python's packages."""
    if is_on_this_machine(master):
        os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    home = os.environ.get("SPARK_HOME")
    if not home or any(Path(home).glob(f"jars/spark-core_*-{pyspark.__version__}*.jar")):
        return
    own = Path(pyspark.__file__).parent
    if not (own / "jars").is_dir():
        return
    if not is_on_this_machine(master):
        raise InputError(
            f"SPARK_HOME ({home}) is not Spark {pyspark.__version__}, as this Python's PySpark is. "
            "Start the job with submit.sh or spark-submit, which use the cluster's own PySpark."
        )
    # The site's settings, such as its metastore, still apply.
    os.environ.setdefault("SPARK_CONF_DIR", f"{home}/conf")
    os.environ["SPARK_HOME"] = str(own)


@contextmanager
def _secrets_in_a_file(secrets: dict[str, str]) -> Iterator[None]:
    """Some, such as a repository's password, are needed before the JVM can be told anything."""
    if not secrets:
        yield
        return
    file, before = private_properties(secrets), os.environ.get(SUBMIT_ARGUMENTS, "pyspark-shell")
    os.environ[SUBMIT_ARGUMENTS] = f"--properties-file {shlex.quote(str(file))} {before}"
    try:
        yield
    finally:
        os.environ[SUBMIT_ARGUMENTS] = before
        file.unlink()


@contextmanager
def _leaving_no_process() -> Iterator[None]:
    """A JVM ends with this process only once it has connected. Until then it would hang for ever."""
    earlier = set(psutil.Process().children(recursive=True))
    try:
        yield
    except BaseException:
        for child in set(psutil.Process().children(recursive=True)) - earlier:
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        raise


def _launch(settings: dict[str, str]) -> None:
    """Start the JVM with its start-up chatter held back, unless it fails."""
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 25, and there is no java on the PATH.")
    secrets = {name: value for name, value in settings.items() if is_secret(name, value)}
    conf = SparkConf().setAll([item for item in settings.items() if item[0] not in secrets])
    with tempfile.TemporaryFile() as chatter, _secrets_in_a_file(secrets), _leaving_no_process():
        try:
            private.launch(conf, chatter)
        except PySparkRuntimeError as error:
            chatter.seek(0)
            cause = chatter.read().decode(errors="replace").strip()
            raise InputError(f"Spark did not start: {cause[:1000]}") from error


@cache
def _socket_folder() -> str:
    """Spark asks for no secret on a Unix socket, so the folder must keep other users out."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_SOCKET_PARENT
    return str(private_folder("ptem-", None if fits else "/tmp"))


def _start_context(execution: Execution, input_bytes: int | None) -> SparkContext:
    given = execution.spark_settings
    if not private.attach():
        _choose_installation(master := given.get("spark.master"))
        if master and is_on_this_machine(master):
            os.environ.setdefault("SPARK_LOCAL_IP", LOOPBACK)
        _launch(_embedded_defaults(master, input_bytes) | given)
    private.set_properties()
    conf = SparkConf().setAll(list(given.items()))
    for key, value in (JOB_DEFAULTS | {"spark.app.name": "ptem-spark"}).items():
        conf.setIfMissing(key, value)
    conf.set(EXECUTOR_OPTIONS, f"{conf.get(EXECUTOR_OPTIONS, '')} {private.OPTIONS}".strip())
    conf.setIfMissing("spark.master", "local[*]")
    if is_on_this_machine(conf.get("spark.master")):
        conf.setIfMissing("spark.driver.bindAddress", LOOPBACK)
        conf.setIfMissing("spark.driver.host", LOOPBACK)
        conf.setExecutorEnv("SPARK_LOCAL_IP", LOOPBACK)
        # Over TCP, a worker whose buffer Spark has overfilled can stall for ever in both directions.
        conf.setIfMissing(f"{UNIX_SOCKETS}.enabled", "true")
        is_enabled = is_true(conf.get(f"{UNIX_SOCKETS}.enabled", ""))
        if is_enabled and not conf.contains(f"{UNIX_SOCKETS}.dir"):
            conf.set(f"{UNIX_SOCKETS}.dir", _socket_folder())
    return SparkContext.getOrCreate(conf)


def greet_yarn(execution: Execution) -> None:
    """In cluster mode, it fails an application that has made no SparkContext within 100 s."""
    if private.in_yarns_master():
        _start_context(execution, None)


def _classic(
    execution: Execution, input_bytes: int | None, unless_set: dict[str, str], may_read_delta: bool
) -> SparkSession:
    context = _start_context(execution, input_bytes)
    if may_read_delta and private.has_class(DELTA[EXTENSIONS]):
        unless_set = DELTA | unless_set
    present = context.getConf()
    added = {name: value for name, value in unless_set.items() if not present.contains(name)}
    if EXTENSIONS in unless_set:
        both = [*present.get(EXTENSIONS, "").replace(",", " ").split(), unless_set[EXTENSIONS]]
        added[EXTENSIONS] = ",".join(dict.fromkeys(both))
    private.set_before_session(context, added)
    follow(spark := SparkSession(context))
    return spark


def _connected(execution: Execution) -> SparkSession:
    try:
        if not private.answers(url := execution.remote or "", execution.timeout):
            raise InputError("The Spark Connect server that --remote names does not answer.")
        spark = SparkSession.builder.remote(url).create()
    except ImportError as error:
        raise InputError(f"--remote needs the extra `connect` of ptem-spark: {error}") from error
    except PySparkException as error:
        raise InputError("--remote: give an address such as sc://HOST:15002.") from error
    defaults = JOB_DEFAULTS | {"spark.sql.session.timeZone": "UTC"}
    for name, value in (defaults | execution.spark_settings).items():
        try:
            spark.conf.set(name, value)
        except PySparkException as error:
            if name not in defaults and not name.startswith("spark.hadoop."):
                raise InputError(f"--conf {name} is the server's to set.") from error
    return spark


@contextmanager
def spark_session(
    execution: Execution,
    input_bytes: int | None = None,
    unless_set: dict[str, str] | None = None,
    may_read_delta: bool = False,
) -> Iterator[SparkSession]:
    if not execution.remote and (active := SparkSession.getActiveSession()) is not None:
        yield active
        return
    # PySpark prints a query's whole stack trace as JSON before it raises the same error.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
        logging.getLogger(name).disabled = True
    if execution.remote:
        spark = _connected(execution)
        cancel: Callable[[], object] = spark.interruptAll
    else:
        spark = _classic(execution, input_bytes, unless_set or {}, may_read_delta)
        cancel = spark.sparkContext.cancelAllJobs
    try:
        with interrupts.cancelling(cancel):
            yield spark
    finally:
        # A JVM that died after its last task must not turn a published run into a failure.
        with suppress(Py4JError, PySparkException, OSError):
            # YARN's master reports the job's outcome, which is not known yet.
            if not private.in_yarns_master():
                spark.stop()
