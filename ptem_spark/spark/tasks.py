"""Applies a function to each of a few items, such as shards, where the job's cores are."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from pyspark.sql import SparkSession

from ptem_spark.spark.settings import is_local
from ptem_spark.spark.workers import lighten_worker


def map_in_tasks[Item, Made](
    spark: SparkSession, work: Callable[[Item], Made], items: Sequence[Item]
) -> Iterator[Made]:
    """In order. Unlike an RDD's `map`, this finds its Python workers already running."""
    tasks = min(len(items), spark.sparkContext.defaultParallelism)
    if is_local(spark.sparkContext.master):
        # Threads have the same cores, and spare a Spark job.
        with ThreadPoolExecutor(tasks) as threads:
            yield from threads.map(work, items)
        return

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        lighten_worker()
        for place in (place for batch in batches for place in batch["id"].to_pylist()):
            yield pa.record_batch({"made": [pickle.dumps(work(items[place]))]})

    rows = spark.range(len(items), numPartitions=tasks).mapInArrow(run, "made binary").collect()
    yield from (pickle.loads(row.made) for row in rows)
