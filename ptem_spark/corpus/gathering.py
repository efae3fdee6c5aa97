"""Brings a bounded number of posts to the driver, through files."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.ids import in_id_order
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.record_layout import no_records
from ptem_spark.corpus.user_records import user_records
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
    """Unlike `toArrow`, this spares the driver's heap."""
    written = frame.mapInArrow(partial(_write, folder=folder), "name string").collect()
    parts = [read_table(folder / row.name) for row in written]
    return pa.concat_tables(parts) if parts else to_arrow_schema(frame.schema).empty_table()


def _recency(time: str, post: str) -> str:
    """Posts that share one time are cut by a hash, so that a limit holds for any input."""
    return f"named_struct('time', coalesce({time}, {-(2**62)}L), 'tie', xxhash64({post}))"


def newest_and_records(
    posts: Posts, most: int, min_answers: int, folder: Location
) -> tuple[Discussions, pa.Table]:
    """The newest posts, and users' records of the answers before those."""
    rows, records, recency = posts.thread_rows(), no_records(), _recency("time", "id")
    if posts.audit.answers + posts.audit.dropped["question"] > most:
        newest = rows.selectExpr(f"{recency} as key").orderBy(F.desc("key")).limit(most)
        cut, tie = newest.agg(F.min("key")).collect()[0][0]
        oldest = f"named_struct('time', {cut}L, 'tie', {tie}L)"
        rows = rows.where(f"{recency} >= {oldest}")
        is_older = f"{_recency('time', 'answer_id')} < {oldest}"
        records = gather(user_records(posts, is_older, cut, min_answers), folder / "records")
    kept = gather(posts.named(rows).drop("length", "title_length"), folder)
    return Discussions.of(kept), in_id_order(records, records["user_id"])
