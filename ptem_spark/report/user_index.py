"""The users that the report's search box knows, within a budget of size."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.ids import places_of
from ptem_spark.files.parquet import read_part
from ptem_spark.results.literal import printable
from ptem_spark.results.run import Run

MOST_USERS, MOST_CELLS, LONGEST_NAME = 20_000, 120_000, 60
# For each table of users' topics: the column that ranks them, and the other columns shown.
COLUMNS = {
    "expertise": ("answers", ("interest", "adjusted_expertise", "adjusted_sd")),
    "author_topics": ("tokens", ("probability",)),
}


def user_index(run: Run) -> list[list[Any]]:
    """For each of the most active users: id, name, answers, and a list of values for each topic."""
    users = run.table("users")
    users = users.take(np.argsort(-users["answers"].to_numpy(), kind="stable")[:MOST_USERS])
    ids = users["user_id"].combine_chunks()
    amount, others = COLUMNS[run.kind.user_topics]
    cells = pa.concat_tables(
        read_part(part, ["user_id", "topic", amount, *others]).filter(
            (pc.field(amount) >= 1) & pc.field("user_id").isin(ids)
        )
        for part in run.parts(run.kind.user_topics)
    )
    owners = places_of(cells["user_id"], ids)
    order = np.lexsort((-cells[amount].to_numpy(), owners))
    depth = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    # Everyone's first topic is kept before anyone's second.
    order = order[np.sort(np.argsort(depth, kind="stable")[:MOST_CELLS])]
    columns = [cells[column].to_numpy()[order].astype(int).tolist() for column in ("topic", amount)]
    columns += [cells[column].to_numpy()[order].round(3).tolist() for column in others]
    rows = list(zip(*columns, strict=True))
    starts = np.searchsorted(owners[order], np.arange(len(ids) + 1))
    names = users["display_name"].to_pylist()
    return [
        [
            printable(user)[:LONGEST_NAME],
            printable(shown or "")[:LONGEST_NAME],
            answers,
            rows[start:end],
        ]
        for user, shown, answers, start, end in zip(
            ids.to_pylist(), names, users["answers"].to_pylist(), starts, starts[1:], strict=False
        )
    ]
