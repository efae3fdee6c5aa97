"""An input's tables as DataFrames with standard columns."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.common.units import to_micros
from ptem_spark.settings import Parsing
from ptem_spark.sources import fields, selection
from ptem_spark.sources.arrow_files import row_group_sizes
from ptem_spark.sources.columns import Plan, standardize
from ptem_spark.sources.exports import Exported, read_export
from ptem_spark.sources.fields import ANSWER, FIELDS, POST_FIELDS, QUESTION, Fields
from ptem_spark.sources.lake import read_lake_table
from ptem_spark.sources.mappings import applicable, mapping_for, parse_entry
from ptem_spark.sources.mixed_schemas import united
from ptem_spark.sources.names import names_in, quoted
from ptem_spark.sources.selection import ASIDE
from ptem_spark.sources.spreading import spread
from ptem_spark.sources.tables import TEXT_FORMATS, Layout, Table
from ptem_spark.sources.text_tables import column_names, read_text_table, with_date_order
from ptem_spark.spark.cluster import union_of

Purpose = Literal["fit", "route", "score", "update"]
Source = Table | DataFrame
Roles = dict[str, list[str]]
"""For each table, those whose `--column` entries apply to it. The last one wins."""
POSTS_FIELDS = {"route": fields.QUESTION_FIELDS, "score": fields.UNSCORED_ANSWER_FIELDS}


@dataclass(frozen=True)
class Forum:
    posts: DataFrame
    """The standard fields, `problem`, `raw`, `set_aside`, and `origin`, within which ids are unique."""
    votes: DataFrame | None
    users: DataFrame | None
    tables: dict[str, dict[str, Any]]
    """For the manifest: each table's name, format, columns and version."""
    parsing: Parsing
    purpose: Purpose
    warnings: list[RunWarning]
    shared: DataFrame | None = None
    """An export's records. Unless they are cached, Spark's optimiser takes minutes to inline them."""


class _Reader:
    def __init__(
        self, spark: SparkSession, parsing: Parsing, inherited: tuple[str, ...], roles: Roles
    ) -> None:
        self.spark, self.parsing, self.inherited, self.roles = spark, parsing, inherited, roles
        self.tables: dict[str, dict[str, Any]] = {}
        self.exported: Exported | None = None

    def _with_inherited(self, role: str, plan: Plan, table: DataFrame, is_sparse: bool) -> Plan:
        mapping: dict[str, str] = {}
        for own in self.roles[role]:
            mapping |= applicable(mapping_for(self.inherited, [own]), plan.fields, table, is_sparse)
        return replace(plan, mapping=mapping | plan.mapping)

    def _text(self, role: str, source: Table, plan: Plan) -> tuple[DataFrame, Plan, list[str]]:
        """Also the columns that its first rows lack, and later ones may have."""
        hoped = replace(plan, mapping=mapping_for(self.inherited, self.roles[role]) | plan.mapping)
        names = column_names(source, hoped, self.parsing.encoding)
        if self.inherited:
            header = self.spark.range(0).select(*(F.lit("").alias(name) for name in {*names}))
            plan = self._with_inherited(role, plan, header, source.format != "csv")
        presumed = plan.absent(names) if source.format != "csv" else []
        return read_text_table(self.spark, source, names, plan, self.parsing), plan, presumed

    def table(self, role: str, source: Source, plan: Plan) -> DataFrame:
        plan = replace(
            plan, mapping=mapping_for(self.parsing.column, self.roles[role]) | plan.mapping
        )
        entry: dict[str, Any] = {"name": "DataFrame", "format": "dataframe"}
        if isinstance(source, Table):
            entry = {"name": source.name, "format": source.format}
        presumed: list[str] = []
        if isinstance(source, Table) and source.export:
            mentioned = [name for given in plan.mapping.values() for name in names_in(given)]
            self.exported = read_export(
                self.spark, source.export, self.parsing, [*mentioned, *plan.others]
            )
            entry |= {"layout": source.export.forum.name, "link": source.export.link}
            plan = replace(plan, others=(*plan.others, ASIDE))
            frames = [with_date_order(source := self.exported.posts, plan, self.parsing.date_order)]
        elif isinstance(source, Table) and source.format in TEXT_FORMATS:
            frame, plan, presumed = self._text(role, source, plan)
            frames = [frame]
        else:
            frames, version = (
                read_lake_table(self.spark, source) if isinstance(source, Table) else ([source], {})
            )
            entry, plan = entry | version, self._with_inherited(role, plan, frames[0], False)
            frames = [with_date_order(frame, plan, self.parsing.date_order) for frame in frames]
        standard, columns = zip(*(standardize(frame, plan) for frame in frames), strict=True)
        seen = {field: column for field, column in columns[0].items() if column not in presumed}
        self.tables[role] = entry | {"columns": {} if "layout" in entry else seen}
        sizes = (
            row_group_sizes(source)
            if isinstance(source, Table) and "body" in standard[0].columns
            else []
        )
        return spread(united(list(standard)), sizes, F.col("id"))

    def unused_columns(self) -> list[RunWarning]:
        read = {own for role in self.tables for own in self.roles[role]}
        return [
            warning("unused_setting", f"--column {entry} has no effect: no {role} table is read.")
            for entry in self.parsing.column
            if (role := parse_entry(entry)[0]) not in read
        ]

    def posts(self, role: str, source: Source, wanted: Fields) -> DataFrame:
        parsing, mapping = self.parsing, {}
        if parsing.latest_by:
            wanted, mapping = (*wanted, fields.VERSION), {"version": parsing.latest_by}
        posts = self.table(
            role, source, Plan(wanted, mapping, tuple(names_in(parsing.where or "")))
        )
        posts = selection.cut_at_until(posts, parsing, self.is_columnar(role))
        return selection.keep_latest(posts, self.origin(role)) if parsing.latest_by else posts

    def origin(self, role: str) -> str:
        """SQL. A forum numbers its threads apart from their posts."""
        return f"post_type_id <=> {QUESTION}" if self.exported else str(role == "questions")

    def is_columnar(self, role: str) -> bool:
        """Whether a second scan of a few columns is cheap."""
        is_costly = self.tables[role]["format"] in TEXT_FORMATS or self.parsing.latest_by
        return not (is_costly or self.exported)


