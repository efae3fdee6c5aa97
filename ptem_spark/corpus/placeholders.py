"""Owner ids that stand for nobody. Taken for a user, one would pool many people into a top expert."""

import math
import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from ptem_spark.common.ids import INTEGER
from ptem_spark.common.run_warnings import RunWarning, counted, warning
from ptem_spark.settings import Parsing
from ptem_spark.sources.fields import ANSWER

# All are compared in lower case.
NOBODY = (
    *("[deleted]", "[removed]", "(deleted)", "<deleted>", "deleted", "removed", "deleted user"),
    *("[deleted user]", "anonymous", "[anonymous]", "guest", "[unknown]"),
    *("\\n", "n/a", "#n/a", "<na>", "00000000-0000-0000-0000-000000000000"),
)
MISSING_OR_NAME = ("none", "null", "na", "nan", "nat")
"""Programs write these for a missing value, and people take them as names."""
DEFAULT_OR_USER = ("0", "ghost", "unknown")
SUSPECT = (*NOBODY, *MISSING_OR_NAME, *DEFAULT_OR_USER)
STANDS_OUT = 1.5


def _is_among(words: tuple[str, ...], exactly: tuple[str, ...]) -> Column:
    # Spark's lower() would take a second to load its Unicode tables.
    known = F.col("owner_user_id").rlike(f"(?i)^({'|'.join(map(re.escape, words))})\\z")
    return known | F.col("owner_user_id").isin(list(exactly))


def is_suspect(parsing: Parsing) -> Column:
    return _is_among(SUSPECT, parsing.placeholder_owner)


def is_always_nobody(parsing: Parsing) -> Column:
    """What `stands_for_nobody` says when nothing is known of the other owners."""
    is_real = F.col("owner_user_id").isin(list(parsing.real_owner))
    return _is_among(NOBODY, ("NULL", *parsing.placeholder_owner)) & ~is_real


@dataclass(frozen=True)
class OtherOwners:
    """What is known of the owners who are under no suspicion."""

    are_numbers: bool = False
    are_consecutive: bool = False
    """Most numbers up to the highest are taken, as where a script has numbered the users from 0."""
    most_answers: int = 0
    some_are_missing: bool = False


def stands_for_nobody(owner: str, answers: int, others: OtherOwners | None) -> bool | None:
    """None if it may. Without `others`, only what can never be a user's id stands for nobody."""
    if owner.lower() in NOBODY or owner == "NULL":
        return True
    if others is None:
        return False
    if others.are_numbers and owner != "0":
        return True
    if owner.lower() in MISSING_OR_NAME:
        return None
    # Forums number their users from 1.
    if owner == "0" and not others.are_consecutive:
        return True
    most = others.most_answers
    if answers > max(STANDS_OUT * most, most + 3 * math.sqrt(most)) and not others.some_are_missing:
        return True
    return None if answers > most else False


def _tally_owners(live: DataFrame, parsing: Parsing) -> dict[str | None, Row]:
    """A row for each suspect, one under None for the other owners, and one under "" for no owner."""
    by_owner = live.groupBy("owner_user_id").agg(
        F.expr(f"count(distinct if(post_type_id = {ANSWER}, id, null)) as answers")
    )
    key = F.when(F.isnull("owner_user_id"), "").when(is_suspect(parsing), F.col("owner_user_id"))
    number = "try_cast(owner_user_id as bigint)"
    groups = by_owner.groupBy(key.alias("owner")).agg(
        F.expr("max(answers) as answers"),
        F.expr(f"bool_and(owner_user_id rlike '{INTEGER}') as are_numbers"),
        F.expr(
            f"2 * count(*) > max({number}) or "
            f"2 * count_if(answers > 0) > max(if(answers > 0, {number}, null)) as are_consecutive"
        ),
    )
    return {row.owner: row for row in groups.collect()}


def find_placeholders(
    live: DataFrame, parsing: Parsing, is_whole_site: bool
) -> tuple[list[str], list[RunWarning]]:
    """A few new posts are too little to judge an id by."""
    tallies = _tally_owners(live, parsing)
    rest, missing = tallies.pop(None, None), tallies.pop("", None)
    others = None
    if rest and is_whole_site:
        others = OtherOwners(
            rest.are_numbers,
            bool(rest.are_numbers and rest.are_consecutive),
            rest.answers,
            bool(missing and missing.answers),
        )
    placeholders, warnings = [], []
    for owner in sorted(set(map(str, tallies)).difference(parsing.real_owner)):
        answers = tallies[owner].answers
        verdict = owner in parsing.placeholder_owner or stands_for_nobody(owner, answers, others)
        if verdict:
            placeholders.append(owner)
        if verdict and owner not in parsing.placeholder_owner:
            text = (
                f"The owner {owner} is taken to stand for a missing or deleted user, which leaves "
                f"{counted(answers, 'answer')} with no owner. If it is one person, give "
                f"--real-owner '{owner}'."
            )
            warnings.append(warning("placeholder_owner", text))
        elif verdict is None:
            text = (
                f"The owner {owner}, with {counted(answers, 'answer')}, is taken to be one person. If "
                f"it stands for missing users, give --placeholder-owner {owner}; if not, "
                f"--real-owner {owner} ends this warning."
            )
            warnings.append(warning("doubtful_owner", text))
    return placeholders, warnings
