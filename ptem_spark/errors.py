"""Errors that callers tell apart."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

CREDENTIAL = re.compile(r"(?i)\w+://([^/:@]+:[^@]*@|.*\?.*(secret|token|key|sig\w*|password)=)")
WORKER_CAUSE = re.compile(r"(Caused by: )?[\w.]+(Error|Exception): ")


class InputError(Exception):
    """The input or a setting is wrong. The message names the cause."""


class NotConverged(Exception):
    """The fit ran out of sweeps. Its run is kept."""


def describe(error: BaseException) -> str:
    """The cause in a line or two, without Spark's or Python's stack."""
    if isinstance(error, InputError | NotConverged):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "The job was interrupted."
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    in_worker = [line for line in lines if WORKER_CAUSE.match(line)]
    cause = in_worker[-1] if in_worker else " ".join(lines[:2])
    return f"{type(error).__name__}: {cause[:1000]}"


def first_line(error: BaseException) -> str:
    """What a Spark or Java error says, without its plan or stack."""
    java = getattr(error, "java_exception", None)
    return str(java.getMessage() if java else error).strip().partition("\n")[0][:400]


@contextmanager
def passing_on_input_errors() -> Iterator[None]:
    """An InputError in a Spark task reaches the driver as text inside another error."""
    try:
        yield
    except Exception as error:
        if causes := re.findall(rf"{__name__}\.InputError: (.*)", str(error)):
            raise InputError(causes[-1]) from error
        raise


def refuse_credentials(name: str) -> str:
    if CREDENTIAL.match(name):
        raise InputError(
            f"A {name.partition(':')[0]}:// location holds a credential, which would end up in logs "
            "and manifests. Give it in the environment or in Spark's settings."
        )
    return name
