"""A real standalone cluster on loopback, started from PySpark's own classes."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyspark

from ptem_spark.spark.session import QUICK_COMPILER
from tests.support import environment

HOST = "127.0.0.1"
SPARK_HOME = Path(pyspark.__file__).parent
# Short tests gain nothing from the optimising compiler.
QUICK_JVM = f"{QUICK_COMPILER} -XX:+UseSerialGC"


def free_port():
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        # Listing its children takes long enough for a small job to move on.
        root.suspend()
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def described(root, text):
    """The processes below `root` whose command line holds `text`."""
    found = []
    for process in psutil.Process(root).children(recursive=True):
        with suppress(psutil.Error):
            if text in " ".join(process.cmdline()):
                found.append(process)
    return found


@dataclass
class Cluster:
    url: str
    workers: list[int]

    @property
    def options(self):
        settings = {
            "spark.driver.host": HOST,
            "spark.driver.bindAddress": HOST,
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": 4,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.cores.max": len(self.workers),
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.driver.extraJavaOptions": QUICK_JVM,
        }
        return ["--master", self.url, *(f"--conf={key}={value}" for key, value in settings.items())]

    def executors(self):
        return [
            p for worker in self.workers for p in described(worker, "CoarseGrainedExecutorBackend")
        ]

    def python_workers(self):
        daemons = [p for worker in self.workers for p in described(worker, "pyspark.daemon")]
        return [process for process in daemons if process.ppid() in {p.pid for p in daemons}]


@contextmanager
def standalone(folder, workers=2):
    port, options = free_port(), f"{QUICK_JVM} -Dspark.master.rest.enabled=false"
    variables = environment(
        SPARK_HOME=str(SPARK_HOME),
        SPARK_DAEMON_JAVA_OPTS=options,
        SPARK_LOCAL_DIRS=str(folder),
        SPARK_SCALA_VERSION="2.13",
    )
    # Executors must find the package in the archive that the job ships, and nowhere else.
    variables.pop("PYTHONPATH", None)
    with ExitStack() as running:

        def start(name, role, *arguments):
            command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
            command += ["--host", HOST, "--webui-port", "0", *arguments]
            log = running.enter_context((folder / f"{name}.log").open("w"))
            process = subprocess.Popen(command, env=variables, stdout=log, stderr=log, cwd=folder)
            running.callback(process.wait)
            running.callback(kill_tree, process.pid)
            return process.pid

        url, master_log = f"spark://{HOST}:{port}", folder / "master.log"
        start("master", "master.Master", "--port", str(port))
        wait_until(lambda: "ALIVE" in master_log.read_text())
        size = ["--cores", "1", "--memory", "2g", "--work-dir"]
        pids = [
            start(f"worker{n}", "worker.Worker", *size, folder / f"work{n}", url)
            for n in range(workers)
        ]
        wait_until(lambda: master_log.read_text().count("Registering worker") == workers)
        yield Cluster(url, pids)


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@contextmanager
def connect_server(folder, python=sys.executable):
    """A real Spark Connect server, whose tasks run on this Python."""
    port = free_port()
    settings = {
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": HOST,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.driver.extraJavaOptions": QUICK_JVM,
    }
    command = [SPARK_HOME / "bin" / "spark-submit", "--master", "local[2]"]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    variables = environment(SPARK_HOME=str(SPARK_HOME), PYSPARK_PYTHON=python)
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, env=variables, stdout=log, stderr=log, cwd=folder)
    try:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        yield f"sc://{HOST}:{port}"
    finally:
        kill_tree(server.pid)
        server.wait()
