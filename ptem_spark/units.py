"""Sizes and times. A time is a number of microseconds since 1970 UTC."""

from datetime import UTC, datetime, timedelta

MIB, GIB = 2**20, 2**30
MICROS_PER_DAY = 86_400_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def to_datetime(micros: int) -> datetime:
    return EPOCH + int(micros) * MICROSECOND


def to_micros(time: datetime) -> int:
    return (time - EPOCH) // MICROSECOND
