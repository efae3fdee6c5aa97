"""Accounts for every input row: what it is, whether it is sound, and why it is dropped."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from operator import xor

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from ptem_spark.common.ids import INTEGER
from ptem_spark.common.units import MIB, MICROS_PER_DAY
from ptem_spark.corpus.stray_dates import Span
from ptem_spark.errors import InputError
from ptem_spark.sources.fields import ANSWER, INCIDENTAL_FIELDS, POST_FIELDS, QUESTION, Fields
from ptem_spark.sources.limits import LARGEST_ROW
from ptem_spark.sources.selection import AFTER_UNTIL, FORGOTTEN, LEFT_OUT, NOT_SELECTED, SUPERSEDED

KEPT, BAD_ROW, STRAY_DATE = "kept", "bad_row", "stray_date"
USUAL_REASONS = ("deleted", "question", "other_post_type", "no_owner", "community_owner")
NOT_POSTS = (BAD_ROW, AFTER_UNTIL, SUPERSEDED, FORGOTTEN, *LEFT_OUT)
"""Rows with these fates are counted, and have no other effect."""
LIVE = (KEPT, NOT_SELECTED, "question", "no_owner", "community_owner")
"""The questions and answers that show when the site was in use."""
FATES = tuple(sorted((KEPT, NOT_SELECTED, STRAY_DATE, *USUAL_REASONS, *NOT_POSTS)))
SPAN, MOST_SPANS = 90 * MICROS_PER_DAY, 1000
MAX_SCORE = 10**9
ID_SOURCES = {"answer_id": "id", "question_id": "parent_id", "user_id": "owner_user_id"}
ID_COLUMNS = tuple(ID_SOURCES.values())


@dataclass(frozen=True)
class Audit:
    rows: int
    answers: int
    """Those that are kept."""
    dropped: dict[str, int]
    spans: list[Span]
    """The live posts that have a date, by fate and quarter."""
    undated: int
    has_suspect_owner: bool
    text_ids: frozenset[str]
    """The id columns in which some value of a kept answer is not an integer."""
    question_text_ids: frozenset[str]
    fingerprint: tuple[int, int]
    first_problem: str | None

    @classmethod
    def assumed(cls) -> Audit:
        """For posts that nobody has looked at: no id is repeated, and any may be text."""
        ids = frozenset(ID_COLUMNS)
        return cls(0, 0, {"duplicate": 0}, [], 0, False, ids, ids, (0, 0), None)

    @property
    def question_id_type(self) -> str:
        """In SQL."""
        return "string" if "id" in self.question_text_ids else "long"

    @property
    def earliest(self) -> int | None:
        return min((span.first for span in self.spans), default=None)

    @property
    def latest(self) -> int | None:
        return max((span.last for span in self.spans), default=None)


def _row_hash(fields: Fields) -> Column:
    # xxhash64 skips nulls, so a value could otherwise move between columns unseen.
    return F.expr(f"xxhash64({', '.join(f'{f.name}, isnull({f.name})' for f in fields)})")


def classify(posts: DataFrame) -> DataFrame:
    """Adds `fate`, which is KEPT or the reason for dropping the row, and `row_hash`."""
    past_limit = F.expr(
        f"""concat('the row with id ', id, case
        when score > {MAX_SCORE} then ' has a score above {MAX_SCORE}'
        when octet_length(body) > {LARGEST_ROW} then ' is over the limit of {LARGEST_ROW // MIB} MiB'
        end)"""
    )
    fate = F.expr(
        f"""case when set_aside in {AFTER_UNTIL, FORGOTTEN, "deleted", *LEFT_OUT} then set_aside
        when problem is not null then '{BAD_ROW}'
        when set_aside = '{SUPERSEDED}' then set_aside
        when deletion_date is not null then 'deleted'
        when post_type_id = {QUESTION} then coalesce(set_aside, 'question')
        when post_type_id != {ANSWER} then 'other_post_type'
        when owner_user_id is null then 'no_owner'
        when owner_user_id = '-1' then 'community_owner' else coalesce(set_aside, '{KEPT}') end"""
    )
    checked = posts.withColumn("problem", F.coalesce("problem", past_limit))
    row_hash = _row_hash(tuple(item for item in POST_FIELDS if item not in INCIDENTAL_FIELDS))
    return checked.withColumns({"fate": fate, "row_hash": row_hash}).drop("set_aside")


def refuse_bad_rows(table: str, count: int, problem: str | None) -> None:
    if problem is not None:
        others = f" {count - 1} more rows have a fault." if count > 1 else ""
        raise InputError(
            f"Cannot read the {table}: {problem}.{others} --allow-bad-rows sets such rows aside."
        )


def checked_when_run(classified: DataFrame, allow_bad_rows: bool) -> DataFrame:
    """Each post once. What `audit_posts` would refuse fails the query instead."""
    same_id = f"partition by origin, id, fate in {NOT_POSTS}"
    fault = f"""case when fate = '{BAD_ROW}' and not {allow_bad_rows} then problem
        when fate not in {NOT_POSTS} and min(row_hash) over ({same_id}) != row_hash
        then concat('rows that differ share the id ', id) end"""
    copy = f"row_number() over ({same_id} order by view_count desc, community_owned_date desc)"
    refusal = "raise_error(concat('Cannot read the posts: ', fault))"
    numbered = classified.selectExpr("*", f"{fault} as fault", f"{copy} as copy")
    return numbered.where(f"if(fault is null, copy = 1, {refusal})").drop("fault", "copy")


def _least(column: str, frame: DataFrame) -> str:
    return str(frame.agg(F.min(column)).collect()[0][0])


def audit_posts(classified: DataFrame, now: int, is_suspect_owner: Column) -> Audit:
    # Spark sorts every row to aggregate text, so only numbers are aggregated here.
    apart = F.expr(f"if(fate in {NOT_POSTS}, fate, null) as apart")
    by_id = classified.groupBy("origin", "id", apart).agg(
        F.expr("count(*) as rows"),
        F.expr(f"min(array_position(array{FATES}, fate)) as fate"),
        F.min(F.xxhash64("row_hash", _row_hash(INCIDENTAL_FIELDS))).alias("row_hash"),
        F.expr("min(row_hash) != max(row_hash) as differ"),
        F.expr("min(creation_date) as time"),
        F.max(is_suspect_owner).alias("suspect"),
        *(F.expr(f"bool_or({name} not rlike '{INTEGER}') as text_{name}") for name in ID_COLUMNS),
    )
    is_shared = "differ and apart is null"
    quarter = f"greatest(least(time div {SPAN}L, {MOST_SPANS}), -{MOST_SPANS})"
    totals = by_id.groupBy("fate", F.expr(quarter), F.expr(f"time > {now}L")).agg(
        F.expr("sum(if(apart is null, 1, rows)) as posts"),
        F.expr("sum(rows) as rows"),
        F.expr("min(time) as earliest"),
        F.expr("max(time) as latest"),
        F.expr("bit_xor(row_hash) as fingerprint"),
        F.expr("bool_or(suspect) as suspect"),
        F.expr(f"bool_or({is_shared}) as shares_id"),
        *(F.expr(f"bool_or(text_{name}) as text_{name}") for name in ID_COLUMNS),
    )
    rows, fates = totals.collect(), defaultdict[str, list[Row]](list)
    for row in rows:
        fates[FATES[row.fate - 1]].append(row)
    if any(row.shares_id for row in rows):
        raise InputError(
            f"Cannot read the posts: rows that differ share the id {_least('id', by_id.where(is_shared))}. "
            "If they are versions of one post, give --latest-by a column that tells them apart."
        )
    bad_rows = classified.where(F.col("fate") == BAD_ROW)
    counts = {fate: sum(row.posts for row in own) for fate, own in sorted(fates.items())}
    dropped = {"duplicate": sum(row.rows - row.posts for row in rows)}
    dropped |= dict.fromkeys(USUAL_REASONS, 0)
    dropped |= {fate: count for fate, count in counts.items() if fate != KEPT}
    posts = [fate for fate in counts if fate not in NOT_POSTS]
    live = [row for fate in LIVE for row in fates.get(fate, [])]

    def text_ids(fate: str) -> frozenset[str]:
        own = fates.get(fate, [])
        return frozenset(name for name in ID_COLUMNS if any(row[f"text_{name}"] for row in own))

    return Audit(
        rows=sum(row.rows for row in rows),
        answers=counts.get(KEPT, 0),
        dropped=dropped,
        spans=[Span(row.earliest, row.latest, row.posts) for row in live if row.latest is not None],
        undated=sum(row.posts for row in live if row.latest is None),
        has_suspect_owner=any(row.suspect for row in live),
        text_ids=text_ids(KEPT),
        question_text_ids=text_ids("question"),
        fingerprint=(
            sum(counts[fate] for fate in posts if fate != NOT_SELECTED),
            sum(reduce(xor, (row.fingerprint for row in fates[fate])) for fate in posts),
        ),
        first_problem=_least("problem", bad_rows) if BAD_ROW in fates else None,
    )


@dataclass(frozen=True)
class TableAudit:
    sound_rows: int
    fingerprint: int
    bad_rows: int
    first_problem: str | None


def audit_table(table: DataFrame, fields: Fields) -> TableAudit:
    sound_hash = F.when(F.isnull("problem"), _row_hash(fields).cast("decimal(20, 0)"))
    (totals,) = table.agg(
        F.expr("count_if(problem is null)"),
        F.sum(sound_hash),
        F.expr("count(problem)"),
        F.expr("min(problem)"),
    ).collect()
    return TableAudit(totals[0], int(totals[1] or 0), totals[2], totals[3])
