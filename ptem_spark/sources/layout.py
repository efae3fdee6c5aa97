"""Finds the tables that an input holds, and unpacks those that are in an archive."""

import lzma
from dataclasses import dataclass
from pathlib import PurePosixPath

import py7zr
from py7zr.io import Py7zIO, WriterFactory

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.sources.xml_rows import check_complete

# In order of preference. A dump that has both posts files has the same live posts in each.
POSTS_NAMES = ("posts.xml", "postswithdeleted.xml", "posts.parquet", "posts")
VOTES_NAMES = ("votes.xml", "votes.parquet", "votes")


@dataclass(frozen=True)
class Layout:
    posts: Location
    votes: Location | None = None

    @property
    def size(self) -> int | None:
        """Bytes of posts, where that is quick to tell."""
        files = self.posts.children() if self.posts.is_folder() else [self.posts]
        sizes = [file.info().size for file in files] if self.posts.is_local else [None]
        return None if None in sizes else sum(size or 0 for size in sizes)


def is_xml(table: Location) -> bool:
    return table.name.lower().endswith(".xml")


def _pick(paths: list[str], wanted: tuple[str, ...]) -> str | None:
    for name in wanted:
        found = [path for path in paths if PurePosixPath(path).name.lower() == name]
        if len(found) > 1:
            raise InputError(f"The input has both {found[0]} and {found[1]}. Give one site.")
        if found:
            return found[0]
    return None


class _Member(Py7zIO):
    """Streams one member of an archive to a file whose name the archive has no say in."""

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


def _unpack(archive: Location, folder: Location) -> None:
    try:
        with archive.open() as stream, py7zr.SevenZipFile(stream) as members:
            names = [member.filename for member in members.list() if not member.is_directory]
            posts, votes = _pick(names, POSTS_NAMES), _pick(names, VOTES_NAMES)
            if posts is None:
                raise InputError(
                    f"{archive.name} has no Posts.xml. It has: {', '.join(names[:20])}."
                )
            members.extract(targets=[posts, votes] if votes else [posts], factory=_Unpacker(folder))
    except (
        py7zr.exceptions.ArchiveError,
        py7zr.PasswordRequired,
        lzma.LZMAError,
        EOFError,
    ) as error:
        raise InputError(
            f"{archive.name} is cut off (truncated), damaged or not a plain 7z archive: {error}"
        ) from error


def _in_folder(folder: Location) -> Layout:
    names = [child.name for child in folder.children()]
    posts, votes = _pick(names, POSTS_NAMES), _pick(names, VOTES_NAMES)
    if posts is not None:
        return Layout(folder / posts, folder / votes if votes else None)
    if any(name.endswith(".parquet") or name.startswith("part-") or "=" in name for name in names):
        return Layout(folder)
    raise InputError(f"{folder} holds neither a Posts.xml nor Parquet files.")


def find_tables(source: Location, scratch: Location) -> Layout:
    if not source.exists():
        raise InputError(f"The input {source} does not exist.")
    if source.name.lower().endswith(".7z"):
        _unpack(source, scratch / "unpacked")
        source = scratch / "unpacked"
    layout = _in_folder(source) if source.is_folder() else Layout(source)
    for table in (layout.posts, layout.votes):
        if table is not None and is_xml(table):
            check_complete(table)
    return layout
