"""Parquet and ORC through Arrow, where Spark's own readers fail or would shift the times.

Spark cannot skip columns or files here, so this is never the first choice.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc
from pyspark.sql import DataFrame, SparkSession

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.sources.tables import Table, data_files, partition_values
from ptem_spark.spark.cluster import count_cores
from ptem_spark.spark.private import from_arrow_schema, to_arrow_schema
from ptem_spark.spark.workers import lighten_worker

BATCH_ROWS, MOST_FILES_EXAMINED = 10_000, 32


def schema_of(file: Location, table_format: str) -> pa.Schema:
    with file.open() as opened:
        try:
            schema = orc.ORCFile(opened).schema if table_format == "orc" else pq.read_schema(opened)
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(
                f"{file.name} is cut off (truncated), or is not {table_format} (see --format): {error}"
            ) from error
    return schema.remove_metadata()


def row_group_sizes(table: Table) -> list[int]:
    """Of a few Parquet files, which may have fewer row groups than the job has cores."""
    files = [file for path in table.paths for file in data_files(path)] if table.root else []
    sizes: list[int] = []
    if table.format == "parquet" and len(files) <= MOST_FILES_EXAMINED:
        for file in files:
            # What is wrong with a file is for its reader to say.
            with suppress(pa.ArrowInvalid, OSError), file.open() as opened:
                facts = pq.read_metadata(opened)
                sizes += [facts.row_group(n).total_byte_size for n in range(facts.num_row_groups)]
    return sizes


def _blocks(file: Location, table_format: str, share: slice) -> Iterator[pa.Table]:
    with file.open() as opened:
        if table_format == "orc":
            stripes = orc.ORCFile(opened)
            yield from (pa.table(stripes.read_stripe(n)) for n in range(stripes.nstripes)[share])
        else:
            groups = pq.ParquetFile(opened)
            own = range(groups.num_row_groups)[share]
            yield from map(pa.table, groups.iter_batches(BATCH_ROWS, own) if own else [])


def _read(
    numbers: Iterator[pa.RecordBatch],
    tasks: list[tuple[Location, slice]],
    table_format: str,
    root: Location | None,
    schema: pa.Schema,
) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for file, share in (tasks[task] for batch in numbers for task in batch["id"].to_pylist()):
        fixed = partition_values(file, root)
        for block in _blocks(file, table_format, share):
            columns = [
                block[name].cast(kind, safe=False)
                if name in block.column_names
                else pa.repeat(pa.scalar(fixed.get(name), kind), len(block))
                for name, kind in zip(schema.names, schema.types, strict=True)
            ]
            yield from pa.table(columns, schema=schema).to_batches(BATCH_ROWS)


def read_with_arrow(
    spark: SparkSession, files: list[Location], table_format: str, root: Location | None = None
) -> DataFrame:
    """The files share one schema."""
    own, cores = schema_of(files[0], table_format), count_cores(spark)
    partitions = {name for file in files for name in partition_values(file, root)} - {*own.names}
    fields = [*own, *(pa.field(name, pa.string()) for name in sorted(partitions))]
    schema = from_arrow_schema(pa.schema(fields), prefer_timestamp_ntz=True)
    shares = -(-cores // len(files))
    tasks = [(file, slice(share, None, shares)) for file in files for share in range(shares)]
    read = partial(
        _read, tasks=tasks, table_format=table_format, root=root, schema=to_arrow_schema(schema)
    )
    return spark.range(len(tasks), numPartitions=min(len(tasks), 4 * cores)).mapInArrow(
        read, schema
    )
