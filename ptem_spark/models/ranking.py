"""The leading rows of each topic."""

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array

RANKED_PER_TOPIC = 20

Order = list[tuple[str, str]]


def leading_in_columns(scores: Array, count: int) -> Array:
    """The rows of each column's highest scores, in order, without sorting the rest. Ties keep theirs."""
    if not len(scores):
        return np.zeros(scores.shape, np.int64)
    count, by_column = min(count, len(scores)), np.ascontiguousarray(scores.T)
    bounds = np.partition(by_column, -count, axis=1)[:, [-count]]
    columns, rows = np.nonzero(by_column >= bounds)
    rows = rows[np.lexsort((-by_column[columns, rows], columns))]
    firsts = np.searchsorted(columns, np.arange(len(by_column)))
    return np.asarray(rows[firsts + np.arange(count)[:, None]])


def leading_rows(table: pa.Table, scores: Array, ties: Array | None = None) -> pa.Table:
    """`table` has a row for each cell of `scores`, which has a column for each topic.

    `ties` has the rows of `scores` in the order in which equal ones are taken.
    """
    ties = np.arange(len(scores)) if ties is None else ties
    leading, topic_count = ties[leading_in_columns(scores[ties], RANKED_PER_TOPIC)], scores.shape[1]
    return table.take((leading * topic_count + np.arange(topic_count)).ravel())


def ranked_in_topic(table: pa.Table, order: Order) -> pa.Table:
    ranked = table.sort_by([("topic", "ascending"), *order])
    topics = ranked["topic"].to_numpy()
    rank = np.arange(len(topics)) - np.searchsorted(topics, topics) + 1
    return ranked.append_column("rank", pa.array(rank, pa.int32())).filter(rank <= RANKED_PER_TOPIC)
