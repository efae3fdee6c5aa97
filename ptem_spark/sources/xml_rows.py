"""The rows of a dump's XML file.

XML allows no `<` inside an attribute, so every `<row` starts a row, however the lines are laid
out. The file is cut there, and a standard parser reads each batch that `scan` does not. The file's
prolog never reaches the parser, so no entity can be declared or expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import cast
from xml.etree import ElementTree

import webencodings

from ptem_spark.errors import InputError
from ptem_spark.sources.pieces import NOT_UTF8, Piece, Row, Rows, bad_row
from ptem_spark.sources.xml_scan import scan

ROW_START = b"<row"
COMMENT = re.compile(rb"<!--.*?-->", re.S)
DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
PROLOG = re.compile(
    rb"(\s|<\?.*?\?>|<!DOCTYPE[^\[>]*(\[.*?\]\s*)?>)*+<[\w.:-]+[^<>]*>\s*(</[\w.:-]+\s*>\s*)?", re.S
)
ROOT_END = re.compile(rb"(</(?!row\s*>)[\w.:-]+\s*>|<(?!row\b)[\w.:-]+\s*/>)\s*\Z")
CHARACTER_REFERENCE = re.compile(rb"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
SMALLEST_BATCH = 8


def as_declared(piece: Piece) -> Piece:
    """With the encoding that the file's first bytes give, as XML has it."""
    head = piece.head()[:200]
    if marked := {b"<\0": "utf-16le", b"\0<": "utf-16be"}.get(head[:2]):
        return replace(piece, encoding=marked)
    declared = DECLARED_ENCODING.match(head)
    known = declared and webencodings.lookup(declared[1].decode())
    # A declaration that can be read a byte at a time is wrong to claim UTF-16.
    return piece if not known or "utf" in known.name else replace(piece, encoding=known.name)


def _blank_if_forbidden(reference: re.Match[bytes]) -> bytes:
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    allowed = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE
    return reference[0] if allowed or 0x10000 <= code < 0x110000 else b" "


def _parse(records: list[bytes]) -> list[Row]:
    document = ElementTree.fromstring(ROW_START.join([b"<rows>", *records]) + b"</rows>")
    if len(document) != len(records):
        raise ElementTree.ParseError("an element that is not a row follows it")
    return cast(list[Row], [row.attrib for row in document])


def _parse_with_care(record: bytes) -> Row:
    # Real dumps hold control characters that XML forbids, in posts that are otherwise sound.
    cleaned = CONTROL_CHARACTER.sub(b" ", CHARACTER_REFERENCE.sub(_blank_if_forbidden, record))
    row = ROW_START + record
    try:
        cleaned.decode()
        return _parse([cleaned])[0]
    except UnicodeDecodeError:
        return bad_row(NOT_UTF8, row)
    except ElementTree.ParseError as error:
        cause, start = str(error).partition(":")[0], row[:60].decode(errors="replace")
        return bad_row(f"is a malformed row ({cause}) that starts {start}", row)


def parse_records(records: list[bytes]) -> list[Row]:
    """The attributes of each row, from the text between one `<row` and the next."""
    try:
        return _parse(records)
    except ElementTree.ParseError:
        if len(records) <= SMALLEST_BATCH:
            return [_parse_with_care(record) for record in records]
        step = -(-len(records) // SMALLEST_BATCH)
        parts = (records[start : start + step] for start in range(0, len(records), step))
        return [row for part in parts for row in parse_records(part)]


def _without_comments(text: bytes) -> list[bytes]:
    return COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), text).split(ROW_START)


def _take_prolog(records: list[bytes], name: str) -> bytes:
    prolog = records.pop(0)
    # A root such as <rows> was cut like a row.
    if records and re.match(rb"[\w.:-]", records[0]):
        prolog += ROW_START + records.pop(0)
    if not PROLOG.fullmatch(prolog):
        raise InputError(
            f"{name} is cut off (truncated) or is not a Stack Exchange dump, which is one root "
            "element with a <row .../> for each post."
        )
    return prolog


def read(piece: Piece, columns: list[str]) -> Iterator[Rows]:
    has_prolog = piece.start == 0
    for text, line, ends_file in piece.records(ROW_START):
        if not (has_prolog or ends_file) and (rows := scan(ROW_START + text, line)):
            yield rows
            continue
        records = _without_comments(text)
        if ends_file:
            records[-1], closed = ROOT_END.subn(b"", records[-1])
            if not closed:
                raise InputError(
                    f"{piece.file.name} is cut off (truncated): it ends before its closing tag."
                )
            if has_prolog and len(records) == 1:
                records[0] += b"" if PROLOG.fullmatch(records[0]) else b"<empty>"
        if has_prolog:
            line, has_prolog = line + _take_prolog(records, piece.file.name).count(b"\n"), False
        lines = accumulate((record.count(b"\n") for record in records), initial=line)
        yield Rows.of(parse_records(records), list(lines)[:-1])
