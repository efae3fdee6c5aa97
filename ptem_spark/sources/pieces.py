"""The bytes of a text file as UTF-8, in pieces that tasks read side by side."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import webencodings

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.sources.layout import COMPRESSED
from ptem_spark.sources.limits import check_row, check_unpacked
from ptem_spark.units import MIB

CHUNK = 2 * MIB
CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
NOT_UTF8 = "is not UTF-8 (give the file's --encoding, such as windows-1252)"

Row = dict[str, str | None]


class Rows(NamedTuple):
    """What a format's parser yields. A row that it cannot parse is a `bad_row`."""

    rows: list[Row]
    lines: list[int]


PROBLEM, RAW, PLACE = "_ptem_problem", "_ptem_raw", "_ptem_place"


def bad_row(problem: str, text: bytes) -> Row:
    return {PROBLEM: problem, RAW: text.decode(errors="backslashreplace")}


@dataclass(frozen=True)
class Piece:
    """The rows that start in a range of a file's bytes."""

    file: Location
    encoding: str
    start: int = 0
    end: int | None = None

    @property
    def place(self) -> str:
        """Followed by a number, it names a line."""
        return f"{self.file.name}{f', after byte {self.start},' if self.start else ''} line "

    def raw_chunks(self) -> Iterator[bytes]:
        with self.file.open() as file:
            if not (packed := COMPRESSED.search(self.file.name)):
                file.seek(self.start)
                yield from iter(lambda: bytes(file.read(CHUNK)), b"")
                return
            stream, size = pa.CompressedInputStream(file, CODECS[packed[1].lower()]), 0
            try:
                while chunk := stream.read(CHUNK):
                    check_unpacked(self.file.name, size := size + len(chunk), file.tell())
                    yield chunk
            except OSError as error:
                raise InputError(
                    f"{self.file.name} is cut off (truncated) or damaged: {error}"
                ) from error

    def head(self) -> bytes:
        return next(self.raw_chunks(), b"")

    def is_utf8(self, head: bytes) -> bool:
        return bool(webencodings.decode(head[:4], self.encoding)[1].name == "utf-8")

    def chunks(self) -> Iterator[bytes]:
        """A byte-order mark becomes blanks, so that every byte keeps its place."""
        rest = self.raw_chunks()
        head = next(rest, b"")
        if self.start or self.is_utf8(head):
            yield b"   " + head[3:] if head.startswith(codecs.BOM_UTF8) else head
            yield from rest
            return
        try:
            texts, _ = webencodings.iter_decode(chain([head], rest), self.encoding, "strict")
            yield from (text.encode() for text in texts)
        except UnicodeError as error:
            raise InputError(f"{self.file.name} is cut off or wrongly encoded: {error}") from error

    def records(self, separator: bytes) -> Iterator[tuple[list[bytes], int, bool]]:
        """Batches of what lies between separators, each with its first line and if it ends the file.

        A record belongs to the piece in which the separator before it starts.
        """
        offset, line, pending, is_foreign = self.start, 1, b"", self.start > 0
        for chunk in chain(self.chunks(), [None]):
            data, stop = pending + (chunk or b""), -1
            if self.end is not None:
                stop = data.find(separator, max(self.end - offset, 0))
            records = (data if stop < 0 else data[:stop]).split(separator)
            pending = b"" if stop >= 0 or chunk is None else records.pop()
            first, done = line, len(data) - len(pending)
            check_row(len(records[0] if records else pending), f"{self.place}{first}")
            offset, line = offset + done, line + data.count(b"\n", 0, done)
            if is_foreign and records:
                first, is_foreign = first + (records.pop(0) + separator).count(b"\n"), False
            if records:
                yield records, first, chunk is None and stop < 0
            if stop >= 0:
                return
