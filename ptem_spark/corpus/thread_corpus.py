"""The corpus of AT, ART and C-AT: threads that have an asker and someone else's answer."""

from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.corpus.corpus import Corpus, empty_corpus
from ptem_spark.corpus.partitioning import assign_shards, bucket_of
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.sharding import hash_fraction_of, write_shards
from ptem_spark.corpus.thread_files import arrange_threads, gather_people
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Settings

NO_QUESTION, NO_PAIR = "no_question", "no_pair"


def _with_askers(rows: DataFrame) -> DataFrame:
    """Adds `asker_id`, and `lacks`: the reason for dropping the row's thread, if there is one."""
    # Answers with no parent would otherwise all meet in one task.
    thread = "over (partition by question_id, if(question_id is null, id, null))"
    asked = rows.selectExpr(
        "*",
        f"max(if(is_question, user_id, null)) {thread} as asker_id",
        f"max(is_question) {thread} as has_question",
        f"min(user_id) {thread} != max(user_id) {thread} as has_two",
    )
    lacks = f"""case when not has_question then '{NO_QUESTION}'
        when asker_id is null or not has_two then '{NO_PAIR}' end"""
    return asked.withColumn("lacks", F.expr(lacks)).drop("has_question", "has_two")


@dataclass(frozen=True)
class ThreadTotals:
    bucket_tokens: dict[int, int]
    threads: int
    answers: int
    first_time: int
    last_time: int
    dropped: dict[str, int]


def total_threads(posts: Posts) -> ThreadTotals:
    rows = _with_askers(posts.thread_rows())
    groups = (
        rows.groupBy("lacks", F.expr(f"if(lacks is null, {bucket_of('asker_id')}, null) as bucket"))
        .agg(
            F.expr("count(*) as posts"),
            F.expr("count_if(is_question) as threads"),
            F.expr("sum(length + 1) as tokens"),
            F.expr("min(time) as first"),
            F.expr("max(time) as last"),
        )
        .collect()
    )
    kept = [group for group in groups if group.lacks is None]
    dropped = posts.audit.dropped | {NO_QUESTION: 0, NO_PAIR: 0}
    dropped |= {group.lacks: group.posts for group in groups if group.lacks}
    del dropped["question"]
    threads = sum(group.threads for group in kept)
    return ThreadTotals(
        bucket_tokens={group.bucket: group.tokens for group in kept},
        threads=threads,
        answers=sum(group.posts for group in kept) - threads,
        first_time=min((group.first for group in kept), default=0),
        last_time=max((group.last for group in kept), default=0),
        dropped=dropped,
    )


def prepare_threads(posts: Posts, folder: Location, settings: Settings) -> Corpus:
    totals = total_threads(posts)
    rows = _with_askers(posts.thread_rows().drop("title", "tags"))
    threads, dropped = totals.threads, totals.dropped
    if not threads:
        cause = "no question has both an owner and an answer by someone else"
        if dropped[NO_QUESTION] == posts.audit.answers:
            cause = "no answer's parent_id is the id of a question that is read"
        raise empty_corpus(cause if posts.audit.answers else None, dropped, settings)
    if (topics := max(settings.topic_counts, default=1)) > threads:
        raise InputError(
            f"--topics {topics} is more topics than the {threads} threads in the corpus."
        )

    shards, shard = assign_shards(totals.bucket_tokens, settings.shards, "asker_id")
    assigned = posts.named(rows.where("lacks is null")).withColumns(
        {"shard": shard, "hash_fraction": F.expr(hash_fraction_of("question_id"))}
    )
    vocabulary, tokens = write_shards(
        assigned.drop("lacks", "asker_id", "length").repartition("shard"),
        partial(arrange_threads, folder=folder),
        shards,
        threads,
        folder,
        settings,
    )
    people = gather_people(folder, shards)
    return Corpus(
        folder=folder,
        vocabulary=vocabulary,
        shard_tokens=tokens,
        answers=totals.answers,
        users=len(people),
        people=people,
        origin=None,
        first_time=totals.first_time,
        last_time=totals.last_time,
        threads=threads,
        has_text_question_ids="id" in posts.audit.question_text_ids,
        dropped=dropped,
    )
