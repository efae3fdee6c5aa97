"""Replaces topics that are not worth their place with parts of larger ones.

A sweep moves one document at a time, so it can neither revive an empty topic nor give a new subject
a topic of its own.
"""

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.models.clustering import centres_of, distances, k_means

FEWEST_DOCUMENTS, SMALLEST_SHARE = 5, 0.005
SMALLEST_OF_EVEN_SHARE = 0.2
"""With hundreds of topics, a sound one can have less than SMALLEST_SHARE."""
MARGIN = 1.25
"""A topic that is barely large enough at the start may not stay so."""


def nearly_empty(documents: Array) -> Array:
    """For each topic, from its number of documents."""
    even = documents.mean()
    by_share = min(SMALLEST_SHARE * documents.sum(), SMALLEST_OF_EVEN_SHARE * even)
    return np.asarray(documents < min(MARGIN * max(FEWEST_DOCUMENTS, by_share), even / 2))


def split(points: Array, topics: Array, is_empty: Array, pinned: Array, seed: int) -> Array:
    """Each point's new topic. The topics in `pinned` are never replaced.

    A group of points takes the place of a topic that `is_empty`, or of one whose own points lose
    less by going to their next nearest topic than the group gains.
    """
    topic_count, topics = len(is_empty), topics.copy()
    to_topics = distances(points, centres_of(points, topics, topic_count))
    to_groups = distances(points, k_means(points, 2 * topic_count, seed).cluster_centers_)
    is_free = ~np.isin(np.arange(topic_count), pinned)
    is_empty = is_empty & is_free
    to_topics[:, is_empty] = np.finfo(np.float32).max / len(points)
    can_move = ~np.isin(topics, pinned)

    def two_nearest(chosen: Array) -> Array:
        return np.partition(to_topics[chosen], 1, axis=1)[:, :2].T.copy()

    def gains_of(chosen: Array) -> Array:
        gaps = nearest[chosen, None] - to_groups[chosen]
        return np.asarray(np.maximum(gaps, 0, out=gaps).sum(axis=0, dtype=np.float64))

    nearest, second = two_nearest(np.ones(len(points), bool))
    closest, gains = to_topics.argmin(axis=1), gains_of(can_move)
    while is_free.any():
        losses = np.bincount(closest, second - nearest, topic_count)
        topic, group = np.where(is_free, losses - is_empty, np.inf).argmin(), gains.argmax()
        if gains[group] <= losses[topic]:
            break
        # Only the points near the old topic or the new one need another look.
        is_near = np.minimum(to_topics[:, topic], to_groups[:, group]) <= second
        to_topics[:, topic], is_free[topic] = to_groups[:, group], False
        topics[topics == topic] = to_topics[topics == topic].argmin(axis=1)
        topics[can_move & (to_groups[:, group] < nearest)] = topic
        gains -= gains_of(is_near & can_move)
        nearest[is_near], second[is_near] = two_nearest(is_near)
        closest[is_near] = to_topics[is_near].argmin(axis=1)
        gains += gains_of(is_near & can_move)
    return topics
