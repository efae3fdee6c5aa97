"""XML, CSV and JSON files as a DataFrame of text, parsed by tasks that each read a piece."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ptem_spark.common.balance import balance
from ptem_spark.errors import InputError, passing_on_input_errors
from ptem_spark.files.location import Location
from ptem_spark.settings import Parsing
from ptem_spark.sources import csv_rows, json_rows, xml_rows
from ptem_spark.sources.columns import Plan
from ptem_spark.sources.names import key_of, quoted
from ptem_spark.sources.pieces import COMPRESSED, PLACE, PROBLEM, RAW, Piece, Rows
from ptem_spark.sources.spellings import MISSING, THREE_NUMBERS, respell_numbers, respell_times
from ptem_spark.sources.spreading import spread, task_count
from ptem_spark.sources.tables import Table, partition_values, unpacked_size
from ptem_spark.spark.cluster import count_cores
from ptem_spark.spark.workers import lighten_worker

READERS = {"xml": xml_rows.read, "csv": csv_rows.read}


def _read(
    table_format: str, pieces: list[Piece], columns: list[str]
) -> Iterator[tuple[Rows, pa.Array]]:
    """With each row's place."""
    if table_format == "jsonl":
        yield from ((rows, rows.column(PLACE)) for rows in json_rows.read(pieces, columns))
        return
    for piece in pieces:
        if piece.start == 0:
            piece = replace(
                piece, encoding=_whole(piece.file, table_format, piece.encoding).encoding
            )
        for rows in READERS[table_format](piece, columns):
            numbers = pa.array(rows.lines).cast(pa.string())
            yield rows, pc.binary_join_element_wise(piece.place, numbers, "")


def _whole(file: Location, table_format: str, encoding: str) -> Piece:
    piece = Piece(file, encoding)
    return xml_rows.as_declared(piece) if table_format == "xml" else piece


def _column(rows: Rows, name: str) -> pa.Array:
    """Of several spellings of the name, each row takes the first that is not empty."""
    found = [rows.column(key) for key in rows.names if key_of(key) == key_of(name)]
    if len(found) > 1:
        return pc.coalesce(*(pc.if_else(pc.equal(column, ""), None, column) for column in found))
    return found[0] if found else pa.nulls(len(rows.lines), pa.string())


@dataclass(frozen=True)
class _Parser:
    format: str
    root: Location | None
    columns: list[str]
    times: list[str]
    numbers: list[str]
    date_order: str | None
    missing: dict[str, frozenset[str]]
    """For a column of users, the words that mark a missing value in this table."""

    def batches(self, pieces: list[Piece]) -> Iterator[pa.RecordBatch]:
        for values, alike in groupby(pieces, lambda piece: partition_values(piece.file, self.root)):
            yield from self._batches(
                list(alike), {key_of(name): own for name, own in values.items()}
            )

    def _batches(
        self, pieces: list[Piece], fixed: dict[str, str | None]
    ) -> Iterator[pa.RecordBatch]:
        in_file = [name for name in self.columns if key_of(name) not in fixed]
        for rows, places in _read(self.format, pieces, in_file):
            columns = {}
            for name in (*self.columns, PROBLEM, RAW):
                column = _column(rows, name)
                if key_of(name) in fixed:
                    column = pa.array([fixed[key_of(name)]] * len(column), pa.string())
                if name in self.times:
                    column = respell_times(column, self.date_order)
                elif name in self.numbers and self.format == "csv":
                    column = respell_numbers(column, self.missing.get(name, MISSING))
                columns[name] = column
            yield pa.record_batch(columns | {PLACE: places})


def _run_tasks(
    numbers: Iterator[pa.RecordBatch], parser: _Parser, tasks: list[list[Piece]]
) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for batch in numbers:
        for task in batch["id"].to_pylist():
            yield from parser.batches(tasks[task])


