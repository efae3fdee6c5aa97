"""DataFrames to tables in a store or an output folder, and back."""

import json
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ptem_spark.corpus.gathering import task_number
from ptem_spark.corpus.posts import Posts
from ptem_spark.errors import passing_on_input_errors
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import open_part, write_part
from ptem_spark.results.labels import LABEL_COLUMNS
from ptem_spark.results.run import Run
from ptem_spark.results.upgrade import ADDED_COLUMNS
from ptem_spark.sources.arrow_files import read_with_arrow
from ptem_spark.sources.paths import spark_path
from ptem_spark.spark import private
from ptem_spark.spark.private import from_arrow_schema, to_arrow_schema
from ptem_spark.spark.workers import lighten_worker


def _with_labels(frame: DataFrame, run: Run, column: str) -> DataFrame:
    """As `Run.read` gives them."""
    label = F.from_json(F.lit(json.dumps(run.labels)), "array<string>")[F.col("topic")]
    if "kind" in frame.columns:
        label = F.when(F.col("kind") == "topic", label)
    return frame.withColumn(column, F.coalesce(label, column))


def run_frame(spark: SparkSession, run: Run, name: str) -> DataFrame:
    if private.has_file_systems():
        # Given the schema, Spark starts no job to find it.
        with open_part((parts := run.parts(name))[0]) as first:
            schema = from_arrow_schema(first.schema_arrow, prefer_timestamp_ntz=True)
        frame = spark.read.schema(schema).parquet(*map(spark_path, parts))
    else:
        frame = read_with_arrow(spark, run.parts(name), "parquet")
    if name in LABEL_COLUMNS:
        frame = _with_labels(frame, run, LABEL_COLUMNS[name])
    added = from_arrow_schema(pa.schema(ADDED_COLUMNS.get(name, {})))
    return frame.select(
        "*",
        *(F.lit(None).cast(f.dataType).alias(f.name) for f in added if f.name not in frame.columns),
    )


def _write(batches: Iterator[pa.RecordBatch], folder: Location) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for piece, batch in enumerate(batches):
        write_part(folder, task_number(), pa.Table.from_batches([batch]), piece)
        yield pa.record_batch({"rows": [len(batch)]})


def write_frame(frame: DataFrame, folder: Location) -> int:
    """Returns the number of rows. Unlike Spark's own writer, it renames nothing."""
    with passing_on_input_errors():
        counts = frame.mapInArrow(partial(_write, folder=folder), "rows long").collect()
    if not counts:
        write_part(folder, 0, to_arrow_schema(frame.schema).empty_table())
    return sum(row.rows for row in counts)


def write_bad_rows(posts: Posts, folder: Location) -> None:
    if (rows := posts.bad_rows()) is not None:
        write_frame(rows.repartition(1).sortWithinPartitions(*rows.columns), folder)
