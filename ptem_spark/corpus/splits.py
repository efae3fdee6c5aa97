"""Threads that are held out, and the site as models may see it without them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.gathering import gather
from ptem_spark.corpus.popularity import daily_votes
from ptem_spark.corpus.posts import Posts
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.sources.fields import ANSWER, QUESTION

FEWEST_QUESTIONS = 20
LATER_VOTES = warning(
    "later_votes",
    "The input has no votes dated before the cut, so training used each answer's final score and "
    "acceptance. Those include votes given after the cut, which can leak into every method that "
    "learns from best answers. A votes table (--votes) prevents it.",
)
RANDOM_SPLIT = warning(
    "random_split",
    "For perplexity and best interactions a random tenth was held out, as in the paper, so later "
    "posts and votes leak into those two tasks. Routing is judged on the newest tenth.",
)


def _hash(seed: int) -> Column:
    return F.xxhash64("question_id", F.lit(seed))


@dataclass(frozen=True)
class Split:
    posts: Posts
    threads: DataFrame
    """The `question_id` of each held-out thread."""
    training: Posts
    cut: int | None
    warnings: list[RunWarning]

    def sample(self, most: int, seed: int) -> DataFrame:
        return self.threads.orderBy(_hash(seed), "question_id").limit(most)

    def held_out(self, most: int, seed: int, scratch: Location) -> Discussions:
        sample = self.sample(most, seed)
        rows = gather(self.posts.thread_rows().join(sample, "question_id", "semi"), scratch)
        if not len(rows):
            raise InputError("No question fell in the random tenth. Give another --seed.")
        return Discussions.of(rows)


def _dated_questions(posts: Posts) -> DataFrame:
    rows = posts.thread_rows().where("is_question and time is not null")
    return rows.select("question_id", "time")


def _without(posts: Posts, threads: DataFrame, is_late: str = "false") -> Posts:
    held = threads.selectExpr("question_id as held_thread")
    thread = F.expr(f"if(post_type_id = {QUESTION}, id, parent_id)")
    marked = posts.frame.join(held, thread == F.col("held_thread"), "left")
    fate = F.expr(f"if(held_thread is not null or {is_late}, 'held_out', fate)")
    others = {role: table for role, table in posts.others.items() if role != "votes"}
    return replace(posts, frame=marked.withColumn("fate", fate).drop("held_thread"), others=others)


def _as_voted(frame: DataFrame, daily: DataFrame) -> DataFrame:
    """Scores and accepted answers by these votes alone."""
    totals = daily.groupBy(F.col("post_id").alias("id")).agg(
        F.expr("sum(up - down) as score"),
        F.expr("max(if(accepted > 0, time, null)) as accepted_at"),
    )
    answers = frame.where(f"post_type_id = {ANSWER} and fate != 'held_out'").select(
        "id", "parent_id"
    )
    accepted = (
        answers.join(totals.where("accepted_at is not null"), "id")
        .groupBy(F.col("parent_id").alias("thread"))
        .agg(F.expr("max(struct(accepted_at, id)).id as accepted_answer_id"))
    )
    scored = frame.drop("score", "accepted_answer_id").join(
        totals.drop("accepted_at"), "id", "left"
    )
    is_own = F.expr(f"post_type_id = {QUESTION} and id = thread")
    return scored.fillna(0, "score").join(accepted, is_own, "left").drop("thread")


@contextmanager
def split_by_time(posts: Posts) -> Iterator[Split]:
    """The newest tenth of the questions. The training posts are cached until the block ends."""
    questions = _dated_questions(posts)
    if (count := questions.count()) < FEWEST_QUESTIONS:
        raise InputError(
            f"evaluate needs {FEWEST_QUESTIONS} or more dated questions, and the input has {count}."
        )
    newest = questions.orderBy(F.desc("time")).limit(count - count * 9 // 10)
    (cut,) = newest.agg(F.min("time")).collect()[0]
    threads = questions.where(F.col("time") >= cut).drop("time")
    training, votes = _without(posts, threads, f"creation_date >= {cut}L"), posts.sound("votes")
    # Dumps date a vote by its day, so any vote of the cut's own day may be a later one.
    earlier = (
        None if votes is None else votes.where(f"creation_date < {cut - cut % MICROS_PER_DAY}L")
    )
    frame, warnings = training.frame, [LATER_VOTES]
    if earlier is not None and not earlier.isEmpty():
        frame, warnings = _as_voted(frame, daily_votes(earlier)), []
    frame.persist(StorageLevel.DISK_ONLY)
    try:
        yield Split(posts, threads, replace(training, frame=frame), cut, warnings)
    finally:
        frame.unpersist()


def split_at_random(posts: Posts, seed: int) -> Split:
    threads = _dated_questions(posts).where(F.pmod(_hash(seed), F.lit(10)) == 0).drop("time")
    return Split(posts, threads, _without(posts, threads), None, [RANDOM_SPLIT])
