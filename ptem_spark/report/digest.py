"""What the report needs of the tables that have a row for each answer or cell.

A fit's tasks work it out part by part, and the run keeps it, so that no report scans those tables.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import places_of
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import read_part
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import DIGEST, SHOWN_CELLS, SHOWN_USERS, TIMELINE

PERIODS, MOST_USERS, MOST_CELLS = 24, 20_000, 120_000
# For each table of users' topics: the column that ranks them, and the other columns shown.
CELL_COLUMNS = {
    "expertise": ("answers", "interest", "adjusted_expertise", "adjusted_sd"),
    "author_topics": ("tokens", "probability"),
}

MapParts = Callable[[Callable[[Location], Any], Sequence[Location]], Iterable[Any]]


def _documents_by_period(part: Location, first: int, last: int, topics: int) -> Array:
    rows = read_part(part, ["created_at", "topic"]).drop_null()
    period = (rows[0].cast(pa.int64()).to_numpy() - first) // ((last - first) // PERIODS + 1)
    return np.bincount(rows[1].to_numpy() * PERIODS + period, minlength=topics * PERIODS)


def _timeline(run: Run, map_parts: MapParts) -> pa.Table:
    (first, last), topics = run.time_span(map_parts), run.record.fit.topics
    count = partial(_documents_by_period, first=first, last=last, topics=topics)
    documents = np.sum(list(map_parts(count, run.parts(run.kind.documents))), axis=0)
    by_topic = documents.reshape(topics, PERIODS).tolist()
    return pa.table({"documents": by_topic, "first": [first] * topics, "last": [last] * topics})


def _leading_cells(cells: pa.Table) -> pa.Table:
    """Its first columns are `user`, `topic` and the amount that ranks a user's topics."""
    users, amounts = cells["user"].to_numpy(), cells[2].to_numpy()
    order = np.lexsort((-amounts, users))
    depth = np.arange(len(order)) - np.searchsorted(users[order], users[order])
    # Everyone's first topic is kept before anyone's second.
    return cells.take(order[np.sort(np.argsort(depth, kind="stable")[:MOST_CELLS])])


def _cells_of(part: Location, ids: pa.Array, columns: tuple[str, ...]) -> pa.Table:
    cells = read_part(part, ["user_id", "topic", *columns])
    cells = cells.set_column(0, "user", pa.array(places_of(cells["user_id"], ids)))
    return _leading_cells(cells.filter((pc.field("user") >= 0) & (pc.field(columns[0]) >= 1)))


def renumbered_cells(cells: pa.Table, before: pa.Array, after: pa.Array) -> pa.Table:
    """For when the shown users' ids change from one list to another."""
    places = places_of(before, after.combine_chunks())[cells["user"].to_numpy()]
    return cells.set_column(0, "user", pa.array(places)).filter(places >= 0)


def digest_of(run: Run, map_parts: MapParts = map) -> dict[str, pa.Table]:
    """A cell's `user` is a place among the shown users, who are the most active."""
    if all(map(run.has_table, DIGEST)):
        return {name: run.table(name) for name in DIGEST}
    users = run.table("users", ["user_id", "display_name", "answers"])
    users = users.take(np.argsort(-users["answers"].to_numpy(), kind="stable")[:MOST_USERS])
    ids, name = users["user_id"].combine_chunks(), run.kind.user_topics
    cells = map_parts(partial(_cells_of, ids=ids, columns=CELL_COLUMNS[name]), run.parts(name))
    return {
        TIMELINE: _timeline(run, map_parts),
        SHOWN_USERS: users,
        SHOWN_CELLS: _leading_cells(pa.concat_tables(cells)),
    }
