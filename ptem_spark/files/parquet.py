"""A table is a folder of Parquet parts."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ptem_spark.errors import DamagedRun
from ptem_spark.files.location import Location

PART = re.compile(r"part-\d{5,}(-\d{5,})?\.parquet")


def write_file(file: Location, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    # Estimates hardly repeat, so a dictionary of them would be built only to be thrown away.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pq.write_table(table, sink, use_dictionary=repeating, write_page_checksum=True)
    file.write(sink.getvalue(), durable=True)


def write_part(folder: Location, part: int, table: pa.Table, piece: int | None = None) -> None:
    name = f"part-{part:05d}" + ("" if piece is None else f"-{piece:05d}")
    write_file(folder / f"{name}.parquet", table)


def parts_of(folder: Location) -> list[Location]:
    return [child for child in folder.children() if PART.fullmatch(child.name)]


@contextmanager
def open_part(part: Location) -> Iterator[pq.ParquetFile]:
    with part.open() as file:
        try:
            yield pq.ParquetFile(file, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            raise DamagedRun.at(part, f"is cut off or damaged ({str(error).strip()})") from error


def read_part(part: Location, columns: list[str] | None = None) -> pa.Table:
    with open_part(part) as file:
        return file.read(columns)


def read_table(folder: Location, columns: list[str] | None = None) -> pa.Table:
    return pa.concat_tables(read_part(part, columns) for part in parts_of(folder))
