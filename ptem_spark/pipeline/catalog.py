"""Copies a run's tables into a catalog's database, each as one partition named by the run's id."""

from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ptem_spark.errors import InputError, first_line
from ptem_spark.progress import log
from ptem_spark.settings import Publishing
from ptem_spark.sources.names import quoted
from ptem_spark.sources.paths import spark_path
from ptem_spark.store.store import Run

PRIVATE = ("routing_posts", "routing_terms", "bad_rows")
"""These hold the input's own text, or serve only `route`."""


def run_frame(spark: SparkSession, run: Run, name: str) -> DataFrame:
    run.require_table(name)
    return spark.read.parquet(spark_path(run.folder / name))


def _database(publishing: Publishing) -> str:
    return ".".join(map(quoted, str(publishing.publish_to).split(".")))


@contextmanager
def _naming_the_cause(publishing: Publishing, outcome: str = "") -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        raise InputError(
            f"{outcome}Cannot publish {publishing.publish_format} tables to {publishing.publish_to}: "
            f"{first_line(error)}"
        ) from error


def open_database(spark: SparkSession, publishing: Publishing) -> None:
    """Call it before a long fit, so that a wrong name or a missing connector fails at once."""
    if publishing.publish_to:
        with _naming_the_cause(publishing):
            spark.sql(f"create database if not exists {_database(publishing)}")


def _replace_partition(frame: DataFrame, table: str, run_id: str, table_format: str) -> None:
    spark = frame.sparkSession
    # Ids are text here, since a later run's may be.
    frame = frame.withColumns(
        {n: F.col(n).cast("string") for n in frame.columns if n.endswith("_id")}
    )
    declared = {
        field.name: f"{quoted(field.name)} {field.dataType.simpleString()}"
        for field in frame.schema
    }
    spark.sql(
        f"create table if not exists {table} ({', '.join(declared.values())}, run_id string) "
        f"using {table_format} partitioned by (run_id)"
    )
    present = spark.table(table).columns
    if "run_id" not in present:
        raise InputError(
            f"The table {table} exists and is not one of ptem's. Use another database."
        )
    if added := [column for name, column in declared.items() if name not in present]:
        spark.sql(f"alter table {table} add columns ({', '.join(added)})")
    names = [name for name in spark.table(table).columns if name != "run_id"]
    values = ", ".join(quoted(name) if name in declared else "null" for name in names)
    spark.sql(
        f"insert overwrite {table} partition (run_id = '{run_id}') select {values} from {{rows}}",
        rows=frame,
    )


def publish(spark: SparkSession, run: Run, publishing: Publishing) -> None:
    """The table `runs` is written last, so a run that is listed there is whole."""
    frames = {name: run_frame(spark, run, name) for name in run.table_names if name not in PRIVATE}
    manifest = run.manifest
    frames["runs"] = spark.range(1).select(
        F.lit(manifest["created_at"]).cast("timestamp").alias("created_at"),
        F.lit(manifest["settings"]["model"]).alias("model"),
        F.lit(manifest["fit"]["topics"]).alias("topics"),
        F.lit(manifest["fit"]["converged"]).alias("converged"),
    )
    with _naming_the_cause(publishing, f"Run {run.id} is in the store. "):
        for name, frame in frames.items():
            table = f"{_database(publishing)}.{quoted(name)}"
            _replace_partition(frame, table, run.id, publishing.publish_format)
    log.info("Published %d tables to %s.", len(frames), publishing.publish_to)
