"""Unpacks the tables of a 7z archive, within limits of size."""

import lzma
import shutil
from collections.abc import Callable
from pathlib import PurePosixPath

import py7zr
from py7zr.io import Py7zIO, WriterFactory

from ptem_spark.common.units import GIB
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.sources.limits import check_unpacked


class _Member(Py7zIO):
    """Streams one member of an archive to a file whose folder the archive has no say in."""

    def __init__(self, target: Location) -> None:
        self._stream = target.create()
        self._size = 0

    def write(self, s: bytes | bytearray) -> int:
        self._size += len(s)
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
    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def create(self, filename: str) -> Py7zIO:
        return _Member(self._folder / PurePosixPath(filename).name)


def _check_room(archive: Location, size: int, folder: Location) -> None:
    while folder.is_local and not folder.exists():
        folder = folder.parent
    if folder.is_local and size > (free := shutil.disk_usage(folder.uri).free):
        raise InputError(
            f"{archive.name} unpacks to {size / GIB:.1f} GiB, and {folder} has "
            f"{free / GIB:.1f} GiB free. Give --scratch a folder with more room."
        )


def unpack(archive: Location, folder: Location, choose: Callable[[list[str]], list[str]]) -> None:
    """Puts the members that `choose` picks from their names directly into `folder`."""
    try:
        with archive.open() as stream, py7zr.SevenZipFile(stream) as members:
            files = [member for member in members.list() if not member.is_directory]
            chosen = choose([member.filename for member in files])
            size = sum(member.uncompressed for member in files if member.filename in chosen)
            _check_room(archive, size, folder)
            # Members that are not wanted may still have to be decoded on the way.
            check_unpacked(archive.name, sum(m.uncompressed for m in files), archive.info().size)
            members.extract(targets=chosen, factory=_Unpacker(folder))
    except (
        py7zr.exceptions.ArchiveError,
        py7zr.PasswordRequired,
        lzma.LZMAError,
        EOFError,
    ) as error:
        raise InputError(
            f"{archive.name} is cut off (truncated), damaged or not a plain 7z archive: {error}"
        ) from error
