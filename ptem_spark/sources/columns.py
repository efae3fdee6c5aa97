"""Any table of posts or votes, brought to one set of columns and types.

Ids become text and times become microseconds since 1970 UTC. A value that cannot be read is
described in the `problem` column, never dropped.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ptem_spark.errors import InputError

QUESTION, ANSWER = 1, 2
MICROS_PER_DAY = 86_400_000_000
READ_PROBLEM = "_ptem_problem"

# Each takes a column's name in SQL and its type, and gives SQL that is null for a bad value.
# Only try_cast is used, since it behaves alike with ANSI mode on and off.
Reader = Callable[[str, T.DataType], str]


def as_text(column: str, kind: T.DataType) -> str:
    return f"cast({column} as string)"


def as_id(column: str, kind: T.DataType) -> str:
    if isinstance(kind, T.IntegralType):
        return as_text(column, kind)
    if isinstance(kind, T.FractionalType):
        return f"cast({as_integer(column, kind)} as string)"
    return f"regexp_replace(trim({as_text(column, kind)}), '^(-?[0-9]+)[.]0+$', '$1')"


def as_integer(column: str, kind: T.DataType) -> str:
    number = f"try_cast({column} as double)"
    return f"if({number} = floor({number}), try_cast({number} as bigint), null)"


def as_time(column: str, kind: T.DataType) -> str:
    zoned = f"unix_micros(try_cast({column} as timestamp))"
    in_utc = (
        "timestampdiff(MICROSECOND, TIMESTAMP_NTZ'1970-01-01 00:00:00', "
        f"try_cast({column} as timestamp_ntz))"
    )
    if isinstance(kind, T.TimestampType):
        return zoned
    if isinstance(kind, T.TimestampNTZType | T.DateType):
        return in_utc
    if isinstance(kind, T.NumericType):
        # Any time from 1973 to 5138 has a size that tells its unit: s, ms, µs or ns.
        whole = f"try_cast({column} as bigint)"
        return (
            f"case when abs({whole}) < 1e11 then try_cast({column} * 1e6 as bigint) "
            f"when abs({whole}) < 1e14 then {whole} * 1000 "
            f"when abs({whole}) < 1e17 then {whole} else {whole} div 1000 end"
        )
    text = as_text(column, kind)
    return (
        f"case when {text} not rlike '^ *[0-9]{{4}}-[0-9]+-[0-9]+' then null "
        f"when {text} rlike ':[0-9.]+ *[^0-9.: ]' then {zoned} else {in_utc} end"
    )


def as_tags(column: str, kind: T.DataType) -> str:
    text = f"array_join({column}, ' ')" if isinstance(kind, T.ArrayType) else as_text(column, kind)
    return f"trim(regexp_replace({text}, '[<>| ]+', ' '))"


@dataclass(frozen=True)
class Field:
    name: str
    read: Reader
    required: bool = True
    needed_when: str = "false"
    """SQL, over the columns already read, for the rows that must have a value."""

    @property
    def attribute(self) -> str:
        """Its name in a Stack Exchange dump."""
        return self.name.title().replace("_", "")


LIVE_ANSWER = f"post_type_id = {ANSWER} and deletion_date is null"
POST_FIELDS = (
    Field("id", as_id, needed_when="true"),
    Field("post_type_id", as_integer, needed_when="true"),
    Field("parent_id", as_id),
    Field("owner_user_id", as_id),
    Field("creation_date", as_time, needed_when=LIVE_ANSWER),
    Field("score", as_integer, needed_when=LIVE_ANSWER),
    Field("body", as_text),
    Field("title", as_text, required=False),
    Field("tags", as_tags, required=False),
    Field("accepted_answer_id", as_id, required=False),
    Field("deletion_date", as_time, required=False),
)
VOTE_FIELDS = (
    Field("id", as_id, required=False),
    Field("post_id", as_id, needed_when="true"),
    Field("vote_type_id", as_integer, needed_when="true"),
    Field("creation_date", as_time, needed_when="true"),
)


def _key(name: str) -> str:
    return re.sub(r"[\s_]", "", name).lower()


def _match(table: DataFrame, fields: tuple[Field, ...]) -> dict[str, int]:
    """The position in the table of each field that it has."""
    positions = {}
    for field in fields:
        found = [at for at, name in enumerate(table.columns) if _key(name) == _key(field.name)]
        if len(found) > 1:
            names = " and ".join(table.columns[at] for at in found)
            raise InputError(f"The columns {names} could each be {field.name}. Keep one.")
        if found:
            positions[field.name] = found[0]
    if missing := [f.name for f in fields if f.required and f.name not in positions]:
        raise InputError(
            f"The input has no column {', '.join(missing)}. It has: {', '.join(table.columns)}."
        )
    return positions


def _problem(field: Field) -> Column:
    return F.expr(
        f"case when {field.name} is not null then null "
        f"when trim(cast(raw_{field.name} as string)) != '' "
        f"then concat('has the unreadable {field.name} \"', left(raw_{field.name}, 80), '\"') "
        f"when {field.needed_when} then 'has no {field.name}' end"
    )


def standardize(table: DataFrame, fields: tuple[Field, ...]) -> DataFrame:
    """The fields' columns, and `problem`."""
    positions = _match(table, fields)
    kinds = [column.dataType for column in table.schema]
    names = [name if name == READ_PROBLEM else f"c{at}" for at, name in enumerate(table.columns)]
    values = [READ_PROBLEM if READ_PROBLEM in names else f"cast(null as string) {READ_PROBLEM}"]
    for field in fields:
        at = positions.get(field.name)
        kind = T.NullType() if at is None else kinds[at]
        # Writers give a column with no values any type they like.
        raw = "cast(null as string)" if isinstance(kind, T.NullType) else f"c{at}"
        value = field.read(raw, kind)
        if field.read in (as_id, as_text, as_tags):
            value = f"nullif({value}, '')"
        # pandas marks a missing number with NaN.
        shown = f"nanvl({raw}, null)" if isinstance(kind, T.FloatType | T.DoubleType) else raw
        values += [f"{value} as {field.name}", f"cast({shown} as string) as raw_{field.name}"]
    checked = [field for field in fields if field.read not in (as_text, as_tags)]
    row = F.expr("coalesce(concat('the row with id ', id, ' '), 'a row ')")
    problem = F.coalesce(F.col(READ_PROBLEM), F.concat(row, F.coalesce(*map(_problem, checked))))
    return (
        table.toDF(*names)
        .selectExpr(*values)
        .select(*(field.name for field in fields), problem.alias("problem"))
    )
