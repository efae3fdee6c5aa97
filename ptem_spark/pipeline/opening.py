"""Starts the Spark that can read an input's tables."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from ptem_spark.files.location import Location
from ptem_spark.settings import Execution, Publishing
from ptem_spark.sources.tables import Layout
from ptem_spark.spark.cluster import is_remote, shares_this_machine
from ptem_spark.spark.packing import ship_environment
from ptem_spark.spark.session import spark_session
from ptem_spark.spark.settings import DELTA

# Spark's default catalog lives in memory: it has no tables to read, and forgets what is published.
METASTORE = {"spark.sql.catalogImplementation": "hive"}
NO_PUBLISHING = Publishing()


def connector_settings(layout: Layout | None, publishing: Publishing) -> dict[str, str]:
    tables = list(layout.tables.values()) if layout else []
    formats = {table.format for table in tables} | {publishing.publish_format}
    databases = [table.name.rpartition(".")[0] for table in tables if table.format == "table"]
    databases += [publishing.publish_to] if publishing.publish_to else []
    in_session_catalog = any("." not in name.removeprefix("spark_catalog.") for name in databases)
    return (DELTA if "delta" in formats else {}) | (METASTORE if in_session_catalog else {})


def check_executors(
    spark: SparkSession,
    shared: dict[str, Location],
    execution: Execution,
    posts: Location | None = None,
) -> None:
    """They must see each of the `shared` files, and be able to write beside it."""
    if shares_this_machine(spark):
        return
    # It loads numba, which a local job does while its JVM starts.
    from ptem_spark.engines.probe import OtherPackages, probe

    readable = shared | ({"the input": posts} if posts else {})
    writable = {name: file.parent for name, file in shared.items()}
    try:
        probe(spark, readable, writable, execution.timeout)
    except OtherPackages:
        # A session that the user made is theirs to set up.
        if not (execution.remote and is_remote(spark)):
            raise
        ship_environment(spark)
        probe(spark, readable, writable, execution.timeout)


@contextmanager
def open_input(
    layout: Layout,
    execution: Execution,
    shared: dict[str, Location],
    publishing: Publishing = NO_PUBLISHING,
) -> Iterator[SparkSession]:
    # Only Spark can tell whether a catalog's table, or a folder that it alone can list, is Delta's.
    tables = layout.tables.values()
    may_read_delta = any(t.format == "table" or (t.is_guessed and not t.root) for t in tables)
    connectors = connector_settings(layout, publishing)
    with spark_session(execution, layout.posts.size, connectors, may_read_delta) as spark:
        is_listed = layout.posts.root is not None
        check_executors(spark, shared, execution, layout.posts.paths[0] if is_listed else None)
        yield spark
