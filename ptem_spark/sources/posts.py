"""An input's tables as DataFrames with standard columns."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import reduce
from typing import Any, Literal

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from ptem_spark.errors import InputError
from ptem_spark.settings import Parsing
from ptem_spark.sources import fields, selection
from ptem_spark.sources.columns import Plan, standardize
from ptem_spark.sources.fields import ANSWER, POST_FIELDS, QUESTION, Fields
from ptem_spark.sources.lake import read_lake_table
from ptem_spark.sources.layout import TEXT_FORMATS, Layout, Table
from ptem_spark.sources.names import key_of, names_in, quoted
from ptem_spark.sources.text_tables import read_text_table
from ptem_spark.units import to_micros

Purpose = Literal["fit", "route", "score"]
Source = Table | DataFrame
FIELDS = {
    "posts": POST_FIELDS,
    "questions": fields.QUESTION_FIELDS,
    "votes": fields.VOTE_FIELDS,
    "users": fields.USER_FIELDS,
}
POSTS_FIELDS = {"route": fields.QUESTION_FIELDS, "score": fields.UNSCORED_ANSWER_FIELDS}


@dataclass(frozen=True)
class Forum:
    posts: DataFrame
    """The standard fields, `problem`, `raw`, `set_aside`, and `origin`, within which ids are unique."""
    votes: DataFrame | None = None
    users: DataFrame | None = None
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For the manifest: each table's name, format, columns and version."""


def _mapping(parsing: Parsing, role: str) -> dict[str, str]:
    mapping = {}
    for entry in parsing.column:
        target, _, source = (part.strip() for part in entry.partition("="))
        table, _, name = target.rpartition(".")
        owner = "posts" if table in ("", "answers") else table
        known = {key_of(item.name): item.name for item in FIELDS.get(owner, ())}
        if key_of(name) not in known:
            names = [f"{r}.{f.name}".removeprefix("posts.") for r in FIELDS for f in FIELDS[r]]
            (nearest,) = get_close_matches(target, names, 1, 0)
            raise InputError(
                f"--column {entry}: there is no field {target}. Did you mean {nearest}?"
            )
        if owner == role:
            mapping[known[key_of(name)]] = source
    return mapping


class _Reader:
    def __init__(self, spark: SparkSession, parsing: Parsing) -> None:
        self.spark, self.parsing = spark, parsing
        self.tables: dict[str, dict[str, Any]] = {}

    def table(self, role: str, source: Source, plan: Plan) -> DataFrame:
        entry: dict[str, Any] = {"name": "DataFrame", "format": "dataframe"}
        if isinstance(source, Table):
            entry = {"name": source.name, "format": source.format}
            if source.format in TEXT_FORMATS:
                source = read_text_table(self.spark, source, plan, self.parsing)
            else:
                source, version = read_lake_table(self.spark, source)
                entry |= version
        standard, columns = standardize(source, plan)
        self.tables[role] = entry | {"columns": columns}
        return standard

    def posts(self, role: str, source: Source, wanted: Fields) -> DataFrame:
        parsing, mapping = self.parsing, _mapping(self.parsing, role)
        if parsing.latest_by:
            wanted, mapping = (*wanted, fields.VERSION), mapping | {"version": parsing.latest_by}
        posts = self.table(
            role, source, Plan(wanted, mapping, tuple(names_in(parsing.where or "")))
        )
        posts = selection.cut_at_until(posts, parsing, self.is_columnar(role))
        return selection.keep_latest(posts) if parsing.latest_by else posts

    def is_columnar(self, role: str) -> bool:
        """Whether a second scan of a few columns is cheap."""
        return self.tables[role]["format"] not in TEXT_FORMATS and not self.parsing.latest_by


def read_forum(
    spark: SparkSession,
    layout: Layout | dict[str, Source],
    parsing: Parsing,
    purpose: Purpose = "fit",
) -> Forum:
    sources = dict[str, Source](layout.tables if isinstance(layout, Layout) else layout)
    reader, in_two = _Reader(spark, parsing), "questions" in sources
    wanted = fields.ANSWER_FIELDS if in_two else POST_FIELDS
    if purpose != "route" or not in_two:
        wanted = POSTS_FIELDS.get(purpose, wanted)
    parts = {"posts": reader.posts("posts", sources["posts"], wanted)}
    if in_two:
        parts["questions"] = reader.posts("questions", sources["questions"], FIELDS["questions"])
    chosen_type = QUESTION if purpose == "route" else ANSWER
    if parsing.where:
        role, questions = (
            "questions" if in_two and purpose == "route" else "posts",
            [*parts.values()][-1],
        )
        parts[role] = selection.choose(
            parts[role], questions, parsing.where, chosen_type, reader.is_columnar(role)
        )
    for role, part in parts.items():
        if parsing.since:
            part = selection.cut_at_since(part, parsing.since, reader.is_columnar(role))
        names = (*(item.name for item in POST_FIELDS), "problem", "raw", "set_aside")
        parts[role] = part.select(*names, F.lit(role == "questions").alias("origin"))
    others = {
        role: reader.table(role, sources[role], Plan(FIELDS[role], _mapping(parsing, role)))
        for role in ("votes", "users")
        if role in sources and purpose == "fit"
    }
    if "votes" in others:
        votes, until = others["votes"].drop("raw_time"), parsing.until
        late = f"creation_date >= {to_micros(until)}L" if until else "false"
        others["votes"] = votes.where(f"problem is not null or not {late}")
    posts = reduce(lambda first, second: first.unionByName(second), parts.values())
    return Forum(posts, others.get("votes"), others.get("users"), reader.tables)


def post_id_of(posts: DataFrame, parsing: Parsing, purpose: Purpose) -> Column:
    """The standard id of each row of a table as the user has it."""
    plan = Plan(POSTS_FIELDS[purpose], _mapping(parsing, "posts"))
    found = plan.sources_of(plan.fields[0], posts.columns)
    source = quoted(found[0]) if found else f"({plan.mapping['id']})"
    return F.expr(fields.as_id(source, posts.selectExpr(source).schema[0].dataType))
