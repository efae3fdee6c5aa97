"""Unpacks the tables of a 7z or zip archive, within limits of size."""

import io
import lzma
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Any

import indexed_bzip2
import py7zr
import pyarrow as pa
from py7zr.io import Py7zIO, WriterFactory
from py7zr.properties import CompressionMethod

from ptem_spark.common.progress import log
from ptem_spark.common.units import GIB, MIB
from ptem_spark.errors import InputError
from ptem_spark.files import unpacked
from ptem_spark.files.location import Location
from ptem_spark.sources.limits import MOST_MEMBERS, check_unpacked

CHUNK = 4 * MIB
REPORTS, BYTES_BETWEEN_REPORTS = 50, 32 * MIB


class _Member(Py7zIO):
    """Streams one member of an archive to a file whose folder the archive has no say in."""

    def __init__(self, target: Location, advance: Callable[[int], None]) -> None:
        self._stream = target.create()
        self._size, self._advance = 0, advance

    def write(self, s: bytes | bytearray) -> int:
        self._size += len(s)
        self._advance(len(s))
        return int(self._stream.write(s))

    def read(self, size: int | None = None) -> bytes:
        return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def flush(self) -> None:
        self._stream.flush()

    def size(self) -> int:
        return self._size

    def close(self) -> None:
        self._stream.close()


class _Unpacker(WriterFactory):
    def __init__(self, archive: str, size: int, folder: Location) -> None:
        self._archive, self._size, self._folder, self._done = archive, size, folder, 0

    def advance(self, size: int) -> None:
        step = max(self._size // REPORTS, BYTES_BETWEEN_REPORTS)
        before, self._done = self._done, self._done + size
        if before // step < self._done // step:
            share, total = self._done / self._size, self._size // MIB
            log.info("Unpacking %s: %.0f%% of %d MiB", self._archive, 100 * share, total)

    def create(self, filename: str) -> Py7zIO:
        return _Member(self._folder / PurePosixPath(filename).name, self.advance)


class _Range(io.RawIOBase):
    """Some of a file's bytes, as a file."""

    def __init__(self, file: pa.NativeFile, start: int, size: int) -> None:
        self._file, self._start, self._size, self._place = file, start, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._place, 0)
        found = self._file.read_at(left if size < 0 else min(size, left), self._start + self._place)
        self._place += len(found)
        return bytes(found)


class _ParallelBzip2:
    """Stands in for py7zr's decompressor of one block. py7zr still checks each member's CRC."""

    crc = None

    def __init__(self, packed: _Range, opened: ExitStack) -> None:
        self._packed, self._opened = packed, opened

    @cached_property
    def _stream(self) -> Any:
        stream = indexed_bzip2.open(self._packed, parallelization=os.cpu_count())
        return self._opened.enter_context(closing(stream))

    def decompress(self, archive: object, max_length: int) -> bytes:
        try:
            return bytes(self._stream.read(min(max_length, CHUNK)))
        except (ValueError, RuntimeError) as error:
            raise py7zr.Bad7zFile("its BZip2 data cannot be decoded") from error


@contextmanager
def _on_all_cores(members: py7zr.SevenZipFile, file: pa.NativeFile) -> Iterator[None]:
    """Stack Exchange packs with BZip2, which is slow, but whose parts can be decoded side by side."""
    streams: Any = members.header.main_streams
    with ExitStack() as opened:
        for block, start, size in (
            zip(
                streams.unpackinfo.folders,
                streams.packinfo.packpositions,
                streams.packinfo.packsizes,
                strict=False,
            )
            if streams
            else ()
        ):
            if [coder["method"] for coder in block.coders] == [CompressionMethod.MISC_BZIP2]:
                packed = _Range(file, members.worker.src_start + start, size)
                block.decompressor = _ParallelBzip2(packed, opened)
        yield


def _check_room(archive: Location, size: int, folder: Location) -> None:
    while folder.is_local and not folder.exists():
        folder = folder.parent
    if folder.is_local and size > (free := shutil.disk_usage(folder.uri).free):
        raise InputError(
            f"{archive.name} unpacks to {size / GIB:.1f} GiB, and {folder} has "
            f"{free / GIB:.1f} GiB free. Give --scratch a folder with more room."
        )


def _filled(
    archive: Location,
    scratch: Location,
    wanted: list[tuple[str, int, int | None]],
    decoded: int,
    fill: Callable[[Location, int], None],
) -> Location:
    """`wanted` has each member's name, size and checksum. `decoded` bytes are read to reach them."""
    size, info = sum(size for _, size, _ in wanted), archive.info()
    key = sha256(repr((wanted, info.size, info.mtime_ns)).encode()).hexdigest()[:16]
    if earlier := unpacked.finished(scratch, key, size):
        log.info("%s is already unpacked.", archive.name)
        return earlier
    _check_room(archive, size, scratch)
    check_unpacked(archive.name, decoded, info.size)
    with unpacked.filling(scratch, key) as folder:
        fill(folder, size)
    return folder


def _place_of(member: zipfile.ZipInfo) -> str:
    """It cannot lead out of the folder."""
    parts = member.filename.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def unzip(archive: Location, scratch: Location, is_wanted: Callable[[str], bool]) -> Location:
    """A folder in `scratch` with the wanted members, in their own folders."""

    def fill(folder: Location, size: int) -> None:
        progress = _Unpacker(archive.name, size, folder)
        for place, member in wanted.items():
            with (
                members.open(member) as packed,
                closing(_Member(folder / place, progress.advance)) as file,
            ):
                while chunk := packed.read(CHUNK):
                    file.write(chunk)

    try:
        with archive.open() as stream, zipfile.ZipFile(stream) as members:
            files = [
                own for own in members.infolist() if not own.is_dir() and is_wanted(own.filename)
            ]
            files = [own for own in files if not re.search(r"(^|/)(\.|__MACOSX)", _place_of(own))]
            if not 0 < len(files) <= MOST_MEMBERS:
                raise InputError(
                    f"{archive.name} has {len(files):,} files of XML, JSON, CSV or Parquet. It needs "
                    f"from 1 to {MOST_MEMBERS:,}."
                )
            if len(wanted := {_place_of(own): own for own in files}) < len(files):
                raise InputError(f"{archive.name} has two files of one name. Unpack it yourself.")
            listed = [(place, own.file_size, own.CRC or None) for place, own in wanted.items()]
            return _filled(archive, scratch, listed, sum(own.file_size for own in files), fill)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{archive.name} is cut off (truncated), damaged or not a plain zip archive: {error}"
        ) from error


def unpack(
    archive: Location, scratch: Location, choose: Callable[[list[str]], list[str]]
) -> Location:
    """A folder in `scratch` with the members of a 7z that `choose` picks from their names."""

    def fill(folder: Location, size: int) -> None:
        with archive.open() as second, _on_all_cores(members, second):
            members.extract(targets=chosen, factory=_Unpacker(archive.name, size, folder))

    try:
        with archive.open() as stream, py7zr.SevenZipFile(stream) as members:
            files = [member for member in members.list() if not member.is_directory]
            chosen = choose([member.filename for member in files])
            wanted = [(m.filename, m.uncompressed, m.crc32) for m in files if m.filename in chosen]
            # Members that are not wanted may still have to be decoded on the way.
            return _filled(archive, scratch, wanted, sum(m.uncompressed for m in files), fill)
    except (
        py7zr.exceptions.ArchiveError,
        py7zr.PasswordRequired,
        lzma.LZMAError,
        EOFError,
    ) as error:
        raise InputError(
            f"{archive.name} is cut off (truncated), damaged or not a plain 7z archive: {error}"
        ) from error
