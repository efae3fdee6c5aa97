"""The standard columns of posts, votes and users, and how a value of any type becomes one.

Ids become text and times become microseconds since 1970 UTC.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pyspark.sql import types as T

QUESTION, ANSWER = 1, 2
COMPACT = "^(19|20)[0-9]{6}([T _]?[0-9]{4}([0-9]{2}([0-9]{3})?)?Z?)?([.]0+)?$"
"""20240131, with or without the hour and minute, the second, and the millisecond."""
WHOLE_DECIMAL = "^(-?[0-9]+)[.]0+$"
BETWEEN_TAGS = r"[<>|,\x22\x27\[\] ]+"

# Each takes a column's name in SQL and its type, and gives SQL that is null for a bad value.
# Only try_cast is used, since it behaves alike with ANSI mode on and off.
Reader = Callable[[str, T.DataType], str]


def as_text(column: str, kind: T.DataType) -> str:
    return f"cast({column} as string)"


def as_id(column: str, kind: T.DataType) -> str:
    if isinstance(kind, T.IntegralType):
        return as_text(column, kind)
    if isinstance(kind, T.DecimalType) and kind.scale == 0:
        return as_text(column, kind)
    if isinstance(kind, T.FractionalType):
        return f"cast({as_integer(column, kind)} as string)"
    text = f"trim({as_text(column, kind)})"
    # A spreadsheet that writes 1.23457E+11 has lost the id's last digits.
    return (
        f"case when not contains({text}, '.') then {text} "
        f"when {text} rlike '^[0-9][.][0-9]+[eE][+][0-9]+$' then null "
        f"else regexp_replace({text}, '{WHOLE_DECIMAL}', '$1') end"
    )


def as_integer(column: str, kind: T.DataType) -> str:
    if isinstance(kind, T.IntegralType):
        return f"cast({column} as bigint)"
    number = f"try_cast({column} as double)"
    return f"if({number} = floor({number}), try_cast({number} as bigint), null)"


def as_count(column: str, kind: T.DataType) -> str:
    return as_integer(f"replace({as_text(column, kind)}, ',', '')", T.StringType())


def as_presence(column: str, kind: T.DataType) -> str:
    """1 where there is a date, however it is spelled."""
    return f"if({as_text(column, kind)} rlike '[1-9]|^true$', 1, null)"


def as_post_type(column: str, kind: T.DataType) -> str:
    return (
        f"coalesce({as_integer(column, kind)}, case lower(trim({as_text(column, kind)})) "
        f"when 'question' then {QUESTION}L when 'answer' then {ANSWER}L end)"
    )


def _in_utc(wall_clock: str) -> str:
    # Unlike timestampdiff, subtraction never passes through the session's zone.
    return (
        f"((try_cast({wall_clock} as timestamp_ntz) - TIMESTAMP_NTZ'1970-01-01 00:00:00') "
        "div INTERVAL '0.000001' SECOND)"
    )


def _compact(text: str) -> str:
    """Of text that matches COMPACT."""
    digits = f"rpad(regexp_replace({text}, '[.].*|[^0-9]', ''), 17, '0')"
    parts = "'^(....)(..)(..)(..)(..)(..)(...)$', '$1-$2-$3 $4:$5:$6.$7'"
    return _in_utc(f"regexp_replace({digits}, {parts})")


def _epoch(number: str) -> str:
    # Any time from 1977 to 2500 has a size that tells its unit (s, ms, µs or ns), and none of
    # those sizes is that of a compact date.
    whole = f"try_cast({number} as bigint)"
    return (
        f"case when abs({whole}) < 1e11 then try_cast(round({number} * 1e6) as bigint) "
        f"when abs({whole}) < 1e14 then {whole} * 1000 "
        f"when abs({whole}) < 1e17 then {whole} else {whole} div 1000 end"
    )


def as_time(column: str, kind: T.DataType) -> str:
    zoned = f"unix_micros(try_cast({column} as timestamp))"
    if isinstance(kind, T.TimestampType):
        return zoned
    if isinstance(kind, T.TimestampNTZType | T.DateType):
        return _in_utc(column)
    if isinstance(kind, T.NumericType):
        text = f"string(try_cast({column} as bigint))"
        return f"if({text} rlike '{COMPACT}', {_compact(text)}, {_epoch(column)})"
    text = as_text(column, kind)
    return (
        f"case when {text} rlike '^ *[0-9]{{4}}-[0-9]+-[0-9]+' then "
        f"if({text} rlike ':[0-9.]+ *[^0-9.: ]', {zoned}, {_in_utc(column)}) "
        f"when {text} rlike '{COMPACT}' then {_compact(text)} "
        f"when {text} rlike '^[0-9]{{9,19}}([.][0-9]+)?$' "
        f"then {_epoch(f'try_cast({text} as decimal(25, 6))')} end"
    )


def as_version(column: str, kind: T.DataType) -> str:
    """A number or a time, by which the versions of a row are ordered."""
    number = f"try_cast({as_text(column, kind)} as decimal(38, 9))"
    if isinstance(kind, T.NumericType):
        return number
    return f"coalesce({number}, cast({as_time(column, kind)} as decimal(38, 9)))"


def as_tags(column: str, kind: T.DataType) -> str:
    text = f"array_join({column}, ' ')" if isinstance(kind, T.ArrayType) else as_text(column, kind)
    return f"trim(regexp_replace({text}, r'{BETWEEN_TAGS}', ' '))"


ANY_VALUE = (as_text, as_tags, as_count, as_presence)
"""Readers for which no value is a fault."""


@dataclass(frozen=True)
class Field:
    name: str
    read: Reader
    required: bool = True
    needed_when: str = "false"
    """SQL, over the columns already read, for the rows that must have a value."""
    alias: str | None = None
    """Another name for its column, which wins if the table has no column of its own name."""
    default: str = "cast(null as string)"
    """SQL for its text where the table has no such column."""
    is_user: bool = False
    """Its ids may be names, such as None, that elsewhere mark a missing value."""


Fields = tuple[Field, ...]

LIVE_ANSWER = f"post_type_id = {ANSWER} and deletion_date is null"
INCIDENTAL_FIELDS = (
    Field("view_count", as_count, required=False),
    Field("community_owned_date", as_presence, required=False),
)
"""A value that cannot be read is missing, and rows that differ only in these are the same post."""
POST_FIELDS = (
    Field("id", as_id, needed_when="true"),
    Field("post_type_id", as_post_type, needed_when="true"),
    Field("parent_id", as_id),
    Field("owner_user_id", as_id, is_user=True),
    Field("creation_date", as_time, needed_when=LIVE_ANSWER),
    Field("score", as_integer, needed_when=LIVE_ANSWER),
    Field("body", as_text),
    Field("title", as_text, required=False),
    Field("tags", as_tags, required=False),
    Field("accepted_answer_id", as_id, required=False),
    Field("deletion_date", as_time, required=False),
    *INCIDENTAL_FIELDS,
)
VERSION = Field("version", as_version)
VOTE_FIELDS = (
    Field("id", as_id, required=False),
    Field("post_id", as_id, needed_when="true"),
    Field("vote_type_id", as_integer, needed_when="true"),
    Field("creation_date", as_time, needed_when="true"),
)
USER_FIELDS = (
    Field("id", as_id, alias="user_id", is_user=True),
    Field("display_name", as_text, required=False, alias="name"),
)


def _posts_of_type(post_type: int, aliases: dict[str, str], *optional: str) -> Fields:
    def adapted(field: Field) -> Field:
        if field.name == "post_type_id":
            return replace(field, required=False, default=f"'{post_type}'")
        if field.name in optional:
            return replace(field, required=False, needed_when="false")
        return replace(field, alias=aliases.get(field.name))

    return tuple(map(adapted, POST_FIELDS))


ANSWER_ALIASES = {"id": "answer_id", "parent_id": "question_id"}
ANSWER_FIELDS = _posts_of_type(ANSWER, ANSWER_ALIASES)
UNSCORED_ANSWER_FIELDS = _posts_of_type(ANSWER, ANSWER_ALIASES, "parent_id", "score")
QUESTION_FIELDS = _posts_of_type(
    QUESTION, {"id": "question_id"}, "parent_id", "owner_user_id", "creation_date", "score", "body"
)
FIELDS = {
    "posts": POST_FIELDS,
    "questions": QUESTION_FIELDS,
    "votes": VOTE_FIELDS,
    "users": USER_FIELDS,
}
