"""Any table, brought to one set of columns and types.

A value that cannot be read is described in the `problem` column, never dropped.
"""

from dataclasses import dataclass, field

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ptem_spark.errors import InputError, first_line
from ptem_spark.sources.fields import (
    ANY_VALUE,
    Field,
    Fields,
    as_id,
    as_tags,
    as_text,
    as_time,
    as_version,
)
from ptem_spark.sources.names import key_of, names_in, quoted
from ptem_spark.sources.pieces import PLACE, PROBLEM, RAW
from ptem_spark.sources.suggestions import advice
from ptem_spark.spark.cluster import analysed

NO_TEXT = "cast(null as string)"
MOST_SHOWN = 100


@dataclass(frozen=True)
class Plan:
    """Which of a table's columns give which fields."""

    fields: Fields
    mapping: dict[str, str] = field(default_factory=dict)
    """The user's choice for some fields: a column's name, or SQL."""
    others: tuple[str, ...] = ()
    """Names that are also wanted, where the table has them."""

    @property
    def known_names(self) -> list[str]:
        own = [name for field in self.fields for name in (field.name, field.alias) if name]
        mapped = [name for given in self.mapping.values() for name in (given, *names_in(given))]
        return [*own, *mapped, *self.others]

    def sources_of(self, field: Field, names: list[str]) -> list[str]:
        given = self.mapping.get(field.name)
        if given in names:
            return [str(given)]
        for wanted in [given] if given else filter(None, (field.name, field.alias)):
            if found := [name for name in names if key_of(name) == key_of(wanted)]:
                return found
        return []

    def absent(self, names: list[str]) -> list[str]:
        """The names of the fields' columns that are not among `names`."""
        lacking = (field for field in self.fields if not self.sources_of(field, names))
        wanted = [self.mapping.get(f.name, f.name) for f in lacking if f.default == NO_TEXT]
        return [name for name in wanted if names_in(name) == [name]]

    def needed(self, names: list[str]) -> list[str]:
        """One name for each column that has to be read."""
        wanted = [name for field in self.fields for name in self.sources_of(field, names)[:1]]
        mentioned = [name for given in self.mapping.values() for name in names_in(given)]
        keys = set(map(key_of, [*mentioned, *self.others]))
        sole = {given.partition("#")[0] for given in self.mapping.values() if "#" in given}
        wanted += [name for name in names if key_of(name) in keys and name not in sole]
        return list({key_of(name): name for name in reversed(wanted)}.values())[::-1]

    def times_and_numbers(self, names: list[str]) -> tuple[list[str], list[str]]:
        times: list[str] = []
        numbers: list[str] = []
        for item in self.fields:
            if item.read not in ANY_VALUE:
                is_time = item.read in (as_time, as_version)
                (times if is_time else numbers).extend(self.sources_of(item, names))
        return times, numbers

    def users(self, names: list[str]) -> list[str]:
        return [
            name for item in self.fields if item.is_user for name in self.sources_of(item, names)
        ]

    def _missing(self, names: list[str]) -> list[str]:
        unmapped = (field for field in self.fields if field.name not in self.mapping)
        missing = [f.name for f in unmapped if f.required and not self.sources_of(f, names)]
        has_text = (self.sources_of(f, names) or f.name in self.mapping for f in self._texts)
        if self._texts and not any(has_text) and "body" not in missing:
            missing.append("title or body")
        return missing

    def check(self, names: list[str]) -> None:
        if missing := self._missing(names):
            own = [name for name in names if not name.startswith("_ptem")]
            shown = ", ".join(name[:40] for name in own[:MOST_SHOWN])
            raise InputError(
                f"The input has no column {', '.join(missing)}. It has: {shown}. {advice(missing, own)}"
            )

    def check_sparse(self, names: list[str]) -> None:
        """For the keys of a file's first rows. Those may all be questions, or lack an owner or a text."""
        if names and set(self._missing(names)) - {
            "parent_id",
            "owner_user_id",
            "score",
            "body",
            "title or body",
        }:
            self.check(names)

    @property
    def _texts(self) -> list[Field]:
        return [field for field in self.fields if field.name in ("title", "body")]


