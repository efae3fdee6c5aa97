"""A command's output folder, which is replaced only once the new content is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from ptem_spark.corpus.gathering import task_number
from ptem_spark.corpus.posts import Posts
from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.progress import log
from ptem_spark.settings import Execution
from ptem_spark.store.store import new_run_id
from ptem_spark.store.tables import write_part
from ptem_spark.workers import lighten_worker

RECORD, WORKING = "_ptem", "_working-"
"""Readers of Parquet skip names that start with an underscore. The record lists what was written."""


@dataclass(frozen=True)
class Output:
    draft: Location
    scratch: Location

    @property
    def shared(self) -> dict[str, Location]:
        return {"the output": self.draft.parent / "started", "scratch": self.scratch / "started"}


def _earlier_output(folder: Location) -> set[str]:
    if folder.exists() and not folder.is_folder():
        raise InputError(f"{folder} is a file. Give --output a folder, which gets Parquet tables.")
    record = folder / RECORD
    written = set(record.read().decode().splitlines()) if record.exists() else set()
    present = {name for name in folder.files() if not name.startswith(WORKING)} - {RECORD}
    if present - written:
        raise InputError(
            f"{folder} has content that ptem did not write there, such as {min(present - written)}. "
            "Give --output a new folder."
        )
    return present


@contextmanager
def replacing(output: str, execution: Execution) -> Iterator[Output]:
    folder, name = Location.of(output), new_run_id()
    _earlier_output(folder)
    working = folder / f"{WORKING}{name}"
    scratch = Location.of(execution.scratch) / name if execution.scratch else working / "scratch"
    place = Output(working / "draft", scratch)
    try:
        for marker in place.shared.values():
            marker.write(b"")
        yield place
        old, new = _earlier_output(folder), place.draft.files()
        (folder / RECORD).write("\n".join(sorted(old.union(new))).encode())
        for file in old:
            (folder / file).delete()
            (folder / file).parent.delete_if_empty()
        for file in new:
            (place.draft / file).move_to(folder / file)
        (folder / RECORD).write("\n".join(new).encode())
    finally:
        scratch.delete()
        working.delete()
        folder.delete_if_empty()


def _write(batches: Iterator[pa.RecordBatch], folder: Location) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for piece, batch in enumerate(batches):
        write_part(folder, task_number(), pa.Table.from_batches([batch]), piece)
        yield pa.record_batch({"rows": [len(batch)]})


def write_frame(frame: DataFrame, folder: Location) -> int:
    """Returns the number of rows. Unlike Spark's own writer, it renames nothing."""
    counts = frame.mapInArrow(partial(_write, folder=folder), "rows long").collect()
    if not counts:
        write_part(folder, 0, to_arrow_schema(frame.schema).empty_table())
    return sum(row.rows for row in counts)


def write_bad_rows(posts: Posts, folder: Location) -> None:
    if (rows := posts.bad_rows()) is not None:
        count = write_frame(rows.repartition(1).sortWithinPartitions(*rows.columns), folder)
        log.warning("%d bad rows are set aside in %s.", count, folder.name)
