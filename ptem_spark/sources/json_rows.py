"""The rows of a JSON Lines file. A nested object's keys are named `outer.inner`."""

import json
from collections.abc import Iterator
from typing import Any

from ptem_spark.errors import InputError
from ptem_spark.sources.pieces import NOT_UTF8, Piece, Row, Rows, bad_row

# Numbers stay as they are written, so no long id is rounded.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def _flattened(fields: dict[str, Any], prefix: str = "") -> Row:
    row: Row = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            row |= _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            row[prefix + key] = " ".join(map(str, value))
        else:
            row[prefix + key] = str(value).lower() if isinstance(value, bool) else value
    return row


def _parse(line: bytes) -> Row:
    try:
        fields = DECODER.decode(line.decode())
        if isinstance(fields, dict):
            return _flattened(fields)
        cause = "it is not an object"
    except UnicodeDecodeError:
        return bad_row(NOT_UTF8, line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
    return bad_row(f"is a malformed row ({cause})", line)


def read(piece: Piece, columns: list[str]) -> Iterator[Rows]:
    for text, first, _ in piece.records(b"\n"):
        records = text.split(b"\n")
        start = records[0].strip()
        if piece.start == 0 and first == 1 and (start.startswith(b"[") or start == b"{"):
            raise InputError(
                f"{piece.file.name} is one JSON document. Save it as JSON Lines, with an object on "
                "each line: jq -c '.[]' does that to an array."
            )
        lines = [first + at for at, record in enumerate(records) if record.strip()]
        yield Rows.of([_parse(records[line - first]) for line in lines], lines)
