"""Brings a bounded number of posts to the driver, through files."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.posts import Posts
from ptem_spark.files.ipc import read_table, write_table
from ptem_spark.files.location import Location
from ptem_spark.spark.private import to_arrow_schema
from ptem_spark.spark.workers import lighten_worker


def task_number() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


def _write(batches: Iterator[pa.RecordBatch], folder: Location) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    if taken := list(batches):
        name = f"part-{task_number()}.arrow"
        write_table(folder / name, pa.Table.from_batches(taken))
        yield pa.record_batch({"name": [name]})


def gather(frame: DataFrame, folder: Location) -> pa.Table:
    """PySpark 3.5 has no public way to collect Arrow, and this spares the driver's heap."""
    written = frame.mapInArrow(partial(_write, folder=folder), "name string").collect()
    parts = [read_table(folder / row.name) for row in written]
    return pa.concat_tables(parts) if parts else to_arrow_schema(frame.schema).empty_table()


def newest_discussions(posts: Posts, most: int, folder: Location) -> Discussions:
    rows = posts.thread_rows()
    if posts.audit.answers + posts.audit.dropped["question"] > most:
        newest = rows.select("time").orderBy(F.desc("time")).limit(most)
        (start,) = newest.agg(F.min("time")).collect()[0]
        # Posts that share one time are cut by a hash, so that the limit holds for any input.
        tied = rows.where(F.col("time") == start).orderBy(
            F.xxhash64("question_id"), "is_question", "id"
        )
        rows = rows.where(F.col("time") > start).union(tied.limit(most // 10 + 1))
    return Discussions.of(gather(posts.named(rows).drop("length", "title_length"), folder))
