"""A small local file of questions in which nothing has to be decided, read without Spark.

Any other file, and any row that Spark's reader would mend, drop or refuse, is left to that reader.
"""

import re
from collections.abc import Callable
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ptem_spark.common.units import MIB
from ptem_spark.settings import Parsing
from ptem_spark.sources import fields
from ptem_spark.sources.arrow_files import schema_of
from ptem_spark.sources.columns import Plan
from ptem_spark.sources.lake import possible_roots
from ptem_spark.sources.layout import logged_format
from ptem_spark.sources.pieces import PROBLEM, Piece
from ptem_spark.sources.tables import TEXT_FORMATS, Layout, Table
from ptem_spark.sources.text_tables import column_names, parser_for

LARGEST_FILE, MOST_ROWS = 8 * MIB, 20_000
PLAN = Plan(fields.QUESTION_FIELDS)
ISO_TIME = re.compile(r"(19|20)\d\d-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,9})?Z?)?", re.ASCII)
SPELLED_ALIKE = (
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_integer,
    pa.types.is_null,
)
"""Arrow and Spark make the same text of these types."""


def _is_time(text: str) -> bool:
    try:
        return bool(ISO_TIME.fullmatch(text) and datetime.fromisoformat(text))
    except ValueError:
        return False


IS_PLAIN: dict[fields.Reader, Callable[[str], object]] = {
    fields.as_id: re.compile(r"[\w-]+").fullmatch,
    fields.as_post_type: re.compile(f"{fields.QUESTION}|question").fullmatch,
    fields.as_integer: re.compile(r"-?[0-9]{1,9}").fullmatch,
    fields.as_time: _is_time,
}


def _as_text(column: pa.ChunkedArray, field: fields.Field) -> pa.ChunkedArray | None:
    is_checked = pa.types.is_floating(column.type) and field.read in (
        fields.as_id,
        fields.as_integer,
    )
    is_checked |= pa.types.is_timestamp(column.type) and field.read is fields.as_time
    if not (is_checked or any(is_kind(column.type) for is_kind in SPELLED_ALIKE)):
        return None
    text = column.cast(pa.string())
    if field.read in (fields.as_id, fields.as_integer):
        text = pc.replace_substring_regex(text, fields.WHOLE_DECIMAL, r"\1")
    return pc.if_else(pc.equal(text, ""), None, text)


def _rows(table: Table, parsing: Parsing) -> pa.Table | None:
    file = table.paths[0]
    if table.format in TEXT_FORMATS:
        parser = parser_for(table, column_names(table, PLAN, parsing.encoding), PLAN, parsing)[0]
        batches = list(parser.batches([Piece(file, parsing.encoding)]))
        rows = pa.Table.from_batches(batches) if batches else None
        return rows if rows and rows[PROBLEM].null_count == len(rows) else None
    if table.format != "parquet" or any(map(logged_format, possible_roots(table))):
        return None
    PLAN.check(schema_of(file, table.format).names)
    with pq.ParquetFile(file.uri) as opened:
        groups = map(opened.metadata.row_group, range(opened.num_row_groups))
        is_small = sum(group.total_byte_size for group in groups) <= 2 * LARGEST_FILE
        return opened.read() if is_small and opened.metadata.num_rows <= MOST_ROWS else None


def plain_questions(layout: Layout, parsing: Parsing) -> pa.Table | None:
    """The standard fields, as text."""
    table, size = layout.posts, layout.posts.size
    chooses = parsing.column or parsing.where or parsing.latest_by or parsing.since or parsing.until
    if chooses or table.export or layout.questions or size is None or size > LARGEST_FILE:
        return None
    is_one_file = table.paths == (table.root,) and not table.paths[0].is_folder()
    if not (rows := is_one_file and _rows(table, parsing)) or len(rows) > MOST_ROWS:
        return None
    columns = {}
    for field in PLAN.fields:
        found = PLAN.sources_of(field, rows.column_names)
        texts = (
            _as_text(rows[found[0]], field) if len(found) == 1 else pa.nulls(len(rows), "string")
        )
        if len(found) > 1 or texts is None:
            return None
        if found and field.needed_when == "true" and texts.null_count:
            return None
        if field.read in IS_PLAIN and not all(
            map(IS_PLAIN[field.read], texts.drop_null().to_pylist())
        ):
            return None
        columns[field.name] = texts
    if pc.count(columns["deletion_date"]).as_py() or len(columns["id"].unique().drop_null()) < len(
        rows
    ):
        return None
    tags = pc.replace_substring_regex(columns["tags"], fields.BETWEEN_TAGS, " ")
    return pa.table(columns | {"tags": pc.ascii_trim(tags, " ")}).combine_chunks()
