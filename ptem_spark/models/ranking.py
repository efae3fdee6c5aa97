"""The leading rows of each topic."""

import numpy as np
import pyarrow as pa

RANKED_PER_TOPIC = 20


def ranked_in_topic(table: pa.Table, order: list[tuple[str, str]]) -> pa.Table:
    ranked = table.sort_by([("topic", "ascending"), *order])
    topics = ranked["topic"].to_numpy()
    rank = np.arange(len(topics)) - np.searchsorted(topics, topics) + 1
    return ranked.append_column("rank", pa.array(rank, pa.int32())).filter(rank <= RANKED_PER_TOPIC)
