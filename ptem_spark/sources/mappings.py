"""`--column` entries: which table and field each is for, and whether a table can take it."""

from collections.abc import Iterable
from difflib import get_close_matches

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from ptem_spark.errors import InputError
from ptem_spark.sources.columns import Plan
from ptem_spark.sources.fields import FIELDS, Fields
from ptem_spark.sources.names import key_of, names_in
from ptem_spark.spark.cluster import analysed


def parse_entry(entry: str) -> tuple[str, str, str]:
    """Its table, its field, and the column or SQL that gives the field."""
    target, _, source = (part.strip() for part in entry.partition("="))
    table, _, name = target.rpartition(".")
    role = "posts" if table in ("", "answers") else table
    known = {key_of(item.name): item.name for item in FIELDS.get(role, ())}
    if key_of(name) not in known:
        names = [f"{r}.{f.name}".removeprefix("posts.") for r in FIELDS for f in FIELDS[r]]
        (nearest,) = get_close_matches(target, names, 1, 0)
        raise InputError(f"--column {entry}: there is no field {target}. Did you mean {nearest}?")
    return role, known[key_of(name)], source


def mapping_for(entries: Iterable[str], roles: list[str]) -> dict[str, str]:
    parsed = list(map(parse_entry, entries))
    return {name: source for role in roles for own, name, source in parsed if own == role}


def _can_evaluate(table: DataFrame, sql: str) -> bool:
    """A constant says what the fitted table's rows were, and nothing of this one's."""
    if not set(map(key_of, table.columns)).intersection(
        key_of(part) for name in names_in(sql) for part in (name, name.partition(".")[0])
    ):
        return False
    try:
        analysed(table.selectExpr(sql))
    except AnalysisException:
        return False
    return True


def applicable(
    mapping: dict[str, str], fields: Fields, table: DataFrame, is_sparse: bool
) -> dict[str, str]:
    """The entries whose columns the table has. If it `is_sparse`, later rows may have more."""
    plan, names, found = Plan(fields, mapping), table.columns, {}
    for item in (item for item in fields if item.name in mapping):
        given = mapping[item.name]
        may_follow = is_sparse and given in plan.absent(names)
        if (
            plan.sources_of(item, names)
            or (may_follow and not Plan(fields).sources_of(item, names))
            or _can_evaluate(table, given)
        ):
            found[item.name] = given
    return found
