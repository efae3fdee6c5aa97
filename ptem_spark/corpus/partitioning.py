"""Partitions users into shards of about equal tokens. The cluster has no say in it."""

import math
from dataclasses import dataclass

from pyspark.sql import Column, Row
from pyspark.sql import functions as F

from ptem_spark.common.balance import balance
from ptem_spark.errors import InputError
from ptem_spark.settings import Settings

# Users are hashed into buckets and buckets are assigned, so the driver never holds a row per user.
BUCKETS = 2**14
TOKENS_FOR_ONE_SHARD = 125_000
MOST_SHARD_TOKENS = 10**9


def bucket_of(user_column: str) -> str:
    return f"pmod(xxhash64({user_column}), {BUCKETS})"


@dataclass(frozen=True)
class Totals:
    """Of the posts that a model takes."""

    bucket_tokens: dict[int, int]
    counts: dict[str, int]
    first_time: int
    last_time: int
    dropped: dict[str, int]
    has_votes: bool = False
    """Enough of them to model."""

    @classmethod
    def of(cls, buckets: list[Row], counted: tuple[str, ...], dropped: dict[str, int]) -> Totals:
        """Each row has a `bucket`, which is null for what is dropped, `tokens`, `first` and `last`."""
        kept = [row for row in buckets if row.bucket is not None]
        return cls(
            {row.bucket: row.tokens for row in kept},
            {name: sum(row[name] for row in kept) for name in counted},
            min((row.first for row in kept), default=0),
            max((row.last for row in kept), default=0),
            dropped,
        )

    def check_topics(self, documents: str, settings: Settings) -> None:
        if (topics := max(settings.topic_counts, default=1)) > (count := self.counts[documents]):
            raise InputError(
                f"--topics {topics} is more topics than the {count} {documents} in the corpus."
            )


def default_shards(tokens: int) -> int:
    """A power of two that grows more slowly than the corpus.

    A shard samples against stale counts from the others, so small corpora get few.
    """
    return int(2 ** max(0, math.floor(math.log2(tokens / TOKENS_FOR_ONE_SHARD) * 2 / 3)))


def assign_shards(
    bucket_tokens: dict[int, int], wanted: int | None, user_column: str
) -> tuple[int, Column]:
    """The number of shards, and the shard of each row's user."""
    shards = min(wanted or default_shards(sum(bucket_tokens.values())), len(bucket_tokens))
    groups = balance(bucket_tokens, shards)
    if max(sum(bucket_tokens[bucket] for bucket in group) for group in groups) > MOST_SHARD_TOKENS:
        raise InputError(
            f"A shard would hold over {MOST_SHARD_TOKENS:,} tokens. Raise --shards, or remove a "
            "user who alone has that many."
        )
    assigned = {bucket: shard for shard, buckets in enumerate(groups) for bucket in buckets}
    # One string crosses to the JVM in one call, where a list would take a call per item.
    listing = ",".join(str(assigned.get(bucket, 0)) for bucket in range(BUCKETS))
    bucket = F.expr(bucket_of(user_column)).cast("int")
    return shards, F.split(F.lit(listing), ",").cast("array<int>")[bucket]
