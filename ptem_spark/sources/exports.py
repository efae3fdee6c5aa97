"""A forum's own export as one table of posts, by its declaration. Every layout is read by this."""

import html
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.settings import Parsing
from ptem_spark.sources import fields
from ptem_spark.sources.columns import Plan
from ptem_spark.sources.declarations import COLUMN, POSTS, TAG, THREAD, USER, Declaration, first
from ptem_spark.sources.fields import ANSWER, QUESTION, Field
from ptem_spark.sources.json_rows import HOLDS
from ptem_spark.sources.lake import read_lake_table
from ptem_spark.sources.names import key_of, quoted
from ptem_spark.sources.pieces import PLACE, PROBLEM, RAW
from ptem_spark.sources.selection import ASIDE, SUPERSEDED
from ptem_spark.sources.tables import TEXT_FORMATS, Export, Table
from ptem_spark.sources.text_tables import column_names, read_text_table
from ptem_spark.sources.thanks import is_thanks
from ptem_spark.spark.cluster import union_of, with_columns

NOTES = PROBLEM, RAW, PLACE
OWN_FIELDS = ("owner_user_id", "creation_date", "score", "body", "community_owned_date")
THREAD_FIELDS = ("title", "tags", "view_count", "accepted_answer_id")
FIELDS = (
    *("kind", "thread", "id", "name", "is_accepted", "version", "tag_id", "aside", "thread_aside"),
    *OWN_FIELDS,
    *THREAD_FIELDS,
)
IDS = ("thread", "id", "owner_user_id", "accepted_answer_id", "tag_id")
IN_THREAD = "over (partition by place)"


def _plan(forum: Declaration, columns: list[str]) -> Plan:
    """It tells a text file's reader which columns may be spelled as a spreadsheet would."""
    texts, times = forum.columns("body", "title", "name"), forum.columns("creation_date", "version")
    users = forum.columns("owner_user_id")

    def field(name: str) -> Field:
        is_text = key_of(name) in map(key_of, texts)
        is_time = key_of(name) in map(key_of, times)
        read = fields.as_text if is_text else fields.as_time if is_time else fields.as_id
        return Field(f"column {name}", read, required=False, alias=name, is_user=name in users)

    return Plan(tuple(map(field, columns)))


def _text_of(frame: DataFrame, name: str) -> Column:
    """A column or a struct's field, as JSON's reader would spell it."""
    path, kind, rest = list[str](), frame.schema, name
    while rest and isinstance(kind, T.StructType):
        known = {key_of(own.name): own for own in kind}
        step, _, rest = (rest, "", "") if key_of(rest) in known else rest.partition(".")
        if not (found := known.get(key_of(step))):
            break
        path, kind = [*path, quoted(found.name)], found.dataType  # type: ignore[assignment]
    else:
        column = F.col(".".join(path))
        if isinstance(kind, T.TimestampType):
            column = F.unix_micros(column)
        elif isinstance(kind, T.ArrayType):
            is_plain = isinstance(kind.elementType, T.StringType)
            column = F.array_join(column, " ") if is_plain else F.to_json(column)
        elif isinstance(kind, T.FractionalType):
            column = F.expr(fields.as_id(".".join(path), kind))
        if not rest:
            return F.nullif(column.cast("string"), F.lit(""))
    return F.lit(None).cast("string")


def _frames(spark: SparkSession, table: Table, plan: Plan, parsing: Parsing) -> list[DataFrame]:
    if table.format not in TEXT_FORMATS:
        return read_lake_table(spark, table)[0]
    names = [str(field.alias) for field in plan.fields]
    if table.format == "csv":
        names = column_names(table, plan, parsing.encoding)
    return [read_text_table(spark, table, names, plan, parsing)]


def _records(spark: SparkSession, export: Export, parsing: Parsing, others: list[str]) -> DataFrame:
    """FIELDS, NOTES and the other columns, for each record of each table."""
    forum = export.forum
    columns = list({key_of(n): n for n in (*others, *forum.columns(), HOLDS)}.values())
    plan, short = _plan(forum, columns), {key_of(name): f"c{n}" for n, name in enumerate(columns)}

    def spelled(sql: object) -> str:
        return COLUMN.sub(lambda found: short[key_of(found[1])], str(sql))

    signs = (
        " and ".join(f"{first(*names)} is not null" for names in own.signs) for own in forum.records
    )
    told = spelled(f"case {' '.join(f'when {test} then {n}' for n, test in enumerate(signs))} end")
    parts = (
        frame.select(
            *(_text_of(frame, name).alias(short[key_of(name)]) for name in columns),
            *(_text_of(frame, name).alias(name) for name in NOTES),
        ).withColumn(
            "record", F.expr(told if record is None else f"if({PROBLEM} is null, {record}, null)")
        )
        for table, record in export.parts.items()
        for frame in _frames(spark, table, plan, parsing)
    )

    def chosen(name: str) -> str:
        given = ((n, own.fields[name]) for n, own in enumerate(forum.records) if name in own.fields)
        cases = " ".join(f"when {n} then string({spelled(sql)})" for n, sql in given)
        return f"case record {cases} end as {name}" if cases else f"string(null) as {name}"

    is_wrapper = f"record is null and {PROBLEM} is null and {short[key_of(HOLDS)]} is not null"
    carried = (f"{short[key_of(name)]} as {quoted(f'other {name}')}" for name in others)
    rows = union_of(parts)
    rows = rows.where(f"not ({is_wrapper})").selectExpr(*map(chosen, FIELDS), *NOTES, *carried)
    alike = {
        name: F.expr(f"coalesce({fields.as_id(name, T.StringType())}, {name})") for name in IDS
    }
    return rows.withColumns(alike | {"kind": F.expr("int(kind)")})


