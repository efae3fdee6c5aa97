"""A row for each active user, on their answers from before the posts that routing keeps whole."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.arrays import offsets_of
from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.corpus.audit import LIVE
from ptem_spark.corpus.context import TAGS_AS_WORDS
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.record_layout import FADED, RECENT_DAYS, UNIT, faded_column
from ptem_spark.corpus.text import coded_words
from ptem_spark.corpus.thread_facts import in_threads
from ptem_spark.spark.workers import lighten_worker

MOST_USERS, MOST_TERMS = 100_000, 128
SUBJECT_WORDS = 12
"""Of a question's text, which starts with its title."""


def _with_commonest_terms(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for batch in batches:
        texts = coded_words(batch["subjects"])
        order = pc.sort_indices(texts.values.dictionary).to_numpy()
        users = np.repeat(np.arange(len(texts)), np.diff(texts.offsets.to_numpy()))
        # Ties go by spelling, so the order of rows cannot matter.
        keys = users << 32 | np.argsort(order)[texts.values.indices.to_numpy()]
        keys, counts = np.unique(keys, return_counts=True)
        users, ranked = keys >> 32, np.lexsort((-counts, keys >> 32))
        kept = ranked[np.arange(len(users)) - np.searchsorted(users, users) < MOST_TERMS]
        starts = offsets_of(np.bincount(users[kept], minlength=len(texts))).astype(np.int32)
        terms = texts.values.dictionary.cast(pa.string()).take(order[keys[kept] & 0xFFFFFFFF])
        yield (
            batch.drop_columns("subjects")
            .append_column("terms", pa.ListArray.from_arrays(starts, terms))
            .append_column(
                "counts", pa.ListArray.from_arrays(starts, counts[kept].astype(np.int32))
            )
        )


def user_records(posts: Posts, is_older: str, cut: int, min_answers: int) -> DataFrame:
    """Of those with `min_answers` in all, the latest to answer. `is_older` is SQL on an answer."""
    opening = f"substring_index(text, ' ', {SUBJECT_WORDS})"
    questions = posts.questions().selectExpr(
        *("question_id", "asker_id", "asked_at", "accepted_id"),
        f"concat_ws(' ', {opening}, {TAGS_AS_WORDS}) as subject",
    )
    answers = posts.answers(LIVE).selectExpr(
        *("answer_id", "question_id", "user_id", "time", "votes", "selected"),
        f"{is_older} as is_older",
    )
    recent = (posts.audit.latest or cut) - RECENT_DAYS * MICROS_PER_DAY
    # Only integers are summed, so the order of rows cannot change a bit of the result.
    sums = {"answers": "1", "best_answers": "is_best", "recent_answers": f"int(time > {recent}L)"}
    for half_life, best in FADED:
        left = f"round({UNIT} * pow(0.5D, ({cut}L - time) / {half_life * MICROS_PER_DAY}D))"
        sums[faded_column(half_life, best)] = f"bigint({left})" + " * is_best" * best
    users = (
        in_threads(answers, questions)
        .where("selected")
        .repartition("user_id")
        .groupBy("user_id")
        .agg(
            *(F.expr(f"sum(if(is_older, {sql}, 0)) as {name}") for name, sql in sums.items()),
            F.expr("max(if(is_older, time, null)) as last_time"),
            F.expr("max(time) as active_at"),
            F.expr("count(*) as all_answers"),
            F.expr("concat_ws(' ', collect_list(if(is_older, subject, null))) as subjects"),
        )
        .where(f"answers > 0 and all_answers >= {min_answers}")
        .drop("all_answers")
    )
    lists = ("array(string(null)) as terms", "array(int(null)) as counts")
    schema = users.drop("subjects").selectExpr("*", *lists).schema
    latest = users.mapInArrow(_with_commonest_terms, schema).orderBy(F.desc("active_at"), "user_id")
    return posts.named(
        latest.limit(MOST_USERS).drop("active_at").withColumn("cut", F.lit(cut).cast("long"))
    )
