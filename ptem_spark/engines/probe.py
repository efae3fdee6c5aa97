"""A quick look at the executors before any work, so that a bad set-up fails with its cause."""

import os
import sys
from collections.abc import Callable
from importlib import metadata

from pyspark import SparkContext

from ptem_spark.engines.executors import TASK_FAILURES, explain_failure, is_on, wait_for_slots
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location

PACKAGES = ("ptem-spark", "numpy", "scipy", "numba", "pyarrow", "pandas", "regex", "webencodings")


def driver_versions() -> dict[str, str]:
    return {package: metadata.version(package) for package in PACKAGES}


def _inspector(
    versions: dict[str, str], readable: dict[str, str], writable: dict[str, str]
) -> Callable[[int], list[str]]:
    # A nested function travels by value, so it runs even where this package is missing.
    def inspect(task: int) -> list[str]:
        import socket

        faults = []
        for package, wanted in versions.items():
            try:
                found = metadata.version(package)
            except metadata.PackageNotFoundError:
                found = "none"
            if found != wanted:
                faults.append(f"has {package} {found} where the driver has {wanted}")
        if not faults:
            from ptem_spark.files import location as files

            for name, uri in readable.items():
                if not files.Location(uri).exists():
                    faults.append(
                        f"cannot see {name}, {uri}: put it on storage that all hosts share"
                    )
            for name, uri in writable.items():
                trial = files.Location(f"{uri}/probe-{task}-{os.getpid()}")
                try:
                    trial.write(b"")
                    trial.delete()
                except OSError as error:
                    faults.append(f"cannot write to {name}, {uri}: {error}")
        return [f"An executor on {socket.gethostname()} {fault}." for fault in faults]

    return inspect


def probe(
    context: SparkContext,
    readable: dict[str, Location],
    writable: dict[str, Location],
    timeout: float,
) -> None:
    """Each location is keyed by what a message should call it."""
    if not is_on(context, "spark.dynamicAllocation.enabled"):
        wait_for_slots(context, timeout)
    inspect = _inspector(
        driver_versions(),
        {name: location.uri for name, location in readable.items()},
        {name: location.uri for name, location in writable.items()},
    )
    tasks = context.defaultParallelism
    try:
        faults = sorted(set(context.parallelize(range(tasks), tasks).flatMap(inspect).collect()))
    except TASK_FAILURES as error:
        python = ".".join(map(str, sys.version_info[:2]))
        faults = [
            f"The executors cannot run Python {python} as the driver does. {explain_failure(error)}"
        ]
    if faults:
        raise InputError(" ".join(faults[:8]))