def _with_tags_named(rows: DataFrame) -> DataFrame:
    names = rows.where(f"kind = {TAG}").groupBy("tag_id").agg(F.min("tags").alias("named"))
    return rows.join(F.broadcast(names), "tag_id", "left").withColumn(
        "tags", F.coalesce("tags", "named")
    )


def _in_threads(rows: DataFrame, others: list[str], needs_thread: bool) -> DataFrame:
    """Gives each post what its thread's other records say."""

    def of(kinds: str, sql: str) -> str:
        return f"max(if(kind {kinds}, {sql}, null)) {IN_THREAD}"

    listed = (
        f"concat_ws(' ', collect_set(if(kind in ({THREAD}, {QUESTION}), tags, null)) {IN_THREAD})"
    )
    is_unlisted = f"{of(f'= {THREAD}', 'title')} is null" if needs_thread else "false"
    tags = f"array_sort(array_distinct(split({fields.as_tags(listed, T.StringType())}, ' ')))"
    marked = f"min(if(is_accepted = 'true', id, null)) {IN_THREAD}"
    facts = {
        "title": f"coalesce({of(f'= {THREAD}', 'title')}, title)",
        "tags": f"array_join({tags}, ' ')",
        "view_count": f"string(max(try_cast(view_count as bigint)) {IN_THREAD})",
        "accepted_answer_id": f"coalesce(max(accepted_answer_id) {IN_THREAD}, {marked})",
        "thread_aside": f"coalesce(max(thread_aside) {IN_THREAD}, if({is_unlisted}, 'no_thread', null))",
        "asker": of(f"= {QUESTION}", "owner_user_id"),
    }
    for name in (f"other {name}" for name in others):
        facts[name] = f"coalesce({quoted(name)}, {of(f'in ({THREAD}, {QUESTION})', quoted(name))})"
    # Records that are of no thread would otherwise all meet in one task.
    place = F.expr(f"coalesce(thread, string(xxhash64(owner_user_id, id, {PLACE})))")
    rows = rows.withColumns({"place": place, "id": F.expr(f"if(kind = {QUESTION}, thread, id)")})
    return rows.repartition("place").withColumns({name: F.expr(sql) for name, sql in facts.items()})


def _reason(forum: Declaration) -> str:
    version = fields.as_version("version", T.StringType())
    # Of an archive's copies of a post, one that says to leave it out wins, and else the newest.
    content = ", ".join((*OWN_FIELDS, "title"))
    order = f"isnull(aside), {version} desc, try_cast(score as double) desc, xxhash64({content})"
    copy = f"rank() over (partition by place, kind, id, creation_date order by {order})"
    is_reply = (
        f"kind = {ANSWER} and not id <=> accepted_answer_id" if forum.is_discussion else "false"
    )
    return f"""case when kind is null then if({PROBLEM} is null, 'not_a_post', null)
        when thread_aside is not null then thread_aside
        when id is not null and {copy} > 1 then '{SUPERSEDED}' when aside is not null then aside
        when {is_reply} and owner_user_id = asker then 'asker_reply'
        when {is_reply} and {is_thanks("body")} then 'thanks' end"""


def _unescaped(texts: pa.Array) -> pa.Array:
    return pa.array([text and html.unescape(text) for text in texts.to_pylist()], pa.string())


@dataclass(frozen=True)
class Exported:
    records: DataFrame
    """The other two come from it."""
    posts: DataFrame
    """The standard columns as text, ASIDE, and those that were asked for."""
    users: DataFrame | None
    warnings: list[RunWarning]


def read_export(
    spark: SparkSession, export: Export, parsing: Parsing, wanted: list[str]
) -> Exported:
    forum, own = export.forum, {key_of(field.name) for field in fields.POST_FIELDS}
    present = set(map(key_of, export.keys)) - own
    others = list({key_of(name): name for name in wanted if key_of(name) in present}.values())
    in_tables = [forum.records[place] for place in export.parts.values() if place is not None]
    kinds = {record.fields["kind"] for record in in_tables}
    has_threads = any(r.fields["kind"] == THREAD and "title" in r.fields for r in in_tables)
    has_posts = any(record.is_post for record in in_tables)

    rows = _records(spark, export, parsing, others)
    rows = _in_threads(_with_tags_named(rows) if TAG in kinds else rows, others, has_threads)
    rows = rows.withColumn(ASIDE, F.expr(_reason(forum)))
    unescaped = F.arrow_udf(_unescaped, T.StringType())  # type: ignore[attr-defined]
    rows = with_columns(
        rows, {name: unescaped(name) for name in ("title", "name") if forum.is_escaped}
    )
    posts = rows.where(f"kind is null or kind in {POSTS}").selectExpr(
        *("id", "string(kind) as post_type_id", f"if(kind = {ANSWER}, thread, null) as parent_id"),
        *OWN_FIELDS,
        *(f"if(kind = {QUESTION}, {name}, null) as {name}" for name in THREAD_FIELDS),
        *(ASIDE, *NOTES),
        *(f"{quoted(f'other {name}')} as {quoted(name)}" for name in others),
    )
    named = rows.where(
        f"name is not null and owner_user_id is not null and (kind = {USER} or {ASIDE} is null)"
    )
    users = named.selectExpr("owner_user_id as id", "name as display_name").distinct()
    doubt = forum.lacking_threads if has_posts and not has_threads else None
    warnings = [warning("may_be_private", doubt)] if doubt else []
    return Exported(rows, posts, users if forum.columns("name") else None, warnings)
