"""Tells by a look at some files whether an input is a forum's own export, and whose."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import WEB_ADDRESS, Format
from ptem_spark.sources import csv_rows, json_rows
from ptem_spark.sources.declarations import Declaration
from ptem_spark.sources.forums import FORUMS
from ptem_spark.sources.names import key_of
from ptem_spark.sources.pieces import Piece, Row
from ptem_spark.sources.tables import Export, Table

SAMPLED_FILES, SAMPLED_ROWS, MOST_GROUPS = 24, 200, 500
NESTED = tuple({path for forum in FORUMS for path in forum.nested})
SIGNS = [name for forum in FORUMS for name in forum.columns()]
NUMBERING = re.compile(r"(?i)[0-9a-f-]{8,}|\d+")
STANDARD = key_of("owner_user_id")


def _sample(file: Location, file_format: Format, encoding: str) -> list[Row]:
    """Some rows, or only the names of the columns. A file that cannot be read has none."""
    with suppress(InputError, pa.ArrowException, OSError):
        if file_format == "jsonl":
            return next(json_rows.read([Piece(file, encoding, nested=NESTED)], [])).rows[
                :SAMPLED_ROWS
            ]
        if file_format == "csv":
            header = csv_rows.find_header(piece := Piece(file, encoding), SIGNS)
            if not any(record.fits(header.cells) for forum in FORUMS for record in forum.records):
                return [dict.fromkeys(header.cells, "")]
            rows = next(csv_rows.read(piece, header.cells)).rows[:1]
            return [dict.fromkeys(header.cells, "") | (rows[0] if rows else {})]
        with file.open() as stream:
            opened = pq.ParquetFile(stream)
            first = next(opened.iter_batches(1), opened.schema_arrow.empty_table())
            flat = pa.table(first).flatten().flatten()
            return [
                {n: "".join(map(str, flat[n].drop_null().to_pylist())) for n in flat.column_names}
            ]
    return []


def _groups(files: dict[Location, Format]) -> dict[tuple[Format, str], list[Location]]:
    """Files whose paths differ only by numbers are taken for one table."""
    groups = defaultdict[tuple[Format, str], list[Location]](list)
    for file, own in files.items():
        if own in ("jsonl", "csv", "parquet"):
            groups[own, NUMBERING.sub("", re.sub("=[^/]*", "", file.uri))].append(file)
    return groups


def _link(forum: Declaration, rows: list[Row]) -> str:
    column, pattern = forum.address
    found = (re.match(pattern, row.get(column) or "") for row in rows if column)
    return next((own[1] for own in found if own and re.match(WEB_ADDRESS, own[1])), "") + forum.link


def _kinds(forum: Declaration, rows: list[Row]) -> list[int]:
    """The records that these rows are, by their place in the declaration."""
    keys = {frozenset(name for name, text in row.items() if text is not None) for row in rows}
    first = (next((n for n, r in enumerate(forum.records) if r.fits(own)), None) for own in keys)
    return sorted({place for place in first if place is not None})


def find_export(
    files: dict[Location, Format], root: Location, name: str, encoding: str
) -> Table | None:
    groups = _groups(files)
    in_json = [own[0] for (kind, _), own in groups.items() if kind == "jsonl"]
    every_json = [file for file, kind in files.items() if kind == "jsonl"]
    sampled = {
        *in_json[:: len(in_json) // SAMPLED_FILES + 1],
        *every_json[:: len(every_json) // 4 + 1],
    }
    tables = [
        (Table(own[0].name, kind, tuple(own), root), _sample(own[0], kind, encoding))
        for (kind, _), own in [item for item in groups.items() if item[0][0] != "jsonl"][
            :MOST_GROUPS
        ]
    ]
    for table, rows in tables:
        named = table.paths[0].parent.name if table.name.startswith("part-") else table.name
        for row in rows:
            row[f"table.{named.partition('.')[0]}"] = ""
    if every_json:
        rows = [
            row for file in sorted(sampled, key=str) for row in _sample(file, "jsonl", encoding)
        ]
        tables.append((Table(name, "jsonl", tuple(every_json), root), rows))
    keys = {key: None for _, rows in tables for row in rows for key in row}
    if STANDARD in map(key_of, keys):
        return None
    for forum in FORUMS:
        fitting = [(table, rows, kinds) for table, rows in tables if (kinds := _kinds(forum, rows))]
        posts = [own for own in fitting if any(forum.records[kind].is_post for kind in own[2])]
        owner = set(map(key_of, forum.columns("owner_user_id")))
        if posts and any(owner.intersection(map(key_of, row)) for own in posts for row in own[1]):
            parts = {
                replace(table, nested=forum.nested): None if table.format == "jsonl" else kinds[0]
                for table, _, kinds in fitting
            }
            export = Export(
                forum, parts, tuple(keys), _link(forum, [row for own in posts for row in own[1]])
            )
            paths = tuple(file for table in parts for file in table.paths)
            return Table(name, posts[0][0].format, paths, root, export=export)
    return None
