"""PTEM's corpus, in which a document is an answer.

A shard's rows are ordered by user, time and id, and have `answer_id`, `question_id`, `user_id`,
`display_name`, `time`, `votes`, `popularity` and `history`.
"""

from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.ids import in_id_order
from ptem_spark.common.run_warnings import counted
from ptem_spark.common.units import MICROS_PER_DAY, spelled, to_micros
from ptem_spark.corpus.audit import ID_SOURCES
from ptem_spark.corpus.context import context_columns, threaded_answers
from ptem_spark.corpus.corpus import Corpus, empty_corpus
from ptem_spark.corpus.histories import OF_DOCUMENTS, OF_HISTORY, with_histories
from ptem_spark.corpus.partitioning import Totals, assign_shards, bucket_of
from ptem_spark.corpus.popularity import vote_events, with_popularity
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.sharding import hash_fraction_of, write_shards
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Settings

DAYS_BEFORE_FIRST_POST = 30
FEWEST_VOTED, VOTED_SHARE, PLENTY_VOTED = 30, 0.05, 2000
ROWS_A_TASK = 2_000_000


def total_answers(posts: Posts, settings: Settings) -> Totals:
    users = (
        posts.answers()
        .where("selected")
        .groupBy("user_id")
        .agg(
            F.expr("count(*) as answers"),
            # An answer costs some work even when it has no words.
            F.expr("sum(length + 1) as tokens"),
            F.expr("sum(votes) as votes"),
            F.expr("count_if(votes > 0) as voted"),
            F.expr("count_if(votes != 1) as unusual"),
            F.expr("min(time) as first"),
            F.expr("max(time) as last"),
        )
    )
    bucket = F.expr(
        f"if(answers >= {settings.min_answers}, {bucket_of('user_id')}, null) as bucket"
    )
    sums = (F.sum(name).alias(name) for name in ("answers", "tokens", "votes", "voted", "unusual"))
    others = map(F.expr, ("count(*) as users", "min(first) as first", "max(last) as last"))
    buckets = users.groupBy(bucket).agg(*sums, *others).collect()
    too_few = {"too_few_answers": sum(row.answers for row in buckets if row.bucket is None)}
    totals = Totals.of(buckets, ("answers", "users", "votes"), posts.audit.dropped | too_few)
    # Some forums start every answer at one vote.
    kept = [row for row in buckets if row.bucket is not None]
    voted = min(sum(row[name] for row in kept) for name in ("voted", "unusual"))
    answers = totals.counts["answers"]
    needed = max(min(FEWEST_VOTED, answers / 4), min(VOTED_SHARE * answers, PLENTY_VOTED))
    return replace(totals, has_votes=voted >= needed)


def _check(totals: Totals, settings: Settings) -> None:
    answers, too_few = totals.counts["answers"], totals.dropped["too_few_answers"]
    if not answers:
        cause = (
            f"no user has {settings.min_answers} or more (--min-answers) of the "
            f"{counted(too_few, 'answer')} that could be modelled"
        )
        raise empty_corpus(cause if too_few else None, totals.dropped, settings)
    totals.check_topics("answers", settings)


def _origin(earliest_post: int, totals: Totals, settings: Settings) -> int:
    origin = earliest_post - DAYS_BEFORE_FIRST_POST * MICROS_PER_DAY
    if settings.origin is not None:
        origin = to_micros(settings.origin)
    tick = MICROS_PER_DAY if settings.whole_days else 1
    if origin // tick >= totals.first_time // tick:
        raise InputError(
            f"--origin {spelled(origin)} must be before the first answer, "
            f"which is dated {spelled(totals.first_time, 's')}."
        )
    return origin - origin % tick


def _is_modelled(settings: Settings) -> str:
    return f"selected and user_answers >= {settings.min_answers}"


def unmodelled_answers(posts: Posts, settings: Settings) -> DataFrame:
    """Those that count toward their authors' popularity without being modelled, in a fixed order."""
    columns = ("user_id", "time", "answer_id", "votes", "accepted")
    unaccepted = posts.answers().withColumn("accepted", F.lit(0))
    return (
        (threaded_answers(posts, settings) if settings.accepted_points else unaccepted)
        .repartition(posts.audit.rows // ROWS_A_TASK + 1, "user_id")
        .selectExpr(
            *columns, "selected", "count_if(selected) over (partition by user_id) as user_answers"
        )
        .where(f"not ({_is_modelled(settings)})")
        .select(*columns)
        .sortWithinPartitions(*columns)
    )


def _arrange(shard: int, rows: pa.Table, text_ids: frozenset[str]) -> pa.Table:
    answers = with_histories(in_id_order(rows, rows["user_id"], rows["time"], rows["answer_id"]))
    for name, source in ID_SOURCES.items():
        if source not in text_ids:
            place = answers.column_names.index(name)
            answers = answers.set_column(place, name, answers[name].cast(pa.int64()))
    return answers


def prepare_answers(posts: Posts, folder: Location, settings: Settings) -> Corpus:
    answers, votes = posts.answers(), posts.sound("votes")
    _check(totals := total_answers(posts, settings), settings)
    origin = _origin(posts.audit.earliest or 0, totals, settings)

    shards, shard = assign_shards(totals.bucket_tokens, settings.shards, "user_id")
    assigned = posts.named(threaded_answers(posts, settings)).withColumn("shard", shard)
    events = None if votes is None else vote_events(answers.withColumn("shard", shard), votes)
    # Answers that share a question's words are held out together.
    unit = "coalesce(question_id, answer_id)" if settings.context else "answer_id"
    rows = (
        with_popularity(assigned, events, origin, settings)
        .where(f"user_answers >= {settings.min_answers}")
        .withColumnRenamed("selected", "is_modelled")
        .withColumn("length", F.expr("if(is_modelled, length, null)"))
        .selectExpr(
            *("shard", "answer_id", "question_id", "user_id", "display_name", "title", "tags"),
            *("text", *context_columns(settings), *OF_DOCUMENTS, *OF_HISTORY),
            f"{hash_fraction_of(unit)} as hash_fraction",
        )
    )
    arrange = partial(_arrange, text_ids=posts.audit.text_ids)
    vocabulary, tokens = write_shards(
        rows, arrange, shards, totals.counts["answers"], folder, settings
    )
    return Corpus(
        folder=folder,
        vocabulary=vocabulary,
        shard_tokens=tokens,
        answers=totals.counts["answers"],
        users=totals.counts["users"],
        origin=origin,
        first_time=totals.first_time,
        last_time=totals.last_time,
        has_vote_dates=votes is not None,
        has_votes=totals.has_votes,
        dropped=totals.dropped,
    )
