"""Tables that Spark reads by itself: Parquet, ORC, Delta, Iceberg and a catalog's."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from ptem_spark.errors import InputError, first_line
from ptem_spark.files.location import Location
from ptem_spark.sources.arrow_files import read_with_arrow
from ptem_spark.sources.layout import logged_format
from ptem_spark.sources.mixed_schemas import read_by_schema
from ptem_spark.sources.names import quoted
from ptem_spark.sources.paths import spark_path, spark_uri
from ptem_spark.sources.tables import Table
from ptem_spark.spark import private
from ptem_spark.spark.cluster import analysed, is_remote

Version = dict[str, Any]
"""Which state of a versioned table was read."""

MIXED_TYPES = "has files that give one column different types"
ZONED_TIMES = "has ORC's zoned timestamps, which Spark cannot read"
FAULTS = {
    "needs a connector that Spark does not have. Add it with --packages or --jars": (
        *("DATA_SOURCE_NOT_FOUND", "ClassNotFound", "No FileSystem", "Cannot find catalog"),
    ),
    "does not exist": ("PATH_NOT_FOUND",),
    "may not be read by this user": ("Permission denied", "AccessDenied", "AccessControl"),
    "does not exist as a file, or as a catalog's table": (
        *("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "REQUIRES_SINGLE_PART_NAMESPACE"),
    ),
    "is cut off (truncated), or is not {format} (see --format)": (
        *("not a Parquet file", "CANNOT_READ_FILE_FOOTER", "Could not read footer"),
        *("Malformed ORC", "FileFormatException", "InvalidProtocolBuffer"),
    ),
    "has no {format} files of its own. Give the folder or the pattern that has them": (
        "UNABLE_TO_INFER_SCHEMA",
    ),
    MIXED_TYPES: ("CANNOT_MERGE", "Failed merging schema"),
    ZONED_TIMES: ("with local time zone",),
}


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


def _versioned_table(spark: SparkSession, table: Table) -> tuple[DataFrame, Version]:
    if table.format == "table":
        return _catalog_table(spark, table.name)
    uri = spark_uri(table.paths[0])
    if table.format == "delta":
        spark.read.format("delta").load(uri)
        return _delta(spark, f"delta.{quoted(uri)}")
    log = table.paths[0] / "metadata"
    if table.root and not any(re.match(r"v\d+\.", file.name) for file in log.children()):
        raise InputError(
            f"The Iceberg table in {table.paths[0]} belongs to a catalog, which alone knows its "
            "current state. Give its name there, as CATALOG.DATABASE.TABLE, and that catalog's "
            "settings with --conf."
        )
    return _iceberg(spark, uri, spark.read.format("iceberg").load(f"{uri}#refs"))


def possible_roots(table: Table) -> set[Location]:
    """The folders of which its paths could be the whole, a partition or a data file."""
    roots = set(table.paths) if len(table.paths) == 1 else set()
    for path in table.paths:
        folder = path.parent if path.name.endswith((".parquet", ".orc")) else path
        while "=" in folder.name or "*" in folder.name:
            folder = folder.parent
        roots |= {folder, folder.parent} if folder.name == "data" else {folder}
    return roots


def _with_true_format(spark: SparkSession, table: Table) -> Table:
    """Spark looks where Arrow cannot."""

    def has_file(folder: Location, pattern: str) -> bool:
        if is_remote(spark):
            raise InputError(f"Only the server can list {table.name}. Give its --format.")
        return private.any_file_matches(spark, f"{spark_path(folder)}/{pattern}")

    for root in sorted(possible_roots(table), key=str):
        if not (kind := logged_format(root) if table.root else logged_format(root, has_file)):
            continue
        if table.paths == (root,) and kind != "hudi":
            return replace(table, format=kind)
        whole = "the table's name in a catalog" if kind == "hudi" else "that folder"
        raise InputError(
            f"The input {table.name} is in the {kind.title()} table {root}, whose files also hold "
            f"deleted and outdated rows. Give {whole}, or --format {table.format} to read the "
            "files as they are."
        )
    return table


def _files(spark: SparkSession, table: Table) -> list[DataFrame]:
    def with_spark(paths: list[Location]) -> DataFrame:
        # Without merging, a column that only later files have would be lost without a word.
        reader = spark.read.format(table.format).option("mergeSchema", True)
        if table.root and any("=" in path.uri.removeprefix(table.root.uri) for path in paths):
            reader = reader.option("basePath", spark_uri(table.root))
        return analysed(reader.load([spark_path(path) for path in paths]))

    with_arrow = partial(read_with_arrow, spark, table_format=table.format, root=table.root)
    # ORC's times have no zone, and Spark takes them to be in the JVM's.
    would_shift = table.format == "orc" and private.time_zone() not in ("UTC", "Etc/UTC")
    if table.root and (would_shift or not private.has_file_systems()):
        return read_by_schema(table, with_arrow)
    try:
        return [with_spark(list(table.paths))]
    except (PySparkException, Py4JJavaError) as error:
        if not table.root or _fault(error) not in (MIXED_TYPES, ZONED_TIMES):
            raise
        return read_by_schema(table, with_arrow if table.format == "orc" else with_spark)


def _fault(error: Exception) -> str:
    report = str(error)
    faults = (fault for fault, signs in FAULTS.items() if any(sign in report for sign in signs))
    return next(faults, "cannot be read as {format}")


def read_lake_table(spark: SparkSession, table: Table) -> tuple[list[DataFrame], Version]:
    """There are several frames only if the table's files disagree on a column's type."""
    try:
        if table.format in ("parquet", "orc") and table.is_guessed:
            table = _with_true_format(spark, table)
        if table.format in ("parquet", "orc"):
            return _files(spark, table), {}
        frame, version = _versioned_table(spark, table)
        return [analysed(frame)], {"format": table.format} | version
    except (PySparkException, Py4JJavaError) as error:
        fault = _fault(error).format(format=table.format.replace("table", "a catalog's table"))
        raise InputError(f"The input {table.name} {fault}: {first_line(error)}") from error
