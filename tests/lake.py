"""Real connectors and an S3 server on loopback, with dummy keys."""

import logging
import os
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pyspark

from ptem_spark.spark.settings import DELTA

HAS_ICEBERG = pyspark.__version__.startswith("4.1.")
"""Its connector runs on no later Spark, and the other connectors on no earlier one."""
JARS = [
    jar
    for jar in sorted(Path(sys.prefix, "connectors").glob("*.jar"))
    if jar.name.startswith("iceberg") == HAS_ICEBERG
]
IS_INSTALLED = bool(JARS and find_spec("moto"))
BUCKET, SECRET = "lake", "dummy-secret-key"


@contextmanager
def s3_server():
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    boto3.client("s3").create_bucket(Bucket=BUCKET)
    try:
        yield
    finally:
        server.stop()


@contextmanager
def settings(folder, has_lake):
    """For Spark, as KEY=VALUE."""
    # The tests repeat the same queries, whose compiled code is worth keeping.
    conf = {
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.sql.codegen.cache.maxEntries": 3000,
    }
    if not (IS_INSTALLED and has_lake):
        # Quicker on tiny inputs. The integration tests keep a job's own settings.
        conf |= {"spark.sql.shuffle.partitions": 2, "spark.sql.adaptive.enabled": "false"}
        yield [f"{key}={value}" for key, value in conf.items()]
        return
    conf["spark.jars"] = ",".join(f"local:{jar}" for jar in JARS)
    if HAS_ICEBERG:
        conf |= {
            "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.ice.type": "hadoop",
            "spark.sql.catalog.ice.warehouse": folder / "iceberg",
        }
    else:
        conf |= DELTA | {"spark.databricks.delta.snapshotPartitions": 1}
    with s3_server():
        yield [f"{key}={value}" for key, value in conf.items()]
