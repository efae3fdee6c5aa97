"""The users that the report's search box knows."""

from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.results.literal import printable

LONGEST_NAME = 60


def user_index(users: pa.Table, cells: pa.Table) -> list[list[Any]]:
    """From a digest. For each user: id, name, answers, and a list of values for each topic."""
    owners, topics, amounts, *others = (column.to_numpy() for column in cells.columns)
    columns = [topics, amounts.astype(int), *(values.round(3) for values in others)]
    rows = list(zip(*(values.tolist() for values in columns), strict=True))
    starts = np.searchsorted(owners, np.arange(len(users) + 1))
    return [
        [
            printable(user["user_id"])[:LONGEST_NAME],
            printable(user["display_name"] or "")[:LONGEST_NAME],
            user["answers"],
            rows[start:end],
        ]
        for user, start, end in zip(users.to_pylist(), starts, starts[1:], strict=False)
    ]
