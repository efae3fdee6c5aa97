"""Files and folders named by a path or URI. The store and scratch are reached only through here."""

import json
import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from ptem_spark.errors import InputError, refuse_credentials

LOCAL = fs.LocalFileSystem()


class UnknownFileSystem(InputError):
    """Arrow has no driver for a URI's scheme, or cannot load it."""


@cache
def _remote(scheme: str, authority: str) -> tuple[fs.FileSystem, str]:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if scheme == "s3" and endpoint:
        # Without a region, the client would ask Amazon for one.
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", "us-east-1")
        return fs.S3FileSystem(endpoint_override=endpoint, region=region), authority
    try:
        filesystem, root = fs.FileSystem.from_uri(f"{scheme}://{authority}/")
    except (pa.ArrowException, OSError) as error:
        raise UnknownFileSystem(f"Cannot open a {scheme}:// location: {error}") from error
    return filesystem, root.rstrip("/")


def undrafted(path: str) -> str:
    """For the draft that a killed `write` leaves, the path that it was to have."""
    return re.sub(r"(^|/)\.([^/]+)\.[0-9a-f]{32}$", r"\1\2", path)


@dataclass(frozen=True)
class Location:
    """An absolute local path or a URI."""

    uri: str

    @classmethod
    def of(cls, name: str | os.PathLike[str]) -> Location:
        text = refuse_credentials(os.fspath(name))
        if text.startswith("file:"):
            return cls(os.path.abspath(unquote(urlsplit(text).path)))
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text)))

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

    def resolve(self) -> tuple[fs.FileSystem, str]:
        if self.is_local:
            return LOCAL, self.uri
        scheme, _, rest = self.uri.partition("://")
        authority, _, path = rest.partition("/")
        filesystem, root = _remote("s3" if scheme == "s3a" else scheme, authority)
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

    def files(self, *, hidden: bool = False) -> list[str]:
        """The path from here to each file below."""
        filesystem, path = self.resolve()
        try:
            listing = filesystem.get_file_info(fs.FileSelector(path, True, recursive=True))
        except FileNotFoundError, NotADirectoryError:
            return []
        shown = (i for i in listing if i.is_file and (hidden or not i.base_name.startswith(".")))
        return sorted(info.path[len(path) + 1 :] for info in shown)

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
        if not self.is_local:
            with self.create() as stream:
                stream.write(content)
            return
        # An object store shows an upload whole or not at all. This gives a disk the same habit.
        draft = Path(self.parent.uri, f".{self.name}.{uuid.uuid4().hex}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(self.uri)
        finally:
            draft.unlink(missing_ok=True)

    def write_json(self, content: object) -> None:
        self.write((json.dumps(content, indent=2, allow_nan=False) + "\n").encode(), durable=True)

    def copy_to(self, target: Location) -> None:
        """A file, within one file system."""
        if self.is_local:
            target.write(self.map(), durable=True)
        else:
            filesystem, path = self.resolve()
            filesystem.copy_file(path, target.resolve()[1])

    def move_to(self, target: Location) -> None:
        """A file, within one file system. On an object store this is a copy."""
        filesystem, path = self.resolve()
        if target.is_local:
            filesystem.create_dir(target.parent.uri)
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
        """Object stores have no empty folders to remove."""
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.uri)
