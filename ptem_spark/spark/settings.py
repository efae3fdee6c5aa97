"""What Spark's settings say, without importing Spark."""

import os
from pathlib import Path

LOOPBACK = "127.0.0.1"
QUIET_LOGGING = (
    f"-Dlog4j.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"
)
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def is_true(value: str) -> bool:
    """As Spark reads a boolean setting."""
    return value.strip().lower() == "true"


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_local(master: str | None) -> bool:
    """Whether tasks run inside the driver's own JVM."""
    return master is None or master.partition("[")[0] == "local"


def is_on_this_machine(master: str | None) -> bool:
    """Also true of `local-cluster`, whose executors are processes of their own."""
    return master is None or master.startswith("local")
