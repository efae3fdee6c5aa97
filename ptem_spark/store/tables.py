"""A table is a folder of Parquet parts."""

import pyarrow as pa
import pyarrow.parquet as pq

from ptem_spark.files import Location


def write_part(folder: Location, part: int, table: pa.Table, piece: int | None = None) -> None:
    sink = pa.BufferOutputStream()
    # Estimates hardly repeat, so a dictionary of them would be built only to be thrown away.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pq.write_table(table, sink, use_dictionary=repeating)
    name = f"part-{part:05d}" + ("" if piece is None else f"-{piece:05d}")
    (folder / f"{name}.parquet").write(sink.getvalue(), durable=True)


def parts_of(folder: Location) -> list[Location]:
    return [child for child in folder.children() if child.name.startswith("part-")]


def read_part(part: Location, columns: list[str] | None = None) -> pa.Table:
    with part.open() as file:
        return pq.ParquetFile(file).read(columns)


def read_table(folder: Location, columns: list[str] | None = None) -> pa.Table:
    return pa.concat_tables(read_part(part, columns) for part in parts_of(folder))
