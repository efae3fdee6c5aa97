"""From tokenized answers to a vocabulary and shard files, in Spark."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyspark import SparkContext
from pyspark.sql import Column, DataFrame

from ptem_spark.corpus import shard_files
from ptem_spark.corpus.answers import Answers
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.dealing import Census, default_shards, shard_column, take_census
from ptem_spark.corpus.popularity import vote_events, with_popularity
from ptem_spark.corpus.vocabulary import Vocabulary, filter_by_frequency, group_by_lemma
from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.settings import Settings
from ptem_spark.sources.columns import MICROS_PER_DAY

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
DAYS_BEFORE_FIRST_POST = 30

Result = TypeVar("Result")


def to_datetime(micros: int) -> datetime:
    return EPOCH + micros * MICROSECOND


def _check(census: Census, dropped: dict[str, int], settings: Settings) -> None:
    if not census.answers:
        reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
        raise InputError(
            f"The corpus is empty: no user has {settings.min_answers} or more answers "
            f"(--min-answers). "
            + (f"Rows dropped: {reasons}." if reasons else "The input has no rows.")
        )
    if (topics := max(settings.topic_counts, default=1)) > census.answers:
        raise InputError(
            f"--topics {topics} is more topics than the {census.answers} answers in the corpus."
        )
    if not census.votes:
        raise InputError(
            f"All votes are zero: none of the {census.answers} answers has a positive score, "
            "so expertise and popularity cannot be estimated. Check the score column."
        )


def _origin(earliest_post: int, census: Census, settings: Settings) -> int:
    origin = earliest_post - DAYS_BEFORE_FIRST_POST * MICROS_PER_DAY
    if settings.origin is not None:
        origin = (settings.origin - EPOCH) // MICROSECOND
    tick = MICROS_PER_DAY if settings.whole_days else 1
    if origin // tick >= census.first_time // tick:
        raise InputError(
            f"--origin {to_datetime(origin):%Y-%m-%d} must be before the first answer, "
            f"which is dated {to_datetime(census.first_time):%Y-%m-%d %H:%M}."
        )
    return origin - origin % tick


def _write_drafts(
    answers: Answers, shard: Column, origin: int, folder: Location, settings: Settings
) -> DataFrame:
    """The spellings' counts, as a query that writes the drafts when it runs."""
    frame = answers.frame.withColumn("shard", shard)
    events = None if answers.votes is None else vote_events(frame, answers.votes)
    kept = with_popularity(frame, events, origin, settings).where(
        f"user_answers >= {settings.min_answers}"
    )
    columns = kept.selectExpr(
        *("shard", "answer_id", "question_id", "user_id", "time", "votes", "text"),
        *("popularity", "popularity_as_of"),
        f"shiftrightunsigned(xxhash64(answer_id), 11) / {2**53}D as lot",
    )
    write = partial(shard_files.write_drafts, folder=folder, text_ids=answers.audit.text_ids)
    counts = columns.sortWithinPartitions("shard").mapInArrow(write, shard_files.SPELLING_COUNTS)
    return counts.groupBy("spelling").sum("count")


def _for_each_shard(
    context: SparkContext,
    work: Callable[[int, Location, pa.Table], Result],
    shards: int,
    folder: Location,
    vocabulary: Vocabulary,
) -> Iterator[Result]:
    spellings = context.broadcast(vocabulary.spellings)
    try:
        tasks = context.parallelize(range(shards), min(shards, context.defaultParallelism))
        yield from tasks.map(lambda shard: work(shard, folder, spellings.value)).collect()
    finally:
        spellings.destroy()


def prepare(
    answers: Answers, folder: Location, settings: Settings
) -> tuple[Corpus, dict[str, int]]:
    """The corpus, and the number of input rows dropped for each reason."""
    census = take_census(answers.frame, settings.min_answers)
    dropped = answers.audit.dropped | {"too_few_answers": census.left_out}
    _check(census, dropped, settings)
    origin = _origin(answers.audit.earliest or 0, census, settings)
    wanted = settings.shards or default_shards(sum(census.bucket_tokens.values()))
    shards = min(wanted, len(census.bucket_tokens))

    shard = shard_column(census.bucket_tokens, shards)
    spellings = _write_drafts(answers, shard, origin, folder, settings)
    lemmas = group_by_lemma(dict(spellings.collect()))

    context = answers.frame.sparkSession.sparkContext
    answers_by_lemma = np.zeros(len(lemmas.words), np.int64)
    for present, counts in _for_each_shard(
        context, shard_files.count_answers_by_lemma, shards, folder, lemmas
    ):
        answers_by_lemma[present] += counts
    vocabulary = filter_by_frequency(lemmas, answers_by_lemma, census.answers, settings)
    tokens = list(_for_each_shard(context, shard_files.finish_shard, shards, folder, vocabulary))
    shard_files.delete_drafts(folder, shards)

    corpus = Corpus(
        folder=folder,
        vocabulary=vocabulary,
        shard_tokens=tokens,
        answers=census.answers,
        users=census.users,
        origin=origin,
        first_time=census.first_time,
        last_time=census.last_time,
        has_vote_dates=answers.votes is not None,
    )
    return corpus, dropped
