"""Whether what a chain would publish still changes."""

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.documents import UNASSIGNED, TopicState

MAX_MOVED = 0.01
"""The share of documents that may move to another topic in a chain's last round."""
CLEAR_LEAD = 0.25
"""A document has moved if its new topic leads its old one by this share of the round's draws.

One that two topics suit about equally would otherwise count as moving for ever.
"""


def renew_topics(state: TopicState, draws: Array) -> Arrays:
    """Sets `best_topics` from a round's draws, by document and topic. Counts those that moved."""
    totals, best = draws.sum(axis=1), draws.argmax(axis=1)
    rows = np.flatnonzero((totals > 0) & (state.best_topics >= 0))
    leads = draws[rows, best[rows]] - draws[rows, state.best_topics[rows]]
    state.best_topics = np.where(totals > 0, best, UNASSIGNED).astype(np.int16)
    return {"moved": np.array([(leads >= CLEAR_LEAD * totals[rows]).sum(), len(rows)])}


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
