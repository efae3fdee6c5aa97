"""Sizes past which an input is refused. Each is far above what a real forum has."""

from ptem_spark.common.units import GIB, MIB
from ptem_spark.errors import InputError

LARGEST_ROW = 16 * MIB
LARGEST_DOCUMENT = 256 * MIB
MOST_MEMBERS = 2_000_000
LARGEST_UNPACKED = 1024 * GIB
LARGEST_RATIO, RATIO_APPLIES_FROM = 200, 256 * MIB


def check_row(size: int, place: str) -> None:
    if size > LARGEST_ROW:
        raise InputError(
            f"{place} starts a row that is larger than the limit of {LARGEST_ROW // MIB} MiB."
        )


def check_unpacked(name: str, size: int, packed_size: int) -> None:
    if size > min(LARGEST_UNPACKED, max(RATIO_APPLIES_FROM, LARGEST_RATIO * packed_size)):
        raise InputError(
            f"{name} unpacks to at least {size // MIB:,} MiB. The limit is {LARGEST_RATIO} times a "
            f"file's packed size, and {LARGEST_UNPACKED // GIB:,} GiB. If it is sound, unpack it "
            "yourself."
        )
