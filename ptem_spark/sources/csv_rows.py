"""The rows of a CSV file, as Data Explorer, BigQuery, pandas and spreadsheets save it.

A quoted body can span lines, so a file cannot be split and is read by one task.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ptem_spark.errors import InputError
from ptem_spark.sources.limits import LARGEST_ROW, check_row
from ptem_spark.sources.names import key_of
from ptem_spark.sources.pieces import CHUNK, NOT_UTF8, Piece, Row, Rows, bad_row

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 50
EXCEL_CELL, LONGEST_SPILL = range(31_000, 32_768), 2000
EXCEL_SPILL_END = re.compile(r',([^",]*)"')
ESCAPED_QUOTE, DOUBLED_QUOTE = (
    re.compile(rb'[^\\]\\"[^",;\t|\r\n]'),
    re.compile(rb'[^",;\t|\\\r\n]""'),
)
"""Neither can be in a file of the other kind. Spark writes the first."""
LONE_BACKSLASH = re.compile(r'\\["\\]|(\\)')
CHUNKS_FOR_QUOTES = 32
UNDECODED = re.compile("[\udc80-\udcff]")


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str
    error: str | None = None


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        """A repeated name can also be given with its number, as in Id#2."""
        keys = [key_of(cell) for cell in self.cells]
        repeated = [key for key, count in Counter(keys).items() if key and count > 1]
        return self.cells + [
            f"{self.cells[at]}#{number}"
            for key in repeated
            for number, at in enumerate((at for at, k in enumerate(keys) if k == key), 1)
        ]

    def positions(self, name: str) -> list[int]:
        found = [at for at, cell in enumerate(self.cells) if key_of(cell) == key_of(name)]
        stem, _, number = name.rpartition("#")
        if not found and stem and number.isdecimal():
            return self.positions(stem)[int(number) - 1 : int(number)]
        return found


def _lines(piece: Piece) -> Iterator[str]:
    pending, count = b"", 0
    for chunk in piece.chunks():
        *lines, pending = (pending + chunk).splitlines(keepends=True) or [b""]
        count += len(lines)
        check_row(len(pending), f"{piece.place}{count + 1}")
        yield from (line.decode(errors="surrogateescape") for line in lines)
    if pending:
        yield pending.decode(errors="surrogateescape")


def find_header(piece: Piece, columns: list[str]) -> Header:
    """The early line that, under some delimiter, names the most of `columns`."""
    csv.field_size_limit(LARGEST_ROW)
    wanted = {key_of(column.partition("#")[0]) for column in columns}
    headers = []
    for number, line in enumerate(islice(_lines(piece), LINES_ABOVE_HEADER), 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line.strip(" #\r\n")], delimiter=delimiter), [])
            headers.append(Header(number, delimiter, [cell.strip(' "\ufeff') for cell in cells]))

    def fit(header: Header) -> tuple[int, int, int]:
        named = len(wanted.intersection(map(key_of, header.cells)))
        return named, -header.line, len(header.cells)

    return max(headers, key=fit, default=Header(0, ",", []))


def _as_row(cells: list[str], header: Header, positions: dict[str, list[int]], text: str) -> Row:
    width, problem, row = len(header.cells), None, {}
    if not text.isascii() and UNDECODED.search(text):
        problem = NOT_UTF8
    elif any(cells[width:]) or any(header.cells[len(cells) :]):
        problem = f"is a malformed row: it has {len(cells)} fields where the header has {width}"
    else:
        for name, places in positions.items():
            row[name] = cells[places[0]]
            if len(places) > 1 and len({cells[place] for place in places}) > 1:
                problem = (
                    f"has different values in the columns named {name}. Choose one by its "
                    f"number, as in --column 'FIELD={name}#1'"
                )
    return bad_row(problem, text.encode(errors="surrogateescape")) if problem else dict(row)


def _escapes_with_backslash(piece: Piece) -> bool:
    for chunk in islice(piece.chunks(), CHUNKS_FOR_QUOTES):
        escaped, doubled = (
            sum(1 for _ in own.finditer(chunk)) for own in (ESCAPED_QUOTE, DOUBLED_QUOTE)
        )
        if escaped or doubled:
            return escaped > doubled
    return False


def _records(piece: Piece, header: Header) -> Iterator[Record]:
    taken: list[str] = []
    line, size, escape = header.line + 1, 0, "\\" if _escapes_with_backslash(piece) else None

    def remembered() -> Iterator[str]:
        nonlocal size
        for text in islice(_lines(piece), header.line, None):
            taken.append(text)
            if (size := size + len(text)) > LARGEST_ROW:
                check_row(size, f"{piece.place}{line}")
            # Outside quotes, Spark leaves a backslash as it is.
            yield LONE_BACKSLASH.sub(r"\g<0>\1", text) if escape else text

    reader = csv.reader(
        remembered(),
        delimiter=header.delimiter,
        escapechar=escape,
        strict=True,
        skipinitialspace=True,
    )
    while True:
        try:
            if (cells := next(reader, None)) is None:
                return
            yield Record(line, cells, "".join(taken))
        except csv.Error as error:
            yield Record(line, [], "".join(taken), str(error))
        line, size = line + len(taken), 0
        taken.clear()


def _overfull_cell(record: Record) -> int | None:
    if len(record.text) < EXCEL_CELL[0]:
        return None
    last = max((at for at, cell in enumerate(record.cells) if cell), default=None)
    return last if last is not None and len(record.cells[last]) in EXCEL_CELL else None


def _rejoined(records: Iterator[Record]) -> Iterator[Record]:
    """Mends rows that Excel broke when it opened an export with a cell too long for it.

    It spills the rest of the cell into rows below. The last of those starts with what is left of
    the quotes around the next field, and goes on with the row's other fields.
    """
    held: list[Record] = []
    for record in records:
        start = record.cells[0] if record.cells else ""
        if held and (next_field := EXCEL_SPILL_END.fullmatch(start)):
            first, at = held[0], _overfull_cell(held[0]) or 0
            spilled = "\n".join(",".join(part.cells).rstrip(",") for part in held[1:])
            cells = [*first.cells[:at], first.cells[at] + spilled, next_field[1], *record.cells[1:]]
            yield Record(first.line, cells, "".join(part.text for part in (*held, record)))
            held = []
        elif held and not start.isdecimal() and len(held) < LONGEST_SPILL:
            held.append(record)
        else:
            yield from held
            held = [record] if _overfull_cell(record) is not None else []
            if not held:
                yield record
    yield from held


def read(piece: Piece, columns: list[str]) -> Iterator[Rows]:
    header = find_header(piece, columns)
    positions = {name: header.positions(name) for name in columns}
    if header.cells and (missing := [name for name, places in positions.items() if not places]):
        raise InputError(f"{piece.file.name} has no column {missing[0]}, as the first file does.")
    rows, lines, size = list[Row](), list[int](), 0
    for line, cells, text, error in _rejoined(_records(piece, header)):
        if error:
            problem = f"is a malformed row, or the file is cut off ({error})"
            rows.append(bad_row(problem, text.encode(errors="surrogateescape")))
        # Files that were joined end to end repeat their header.
        elif (
            any(map(str.strip, cells)) and [cell.strip("\ufeff ") for cell in cells] != header.cells
        ):
            rows.append(_as_row(cells, header, positions, text))
        else:
            continue
        lines.append(line)
        if (size := size + len(text)) > CHUNK:
            yield Rows.of(rows, lines)
            rows, lines, size = [], [], 0
    yield Rows.of(rows, lines)
