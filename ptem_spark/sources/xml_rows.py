"""The rows of a dump's XML file, read in splits.

XML allows no `<` inside an attribute, so every `<row` starts a row, however the lines are laid
out. Spark cuts the file there and a standard parser reads each batch. The file's prolog never
reaches the parser, so no entity can be declared or expanded.
"""

import re
from collections.abc import Iterator
from functools import partial
from xml.etree import ElementTree

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.sources.columns import READ_PROBLEM
from ptem_spark.sources.paths import spark_path
from ptem_spark.workers import lighten_worker

ROW_START = b"<row"
ATTRIBUTES = re.compile(rb"\s+[^\s<]")
ROOT_END = re.compile(
    rb"(</(?!row\s*>)[\w.:-]+\s*>|<(?!row\b)[\w.:-]+\s*/>)(\s|<!--.*?-->)*\Z", re.S
)
CHARACTER_REFERENCE = re.compile(rb"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
TAIL_BYTES = 4096


def _blank_if_forbidden(reference: re.Match[bytes]) -> bytes:
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    allowed = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE
    return reference[0] if allowed or 0x10000 <= code < 0x110000 else b" "


def _parse(records: list[bytes]) -> list[dict[str, str]]:
    document = ElementTree.fromstring(ROW_START.join([b"<rows>", *records]) + b"</rows>")
    return [row.attrib for row in document]


def _parse_with_care(record: bytes, file_name: str) -> list[dict[str, str]]:
    # Real dumps hold control characters that XML forbids, in posts that are otherwise sound.
    record = CONTROL_BYTE.sub(b" ", CHARACTER_REFERENCE.sub(_blank_if_forbidden, record))
    try:
        return _parse([record])
    except ElementTree.ParseError as error:
        start = (ROW_START + record[:60]).decode(errors="replace")
        cause = str(error).partition(":")[0]
        return [{READ_PROBLEM: f"{file_name} has a malformed row ({cause}) that starts {start}"}]


def parse_records(records: list[bytes], file_name: str) -> list[dict[str, str]]:
    """The attributes of each row, from the text between one `<row` and the next."""
    records = [record for record in records if ATTRIBUTES.match(record)]
    if records:
        records[-1] = ROOT_END.sub(b"", records[-1])
    try:
        return _parse(records)
    except ElementTree.ParseError:
        return [row for record in records for row in _parse_with_care(record, file_name)]


def _parse_batches(
    batches: Iterator[pa.RecordBatch], names: list[str], file_name: str
) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for batch in batches:
        rows = parse_records(batch.column(0).to_pylist(), file_name)
        yield pa.record_batch(
            {name: pa.array([row.get(name) for row in rows], pa.string()) for name in names}
        )


def check_complete(file: Location) -> None:
    with file.open() as stream:
        tail = stream.read_at(min(TAIL_BYTES, stream.size()), max(stream.size() - TAIL_BYTES, 0))
    if not ROOT_END.search(tail):
        raise InputError(
            f"{file.name} is cut off (truncated): it ends before its closing tag, "
            "or it is not UTF-8."
        )


def read_rows(spark: SparkSession, file: Location, attributes: list[str]) -> DataFrame:
    """A text column for each attribute, and one that describes a row that is not XML."""
    names = [*attributes, READ_PROBLEM]
    records = spark.read.text(spark_path(file), lineSep=ROW_START.decode())
    return records.selectExpr("cast(value as binary)").mapInArrow(
        partial(_parse_batches, names=names, file_name=file.name),
        ", ".join(f"{name} string" for name in names),
    )
