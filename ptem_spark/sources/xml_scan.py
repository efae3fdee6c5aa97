"""Rows in the plain layout that dumps have, read an array at a time.

The text is cut at its quotes and character references. Only a few distinct things lie between
values or stand for a character, so each of those is looked at once. Text with anything else in it
is left to the standard parser.
"""

import re
from functools import lru_cache
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.sources.pieces import Rows

BEFORE_VALUE = re.compile(rb'(?:"|(?P<row>(?:"\s*/>\s*)?<row))\s+(?P<name>(?!xml)[A-Za-z_]\w*)="')
AFTER_LAST_VALUE = re.compile(rb'"\s*/>\s*')
FORBIDDEN_SPACE = re.compile(rb"[\x0b\x0c]")


class _NotPlain(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _NotPlain


def _cut(data: Array, starts: Array, ends: Array) -> pa.Array:
    """Without a copy: what precedes each range, the range, and at last what follows them all."""
    cuts = np.concatenate(([0], np.column_stack((starts, ends)).ravel(), [len(data)]))
    _require((cuts[1:] >= cuts[:-1]).all())
    buffers = [None, pa.py_buffer(cuts.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(cuts) - 1, buffers)


@lru_cache(maxsize=2**16)
def _character(reference: bytes) -> bytes:
    _require(re.fullmatch(rb"&#?\w{1,9};", reference))
    try:
        return ElementTree.fromstring(b'<a b="' + reference + b'"/>').attrib["b"].encode()
    except ElementTree.ParseError:
        raise _NotPlain from None


def _decoded(data: Array, places: Array) -> tuple[Array, Array]:
    """The text with its references replaced, and where some places in it have moved to."""
    starts, semicolons = np.flatnonzero(data == ord("&")), np.flatnonzero(data == ord(";"))
    ends = np.append(semicolons + 1, len(data))[np.searchsorted(semicolons, starts)]
    parts = _cut(data, starts, ends)
    order = np.arange(len(parts))
    references = parts.take(order[1::2]).dictionary_encode()
    characters = pa.array(list(map(_character, references.dictionary.to_pylist())), pa.binary())
    order[1::2] = len(parts) + references.indices.to_numpy()
    _, offsets, text = pa.concat_arrays([parts, characters]).take(order).buffers()
    offsets = np.frombuffer(offsets, np.int32, len(order) + 1)
    lost = np.append(0, ends - offsets[2::2])
    return np.frombuffer(text, np.uint8, offsets[-1]), places - lost[
        np.searchsorted(starts, places)
    ]


def _count_marks(data: Array) -> int:
    """Of the bytes that a value may not hold as they are."""
    return int(np.count_nonzero(data < ord(" ")) + np.count_nonzero(data == ord("<")))


def _scan(text: bytes, line: int) -> Rows:
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    _require(len(quotes) and len(quotes) % 2 == 0)
    tail, values = text[quotes[-1] :], np.arange(1, len(quotes), 2)
    gaps = _cut(data, quotes[::2] + 1, quotes[1::2]).take(values - 1)
    coded = gaps.dictionary_encode()
    kinds, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    matches = list(filter(None, map(BEFORE_VALUE.fullmatch, kinds)))
    _require(len(matches) == len(kinds) and AFTER_LAST_VALUE.fullmatch(tail))
    _require(not FORBIDDEN_SPACE.search(b"".join([*kinds, tail])))
    in_gaps = np.array([_count_marks(np.frombuffer(kind, np.uint8)) for kind in kinds])[codes].sum()
    _require(_count_marks(data) == in_gaps + _count_marks(data[quotes[-1] :]))
    wide = np.flatnonzero(data[:-2] == 0xEF)
    _require(not ((data[wide + 1] == 0xBF) & (data[wide + 2] >= 0xBE)).any())

    names, of_kind = np.unique([match["name"].decode() for match in matches], return_inverse=True)
    starts_row = np.array([bool(match["row"]) for match in matches])[codes]
    rows, columns = np.cumsum(starts_row) - 1, of_kind[codes]
    _require(np.diff(np.sort(rows * len(names) + columns)).all())

    data, quotes = _decoded(data, quotes)
    try:
        parts = _cut(data, quotes[::2] + 1, quotes[1::2]).cast(pa.string())
    except pa.ArrowInvalid:
        raise _NotPlain from None

    def column(name: str) -> pa.Array:
        places, own = np.full(rows[-1] + 1, -1), columns == np.searchsorted(names, name)
        places[rows[own]] = values[own]
        return parts.take(pa.array(places, mask=places < 0))

    breaks = offsets_of(np.array([kind.count(b"\n") for kind in kinds])[codes])[1:]
    within = np.array([kind.rpartition(b"<row")[2].count(b"\n") for kind in kinds])[codes]
    return Rows(names.tolist(), column, line + (breaks - within)[starts_row])


def scan(text: bytes, line: int) -> Rows | None:
    """`text` starts with a row, on a given line. None if its layout is not plain."""
    try:
        return _scan(text, line)
    except _NotPlain:
        return None
