"""The leading rows of each topic."""

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array

RANKED_PER_TOPIC = 20

Order = list[tuple[str, str]]


def leading_rows(table: pa.Table, scores: Array, ties: Array | None = None) -> pa.Table:
    """`table` has a row for each cell of `scores`, which has a column for each topic.

    `ties` has the rows of `scores` in the order in which equal ones are taken.
    """
    ties = np.arange(len(scores)) if ties is None else ties
    leading, topic_count = ties[np.argsort(-scores[ties], axis=0, kind="stable")], scores.shape[1]
    return table.take((leading[:RANKED_PER_TOPIC] * topic_count + np.arange(topic_count)).ravel())


def ranked_in_topic(table: pa.Table, order: Order) -> pa.Table:
    ranked = table.sort_by([("topic", "ascending"), *order])
    topics = ranked["topic"].to_numpy()
    rank = np.arange(len(topics)) - np.searchsorted(topics, topics) + 1
    return ranked.append_column("rank", pa.array(rank, pa.int32())).filter(rank <= RANKED_PER_TOPIC)
