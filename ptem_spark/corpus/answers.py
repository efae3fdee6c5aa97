"""From all posts to the answers that can be modelled, tokenized and accounted for."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.corpus.audit import KEPT, Audit, audit_posts, audit_votes, classify
from ptem_spark.corpus.text import TextRules, tokenize
from ptem_spark.settings import Settings
from ptem_spark.sources.posts import Forum
from ptem_spark.workers import lighten_worker


@dataclass(frozen=True)
class Answers:
    frame: DataFrame
    """`answer_id`, `question_id`, `user_id`, `time`, `votes`, `accepted`, `text` and `length`."""
    votes: DataFrame | None
    audit: Audit
    fingerprint: str


def _tokenize_batches(
    batches: Iterator[pa.RecordBatch], rules: TextRules
) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for batch in batches:
        words = tokenize(batch["body"], rules)
        length = pc.list_value_length(words)
        # One string an answer is far cheaper for the JVM to cache and shuffle than an array.
        text = pc.if_else(pc.greater(length, 0), pc.binary_join(words, " "), None)
        yield batch.drop_columns("body").append_column("text", text).append_column("length", length)


def _tokenized(posts: DataFrame, settings: Settings) -> DataFrame:
    classified = classify(posts).drop("title", "tags", "post_type_id", "deletion_date")
    others = classified.drop("body")
    schema = others.selectExpr("*", "string(null) as text", "int(null) as length").schema
    return classified.withColumn("body", F.expr(f"if(fate = '{KEPT}', body, null)")).mapInArrow(
        partial(_tokenize_batches, rules=TextRules.of(settings)), schema
    )


def _answers_of(posts: DataFrame, audit: Audit, settings: Settings) -> DataFrame:
    answers = posts.where(F.col("fate") == KEPT).selectExpr(
        "id as answer_id",
        "parent_id as question_id",
        "owner_user_id as user_id",
        "creation_date as time",
        "greatest(score, 0) as votes",
        "text",
        "length",
    )
    if audit.dropped["duplicate"]:
        answers = answers.dropDuplicates(["answer_id"])
    if not settings.accepted_points:
        return answers.withColumn("accepted", F.lit(0))
    accepted = posts.where("fate = 'question'").selectExpr(
        "accepted_answer_id as answer_id", "1 as accepted"
    )
    return answers.join(accepted.distinct(), "answer_id", "left").fillna(0, "accepted")


@contextmanager
def read_answers(forum: Forum, settings: Settings) -> Iterator[Answers]:
    """Scans the input once. The result is cached until the block ends."""
    with ExitStack() as caches:

        def cached(frame: DataFrame) -> DataFrame:
            caches.callback(frame.persist(StorageLevel.DISK_ONLY).unpersist)
            return frame

        posts = cached(_tokenized(forum.posts, settings))
        audit = audit_posts(posts)
        votes = None if forum.votes is None else cached(forum.votes)
        vote_rows, vote_hash = (0, 0) if votes is None else audit_votes(votes)
        content = (audit.rows - audit.dropped["duplicate"], audit.fingerprint, vote_rows, vote_hash)
        fingerprint = hashlib.sha256(repr(content).encode()).hexdigest()[:32]
        answers = _answers_of(posts, audit, settings)
        yield Answers(answers, votes if vote_rows else None, audit, fingerprint)
