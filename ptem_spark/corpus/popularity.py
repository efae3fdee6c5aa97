"""Popularity (the paper's section 2.3): points from earlier answers, per day since the origin.

Only integers are summed, so the order of rows cannot change a bit of the result.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.settings import Settings

ACCEPTED, UPVOTE, DOWNVOTE = 1, 2, 3
# Naming the shard lets every window share the one shuffle that brings a shard together.
BY_USER = "partition by shard, user_id"


def _day(time: str) -> str:
    return f"({time} - pmod({time}, {MICROS_PER_DAY}))"


def daily_votes(votes: DataFrame) -> DataFrame:
    """Each `post_id`'s `up`, `down` and `accepted` votes on the day that starts at `time`."""
    return (
        votes.repartition("post_id")
        .groupBy("post_id", F.expr(f"{_day('creation_date')} as time"))
        .agg(
            *(
                # A row given twice counts once, where votes have ids to tell.
                F.expr(
                    f"size(collect_set(if(vote_type_id = {kind}, id, null)))"
                    f" + count_if(vote_type_id = {kind} and id is null) as {name}"
                )
                for name, kind in (("up", UPVOTE), ("down", DOWNVOTE), ("accepted", ACCEPTED))
            )
        )
    )


def vote_events(answers: DataFrame, votes: DataFrame) -> DataFrame:
    """What each answer gained on each day: `shard`, `user_id`, `time`, `votes` and `accepted`.

    An answer's running score counts as 0 while it is negative, as its final score does.
    """
    score = "sum(up - down) over (partition by post_id order by time)"
    gains = daily_votes(votes).selectExpr(
        "post_id as answer_id",
        "time",
        f"greatest({score}, 0) - greatest({score} - (up - down), 0) as votes",
        "accepted",
    )
    return gains.join(answers.select("answer_id", "shard", "user_id"), "answer_id").drop(
        "answer_id"
    )


def with_popularity(
    answers: DataFrame, events: DataFrame | None, origin: int, settings: Settings
) -> DataFrame:
    """Adds `points`, `popularity`, both also `_as_of`, and `user_answers`. Gathers each shard."""
    rows = answers.withColumn("is_answer", F.lit(True))
    if events is not None:
        rows = rows.unionByName(events.withColumn("is_answer", F.lit(False)), True)
    clock = _day("time") if settings.whole_days else "time"

    def points(source: str, order: str) -> str:
        earlier = f"({BY_USER} order by {order} range between unbounded preceding and 1 preceding)"
        votes, accepted = (
            f"coalesce(sum(if({source}, {name}, 0)) over {earlier}, 0)"
            for name in ("votes", "accepted")
        )
        return f"{settings.upvote_points!r}D * {votes} + {settings.accepted_points!r}D * {accepted}"

    as_of = "0D" if events is None else points("not is_answer", _day("time"))
    days = f"({clock} - {origin}L) / {MICROS_PER_DAY}D"
    return (
        rows.repartition("shard")
        .selectExpr(
            "*",
            f"{points('is_answer', clock)} as points",
            f"{as_of} as points_as_of",
            f"count_if(selected) over ({BY_USER}) as user_answers",
        )
        .where("is_answer")
        .selectExpr(
            "*",
            f"try_divide(points, {days}) as popularity",
            f"try_divide(points_as_of, {days}) as popularity_as_of",
        )
    )
