"""The corpus of AT, ART and C-AT: threads that have an asker and someone else's answer."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.corpus.context import context_columns
from ptem_spark.corpus.corpus import Corpus, empty_corpus
from ptem_spark.corpus.partitioning import Totals, assign_shards, bucket_of
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.sharding import hash_fraction_of, write_shards
from ptem_spark.corpus.thread_files import arrange_threads, gather_people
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


def total_threads(posts: Posts, settings: Settings) -> Totals:
    bucket = F.expr(f"if(lacks is null, {bucket_of('asker_id')}, null) as bucket")
    grouped = _with_askers(posts.thread_rows()).groupBy("lacks", bucket)
    buckets = grouped.agg(
        F.expr("count_if(not is_question) as answers"),
        F.expr("count_if(is_question) as threads"),
        F.expr("sum(length + 1) as tokens"),
        F.expr("min(time) as first"),
        F.expr("max(time) as last"),
    ).collect()
    dropped = posts.audit.dropped | {NO_QUESTION: 0, NO_PAIR: 0}
    dropped |= {row.lacks: row.answers + row.threads for row in buckets if row.lacks}
    del dropped["question"]
    return Totals.of(buckets, ("threads", "answers"), dropped)


def prepare_threads(posts: Posts, folder: Location, settings: Settings) -> Corpus:
    totals = total_threads(posts, settings)
    threads, dropped = totals.counts["threads"], totals.dropped
    if not threads:
        cause = "no question has both an owner and an answer by someone else"
        if dropped[NO_QUESTION] == posts.audit.answers:
            cause = "no answer's parent_id is the id of a question that is read"
        raise empty_corpus(cause if posts.audit.answers else None, dropped, settings)
    totals.check_topics("threads", settings)

    rows = _with_askers(posts.thread_rows())
    if title := context_columns(settings).get("title_text"):
        # The question's text keeps the rest.
        skipped = "title_length" if settings.context else 0
        body = f"concat_ws(' ', slice(split(text, ' '), {skipped} + 1, length))"
        rows = rows.withColumns({"title_text": F.expr(title), "text": F.expr(body)})
    shards, shard = assign_shards(totals.bucket_tokens, settings.shards, "asker_id")
    assigned = posts.named(rows.where("lacks is null")).withColumns(
        {"shard": shard, "hash_fraction": F.expr(hash_fraction_of("question_id"))}
    )
    vocabulary, tokens = write_shards(
        assigned.drop("lacks", "asker_id", "length", "title_length").repartition("shard"),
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
        answers=totals.counts["answers"],
        users=len(people),
        people=people,
        origin=None,
        first_time=totals.first_time,
        last_time=totals.last_time,
        threads=threads,
        has_text_question_ids="id" in posts.audit.question_text_ids,
        dropped=dropped,
    )
