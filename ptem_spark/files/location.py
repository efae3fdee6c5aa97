"""Files and folders named by a path or URI. The store and scratch are reached only through here."""

import getpass
import json
import os
import posixpath
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from ptem_spark.errors import refuse_credentials
from ptem_spark.files import access

LOCAL = fs.LocalFileSystem()
URI = re.compile(r"([A-Za-z][\w+.-]*):(?://([^/]*)|(?=/))(.*)", re.S)


def undrafted(path: str) -> str:
    """For the draft that a killed `write` leaves, the path that it was to have."""
    return re.sub(r"(^|/)\.([^/]+)\.[0-9a-f]{32}$", r"\1\2", path)


def _received(uri: str, ways: dict[str, access.Way]) -> Location:
    access.learn(ways)
    return Location(uri)


@dataclass(frozen=True)
class Location:
    """An absolute local path or a URI."""

    uri: str

    @classmethod
    def of(cls, name: str | os.PathLike[str]) -> Location:
        """What Spark takes the name to mean. A `Path` is always on this machine's disk."""
        text, default = refuse_credentials(os.fspath(name)), access.default_root()
        if text.startswith("file:"):
            return cls(os.path.abspath(unquote(urlsplit(text).path)))
        if parts := URI.fullmatch(text):
            root, path = f"{parts[1]}://{parts[2] or ''}", parts[3]
            is_default = default and not parts[2] and default.startswith(root)
            return cls(f"{default if is_default else root}{path.rstrip('/')}")
        if not default or isinstance(name, os.PathLike):
            return cls(os.path.abspath(os.path.expanduser(text)))
        if not text.startswith("/"):
            user = os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
            text = f"{getattr(access.file_system(default)[0], 'home', f'/user/{user}')}/{text}"
        return cls(f"{default}/{posixpath.normpath(text).lstrip('/')}".rstrip("/"))

    @property
    def qualified(self) -> str:
        """A name that `of` reads as this very location, whatever the default file system is."""
        return Path(self.uri).as_uri() if self.is_local else self.uri

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.uri, access.ways())

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri}/{name}")

    def __str__(self) -> str:
        return self.uri

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.uri.rpartition("/")[0] or "/")

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("/")

    @property
    def has_folders(self) -> bool:
        """Arrow's object stores have none, and show an upload whole or not at all."""
        return self.is_local or not isinstance(self.resolve()[0], fs.FileSystem)

    def resolve(self) -> tuple[Any, str]:
        if self.is_local:
            return LOCAL, self.uri
        scheme, _, rest = self.uri.partition("://")
        authority, _, path = rest.partition("/")
        filesystem, root = access.file_system(f"{scheme}://{authority}")
        return filesystem, f"{root}/{path}".rstrip("/") or "/"

    def info(self) -> fs.FileInfo:
        filesystem, path = self.resolve()
        return filesystem.get_file_info(path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def children(self) -> list[Location]:
        filesystem, path = self.resolve()
        listing = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return [self / name for name in sorted(info.base_name for info in listing)]

    def _below(self) -> dict[str, fs.FileInfo]:
        filesystem, path = self.resolve()
        try:
            listing = filesystem.get_file_info(fs.FileSelector(path, True, recursive=True))
        except FileNotFoundError, NotADirectoryError:
            return {}
        return {info.path[len(path) + 1 :]: info for info in listing if info.is_file}

    def files(self, *, hidden: bool = False) -> list[str]:
        """The path from here to each file below."""
        below = self._below().items()
        return sorted(name for name, info in below if hidden or not info.base_name.startswith("."))

    def size(self) -> int:
        """The bytes of all files below."""
        return sum(info.size for info in self._below().values())

    def open(self) -> pa.NativeFile:
        filesystem, path = self.resolve()
        return filesystem.open_input_file(path)

    def map(self) -> pa.Buffer:
        """The whole file, without a copy where it is local."""
        with pa.memory_map(self.uri) if self.is_local else self.open() as file:
            return file.read_buffer()

    def read(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    def create(self) -> pa.NativeFile:
        """A stream to a new file. Readers may see it half written; `write` prevents that."""
        filesystem, path = self.resolve()
        if self.is_local:
            filesystem.create_dir(self.parent.uri)
        return filesystem.open_output_stream(path, compression=None)

    def write(self, content: bytes | pa.Buffer, *, durable: bool = False) -> None:
        """Replace the file whole. With `durable`, a local file also survives a power cut."""
        if not self.has_folders:
            with self.create() as stream:
                stream.write(content)
            return
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        try:
            with draft.create() as stream:
                stream.write(content)
            if durable and self.is_local:
                with open(draft.uri, "rb") as file:
                    os.fsync(file.fileno())
            filesystem, path = draft.resolve()
            filesystem.move(path, self.resolve()[1])
        except BaseException:
            with suppress(OSError):
                draft.delete()
            raise

    def read_json(self) -> dict[str, Any]:
        """ValueError or TypeError if it is not an object."""
        return dict(json.loads(self.read()))

    def json_if_sound(self) -> dict[str, Any]:
        """Empty if the file is missing or damaged."""
        try:
            return self.read_json()
        except OSError, ValueError, TypeError:
            return {}

    def write_json(self, content: object) -> None:
        self.write((json.dumps(content, indent=2, allow_nan=False) + "\n").encode(), durable=True)

    def copy_to(self, target: Location) -> None:
        """A file, within one file system."""
        if self.has_folders:
            target.write(self.map(), durable=True)
        else:
            filesystem, path = self.resolve()
            filesystem.copy_file(path, target.resolve()[1])

    def move_to(self, target: Location) -> None:
        """A file, within one file system. On an object store this is a copy."""
        filesystem, path = self.resolve()
        if target.has_folders:
            filesystem.create_dir(target.parent.resolve()[1])
        filesystem.move(path, target.resolve()[1])

    def delete(self) -> None:
        """Remove a file or a whole folder, if it is there."""
        filesystem, path = self.resolve()
        with suppress(FileNotFoundError):
            (filesystem.delete_dir if self.is_folder() else filesystem.delete_file)(path)

    def delete_files(self, names: Iterable[str]) -> None:
        """Some files below this folder, and the folders that this leaves empty."""
        for name in list(names):
            (self / name).delete()
            if "/" in name:
                (self / name).parent.delete_if_empty()

    def delete_if_empty(self) -> None:
        with suppress(OSError):
            if self.is_local:
                os.rmdir(self.uri)
            elif self.has_folders and self.is_folder() and not self.children():
                filesystem, path = self.resolve()
                filesystem.delete_file(path)