def _with_sources(table: DataFrame, plan: Plan) -> tuple[DataFrame, dict[str, str]]:
    """Adds `raw_FIELD` for each field, and tells where each came from."""
    plan.check(names := table.columns)
    raw, sources = {}, {}
    for item in plan.fields:
        found = plan.sources_of(item, names)
        if len(found) > 1:
            raise InputError(
                f"The columns {' and '.join(found)} could each be {item.name}. Keep one, or choose "
                f"with --column {item.name}=COLUMN."
            )
        raw[item.name] = quoted(found[0]) if found else plan.mapping.get(item.name, item.default)
        if found or item.name in plan.mapping:
            sources[item.name] = found[0] if found else raw[item.name]
    notes = [name if name in names else f"{NO_TEXT} {name}" for name in (PROBLEM, RAW, PLACE)]
    own = {key_of(item.name) for item in plan.fields}
    others = {key_of(name): name for name in plan.others if key_of(name) not in own}
    carried = [f"{quoted(n)} as {quoted(others[key_of(n)])}" for n in names if key_of(n) in others]
    try:
        values = (f"({sql}) as raw_{name}" for name, sql in raw.items())
        return analysed(table.selectExpr(*values, *notes, *carried)), sources
    except AnalysisException as error:
        cause = first_line(error)
        hint = " Cast text to a number, as in int(likes)." if '"STRING"' in cause else ""
        raise InputError(f"--column or --latest-by: {cause}{hint}") from error


def _problem(item: Field) -> Column:
    hint = " (for a date such as 01/02/2024, give --date-order)" if item.read is as_time else ""
    return F.expr(
        f"case when {item.name} is not null then null "
        f"when trim(raw_{item.name}) != '' then "
        f"concat('has the unreadable {item.name} \"', left(raw_{item.name}, 80), '\"{hint}') "
        f"when {item.needed_when} then 'has no {item.name}' end"
    )


def standardize(table: DataFrame, plan: Plan) -> tuple[DataFrame, dict[str, str]]:
    """The fields, the plan's other columns, `problem` and `raw`; and each field's source.

    `raw` is the text of a row that has a problem. `raw_time` is the time as the table has it,
    which Spark can filter on while it scans, and `raw_tags` is how it spells the tags.
    """
    sourced, sources = _with_sources(table, plan)
    kinds = {column.name: column.dataType for column in sourced.schema}
    rest = [quoted(name) for name in list(kinds)[len(plan.fields) :]]
    values = []
    for item in plan.fields:
        kind = kinds[f"raw_{item.name}"]
        # Writers give a column with no values any type they like.
        raw = NO_TEXT if isinstance(kind, T.NullType) else f"raw_{item.name}"
        value = item.read(raw, kind)
        if item.read in (as_id, as_text, as_tags):
            value = f"nullif({value}, '')"
        # pandas marks a missing number with NaN.
        shown = f"nanvl({raw}, null)" if isinstance(kind, T.FloatType | T.DoubleType) else raw
        if item.read is as_tags and isinstance(kind, T.ArrayType):
            shown = value
        values += [f"{value} as {item.name}", f"cast({shown} as string) as raw_{item.name}"]
    timed = ["raw_creation_date as raw_time"] if "raw_creation_date" in kinds else []
    checked = [item for item in plan.fields if item.read not in ANY_VALUE]
    row = F.expr(
        f"concat(coalesce(concat({PLACE}, ': '), ''), "
        "coalesce(concat('the row with id ', id, ' '), 'a row '))"
    )
    problem = F.coalesce(
        F.expr(f"concat({PLACE}, ' ', {PROBLEM})"),
        F.concat(row, F.coalesce(*map(_problem, checked))),
    )
    as_json = F.to_json(F.struct(*(F.col(f"raw_{f.name}").alias(f.name) for f in checked)))
    names = [*(item.name for item in plan.fields), *rest[3:], *["raw_time"] * len(timed)]
    names += ["raw_tags"] if "raw_tags" in kinds else []
    standard = sourced.selectExpr(*values, *rest, *timed).withColumn("problem", problem)
    raw_text = F.when(F.col("problem").isNotNull(), F.coalesce(RAW, as_json))
    return standard.select(*names, "problem", raw_text.alias("raw")), sources
