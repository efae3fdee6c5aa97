"""Tables that Spark reads by itself: Parquet, ORC, Delta, Iceberg and a catalog's."""

from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from ptem_spark.errors import InputError, first_line
from ptem_spark.sources.layout import Table
from ptem_spark.sources.names import quoted
from ptem_spark.sources.paths import spark_path, spark_uri

Version = dict[str, Any]
"""Which state of a versioned table was read."""

MISSING_CONNECTOR = (
    "DATA_SOURCE_NOT_FOUND",
    "ClassNotFound",
    "No FileSystem",
    "Cannot find catalog",
)


def _delta(spark: SparkSession, name: str) -> tuple[DataFrame, Version]:
    (newest,) = spark.sql(f"describe history {name} limit 1").collect()
    return spark.sql(f"select * from {name} version as of {newest.version}"), {
        "version": newest.version
    }


def _iceberg(spark: SparkSession, name: str, references: DataFrame) -> tuple[DataFrame, Version]:
    reader = spark.read.format("iceberg")
    # Naming the snapshot makes every scan of the job see the same rows.
    for main in references.where("name = 'main'").collect():
        pinned = reader.option("versionAsOf", main.snapshot_id).load(name)
        return pinned, {"snapshot_id": main.snapshot_id}
    return reader.load(name), {}


def _catalog_table(spark: SparkSession, name: str) -> tuple[DataFrame, Version]:
    name = ".".join(map(quoted, name.split(".")))
    rows = spark.sql(f"describe table extended {name}").collect()
    provider = {row.col_name: row.data_type for row in rows}.get("Provider", "").lower()
    if provider == "delta":
        return _delta(spark, name)
    if provider == "iceberg":
        return _iceberg(spark, name, spark.table(f"{name}.refs"))
    return spark.table(name), {}


def _open(spark: SparkSession, table: Table) -> tuple[DataFrame, Version]:
    if table.format == "table":
        return _catalog_table(spark, table.name)
    uri = spark_uri(table.paths[0])
    if table.format == "delta":
        spark.read.format("delta").load(uri)
        return _delta(spark, f"delta.{quoted(uri)}")
    if table.format == "iceberg":
        return _iceberg(spark, uri, spark.read.format("iceberg").load(f"{uri}#refs"))
    # Without merging, a column that only later files have would be lost without a word.
    reader = spark.read.format(table.format).option("mergeSchema", True)
    if table.root and any("=" in path.uri.removeprefix(table.root.uri) for path in table.paths):
        reader = reader.option("basePath", spark_uri(table.root))
    return reader.load([spark_path(path) for path in table.paths]), {}


def read_lake_table(spark: SparkSession, table: Table) -> tuple[DataFrame, Version]:
    try:
        return _open(spark, table)
    except (PySparkException, Py4JJavaError) as error:
        cause = first_line(error)
        if any(sign in str(error) for sign in MISSING_CONNECTOR):
            fault = "needs a connector that Spark does not have. Add it with --packages or --jars"
        elif table.format == "table":
            fault = "does not exist as a file, and cannot be read as a catalog's table"
        else:
            fault = f"is cut off (truncated), or cannot be read as {table.format} (see --format)"
        raise InputError(f"The input {table.name} {fault}: {cause}") from error