def read_forum(
    spark: SparkSession,
    layout: Layout | dict[str, Source],
    parsing: Parsing,
    purpose: Purpose = "fit",
    inherited: tuple[str, ...] = (),
    forgotten: frozenset[str] = frozenset(),
) -> Forum:
    """`inherited` has a run's `--column` entries, which apply where a table has their columns."""
    sources = dict[str, Source](layout.tables if isinstance(layout, Layout) else layout)
    in_two, roles = "questions" in sources, {role: [role] for role in FIELDS}
    if purpose == "route" and not in_two:
        roles["posts"].append("questions")
    reader = _Reader(spark, parsing, inherited, roles)
    wanted = fields.ANSWER_FIELDS if in_two else POST_FIELDS
    if purpose != "route" or not in_two:
        wanted = POSTS_FIELDS.get(purpose, wanted)
    parts = {"posts": reader.posts("posts", sources["posts"], wanted)}
    if in_two:
        parts["questions"] = reader.posts("questions", sources["questions"], FIELDS["questions"])
    chosen_type = QUESTION if purpose == "route" else ANSWER
    if parsing.where:
        role = "questions" if in_two and purpose == "route" else "posts"
        questions = [*parts.values()][-1]
        parts[role] = selection.choose(
            parts[role], questions, parsing.where, chosen_type, reader.is_columnar(role)
        )
    for role, part in parts.items():
        if parsing.since:
            part = selection.cut_at_since(part, parsing.since, reader.is_columnar(role))
        names = (*(item.name for item in POST_FIELDS), "problem", "raw", "set_aside")
        parts[role] = part.select(*names, F.expr(reader.origin(role)).alias("origin"))
    exported = reader.exported
    in_posts = exported.users if exported and "users" not in sources else None
    if in_posts is not None:
        sources["users"] = in_posts
    others = {
        role: reader.table(role, sources[role], Plan(FIELDS[role]))
        for role in ("votes", "users")
        if role in sources and (purpose == "fit" or (purpose, role) == ("update", "users"))
    }
    if "votes" in others:
        votes, until = others["votes"].drop("raw_time"), parsing.until
        late = f"creation_date >= {to_micros(until)}L" if until else "false"
        others["votes"] = votes.where(f"problem is not null or not {late}")
    if in_posts is not None and "users" in others:
        reader.tables["users"] |= {"name": "the names in the posts", "columns": {}}
    posts = union_of(parts.values())
    return Forum(
        selection.without_users(posts, forgotten) if forgotten else posts,
        others.get("votes"),
        others.get("users"),
        reader.tables,
        parsing,
        purpose,
        reader.unused_columns() + (exported.warnings if exported else []),
        exported.records if exported else None,
    )


def post_id_of(posts: DataFrame, forum: Forum) -> Column:
    """The standard id of each row of the table that `forum` was read from."""
    found = forum.tables["posts"]["columns"]["id"]
    source = quoted(found) if found in posts.columns else f"({found})"
    return F.expr(fields.as_id(source, posts.selectExpr(source).schema[0].dataType))
