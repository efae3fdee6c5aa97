"""Faults that no row shows by itself, but only the input as a whole."""

from dataclasses import dataclass
from datetime import UTC, datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.run_warnings import RunWarning, counted, warning
from ptem_spark.common.units import MICROS_PER_DAY, to_micros
from ptem_spark.corpus.audit import (
    BAD_ROW,
    KEPT,
    LIVE,
    STRAY_DATE,
    Audit,
    audit_posts,
    refuse_bad_rows,
)
from ptem_spark.corpus.placeholders import find_placeholders, is_suspect
from ptem_spark.corpus.stray_dates import date_warnings, lifetime
from ptem_spark.errors import InputError
from ptem_spark.settings import Reading
from ptem_spark.sources.fields import ANSWER, QUESTION
from ptem_spark.sources.posts import Forum
from ptem_spark.sources.selection import AFTER_UNTIL, NOT_SELECTED


@dataclass(frozen=True)
class Screened:
    frame: DataFrame
    audit: Audit
    warnings: list[RunWarning]
    placeholder_owners: list[str]


def _selection_warnings(forum: Forum, audit: Audit) -> list[RunWarning]:
    parsing, found = forum.parsing, []
    flag = "--since" if parsing.since else "--until" if parsing.until else None
    if flag and audit.undated and not (audit.spans or AFTER_UNTIL in audit.dropped):
        raise InputError(
            f"{flag} needs dates, and no post has a creation_date. Name the column with "
            "--column creation_date=COLUMN."
        )
    if flag and audit.undated and forum.purpose == "route":
        text = f"{flag} cannot choose among {counted(audit.undated, 'question')} with no date."
        found.append(warning("unused_setting", text))
    if parsing.where and forum.purpose == "fit" and NOT_SELECTED not in audit.dropped:
        found.append(warning("unused_setting", f"--where {parsing.where} leaves out no answer."))
    return found


def without_owners(classified: DataFrame, is_nobody: Column) -> DataFrame:
    loses_owner = is_nobody & F.col("fate").isin(*LIVE) & (F.col("post_type_id") == ANSWER)
    return classified.withColumns(
        {
            "fate": F.when(loses_owner, "no_owner").otherwise(F.col("fate")),
            "owner_user_id": F.when(~is_nobody, F.col("owner_user_id")),
        }
    )


def screen(classified: DataFrame, forum: Forum, allow_bad_rows: bool) -> Screened:
    """Audits the posts, and sets aside stray dates and owners that stand for nobody."""
    parsing, frame, is_live = forum.parsing, classified, F.col("fate").isin(*LIVE)
    # A time with no zone may be ahead of UTC.
    now = to_micros(datetime.now(UTC)) + MICROS_PER_DAY
    audit = audit_posts(frame, now, is_suspect(parsing))
    if not allow_bad_rows:
        refuse_bad_rows("posts", audit.dropped.get(BAD_ROW, 0), audit.first_problem)
    warnings, placeholders = _selection_warnings(forum, audit), list[str]()
    if audit.spans and isinstance(parsing, Reading) and not parsing.keep_stray_dates:
        kept = lifetime(audit.spans, now)
        warnings += date_warnings(audit.spans, kept, now)
        if (kept.first, kept.last) != (audit.earliest, audit.latest):
            is_stray = is_live & ~F.col("creation_date").between(kept.first, kept.last)
            frame = frame.withColumn("fate", F.when(is_stray, STRAY_DATE).otherwise(F.col("fate")))
    if audit.has_suspect_owner:
        placeholders, doubts = find_placeholders(
            frame.where(is_live), parsing, forum.purpose == "fit"
        )
        warnings += doubts
    if placeholders:
        frame = without_owners(frame, F.col("owner_user_id").isin(placeholders))
    if frame is not classified:
        audit = audit_posts(frame, now, F.lit(False))
    return Screened(frame, audit, warnings, placeholders)


def count_orphans(frame: DataFrame) -> tuple[int, str | None]:
    """The answers that name no question, and an id that one names.

    A question that is in the input but is dropped, as a deleted one is, is not missing.
    """
    questions = frame.where(f"post_type_id = {QUESTION}").selectExpr("id as parent_id")
    orphans = frame.where(F.col("fate") == KEPT).join(questions, "parent_id", "anti")
    count, example = orphans.agg(F.countDistinct("id"), F.min("parent_id")).collect()[0]
    return count, example


def missing_questions(count: int, example: str | None, audit: Audit) -> list[RunWarning]:
    if not count:
        return []
    text = (
        f"{count:,} of {counted(audit.answers, 'answer')} name no question that is in the input"
        f"{f' (one names {example[:40]})' if example else ''}. Routing learns little from them, and "
        "the author models leave them out. Check that parent_id is spelled as the questions' id is, "
        "or give --questions."
    )
    return [warning("missing_questions", text)]
