"""Accounts for every input row: what it is, whether it is sound, and why it is dropped."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ptem_spark.errors import InputError
from ptem_spark.sources.columns import ANSWER, POST_FIELDS, QUESTION, VOTE_FIELDS, Field

KEPT = "kept"
REASONS = ("duplicate", "deleted", "question", "other_post_type", "no_owner", "community_owner")
MAX_SCORE = 10**9
INTEGER = "^(0|-?[1-9][0-9]{0,17})$"


@dataclass(frozen=True)
class Audit:
    rows: int
    dropped: dict[str, int]
    earliest: int | None
    """The time of the first question or answer."""
    text_ids: frozenset[str]
    """The id columns in which some value is not an integer."""
    fingerprint: int


def _row_hash(fields: tuple[Field, ...]) -> Column:
    # xxhash64 skips nulls, so a value could otherwise move between columns unseen.
    return F.expr(f"xxhash64({', '.join(f'{f.name}, isnull({f.name})' for f in fields)})")


def classify(posts: DataFrame) -> DataFrame:
    """Adds `fate`, which is KEPT or the reason for dropping the row, and `row_hash`."""
    fate = F.expr(
        f"""case when deletion_date is not null then 'deleted'
        when post_type_id = {QUESTION} then 'question'
        when post_type_id != {ANSWER} then 'other_post_type'
        when owner_user_id is null then 'no_owner'
        when owner_user_id = '-1' then 'community_owner' else '{KEPT}' end"""
    )
    too_high = F.expr(
        f"if(score > {MAX_SCORE}, concat('the row with id ', id, ' has a score above {MAX_SCORE}'), null)"
    )
    return posts.withColumns(
        {
            "fate": fate,
            "row_hash": _row_hash(POST_FIELDS),
            "problem": F.coalesce("problem", too_high),
        }
    )


def _refuse(table: str, count: int, problem: str | None) -> None:
    if problem is not None:
        others = f" {count - 1} more rows have a fault." if count > 1 else ""
        raise InputError(f"Cannot read the {table}: {problem}.{others}")


def audit_posts(classified: DataFrame) -> Audit:
    id_columns = ("id", "parent_id", "owner_user_id")
    by_id = classified.groupBy("id").agg(
        F.expr("count(*) as rows"),
        F.expr("min(fate) as fate"),
        F.expr("min(row_hash) as row_hash"),
        F.expr("min(creation_date) as time"),
        F.expr(
            "coalesce(min(problem), if(min(row_hash) = max(row_hash), null,"
            " concat('rows that differ share the id ', id))) as problem"
        ),
        *(F.expr(f"bool_or({name} not rlike '{INTEGER}') as text_{name}") for name in id_columns),
    )
    totals = by_id.groupBy("fate").agg(
        F.expr("count(*) as posts"),
        F.expr("sum(rows) as rows"),
        F.expr("min(time) as earliest"),
        F.expr("bit_xor(row_hash) as fingerprint"),
        F.expr("count(problem) as problems"),
        F.expr("min(problem) as problem"),
        *(F.expr(f"bool_or(text_{name}) as text_{name}") for name in id_columns),
    )
    fates = {row.fate: row for row in totals.collect()}
    problems = [row.problem for row in fates.values() if row.problem]
    _refuse("posts", sum(row.problems for row in fates.values()), min(problems, default=None))
    dropped = {reason: fates[reason].posts if reason in fates else 0 for reason in REASONS}
    dropped["duplicate"] = sum(row.rows - row.posts for row in fates.values())
    live = [row for fate, row in fates.items() if fate not in ("deleted", "other_post_type")]
    return Audit(
        rows=sum(row.rows for row in fates.values()),
        dropped=dropped,
        earliest=min((row.earliest for row in live if row.earliest is not None), default=None),
        text_ids=frozenset(n for n in id_columns if KEPT in fates and fates[KEPT][f"text_{n}"]),
        fingerprint=sum(row.fingerprint for row in fates.values()),
    )


def audit_votes(votes: DataFrame) -> tuple[int, int]:
    """The number of rows and their fingerprint."""
    (totals,) = votes.agg(
        F.expr("count(*) as rows"),
        F.sum(_row_hash(VOTE_FIELDS).cast("decimal(20, 0)")).alias("fingerprint"),
        F.expr("count(problem) as problems"),
        F.expr("min(problem) as problem"),
    ).collect()
    _refuse("votes", totals.problems, totals.problem)
    return totals.rows, int(totals.fingerprint or 0)
