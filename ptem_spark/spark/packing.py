"""This package and its dependencies as one archive for executors. Spark brings its own PySpark."""

import hashlib
import io
import os
import platform
import re
import shlex
import sys
import tarfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location, undrafted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FOLDER, LAUNCHER = "ptem_environment", "python"
ARCHIVES, KEPT_ON_HDFS = "ptem-*-????????????.tar.gz", timedelta(days=30)
PACKAGE = Path(__file__).parent.parent
PROVIDED_BY_SPARK = {"pyspark", "py4j"}
UNNEEDED = re.compile(
    r"(^|/)(\.\.|tests|include|__pycache__|sample_data|sboms)/"
    r"|\.(py[ix]|px[di]|tp|[cha]|cc|[ch]pp|f90)$|(^|/)(RECORD|meson\.build)$|sklearn/datasets/\w+/"
)
"""Tests, headers and sources of compiled code, and bytecode. YARN's time to unpack goes by files."""


def _distributions() -> list[metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    waiting = ["ptem-spark"]
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in found and name not in PROVIDED_BY_SPARK:
            found[name] = metadata.distribution(name)
            needs = map(Requirement, found[name].requires or [])
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return [found[name] for name in sorted(found)]


def _own_files() -> list[Path]:
    return sorted(p for p in PACKAGE.rglob("*") if p.is_file() and "__pycache__" not in p.parts)


def _launcher() -> bytes:
    """An interpreter cannot be moved between hosts, so this finds the host's own."""
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    return f"""#!/bin/sh
export PYTHONPATH="$(cd "$(dirname "$0")" && pwd)/packages${{PYTHONPATH:+:$PYTHONPATH}}"
# The folder may be read-only, so bytecode is kept where the task works.
export PYTHONPYCACHEPREFIX="${{PYTHONPYCACHEPREFIX:-$PWD/ptem_bytecode}}"
for python in {shlex.quote(os.path.realpath(sys.executable))} {version} python3; do
    command -v "$python" >/dev/null && exec "$python" -s "$@"
done
echo "This host has no {version}, which ptem-spark needs on every executor." >&2
exit 1
""".encode()


def _write(archive: Path, distributions: list[metadata.Distribution]) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=1, dereference=True) as tar:
        launcher = tarfile.TarInfo(LAUNCHER)
        launcher.size, launcher.mode = len(_launcher()), 0o755
        tar.addfile(launcher, io.BytesIO(_launcher()))
        for path in _own_files():
            tar.add(path, f"packages/{path.relative_to(PACKAGE.parent)}")
        for distribution in distributions:
            for file in distribution.files or []:
                is_own = distribution.name == "ptem-spark" and not file.parts[0].endswith("-info")
                if not (is_own or UNNEEDED.search(str(file))) and Path(file.locate()).is_file():
                    tar.add(file.locate(), f"packages/{file}")


def packed_environment(build: bool = True) -> Path:
    """The archive's path. It is built once for each state of the code and its dependencies."""
    distributions = _distributions()
    state = hashlib.sha256(
        _launcher() + repr([(d.name, d.version) for d in distributions]).encode()
    )
    for path in _own_files():
        state.update(path.read_bytes())
    folder = Path(sys.prefix, "packed")
    archive = (
        folder
        / f"ptem-{platform.system()}-{platform.machine()}-{state.hexdigest()[:12]}.tar.gz".lower()
    )
    if build and not archive.exists():
        print("Packing the Python environment for the executors.", file=sys.stderr)
        folder.mkdir(exist_ok=True)
        for outdated in folder.glob(ARCHIVES):
            outdated.unlink(missing_ok=True)
        draft = archive.with_name(f"draft-{os.getpid()}")
        try:
            _write(draft, distributions)
            draft.replace(archive)
        finally:
            draft.unlink(missing_ok=True)
    return archive


def kept_for_yarn(archive: Path) -> str:
    """A copy in the user's home on HDFS, which each node unpacks once and not for every job.

    Where that cannot be had, the archive itself.
    """
    with suppress(OSError, InputError):
        if (folder := Location.of(".ptem-spark")).is_local or not folder.has_folders:
            return archive.as_uri()
        if not (copy := folder / archive.name).exists():
            copy.write(Location.of(archive).map())
            for other in folder.children():
                is_archive = fnmatch(undrafted(other.name), ARCHIVES)
                if is_archive and datetime.now(UTC) - other.info().mtime > KEPT_ON_HDFS:
                    other.delete()
        return copy.uri
    return archive.as_uri()


def ship_environment(spark: SparkSession) -> None:
    """To a Connect server, for this session's tasks."""
    spark.addArtifacts(f"{packed_environment()}#{FOLDER}", archive=True)
    spark.conf.set("spark.sql.execution.pyspark.python", f"{FOLDER}/{LAUNCHER}")
