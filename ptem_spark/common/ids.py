"""Ids in one order, whether they arrive as numbers or as text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array

INTEGER = "^(0|-?[1-9][0-9]{0,17})$"


def in_id_order(table: pa.Table, *keys: pa.Array) -> pa.Table:
    """Sorted by some columns. Shorter text goes first, which orders integers by value."""
    columns = [
        column
        for key in keys
        for column in ([pc.binary_length(key), key] if pa.types.is_string(key.type) else [key])
    ]
    names = [str(position) for position in range(len(columns))]
    order = pc.sort_indices(pa.table(columns, names), [(name, "ascending") for name in names])
    return table.take(order).combine_chunks()


def distinct_ids(ids: pa.Array) -> pa.Array:
    found = pc.unique(ids).drop_null()
    return in_id_order(pa.table({"id": found}), found)["id"].combine_chunks()


def places_of(ids: pa.Array, among: pa.Array) -> Array:
    """-1 for an id that is missing or is not among them."""
    places = pc.index_in(ids.cast(among.type), among).fill_null(-1)
    return np.asarray(places.to_numpy(zero_copy_only=False), np.int64)


def as_published(ids: pa.Array) -> pa.Array:
    """Integers if all of the ids are, and else text."""
    are_integers = pc.all(pc.match_substring_regex(ids, INTEGER), min_count=0).as_py()
    return ids.cast(pa.int64()) if are_integers else ids
