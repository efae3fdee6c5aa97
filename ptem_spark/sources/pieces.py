"""The bytes of a text file as UTF-8, in pieces that tasks read side by side."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import webencodings

from ptem_spark.common.arrays import Array
from ptem_spark.common.units import MIB
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.sources.limits import check_row, check_unpacked

CHUNK = 2 * MIB
COMPRESSED = re.compile(r"(?i)\.(gz|bz2|zst)$")
CODECS = {"gz": "gzip", "bz2": "bz2"}
LONGEST_WINDOW = 31
"""In bits. Pushshift packs with it, and Arrow takes no more than 27."""
NOT_UTF8 = "is not UTF-8 (give the file's --encoding, such as windows-1252)"

Row = dict[str, str | None]


def _column(rows: list[Row], name: str) -> pa.Array:
    values = [row.get(name) for row in rows]
    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError:
        # JSON can spell half of a surrogate pair, as where a body was cut inside an emoji.
        return pa.array([v and v.encode(errors="replace").decode() for v in values], pa.string())


class Rows(NamedTuple):
    """What a format's parser yields. A row that it cannot parse is a `bad_row`."""

    names: list[str]
    column: Callable[[str], pa.Array]
    """The text that each row has under one of the names."""
    lines: Array
    rows: list[Row] = []  # noqa: RUF012
    """If it was made of them."""

    @classmethod
    def of(cls, rows: list[Row], lines: list[int]) -> Rows:
        return cls(
            sorted(set[str]().union(*rows)), partial(_column, rows), np.array(lines, np.int64), rows
        )


PROBLEM, RAW, PLACE = "_ptem_problem", "_ptem_raw", "_ptem_place"


def bad_row(problem: str, text: bytes) -> Row:
    return {PROBLEM: problem, RAW: text.decode(errors="backslashreplace")}


def _decompressed(file: pa.NativeFile, ending: str) -> Any:
    if ending in CODECS:
        return pa.CompressedInputStream(file, CODECS[ending])
    return zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: LONGEST_WINDOW})


@dataclass(frozen=True)
class Piece:
    """The rows that start in a range of a file's bytes."""

    file: Location
    encoding: str
    start: int = 0
    end: int | None = None
    nested: tuple[str, ...] = ()
    """Where a JSON object holds further rows."""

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
            stream, size = _decompressed(file, packed[1].lower()), 0
            try:
                while chunk := stream.read(CHUNK):
                    check_unpacked(self.file.name, size := size + len(chunk), file.tell())
                    yield chunk
            except (OSError, EOFError, zstd.ZstdError) as error:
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

    def records(
        self, separator: bytes, chunks: Iterable[bytes] | None = None
    ) -> Iterator[tuple[bytes, int, bool]]:
        """Runs of whole records with separators between, each with its first line and if it ends the file.

        A record belongs to the piece in which the separator before it starts.
        """
        offset, line, pending, is_foreign = self.start, 1, b"", self.start > 0
        for chunk in chain(chunks or self.chunks(), [None]):
            data, stop = pending + (chunk or b""), -1
            if self.end is not None:
                stop = data.find(separator, max(self.end - offset, 0))
            first_end = data.find(separator)
            check_row(len(data) if first_end < 0 else first_end, f"{self.place}{line}")
            end = stop if stop >= 0 else len(data) if chunk is None else data.rfind(separator)
            if end < 0:
                pending = data
                continue
            start = first_end + len(separator) if is_foreign else 0
            if not is_foreign or 0 <= first_end < end:
                yield (
                    data[start:end],
                    line + data.count(b"\n", 0, start),
                    chunk is None and stop < 0,
                )
            if stop >= 0 or chunk is None:
                return
            done = end + len(separator)
            breaks = int(np.count_nonzero(np.frombuffer(data, np.uint8, done) == ord("\n")))
            offset, line, pending, is_foreign = offset + done, line + breaks, data[done:], False
