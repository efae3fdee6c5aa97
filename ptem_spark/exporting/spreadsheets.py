"""Tables as CSV or as a workbook. No text of a user's becomes a formula or a link."""

import io
from collections.abc import Iterable
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ptem_spark.report.charts import CREATOR

SHEET_ROWS = 2**20 - 1
"""Below the header."""
LARGEST_EXACT = 10**15
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
    # Spreadsheets know no time zones.
    return column.cast(pa.timestamp("us")) if pa.types.is_timestamp(column.type) else column


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return (
        pc.replace_substring_regex(column, FORMULA, r"'\1", max_replacements=1)
        if is_text
        else column
    )


def as_csv(parts: Iterable[pa.Table]) -> bytes:
    """Text that starts like a formula gets an apostrophe before it."""
    sink = io.BytesIO()
    for part in parts:
        table = pa.table([_inert(_flat(column)) for column in part.columns], part.column_names)
        if not sink.tell():
            sink.write(",".join(part.column_names).encode() + b"\n")
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return sink.getvalue()


def _cells(column: pa.ChunkedArray) -> list[object]:
    """A spreadsheet would round a long id."""
    is_long = (
        pa.types.is_integer(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= LARGEST_EXACT
    )
    return list((column.cast(pa.string()) if is_long else _flat(column)).to_pylist())


def as_workbook(tables: dict[str, pa.Table]) -> bytes:
    from xlsxwriter import Workbook

    sink = io.BytesIO()
    options = dict.fromkeys(("strings_to_formulas", "strings_to_urls"), False)
    options |= dict.fromkeys(("constant_memory", "nan_inf_to_errors"), True)
    with Workbook(sink, options | {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            # Left to itself it takes "{=…}" for a formula, whatever the options say.
            sheet.add_write_handler(str, type(sheet).write_string)
            sheet.set_column(0, table.num_columns - 1, 18)
            sheet.freeze_panes(1, 0)
            sheet.write_row(0, 0, table.column_names, book.add_format({"bold": True}))
            for number, row in enumerate(zip(*map(_cells, table.columns), strict=True), 1):
                sheet.write_row(number, 0, row)
    # A spreadsheet drops this when it saves, so a workbook that someone has edited is not ours.
    with ZipFile(sink, "a") as archive:
        archive.comment = CREATOR.encode()
    return sink.getvalue()
