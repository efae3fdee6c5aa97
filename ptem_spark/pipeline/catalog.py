"""Copies a run's tables into a catalog's database, each as one partition named by the run's id."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from ptem_spark.common.progress import log
from ptem_spark.errors import InputError, first_line
from ptem_spark.files.run_ids import RUN_ID
from ptem_spark.pipeline.frames import run_frame
from ptem_spark.pipeline.opening import connector_settings
from ptem_spark.results.erasure import DECIDING, Erasure
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import PRIVATE, PUBLIC
from ptem_spark.settings import Execution, Publishing
from ptem_spark.sources.names import quoted
from ptem_spark.spark.cluster import with_columns
from ptem_spark.spark.session import spark_session
from ptem_spark.store.store import Store

MARK = "ptem.table"
"""The property of every table that a job may write."""
MARKED = f"tblproperties ('{MARK}' = 'true')"
RUNS, CURRENT = "runs", "current_run"
UNMARKED_RUNS_COLUMNS = ["created_at", "model", "topics", "converged", "run_id"]


def session(publishing: Publishing, execution: Execution) -> AbstractContextManager[SparkSession]:
    """For a job that reads no posts. The database may have Delta tables, whatever the flags say."""
    return spark_session(execution, None, connector_settings(None, publishing), may_read_delta=True)


def _database(publishing: Publishing) -> str:
    return ".".join(map(quoted, str(publishing.publish_to).split(".")))


def _table(publishing: Publishing, name: str) -> str:
    return f"{_database(publishing)}.{quoted(name)}"


@contextmanager
def _naming_the_cause(publishing: Publishing) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        raise InputError(
            f"Cannot publish {publishing.publish_format} tables to {publishing.publish_to}: "
            f"{first_line(error)}"
        ) from error


def _is_unmarked(spark: SparkSession, table: str) -> bool:
    if not spark.catalog.tableExists(table):
        return False
    return all(row.key != MARK for row in spark.sql(f"show tblproperties {table}").collect())


def _has_only_runs(spark: SparkSession, table: str) -> bool:
    partitions = [column.name for column in spark.catalog.listColumns(table) if column.isPartition]
    is_other = ~F.coalesce(F.col("run_id").rlike(f"^{RUN_ID.pattern}$"), F.lit(False))
    return partitions == ["run_id"] and spark.table(table).where(is_other).isEmpty()


def _left_unmarked(spark: SparkSession, publishing: Publishing) -> list[str]:
    """The tables of release 0.2.0, which marked none. Its table `runs` vouches for the others."""
    runs = _table(publishing, RUNS)
    if not (
        _is_unmarked(spark, runs)
        and spark.table(runs).columns == UNMARKED_RUNS_COLUMNS
        and _has_only_runs(spark, runs)
    ):
        return []
    tables = (_table(publishing, name) for name in PUBLIC)
    return [*(t for t in tables if _is_unmarked(spark, t) and _has_only_runs(spark, t)), runs]


def open_database(spark: SparkSession, publishing: Publishing, names: Iterable[str]) -> None:
    """Refuses a database in which any of these tables is someone else's.

    Call it before a long fit too, so that a wrong name or a missing connector fails at once.
    """
    with _naming_the_cause(publishing):
        spark.sql(f"create database if not exists {_database(publishing)}")
        earlier = _left_unmarked(spark, publishing)
        tables = {name: _table(publishing, name) for name in (*names, RUNS, CURRENT)}
        if others := [n for n, t in tables.items() if t not in earlier and _is_unmarked(spark, t)]:
            raise InputError(
                f"The database {publishing.publish_to} has tables that ptem did not make: "
                f"{', '.join(others)}. No table was changed. Give --publish-to another database."
            )
        for table in earlier:
            spark.sql(f"alter table {table} set {MARKED}")


def _replace_partition(frame: DataFrame, table: str, run_id: str, table_format: str) -> None:
    spark = frame.sparkSession
    # Ids are text here, since a later run's may be.
    frame = with_columns(
        frame, {n: F.col(n).cast("string") for n in frame.columns if n.endswith("_id")}
    )
    declared = {
        field.name: f"{quoted(field.name)} {field.dataType.simpleString()}"
        for field in frame.schema
    }
    spark.sql(
        f"create table if not exists {table} ({', '.join(declared.values())}, run_id string) "
        f"using {table_format} partitioned by (run_id) {MARKED}"
    )
    present = spark.table(table).columns
    if added := [column for name, column in declared.items() if name not in present]:
        spark.sql(f"alter table {table} add columns ({', '.join(added)})")
    names = [name for name in spark.table(table).columns if name != "run_id"]
    values = ", ".join(quoted(name) if name in declared else "null" for name in names)
    spark.sql(
        f"insert overwrite {table} partition (run_id = '{run_id}') select {values} from {{rows}}",
        rows=frame,
    )


def make_current(spark: SparkSession, run: Run, publishing: Publishing) -> None:
    table = _table(publishing, CURRENT)
    with _naming_the_cause(publishing):
        spark.sql(
            f"create table if not exists {table} (run_id string) "
            f"using {publishing.publish_format} {MARKED}"
        )
        spark.sql(f"insert overwrite {table} values ('{run.id}')")


def publish(spark: SparkSession, run: Run, publishing: Publishing) -> None:
    """The table `runs` is written after the others, so a run that is listed there is whole."""
    names = [name for name in run.table_names if name not in PRIVATE]
    run.check(names)
    open_database(spark, publishing, names)
    frames = {name: run_frame(spark, run, name) for name in names}
    frames[RUNS] = spark.range(1).select(
        F.lit(run.record.created_at).cast("timestamp").alias("created_at"),
        F.lit(run.record.settings.model).alias("model"),
        F.lit(run.record.fit.topics).alias("topics"),
        F.lit(run.converged).alias("converged"),
    )
    with _naming_the_cause(publishing):
        for name, frame in frames.items():
            _replace_partition(frame, _table(publishing, name), run.id, publishing.publish_format)
    if Store(run.store).latest_id() == run.id:
        make_current(spark, run, publishing)
    log.info("Published %d tables to %s.", len(frames), publishing.publish_to)


def roll_back(spark: SparkSession, run: Run, publishing: Publishing) -> None:
    """The run is copied first, unless the catalog has it."""
    open_database(spark, publishing, [])
    with _naming_the_cause(publishing):
        has_runs = spark.catalog.tableExists(runs := _table(publishing, RUNS))
        is_listed = has_runs and not spark.table(runs).where(F.col("run_id") == run.id).isEmpty()
    (make_current if is_listed else publish)(spark, run, publishing)


def _erased(
    batches: Iterable[pa.RecordBatch], name: str, erasure: Erasure
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from erasure.applied(name, pa.Table.from_batches([batch])).to_batches()


@contextmanager
def _overwriting_by_partition(spark: SparkSession) -> Iterator[None]:
    """Spark then writes the new rows aside, and may read the very table that it replaces."""
    before = spark.conf.get(mode := "spark.sql.sources.partitionOverwriteMode")
    spark.conf.set(mode, "dynamic")
    try:
        yield
    finally:
        spark.conf.set(mode, before or "static")


def _erase_table(spark: SparkSession, table: str, name: str, erasure: Erasure) -> None:
    def sizes(rows: DataFrame) -> dict[str, Row]:
        counts = (F.count(quoted(column)) for column in rows.columns)
        return {row.run_id: row for row in rows.groupBy("run_id").agg(*counts).collect()}

    rows = spark.table(table)
    kept = rows.mapInArrow(partial(_erased, name=name, erasure=erasure), rows.schema)
    before, after = sizes(rows), sizes(kept)
    if changed := [run_id for run_id in after if after[run_id] != before[run_id]]:
        theirs = rows.where(F.col("run_id").isin(changed))
        with _overwriting_by_partition(spark):
            kept = theirs.mapInArrow(partial(_erased, name=name, erasure=erasure), rows.schema)
            kept.write.insertInto(table, overwrite=True)
    for run_id in filter(RUN_ID.fullmatch, before.keys() - after.keys()):
        nulls = ", ".join(["null"] * (len(rows.columns) - 1))
        spark.sql(
            f"insert overwrite {table} partition (run_id = '{run_id}') select {nulls} limit 0"
        )


def erase(spark: SparkSession, erasure: Erasure, publishing: Publishing) -> None:
    """In every run that the database has, also those that the store no longer does."""
    with _naming_the_cause(publishing):
        if not spark.catalog.tableExists(_table(publishing, RUNS)):
            raise InputError(f"No run has been published to {publishing.publish_to}.")
        open_database(spark, publishing, [])
        for name in PUBLIC:
            exists = spark.catalog.tableExists(table := _table(publishing, name))
            is_ours = exists and not _is_unmarked(spark, table)
            if is_ours and set(DECIDING).intersection(spark.table(table).columns):
                _erase_table(spark, table, name, erasure)
