"""Which rows `--until`, `--latest-by`, `--since` and `--where` set aside, in `set_aside`."""

import re
from datetime import datetime

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ptem_spark.common.units import to_datetime, to_micros
from ptem_spark.errors import InputError, first_line
from ptem_spark.settings import Parsing
from ptem_spark.sources.fields import ANSWER, POST_FIELDS, QUESTION
from ptem_spark.sources.names import key_of, names_in
from ptem_spark.spark.cluster import analysed, with_columns

AFTER_UNTIL, SUPERSEDED, NOT_SELECTED = "after_until", "superseded", "not_selected"
FORGOTTEN = "forgotten"
ASIDE = "_ptem_aside"
"""Why a forum's own layout leaves a post out: as deleted, superseded, or for one of these."""
LEFT_OUT = (
    "private",
    "hidden",
    "no_thread",
    "moderation",
    "system",
    "asker_reply",
    "thanks",
    "not_a_post",
)
# A time with no zone compares with a user's '2024-01-31' alike in every session.
WALL_CLOCK = "TIMESTAMP_NTZ'1970-01-01 00:00:00' + creation_date * INTERVAL '0.000001' SECOND"
IN_ANGLES = "concat('<', replace(tags, ' ', '><'), '>')"
NAMES_TAG_IN_ANGLES = re.compile(r"""(?i)\btags\b[^'"]{0,20}['"][^'"]*(<[\w.%]|[\w#+%]>)""")


def _sides(posts: DataFrame, time: datetime) -> tuple[Column, Column]:
    """Tests for the rows before a time and from it on, in a form that a scan can skip files by."""
    text = to_datetime(to_micros(time)).replace(tzinfo=None).isoformat(" ")
    literals: dict[T.DataType, str] = {
        T.TimestampType(): f"TIMESTAMP'{text}Z'",
        T.TimestampNTZType(): f"TIMESTAMP_NTZ'{text}'",
        T.DateType(): f"TIMESTAMP_NTZ'{text}'",
    }
    bound = literals.get(posts.schema["raw_time"].dataType)
    column, bound = ("raw_time", bound) if bound else ("creation_date", f"{to_micros(time)}L")
    return F.expr(f"{column} < {bound}"), F.expr(f"{column} >= {bound}")


def _undated(posts: DataFrame) -> Column:
    is_time = isinstance(posts.schema["raw_time"].dataType, T.TimestampType | T.TimestampNTZType)
    return F.isnull("raw_time" if is_time else "creation_date")


def _mark(
    posts: DataFrame, wanted: Column, unwanted: Column, reason: str, narrow: bool
) -> DataFrame:
    """Rows that are set aside lose their text. With `narrow`, it is never even read."""
    unneeded = ("body", "title", "tags")
    marks = {"set_aside": F.coalesce("set_aside", F.lit(reason))}
    marks |= {name: F.lit(None).cast("string") for name in unneeded}
    if narrow:
        return posts.where(wanted).unionByName(posts.where(unwanted).withColumns(marks))
    return posts.withColumns(
        {name: F.when(unwanted, mark).otherwise(F.col(name)) for name, mark in marks.items()}
    )


def cut_at_until(posts: DataFrame, parsing: Parsing, narrow: bool) -> DataFrame:
    given = F.col(ASIDE) if ASIDE in posts.columns else F.lit(None).cast("string")
    posts = posts.withColumn("set_aside", given)
    if parsing.until is None:
        return posts
    before, after = _sides(posts, parsing.until)
    return _mark(posts, before | _undated(posts), after, AFTER_UNTIL, narrow)


def keep_latest(posts: DataFrame, series: str) -> DataFrame:
    """`series` is SQL for that within which ids are unique."""
    newest = f"max(version) over (partition by {series}, id, set_aside, isnull(problem))"
    older = F.expr(f"if(version <=> {newest}, null, '{SUPERSEDED}')")
    return posts.withColumn("set_aside", F.coalesce("set_aside", older))


def without_users(posts: DataFrame, users: frozenset[str]) -> DataFrame:
    is_theirs = F.col("owner_user_id").isin(sorted(users))
    return posts.withColumn("set_aside", F.when(is_theirs, FORGOTTEN).otherwise(F.col("set_aside")))


def cut_at_since(posts: DataFrame, since: datetime, narrow: bool) -> DataFrame:
    before, after = _sides(posts, since)
    return _mark(posts, after | _undated(posts), before, NOT_SELECTED, narrow)


def _with_questions_tags(posts: DataFrame, questions: DataFrame) -> DataFrame:
    tags = (
        questions.where(f"post_type_id = {QUESTION} and set_aside is null")
        .groupBy(F.col("id").alias("parent_id"))
        .agg(*(F.min(name).alias(f"_ptem_{name}") for name in ("tags", "raw_tags")))
    )
    return posts.join(tags, "parent_id", "left").withColumns(
        {n: F.expr(f"if(tags is null, _ptem_{n}, {n})") for n in ("tags", "raw_tags")}
    )


def choose(
    posts: DataFrame, questions: DataFrame, where: str, post_type: int, narrow: bool
) -> DataFrame:
    """Sets aside the posts of one type that fail `where`. An answer has its question's tags."""
    standard = {key_of(field.name): field.name for field in POST_FIELDS}
    named = {name: standard[key_of(name)] for name in names_in(where) if key_of(name) in standard}
    if "tags" in named.values() and post_type == ANSWER:
        posts = _with_questions_tags(posts, questions)
    # Tags are as the input has them, but Stack Exchange's `<legal>` finds a tag in any spelling.
    tags = IN_ANGLES if NAMES_TAG_IN_ANGLES.search(where) else "raw_tags"
    spellings = {"creation_date": WALL_CLOCK, "tags": tags}
    shown = {name: F.expr(spellings.get(own, own)) for name, own in named.items()}
    # Spark matches names ignoring case, so the fields are put by while their spellings are shown.
    hidden = posts.withColumn("_ptem_post", F.struct(*standard.values()))
    try:
        passes = F.expr(f"post_type_id != {post_type}") | F.expr(where).cast("boolean")
        tested = analysed(
            with_columns(hidden, shown).withColumn("passes", F.coalesce(passes, F.lit(False)))
        )
    except AnalysisException as error:
        raise InputError(f"--where {where}: {first_line(error)}") from error
    rest = [name for name in ("raw_time", "problem", "raw", "set_aside") if name in posts.columns]
    tested = tested.select("_ptem_post.*", *rest, "passes")
    return _mark(tested, F.col("passes"), ~F.col("passes"), NOT_SELECTED, narrow)
