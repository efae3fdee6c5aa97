"""Applies a function to each of a few items, such as shards, where the job's cores are."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from pyspark.sql import SparkSession

from ptem_spark.spark.cluster import count_cores, shares_this_machine
from ptem_spark.spark.workers import lighten_worker


def run_tasks[Item, Made](
    spark: SparkSession,
    work: Callable[[Item], Made],
    items: Sequence[Item],
    tasks: int | None = None,
    barrier: bool = False,
) -> list[Made]:
    """In order, and by default with a task for each. It needs no SparkContext."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        lighten_worker()
        for place in [place for batch in batches for place in batch["id"].to_pylist()]:
            yield pa.record_batch({"place": [place], "made": [pickle.dumps(work(items[place]))]})

    places = spark.range(0, len(items), numPartitions=tasks or len(items))
    rows = places.mapInArrow(run, "place long, made binary", barrier=barrier).collect()
    return [pickle.loads(row.made) for row in sorted(rows)]


def map_in_tasks[Item, Made](
    spark: SparkSession, work: Callable[[Item], Made], items: Sequence[Item]
) -> Iterator[Made]:
    """In order."""
    tasks = min(len(items), count_cores(spark))
    if not shares_this_machine(spark):
        yield from run_tasks(spark, work, items, tasks)
        return
    # Threads have the same cores, and spare a Spark job.
    with ThreadPoolExecutor(tasks) as threads:
        yield from threads.map(work, items)
