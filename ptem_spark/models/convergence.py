"""Whether what a chain would publish still changes."""

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.documents import UNASSIGNED, TopicState

MAX_MOVED = 0.01
"""The share of documents that may move to another topic in a chain's last round."""
CLEAR_LEAD = 0.25
"""A document has moved if its new topic leads its old one by this share of the round's draws.

One that two topics suit about equally would otherwise count as moving for ever.
"""


def renew_topics(state: TopicState, draws: Array | sparse.csr_array) -> Arrays:
    """Sets `best_topics` from a round's draws, by document and topic. Counts those that moved."""
    cells, topic_count = sparse.csr_array(draws, dtype=np.int64), draws.shape[1]
    rows = np.flatnonzero(np.diff(cells.indptr))
    starts, before = cells.indptr[rows], state.best_topics[rows]
    # Of two topics with as many draws, the first is the best.
    ranks = np.maximum.reduceat(
        cells.data * topic_count + (topic_count - 1 - cells.indices), starts
    )
    most, places = np.divmod(ranks, topic_count)
    was_best = cells.indices == np.repeat(state.best_topics, np.diff(cells.indptr))
    leads = most - np.add.reduceat(cells.data * was_best, starts)
    has_moved = (leads >= CLEAR_LEAD * np.add.reduceat(cells.data, starts))[before >= 0]
    state.best_topics = np.full(len(state.best_topics), UNASSIGNED, np.int16)
    state.best_topics[rows] = topic_count - 1 - places
    return {"moved": np.array([has_moved.sum(), len(has_moved)])}


def moved_share(counted: Arrays) -> float:
    """From the shards' sum of `renew_topics`."""
    moved, documents = counted["moved"]
    return float(moved / max(documents, 1))


def detrended(series: Array) -> Array:
    """Draws (along the first axis) less their straight line."""
    places = np.arange(len(series)) - (len(series) - 1) / 2
    centred = series - series.mean(axis=0)
    slope = np.einsum("d,d...->...", places, centred) / max((places**2).sum(), 1e-300)
    return np.asarray(centred - np.multiply.outer(places, slope))


def trend_of(series: Array) -> float | None:
    """The change between the series' halves, in deviations of its noise."""
    if len(series) < 4:
        return None
    half, rounding = len(series) // 2, 1e-12 * abs(series[0]) + 1e-300
    change = (series[-half:] - series[:half]).mean()
    return float(abs(change) / (detrended(series).std(ddof=2) + rounding))
