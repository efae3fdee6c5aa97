"""The rows of JSON: lines, arrays or indented documents. A nested object's keys are named `outer.inner`."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

import ijson

from ptem_spark.common.units import MIB
from ptem_spark.errors import InputError
from ptem_spark.sources.limits import LARGEST_DOCUMENT
from ptem_spark.sources.names import key_of
from ptem_spark.sources.pieces import CHUNK, NOT_UTF8, PLACE, Piece, Row, Rows, bad_row

# Numbers stay as they are written, so no long id is rounded.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
BLANKS = re.compile(r"[\s\ufeff]*")
LARGEST_READ_WHOLE = 8 * MIB
HOLDS = "_ptem_holds"
"""Set in a record that has others in it."""


def is_document(head: bytes) -> bool:
    """Whether a file that starts so has values that may span lines."""
    line, _, rest = head.lstrip().partition(b"\n")
    is_unfinished = line.startswith(b"{") and not line.rstrip().endswith(b"}")
    return line.startswith(b"[") or (is_unfinished and not rest.startswith(b"{"))


def _values(text: str) -> Iterator[Any]:
    """A program that pages through an API may write one straight after another."""
    end = 0
    while (start := BLANKS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = DECODER.raw_decode(text, start)
        yield value


def _as_text(value: Any) -> str | None:
    if isinstance(value, list):
        is_plain = not any(isinstance(item, dict | list) for item in value)
        return (
            " ".join(map(str, value))
            if is_plain
            else json.dumps(value, default=str, ensure_ascii=False)
        )
    return str(value).lower() if isinstance(value, bool) else None if value is None else str(value)


class _Flattener:
    def __init__(self, columns: list[str], nested: tuple[str, ...]) -> None:
        """With no `columns`, it keeps all."""
        keys = set(map(key_of, columns))
        self._is_wanted = cache(lambda name: not keys or key_of(name) in keys)
        self._is_handed_down = cache(
            lambda name: f"^{key_of(name)}" in keys or (nested and not keys)
        )
        self._nested = nested

    def _add(self, row: Row, inner: list[Any], fields: dict[str, Any], prefix: str = "") -> None:
        for key, value in fields.items():
            name = prefix + key
            if name in self._nested and _holds_records(value):
                inner.append(value)
            elif isinstance(value, dict):
                self._add(row, inner, value, f"{name}.")
            elif self._is_wanted(name) or self._is_handed_down(name):
                row[name] = value if isinstance(value, str) else _as_text(value)

    def rows(self, value: Any, outer: Row | None = None) -> Iterator[Row]:
        if isinstance(value, list):
            for item in value:
                yield from self.rows(item, outer)
        elif not isinstance(value, dict):
            # GraphQL gives null for what the reader may not see.
            if value is not None or outer is None:
                yield bad_row(
                    "is a malformed row (it is not an object)", str(value).encode(errors="replace")
                )
        elif outer is None and not self._nested and (listed := _only_list(value)):
            yield from self.rows(listed, {})
        else:
            row, inner = Row(), list[Any]()
            self._add(row, inner, value)
            yield row | (outer or {}) | ({HOLDS: "true"} if inner else {})
            if inner:
                own = {f"^{name}": text for name, text in row.items() if self._is_handed_down(name)}
                yield from self.rows(inner, (outer or {}) | own)


def _holds_records(value: Any) -> bool:
    """An object with nothing but a few plain values, such as `{"number": 7}`, only refers to one."""
    if isinstance(value, dict):
        return len(value) > 3 or any(isinstance(own, dict | list) for own in value.values())
    return isinstance(value, list)


def _only_list(fields: dict[str, Any]) -> list[Any] | None:
    """The rows of a wrapper such as `{"posts": [...], "page": 1}`."""
    lists = [
        own for own in fields.values() if isinstance(own, list) and own and isinstance(own[0], dict)
    ]
    return (
        lists[0]
        if len(lists) == 1 and len(fields) <= 6 and "id" not in map(key_of, fields)
        else None
    )


def _parsed(text: bytes, flattener: _Flattener, is_line: bool) -> list[Row]:
    try:
        values = list(_values(text.decode()))
        if is_line and not all(isinstance(value, dict) for value in values):
            return [bad_row("is a malformed row (it is not an object)", text)]
        return [row for value in values for row in flattener.rows(value)]
    except UnicodeDecodeError:
        return [bad_row(NOT_UTF8, text)]
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        if is_line:
            return [bad_row(f"is a malformed row ({cause})", text)]
        # What it holds may be private, and cannot be told.
        where = f" on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        return [bad_row(f"is malformed, or the file is cut off ({cause}{where})", b"")]


def _streamed(piece: Piece, chunks: Iterable[bytes], is_array: bool) -> Iterator[Any]:
    """The items of a large array, or else whole documents."""
    found, size = ijson.sendable_list(), 0
    parser = ijson.items_coro(found, "item" if is_array else "", multiple_values=True)
    try:
        for chunk in chunks:
            if (size := size + len(chunk)) > LARGEST_DOCUMENT:
                raise InputError(
                    f"{piece.file.name} has a JSON object of over {LARGEST_DOCUMENT // MIB} MiB. "
                    "Save its rows as an array, or as JSON Lines."
                )
            parser.send(chunk)
            size *= not found
            yield from found
            found.clear()
        parser.close()
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{piece.file.name} is malformed or cut off: {cause}") from error
    yield from found


def _runs(piece: Piece, flattener: _Flattener) -> Iterator[tuple[str, list[Row], int]]:
    """The rows of each line or document, with their place and about their size."""
    chunks = piece.chunks()
    head = b"" if piece.start else next(chunks, b"")
    if not is_document(head):
        for text, first, _ in piece.records(b"\n", chain([head], chunks)):
            for line, record in enumerate(text.split(b"\n"), first):
                yield f"{piece.place}{line}", _parsed(record, flattener, True), len(record)
        return
    while len(head) <= LARGEST_READ_WHOLE and (chunk := next(chunks, None)) is not None:
        head += chunk
    if len(head) <= LARGEST_READ_WHOLE:
        yield piece.file.name, _parsed(head, flattener, False), len(head)
        return
    for value in _streamed(piece, chain([head], chunks), head.lstrip().startswith(b"[")):
        for row in flattener.rows(value):
            yield piece.file.name, [row], sum(map(len, filter(None, row.values())))


def read(pieces: list[Piece], columns: list[str]) -> Iterator[Rows]:
    """Small files share a batch."""
    flattener, rows, size = _Flattener(columns, pieces[0].nested), list[Row](), 0
    for place, found, added in (run for piece in pieces for run in _runs(piece, flattener)):
        for row in found:
            row[PLACE] = place
        rows += found
        if (size := size + added) > CHUNK:
            yield Rows.of(rows, [0] * len(rows))
            rows, size = [], 0
    yield Rows.of(rows, [0] * len(rows))
