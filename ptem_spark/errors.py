"""Errors that callers tell apart."""

import re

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