def _tasks(table: Table, encoding: str, cores: int) -> list[list[Piece]]:
    sizes = {file: file.info().size for file in table.paths}
    total = sum(sizes.values())
    count = task_count(total, cores)
    pieces: list[Piece] = []
    for file, size in sizes.items():
        whole, parts = Piece(file, encoding), round(size * count / max(total, 1))
        if parts > 1 and table.format != "csv" and not COMPRESSED.search(file.name):
            whole = _whole(file, table.format, encoding)
            is_lines = table.format != "jsonl" or not json_rows.is_document(next(whole.chunks()))
            if is_lines and whole.is_utf8(whole.head()):
                # The end goes first, so that a file that is cut off is refused at once.
                starts = [size * part // parts for part in range(parts + 1)]
                pieces += [Piece(file, "utf-8", *starts[at : at + 2]) for at in range(parts)][::-1]
                continue
        pieces.append(whole)
    pieces = [replace(piece, nested=table.nested) for piece in pieces]
    costs = {
        at: (p.end or sizes[p.file]) // 4096 - p.start // 4096 + 1 for at, p in enumerate(pieces)
    }
    groups = balance(costs, min(max(count, cores), len(pieces)))
    return [[pieces[at] for at in group] for group in sorted(groups, key=min)]


def _frame(spark: SparkSession, parser: _Parser, tasks: list[list[Piece]]) -> DataFrame:
    names = (*parser.columns, PROBLEM, RAW, PLACE)
    return spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(
        partial(_run_tasks, parser=parser, tasks=tasks),
        T.StructType([T.StructField(name, T.StringType()) for name in names]),
    )


def _date_order(frame: DataFrame, times: list[str], name: str) -> str:
    """The only order of day and month that fits every date in the table."""
    dates = frame.select(F.explode(F.array(*map(quoted, times))).alias("text"))
    first, second, year = (F.regexp_extract("text", THREE_NUMBERS, group) for group in (1, 3, 4))
    with passing_on_input_errors():
        (seen,) = (
            dates.where(F.col("text").rlike(THREE_NUMBERS))
            .agg(
                F.min(F.when(first.cast("int") > 12, F.col("text"))).alias("dmy"),
                F.min(F.when(second.cast("int") > 12, F.col("text"))).alias("mdy"),
                F.min(F.length(year)).alias("year_digits"),
                F.min("text").alias("example"),
            )
            .collect()
        )
    if seen.dmy and seen.mdy:
        raise InputError(
            f"{name} has dates with the day first ({seen.dmy}) and with the month first "
            f"({seen.mdy}). Save them in one order, best as 2024-01-31."
        )
    if seen.mdy or (seen.dmy and seen.year_digits == 4):
        return "mdy" if seen.mdy else "dmy"
    raise InputError(
        f"{name} has dates such as {seen.example}, whose order of day and month is ambiguous. "
        "Give --date-order dmy, mdy or ymd."
    )


def _first_piece(table: Table, encoding: str) -> Piece:
    first = next((file for file in table.paths if file.info().size), table.paths[0])
    return replace(_whole(first, table.format, encoding), nested=table.nested)


def _first_rows(piece: Piece, table: Table, columns: list[str]) -> Rows:
    batches = _read(table.format, [piece], columns)
    return next((rows for rows, _ in batches if len(rows.lines)), Rows.of([], []))


def column_names(table: Table, plan: Plan, encoding: str) -> list[str]:
    """Of XML and JSON, those of the first rows. A row there leaves out what it lacks."""
    piece = _first_piece(table, encoding)
    if table.format != "csv":
        names = [
            name
            for name in _first_rows(piece, table, []).names
            if name not in (PROBLEM, RAW, PLACE)
        ]
    elif not (names := csv_rows.find_header(piece, plan.known_names).names):
        raise InputError(f"{piece.file.name} is empty.")
    return [*names, *partition_values(piece.file, table.root)]


def parser_for(
    table: Table, names: list[str], plan: Plan, parsing: Parsing
) -> tuple[_Parser, bool]:
    """Also whether the order of day and month is still to be found."""
    if table.format != "csv":
        plan.check_sparse(names)
        names = names + plan.absent(names)
    plan.check(names)
    piece, columns = _first_piece(table, parsing.encoding), plan.needed(names)
    fixed = set(map(key_of, partition_values(piece.file, table.root)))
    rows = _first_rows(piece, table, [name for name in columns if key_of(name) not in fixed])
    (times, numbers), users = plan.times_and_numbers(columns), plan.users(columns)
    typed = (name for name in (*times, *numbers) if name not in users)
    markers = MISSING & {
        text for name in typed for text in pc.unique(_column(rows, name)).to_pylist()
    }
    missing = dict.fromkeys(users, markers)
    parser = _Parser(table.format, table.root, columns, times, numbers, parsing.date_order, missing)
    sampled = (text or "" for name in times for text in _column(rows, name).to_pylist())
    return parser, not parsing.date_order and any(map(re.compile(THREE_NUMBERS).match, sampled))


def read_text_table(
    spark: SparkSession, table: Table, names: list[str], plan: Plan, parsing: Parsing
) -> DataFrame:
    parser, lacks_date_order = parser_for(table, names, plan, parsing)
    tasks = _tasks(table, parsing.encoding, count_cores(spark))
    if lacks_date_order:
        only_times = _frame(spark, replace(parser, columns=parser.times, times=[]), tasks)
        parser = replace(parser, date_order=_date_order(only_times, parser.times, table.name))
    sizes = [sum((p.end or unpacked_size(p.file)) - p.start for p in task) for task in tasks]
    frame = _frame(spark, parser, tasks)
    return spread(frame, sizes, F.col(PLACE))


def with_date_order(table: DataFrame, plan: Plan, order: str | None) -> DataFrame:
    """Lets dates such as 01/02/2024 be read from the text columns of a table that is not text."""
    times, _ = plan.times_and_numbers([name for name, kind in table.dtypes if kind == "string"])
    if not (order and times):
        return table

    def respelled(texts: pa.Array) -> pa.Array:
        return respell_times(texts.cast(pa.string()), order)

    respell = F.arrow_udf(respelled, T.StringType())  # type: ignore[attr-defined]
    return table.withColumns({name: respell(quoted(name)) for name in times})
