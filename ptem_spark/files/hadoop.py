"""Any file system that Hadoop has, through a JVM, with the calls that `Location` makes of Arrow's.

The driver lends Spark's own JVM. A task's Python has no way into its executor's, so it starts a
small one with the same class path and environment, and so with the same settings and tokens.
"""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from pyarrow import fs

from ptem_spark.common.units import MIB
from ptem_spark.errors import UnknownFileSystem, first_line
from ptem_spark.files import site

CHUNK = 4 * MIB
SMALL_JVM = ["-Xmx512m", "-Xms16m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
FAULTS: dict[str, type[OSError]] = {
    "FileNotFoundException": FileNotFoundError,
    "ParentNotDirectoryException": NotADirectoryError,
    "AccessControlException": PermissionError,
    "AccessDeniedException": PermissionError,
}


def _java_and_class_path() -> tuple[str | None, list[str]]:
    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            if parent.name() == "java" and "SPARK_AUTH_SOCKET_TIMEOUT" in os.environ:
                words = parent.cmdline()
                given = words[words.index("-cp") + 1] if "-cp" in words else None
                # An executor's own folder has the job's --jars and --packages.
                return parent.exe(), [given or os.environ.get("CLASSPATH", ""), "./*"]
    package = find_spec("pyspark")
    home = os.environ.get("SPARK_HOME") or (package and Path(str(package.origin)).parent)
    java = shutil.which("java", path=(own := os.environ.get("JAVA_HOME")) and f"{own}/bin")
    extra = os.environ.get("SPARK_DIST_CLASSPATH")
    return java, [*map(str, site.folders()), f"{home}/jars/*", *filter(None, [extra])]


@cache
def _own_gateway(process: int) -> JavaGateway:
    """It listens on loopback behind a token, and ends with this process."""
    java, class_path = _java_and_class_path()
    try:
        port, token = launch_gateway(
            jarpath=os.devnull,
            classpath=os.pathsep.join(class_path),
            javaopts=SMALL_JVM,
            java_path=java or "java",
            die_on_exit=True,
            create_new_process_group=True,
            enable_auth=True,
        )
    except (OSError, ValueError) as error:
        raise UnknownFileSystem("Hadoop's file systems need Java and Spark's jars.") from error
    return JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        report = str(error)
        kind = next((kind for name, kind in FAULTS.items() if name in report), OSError)
        raise kind(first_line(error)) from None


class _Stream(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream, self._place = stream, 0

    def tell(self) -> int:
        return self._place

    @_as_os_errors()
    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


class _Input(_Stream):
    def __init__(self, stream: Any, size: int) -> None:
        super().__init__(stream)
        self._size = size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    @_as_os_errors()
    def read(self, size: int = -1) -> bytes:
        start, end = self._place, self._size if size < 0 else min(self._place + size, self._size)
        if start >= end:
            return b""
        self._stream.seek(start)
        self._place = end
        places = range(start, end, CHUNK)
        return b"".join(self._stream.readNBytes(min(CHUNK, end - place)) for place in places)


class _Output(_Stream):
    def writable(self) -> bool:
        return True

    @_as_os_errors()
    def write(self, content: Any) -> int:
        content = memoryview(content).cast("B")
        for start in range(0, len(content), CHUNK):
            self._stream.write(bytearray(content[start : start + CHUNK]))
        self._place += len(content)
        return len(content)


class HadoopFileSystem:
    def __init__(self, root: str, settings: dict[str, str], gateway: JavaGateway | None) -> None:
        self._gateway = gateway or _own_gateway(os.getpid())
        self._java = self._gateway.jvm.org.apache.hadoop
        self._path = self._java.fs.Path
        try:
            self._settings = self._java.conf.Configuration()
            for name, value in settings.items():
                self._settings.set(name, value)
            self._files = self._java.fs.FileSystem.newInstance(
                self._path(f"{root}/").toUri(), self._settings
            )
        except Exception as error:
            raise UnknownFileSystem(f"Cannot open {root}: {first_line(error)}") from None

    @cached_property
    def home(self) -> str:
        return str(self._files.getWorkingDirectory().toUri().getPath())

    @staticmethod
    def _info(path: str, status: Any) -> fs.FileInfo:
        kind = fs.FileType.Directory if status.isDirectory() else fs.FileType.File
        changed = status.getModificationTime() * 10**6
        return fs.FileInfo(path, kind, mtime_ns=changed, size=status.getLen())

    def _listed(self, folder: str, is_deep: bool) -> Iterator[fs.FileInfo]:
        # Another job may delete a folder while it is being listed.
        with suppress(FileNotFoundError), _as_os_errors():
            if not self._files.isDirectory(path := self._path(folder)):
                return
            for status in self._files.listStatus(path):
                yield (
                    info := self._info(f"{folder.rstrip('/')}/{status.getPath().getName()}", status)
                )
                if is_deep and not info.is_file:
                    yield from self._listed(info.path, is_deep)

    def get_file_info(self, wanted: str | fs.FileSelector) -> Any:
        if isinstance(wanted, fs.FileSelector):
            return list(self._listed(wanted.base_dir, wanted.recursive))
        with suppress(FileNotFoundError, NotADirectoryError), _as_os_errors():
            if self._files.exists(path := self._path(wanted)):
                return self._info(wanted, self._files.getFileStatus(path))
        return fs.FileInfo(wanted, fs.FileType.NotFound)

    @_as_os_errors()
    def open_input_file(self, path: str) -> pa.NativeFile:
        stream = self._files.open(own := self._path(path))
        return pa.PythonFile(_Input(stream, self._files.getFileStatus(own).getLen()), "r")

    @_as_os_errors()
    def open_output_stream(self, path: str, compression: None) -> pa.NativeFile:
        return pa.PythonFile(_Output(self._files.create(self._path(path))), "w")

    @_as_os_errors()
    def create_dir(self, path: str) -> None:
        self._files.mkdirs(self._path(path))

    @cached_property
    def _context(self) -> Any:
        return self._java.fs.FileContext.getFileContext(self._files.getUri(), self._settings)

    @_as_os_errors()
    def move(self, source: str, target: str) -> None:
        """HDFS replaces the target in one step."""
        paths = self._path(source), self._path(target)
        if self._files.exists(paths[1]) or not self._files.rename(*paths):
            options = self._gateway.new_array(self._java.fs.Options.Rename, 1)
            options[0] = self._java.fs.Options.Rename.OVERWRITE
            self._context.rename(*paths, options)

    @_as_os_errors()
    def delete_dir(self, path: str) -> None:
        self._files.delete(self._path(path), True)

    @_as_os_errors()
    def delete_file(self, path: str) -> None:
        """Or an empty folder."""
        self._files.delete(self._path(path), False)
