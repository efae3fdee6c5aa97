"""Sizes and times. A time is a number of microseconds since 1970 UTC."""

from datetime import UTC, datetime, timedelta
from typing import Literal

MIB, GIB = 2**20, 2**30
MICROS_PER_DAY = 86_400_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def to_datetime(micros: int) -> datetime:
    return EPOCH + int(micros) * MICROSECOND


def spelled(micros: int, unit: Literal["D", "s"] = "D") -> str:
    """As a day or to the second, in any year. Python's own dates end in 9999."""
    import numpy as np

    return str(np.datetime64(micros, "us").astype(f"datetime64[{unit}]")).replace("T", " ")


def to_micros(time: datetime) -> int:
    return (time - EPOCH) // MICROSECOND
