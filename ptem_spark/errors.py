"""Errors that callers tell apart."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ptem_spark.common import interrupts

CREDENTIAL = re.compile(
    r"(?i)[\w:]+://([^/:@]+:[^@]*@|.*[?;].*(secret|token|key|sig\w*|password|pwd)=)"
)
JAVA_TOO_NEW = (
    "the Hadoop of Spark 4.1 does not run on Java 23 or later. Use a newer Spark, or point "
    "JAVA_HOME at Java 17 or 21."
)
WORKER_CAUSE = re.compile(r"(Caused by: )?[\w.]+(Error|Exception): ")


class InputError(Exception):
    """The input or a setting is wrong. The message names the cause."""


class UnknownFileSystem(InputError):
    """Neither Arrow nor Hadoop has a client for a URI's scheme, or can load it."""


class DamagedRun(InputError):
    """A file of a published run cannot be read."""

    @classmethod
    def at(cls, file: object, fault: str) -> DamagedRun:
        return cls(
            f"{file} {fault}. Restore it from a backup, or make a new run with `ptem fit`, which "
            "does not need it."
        )


class NotConverged(Exception):
    """The fit ran out of sweeps. Its run is kept."""


class CatalogFailed(Exception):
    """The store has the run, and the catalog may have only part of it."""

    def __init__(self, run_id: str, cause: str) -> None:
        super().__init__(
            f"Run {run_id} is published in the store, but its copy to the catalog failed. {cause} "
            "`ptem publish` makes the copy without another fit."
        )
        self.run_id = run_id


def describe(error: BaseException) -> str:
    """The cause in a line or two, without Spark's or Python's stack."""
    # Whatever fails after a signal, such as a call to a JVM that has gone, fails because of it.
    is_interrupted = isinstance(error, KeyboardInterrupt) or interrupts.exit_status()
    if is_interrupted and not isinstance(error, CatalogFailed):
        return "The job was interrupted."
    if isinstance(error, InputError | NotConverged | CatalogFailed):
        return str(error)
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    in_worker = [line for line in lines if WORKER_CAUSE.match(line)]
    cause = in_worker[-1] if in_worker else " ".join(lines[:2])
    return f"{type(error).__name__}: {cause[:1000]}"


def first_line(error: BaseException) -> str:
    """What a Spark error or a Java error's first cause says, without its plan or stack."""
    java = getattr(error, "java_exception", None)
    while java and java.getCause() and java.getCause().getMessage():
        java = java.getCause()
    line = str(java.getMessage() if java else error).strip().partition("\n")[0][:400]
    return JAVA_TOO_NEW if "getSubject is" in line else line


@contextmanager
def passing_on_input_errors() -> Iterator[None]:
    """An InputError in a Spark task reaches the driver as text inside another error."""
    try:
        yield
    except Exception as error:
        if causes := re.findall(rf"{__name__}\.(?:InputError|DamagedRun): (.*)", str(error)):
            raise InputError(causes[-1]) from error
        if re.search(r"(?s)InInitializerError.*org\.apache\.arrow\.memory", str(error)):
            raise InputError(
                "Arrow cannot get memory in this Spark. On Java 25, start it with "
                "--sun-misc-unsafe-memory-access=allow in spark.driver.extraJavaOptions and "
                "spark.executor.extraJavaOptions."
            ) from error
        raise


def refuse_credentials(name: str) -> str:
    if CREDENTIAL.match(name):
        raise InputError(
            f"A {name.partition(':')[0]}:// location holds a credential, which would end up in logs "
            "and manifests. Give it in the environment or in Spark's settings."
        )
    return name
