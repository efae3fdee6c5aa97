"""What to call the community that an input is of."""

import re

from ptem_spark.files.location import Location

ENDINGS = re.compile(r"(\.(7z|zip|gz|bz2|xz|zst|xml|csv|tsv|n?d?jsonl?|parquet|orc))+$", re.I)
NAMELESS = re.compile(r"posts|answers|questions|topics|[\d\W_]*|.*[*=].*", re.I)
"""A table's own name, a date, a pattern or a partition."""


def community_name(source: str) -> str | None:
    """The input's name, or that of the nearest folder above it that tells more."""
    path = Location.of(source).uri.rpartition("://")[2]
    names = (ENDINGS.sub("", part) for part in reversed(path.split("/")))
    return next((name for name in names if not NAMELESS.fullmatch(name)), None)
