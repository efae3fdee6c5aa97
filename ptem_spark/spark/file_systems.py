"""Gives a path one meaning, which is Spark's, before the job touches any file."""

from typing import TYPE_CHECKING

from ptem_spark.files import access, site
from ptem_spark.settings import Execution
from ptem_spark.spark.settings import is_submitted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

ENDPOINT, PATH_STYLE = "fs.s3a.endpoint", "fs.s3a.path.style.access"


def follow(spark: SparkSession) -> None:
    """Takes the settings of a session. A Connect server's are its own, so the site's stay."""
    from ptem_spark.spark import cluster, private

    if not cluster.is_remote(spark):
        access.use(private.hadoop_settings(spark), private.gateway())


def with_shared_access(execution: Execution) -> Execution:
    """For a command, which has no session yet. Spark also gets an S3 endpoint that only AWS_* name."""
    given, gateway = site.for_hadoop(execution.spark_settings), None
    settings = site.hadoop_settings() | given
    if is_submitted():
        from ptem_spark.spark import private

        private.attach()
        settings, gateway = private.hadoop_settings(None) | given, private.gateway()
    if not access.has_jvm():
        access.use(settings, gateway)
    added = {n: v for n, v in site.s3_environment().items() if n.startswith(ENDPOINT)}
    if ENDPOINT in added | settings:
        added[PATH_STYLE] = "true"
    extra = (
        f"{site.HADOOP}{name}={value}" for name, value in added.items() if name not in settings
    )
    return execution.model_copy(update={"conf": (*extra, *execution.conf)})
