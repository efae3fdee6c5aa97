"""A quick look at the executors before any work, so that a bad set-up fails with its cause."""

import secrets
import socket
import sys
from collections.abc import Iterator
from functools import partial
from importlib import metadata

from pyspark.sql import SparkSession

from ptem_spark.engines.executors import TASK_FAILURES, explain_failure
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.spark.cluster import count_cores, is_on, wait_for_slots
from ptem_spark.spark.tasks import run_tasks

PACKAGES = ("ptem-spark", "numpy", "scipy", "numba", "pyarrow", "pandas", "regex", "webencodings")


def driver_versions() -> dict[str, str]:
    return {package: metadata.version(package) for package in PACKAGES}


class OtherPackages(InputError):
    """The executors' Python cannot run the driver's code."""


def _other_packages(versions: dict[str, str]) -> Iterator[str]:
    for package, wanted in versions.items():
        found = next((own.version for own in metadata.distributions(name=package)), "none")
        if found != wanted:
            yield f"has {package} {found} where the driver has {wanted}"


def _unreachable(readable: dict[str, Location], writable: dict[str, Location]) -> Iterator[str]:
    for name, location in readable.items():
        if not location.exists():
            yield f"cannot see {name}, {location}: put it on storage that all hosts share"
    for name, location in writable.items():
        trial = location / f"probe-{secrets.token_hex(8)}"
        try:
            trial.write(b"")
            trial.delete()
        except OSError as error:
            yield f"cannot write to {name}, {location}: {error}"


def _faults(
    task: int, versions: dict[str, str], places: tuple[dict[str, Location], dict[str, Location]]
) -> tuple[bool, list[str]]:
    """Also says whether they are of the packages."""
    packages = list(_other_packages(versions))
    faults = packages or _unreachable(*places)
    return bool(packages), [f"An executor on {socket.gethostname()} {own}." for own in faults]


def probe(
    spark: SparkSession,
    readable: dict[str, Location],
    writable: dict[str, Location],
    timeout: float,
) -> None:
    """Each location is keyed by what a message should call it."""
    if not is_on(spark, "spark.dynamicAllocation.enabled"):
        wait_for_slots(spark, timeout)
    inspect = partial(_faults, versions=driver_versions(), places=(readable, writable))
    try:
        found = run_tasks(spark, inspect, range(count_cores(spark)))
    except TASK_FAILURES as error:
        python = ".".join(map(str, sys.version_info[:2]))
        raise OtherPackages(
            f"The executors cannot run Python {python} and ptem-spark as the driver does. "
            f"{explain_failure(error)}"
        ) from error
    if faults := sorted({fault for _, own in found for fault in own}):
        kind = OtherPackages if any(of_packages for of_packages, _ in found) else InputError
        raise kind(" ".join(faults[:8]))
