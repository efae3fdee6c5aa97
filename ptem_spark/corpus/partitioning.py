"""Partitions users into shards of about equal tokens. The cluster has no say in it."""

import math
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.balance import balance
from ptem_spark.errors import InputError

# Users are hashed into buckets and buckets are assigned, so the driver never holds a row per user.
BUCKETS = 2**14
TOKENS_FOR_ONE_SHARD = 125_000
MOST_SHARD_TOKENS = 10**9


def bucket_of(user_column: str) -> str:
    return f"pmod(xxhash64({user_column}), {BUCKETS})"


@dataclass(frozen=True)
class AnswerTotals:
    """The answers of users who have enough of them."""

    bucket_tokens: dict[int, int]
    answers: int
    users: int
    votes: int
    first_time: int
    last_time: int
    left_out: int


def total_answers(answers: DataFrame, min_answers: int) -> AnswerTotals:
    users = answers.groupBy("user_id").agg(
        F.expr("count(*) as answers"),
        # An answer costs some work even when it has no words.
        F.expr("sum(length + 1) as tokens"),
        F.expr("sum(votes) as votes"),
        F.expr("min(time) as first"),
        F.expr("max(time) as last"),
    )
    buckets = users.groupBy(
        F.expr(f"if(answers >= {min_answers}, {bucket_of('user_id')}, null) as bucket")
    ).agg(
        *(F.sum(name).alias(name) for name in ("answers", "tokens", "votes")),
        F.expr("count(*) as users"),
        F.expr("min(first) as first"),
        F.expr("max(last) as last"),
    )
    rows = buckets.collect()
    kept = [row for row in rows if row.bucket is not None]
    return AnswerTotals(
        bucket_tokens={row.bucket: row.tokens for row in kept},
        answers=sum(row.answers for row in kept),
        users=sum(row.users for row in kept),
        votes=sum(row.votes for row in kept),
        first_time=min((row.first for row in kept), default=0),
        last_time=max((row.last for row in kept), default=0),
        left_out=sum(row.answers for row in rows if row.bucket is None),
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
